//! Checks that cugl transfers the right bytes whatever GL state the app has set, and leaves that state unchanged.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::ptr;

use bytemuck::{cast_slice, pod_collect_to_vec};
use cugl::resource::Kind;
use cugl::{Backend, Error, Format, RawBuffer, ReadOnly, ReadWrite, Twin};
use glow::*;

use crate::contexts::Profile;
use crate::raw_gl::{self, Picture};
use crate::rig::{Contents, Rig};

// `es.rs` has the equivalent tests for OpenGL ES.
on_every_backend!(
    desktop:
    hostile_state_is_survived_and_left_as_found,
    what_cannot_be_put_aside_is_left_running,
    the_apps_own_error_is_kept_and_not_blamed,
    a_map_or_unmap_that_gl_fails_is_an_error,
    depths_of_32_bits_keep_their_bits_unless_changed,
);

const DEPTHS: (u32, u32, u32) = (DEPTH32F_STENCIL8, DEPTH_COMPONENT, FLOAT);

/// One image for each way of copying, all of 18 texels of 4 bytes.
fn pictures(gl: &Context) -> [(Picture, (u32, u32, u32)); 7] {
    let (floats, bytes) = ((R32F, RED, FLOAT), (SRGB8, RGBA, UNSIGNED_BYTE));
    [
        (Kind::Texture3d, [3, 3, 2], floats),
        (Kind::Renderbuffer, [3, 6, 1], floats),
        (Kind::Texture2d, [3, 6, 1], DEPTHS),
        (Kind::Renderbuffer, [3, 6, 1], DEPTHS),
        (Kind::Texture2dArray, [3, 3, 2], (DEPTH_COMPONENT32F, DEPTH_COMPONENT, FLOAT)),
        (Kind::Texture2d, [3, 6, 1], bytes),
        (Kind::Renderbuffer, [3, 6, 1], (RGB8, RGBA, UNSIGNED_BYTE)),
    ]
    .map(|(kind, size, enums)| {
        let format = if enums.2 == FLOAT { Format::R32F } else { Format::Rgba8 };
        let picture = Picture::stored_as(gl, enums.0, kind, format, size, 1);
        picture.write_as(gl, enums, 0, cast_slice(&texels(enums)));
        (picture, enums)
    })
}

fn texels(enums: (u32, u32, u32)) -> Vec<u32> {
    (1..=18)
        .map(|n| if enums.2 == FLOAT { (n as f32 / 32.0).to_bits() } else { 0xff00_0000 | (n * 0x03_0507) })
        .collect()
}

fn reversed(enums: (u32, u32, u32)) -> Vec<u32> {
    texels(enums).into_iter().rev().collect()
}

/// Reads a picture through the backend, and writes it in reverse.
fn reverse(device: &impl Backend, picture: &Picture, enums: (u32, u32, u32), twin: bool) -> cugl::Result<()> {
    macro_rules! through {
        ($image:expr, $texel:ty) => {{
            let mut shared = device.share($image)?;
            let mut mapped = shared.map(ReadWrite)?;
            assert_eq!(pod_collect_to_vec::<$texel, u32>(&mapped.view().to_vec()?), texels(enums), "{picture:?}");
            mapped.view().copy_from_slice::<$texel>(cast_slice(&reversed(enums)))?;
            mapped.unmap()
        }};
    }
    match (twin, enums.2) {
        (false, _) => through!(picture.raw(), f32),
        (true, FLOAT) => through!(Twin(picture.raw()), f32),
        (true, _) => through!(Twin(picture.raw()), [u8; 4]),
    }
}

fn assert_reversed(gl: &Context, (picture, enums): (Picture, (u32, u32, u32))) {
    assert_eq!(pod_collect_to_vec::<u8, u32>(&picture.read_as(gl, enums, 0)), reversed(enums), "{picture:?}");
}

