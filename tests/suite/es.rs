//! Checks what is specific to OpenGL ES: its formats, textures as toolkits create them, and the bindings that cugl must
//! restore.

#![allow(clippy::undocumented_unsafe_blocks)]

use bytemuck::cast_slice;
use cugl::resource::Kind;
use cugl::{Auto, Backend, Error, Format, ImageView, RawImage, ReadOnly, ReadWrite, Twin, WriteDiscard};
use glow::*;

use crate::raw_gl::{self, Picture};
use crate::rig::Rig;

on_es!(
    each_format_goes_through_a_twin,
    stencil_values_stay,
    bgra_is_written_where_no_blit_can_run,
    mutable_textures_are_read_whole,
    samples_and_blocks_are_read_and_never_written,
    the_apps_state_is_kept,
    a_copy_that_cannot_be_made_is_refused
);

/// An internal format and its twin's, the `format` and `type` of an upload, and two texels as uploaded and as in the
/// twin.
type Case = (u32, Format, (u32, u32), [Vec<u8>; 2], [Vec<u8>; 2]);

const HALF_FLOAT_OES: u32 = 0x8d61;

fn cases() -> Vec<Case> {
    fn pair<T: bytemuck::Pod, const N: usize>(texels: [[T; N]; 2]) -> [Vec<u8>; 2] {
        texels.map(|texel| cast_slice(&texel).into())
    }
    let half = |texels: [[f32; 4]; 2]| pair(texels.map(|texel| texel.map(cugl::half::f16::from_f32)));
    let bytes = pair([[255u8, 0, 255], [0, 255, 0]]);
    let floats = pair([[0.5f32, 2.0, 0.25], [1.0, 0.0, 4.0]]);
    let opaque = pair([[255u8, 0, 255, 255], [0, 255, 0, 255]]);
    let wide = [[0.5, 2.0, 0.25, 1.0], [1.0, 0.0, 4.0, 1.0]];
    let depths = pair([[0f32], [1.0]]);
    vec![
        (RGB8, Format::Rgba8, (RGB, UNSIGNED_BYTE), bytes.clone(), opaque.clone()),
        (RGB565, Format::Rgba8, (RGB, UNSIGNED_BYTE), bytes, opaque.clone()),
        (
            BGRA,
            Format::Rgba8,
            (BGRA, UNSIGNED_BYTE),
            pair([[1u8, 2, 3, 4], [250, 6, 7, 8]]),
            pair([[3u8, 2, 1, 4], [7, 6, 250, 8]]),
        ),
        (RGBA4, Format::Rgba8, (RGBA, UNSIGNED_BYTE), opaque.clone(), opaque),
        (
            SRGB8,
            Format::Srgb8Alpha8,
            (RGB, UNSIGNED_BYTE),
            pair([[1u8, 99, 200], [30, 255, 7]]),
            pair([[1u8, 99, 200, 255], [30, 255, 7, 255]]),
        ),
        (
            RGB10_A2,
            Format::Rgba16,
            (RGBA, UNSIGNED_INT_2_10_10_10_REV),
            pair([[0x3ffu32], [0xfff0_0000]]),
            pair([[!0u16, 0, 0, 0], [0, 0, !0, !0]]),
        ),
        (
            RGB10_A2UI,
            Format::Rgba16Ui,
            (RGBA_INTEGER, UNSIGNED_INT_2_10_10_10_REV),
            pair([[0x405u32], [0x8070_0000]]),
            pair([[5u16, 1, 0, 0], [0, 0, 7, 2]]),
        ),
        (R11F_G11F_B10F, Format::Rgba16F, (RGB, FLOAT), floats.clone(), half(wide)),
        (RGB9_E5, Format::Rgba16F, (RGB, FLOAT), floats.clone(), half(wide)),
        (RGB16F, Format::Rgba16F, (RGB, FLOAT), floats.clone(), half(wide)),
        (RGB32F, Format::Rgba32F, (RGB, FLOAT), floats.clone(), pair(wide)),
        // With GL_OES_texture_float and its like, the type of the first upload decides what an unsized format holds.
        (RGB, Format::Rgba32F, (RGB, FLOAT), floats, pair(wide)),
        (RGBA, Format::Rgba32F, (RGBA, FLOAT), pair(wide), pair(wide)),
        (RGBA, Format::Rgba16F, (RGBA, HALF_FLOAT_OES), half(wide), half(wide)),
        (ALPHA, Format::R32F, (ALPHA, FLOAT), pair([[0.3f32], [7.0]]), pair([[0.3f32], [7.0]])),
        (
            RGB16I,
            Format::Rgba16I,
            (RGB_INTEGER, SHORT),
            pair([[-3i16, 4, 500], [6, -7, 8]]),
            pair([[-3i16, 4, 500, 1], [6, -7, 8, 1]]),
        ),
        (
            RGB8UI,
            Format::Rgba8Ui,
            (RGB_INTEGER, UNSIGNED_BYTE),
            pair([[3u8, 4, 250], [6, 7, 8]]),
            pair([[3u8, 4, 250, 1], [6, 7, 8, 1]]),
        ),
        (
            RGBA8_SNORM,
            Format::Rgba16F,
            (RGBA, BYTE),
            pair([[127i8, 0, -127, 0], [0, 127, 0, -127]]),
            half([[1.0, 0.0, -1.0, 0.0], [0.0, 1.0, 0.0, -1.0]]),
        ),
        (DEPTH_COMPONENT16, Format::R32F, (DEPTH_COMPONENT, UNSIGNED_INT), pair([[0u32], [!0]]), depths.clone()),
        (DEPTH_COMPONENT24, Format::R32F, (DEPTH_COMPONENT, UNSIGNED_INT), pair([[0u32], [!0]]), depths.clone()),
        (DEPTH24_STENCIL8, Format::R32F, (DEPTH_STENCIL, UNSIGNED_INT_24_8), pair([[5u32], [!0]]), depths),
        (DEPTH_COMPONENT32F, Format::R32F, (DEPTH_COMPONENT, FLOAT), pair([[0.3f32], [0.7]]), pair([[0.3f32], [0.7]])),
        (LUMINANCE, Format::R8, (LUMINANCE, UNSIGNED_BYTE), pair([[9u8], [200]]), pair([[9u8], [200]])),
        (ALPHA, Format::R8, (ALPHA, UNSIGNED_BYTE), pair([[9u8], [200]]), pair([[9u8], [200]])),
        (
            LUMINANCE_ALPHA,
            Format::Rg8,
            (LUMINANCE_ALPHA, UNSIGNED_BYTE),
            pair([[9u8, 1], [200, 2]]),
            pair([[9u8, 1], [200, 2]]),
        ),
    ]
}

