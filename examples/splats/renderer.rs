//! Turns splats into a picture, with the kernels in `kernels/splats.cu`.

use cugl::algorithms::{Sort, gather, inclusive_sum, run_starts, sort_by_key};
use cugl::{Auto, Backend, DeviceArray, ImageView, Launch, List, ReadOnly, Result, WriteDiscard};

use super::model::Model;

cugl::include_kernels!("splats");

/// The splats, and the arrays that pass data from one step to the next. An *entry* says that one splat touches one tile.
pub struct Renderer {
    pub kernels: Kernels,
    pub splats: DeviceArray<Splat>,
    pub harmonics: DeviceArray<[f32; 3]>,
    pub degree: i32,
    ellipses: DeviceArray<Ellipse>,
    tile_counts: DeviceArray<u32>,
    depths: DeviceArray<f32>,
    /// The splats' indices from front to back, and where the entries of each end.
    order: DeviceArray<u32>,
    ends: DeviceArray<u32>,
    entry_tiles: DeviceArray<u32>,
    entry_splats: DeviceArray<u32>,
    /// The first entry of each tile, once the entries are sorted by tile.
    starts: DeviceArray<u32>,
}

impl Renderer {
    pub fn new(device: &Auto, model: &Model) -> Result<Self> {
        let len = model.splats.len();
        Ok(Self {
            kernels: Kernels::load(device)?,
            splats: device.array_from_slice(&model.splats)?,
            harmonics: device.array_from_slice(&model.harmonics.concat())?,
            degree: model.harmonics.len().isqrt() as i32 - 1,
            ellipses: device.array(len)?,
            tile_counts: device.array(len)?,
            depths: device.array(len)?,
            order: device.array(len)?,
            ends: device.array(len)?,
            entry_tiles: device.array(0)?,
            entry_splats: device.array(0)?,
            starts: device.array(0)?,
        })
    }

    /// Makes room for at least this many entries, and some to spare.
    pub fn reserve(&mut self, entries: usize) -> Result<()> {
        let capacity = self.entry_tiles.len().max(entries + entries / 2);
        self.entry_tiles.resize_discard(capacity)?;
        self.entry_splats.resize_discard(capacity)
    }

    /// Queues the steps of a frame. If its entries do not all fit, a later call returns `Error::Overflow`.
    pub fn render(
        &mut self,
        camera: Camera,
        mesh_depth: ImageView<ReadOnly>,
        mut picture: ImageView<WriteDiscard>,
    ) -> Result<()> {
        let Self { kernels, splats, harmonics, degree, ellipses, tile_counts, depths, order, ends, .. } = self;
        let (entry_tiles, entry_splats, starts) = (&mut self.entry_tiles, &mut self.entry_splats, &mut self.starts);
        let len = splats.len();
        let tiles = camera.size.map(|side| side.div_ceil(TILE as u32));
        starts.resize_discard((tiles[0] * tiles[1] + 2) as usize)?;

        // The splats are sorted by depth before they become entries. The sort of the many entries is stable, so it then
        // needs only the few bits of a tile.
        kernels.project_all(len, camera, splats, harmonics, *degree, ellipses, tile_counts, depths, order)?;
        sort_by_key(depths, order)?;
        gather(tile_counts, order, ends)?;
        inclusive_sum(ends)?;
        kernels.list_tiles(len, camera.size, ellipses, order, ends, entry_tiles, entry_splats)?;
        let mut entries = List(entry_tiles, ends.view().slice(len - 1..)?);
        Sort::new().bits(starts.len().ilog2() + 1).sort_by_key(&mut entries, entry_splats)?;
        run_starts(&entries, starts)?;
        let block_per_tile = Launch::grid(tiles, [(TILE * TILE) as u32]);
        kernels.blend(block_per_tile, camera, ellipses, entry_splats, starts, &mesh_depth, &mut picture)
    }
}
