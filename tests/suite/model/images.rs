//! Checks seeded random writes to parts of images against a model: with every map flag and target, with mip levels, and
//! both directly and through twins.
//!
//! The model has every texel at every step, so all backends must produce the same bytes. Each run is also made on the
//! CPU.

#![allow(clippy::undocumented_unsafe_blocks)]

use bytemuck::{cast_slice, pod_collect_to_vec};
use cugl::half::f16;
use cugl::resource::{Kind, Shareable, Texels};
use cugl::view::Texel;
use cugl::{Auto, Backend, Cpu, Format, ImageView, MapFlags, Region, Shared, Twin};
use fastrand::Rng;
use glow::*;

use crate::raw_gl::{Picture, targets};
use crate::rig::Rig;

on_every_backend!(what_no_write_reaches_keeps_its_bits);

/// A format of four bytes.
#[derive(Clone, Copy, Debug)]
struct Stored {
    enums: (u32, u32, u32),
    is_twinned: bool,
    /// A texel whose channels are all 1, and the bits that a write changes.
    white: u32,
    written: u32,
}

const fn twinned(enums: (u32, u32, u32), white: u32) -> Stored {
    Stored { enums, is_twinned: true, white, written: !0 }
}

const FORMATS: [Stored; 7] = [
    Stored { is_twinned: false, ..twinned((RGBA8, RGBA, UNSIGNED_BYTE), !0) },
    twinned((RGBA8, RGBA, UNSIGNED_BYTE), !0),
    twinned((RGB10_A2, RGBA, UNSIGNED_INT_2_10_10_10_REV), !0),
    twinned((RGB9_E5, RGB, UNSIGNED_INT_5_9_9_9_REV), 0x8402_0100),
    twinned((RGBA8_SNORM, RGBA, BYTE), 0x7f7f_7f7f),
    twinned((DEPTH_COMPONENT32F, DEPTH_COMPONENT, FLOAT), 0x3f80_0000),
    Stored { written: !0xff, ..twinned((DEPTH24_STENCIL8, DEPTH_STENCIL, UNSIGNED_INT_24_8), !0) },
];

const SHAPES: [(Kind, [u32; 3], u32); 5] = [
    (Kind::Texture2d, [7, 5, 1], 3),
    (Kind::Texture2dArray, [5, 4, 3], 2),
    (Kind::Texture3d, [4, 5, 6], 2),
    (Kind::Cubemap, [4, 4, 6], 2),
    (Kind::Renderbuffer, [6, 3, 1], 1),
];

fn what_no_write_reaches_keeps_its_bits(rig: &Rig<Auto>) {
    let cpu = Auto::from(Cpu::new(&rig.gl).unwrap());
    for (seed, (stored, shape)) in (0..).zip(FORMATS.iter().flat_map(|format| SHAPES.map(|shape| (*format, shape)))) {
        let is_depth = matches!(stored.enums.1, DEPTH_COMPONENT | DEPTH_STENCIL);
        let is_drawable = !matches!(stored.enums.0, RGB9_E5 | RGBA8_SNORM);
        if (shape.0 != Kind::Texture3d || !is_depth) && (shape.0 != Kind::Renderbuffer || is_drawable) {
            let [ours, theirs] = [&rig.device, &cpu].map(|device| run(rig, device, stored, shape, seed));
            assert!(ours == theirs, "{stored:x?} {shape:?}");
        }
    }
}

struct Subject<'a> {
    gl: &'a Context,
    stored: Stored,
    picture: Picture,
    /// Each level's texels.
    model: Vec<Vec<u32>>,
    rng: Rng,
}

/// Runs the random steps, and returns the final texels.
fn run(
    rig: &Rig<Auto>,
    device: &Auto,
    stored: Stored,
    (kind, size, levels): (Kind, [u32; 3], u32),
    seed: u64,
) -> Vec<Vec<u32>> {
    let picture = Picture::stored_as(&rig.raw, stored.enums.0, kind, Format::Rgba8, size, levels);
    let model = vec![Vec::new(); levels as usize];
    let mut subject = Subject { gl: &rig.raw, stored, picture, model, rng: Rng::with_seed(seed) };
    (0..levels).for_each(|level| subject.scramble(picture, level));
    match stored.is_twinned {
        true => subject.exercise(device.share(Twin(picture.raw())).unwrap()),
        false => subject.exercise(device.share(picture.raw()).unwrap()),
    }
    picture.delete(&rig.raw);
    subject.model
}