/// Returns the image's bytes, and then overwrites them with `others` if it is set.
fn exchange(mut image: ImageView<ReadWrite>, others: Option<&[u8]>) -> Vec<u8> {
    macro_rules! as_texels {
        ($($format:pat => $texel:ty),+) => {
            match image.format() {$(
                $format => {
                    let found = cast_slice(&image.to_vec::<$texel>().unwrap()).to_vec();
                    if let Some(bytes) = others {
                        image.copy_from_slice(&bytemuck::pod_collect_to_vec::<_, $texel>(bytes)).unwrap();
                    }
                    found
                }
            )+}
        };
    }
    as_texels!(
        Format::R8 => u8,
        Format::Rg8 => [u8; 2],
        Format::R32F => f32,
        Format::Rgba32F => [f32; 4],
        Format::Rgba16I => [i16; 4],
        Format::Rgba16F => [cugl::half::f16; 4],
        Format::Rgba16 | Format::Rgba16Ui => [u16; 4],
        _ => [u8; 4]
    )
}

fn upload(gl: &Context, picture: &Picture, (layout, scalar): (u32, u32), bytes: &[u8]) {
    let [w, h, d] = picture.size.map(|side| side as i32);
    let data = |bytes| PixelUnpackData::Slice(Some(bytes));
    raw_gl::with_texture(gl, picture.kind, picture.name, |target| unsafe {
        match picture.kind {
            Kind::Texture2d => gl.tex_sub_image_2d(target, 0, 0, 0, w, h, layout, scalar, data(bytes)),
            Kind::Cubemap => (TEXTURE_CUBE_MAP_POSITIVE_X..)
                .zip(bytes.chunks(bytes.len() / 6))
                .for_each(|(face, bytes)| gl.tex_sub_image_2d(face, 0, 0, 0, w, h, layout, scalar, data(bytes))),
            _ => gl.tex_sub_image_3d(target, 0, 0, 0, 0, w, h, d, layout, scalar, data(bytes)),
        }
    });
}

