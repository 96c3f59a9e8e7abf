//! Checks that automatic mipmaps follow level 0, and that a resized texture keeps its sampling parameters.

#![allow(clippy::undocumented_unsafe_blocks)]

use cugl::resource::{Kind, Shareable, Texels};
use cugl::{Auto, Backend, Format, MapFlags, ReadOnly, ReadWrite, Ring, Shared, Twin, WriteDiscard};
use glium::index::{NoIndices, PrimitiveType};
use glium::texture::{MipmapsOption, RawImage2d, SrgbTexture2d};
use glium::uniforms::AsUniformValue;
use glium::vertex::EmptyVertexAttributes;
use glium::{Surface, Texture2d, uniform};

use crate::contexts::Profile;
use crate::raw_gl::Picture;
use crate::rig::Rig;

on_every_backend!(
    a_small_draw_shows_what_was_written,
    levels_of_ones_own_stay,
    a_rings_frames_get_mipmaps_too,
    automatic_mipmaps_of_opengl_1_4_follow,
    a_resize_keeps_how_a_texture_is_sampled
);

const RED: [u8; 4] = [255, 0, 0, 255];
const GREEN: [u8; 4] = [0, 255, 0, 255];
const BLUE: [u8; 4] = [0, 0, 255, 255];

fn red() -> RawImage2d<'static, u8> {
    RawImage2d::from_raw_rgba(RED.repeat(256 * 256), (256, 256))
}

/// The middle of the texture, drawn at 128 pixels with glium's default sampler.
fn drawn(rig: &Rig<Auto>, texture: impl AsUniformValue) -> [u8; 4] {
    let vertex = "out vec2 at;
        void main() { at = 2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1); gl_Position = vec4(2.0 * at - 1.0, 0, 1); }";
    let fragment = "in vec2 at; out vec4 c; uniform sampler2D t; void main() { c = texture(t, at); }";
    let program = rig.program(vertex, fragment);
    let target = Texture2d::empty(&rig.gl, 128, 128).unwrap();
    let vertices = EmptyVertexAttributes { len: 3 };
    let triangle = NoIndices(PrimitiveType::TrianglesList);
    target.as_surface().draw(vertices, triangle, &program, &uniform! { t: texture }, &Default::default()).unwrap();
    target.read::<Vec<Vec<(u8, u8, u8, u8)>>>()[64][64].into()
}

fn paint(shared: &mut Shared<impl Shareable<Content = Texels>>, flags: MapFlags, colors: &[[u8; 4]]) {
    let mut mapped = shared.map(flags).unwrap();
    for (level, &color) in (0..).zip(colors) {
        let mut image = mapped.view().level(level).unwrap();
        image.copy_from_slice(&vec![color; image.size()[0].pow(2) as usize]).unwrap();
    }
    mapped.unmap().unwrap();
}

fn last_level(shared: &mut Shared<impl Shareable<Content = Texels>>) -> [u8; 4] {
    let mut mapped = shared.map(ReadOnly).unwrap();
    let last = mapped.view().levels() - 1;
    mapped.view().level(last).unwrap().to_vec().unwrap()[0]
}

fn a_small_draw_shows_what_was_written(rig: &Rig<Auto>) {
    for flags in [ReadWrite.into(), WriteDiscard.into()] {
        macro_rules! each {
            ($($texture:expr),+) => {$(
                let mut shared = rig.device.share($texture).unwrap();
                shared.set_gl_writes(false);
                assert_eq!(last_level(&mut shared), RED);
                paint(&mut shared, flags, &[GREEN]);
                assert_eq!([drawn(rig, shared.gl()), last_level(&mut shared)], [GREEN; 2], stringify!($texture));
                shared.resize((512, 512)).unwrap();
                paint(&mut shared, flags, &[BLUE]);
                assert_eq!(drawn(rig, shared.gl()), BLUE, stringify!($texture));
            )+};
        }
        let gl = &rig.gl;
        each!(
            Texture2d::new(gl, red()).unwrap(),
            SrgbTexture2d::new(gl, red()).unwrap(),
            Twin(Texture2d::new(gl, red()).unwrap())
        );
    }
}

