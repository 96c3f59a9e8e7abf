//! Generates a scene for when no file is given: a tree in blossom, on a meadow.

use std::f32::consts::TAU;

use glam::{Quat, Vec3, vec3};

use super::model::Model;
use super::renderer::Splat;

const UP: Vec3 = Vec3::NEG_Y;
/// The direction towards the sun.
const SUN: Vec3 = vec3(0.48, -0.8, -0.36);
/// The number of times that the trunk branches in three.
const FORKS: u32 = 5;

struct Garden {
    model: Model,
    random: fastrand::Rng,
    /// A factor for the size of leaves and grass, which makes up for there being few.
    coarseness: f32,
}

/// Returns a scene of `count` splats, with spherical harmonics of degree 3 as a trained one has.
pub fn generate(count: usize) -> Model {
    let model = Model { splats: Vec::new(), harmonics: vec![Vec::new(); 16] };
    let mut garden = Garden { model, random: fastrand::Rng::with_seed(1), coarseness: (1e6 / count as f32).powf(0.4) };
    garden.branch(Vec3::ZERO, UP, FORKS, count / 2);
    while garden.model.splats.len() < count {
        garden.meadow();
    }
    garden.model
}

impl Garden {
    fn between(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.random.f32()
    }

    fn direction(&mut self) -> Vec3 {
        let (height, angle) = (self.between(-1.0, 1.0), self.between(0.0, TAU));
        let radius = (1.0 - height * height).sqrt();
        vec3(radius * angle.cos(), height, radius * angle.sin())
    }

    /// Adds a splat whose own z axis points along `axis`.
    fn add(&mut self, position: Vec3, axis: Vec3, scale: Vec3, colour: Vec3) {
        let rotation = Quat::from_rotation_arc(Vec3::Z, axis.normalize()).into();
        let opacity = self.between(0.2, 1.0);
        self.model.splats.push(Splat {
            position: position.into(),
            opacity,
            rotation,
            scale: scale.into(),
            ..Default::default()
        });
        self.model.harmonics[0].push(((colour - 0.5) / 0.2820948).into());
        for harmonic in 1..self.model.harmonics.len() {
            let sheen = self.between(-0.06, 0.06);
            self.model.harmonics[harmonic].push([sheen; 3]);
        }
    }

    /// Adds a branch and all that grows from it, which take about `count` splats.
    fn branch(&mut self, start: Vec3, along: Vec3, forks: u32, count: usize) {
        let size = 0.74f32.powi((FORKS - forks) as i32);
        let (length, thickness) = (0.8 * size, 0.085 * size * size);
        let bark = count / 60;
        for _ in 0..bark {
            let outwards = self.direction().reject_from(along).normalize();
            let position = start + along * self.between(0.0, length) + outwards * thickness;
            let light = self.between(0.7, 1.1) * (0.75 + 0.45 * outwards.dot(SUN));
            self.add(position, along, vec3(0.006, 0.006, 0.03) * self.coarseness, vec3(0.42, 0.3, 0.22) * light);
        }
        let end = start + along * length;
        if forks == 0 {
            return (bark..count).for_each(|_| self.petal(end));
        }
        let twist = self.between(0.0, TAU);
        for fork in 0..3 {
            let sideways =
                Quat::from_axis_angle(along, twist + fork as f32 * TAU / 3.0) * along.any_orthonormal_vector();
            let along = (along + sideways * self.between(0.55, 0.95) + 0.06 * UP).normalize();
            self.branch(end, along, forks - 1, (count - bark) / 3);
        }
    }

    fn petal(&mut self, twig: Vec3) {
        let offset = self.direction() * self.between(0.0, 1.0).sqrt();
        let colour = vec3(0.96, 0.5, 0.66).lerp(vec3(1.0, 0.9, 0.92), self.between(0.0, 1.0));
        let (axis, size) = (self.direction(), self.between(0.003, 0.012) * self.coarseness);
        let light = 0.8 + 0.27 * offset.dot(SUN);
        self.add(twig + offset * vec3(0.22, 0.14, 0.22), axis, vec3(1.0, 0.7, 0.1) * size, colour * light);
    }

    /// Adds a blade of grass, a flower, or a patch of the ground.
    fn meadow(&mut self) {
        let (radius, angle) = (3.0 * self.between(0.0, 1.0).sqrt(), self.between(0.0, TAU));
        let (x, z) = (radius * angle.cos(), radius * angle.sin());
        let root = vec3(x, 0.06 * (1.7 * x).sin() * (1.3 * z).cos() + 0.03 * radius * radius, z);
        let shadow = 0.55 + 0.45 * (root.distance(vec3(-0.7, 0.0, 0.5)) - 0.9).clamp(0.0, 1.0);
        let green = vec3(0.2, 0.42, 0.12).lerp(vec3(0.6, 0.76, 0.26), self.between(0.0, 1.0)) * shadow;
        let (lean, height) = (UP + 0.5 * self.direction(), self.between(0.01, 0.04));
        let coarseness = self.coarseness;
        match self.random.u32(..100) {
            0 => self.add(root + 0.1 * UP, lean, Vec3::splat(0.006 * coarseness), vec3(1.0, 0.92, 0.6) * shadow),
            1..10 => self.add(root, UP, vec3(0.04, 0.04, 0.002) * coarseness, 0.6 * green),
            _ => self.add(root + height * lean, lean, vec3(0.003 * coarseness, 0.001, height), green),
        }
    }
}
