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
    /// Returns the middle of the scene, and a radius around it that holds half of the splats. The outermost tenth on
    /// each side is ignored, because a trained scene has stray splats far away.
    pub fn middle_and_radius(&self) -> (Vec3, f32) {
        let decile = |tenths: usize, of: &dyn Fn(Vec3) -> f32| {
            let mut values = Vec::from_iter(self.splats.iter().map(|splat| of(splat.position.into())));
            *values.select_nth_unstable_by(self.splats.len() * tenths / 10, f32::total_cmp).1
        };
        let [low, high] =
            [1, 9].map(|tenths| Vec3::from([0, 1, 2].map(|axis| decile(tenths, &|position| position[axis]))));
        let middle = low.midpoint(high);
        let radius = decile(5, &|position| position.distance(middle));
        (middle, if radius.is_normal() { radius } else { 1.0 })
    }
}
