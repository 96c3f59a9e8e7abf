//! Checks `Twin`, which shares an image that CUDA cannot register by copying it to and from a texture that CUDA can.

use bytemuck::{cast_slice, pod_collect_to_vec};
use cugl::half::f16;
use cugl::resource::Kind;
use cugl::view::Texel;
use cugl::{Backend, Error, Format, RawImage, ReadOnly, ReadWrite, Ring, Twin, WriteDiscard};
use glium::framebuffer::{DepthRenderBuffer, DepthStencilRenderBuffer, RenderBuffer, SimpleFrameBuffer};
use glium::index::{NoIndices, PrimitiveType};
use glium::texture::{
    self, DepthFormat, DepthStencilFormat, MipmapsOption::NoMipmap, UncompressedFloatFormat as Float,
};
use glium::{DrawParameters, GlObject, Rect, Surface, Texture2d, VertexBuffer};

use crate::raw_gl::Picture;
use crate::rig::{Contents, Rig, Vertex};

on_every_backend!(stencil_values_stay, an_untouched_texel_keeps_its_bits);

// On ES glium makes few of these images, so `es` makes its own.
on_every_backend!(
    desktop:
    depth_is_read_and_then_tested_against,
    a_wide_depth_range_stays,
    samples_are_resolved_and_never_written,
    a_compressed_texture_is_read_and_never_written,
    twins_follow_resizes,
    twins_join_batches_and_rings,
    only_what_the_flags_require_is_copied,
);

/// Draws a white triangle at a depth of 0.5. By default it covers the target.
pub fn draw_white(
    rig: &Rig<impl Backend>,
    target: &mut impl Surface,
    corners: Option<[[f32; 2]; 3]>,
    parameters: &DrawParameters,
) {
    let corners = corners.unwrap_or([[-1.0, -1.0], [3.0, -1.0], [-1.0, 3.0]]).map(|position| Vertex { position });
    let vertex = "in vec2 position; void main() { gl_Position = vec4(position, 0, 1); }";
    let program = rig.program(vertex, "out vec4 c; void main() { c = vec4(1); }");
    let vertices = VertexBuffer::new(&rig.gl, &corners).unwrap();
    let uniforms = glium::uniforms::EmptyUniforms;
    target.draw(&vertices, NoIndices(PrimitiveType::TrianglesList), &program, &uniforms, parameters).unwrap();
}

fn reds(texture: &Texture2d) -> Vec<u8> {
    texture.read::<Vec<Vec<(u8, u8, u8, u8)>>>().concat().into_iter().map(|texel| texel.0).collect()
}

fn near(found: Vec<f32>, expected: &[f32]) -> bool {
    found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5)
}

const LEFT: Rect = Rect { left: 0, bottom: 0, width: 1, height: 1 };

fn depth_is_read_and_then_tested_against(rig: &Rig<impl Backend>) {
    let (gl, color) = (&rig.gl, Texture2d::empty(&rig.gl, 2, 2).unwrap());
    let test = glium::Depth { test: glium::DepthTest::IfLess, ..Default::default() };
    macro_rules! each {
        ($($depth:expr => $framebuffer:ident;)+) => {$(
            let mut depth = rig.device.share(Twin($depth.unwrap())).unwrap();
            let mut target = SimpleFrameBuffer::$framebuffer(gl, &color, depth.gl()).unwrap();
            target.clear_color_and_depth((0.0, 0.0, 0.0, 0.0), 1.0);
            target.clear(Some(&LEFT), None, false, Some(0.25), None);

            let mut mapped = depth.map(ReadWrite).unwrap();
            assert_eq!(mapped.view().format(), Format::R32F);
            assert!(near(mapped.view().to_vec().unwrap(), &[0.25, 1.0, 1.0, 1.0]), stringify!($depth));
            mapped.view().copy_from_slice(&[0.51f32, 0.49, -3.0, 7.0]).unwrap();
            mapped.unmap().unwrap();

            let mut target = SimpleFrameBuffer::$framebuffer(gl, &color, depth.gl()).unwrap();
            draw_white(rig, &mut target, None, &DrawParameters { depth: test, ..Default::default() });
            assert_eq!(reds(&color), [255, 0, 0, 255], stringify!($depth));
            let seen = depth.map(ReadOnly).unwrap().view().to_vec().unwrap();
            assert!(near(seen, &[0.51, 0.49, 0.0, 1.0]), stringify!($depth));
        )+};
    }
    each! {
        texture::DepthTexture2d::empty(gl, 2, 2) => with_depth_buffer;
        texture::DepthTexture2d::empty_with_format(gl, DepthFormat::F32, NoMipmap, 2, 2) => with_depth_buffer;
        texture::DepthStencilTexture2d::empty(gl, 2, 2) => with_depth_stencil_buffer;
        DepthRenderBuffer::new(gl, DepthFormat::I16, 2, 2) => with_depth_buffer;
        DepthRenderBuffer::new(gl, DepthFormat::I32, 2, 2) => with_depth_buffer;
        DepthStencilRenderBuffer::new(gl, DepthStencilFormat::I24I8, 2, 2) => with_depth_stencil_buffer;
        DepthStencilRenderBuffer::new(gl, DepthStencilFormat::F32I8, 2, 2) => with_depth_stencil_buffer;
    }
}

