//! Generates the initial bodies: two discs of stars, each around a heavy core.

use std::f32::consts::TAU;

use bytemuck::{Pod, Zeroable};
use fastrand::Rng;

use super::gravity::SOFTENING;

const CORE_MASS: f32 = 1.0;
const DISC_MASS: f32 = 0.15;
const DISC_RADIUS: f32 = 1.1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Body {
    position: [f32; 3],
    mass: f32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Motion {
    velocity: [f32; 3],
    /// Chooses the star's colour. The sign says which galaxy it started in, and the magnitude is its initial distance
    /// from the core, as a fraction of the disc's radius.
    origin: f32,
}

glium::implement_vertex!(Body, position, mass);
glium::implement_vertex!(Motion, velocity, origin);

/// Two galaxies that approach each other, with `bodies` bodies in all.
pub fn approaching(bodies: usize) -> (Vec<Body>, Vec<Motion>) {
    let mut rng = Rng::with_seed(1);
    let each = bodies / 2;
    (0..bodies)
        .map(|index| {
            let (side, tilt) = if index < each { (1.0, 0.2f32) } else { (-1.0, -0.7) };
            let (share, mass) =
                if index % each == 0 { (0.0, CORE_MASS) } else { (0.05 + 0.95 * rng.f32(), DISC_MASS / each as f32) };

            // Each star starts on a circular orbit around the core and the stars further in.
            let radius = share * DISC_RADIUS;
            let angle = TAU * rng.f32();
            let speed = radius * ((CORE_MASS + DISC_MASS * share) / radius.hypot(SOFTENING).powi(3)).sqrt();
            let in_disc = |length: f32, angle: f32, [x, y]: [f32; 2]| {
                let across = length * angle.sin();
                let along = length * angle.cos();
                [side * x + along, side * y + across * tilt.cos(), across * tilt.sin()]
            };
            let mut position = in_disc(radius, angle, [1.0, -1.7]);
            position[2] += 0.06 * share * (rng.f32() - 0.5);
            let velocity = in_disc(speed, angle + TAU / 4.0, [0.14, 0.37]);
            (Body { position, mass }, Motion { velocity, origin: side * share })
        })
        .unzip()
}
