//! Which parts of a resource one side has changed, so that a hand-over copies no more.

use smallvec::SmallVec;

use crate::types::access::MapFlags;
use crate::types::object::{Part, Storage};
use crate::view::Dirty;

/// Beyond this many parts, copying everything is cheaper than keeping count.
const MAX_PARTS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Changes {
    all: bool,
    /// There is nearly always one at most, and a large batch would miss the cache for each pointer to it.
    parts: SmallVec<[Part; 1]>,
    /// Whether copying more than the parts would do harm, as the rest was never fetched.
    is_exact: bool,
    /// How many parts there were when they were last merged.
    merged: usize,
}

/// Whether `first` contains `second`, or was extended over it. Ranges of a buffer join if they touch.
fn absorb(first: &mut Part, second: &Part) -> bool {
    let (ours, theirs) = (first.columns(), second.columns());
    let joins = first.of.extent[1..] == [1, 1] && (ours.start..=ours.end).contains(&theirs.start);
    if joins && first.of == second.of {
        first.extent[0] = ours.end.max(theirs.end) - ours.start;
    }
    let end = |part: &Part, axis: usize| part.origin[axis] + part.extent[axis];
    first.of == second.of
        && (0..3).all(|axis| first.origin[axis] <= second.origin[axis] && end(second, axis) <= end(first, axis))
}

impl Changes {
    /// Starts again, from everything or from nothing.
    pub fn reset(&mut self, all: bool) {
        (self.all, self.merged) = (all, 0);
        self.parts.clear();
    }

    /// Whether, once merged, they have each subresource as one part.
    pub fn covers(&self, storage: Storage) -> bool {
        let is_whole = |part: &&Part| part.extent == part.of.extent;
        self.all || self.parts.iter().filter(is_whole).count() == storage.subresources().count()
    }

    /// Whether they are all in the first `count` subresources.
    pub fn are_within(&self, count: usize) -> bool {
        !self.all && self.parts.iter().all(|part| part.of.index < count)
    }

    /// `None` for everything.
    pub fn parts(&self) -> Option<&[Part]> {
        (!self.all).then_some(&self.parts)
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

    /// Puts the parts in order. A buffer's then do not overlap, and no box is within the one before it.
    fn merge(&mut self) {
        self.parts.sort_unstable_by_key(|part| (part.start(), std::cmp::Reverse(part.bytes())));
        self.parts.dedup_by(|second, first| absorb(first, second));
        self.merged = self.parts.len();
    }

    /// Adds the merged parts to `list`.
    pub fn list(&mut self, storage: Storage, list: &mut Vec<Part>) {
        self.merge();
        list.extend(storage.subresources().filter(|_| self.all).map(Part::whole).chain(self.parts.iter().copied()));
    }
}

/// What a mapping's writes could reach. Only that goes back to OpenGL, so the rest keeps its contents.
#[derive(Default)]
pub(super) struct Writes {
    /// What was handed to a kernel or to other code, which may have written any of it.
    possible: Changes,
    /// Whether the user has said which of that was written, and whether that can be said.
    is_declared: bool,
    is_pool: bool,
}

impl Writes {
    /// `certain` is what goes back in any case.
    pub fn begin(&mut self, certain: &mut Changes, flags: MapFlags, storage: Storage, is_pool: bool) {
        // Other code may have kept a buffer's address from an earlier map, and nothing is lost by sending what was fetched.
        self.possible.reset(flags == MapFlags::None && matches!(storage, Storage::Buffer { .. }) && !is_pool);
        certain.reset(false);
        (self.possible.is_exact, certain.is_exact) = (!flags.reads(), !flags.reads());
        (self.is_declared, self.is_pool) = (false, is_pool);
    }

    pub fn note(&mut self, certain: &mut Changes, part: Part, dirty: Dirty) {
        self.is_declared |= dirty == Dirty::Declared && !self.is_pool;
        if dirty == Dirty::Possibly { &mut self.possible } else { certain }.add(part);
    }

    /// Makes `certain` all that goes back.
    pub fn end(&mut self, certain: &mut Changes) {
        match self.possible.parts() {
            _ if self.is_declared => {}
            Some(parts) => parts.iter().for_each(|&part| certain.add(part)),
            None => certain.reset(true),
        }
        self.possible.reset(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_merged_into_exactly_what_was_added() {
        let (rng, storage) = (&mut fastrand::Rng::with_seed(5), Storage::Buffer { bytes: 64 });
        for _ in 0..2000 {
            let (mut changes, mut added, mut list) = (Changes::default(), 0u128, Vec::new());
            let bits = |part: &Part| part.columns().fold(0u128, |bits, byte| bits | 1 << byte);
            for _ in 0..rng.usize(..8) {
                let start = rng.usize(..=64);
                let part = Part::range(&storage, start..rng.usize(start..=64.min(start + 20)));
                added |= bits(&part);
                changes.add(part);
            }
            changes.list(storage, &mut list);
            assert_eq!(list.iter().map(bits).sum::<u128>(), added);
            assert!(list.windows(2).all(|pair| pair[0].columns().end < pair[1].columns().start), "{list:?}");
        }
    }
}
