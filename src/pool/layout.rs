//! Where each of a pool's arrays is. Everything counts elements.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::gaps::Gaps;
use crate::error::{Error, Result};

/// Names one array of a [`Pool`](crate::Pool). It is never used again, by any pool, and later arrays' are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArrayId(pub(super) u64);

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
    /// The room that it has.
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
    free: Gaps,
    /// Every start and capacity is a multiple of this.
    granule: usize,
}

impl Layout {
    pub fn new(capacity: usize, granule: usize) -> Self {
        let mut free = Gaps::default();
        free.give(0, capacity / granule * granule);
        Self { arrays: BTreeMap::new(), free, granule }
    }

    pub fn get(&self, id: ArrayId) -> Result<Allocation> {
        self.arrays.get(&id).copied().ok_or(Error::NoSuchArray)
    }

    /// Room for `len` elements, if there is a gap of `capacity`.
    fn allocate(&mut self, len: usize, capacity: usize) -> Option<Allocation> {
        let capacity = capacity.next_multiple_of(self.granule);
        let start = if capacity == 0 { 0 } else { self.free.take(capacity)? };
        Some(Allocation { start, len, capacity })
    }

    pub fn release(&mut self, array: Allocation) {
        self.free.give(array.start, array.capacity);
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
        let arrays = || self.arrays.iter().map(|(&id, &array)| (id, array)).chain(new);
        // Close to the limit every array gets a share of the spare room, or those that grow would take turns at having it.
        let is_tight = buffer_room(array_room(arrays().map(|(_, array)| array.len).sum())) > limit;
        // The room that an array needs, and what it would like beyond that.
        let rooms = |id, Allocation { len, capacity, .. }| {
            let [least, most] = match growing {
                Some((grown, wanted)) if grown == id => [wanted, if len > 0 { array_room(wanted) } else { wanted }],
                Some(_) if is_tight => [len, array_room(len)],
                Some(_) => [len, capacity.min(array_room(len))],
                None => [len; 2],
            }
            .map(|room| room.next_multiple_of(self.granule));
            [least, most - least]
        };
        let [needed, wished] = [0, 1].map(|part| arrays().map(|(id, array)| rooms(id, array)[part]).sum::<usize>());
        let spare = limit.saturating_sub(needed);
        let asking = arrays().find(|&(id, _)| growing.is_some_and(|(grown, _)| grown == id));
        let [asked, asked_more] = asking.map_or([0; 2], |(id, array)| rooms(id, array));
        // Half of what is left stays free for arrays that move or come, unless one like that which asks would not fit.
        let shared = if asked + asked_more <= spare / 2 { spare / 2 } else { spare };
        // That one may be the only one to grow, so it has up to a quarter before all have their shares.
        let first = asked_more.min(shared / 4) / self.granule * self.granule;
        let (wished, granted) = (wished - first, wished.min(shared) - first);
        let total = needed + first + granted;
        let capacity = if growing.is_some() { buffer_room(total).min(limit).max(needed) } else { needed };

        let mut packed = Self::new(capacity, self.granule);
        for (id, array) in arrays() {
            let [least, more] = rooms(id, array);
            let first = if asking.is_some_and(|(grown, _)| grown == id) { first } else { 0 };
            let room = least + first + (more - first) * granted / wished.max(1) / self.granule * self.granule;
            let array = packed.allocate(array.len, room).expect("the capacity is at least the sum");
            packed.arrays.insert(id, array);
        }
        (packed, capacity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Small appends fill a pool to the limit of a buffer, where its arrays cannot have their usual room.
    #[test]
    fn appends_copy_a_constant_for_each_element_up_to_the_limit() {
        const LIMIT: usize = 1 << 29;
        const CHUNK: usize = 4096;
        // All grow in turn, but for the last tenth of the way only the first few.
        for (count, few) in [(1, 1), (2, 2), (50, 50), (50, 1), (50, 3)] {
            let (mut layout, ids) = (Layout::new(0, 4), Vec::from_iter((0..count).map(|_| ArrayId::next())));
            let mut copied = 0;
            for step in 0..LIMIT / CHUNK {
                let id = ids[step % if step * CHUNK < LIMIT / 10 * 9 { count } else { few }];
                let old = layout.get(id).unwrap_or_default();
                let len = old.len + CHUNK;
                if let Some(new) = layout.find_room(old, len) {
                    copied += if new.start == old.start { 0 } else { old.len };
                    layout.settle(id, old, new, true);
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
