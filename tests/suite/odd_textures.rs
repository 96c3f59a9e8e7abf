//! Checks unusual textures that other code creates: mutable cube maps, texture views, EGL images and unsized formats.

#![allow(clippy::undocumented_unsafe_blocks)]

use bytemuck::cast_slice;
use cugl::resource::{Kind, Shareable, Texels};
use cugl::{Backend, Error, Format, RawImage, ReadOnly, ReadWrite, Shared, Twin, WriteDiscard};
use glow::*;

use crate::raw_gl::{self, Picture};
use crate::rig::Rig;

on_every_backend!(
    a_mutable_cube_map_gets_six_faces,
    an_incomplete_cube_map_is_refused_by_face,
    a_view_reaches_its_own_layer,
    levels_from_the_host_and_from_a_buffer_are_mapped,
);

// ES has neither of the first two, and on it glium gives empty mipmaps no storage.
on_every_backend!(
    desktop:
    other_targets_are_refused_with_a_remedy,
    a_renderbuffer_may_be_unsized,
    levels_from_the_host_and_from_a_buffer_are_resized,
);

#[cfg(unix)]
on_every_backend!(an_egl_images_source_sees_the_write, what_is_drawn_into_a_sibling_is_mapped);

const BYTES: (u32, u32, u32) = (RGBA8, RGBA, UNSIGNED_BYTE);

fn a_mutable_cube_map_gets_six_faces(rig: &Rig<impl Backend>) {
    for edge in [4, 256] {
        let cube = Picture::mutable(&rig.raw, BYTES, Kind::Cubemap, Format::Rgba8, [edge, edge, 6], 1);
        let texels: Vec<u32> = (0..edge * edge * 6).collect();
        let mut shared = rig.device.share(cube.raw()).unwrap();
        shared.map(WriteDiscard).unwrap().view().copy_from_slice::<[u8; 4]>(cast_slice(&texels)).unwrap();
        assert!(cube.read(&rig.raw, 0) == cast_slice::<u32, u8>(&texels), "edge {edge}");
    }
}

/// Uploads each layer of two levels from host memory, except the first or the last, which is then uploaded from a
/// buffer.
///
/// NVIDIA's driver then keeps some layers in host memory, where a copy on the GPU does not see them.
fn fill_two_ways(gl: &Context, picture: &Picture, levels: &[Vec<u8>; 2], buffers_the_first: bool) {
    let mut layers = Vec::from_iter((0..).zip(levels).flat_map(|(level, bytes)| {
        (0..).zip(bytes.chunks(bytes.len() / picture.size_at(level)[2] as usize)).map(move |it| (level, it))
    }));
    layers.rotate_left(buffers_the_first.into());
    raw_gl::with_texture(gl, picture.kind, picture.name, |target| unsafe {
        gl.tex_parameter_i32(target, TEXTURE_MAX_LEVEL, 1);
        for (count, &(level, (z, bytes))) in (1..).zip(&layers) {
            let [w, h, _] = picture.size_at(level).map(|side| side as i32);
            let level = level as i32;
            let mut data = PixelUnpackData::Slice(Some(bytes));
            if count == layers.len() {
                gl.bind_buffer(PIXEL_UNPACK_BUFFER, gl.create_buffer().ok());
                gl.buffer_data_u8_slice(PIXEL_UNPACK_BUFFER, bytes, STREAM_DRAW);
                data = PixelUnpackData::BufferOffset(0);
            }
            let flat = if picture.kind == Kind::Cubemap { TEXTURE_CUBE_MAP_POSITIVE_X + z as u32 } else { target };
            match picture.kind {
                Kind::Texture2d | Kind::Cubemap => {
                    gl.tex_sub_image_2d(flat, level, 0, 0, w, h, RGBA, UNSIGNED_BYTE, data)
                }
                _ => gl.tex_sub_image_3d(target, level, 0, 0, z, w, h, 1, RGBA, UNSIGNED_BYTE, data),
            }
        }
        gl.bind_buffer(PIXEL_UNPACK_BUFFER, None);
    });
}

