//! Runs a compiled kernel: its blocks on a pool of threads, and within each block its strands in turn.
//!
//! A strand is those lanes of one gang that are at the same point with the same scalars.

mod atomic;
mod barrier;
mod block;
mod context;
mod converge;
mod frames;
mod grid;
mod image;
mod mbarrier;
mod memory;
mod printf;
mod texture;
mod warp;

pub(super) use crate::error::Fault;
pub(super) use atomic::Atomic;
pub(super) use context::{Context, MAX_THREADS, Site, Strand, serve};
pub(super) use grid::Job;
pub(super) use image::{Edge, Geometry, ImageUse, Transfer};
pub(super) use mbarrier::Mbarrier;
pub use memory::image_handle;
pub(super) use memory::{FIRST_ADDRESS, Thread, function_address, window};
pub(super) use printf::printf;
pub(super) use texture::{Level, Lookup};

use crate::{Image, Region};

/// The places of a mask's bits, from the lowest.
fn lanes(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}
