//! Decides where each of a pool's arrays lies in its buffer. All positions and sizes here count elements.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::free_list::FreeList;
use crate::error::{Error, Result};

/// Identifies one array of a [`Pool`](crate::Pool). No pool ever reuses an id, and later arrays have greater ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArrayId(pub(super) u64);

impl ArrayId {
    pub(super) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// The position of one array in the buffer.
#[derive(Clone, Copy, Default)]
pub(super) struct Allocation {
    pub start: usize,
    pub len: usize,
    /// The number of elements that are reserved for the array.
    capacity: usize,
}

impl Allocation {
    /// Changes the length, which must be within the capacity.
    pub fn with_len(self, len: usize) -> Self {
        Self { len, ..self }
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }
}

/// Returns the capacity for a growing array: 30% more than its length.
///
/// Growing by a fixed factor makes appends take amortised constant time. Together with [`buffer_capacity`], a pool
/// takes at most 1.3 × 1.5 = 1.95 times the size of its arrays.
fn array_capacity(len: usize) -> usize {
    len + len * 3 / 10
}

/// Returns the capacity for a growing buffer: 50% more than its arrays' capacities.
fn buffer_capacity(len: usize) -> usize {
    len + len / 2
}

/// An array's claim on a repacked buffer.
#[derive(Clone, Copy, Default)]
struct Request {
    /// The capacity that the array must have.
    needed: usize,
    /// The further capacity that it should have, if the buffer's limit allows.
    extra: usize,
}

pub(super) struct Layout {
    pub arrays: BTreeMap<ArrayId, Allocation>,
    free: FreeList,
    /// Every start and capacity is a multiple of this.
    granule: usize,
}

impl Layout {
    pub fn new(capacity: usize, granule: usize) -> Self {
        let mut free = FreeList::default();
        free.release(0, capacity / granule * granule);
        Self { arrays: BTreeMap::new(), free, granule }
    }

    pub fn get(&self, id: ArrayId) -> Result<Allocation> {
        self.arrays.get(&id).copied().ok_or(Error::NoSuchArray)
    }

    /// Reserves `capacity` elements for an array of `len`, or returns `None` if no gap is large enough.
    fn allocate(&mut self, len: usize, capacity: usize) -> Option<Allocation> {
        let capacity = capacity.next_multiple_of(self.granule);
        let start = if capacity == 0 { 0 } else { self.free.allocate(capacity)? };
        Some(Allocation { start, len, capacity })
    }

    pub fn release(&mut self, array: Allocation) {
        self.free.release(array.start, array.capacity);
    }

    /// Finds a position for an array at its new length: in place if it fits, and otherwise in a gap, which is then
    /// reserved. Returns `None` if the pool must be repacked.
    pub fn reserve(&mut self, old: Allocation, len: usize) -> Option<Allocation> {
        if len <= old.capacity {
            return Some(Allocation { len, ..old });
        }
        self.allocate(len, if old.len == 0 { len } else { array_capacity(len) })
    }

    /// Ends a change that [`reserve`](Self::reserve) began. With `keep`, the array moves to `new`. Otherwise it stays
    /// at `old`. Whichever of the two is no longer used is freed.
    pub fn commit_or_cancel(&mut self, id: ArrayId, old: Allocation, new: Allocation, keep: bool) {
        if new.capacity != old.capacity {
            self.release(if keep { old } else { new });
        }
        if keep {
            self.arrays.insert(id, new);
        }
    }