fn use_program(gl: &Context, body: &str) -> NativeProgram {
    unsafe {
        let program = gl.create_program().unwrap();
        let shader = gl.create_shader(VERTEX_SHADER).unwrap();
        gl.shader_source(shader, &format!("#version 430\nout float x; {body}"));
        gl.compile_shader(shader);
        gl.attach_shader(program, shader);
        gl.transform_feedback_varyings(program, &["x"], INTERLEAVED_ATTRIBS);
        gl.link_program(program);
        assert!(gl.get_program_link_status(program), "{}", gl.get_program_info_log(program));
        gl.use_program(Some(program));
        program
    }
}

const PLAIN_PROGRAM: &str = "void main() { x = 1; }";

fn hostile_state_is_survived_and_left_as_found(rig: &Rig<impl Backend>) {
    const PACK_INVERT_MESA: u32 = 0x8758;
    let (gl, legacy) = (&rig.raw, rig.profile == Profile::Compatibility);
    let mut stores = vec![
        (PACK_ALIGNMENT, 8),
        (PACK_ROW_LENGTH, 50),
        (PACK_IMAGE_HEIGHT, 9),
        (PACK_SKIP_PIXELS, 1),
        (PACK_SKIP_ROWS, 2),
        (PACK_SKIP_IMAGES, 3),
        (PACK_SWAP_BYTES, 1),
        (UNPACK_ALIGNMENT, 8),
        (UNPACK_ROW_LENGTH, 60),
        (UNPACK_IMAGE_HEIGHT, 7),
        (UNPACK_SKIP_PIXELS, 3),
        (UNPACK_SKIP_ROWS, 2),
        (UNPACK_SKIP_IMAGES, 1),
        (UNPACK_SWAP_BYTES, 1),
    ];
    stores.extend(gl.supported_extensions().contains("GL_MESA_pack_invert").then_some((PACK_INVERT_MESA, 1)));
    // Red scale, green bias, depth scale and colour maps, with their hostile and neutral values.
    let arithmetic = [(0x0d14, 0.5f32, 1f32), (0x0d19, 0.25, 0.0), (0x0d1e, 0.5, 1.0), (0x0d10, 1.0, 0.0)];
    let arithmetic = &arithmetic[..if legacy { 4 } else { 0 }];
    let mut switches = vec![SCISSOR_TEST, STENCIL_TEST, CULL_FACE, RASTERIZER_DISCARD, FRAMEBUFFER_SRGB, BLEND];
    switches.extend([COLOR_LOGIC_OP, DEPTH_CLAMP, CLIP_DISTANCE0, POLYGON_OFFSET_FILL, SAMPLE_COVERAGE, DEBUG_OUTPUT]);
    // The alpha test and polygon stipple.
    switches.extend([0x0bc0, 0x0b42].into_iter().filter(|_| legacy));
    let targets = [ARRAY_BUFFER, COPY_READ_BUFFER, COPY_WRITE_BUFFER, PIXEL_PACK_BUFFER, PIXEL_UNPACK_BUFFER];
    let mut queries = vec![ARRAY_BUFFER_BINDING, COPY_READ_BUFFER_BINDING, COPY_WRITE_BUFFER_BINDING];
    queries.extend([PIXEL_PACK_BUFFER_BINDING, PIXEL_UNPACK_BUFFER_BINDING, ACTIVE_TEXTURE, SAMPLER_BINDING]);
    queries.extend([TEXTURE_BINDING_2D, TEXTURE_BINDING_3D, TEXTURE_BINDING_2D_ARRAY, RENDERBUFFER_BINDING]);
    queries.extend([READ_FRAMEBUFFER_BINDING, DRAW_FRAMEBUFFER_BINDING, VERTEX_ARRAY_BINDING, CURRENT_PROGRAM]);
    queries.extend([VIEWPORT, SCISSOR_BOX, DEPTH_TEST, DEPTH_FUNC, DEPTH_WRITEMASK, DEPTH_RANGE, POLYGON_MODE, DITHER]);
    queries
        .extend(stores.iter().map(|store| store.0).chain(arithmetic.iter().map(|row| row.0)).chain(switches.clone()));

    let plain = pictures(gl);
    let twinned = pictures(gl);
    let name = raw_gl::buffer(gl);
    raw_gl::buffer_data(gl, name, &[1]);
    let set = |hostile: bool| unsafe {
        stores
            .iter()
            .for_each(|&(name, value)| gl.pixel_store_i32(name, if hostile { value } else { i32::from(value == 8) }));
        arithmetic
            .iter()
            .for_each(|&(name, on, off): &(u32, _, _)| call!(glPixelTransferf(name, if hostile { on } else { off })));
        targets.into_iter().for_each(|target| gl.bind_buffer(target, gl.create_buffer().ok().filter(|_| hostile)));
    };
    let state = || unsafe {
        let get = |&name: &u32| {
            let mut values = [0.0; 4];
            gl.get_parameter_f32_slice(name, &mut values);
            (name, values)
        };
        let unit = [IMAGE_BINDING_NAME, IMAGE_BINDING_ACCESS, IMAGE_BINDING_FORMAT]
            .map(|name| gl.get_parameter_indexed_i32(name, 0));
        let second_viewport = call!(glIsEnabledi(SCISSOR_TEST, 1u32) -> u8);
        (queries.iter().map(get).collect::<Vec<_>>(), unit, second_viewport, gl.get_error())
    };
    unsafe {
        let bystander = Picture::new(gl, Kind::Texture2d, Format::R8, [1; 3], 1).name;
        call!(glBindImageTexture(0u32, bystander, 0, 0u8, 0, READ_ONLY, R8));
        gl.active_texture(TEXTURE3);
        [TEXTURE_2D, TEXTURE_3D].into_iter().for_each(|target| gl.bind_texture(target, gl.create_texture().ok()));
        gl.bind_sampler(3, gl.create_sampler().ok());
        gl.bind_vertex_array(gl.create_vertex_array().ok());
        gl.bind_framebuffer(FRAMEBUFFER, gl.create_framebuffer().ok());
        use_program(gl, PLAIN_PROGRAM);
        switches.iter().for_each(|&capability| gl.enable(capability));
        gl.disable_draw_buffer(SCISSOR_TEST, 1);
        gl.scissor(1, 1, 1, 1);
        gl.viewport(1, 2, 1, 1);
        gl.stencil_func(NEVER, 0, 0);
        gl.cull_face(FRONT_AND_BACK);
        gl.color_mask(false, false, false, false);
        gl.depth_func(NEVER);
        gl.depth_mask(false);
        gl.depth_range_f64(0.25, 0.3);
        gl.polygon_mode(FRONT_AND_BACK, POINT);
        call!(glClipControl(UPPER_LEFT, ZERO_TO_ONE));
        if legacy {
            call!(glAlphaFunc(NEVER, 0f32));
            call!(glPolygonStipple([0u8; 128].as_ptr()));
        }
    }
    set(true);
    let before = state();
    assert_eq!(before.3, NO_ERROR);
    let device = rig.without_glium();
    device.share(unsafe { RawBuffer::<u32>::new(name) }).unwrap().map(ReadWrite).unwrap().view().fill(2).unwrap();
    plain[..2].iter().for_each(|(picture, enums)| reverse(&device, picture, *enums, false).unwrap());
    twinned.iter().for_each(|(picture, enums)| reverse(&device, picture, *enums, true).unwrap());
    assert_eq!(state(), before);

    set(false);
    plain.into_iter().take(2).chain(twinned).for_each(|picture| assert_reversed(gl, picture));
}

