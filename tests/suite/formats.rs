//! Checks reads and writes of every format, on every target and kind of storage, and that other formats are refused.

use bytemuck::{cast_slice, pod_collect_to_vec};
use cugl::half::f16;
use cugl::resource::Kind;
use cugl::view::Texel;
use cugl::{Backend, Error, Format, ImageView, RawImage, ReadOnly, ReadWrite, WriteDiscard};
use glium::texture::{self, MipmapsOption::NoMipmap, UncompressedFloatFormat as Float};
use glium::{GlObject, framebuffer::RenderBuffer};

use crate::raw_gl::{self, Picture, noise};
use crate::rig::Rig;

on_every_backend!(every_format_round_trips_on_every_target, every_format_is_created_zeroed,);

// On ES glium makes none of these.
on_every_backend!(desktop: what_cannot_work_is_refused);

fn round_trip<T: Texel>(rig: &Rig<impl Backend>, format: Format) {
    let mut rng = fastrand::Rng::with_seed(5);
    for ((kind, size, levels), mutable) in rig.targets().flat_map(|target| [(target, false), (target, true)]) {
        let picture = match kind {
            Kind::Renderbuffer if mutable => continue,
            _ if mutable => Picture::mutable(&rig.raw, raw_gl::enums(format), kind, format, size, levels),
            _ => Picture::new(&rig.raw, kind, format, size, levels),
        };
        let mut contents =
            || (0..levels).map(|level| (level, noise(&mut rng, format, picture.bytes_at(level)))).collect::<Vec<_>>();
        let (from_gl, to_gl) = (contents(), contents());
        from_gl.iter().for_each(|(level, bytes)| picture.write(&rig.raw, *level, bytes));

        let mut shared = rig.device.share(picture.raw()).unwrap();
        let mut mapped = shared.map(ReadOnly).unwrap();
        for (level, bytes) in &from_gl {
            let view = mapped.view().level(*level).unwrap();
            assert_eq!(
                (view.kind(), view.format(), view.size(), view.levels()),
                (kind, format, picture.size_at(*level), levels)
            );
            assert!(cast_slice::<T, u8>(&view.to_vec().unwrap()) == bytes, "{picture:?} level {level} from GL");
        }
        mapped.unmap().unwrap();

        let mut mapped = shared.map(WriteDiscard).unwrap();
        for (level, bytes) in &to_gl {
            let layers = picture.size_at(*level)[2];
            for (layer, bytes) in (0..).zip(bytes.chunks(bytes.len() / layers as usize)) {
                let mut view = mapped.view().level(*level).unwrap().layer(layer).unwrap();
                view.copy_from_slice(&pod_collect_to_vec::<u8, T>(bytes)).unwrap();
            }
        }
        mapped.unmap().unwrap();
        // On ES, reading one that is incomplete changes its parameters.
        if rig.is_es() && mutable {
            shared.unregister().unwrap();
        }
        for (level, bytes) in &to_gl {
            assert!(picture.read(&rig.raw, *level) == *bytes, "{picture:?} level {level} to GL");
        }
        shared.unregister().unwrap();
        picture.delete(&rig.raw);
    }
}

fn every_format_round_trips_on_every_target(rig: &Rig<impl Backend>) {
    let mut tried = Vec::new();
    macro_rules! each {
        ($($channel:ty: $one:ident $two:ident $four:ident;)+) => {$(
            round_trip::<$channel>(rig, Format::$one);
            round_trip::<[$channel; 2]>(rig, Format::$two);
            round_trip::<[$channel; 4]>(rig, Format::$four);
            tried.extend([Format::$one, Format::$two, Format::$four]);
        )+};
    }
    each! {
        u8: R8 Rg8 Rgba8; u16: R16 Rg16 Rgba16; f16: R16F Rg16F Rgba16F; f32: R32F Rg32F Rgba32F;
        i8: R8I Rg8I Rgba8I; i16: R16I Rg16I Rgba16I; i32: R32I Rg32I Rgba32I;
        u8: R8Ui Rg8Ui Rgba8Ui; u16: R16Ui Rg16Ui Rgba16Ui; u32: R32Ui Rg32Ui Rgba32Ui;
    }
    round_trip::<[u8; 4]>(rig, Format::Srgb8Alpha8);
    assert_eq!(tried.len() + 1, Format::ALL.len());
}