fn levels_of_ones_own_stay(rig: &Rig<Auto>) {
    let mut automatic = rig.device.share(Texture2d::new(&rig.gl, red()).unwrap()).unwrap();
    paint(&mut automatic, MapFlags::WriteDiscard, &[GREEN, BLUE]);
    assert_eq!([drawn(rig, automatic.gl()), last_level(&mut automatic)], [BLUE, RED]);

    // On ES glium gives empty mipmaps no storage.
    let mut manual = match rig.is_es() {
        true => rig.device.texture_with_levels::<Texture2d>(Format::Rgba8, (256, 256), u32::MAX),
        false => rig.device.share(Texture2d::with_mipmaps(&rig.gl, red(), MipmapsOption::EmptyMipmaps).unwrap()),
    }
    .unwrap();
    paint(&mut manual, MapFlags::WriteDiscard, &[RED, BLUE]);
    paint(&mut manual, MapFlags::WriteDiscard, &[GREEN]);
    assert_eq!(drawn(rig, manual.gl()), BLUE);
}

fn a_rings_frames_get_mipmaps_too(rig: &Rig<Auto>) {
    let texture = rig.device.share(Texture2d::new(&rig.gl, red()).unwrap()).unwrap();
    let (mut producer, mut ring) = Ring::in_order(vec![texture]).unwrap();
    let mut slot = producer.begin().unwrap();
    slot.view().copy_from_slice(&vec![GREEN; 256 * 256]).unwrap();
    slot.publish(()).unwrap();
    assert_eq!(drawn(rig, ring.take().unwrap().next().unwrap().0), GREEN);
}

fn automatic_mipmaps_of_opengl_1_4_follow(rig: &Rig<Auto>) {
    const GENERATE_MIPMAP: u32 = 0x8191;
    let enums = crate::raw_gl::enums(Format::Rgba8);
    let picture = Picture::mutable(&rig.raw, enums, Kind::Texture2d, Format::Rgba8, [2, 2, 1], 2);
    picture.write(&rig.raw, 1, &RED);
    let is_automatic = rig.profile == Profile::Compatibility;
    if is_automatic {
        unsafe { call!(glTextureParameteri(picture.name, GENERATE_MIPMAP, 1)) };
    }
    let mut shared = rig.device.share(picture.raw()).unwrap();
    paint(&mut shared, MapFlags::WriteDiscard, &[GREEN]);
    assert_eq!(
        [last_level(&mut shared).to_vec(), picture.read(&rig.raw, 1)],
        [if is_automatic { GREEN } else { RED }; 2]
    );
}

/// glium has no call for a swizzle, so an app that draws one channel as gray sets that through raw OpenGL.
fn a_resize_keeps_how_a_texture_is_sampled(rig: &Rig<Auto>) {
    use glow::HasContext;
    let gl = &rig.raw;
    let bound = |texture: &Shared<Texture2d>, work: &dyn Fn(u32) -> u32| {
        crate::raw_gl::with_texture(gl, Kind::Texture2d, glium::GlObject::get_id(texture.gl()), work)
    };
    let get = |texture: &Shared<Texture2d>, which| {
        bound(texture, &|target| unsafe { gl.get_tex_parameter_i32(target, which) } as u32)
    };

    // A texture that gains mipmaps is filtered with them, unless the app has chosen a filter.
    let mut texture = rig.device.texture_with_levels::<Texture2d>(Format::R8, (1, 1), u32::MAX).unwrap();
    texture.resize((4, 4)).unwrap();
    assert_eq!(get(&texture, glow::TEXTURE_MIN_FILTER), glow::LINEAR_MIPMAP_LINEAR);

    let chosen = [
        (glow::TEXTURE_SWIZZLE_G, glow::RED),
        (glow::TEXTURE_SWIZZLE_B, glow::RED),
        (glow::TEXTURE_MIN_FILTER, glow::NEAREST),
        (glow::TEXTURE_WRAP_S, glow::CLAMP_TO_EDGE),
        (glow::TEXTURE_MAX_LOD, 2),
    ];
    for (which, value) in chosen {
        bound(&texture, &|target| {
            unsafe { gl.tex_parameter_i32(target, which, value as i32) };
            value
        });
    }
    texture.resize((2, 2)).unwrap();
    assert_eq!(chosen.map(|(which, _)| (which, get(&texture, which))), chosen);
    texture.map(WriteDiscard).unwrap().view().copy_from_slice(&[90u8; 4]).unwrap();
    assert_eq!(drawn(rig, texture.gl()), [90, 90, 90, 255]);
}