/// Texels that were uploaded to OpenGL can be read from the twin. Texels written to the twin survive a round trip
/// through OpenGL.
fn each_format_goes_through_a_twin(rig: &Rig<Auto>) {
    let (gl, rng) = (&rig.raw, &mut fastrand::Rng::with_seed(1));
    for (internal, format, (layout, scalar), uploaded, twinned) in cases() {
        for (kind, size) in [
            (Kind::Texture2d, [9, 2, 1]),
            (Kind::Texture2dArray, [3, 2, 2]),
            (Kind::Cubemap, [3, 3, 6]),
            (Kind::Texture3d, [2, 3, 2]),
        ] {
            if kind == Kind::Texture3d && [DEPTH_COMPONENT, DEPTH_STENCIL].contains(&layout) {
                continue;
            }
            let picture = Picture::mutable(gl, (internal, layout, scalar), kind, format, size, 1);
            let [first, second] = [(); 2].map(|()| Vec::from_iter((0..size.iter().product()).map(|_| rng.usize(..2))));
            let bytes = |texels: &[Vec<u8>; 2], choices: &[usize]| {
                Vec::from_iter(choices.iter().flat_map(|&at| texels[at].clone()))
            };
            upload(gl, &picture, (layout, scalar), &bytes(&uploaded, &first));

            let mut shared = rig.device.share(Twin(picture.raw())).unwrap();
            let case = format!("{internal:#x} in a {kind}");
            for (expected, next) in [(&first, Some(bytes(&twinned, &second))), (&second, None)] {
                let mut mapped = shared.map(ReadWrite).expect(&case);
                assert_eq!(mapped.view().format(), format, "{case}");
                assert_eq!(exchange(mapped.view(), next.as_deref()), bytes(&twinned, expected), "{case}");
                mapped.unmap().expect(&case);
            }
            drop(shared);
            picture.delete(gl);
        }
    }
}

/// A toolkit's `GL_BGRA_EXT` texture has its channels swapped on the host for the levels that cannot be drawn to.
fn bgra_is_written_where_no_blit_can_run(rig: &Rig<Auto>) {
    let enums = (BGRA, BGRA, UNSIGNED_BYTE);
    let picture = Picture::mutable(&rig.raw, enums, Kind::Texture2d, Format::Rgba8, [2, 2, 1], 2);
    picture.write_as(&rig.raw, enums, 1, &[1, 2, 3, 4]);
    assert_fails!(rig.device.share(picture.raw()), Error::UnsupportedFormat { .. }, "BGRA8_EXT");
    let mut shared = rig.device.share(Twin(picture.raw())).unwrap();
    let mut swap = |texel: Option<&[u8]>| exchange(shared.map(ReadWrite).unwrap().view().level(1).unwrap(), texel);
    assert_eq!(swap(Some(&[5, 6, 7, 8])), [3, 2, 1, 4]);
    assert_eq!(swap(None), [5, 6, 7, 8]);
}

