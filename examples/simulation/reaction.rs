//! Launches the kernel in `kernels/simulation.cu`.

use std::{f64::consts::TAU, time::Duration};

use cugl::{ImageView, ReadOnly, ReadWrite, Result};

/// How fast the decay rate's pattern drifts. It follows the clock, so that it looks the same at any rate of steps.
const RADIANS_PER_SECOND: f64 = 0.15;

/// The initial field: food everywhere, with random drops of catalyst.
pub fn seed([width, height, _]: [u32; 3]) -> Vec<[f32; 2]> {
    const DROP: u32 = 8;
    let is_drop = |x: u32, y: u32| fastrand::Rng::with_seed((y / DROP * width + x / DROP).into()).f32() < 0.04;
    (0..width * height).map(|i| if is_drop(i % width, i / width) { [0.5, 0.25] } else { [1.0, 0.0] }).collect()
}

cugl::include_kernels!("simulation");

impl Kernels {
    /// Computes one step, with the decay rates at `time`. Both images are RG32F, of the same size.
    pub fn step(
        &self,
        before: ImageView<'_, ReadOnly>,
        mut after: ImageView<'_, ReadWrite>,
        time: Duration,
    ) -> Result<()> {
        let phase = (RADIANS_PER_SECOND * time.as_secs_f64() % TAU) as f32;
        self.react(after.size(), &before, &mut after, phase)
    }
}