impl Subject<'_> {
    fn read(&self, level: u32) -> Vec<u32> {
        pod_collect_to_vec(&self.picture.read_as(self.gl, self.stored.enums, level))
    }

    /// Writes a level with OpenGL, through the picture itself or a texture view of it.
    fn scramble(&mut self, through: Picture, level: u32) {
        let word = |_| if self.stored.enums.2 == FLOAT { self.rng.f32().to_bits() } else { self.rng.u32(..) };
        let words = Vec::from_iter((0..self.picture.bytes_at(level) / 4).map(word));
        through.write_as(self.gl, self.stored.enums, level, cast_slice(&words));
        self.model[level as usize] = self.read(level);
    }

    /// A texture view of all of the picture.
    fn sibling(&self) -> Option<Picture> {
        let Picture { name, kind, size, .. } = self.picture;
        let levels = self.model.len() as u32;
        (kind != Kind::Renderbuffer).then(|| unsafe {
            let view = self.gl.create_texture().unwrap().0.get();
            let layers = if kind == Kind::Texture3d { 1 } else { size[2] };
            call!(glTextureView(view, targets(kind).0, name, self.stored.enums.0, 0u32, levels, 0u32, layers));
            Picture { name: view, ..self.picture }
        })
    }

    fn exercise(&mut self, mut shared: Shared<impl Shareable<Content = Texels>>) {
        let (sibling, levels) = (self.sibling(), self.model.len() as u32);
        for step in 0..24 {
            if self.rng.u8(..3) == 0 {
                let through = sibling.filter(|_| step % 2 == 0).unwrap_or(self.picture);
                let level = self.rng.u32(..levels);
                self.scramble(through, level);
            }
            let flags = MapFlags::try_from(self.rng.u32(..4).min(2)).unwrap();
            let mut mapped = shared.map(flags).unwrap();
            for _ in 0..if flags == MapFlags::ReadOnly { 0 } else { self.rng.u8(..4) } {
                let level = self.rng.u32(..levels);
                self.write_a_box(mapped.view().level(level).unwrap(), level);
            }
            mapped.unmap().unwrap();
            for level in 0..levels {
                let case = format!("{:x?} {:?}, step {step} under {flags}, level {level}", self.stored, self.picture);
                assert_eq!(self.read(level), self.model[level as usize], "{case}");
            }
        }
        sibling.into_iter().for_each(|sibling| sibling.delete(self.gl));
    }

    fn write_a_box(&mut self, mut image: ImageView<MapFlags>, level: u32) {
        let (Self { rng, stored, model, .. }, whole) = (self, image.size());
        let mut origin = whole.map(|side| if rng.bool() { 0 } else { rng.u32(..side) });
        let mut size = [0, 1, 2].map(|axis| if rng.bool() { whole[axis] - origin[axis] } else { 1 });
        let first_layer = origin[2];
        if rng.bool() {
            (image, origin[2], size[2]) = (image.layer(first_layer).unwrap(), 0, 1);
        }
        fn put<T: Texel>(image: &mut ImageView<MapFlags>, origin: [u32; 3], size: [u32; 3], white: T, way: u8) {
            let texels = vec![white; size.iter().product::<u32>() as usize];
            match way {
                0 => image.copy_region_from_slice(origin, &texels, Region::new([0; 3], size.map(|side| side as usize))),
                1 => image.queue_write(origin, size, &texels).map(drop),
                _ => image.queue_write(origin, size, &texels).and_then(|_| image.wrote(origin, size)),
            }
            .unwrap();
        }
        match (image.format(), rng.u8(..3)) {
            (Format::Rgba8, way) => put(&mut image, origin, size, [u8::MAX; 4], way),
            (Format::Rgba16, way) => put(&mut image, origin, size, [u16::MAX; 4], way),
            (Format::Rgba16F, way) => put(&mut image, origin, size, [f16::ONE; 4], way),
            (Format::Rgba32F, way) => put(&mut image, origin, size, [1f32; 4], way),
            (_, way) => put(&mut image, origin, size, 1f32, way),
        }
        for (at, texel) in (0..).zip(&mut model[level as usize]) {
            let place = [at % whole[0], at / whole[0] % whole[1], at / whole[0] / whole[1]];
            let start = [origin[0], origin[1], first_layer];
            if (0..3).all(|axis| (start[axis]..start[axis] + size[axis]).contains(&place[axis])) {
                *texel = *texel & !stored.written | stored.white & stored.written;
            }
        }
    }
}
