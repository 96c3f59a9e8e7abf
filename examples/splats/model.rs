//! A scene of splats in host memory.

use glam::Vec3;

use super::renderer::Splat;

/// The splats of a scene, of which there is at least one. As in the scenes that training tools write, y points down.
pub struct Model {
    pub splats: Vec<Splat>,
    /// For each spherical harmonic, every splat's red, green and blue coefficient. There are (degree + 1)² harmonics.
    pub harmonics: Vec<Vec<[f32; 3]>>,
}

impl Model {
    /// Returns the middle of the scene, and a radius around it that holds half of the splats. Both are medians, because
    /// a trained scene has stray splats far away.
    pub fn middle_and_radius(&self) -> (Vec3, f32) {
        let median = |of: &dyn Fn(Vec3) -> f32| {
            let mut values = Vec::from_iter(self.splats.iter().map(|splat| of(splat.position.into())));
            *values.select_nth_unstable_by(self.splats.len() / 2, f32::total_cmp).1
        };
        let middle = Vec3::from([0, 1, 2].map(|axis| median(&|position| position[axis])));
        let radius = median(&|position| position.distance(middle));
        (middle, if radius.is_normal() { radius } else { 1.0 })
    }
}
