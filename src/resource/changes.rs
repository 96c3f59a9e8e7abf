//! Tracks which parts of a resource OpenGL or the backend has changed, so that a map or an unmap copies only those.

use smallvec::SmallVec;

use crate::types::access::MapFlags;
use crate::types::object::{Part, Storage};
use crate::view::Dirty;

/// Beyond this many parts, copying everything is cheaper than tracking them.
const MAX_PARTS: usize = 1 << 16;

/// A set of changed parts of one resource.
#[derive(Default)]
pub(super) struct Changes {
    /// Whether the whole resource has changed. `parts` is then empty.
    all: bool,
    /// There is nearly always at most one part. Storing it inline saves a large batch a cache miss for each resource.
    parts: SmallVec<[Part; 1]>,
    /// Whether only these parts may be copied, because the rest was never fetched from OpenGL.
    is_exact: bool,
    /// The number of parts after the last merge.
    merged: usize,
}

/// Returns whether `first` contains `second`, after extending `first` if the two are touching ranges of a single row.
fn absorb(first: &mut Part, second: &Part) -> bool {
    let ours = first.columns();
    let theirs = second.columns();
    let joins = first.of.extent[1..] == [1, 1] && (ours.start..=ours.end).contains(&theirs.start);
    if joins && first.of == second.of {
        first.extent[0] = ours.end.max(theirs.end) - ours.start;
    }
    let end = |part: &Part, axis: usize| part.origin[axis] + part.extent[axis];
    first.of == second.of
        && (0..3).all(|axis| first.origin[axis] <= second.origin[axis] && end(second, axis) <= end(first, axis))
}

impl Changes {
    /// Forgets the parts. With `all` the whole resource then counts as changed, and otherwise none of it does.
    pub fn reset(&mut self, all: bool) {
        self.all = all;
        self.merged = 0;
        self.parts.clear();
    }

    /// Returns whether every subresource has changed in full. The parts must have been merged.
    pub fn covers(&self, storage: Storage) -> bool {
        let is_whole = |part: &&Part| part.extent == part.of.extent;
        self.all || self.parts.iter().filter(is_whole).count() == storage.subresources().count()
    }

    /// Returns whether all the changes are in the first `count` subresources.
    pub fn are_within(&self, count: usize) -> bool {
        !self.all && self.parts.iter().all(|part| part.of.index < count)
    }

    /// Returns the changed parts, or `None` if the whole resource has changed.
    pub fn parts(&self) -> Option<&[Part]> {
        if self.all { None } else { Some(&self.parts) }
    }

    pub fn is_empty(&self) -> bool {
        !self.all && self.parts.is_empty()
    }

    pub fn add(&mut self, part: Part) {
        if self.all || part.bytes() == 0 || self.parts.last_mut().is_some_and(|last| absorb(last, &part)) {
            return;
        }
        self.parts.push(part);
        if self.parts.len() > MAX_PARTS.max(2 * self.merged) {
            self.merge();
            if self.merged > MAX_PARTS && !self.is_exact {
                self.reset(true);
            }
        }
    }

    /// Sorts and merges the parts. A buffer's ranges then do not overlap, and no box lies within the one before it.
    fn merge(&mut self) {
        self.parts.sort_unstable_by_key(|part| (part.start(), std::cmp::Reverse(part.bytes())));
        self.parts.dedup_by(|second, first| absorb(first, second));
        self.merged = self.parts.len();
    }

    /// Merges the parts and appends them to `list`.
    pub fn append_to(&mut self, storage: Storage, list: &mut Vec<Part>) {
        self.merge();
        if self.all {
            list.extend(storage.subresources().map(Part::whole));
        }
        list.extend_from_slice(&self.parts);
    }
}

/// The parts that a mapping may have written.
///
/// The unmap adds them to `certain`, the parts that are known to be written, unless the user has declared the writes.
/// Nothing else goes back to OpenGL, so the rest of the resource keeps its contents.
#[derive(Default)]
pub(super) struct PossibleWrites {
    /// The parts that were passed to a kernel or to other code.
    possible: Changes,
    /// Whether the user has declared the writes with `wrote`, so that `possible` is ignored.
    is_declared: bool,
    /// In a pool, `wrote` does not set `is_declared`.
    is_pool: bool,
}

impl PossibleWrites {
    /// Starts tracking a new mapping.
    pub fn begin(&mut self, certain: &mut Changes, flags: MapFlags, storage: Storage, is_pool: bool) {
        // A read-write buffer counts as possibly written in full, because other code may have kept its address from an
        // earlier map. Sending back what was fetched loses nothing.
        self.possible.reset(flags == MapFlags::None && matches!(storage, Storage::Buffer { .. }) && !is_pool);
        certain.reset(false);
        self.possible.is_exact = !flags.reads();
        certain.is_exact = !flags.reads();
        self.is_declared = false;
        self.is_pool = is_pool;
    }

    pub fn note(&mut self, certain: &mut Changes, part: Part, dirty: Dirty) {
        self.is_declared |= dirty == Dirty::Declared && !self.is_pool;
        match dirty {
            Dirty::Possibly => self.possible.add(part),
            Dirty::Certainly | Dirty::Declared => certain.add(part),
        }
    }

    /// Returns the parts that may have been written so far, or `None` if the whole resource may have been.
    pub fn parts(&self) -> Option<&[Part]> {
        self.possible.parts()
    }

    /// Ends the mapping. Afterwards `certain` has every part that must go back to OpenGL.
    pub fn end(&mut self, certain: &mut Changes) {
        if !self.is_declared {
            match self.possible.parts() {
                Some(parts) => parts.iter().for_each(|&part| certain.add(part)),
                None => certain.reset(true),
            }
        }
        self.possible.reset(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_merged_into_exactly_what_was_added() {
        let rng = &mut fastrand::Rng::with_seed(5);
        let storage = Storage::Buffer { bytes: 64 };
        for _ in 0..2000 {
            let mut changes = Changes::default();
            let mut added = 0u128;
            let bits = |part: &Part| part.columns().fold(0u128, |bits, byte| bits | 1 << byte);
            for _ in 0..rng.usize(..8) {
                let start = rng.usize(..=64);
                let part = Part::range(&storage, start..rng.usize(start..=64.min(start + 20)));
                added |= bits(&part);
                changes.add(part);
            }
            let mut list = Vec::new();
            changes.append_to(storage, &mut list);
            assert_eq!(list.iter().map(bits).sum::<u128>(), added);
            assert!(list.windows(2).all(|pair| pair[0].columns().end < pair[1].columns().start), "{list:?}");
        }
    }
}
