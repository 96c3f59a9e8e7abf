//! Gangs, the unit in which threads are compiled and run.

/// The shape of a gang: consecutive threads of one warp that run side by side in the CPU's vector registers. Each
/// thread is a *lane* of its gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gang {
    /// The number of lanes: 4, 8 or 16.
    pub lanes: usize,
    /// Whether the lanes differ only in `threadIdx.x`.
    pub is_row: bool,
}

impl Gang {
    /// The mask that has a bit for each lane.
    pub fn all_lanes(self) -> u32 {
        (1 << self.lanes) - 1
    }
}