    /// Lays out the same arrays with no gaps, and returns that layout and the buffer's capacity for it.
    ///
    /// `growing` names an array, which may be new, and the length that it must be able to reach. The arrays and the
    /// buffer then get spare capacity too, as far as `limit` allows.
    pub fn packed(&self, growing: Option<(ArrayId, usize)>, limit: usize) -> (Self, usize) {
        let growing_id = growing.map(|(id, _)| id);
        let new = growing_id.filter(|id| !self.arrays.contains_key(id)).map(|id| (id, Allocation::default()));
        let arrays = || self.arrays.iter().map(|(&id, &array)| (id, array)).chain(new);
        // Near the limit, every array gets a share of the spare capacity. Otherwise the arrays that grow would take it
        // from each other, with a repack each time.
        let is_near_limit = buffer_capacity(array_capacity(arrays().map(|(_, array)| array.len).sum())) > limit;
        let request = |id, Allocation { len, capacity, .. }| {
            let [least, most] = match growing {
                Some((grown, wanted)) if grown == id => [wanted, if len > 0 { array_capacity(wanted) } else { wanted }],
                Some(_) if is_near_limit => [len, array_capacity(len)],
                Some(_) => [len, capacity.min(array_capacity(len))],
                None => [len; 2],
            }
            .map(|capacity| capacity.next_multiple_of(self.granule));
            Request { needed: least, extra: most - least }
        };
        let needed: usize = arrays().map(|(id, array)| request(id, array).needed).sum();
        let extra: usize = arrays().map(|(id, array)| request(id, array).extra).sum();
        let growing_array = arrays().find(|&(id, _)| Some(id) == growing_id);
        let growing_request = growing_array.map(|(id, array)| request(id, array)).unwrap_or_default();

        // Half of the spare capacity stays free for arrays that move or are added, unless that half could not hold an
        // array like the growing one anyway.
        let spare = limit.saturating_sub(needed);
        let budget = if growing_request.needed + growing_request.extra <= spare / 2 { spare / 2 } else { spare };
        // The growing array may be the only one that grows, so it gets up to a quarter of the budget first. The rest is
        // divided in proportion to the requests.
        let head_start = growing_request.extra.min(budget / 4) / self.granule * self.granule;
        let requested = extra - head_start;
        let granted = extra.min(budget) - head_start;
        let total = needed + head_start + granted;
        let capacity = if growing.is_some() { buffer_capacity(total).min(limit).max(needed) } else { needed };

        let mut packed = Self::new(capacity, self.granule);
        for (id, array) in arrays() {
            let Request { needed, extra } = request(id, array);
            let head_start = if Some(id) == growing_id { head_start } else { 0 };
            let share = (extra - head_start) * granted / requested.max(1) / self.granule * self.granule;
            let array = packed.allocate(array.len, needed + head_start + share);
            packed.arrays.insert(id, array.expect("the capacity is at least the sum of the arrays' capacities"));
        }
        (packed, capacity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small appends fill a pool up to the limit of a buffer, where its arrays cannot have their usual spare capacity.
    #[test]
    fn appends_copy_a_constant_for_each_element_up_to_the_limit() {
        const LIMIT: usize = 1 << 29;
        const CHUNK: usize = 4096;
        // All `count` arrays grow in turn, except that only the first `few` grow for the last tenth of the way.
        for (count, few) in [(1, 1), (2, 2), (50, 50), (50, 1), (50, 3)] {
            let mut layout = Layout::new(0, 4);
            let ids = Vec::from_iter((0..count).map(|_| ArrayId::next()));
            let mut copied = 0;
            for step in 0..LIMIT / CHUNK {
                let id = ids[step % if step * CHUNK < LIMIT / 10 * 9 { count } else { few }];
                let old = layout.get(id).unwrap_or_default();
                let len = old.len + CHUNK;
                if let Some(new) = layout.reserve(old, len) {
                    copied += if new.start == old.start { 0 } else { old.len };
                    layout.commit_or_cancel(id, old, new, true);
                } else {
                    let capacity;
                    (layout, capacity) = layout.packed(Some((id, len)), LIMIT);
                    assert!(capacity <= LIMIT);
                    layout.arrays.insert(id, layout.get(id).unwrap().with_len(len));
                    copied += step * CHUNK;
                }
            }
            assert!(copied < 100 * LIMIT, "{few} of {count} arrays: each element was copied {} times", copied / LIMIT);
        }
    }
}
