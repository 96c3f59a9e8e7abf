//! Host memory for copies that do not wait, kept for reuse.

use std::sync::{Mutex, PoisonError};

use super::HostMemory;
use crate::error::Result;

/// How much is kept while nobody uses it, beyond the block that was used last. Freeing page-locked memory waits for the GPU.
const MOST_IDLE_BYTES: usize = 256 << 20;

const SMALLEST_BLOCK: usize = 4096;

pub(crate) struct Block<E> {
    pub memory: HostMemory,
    capacity: usize,
    /// The event after the last copy to or from the memory.
    pub idle: E,
}

/// A queue's blocks that no handle has, the longest unused first. The queue waits for their copies before it drops them.
pub(crate) struct Spares<E>(Mutex<Vec<Block<E>>>);

impl<E> Default for Spares<E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<E> Spares<E> {
    /// A block of at least `bytes`, with arbitrary contents, that no copy is using.
    pub fn take(
        &self,
        bytes: usize,
        is_reached: impl Fn(&E) -> bool,
        allocate: impl FnOnce(usize) -> Result<(E, HostMemory)>,
    ) -> Result<Block<E>> {
        // Eight sizes to each doubling let lengths that vary a little share blocks, and waste an eighth at most.
        let capacity = bytes.max(SMALLEST_BLOCK).next_multiple_of(1 << (bytes.max(SMALLEST_BLOCK).ilog2() - 3));
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |block: &Block<E>| (capacity..=2 * capacity).contains(&block.capacity) && is_reached(&block.idle);
        if let Some(index) = spares.iter().position(fits) {
            return Ok(spares.remove(index));
        }
        let mut kept: usize = spares.iter().rev().skip(1).map(|block| block.capacity).sum();
        spares.retain(|block| {
            let goes = kept > MOST_IDLE_BYTES && is_reached(&block.idle);
            kept = kept.saturating_sub(if goes { block.capacity } else { 0 });
            !goes
        });
        allocate(capacity).map(|(idle, memory)| Block { memory, capacity, idle })
    }

    pub fn put(&self, block: Block<E>) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(block);
    }
}
