//! Launches the kernels in `kernels/cloud.cu`.

use cugl::{ReadOnly, ReadWrite, Result, View};

cugl::include_kernels!("cloud");
glium::implement_vertex!(Point, position, intensity);

type Own<'m, T> = View<'m, T, ReadWrite>;
type Views<'m> = (View<'m, Point, ReadOnly>, Own<'m, Chunk>, Own<'m, [u32; 4]>, Own<'m, u64>, Own<'m, Point>);

impl Kernels {
    /// Writes the draws of the chunks that are in view, which have up to `most` points each, and picks the point at
    /// `cursor`. Its intensity is negative if there is none. `nearest` and `picked` have one element.
    pub fn look(&self, views: Views, (camera, cursor, most): (Camera, [f32; 2], u32)) -> Result<()> {
        let (points, chunks, mut draws, mut nearest, mut picked) = views;
        nearest.fill(u64::MAX)?;
        // SAFETY: the chunks' ranges are within the points, and the two pointers have an element each.
        unsafe {
            self.cull(chunks.len(), &chunks, camera, &mut draws)?;
            self.pick([most, draws.len() as u32], &points, &draws, camera, cursor, &mut nearest)?;
            self.fetch(1, &points, &nearest, &mut picked)
        }
    }
}
