//! Generates the initial points. They form a spiral that looks the same at twice the size, and whose arms are chains of
//! small copies of itself. An octave is a factor of two in size.

use std::f32::consts::TAU;

use bytemuck::{Pod, Zeroable};
use fastrand::Rng;

pub const POINTS: usize = 1 << 20;

/// The distance from the centre at which a small spiral has left the picture entirely. The picture's corners are at 1.
pub const REACH: f32 = 1.35;

const ARMS: u32 = 3;
const COPIES_PER_OCTAVE: f32 = 4.0;
/// The ratio of a small spiral's radius to its distance from the centre.
const COPY_SIZE: f32 = 0.26;

/// The position of a point. Every field is a length, so doubling every float doubles the picture.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Point {
    /// The centre of the point's small spiral.
    centre: [f32; 2],
    /// The point's offset from that centre.
    offset: [f32; 2],
}

/// The appearance of a point, which never changes.
#[derive(Clone, Copy)]
pub struct Look {
    /// Chooses the colour: 0 at the rim of the point's small spiral, and 1 at its centre.
    heat: f32,
    strength: f32,
    octaves: f32,
}

glium::implement_vertex!(Point, centre, offset);
glium::implement_vertex!(Look, heat, strength, octaves);

/// The number of doublings before a point leaves the picture. Few points start near the centre, where there are few
/// pixels to fill. The kernel computes the same number.
fn octaves(index: usize) -> u32 {
    3 + (index | 64).trailing_zeros()
}

pub fn scatter() -> (Vec<Point>, Vec<Look>) {
    let mut rng = Rng::with_seed(2);
    (0..POINTS).map(|index| point(&mut rng, octaves(index) as f32)).unzip()
}

fn point(rng: &mut Rng, octaves: f32) -> (Point, Look) {
    let inwards = rng.f32() * octaves;
    let (centre, offset, heat, strength) = if rng.f32() < 0.2 {
        let width = 0.03 + 0.3 * rng.f32().powi(3);
        (on_arm(rng, inwards), haze(rng, width), 0.0, 0.5 + 60.0 * rng.f32().powi(400))
    } else {
        let (offset, depth) = in_copy(rng, 2);
        (on_arm(rng, snap(inwards)), offset.map(|side| side * COPY_SIZE), (depth / 3.0).min(1.0), 1.0)
    };
    let centre = centre.map(|side| side * REACH);
    (Point { centre, offset: times(centre, offset) }, Look { heat, strength, octaves })
}

/// Picks a random point in a spiral of radius 1 that has `nesting` levels of copies. Also returns how many octaves
/// inside the rim the point is.
fn in_copy(rng: &mut Rng, nesting: u32) -> ([f32; 2], f32) {
    let inwards = -(1.0 - rng.f32()).log2() / 1.3;
    let (centre, [x, y]) = if nesting == 0 || rng.f32() < 0.2 {
        (on_arm(rng, inwards), haze(rng, 0.03))
    } else {
        (on_arm(rng, snap(inwards)), in_copy(rng, nesting - 1).0.map(|side| side * COPY_SIZE))
    };
    (times(centre, [1.0 + x, y]), inwards)
}

/// The point at radius `2^-inwards` on a random arm. Over one octave, each arm turns to where the next arm was.
fn on_arm(rng: &mut Rng, inwards: f32) -> [f32; 2] {
    polar((-inwards).exp2(), (rng.u32(..ARMS) as f32 + inwards) * TAU / ARMS as f32)
}

/// Rounds a position along an arm to the centre of the nearest small spiral.
fn snap(inwards: f32) -> f32 {
    ((inwards * COPIES_PER_OCTAVE).floor() + 0.5) / COPIES_PER_OCTAVE
}

/// A normally distributed offset.
fn haze(rng: &mut Rng, width: f32) -> [f32; 2] {
    polar(width * (-(1.0 - rng.f32()).ln()).sqrt(), TAU * rng.f32())
}

fn polar(radius: f32, angle: f32) -> [f32; 2] {
    [radius * angle.cos(), radius * angle.sin()]
}

/// The product of two complex numbers.
fn times([a, b]: [f32; 2], [c, d]: [f32; 2]) -> [f32; 2] {
    [a * c - b * d, a * d + b * c]
}
