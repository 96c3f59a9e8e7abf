//! Launches the kernels in `kernels/cloud.cu`.

use bytemuck::{Pod, Zeroable};
use cugl::{ReadOnly, ReadWrite, Result, View};

use crate::scanner::Point;

/// A sphere around a tile, and where its points are in the pool.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Chunk {
    pub centre: [f32; 3],
    pub radius: f32,
    pub first: u32,
    pub count: u32,
}

/// It looks along z, and down.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Camera {
    pub eye: [f32; 3],
    /// CUDA aligns a `float2` to 8 bytes.
    pub padding: f32,
    /// The cosine and the sine.
    pub pitch: [f32; 2],
    pub zoom: [f32; 2],
}

cugl::kernels! {
    pub struct Sight {
        fn cull(chunks: &[Chunk], camera: Camera, draws: &mut [[u32; 4]]);
        fn pick(points: &[Point], draws: &[[u32; 4]], camera: Camera, cursor: [f32; 2], nearest: *mut u64);
        fn fetch(points: &[Point], nearest: *const u64, picked: *mut Point);
    }
}

type Own<'m, T> = View<'m, T, ReadWrite>;
type Views<'m> = (View<'m, Point, ReadOnly>, Own<'m, Chunk>, Own<'m, [u32; 4]>, Own<'m, u64>, Own<'m, Point>);

impl Sight {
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
