//! Launches the kernels in `kernels/cloud.cu`, or does the same on the CPU.

use bytemuck::{Pod, Zeroable};
use cugl::{Natives, ReadOnly, ReadWrite, Result, View};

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

impl Camera {
    fn seen(&self, at: [f32; 3]) -> [f32; 3] {
        let ([x, y, z], [cosine, sine]) = ([0, 1, 2].map(|axis| at[axis] - self.eye[axis]), self.pitch);
        [x, cosine * y + sine * z, cosine * z - sine * y]
    }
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
        match cugl::native(views)? {
            // SAFETY: the chunks' ranges are within the points, and the two pointers have an element each.
            Natives::Cuda((points, chunks, mut draws, mut nearest, mut picked)) => unsafe {
                nearest.fill(u64::MAX)?;
                self.cull(chunks.len(), &chunks, camera, &mut draws)?;
                self.pick([most, draws.len() as u32], &points, &draws, camera, cursor, &mut nearest)?;
                self.fetch(1, &points, &nearest, &mut picked)
            },
            Natives::Cpu((points, chunks, mut draws, _, mut picked)) => {
                let (points, chunks) = (points.as_slice()?, chunks.as_slice()?);
                draws.fill_with(|index| {
                    let (chunk, at) = (chunks[index], camera.seen(chunks[index].centre));
                    let within = |axis: usize| {
                        at[axis].abs() * camera.zoom[axis] - at[2] < chunk.radius * camera.zoom[axis].hypot(1.0)
                    };
                    [if within(0) && within(1) { chunk.count } else { 0 }, 1, chunk.first, 0]
                })?;
                let drawn = draws
                    .as_slice()?
                    .iter()
                    .flat_map(|&[count, _, first, _]| &points[first as usize..][..count as usize]);
                let near = drawn.filter_map(|&point| {
                    let at = camera.seen(point.position);
                    let [x, y] = [0, 1].map(|axis| at[axis] * camera.zoom[axis] / at[2] - cursor[axis]);
                    (at[2] > 0.0 && x * x + y * y < 0.02 * 0.02).then_some((x * x + y * y, point))
                });
                let nearest = near.min_by(|a, b| a.0.total_cmp(&b.0));
                picked.fill(nearest.map_or(Point { intensity: -1.0, ..Point::zeroed() }, |(_, point)| point))
            }
        }
    }
}