fn stencil_values_stay(rig: &Rig<impl Backend>) {
    let packed = (glow::DEPTH24_STENCIL8, glow::DEPTH_STENCIL, glow::UNSIGNED_INT_24_8);
    for kind in [Kind::Texture2d, Kind::Renderbuffer] {
        let picture = Picture::stored_as(&rig.raw, packed.0, kind, Format::R32F, [2, 1, 1], 1);
        picture.write_as(&rig.raw, packed, 0, cast_slice(&[0x1234_5607u32, 0x1234_56f0]));
        let mut depth = rig.device.share(Twin(picture.raw())).unwrap();
        depth.map(WriteDiscard).unwrap().view().copy_from_slice(&[0f32, 1.0]).unwrap();
        assert_eq!(pod_collect_to_vec::<u8, u32>(&picture.read_as(&rig.raw, packed, 0)), [0x07, 0xffff_fff0]);
    }
}

/// A reversed-Z app on NVIDIA sets -1 to 1. Elsewhere it can only turn the range round.
fn a_wide_depth_range_stays(rig: &Rig<impl Backend>) {
    let is_wide = glow::HasContext::supported_extensions(&rig.raw).contains("GL_NV_depth_buffer_float");
    let floats = (glow::DEPTH_COMPONENT32F, glow::DEPTH_COMPONENT, glow::FLOAT);
    for range in if is_wide { [[-1.0, 1.0], [-3.0, 0.25f64]] } else { [[1.0, 0.0], [0.25, 0.5]] } {
        let picture = Picture::stored_as(&rig.raw, floats.0, Kind::Texture2d, Format::R32F, [3, 1, 1], 1);
        let mut found = [0f64; 2];
        let mut depth = rig.device.share(Twin(picture.raw())).unwrap();
        // SAFETY: the context is current and has the functions, and the range is two values.
        unsafe {
            if is_wide {
                call!(glDepthRangedNV(range[0], range[1]))
            } else {
                call!(glDepthRange(range[0], range[1]))
            }
            depth.map(WriteDiscard).unwrap().view().copy_from_slice(&[-0.5f32, 0.75, 2.0]).unwrap();
            call!(glGetDoublev(glow::DEPTH_RANGE, found.as_mut_ptr()));
        }
        assert_eq!(found, range);
        assert_eq!(pod_collect_to_vec::<u8, f32>(&picture.read_as(&rig.raw, floats, 0)), [0.0, 0.75, 1.0]);
    }
}

