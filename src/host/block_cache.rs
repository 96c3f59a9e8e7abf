//! A cache of the blocks of host memory that asynchronous copies read and write. Blocks are reused because freeing
//! page-locked memory waits for the GPU.

use std::sync::{Mutex, PoisonError};

use super::HostMemory;
use crate::error::Result;

/// The most memory that a cache keeps, unless its most recently used block is larger than this.
const MAX_IDLE_BYTES: usize = 256 << 20;

const MIN_BLOCK_BYTES: usize = 4096;

/// Rounds `bytes` up to one of eight sizes for each power of two. Sizes that vary a little can then reuse one
/// allocation, and at most an eighth is wasted.
pub(crate) fn reusable_size(bytes: usize) -> usize {
    let bytes = bytes.max(8);
    bytes.next_multiple_of(1 << (bytes.ilog2() - 3))
}

/// A block of host memory. `E` is the queue's event type.
pub(crate) struct Block<E> {
    pub memory: HostMemory,
    capacity: usize,
    /// The event after the last copy to or from the memory.
    pub idle: E,
}

/// A queue's unused blocks, least recently used first. The queue waits for their copies before it drops the cache.
pub(crate) struct BlockCache<E>(Mutex<Vec<Block<E>>>);

impl<E> Default for BlockCache<E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<E> BlockCache<E> {
    /// Returns a block of at least `bytes` that no copy is using, and calls `allocate` if the cache has none. The
    /// contents are arbitrary.
    pub fn take(
        &self,
        bytes: usize,
        is_reached: impl Fn(&E) -> bool,
        allocate: impl FnOnce(usize) -> Result<(E, HostMemory)>,
    ) -> Result<Block<E>> {
        let capacity = reusable_size(bytes.max(MIN_BLOCK_BYTES));
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |block: &Block<E>| (capacity..=2 * capacity).contains(&block.capacity) && is_reached(&block.idle);
        let found = spares.iter().position(fits).map(|index| spares.remove(index));
        Self::trim(&mut spares, is_reached);
        drop(spares);
        if let Some(block) = found {
            return Ok(block);
        }
        let (idle, memory) = allocate(capacity)?;
        Ok(Block { memory, capacity, idle })
    }

    pub fn put(&self, block: Block<E>, is_reached: impl Fn(&E) -> bool) {
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        spares.push(block);
        Self::trim(&mut spares, is_reached);
    }

    /// Frees the oldest blocks until the cache is within its limit. A block whose copy is still queued stays until a
    /// later call.
    fn trim(spares: &mut Vec<Block<E>>, is_reached: impl Fn(&E) -> bool) {
        let limit = spares.last().map_or(0, |last| last.capacity).max(MAX_IDLE_BYTES);
        let mut kept: usize = spares.iter().map(|block| block.capacity).sum();
        spares.retain(|block| {
            let is_freed = kept > limit && is_reached(&block.idle);
            if is_freed {
                kept -= block.capacity;
            }
            !is_freed
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes 250 blocks of 4 MiB, and returns them while the copies of the last 100 are still queued.
    #[test]
    fn what_a_burst_needed_is_not_kept() {
        let cache = BlockCache::default();
        let has_run = std::cell::Cell::new(false);
        let is_reached = |is_queued: &bool| !is_queued || has_run.get();
        let take = |is_queued| cache.take(4 << 20, is_reached, |_| Ok((is_queued, HostMemory::zeroed(1)?))).unwrap();
        let kept = || cache.0.lock().unwrap().iter().map(|block| block.capacity >> 20).sum::<usize>();

        let blocks: Vec<_> = (0..250).map(|index| take(index >= 150)).collect();
        for block in blocks {
            cache.put(block, is_reached);
        }
        assert_eq!(kept(), 400, "the blocks that a copy may be using");
        has_run.set(true);
        cache.put(take(false), is_reached);
        assert_eq!(kept(), 256);
    }
}