/// In each of these states a draw, blit or change of program by cugl would go wrong or be noticed.
fn what_cannot_be_put_aside_is_left_running(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.raw, rig.without_glium());
    let during = |begin: &dyn Fn(), end: &dyn Fn()| {
        let pictures = pictures(gl);
        begin();
        pictures.iter().for_each(|(picture, enums)| reverse(&device, picture, *enums, true).unwrap());
        end();
        assert_eq!(unsafe { gl.get_error() }, NO_ERROR);
        pictures.into_iter().for_each(|picture| assert_reversed(gl, picture));
    };
    unsafe {
        let name = gl.create_named_texture(TEXTURE_2D_MULTISAMPLE).unwrap().0.get();
        call!(glTextureStorage2DMultisample(name, 4, RGBA8, 1, 1, 1u8));
        let samples = std::cell::RefCell::new(device.share(Twin(cugl::RawImage::texture(name))).unwrap());
        let query = gl.create_query().unwrap();
        during(&|| gl.begin_query(SAMPLES_PASSED, query), &|| gl.end_query(SAMPLES_PASSED));
        assert_eq!(gl.get_query_parameter_u32(query, QUERY_RESULT), 0);
        during(&|| call!(glBeginConditionalRender(query.0.get(), QUERY_WAIT)), &|| {
            assert_fails!(samples.borrow_mut().map(ReadOnly), Error::UnsupportedImage { .. }, "conditional rendering");
            call!(glEndConditionalRender());
        });

        let program = use_program(gl, PLAIN_PROGRAM);
        let buffer = raw_gl::buffer(gl);
        raw_gl::buffer_data(gl, buffer, &[0; 16]);
        call!(glBindBufferBase(TRANSFORM_FEEDBACK_BUFFER, 0u32, buffer));
        during(&|| gl.begin_transform_feedback(TRIANGLES), &|| gl.end_transform_feedback());
        during(&|| gl.delete_program(program), &|| {
            assert_eq!(gl.get_parameter_program(CURRENT_PROGRAM), Some(program))
        });

        let routines =
            "subroutine float F(); subroutine(F) float a() { return 1; } subroutine(F) float b() { return 2; }
            subroutine uniform F f; void main() { x = f(); }";
        use_program(gl, routines);
        for choice in [0u32, 1] {
            let mut found = 9u32;
            during(&|| call!(glUniformSubroutinesuiv(VERTEX_SHADER, 1, &raw const choice)), &|| ());
            call!(glGetUniformSubroutineuiv(VERTEX_SHADER, 0, &raw mut found));
            assert_eq!(found, choice);
        }
    }
}

