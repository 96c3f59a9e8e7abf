//! Launches the kernel in `kernels/nbody.cu`, or does the same on the CPU.

use cugl::{Launch, Natives, ReadOnly, ReadWrite, Result, View, WriteDiscard};

/// The distance below which gravity stops growing.
pub const SOFTENING: f32 = 0.15;

type Float4s<'m, A> = View<'m, [f32; 4], A>;

cugl::kernels! {
    pub struct Gravity {
        fn attract(before: &[[f32; 4]], after: &mut [[f32; 4]], velocities: &mut [[f32; 4]], softening: f32, dt: f32);
    }
}

impl Gravity {
    /// Moves the bodies on by `dt`.
    pub fn step(
        &self,
        before: Float4s<'_, ReadOnly>,
        after: Float4s<'_, WriteDiscard>,
        velocities: Float4s<'_, ReadWrite>,
        dt: f32,
    ) -> Result<()> {
        assert!(before.len() == after.len() && before.len() == velocities.len(), "the buffers differ in length");
        match cugl::native((before, after, velocities))? {
            // SAFETY: the slices are of one length, and the block is the kernel's tile.
            Natives::Cuda((before, mut after, mut velocities)) => unsafe {
                self.attract(
                    Launch::from(before.len()).block([256]),
                    &before,
                    &mut after,
                    &mut velocities,
                    SOFTENING,
                    dt,
                )
            },
            Natives::Cpu((before, mut after, mut velocities)) => {
                let (before, velocities) = (before.as_slice()?, velocities.as_mut_slice()?);
                after.fill_with(|index| {
                    let (mut body, velocity) = (before[index], &mut velocities[index]);
                    for (axis, pull) in pull_on(body, before).into_iter().enumerate() {
                        velocity[axis] += pull * dt;
                        body[axis] += velocity[axis] * dt;
                    }
                    body
                })
            }
        }
    }
}

fn pull_on(body: [f32; 4], bodies: &[[f32; 4]]) -> [f32; 3] {
    bodies.iter().fold([0.0; 3], |pull, other| {
        let (x, y, z) = (other[0] - body[0], other[1] - body[1], other[2] - body[2]);
        let square = x * x + y * y + z * z + SOFTENING * SOFTENING;
        let strength = other[3] / (square * square.sqrt());
        [pull[0] + x * strength, pull[1] + y * strength, pull[2] + z * strength]
    })
}
