//! Host memory for copies that do not wait, kept for reuse.

use std::sync::{Mutex, PoisonError};

use super::HostMemory;
use crate::error::Result;

/// How much is kept while nobody uses it, unless the block that was used last is larger. Freeing page-locked memory waits for the GPU.
const MAX_IDLE_BYTES: usize = 256 << 20;

const SMALLEST_BLOCK: usize = 4096;

/// Rounds up to one of eight sizes in each doubling, so that lengths which vary a little share memory and waste an eighth
/// at most.
pub(crate) fn reusable_size(bytes: usize) -> usize {
    let bytes = bytes.max(8);
    bytes.next_multiple_of(1 << (bytes.ilog2() - 3))
}

pub(crate) struct Block<E> {
    pub memory: HostMemory,
    capacity: usize,
    /// The event after the last copy to or from the memory.
    pub idle: E,
}

/// A queue's blocks that no handle has, the longest unused first. The queue waits for their copies before it drops them.
pub(crate) struct BlockCache<E>(Mutex<Vec<Block<E>>>);

impl<E> Default for BlockCache<E> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<E> BlockCache<E> {
    /// A block of at least `bytes`, with arbitrary contents, that no copy is using.
    pub fn take(
        &self,
        bytes: usize,
        is_reached: impl Fn(&E) -> bool,
        allocate: impl FnOnce(usize) -> Result<(E, HostMemory)>,
    ) -> Result<Block<E>> {
        let capacity = reusable_size(bytes.max(SMALLEST_BLOCK));
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |block: &Block<E>| (capacity..=2 * capacity).contains(&block.capacity) && is_reached(&block.idle);
        let found = spares.iter().position(fits).map(|index| spares.remove(index));
        Self::trim(&mut spares, is_reached);
        drop(spares);
        found.map_or_else(|| allocate(capacity).map(|(idle, memory)| Block { memory, capacity, idle }), Ok)
    }

    pub fn put(&self, block: Block<E>, is_reached: impl Fn(&E) -> bool) {
        let mut spares = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        spares.push(block);
        Self::trim(&mut spares, is_reached);
    }

    /// A block whose copy is still queued has to stay until a later call.
    fn trim(spares: &mut Vec<Block<E>>, is_reached: impl Fn(&E) -> bool) {
        let most = spares.last().map_or(0, |last| last.capacity).max(MAX_IDLE_BYTES);
        let mut kept: usize = spares.iter().map(|block| block.capacity).sum();
        spares.retain(|block| {
            let goes = kept > most && is_reached(&block.idle);
            kept -= if goes { block.capacity } else { 0 };
            !goes
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 250 copies of 4 MiB are held and dropped, while some are still queued, and smaller numbers follow.
    #[test]
    fn what_a_burst_needed_is_not_kept() {
        let (spares, is_over) = (BlockCache::default(), std::cell::Cell::new(false));
        let is_reached = |is_late: &bool| !is_late || is_over.get();
        let take = |is_late| spares.take(4 << 20, is_reached, |_| Ok((is_late, HostMemory::zeroed(1)?))).unwrap();
        let kept = || spares.0.lock().unwrap().iter().map(|block| block.capacity >> 20).sum::<usize>();

        Vec::from_iter((0..250).map(|index| take(index >= 150))).into_iter().for_each(|it| spares.put(it, is_reached));
        assert_eq!(kept(), 400, "those that a copy may be using");
        is_over.set(true);
        spares.put(take(false), is_reached);
        assert_eq!(kept(), 256);
    }
}