/// Maps 256 x 256 `words` for reading and writing, and checks what is seen of each and that none changes.
fn round_trip<T: Texel>(
    rig: &Rig<impl Backend>,
    enums: (u32, u32, u32),
    words: &[u8],
    is_right: impl Fn(u32, T) -> bool,
) {
    let size = words.len() >> 16;
    let format = if size == 2 { Format::R16 } else { Format::R32F };
    let picture = Picture::stored_as(&rig.raw, enums.0, Kind::Texture2d, format, [256, 256, 1], 1);
    picture.write_as(&rig.raw, enums, 0, words);
    let words = picture.read_as(&rig.raw, enums, 0);
    let mut shared = rig.device.share(Twin(picture.raw())).unwrap();
    let seen = shared.map(ReadWrite).unwrap().view().to_vec::<T>().unwrap();
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
    let wrong = words.chunks(size).zip(seen).position(|(bytes, seen)| !is_right(word(bytes), seen));
    assert_eq!(wrong, None, "reading {:#x}", enums.0);
    let changed =
        picture.read_as(&rig.raw, enums, 0).chunks(size).zip(words.chunks(size)).filter(|(a, b)| a != b).count();
    assert_eq!(changed, 0, "writing {:#x}", enums.0);
}

fn an_untouched_texel_keeps_its_bits(rig: &Rig<impl Backend>) {
    use glow::*;
    let mut rng = fastrand::Rng::with_seed(9);
    let random: Vec<u32> = (0..1 << 16).map(|_| rng.u32(..)).collect();
    let all: Vec<u16> = (0..=u16::MAX).collect();
    let is = |seen: f64, value: u32, top: u32, slack: f64| (seen - f64::from(value) / f64::from(top)).abs() <= slack;

    let enums = (DEPTH_COMPONENT16, DEPTH_COMPONENT, UNSIGNED_SHORT);
    round_trip(rig, enums, cast_slice(&all), |word, seen: f32| is(seen.into(), word, 0xffff, 1e-7));
    let enums = (DEPTH24_STENCIL8, DEPTH_STENCIL, UNSIGNED_INT_24_8);
    round_trip(rig, enums, cast_slice(&random), |word, seen: f32| is(seen.into(), word >> 8, 0xff_ffff, 1e-7));
    let widened: Vec<u32> = random.iter().map(|word| word & !0xff | word >> 24).collect();
    let enums = (DEPTH_COMPONENT24, DEPTH_COMPONENT, UNSIGNED_INT);
    round_trip(rig, enums, cast_slice(&widened), |word, seen: f32| is(seen.into(), word >> 8, 0xff_ffff, 1e-7));
    let enums = (RGB10_A2, RGBA, UNSIGNED_INT_2_10_10_10_REV);
    round_trip(rig, enums, cast_slice(&random), |word, seen: [u16; 4]| {
        let top = |channel| if channel == 3 { 3 } else { 0x3ff };
        (0..4).all(|channel| is(f64::from(seen[channel]) / 65535.0, word >> (10 * channel) & 0x3ff, top(channel), 2e-5))
    });
    // With the lowest bit of each exponent set and the next one clear, every value is finite and normal.
    let normal: Vec<u32> = random.iter().map(|word| word & !0x1004_0080 | 0x0802_0040).collect();
    let enums = (R11F_G11F_B10F, RGB, UNSIGNED_INT_10F_11F_11F_REV);
    round_trip(rig, enums, cast_slice(&normal), |word, seen: [f16; 4]| {
        seen.map(|channel| u32::from(channel.to_bits()))
            == [(word & 0x7ff) << 4, (word >> 11 & 0x7ff) << 4, word >> 22 << 5, 0x3c00]
    });
}

