//! Launches the kernels in `kernels/cloud.cu`.

use cugl::{ReadOnly, ReadWrite, Result, View};

cugl::include_kernels!("cloud");
glium::implement_vertex!(Point, position, intensity);

/// The memory that the kernels work on.
pub struct Views<'m> {
    /// The whole pool.
    pub points: View<'m, Point, ReadOnly>,
    pub chunks: View<'m, Chunk, ReadWrite>,
    /// Receives one draw command for each chunk.
    pub draws: View<'m, [u32; 4], ReadWrite>,
    /// One element of scratch memory.
    pub nearest: View<'m, u64, ReadWrite>,
    /// One element, which receives the point under the cursor. Its intensity is negative if there is no such point.
    pub picked: View<'m, Point, ReadWrite>,
}

impl Kernels {
    /// Writes draw commands for the chunks that the camera sees, and finds the point under `cursor`. No chunk may have
    /// more than `max_points` points.
    pub fn cull_and_pick(&self, views: Views, camera: Camera, cursor: [f32; 2], max_points: u32) -> Result<()> {
        let Views { points, chunks, mut draws, mut nearest, mut picked } = views;
        nearest.fill(u64::MAX)?;
        self.cull(chunks.len(), &chunks, camera, &mut draws)?;
        self.pick([max_points, draws.len() as u32], &points, &draws, camera, cursor, &mut nearest)?;
        self.fetch(1, &points, &nearest, &mut picked)
    }
}
