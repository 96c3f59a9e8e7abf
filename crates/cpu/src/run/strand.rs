//! Strands, and masks of lanes.

use bytemuck::Zeroable;

/// The largest number of threads in a block.
pub const MAX_THREADS: usize = 1024;

/// The lanes of one gang that are at the same point in the code and have the same scalars.
///
/// The machine code reads and writes this struct, and copies the 16 bytes from `thread` to `padding` as one vector.
#[derive(Clone, Copy, Debug, Zeroable)]
#[repr(C)]
pub struct Strand {
    /// A bit for each lane of the gang that belongs to the strand.
    pub mask: u32,
    /// The index of the entry point at which the strand continues.
    pub point: u32,
    /// The linear index in the block of the gang's first thread.
    pub thread: u32,
    /// The local address of the current function's variables.
    pub local: u32,
    /// The index of the strand's call frame.
    pub frame: u32,
    pub padding: u32,
    /// The host address of that frame's spill slots.
    pub spill_base: usize,
}

impl Strand {
    /// The linear index in the block of the strand's first thread.
    pub fn leader(&self) -> usize {
        (self.thread + self.mask.trailing_zeros()) as usize
    }

    /// The linear indices in the block of the strand's threads.
    pub fn threads(&self) -> impl Iterator<Item = usize> + Clone {
        set_bits(self.mask).map(|lane| self.thread as usize + lane)
    }
}

/// A set of a block's threads, as a mask of lanes for each warp.
#[derive(Clone, Copy, Default)]
pub struct WarpMasks(pub [u32; MAX_THREADS / 32]);

impl WarpMasks {
    pub fn add(&mut self, strand: &Strand) {
        self.0[strand.thread as usize / 32] |= strand.mask << (strand.thread % 32);
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|mask| mask.count_ones()).sum()
    }
}

/// The positions of a mask's set bits, from the lowest.
pub fn set_bits(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let position = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}

/// Copies the lanes in `mask`.
#[inline(always)]
pub fn copy_lanes(to: &mut [u32], from: &[u32], mask: u32) {
    match mask {
        // A copy of a constant size is a few vector instructions.
        u32::MAX => to[..32].copy_from_slice(&from[..32]),
        0xffff => to[..16].copy_from_slice(&from[..16]),
        0xff => to[..8].copy_from_slice(&from[..8]),
        _ => set_bits(mask).for_each(|lane| to[lane] = from[lane]),
    }
}