fn samples_are_resolved_and_never_written(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.gl, &rig.device);
    let mut depth =
        device.share(Twin(DepthRenderBuffer::new_multisample(gl, DepthFormat::I24, 3, 1, 4).unwrap())).unwrap();
    let write = glium::Depth { write: true, ..Default::default() };
    macro_rules! each {
        ($($color:expr;)+) => {$(
            let mut color = device.share(Twin($color.unwrap())).unwrap();
            let mut target = SimpleFrameBuffer::with_depth_buffer(gl, color.gl(), depth.gl()).unwrap();
            target.clear_color_and_depth((0.0, 0.0, 0.0, 1.0), 1.0);
            // It covers the left pixel and the left half of the middle one.
            let corners = Some([[0.0, -9.0], [0.0, 9.0], [-9.0, 0.0]]);
            draw_white(rig, &mut target, corners, &DrawParameters { depth: write, ..Default::default() });

            let mut mapped = device.map((color.with(ReadOnly), depth.with(ReadOnly))).unwrap();
            let texels = mapped.view().0.to_vec::<[u8; 4]>().unwrap();
            let depths = mapped.view().1.to_vec::<f32>().unwrap();
            assert!(matches!(texels[..], [[255, 255, 255, 255], [127..=128, _, _, 255], [0, 0, 0, 255]]), "{texels:?}");
            assert!(near(vec![depths[0], depths[2]], &[0.5, 1.0]), "{depths:?}");
            drop(mapped);
            assert_fails!(color.map(ReadWrite), Error::UnsupportedImage { .. }, "multisampled", "ReadOnly");
            color.resize((4, 1)).unwrap();
            let resized = color.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap();
            assert_eq!((&resized[..3], &resized[3][..3]), (&texels[..], &[0; 3][..]));
        )+};
    }
    each! {
        RenderBuffer::new_multisample(gl, Float::U8U8U8U8, 3, 1, 4);
        RenderBuffer::new_multisample(gl, Float::U8U8U8, 3, 1, 4);
    }

    let mut texture = device.share(Twin(texture::Texture2dMultisample::empty(gl, 1, 1, 4).unwrap())).unwrap();
    SimpleFrameBuffer::new(gl, texture.gl()).unwrap().clear_color(1.0, 0.0, 1.0, 0.0);
    texture.resize((2, 1)).unwrap();
    assert_eq!(texture.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap(), [[255, 0, 255, 0], [0; 4]]);

    let layers = texture::Texture2dMultisampleArray::empty(gl, 1, 1, 2, 4).unwrap();
    for (layer, texel) in [(0i32, [1u8, 2, 3, 4]), (1, [5, 6, 7, 8])] {
        // SAFETY: the context is current, and the data is one texel.
        unsafe {
            call!(glClearTexSubImage(
                layers.get_id(),
                0,
                0,
                0,
                layer,
                1,
                1,
                1,
                glow::RGBA,
                glow::UNSIGNED_BYTE,
                texel.as_ptr()
            ));
        }
    }
    // SAFETY: nothing else uses the texture.
    let mut shared = device.share(Twin(unsafe { RawImage::texture(layers.get_id()) })).unwrap();
    assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap(), [[1, 2, 3, 4], [5, 6, 7, 8]]);
}

fn a_compressed_texture_is_read_and_never_written(rig: &Rig<impl Backend>) {
    // One block, all of whose texels take its first end point.
    let block = [200, 100, 0, 0, 0, 0, 0, 0];
    let format = texture::CompressedFormat::RgtcFormatU;
    let no_mipmap = texture::CompressedMipmapsOption::NoMipmap;
    let texture = texture::CompressedTexture2d::with_compressed_data(&rig.gl, &block, 4, 4, format, no_mipmap).unwrap();
    let mut shared = rig.device.share(Twin(texture)).unwrap();
    assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec::<u8>().unwrap(), [200; 16]);
    assert_fails!(shared.map(WriteDiscard), Error::UnsupportedImage { .. }, "COMPRESSED_RED_RGTC1", "ReadOnly");
}

fn only_what_the_flags_require_is_copied(rig: &Rig<impl Backend>) {
    let texture = Texture2d::empty_with_format(&rig.gl, Float::U8U8U8, NoMipmap, 1, 1).unwrap();
    let picture = Picture { name: texture.get_id(), kind: Kind::Texture2d, format: Format::Rgba8, size: [1; 3] };
    let mut shared = rig.device.share(Twin(texture)).unwrap();

    // With a twin, OpenGL's own texture is not mapped, so this test can write it meanwhile.
    let mapped = shared.map(ReadOnly).unwrap();
    picture.write(&rig.raw, 0, &[1, 2, 3, 255]);
    mapped.unmap().unwrap();
    assert_eq!(picture.read(&rig.raw, 0), [1, 2, 3, 255]);

    shared.set_gl_writes(false);
    for _ in 0..2 {
        assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap(), [[1, 2, 3, 255]]);
        picture.write(&rig.raw, 0, &[4, 5, 6, 255]);
    }
}