fn the_apps_own_error_is_kept_and_not_blamed(rig: &Rig<impl Backend>) {
    let gl = &rig.raw;
    for code in
        [INVALID_ENUM, INVALID_VALUE, INVALID_OPERATION, INVALID_FRAMEBUFFER_OPERATION, STACK_UNDERFLOW, STACK_OVERFLOW]
    {
        let [.., (picture, enums)] = pictures(gl);
        unsafe {
            match code {
                INVALID_ENUM => gl.cull_face(ONE),
                INVALID_VALUE => gl.line_width(-1.0),
                INVALID_OPERATION => gl.end_transform_feedback(),
                INVALID_FRAMEBUFFER_OPERATION => {
                    let found = gl.get_parameter_framebuffer(DRAW_FRAMEBUFFER_BINDING);
                    gl.bind_framebuffer(DRAW_FRAMEBUFFER, gl.create_framebuffer().ok());
                    gl.clear(COLOR_BUFFER_BIT);
                    gl.bind_framebuffer(DRAW_FRAMEBUFFER, found);
                }
                STACK_UNDERFLOW => gl.pop_debug_group(),
                _ => {
                    let most = gl.get_parameter_i32(MAX_DEBUG_GROUP_STACK_DEPTH);
                    (0..most).for_each(|_| gl.push_debug_group(DEBUG_SOURCE_APPLICATION, 0, "app"));
                    (1..most).for_each(|_| gl.pop_debug_group());
                }
            }
        }
        reverse(&rig.device, &picture, enums, true).unwrap();
        assert_eq!(unsafe { [gl.get_error(), gl.get_error()] }, [code, NO_ERROR]);
        assert_eq!(unsafe { gl.get_parameter_i32(DEBUG_GROUP_STACK_DEPTH) }, 1);
        assert_reversed(gl, (picture, enums));
    }
}