fn levels_from_the_host_and_from_a_buffer_are_mapped(rig: &Rig<impl Backend>) {
    type Levels = [Vec<u8>; 2];
    /// Writes both levels, and returns what they held unless that is discarded.
    fn replace(
        mut shared: Shared<impl Shareable<Content = Texels>, impl Backend>,
        new: &Levels,
        discards: bool,
    ) -> Option<Levels> {
        let found = (!discards).then(|| {
            let mut mapped = shared.map(ReadOnly).unwrap();
            [0, 1].map(|level| mapped.view().level(level).unwrap().to_vec::<[u8; 4]>().unwrap().concat())
        });
        let mut mapped = shared.map(WriteDiscard).unwrap();
        for (level, bytes) in (0..).zip(new) {
            mapped.view().level(level).unwrap().copy_from_slice::<[u8; 4]>(cast_slice(bytes)).unwrap();
        }
        found
    }
    let gl = &rig.raw;
    let rng = &mut fastrand::Rng::with_seed(3);
    let mut wrong = Vec::new();
    for (kind, size, _) in rig.targets().filter(|&(.., levels)| levels > 1) {
        for bits in 0..16 {
            let case @ [buffers_the_first, is_twin, is_mutable, discards] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
            let picture = match is_mutable {
                true => Picture::mutable(gl, BYTES, kind, Format::Rgba8, size, 2),
                false => Picture::new(gl, kind, Format::Rgba8, size, 2),
            };
            let [old, new] =
                [(); 2].map(|()| [0, 1].map(|level| raw_gl::noise(rng, Format::Rgba8, picture.bytes_at(level))));
            fill_two_ways(gl, &picture, &old, buffers_the_first);
            let found = match is_twin {
                true => replace(rig.device.share(Twin(picture.raw())).unwrap(), &new, discards),
                false => replace(rig.device.share(picture.raw()).unwrap(), &new, discards),
            };
            wrong.extend(found.is_some_and(|found| found != old).then_some(("read", kind, case)));
            wrong.extend(([0, 1].map(|level| picture.read(gl, level)) != new).then_some(("written", kind, case)));
        }
    }
    assert_eq!(wrong, []);
}

/// The last of the formats cannot be drawn to.
fn levels_from_the_host_and_from_a_buffer_are_resized(rig: &Rig<impl Backend>) {
    use glium::texture::{MipmapsOption::EmptyMipmapsMax, Texture2d, UncompressedFloatFormat::*};
    let levels = [[0, 255, 0, 255].repeat(16), [255, 0, 255, 255].repeat(4)];
    for format in [U8U8U8U8, U8U8U8, F9F9F9] {
        let texture = Texture2d::empty_with_format(&rig.gl, format, EmptyMipmapsMax(1), 4, 4).unwrap();
        let picture = |texture: &Texture2d| {
            let name = glium::GlObject::get_id(texture);
            let size = [texture.width(), texture.height(), 1];
            Picture { name, kind: Kind::Texture2d, format: Format::Rgba8, size }
        };
        fill_two_ways(&rig.raw, &picture(&texture), &levels, true);
        let mut shared = rig.device.share(Twin(texture)).unwrap();
        shared.resize((4, 2)).unwrap();
        let kept = [0, 1].map(|level| picture(shared.gl()).read(&rig.raw, level).repeat(2));
        assert_eq!(kept, levels, "{format:?}");
    }
}

fn an_incomplete_cube_map_is_refused_by_face(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.raw, &rig.device);
    let cube = Picture::mutable(gl, BYTES, Kind::Cubemap, Format::Rgba8, [4, 4, 6], 0);
    assert_fails!(device.share(cube.raw()), Error::NoStorage { .. });
    (1..5).for_each(|face| cube.specify(gl, BYTES, 0, face, [4, 4, 1]));
    assert_fails!(device.share(cube.raw()), Error::UnsupportedImage { .. }, "face +X", "no storage");
    cube.specify(gl, BYTES, 0, 0, [4, 4, 1]);
    assert_fails!(device.share(Twin(cube.raw())), Error::UnsupportedImage { .. }, "face -Z", "no storage");
    cube.specify(gl, BYTES, 0, 5, [2, 2, 1]);
    assert_fails!(device.share(cube.raw()), Error::UnsupportedImage { .. }, "face -Z", "differs");

    cube.specify(gl, BYTES, 0, 5, [4, 4, 1]);
    cube.specify(gl, BYTES, 1, 0, [2, 2, 1]);
    assert_eq!(device.share(cube.raw()).unwrap().map(ReadWrite).unwrap().view().levels(), 1);
}

