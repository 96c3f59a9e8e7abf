//! Launches the kernel in `kernels/nbody.cu`.

use cugl::{Launch, ReadOnly, ReadWrite, Result, View, WriteDiscard};

/// The distance below which gravity stops growing.
pub const SOFTENING: f32 = 0.15;

type Float4s<'m, A> = View<'m, [f32; 4], A>;

cugl::include_kernels!("nbody");

impl Kernels {
    /// Advances the bodies by the time `dt`.
    pub fn step(
        &self,
        before: Float4s<'_, ReadOnly>,
        mut after: Float4s<'_, WriteDiscard>,
        mut velocities: Float4s<'_, ReadWrite>,
        dt: f32,
    ) -> Result<()> {
        assert!(before.len() == after.len() && before.len() == velocities.len(), "the buffers differ in length");
        let launch = Launch::from(before.len()).block([256]);
        self.attract(launch, &before, &mut after, &mut velocities, SOFTENING, dt)
    }
}
