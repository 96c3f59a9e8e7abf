//! The plain pipeline of `kernels/plain_splats.cu`, which the tests and the benchmark compare the example's
//! renderer with.

use anyhow::Result;
use cugl::{Auto, Backend, DeviceArray, ImageView, Launch, ReadOnly, ReadWrite, View, WriteDiscard};

cugl::include_kernels!("plain_splats");

/// The prefix sum and the sort.
pub trait Primitives {
    fn exclusive_sum(&mut self, values: View<u32, ReadWrite>) -> Result<()>;

    /// Sorts the first `len` entries of the first buffers by the lowest `bits` of their keys. Returns the index of the
    /// buffers that have the result.
    fn sort(
        &mut self,
        keys: &mut [DeviceArray<u64>; 2],
        values: &mut [DeviceArray<u32>; 2],
        len: usize,
        bits: u32,
    ) -> Result<usize>;
}

pub struct Plain {
    kernels: Kernels,
    ellipses: DeviceArray<Ellipse>,
    bounds: DeviceArray<[u16; 4]>,
    firsts: DeviceArray<u32>,
    keys: [DeviceArray<u64>; 2],
    entry_splats: [DeviceArray<u32>; 2],
    ranges: DeviceArray<[u32; 2]>,
}

impl Plain {
    /// Prepares to draw `len` splats.
    pub fn new(device: &Auto, kernels: Kernels, len: usize) -> Result<Self> {
        Ok(Self {
            kernels,
            ellipses: device.array(len)?,
            bounds: device.array(len)?,
            firsts: device.array(len + 1)?,
            keys: [device.array(0)?, device.array(0)?],
            entry_splats: [device.array(0)?, device.array(0)?],
            ranges: device.array(0)?,
        })
    }

    /// Draws a frame, and returns its number of entries. `splats` and `camera` have the layouts of the renderer's.
    pub fn render(
        &mut self,
        primitives: &mut impl Primitives,
        (splats, harmonics): (View<Splat, ReadWrite>, &DeviceArray<[f32; 3]>),
        camera: Camera,
        mesh_depth: ImageView<ReadOnly>,
        mut picture: ImageView<WriteDiscard>,
    ) -> Result<usize> {
        let Self { kernels, ellipses, bounds, firsts, keys, entry_splats, ranges } = self;
        let len = splats.len();
        let degree = (harmonics.len() / len).isqrt() as i32 - 1;
        let tiles = camera.size.map(|side| side.div_ceil(TILE as u32));
        kernels.preprocess(
            len + 1,
            camera,
            &splats,
            harmonics,
            len as i32,
            degree,
            &mut *ellipses,
            &mut *bounds,
            &mut *firsts,
        )?;
        primitives.exclusive_sum(firsts.view())?;
        let entries = firsts.view().slice(len..)?.to_vec()?[0] as usize;
        if entries > keys[0].len() {
            keys.iter_mut().try_for_each(|keys| keys.resize_discard(2 * entries))?;
            entry_splats.iter_mut().try_for_each(|splats| splats.resize_discard(2 * entries))?;
        }
        kernels.duplicate(
            len,
            len as i32,
            tiles[0],
            &*ellipses,
            &*bounds,
            &*firsts,
            &mut keys[0],
            &mut entry_splats[0],
        )?;
        let tile_bits = (tiles[0] * tiles[1]).next_power_of_two().ilog2();
        let sorted = primitives.sort(keys, entry_splats, entries, 32 + tile_bits)?;
        ranges.resize_discard((tiles[0] * tiles[1]) as usize)?;
        ranges.view().fill([0; 2])?;
        kernels.find_ranges(entries, entries as u32, &keys[sorted], &mut *ranges)?;
        let block_per_tile = Launch::grid(tiles, [TILE as u32; 2]);
        kernels.render(
            block_per_tile,
            camera,
            &*ellipses,
            &entry_splats[sorted],
            &*ranges,
            &mesh_depth,
            &mut picture,
        )?;
        Ok(entries)
    }
}