fn a_view_reaches_its_own_layer(rig: &Rig<impl Backend>) {
    let gl = &rig.raw;
    let array = Picture::new(gl, Kind::Texture2dArray, Format::R8, [1, 1, 4], 1);
    array.write(gl, 0, &[10, 11, 12, 13]);
    let view = unsafe { gl.create_texture() }.unwrap().0.get();
    unsafe { call!(glTextureView(view, TEXTURE_2D, array.name, R8, 0u32, 1u32, 2u32, 1u32)) };
    if !rig.copies {
        assert_fails!(rig.device.share(unsafe { RawImage::texture(view) }), Error::NeedsTwin { .. }, "view", "Twin(");
    }
    let mut shared = rig.device.share(Twin(unsafe { RawImage::texture(view) })).unwrap();
    let mut mapped = shared.map(ReadWrite).unwrap();
    assert_eq!(mapped.view().to_vec::<u8>().unwrap(), [12]);
    mapped.view().copy_from_slice(&[99u8]).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(array.read(gl, 0), [10, 11, 99, 13]);
}

/// A texture of one texel, and another on an EGLImage of it.
#[cfg(unix)]
fn siblings(gl: &Context) -> [Picture; 2] {
    const EGL_GL_TEXTURE_2D: u32 = 0x30b1;
    const PRESERVED: [isize; 3] = [0x30d2, 1, 0x3038];
    let source = Picture::new(gl, Kind::Texture2d, Format::Rgba8, [1; 3], 1);
    source.write(gl, 0, &[1, 2, 3, 4]);
    let name = unsafe {
        let display = call!(eglGetCurrentDisplay() -> usize);
        let context = call!(eglGetCurrentContext() -> usize);
        let name = source.name as usize;
        let image = call!(eglCreateImage(display, context, EGL_GL_TEXTURE_2D, name, PRESERVED.as_ptr()) -> usize);
        let name = crate::raw_gl::texture(gl, Kind::Texture2d);
        crate::raw_gl::with_texture(gl, Kind::Texture2d, name, |target| {
            call!(glEGLImageTargetTexStorageEXT(target, image, std::ptr::null::<i32>()))
        });
        name
    };
    [source, Picture { name, ..source }]
}

#[cfg(unix)]
fn what_is_drawn_into_a_sibling_is_mapped(rig: &Rig<impl Backend>) {
    // `Cpu` on NVIDIA's OpenGL is the case that matters most.
    fn follows(gl: &Context, device: &impl Backend) {
        let [source, sibling] = siblings(gl);
        let mut shared = device.share(source.raw()).unwrap();
        for color in [[1f32, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 1.0]] {
            unsafe {
                let framebuffer = gl.create_framebuffer().unwrap();
                gl.bind_framebuffer(FRAMEBUFFER, Some(framebuffer));
                call!(glFramebufferTexture2D(FRAMEBUFFER, COLOR_ATTACHMENT0, TEXTURE_2D, sibling.name, 0));
                gl.clear_buffer_f32_slice(COLOR, 0, &color);
                gl.delete_framebuffer(framebuffer);
            }
            let found = shared.map(ReadWrite).unwrap().view().to_vec::<[u8; 4]>().unwrap();
            assert_eq!(found, [color.map(|unit| 255 * unit as u8)], "{device}");
        }
    }
    follows(&rig.raw, &rig.device);
    follows(&rig.raw, &cugl::Cpu::new(&rig.gl).unwrap());
}