/// OpenGL clears a renderbuffer's depth and stencil, and then tests both after a write through the twin.
fn stencil_values_stay(rig: &Rig<Auto>) {
    let gl = &rig.raw;
    let color = Picture::new(gl, Kind::Texture2d, Format::Rgba8, [2, 1, 1], 1);
    let program = rig.program(
        "void main() { gl_Position = vec4(4 * (gl_VertexID & 1) - 1, 2 * (gl_VertexID & 2) - 1, 0, 1); }",
        "out vec4 color; void main() { color = vec4(1); }",
    );
    for internal in [DEPTH24_STENCIL8, DEPTH32F_STENCIL8] {
        let both = Picture::stored_as(gl, internal, Kind::Renderbuffer, Format::R32F, [2, 1, 1], 1);
        let name = |name| std::num::NonZeroU32::new(name).unwrap();
        unsafe {
            gl.bind_framebuffer(FRAMEBUFFER, gl.create_framebuffer().ok());
            gl.framebuffer_texture_2d(
                FRAMEBUFFER,
                COLOR_ATTACHMENT0,
                TEXTURE_2D,
                Some(NativeTexture(name(color.name))),
                0,
            );
            gl.framebuffer_renderbuffer(
                FRAMEBUFFER,
                DEPTH_STENCIL_ATTACHMENT,
                RENDERBUFFER,
                Some(NativeRenderbuffer(name(both.name))),
            );
            gl.clear_buffer_f32_slice(COLOR, 0, &[0.0; 4]);
            gl.clear_buffer_depth_stencil(DEPTH_STENCIL, 0, 1.0, 77);
        }
        let mut shared = rig.device.share(Twin(both.raw())).unwrap();
        assert_eq!(
            exchange(shared.map(ReadWrite).unwrap().view(), Some(cast_slice(&[0.25f32, 0.75]))),
            cast_slice::<_, u8>(&[1f32; 2])
        );
        unsafe {
            [DEPTH_TEST, STENCIL_TEST].into_iter().for_each(|test| gl.enable(test));
            gl.stencil_func(EQUAL, 77, !0);
            gl.viewport(0, 0, 2, 1);
            gl.use_program(Some(NativeProgram(name(match glium::GlObject::get_id(&program) {
                glium::Handle::Id(id) => id,
                glium::Handle::Handle(_) => unreachable!(),
            }))));
            gl.draw_arrays(TRIANGLES, 0, 3);
        }
        assert_eq!(color.read(gl, 0), [[0; 4], [255; 4]].concat());
    }
}

/// These textures are incomplete: they have too few levels for OpenGL's default filters. They may also have a swizzle
/// or an unsized format.
fn mutable_textures_are_read_whole(rig: &Rig<Auto>) {
    let (gl, rng) = (&rig.raw, &mut fastrand::Rng::with_seed(2));
    for (enums, format) in [
        ((RGBA, RGBA, UNSIGNED_BYTE), Format::Rgba8),
        (raw_gl::enums(Format::Rgba8), Format::Rgba8),
        (raw_gl::enums(Format::Rgba32F), Format::Rgba32F),
    ] {
        for (kind, size, _) in rig.targets().filter(|&(kind, size, _)| kind != Kind::Renderbuffer && size[0] > 1) {
            let picture = Picture::mutable(gl, enums, kind, format, size, 2);
            let levels = [0, 1].map(|level| raw_gl::noise(rng, format, picture.bytes_at(level)));
            (0..).zip(&levels).for_each(|(level, bytes)| picture.write_as(gl, enums, level, bytes));
            let parameters = [TEXTURE_SWIZZLE_R, TEXTURE_MIN_FILTER, TEXTURE_BASE_LEVEL, TEXTURE_MAX_LEVEL];
            let read = || {
                raw_gl::with_texture(gl, kind, picture.name, |target| {
                    parameters.map(|it| unsafe { gl.get_tex_parameter_i32(target, it) })
                })
            };
            raw_gl::with_texture(gl, kind, picture.name, |target| unsafe {
                gl.tex_parameter_i32(target, TEXTURE_SWIZZLE_R, BLUE as i32)
            });

            let before = read();
            let mut shared = rig.device.share(picture.raw()).unwrap();
            let mut mapped = shared.map(ReadWrite).unwrap();
            assert_eq!(
                [0, 1].map(|level| exchange(mapped.view().level(level).unwrap(), None)),
                levels,
                "{enums:x?} in a {kind}"
            );
            let others = raw_gl::noise(rng, format, levels[0].len());
            exchange(mapped.view(), Some(&others));
            mapped.unmap().unwrap();
            assert_eq!((picture.read_as(gl, enums, 0), read()), (others, before));
        }
    }
}