fn a_map_or_unmap_that_gl_fails_is_an_error(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.raw, &rig.device);
    let mut bystander = device.buffer_zeroed::<u32>(1).unwrap();

    // Delete a twin's original texture without telling cugl.
    let [.., (picture, _)] = pictures(gl);
    let mut twin = device.share(Twin(picture.raw())).unwrap();
    let mut mapped = device.map((twin.with(ReadWrite), bystander.with(ReadWrite))).unwrap();
    mapped.view().1.fill(1).unwrap();
    mapped.view().0.wrote([0; 3], [1; 3]).unwrap();
    picture.delete(gl);
    assert_fails!(mapped.unmap(), Error::Gl { .. }, "copy a twin");
    assert_eq!(bystander.gl().contents(), [1]);

    // OpenGL maps a buffer meanwhile. On the direct transport that would be undefined, and there is no copy to fail.
    if rig.copies {
        let name = raw_gl::buffer(gl);
        raw_gl::buffer_data(gl, name, &[1]);
        let mut buffer = device.share(unsafe { RawBuffer::<u32>::new(name) }).unwrap();
        let mut mapped = device.map((buffer.with(ReadWrite), bystander.with(ReadWrite))).unwrap();
        mapped.view().1.fill(2).unwrap();
        assert_ne!(unsafe { call!(glMapNamedBuffer(name, READ_ONLY) -> *const u8) }, ptr::null());
        assert_fails!(mapped.unmap(), Error::Gl { code: INVALID_OPERATION, .. }, "write", "mapped");
        assert_eq!(bystander.map(ReadOnly).unwrap().view().to_vec().unwrap(), [2]);
    }
    assert_eq!(unsafe { gl.get_error() }, NO_ERROR);
}

/// A float has 24 bits of precision, so copying a whole twin back would round the depths that a kernel did not change.
/// During the app's occlusion query cugl cannot draw, and uses pixel transfers instead.
fn depths_of_32_bits_keep_their_bits_unless_changed(rig: &Rig<impl Backend>) {
    let gl = &rig.raw;
    let enums = (DEPTH_COMPONENT32, DEPTH_COMPONENT, UNSIGNED_INT);
    let rng = &mut fastrand::Rng::with_seed(32);
    let shapes = [(Kind::Texture2d, [9, 4, 1]), (Kind::Cubemap, [3, 3, 6]), (Kind::Renderbuffer, [9, 4, 1])];
    for ((kind, size), is_counting) in shapes.into_iter().flat_map(|shape| [(shape, false), (shape, true)]) {
        // The depths are copied on the GPU, so that the driver cannot answer a read from a more exact copy on the host.
        let [source, picture] = [(); 2].map(|()| Picture::stored_as(gl, enums.0, kind, Format::R32Ui, size, 1));
        source.write_as(gl, enums, 0, &raw_gl::noise(rng, Format::R32Ui, source.bytes_at(0)));
        let target = if kind == Kind::Renderbuffer { RENDERBUFFER } else { raw_gl::targets(kind).0 };
        let [w, h, d] = size.map(|side| side as i32);
        unsafe {
            call!(glCopyImageSubData(source.name, target, 0, 0, 0, 0, picture.name, target, 0, 0, 0, 0, w, h, d))
        };
        let stored = || pod_collect_to_vec::<u8, u32>(&picture.read_as(gl, enums, 0));
        let mut expected = stored();
        let mut twin = rig.device.share(Twin(picture.raw())).unwrap();
        if is_counting {
            unsafe { gl.begin_query(SAMPLES_PASSED, gl.create_query().unwrap()) };
        }
        let mut mapped = twin.map(ReadWrite).unwrap();
        let mut depths = mapped.view().to_vec::<f32>().unwrap();
        for index in [0, 7, 8, 9, 20, depths.len() - 1] {
            depths[index] = 0.0;
            expected[index] = 0;
        }
        mapped.view().copy_from_slice(&depths).unwrap();
        mapped.unmap().unwrap();
        if is_counting {
            unsafe { gl.end_query(SAMPLES_PASSED) };
        }
        assert_eq!(stored(), expected, "in a {kind}, counting: {is_counting}");
    }
}