fn every_format_is_created_zeroed<B: Backend>(rig: &Rig<B>) {
    for &format in Format::ALL {
        let mut made = 0;
        let mut check = |name, view: ImageView<ReadWrite, B>| {
            assert_eq!(view.format(), format);
            made += 1;
            Picture { name, kind: view.kind(), format, size: view.size() }
        };
        macro_rules! attempt {
            ($size:expr => $($image:ty),+) => {$(
                match rig.device.texture::<$image>(format, $size) {
                    Ok(mut shared) => {
                        let picture = check(shared.info().name, shared.map(ReadWrite).unwrap().view());
                        assert!(picture.read(&rig.raw, 0).iter().all(|&byte| byte == 0), "{picture:?}");
                    }
                    Err(error) => assert!(matches!(error, Error::TypeMismatch { .. }), "{error}"),
                }
            )+};
        }
        use texture::*;
        attempt!((3, 2) => Texture2d, SrgbTexture2d, IntegralTexture2d, UnsignedTexture2d, RenderBuffer);
        attempt!((3, 2, 2) => Texture2dArray, SrgbTexture2dArray, IntegralTexture2dArray, UnsignedTexture2dArray);
        attempt!((3, 2, 2) => Texture3d, SrgbTexture3d, IntegralTexture3d, UnsignedTexture3d);
        attempt!(3 => Cubemap, SrgbCubemap, IntegralCubemap, UnsignedCubemap);
        // glium's renderbuffers have only the float formats.
        let renderable = !format.to_string().ends_with('I') && format != Format::Srgb8Alpha8;
        assert_eq!(made, 4 + usize::from(renderable), "{format}");
    }
}

/// RGB, packed, depth, compressed and multisampled images, shared with no twin.
fn what_cannot_work_is_refused(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.gl, &rig.device);
    for (format, found, nearest) in [
        (Float::U8U8U8, "RGB8;", "RGBA8"),
        (Float::F32F32F32, "RGB32F", "RGBA32F"),
        (Float::F11F11F10, "R11F_G11F_B10F", "RGBA16F"),
        (Float::U10U10U10U2, "RGB10_A2", "RGBA16"),
        (Float::I8, "R8_SNORM", "R16F"),
    ] {
        let texture = texture::Texture2d::empty_with_format(gl, format, NoMipmap, 4, 4).unwrap();
        assert_fails!(device.share(texture), Error::UnsupportedFormat { .. }, found, nearest, "Twin(");
    }
    assert_fails!(
        device.share(RenderBuffer::new(gl, Float::U8U8U8, 4, 4).unwrap()),
        Error::UnsupportedFormat { .. },
        "RGB8"
    );
    let multisampled = RenderBuffer::new_multisample(gl, Float::F16F16F16F16, 4, 4, 4).unwrap();
    assert_fails!(
        device.share(multisampled),
        Error::UnsupportedFormat { nearest: Format::Rgba16F, .. },
        "multisampled"
    );

    // Sharing glium's types for these images does not compile, so they are shared by raw name.
    // SAFETY: none of them is ever mapped.
    let share = |name| device.share(unsafe { RawImage::texture(name) });
    let multisampled = texture::Texture2dMultisample::empty(gl, 4, 4, 4).unwrap();
    assert_fails!(share(multisampled.get_id()), Error::UnsupportedFormat { .. }, "multisampled RGBA8");
    let line = texture::Texture1d::empty(gl, 4).unwrap();
    assert_fails!(share(line.get_id()), Error::UnsupportedImage { .. }, "use a 2D");
    // SAFETY: the context is current.
    let name = unsafe { glow::HasContext::create_texture(&rig.raw) }.unwrap().0.get();
    raw_gl::respecify(&rig.raw, name, glow::DEPTH_COMPONENT24, [4, 4]);
    assert_fails!(share(name), Error::UnsupportedFormat { .. }, "DEPTH_COMPONENT24", "R32F");
    raw_gl::respecify(&rig.raw, name, glow::COMPRESSED_RED_RGTC1, [4, 4]);
    assert_fails!(share(name), Error::UnsupportedFormat { .. }, "COMPRESSED_RED_RGTC1", "R8");
    assert!(device.resources().is_empty());
}