fn samples_and_blocks_are_read_and_never_written(rig: &Rig<Auto>) {
    let gl = &rig.raw;
    let read = |image: RawImage, expected: &[u8], cause: &str| {
        let mut shared = rig.device.share(Twin(image)).unwrap();
        let mut mapped = shared.map(ReadOnly).unwrap();
        let found = match mapped.view().format() {
            Format::R32F => cast_slice(&mapped.view().to_vec::<f32>().unwrap()).to_vec(),
            _ => mapped.view().to_vec::<[u8; 4]>().unwrap().concat(),
        };
        assert_eq!(found, expected, "{cause}");
        drop(mapped);
        assert_fails!(shared.map(ReadWrite), Error::UnsupportedImage { .. }, cause, "ReadOnly");
    };
    unsafe {
        gl.bind_framebuffer(FRAMEBUFFER, gl.create_framebuffer().ok());
        let color = gl.create_texture().unwrap();
        let depth = gl.create_renderbuffer().unwrap();
        gl.bind_texture(TEXTURE_2D_MULTISAMPLE, Some(color));
        gl.tex_storage_2d_multisample(TEXTURE_2D_MULTISAMPLE, 4, RGB8, 2, 1, true);
        gl.framebuffer_texture_2d(FRAMEBUFFER, COLOR_ATTACHMENT0, TEXTURE_2D_MULTISAMPLE, Some(color), 0);
        gl.bind_renderbuffer(RENDERBUFFER, Some(depth));
        gl.renderbuffer_storage_multisample(RENDERBUFFER, 4, DEPTH_COMPONENT32F, 2, 1);
        gl.framebuffer_renderbuffer(FRAMEBUFFER, DEPTH_ATTACHMENT, RENDERBUFFER, Some(depth));
        gl.clear_buffer_f32_slice(COLOR, 0, &[1.0, 0.0, 1.0, 0.0]);
        gl.clear_buffer_f32_slice(DEPTH, 0, &[0.25]);
        read(RawImage::texture(color.0.get()), &[255, 0, 255, 255].repeat(2), "multisampled");
        read(RawImage::renderbuffer(depth.0.get()), cast_slice(&[0.25f32; 2]), "multisampled");

        // One block of ETC2, all of whose texels are its base colour plus the least modifier, which is 2.
        let picture = raw_gl::texture(gl, Kind::Texture2d);
        let block = [0x11, 0x22, 0x33, 0, 0, 0, 0, 0];
        raw_gl::with_texture(gl, Kind::Texture2d, picture, |target| {
            gl.compressed_tex_image_2d(target, 0, COMPRESSED_RGB8_ETC2 as i32, 4, 4, 0, 8, &block)
        });
        read(RawImage::texture(picture), &[0x13, 0x24, 0x35, 255].repeat(16), "COMPRESSED_RGB8_ETC2");
    }
}

