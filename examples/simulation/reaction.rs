//! Launches the kernel in `kernels/simulation.cu`, or does the same on the CPU.

use std::{f64::consts::TAU, time::Duration};

use cugl::{ImageView, Natives, ReadOnly, ReadWrite, Result};

/// The conditions drift by the clock and not by the step, so that they can be watched at any rate of steps.
const RADIANS_PER_SECOND: f64 = 0.15;

/// A field full of food, with drops of catalyst in it.
pub fn seed([width, height, _]: [u32; 3]) -> Vec<[f32; 2]> {
    const DROP: u32 = 8;
    let is_drop = |x: u32, y: u32| fastrand::Rng::with_seed((y / DROP * width + x / DROP).into()).f32() < 0.04;
    (0..width * height).map(|i| if is_drop(i % width, i / width) { [0.5, 0.25] } else { [1.0, 0.0] }).collect()
}

cugl::kernels! {
    pub struct Reaction {
        fn react(before: &Texture<[f32; 2]>, after: &mut Surface<[f32; 2]>, phase: f32);
    }
}

impl Reaction {
    /// Takes one step under the conditions at `time`. The images are alike, and RG32F.
    pub fn step(&self, before: ImageView<'_, ReadOnly>, after: ImageView<'_, ReadWrite>, time: Duration) -> Result<()> {
        let [width, height, _] = after.size();
        let phase = (RADIANS_PER_SECOND * time.as_secs_f64() % TAU) as f32;
        match cugl::native((before, after))? {
            // SAFETY: the kernel touches only its images.
            Natives::Cuda((before, mut after)) => unsafe { self.react([width, height], &before, &mut after, phase) },
            Natives::Cpu((before, mut after)) => {
                react(before.as_slice()?, after.as_mut_slice()?, width as usize, height as usize, phase);
                Ok(())
            }
        }
    }
}

fn react(before: &[[f32; 2]], after: &mut [[f32; 2]], width: usize, height: usize, phase: f32) {
    let row = |y: usize| &before[y.min(height - 1) * width..][..width];
    let column_waves: Vec<f32> = (0..width).map(|x| (7.0 * x as f32 / width as f32 + phase).sin()).collect();
    for (y, next) in after.chunks_mut(width).enumerate() {
        let (below, here, above) = (row(y.saturating_sub(1)), row(y), row(y + 1));
        let row_wave = (5.0 * y as f32 / height as f32 - phase).sin();
        for x in 0..width {
            let (left, right) = (here[x.saturating_sub(1)], here[(x + 1).min(width - 1)]);
            let flow = |i: usize| left[i] + right[i] + below[x][i] + above[x][i] - 4.0 * here[x][i];
            let (feed, decay) = (0.037, 0.0615 + 0.0017 * (column_waves[x] + row_wave));
            let [food, catalyst] = here[x];
            let eaten = food * catalyst * catalyst;
            next[x] = [
                food + 0.2 * flow(0) - eaten + feed * (1.0 - food),
                catalyst + 0.1 * flow(1) + eaten - (feed + decay) * catalyst,
            ];
        }
    }
}