/// As `glRenderbufferStorage(GL_RENDERBUFFER, GL_DEPTH_COMPONENT, ..)` in many tutorials.
fn a_renderbuffer_may_be_unsized(rig: &Rig<impl Backend>) {
    fn exchange<T: cugl::view::Texel + PartialEq + std::fmt::Debug>(
        mut shared: cugl::Shared<impl cugl::resource::Shareable<Content = cugl::resource::Texels>, impl Backend>,
        [dark, bright]: [T; 2],
    ) {
        shared.map(WriteDiscard).unwrap().view().copy_from_slice(&[dark, dark]).unwrap();
        shared.map(WriteDiscard).unwrap().view().queue_write([1, 0, 0], [1; 3], &[bright]).unwrap();
        assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec::<T>().unwrap(), [dark, bright]);
    }
    let (device, colors) = (&rig.device, [[0u8, 0, 0, 255], [255; 4]]);
    let stored_as =
        |internal| Picture::stored_as(&rig.raw, internal, Kind::Renderbuffer, Format::Rgba8, [2, 1, 1], 1).raw();
    exchange(device.share(stored_as(RGBA)).unwrap(), colors);
    [RGBA, RGB].into_iter().for_each(|internal| exchange(device.share(Twin(stored_as(internal))).unwrap(), colors));
    for internal in [DEPTH_COMPONENT, DEPTH_STENCIL] {
        exchange(device.share(Twin(stored_as(internal))).unwrap(), [0f32, 1.0]);
    }
}

#[cfg(unix)]
fn an_egl_images_source_sees_the_write(rig: &Rig<impl Backend>) {
    let gl = &rig.raw;
    let [source, texture] = siblings(gl);
    // NVIDIA's `glGetTexImage` of the source misses any write through the image, even OpenGL's own. Copies do not.
    let in_source = || {
        let copy = Picture::new(gl, Kind::Texture2d, Format::Rgba8, [1; 3], 1);
        source.copy_to(gl, &copy);
        copy.read(gl, 0)
    };
    macro_rules! exchange {
        ($image:expr, $before:expr, $after:expr) => {
            let mut shared = rig.device.share($image).unwrap();
            let mut mapped = shared.map(ReadWrite).unwrap();
            assert_eq!(mapped.view().to_vec::<[u8; 4]>().unwrap(), [$before]);
            mapped.view().copy_from_slice::<[u8; 4]>(&[$after]).unwrap();
            mapped.unmap().unwrap();
            assert_eq!(in_source(), $after, "{}", stringify!($image));
            drop(shared);
        };
    }
    exchange!(Twin(texture.raw()), [1, 2, 3, 4], [5, 6, 7, 8]);
    exchange!(texture.raw(), [5, 6, 7, 8], [9, 10, 11, 12]);
}

fn other_targets_are_refused_with_a_remedy(rig: &Rig<impl Backend>) {
    let gl = &rig.raw;
    for (target, way) in
        [(TEXTURE_1D_ARRAY, "use a 2D"), (TEXTURE_BUFFER, "the buffer"), (TEXTURE_CUBE_MAP_ARRAY, "2D array view")]
    {
        let name = unsafe { gl.create_named_texture(target) }.unwrap().0.get();
        assert_fails!(rig.device.share(unsafe { RawImage::texture(name) }), Error::UnsupportedImage { .. }, way);
        assert_eq!(unsafe { gl.get_error() }, NO_ERROR);
    }

    let cubes = unsafe { gl.create_named_texture(TEXTURE_CUBE_MAP_ARRAY) }.unwrap().0.get();
    let view = unsafe { gl.create_texture() }.unwrap().0.get();
    let texels: Vec<u8> = (0..12).collect();
    unsafe {
        call!(glTextureStorage3D(cubes, 1, R8, 1, 1, 12));
        call!(glTextureView(view, TEXTURE_2D_ARRAY, cubes, R8, 0u32, 1u32, 0u32, 12u32));
    }
    let view = Picture { name: view, kind: Kind::Texture2dArray, format: Format::R8, size: [1, 1, 12] };
    view.write(gl, 0, &texels);
    assert_eq!(rig.device.share(view.raw()).unwrap().map(ReadOnly).unwrap().view().to_vec::<u8>().unwrap(), texels);
}