fn the_apps_state_is_kept(rig: &Rig<Auto>) {
    let (device, gl) = (&rig.without_glium(), &rig.raw);
    let plain = Picture::new(gl, Kind::Cubemap, Format::Rgba8, [2, 2, 6], 2);
    let odd = [RGB8, RGB32F, DEPTH_COMPONENT24]
        .map(|internal| Picture::stored_as(gl, internal, Kind::Texture2d, Format::Rgba8, [3, 3, 1], 1));
    let [words, decoy] = [(); 2].map(|()| raw_gl::buffer(gl));
    [words, decoy].into_iter().for_each(|name| raw_gl::buffer_data(gl, name, &[7; 256]));
    let stores =
        [PACK_ROW_LENGTH, PACK_SKIP_ROWS, PACK_SKIP_PIXELS, UNPACK_ROW_LENGTH, UNPACK_SKIP_ROWS, UNPACK_IMAGE_HEIGHT];
    unsafe {
        let decoy = std::num::NonZeroU32::new(decoy).map(NativeBuffer);
        gl.bind_buffer_range(SHADER_STORAGE_BUFFER, 0, decoy, 256, 64);
        [COPY_READ_BUFFER, COPY_WRITE_BUFFER, PIXEL_PACK_BUFFER, PIXEL_UNPACK_BUFFER]
            .into_iter()
            .for_each(|it| gl.bind_buffer(it, decoy));
        gl.active_texture(TEXTURE3);
        gl.bind_sampler(3, gl.create_sampler().ok());
        [TEXTURE_2D, TEXTURE_CUBE_MAP].into_iter().for_each(|target| gl.bind_texture(target, gl.create_texture().ok()));
        [READ_FRAMEBUFFER, DRAW_FRAMEBUFFER]
            .into_iter()
            .for_each(|target| gl.bind_framebuffer(target, gl.create_framebuffer().ok()));
        gl.bind_renderbuffer(RENDERBUFFER, gl.create_renderbuffer().ok());
        stores.into_iter().for_each(|store| gl.pixel_store_i32(store, 5));
        [SCISSOR_TEST, RASTERIZER_DISCARD].into_iter().for_each(|capability| gl.enable(capability));
    }
    let state = || unsafe {
        let names = [
            COPY_READ_BUFFER_BINDING,
            COPY_WRITE_BUFFER_BINDING,
            PIXEL_PACK_BUFFER_BINDING,
            PIXEL_UNPACK_BUFFER_BINDING,
            SHADER_STORAGE_BUFFER_BINDING,
            ACTIVE_TEXTURE,
            SAMPLER_BINDING,
            TEXTURE_BINDING_2D,
            TEXTURE_BINDING_CUBE_MAP,
            READ_FRAMEBUFFER_BINDING,
            DRAW_FRAMEBUFFER_BINDING,
            RENDERBUFFER_BINDING,
            CURRENT_PROGRAM,
            SCISSOR_TEST,
            RASTERIZER_DISCARD,
        ];
        let storage = [SHADER_STORAGE_BUFFER_BINDING, SHADER_STORAGE_BUFFER_START, SHADER_STORAGE_BUFFER_SIZE];
        (
            names.map(|it| gl.get_parameter_i32(it)),
            stores.map(|it| gl.get_parameter_i32(it)),
            storage.map(|it| gl.get_parameter_indexed_i32(it, 0)),
        )
    };
    let before = state();
    // Raise a GL error that the app has not read yet.
    unsafe { gl.scissor(0, 0, -1, -1) };

    let mut buffer = device.share(unsafe { cugl::RawBuffer::<u32>::new(words) }).unwrap();
    buffer.map(ReadWrite).unwrap().view().fill(8).unwrap();
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), [8; 256]);
    for picture in odd.iter().chain([&plain]) {
        let mut twin = device.share(Twin(picture.raw())).unwrap();
        let one: &[u8] = if twin.map(ReadOnly).unwrap().view().format() == Format::Rgba8 {
            &[9, 8, 7, 255]
        } else {
            cast_slice(&[1f32])
        };
        let texels = one.repeat(exchange(twin.map(ReadWrite).unwrap().view(), None).len() / 4);
        exchange(twin.map(ReadWrite).unwrap().view(), Some(&texels));
        assert_eq!(exchange(twin.map(ReadWrite).unwrap().view(), None), texels);
    }
    assert_eq!(unsafe { [gl.get_error(), gl.get_error()] }, [INVALID_VALUE, NO_ERROR]);
    assert_eq!((state(), raw_gl::read_buffer(gl, decoy, 0..256)), (before, vec![7; 256]));
}

/// A program that is deleted while in use would be lost if cugl's shader took its place.
fn a_copy_that_cannot_be_made_is_refused(rig: &Rig<Auto>) {
    let gl = &rig.raw;
    let picture = Picture::stored_as(gl, DEPTH_COMPONENT32F, Kind::Texture2d, Format::R32F, [1; 3], 1);
    let mut shared = rig.device.share(Twin(picture.raw())).unwrap();
    shared.map(WriteDiscard).unwrap().view().copy_from_slice(&[0.5f32]).unwrap();
    unsafe {
        let program = gl.create_program().unwrap();
        let shader = gl.create_shader(COMPUTE_SHADER).unwrap();
        gl.shader_source(shader, &rig.glsl("layout(local_size_x = 1) in; void main() {}"));
        gl.compile_shader(shader);
        gl.attach_shader(program, shader);
        gl.link_program(program);
        gl.use_program(Some(program));
        gl.delete_program(program);
    }
    assert_fails!(
        shared.map(ReadOnly),
        Error::UnsupportedImage { .. },
        "OpenGL ES reads DEPTH_COMPONENT32F only with a compute shader"
    );
    unsafe { gl.use_program(None) };
    assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [0.5]);
}
