//! Where each of a pool's arrays is. Everything counts elements.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use range_alloc::RangeAllocator;

use crate::error::{Error, Result};

/// Names one array of a [`Pool`](crate::Pool). It is never used again, by any pool, and later arrays' are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArrayId(u64);

impl ArrayId {
    pub(super) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Allocation {
    pub start: usize,
    pub len: usize,
    /// The room that it has. With none, it has no place in the allocator.
    capacity: usize,
}

impl Allocation {
    /// The caller has made room.
    pub fn with_len(self, len: usize) -> Self {
        Self { len, ..self }
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }
}

/// Growing by a fixed share makes appends take amortised constant time. An array gets three tenths more room than it
/// needs, and the buffer half as much again as the arrays have, which is 1.95 times what is live at most.
fn array_room(len: usize) -> usize {
    len + len * 3 / 10
}

fn buffer_room(len: usize) -> usize {
    len + len / 2
}

pub(super) struct Layout {
    pub arrays: BTreeMap<ArrayId, Allocation>,
    free: RangeAllocator<usize>,
    /// Every start and capacity is a multiple of this.
    granule: usize,
}

impl Layout {
    pub fn new(capacity: usize, granule: usize) -> Self {
        Self { arrays: BTreeMap::new(), free: RangeAllocator::new(0..capacity / granule * granule), granule }
    }

    pub fn get(&self, id: ArrayId) -> Result<Allocation> {
        self.arrays.get(&id).copied().ok_or(Error::NoSuchArray)
    }

    /// Room for `len` elements, if there is a gap of `capacity`.
    fn allocate(&mut self, len: usize, capacity: usize) -> Option<Allocation> {
        let capacity = capacity.next_multiple_of(self.granule);
        let fits = capacity <= self.free.initial_range().end;
        let start = if capacity == 0 { 0 } else { fits.then(|| self.free.allocate_range(capacity).ok())??.start };
        Some(Allocation { start, len, capacity })
    }

    pub fn release(&mut self, array: Allocation) {
        if array.capacity > 0 {
            self.free.free_range(array.start..array.start + array.capacity);
        }
    }

    /// The array at its new length: where it is if it fits, or else in a gap, which is then taken.
    pub fn find_room(&mut self, old: Allocation, len: usize) -> Option<Allocation> {
        if len <= old.capacity {
            return Some(Allocation { len, ..old });
        }
        self.allocate(len, if old.len == 0 { len } else { array_room(len) })
    }

    /// Makes `new`, from [`find_room`](Self::find_room), the array's place if `keep` is set, and otherwise gives it up.
    pub fn settle(&mut self, id: ArrayId, old: Allocation, new: Allocation, keep: bool) {
        if new.capacity != old.capacity {
            self.release(if keep { old } else { new });
        }
        if keep {
            self.arrays.insert(id, new);
        }
    }

    /// The same arrays with no gaps, and the buffer's size for that. With `growing`, that array has room for that length
    /// and the buffer has room to spare, as far as `limit` allows.
    pub fn packed(&self, growing: Option<(ArrayId, usize)>, limit: usize) -> (Self, usize) {
        let new = growing.filter(|(id, _)| !self.arrays.contains_key(id)).map(|(id, _)| (id, Allocation::default()));
        let rooms = |roomy: bool| {
            self.arrays.iter().map(|(&id, &array)| (id, array)).chain(new).map(
                move |(id, Allocation { len, capacity, .. })| {
                    let room = match growing {
                        Some((grown, wanted)) if grown == id && roomy && len > 0 => array_room(wanted),
                        Some((grown, wanted)) if grown == id => wanted,
                        _ if roomy => capacity.min(array_room(len)),
                        _ => len,
                    };
                    (id, len, room.next_multiple_of(self.granule))
                },
            )
        };
        let total = |roomy| rooms(roomy).map(|(.., room)| room).sum::<usize>();
        let roomy = growing.is_some() && total(true) <= limit;
        let needed = total(roomy);
        let capacity = if growing.is_some() { buffer_room(needed).min(limit).max(needed) } else { needed };

        let mut packed = Self::new(capacity, self.granule);
        for (id, len, room) in rooms(roomy) {
            let array = packed.allocate(len, room).expect("the capacity is at least the sum");
            packed.arrays.insert(id, array);
        }
        (packed, capacity)
    }
}