fn twins_follow_resizes(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.gl, &rig.device);
    let mut color =
        device.share(Twin(Texture2d::empty_with_format(gl, Float::F11F11F10, NoMipmap, 0, 0).unwrap())).unwrap();
    let mut texture = device.share(Twin(texture::DepthTexture2d::empty(gl, 0, 0).unwrap())).unwrap();
    let mut buffer =
        device.share(Twin(DepthStencilRenderBuffer::new(gl, DepthStencilFormat::F32I8, 0, 0).unwrap())).unwrap();
    assert!(color.map(ReadWrite).unwrap().view().is_empty());
    let one = [f16::ONE; 4];

    [color.resize((1, 2)), texture.resize((1, 2)), buffer.resize((1, 2))].into_iter().for_each(Result::unwrap);
    color.map(WriteDiscard).unwrap().view().copy_from_slice(&[one; 2]).unwrap();
    texture.map(WriteDiscard).unwrap().view().copy_from_slice(&[1f32, 0.5]).unwrap();
    buffer.map(WriteDiscard).unwrap().view().copy_from_slice(&[0.1f32, 0.5]).unwrap();

    [color.resize((2, 1)), texture.resize((2, 1)), buffer.resize((2, 1))].into_iter().for_each(Result::unwrap);
    let black = [0.0, 0.0, 0.0, 1.0].map(f16::from_f32);
    assert_eq!(color.map(ReadOnly).unwrap().view().to_vec::<[f16; 4]>().unwrap(), [one, black]);
    assert_eq!(texture.map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [1.0, 0.0]);
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [0.1, 0.0]);

    assert_eq!((color.gl().dimensions(), buffer.gl().get_depth_stencil_bits()), ((2, 1), (32, 8)));
    SimpleFrameBuffer::with_depth_buffer(gl, color.gl(), texture.gl())
        .unwrap()
        .clear_color_and_depth((1.0, 1.0, 1.0, 1.0), 1.0);
    assert_eq!(texture.map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [1.0; 2]);
    assert_fails!(device.share(color.into_gl().0), Error::UnsupportedFormat { .. }, "R11F_G11F_B10F", "Twin(");
}

fn twins_join_batches_and_rings(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let depth = || device.share(Twin(DepthRenderBuffer::new(&rig.gl, DepthFormat::F32, 2, 1).unwrap())).unwrap();
    let mut from = depth();
    let mut to = depth();
    let mut buffer = device.buffer_zeroed::<f32>(2).unwrap();
    SimpleFrameBuffer::depth_only(&rig.gl, from.gl()).unwrap().clear_depth(0.75);
    let mut mapped = device.map((from.with(ReadOnly), buffer.with(WriteDiscard), to.with(WriteDiscard))).unwrap();
    let (source, mut values, mut target) = mapped.view();
    source.copy_to(&mut values).unwrap();
    target.copy_from_image(&source).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().contents(), [0.75; 2]);
    assert_eq!(to.map(ReadOnly).unwrap().view().to_vec::<f32>().unwrap(), [0.75; 2]);
    assert_eq!(device.find(Kind::Renderbuffer, to.gl().get_id()), Some(to.info()));

    let texture = Texture2d::empty_with_format(&rig.gl, Float::U8U8U8, NoMipmap, 2, 1).unwrap();
    let (mut producer, mut ring) = Ring::in_order(vec![device.share(Twin(texture)).unwrap()]).unwrap();
    let mut slot = producer.begin().unwrap();
    slot.view().copy_from_slice(&[[7u8; 4], [9; 4]]).unwrap();
    slot.publish(()).unwrap();
    assert_eq!(reds(ring.take().unwrap().next().unwrap().0), [7, 9]);
}
