//! Which parts of a resource one side has changed, so that a hand-over copies no more.

use crate::types::object::{Part, Storage};

/// Beyond this many parts, copying everything is cheaper than keeping count.
const MOST_PARTS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Changes {
    all: bool,
    parts: Vec<Part>,
}

/// Extends `first` over `second`, if both are ranges of a buffer and that starts within it or at its end.
fn absorb(first: &mut Part, second: &Part) -> bool {
    let (ours, theirs) = (first.columns(), second.columns());
    let joins =
        first.of.extent[1..] == [1, 1] && first.of == second.of && (ours.start..=ours.end).contains(&theirs.start);
    if joins {
        first.extent[0] = ours.end.max(theirs.end) - ours.start;
    }
    joins
}

impl Changes {
    /// Starts again, from everything or from nothing.
    pub fn reset(&mut self, all: bool) {
        self.all = all;
        self.parts.clear();
    }

    pub fn is_all(&self) -> bool {
        self.all
    }

    pub fn is_empty(&self) -> bool {
        !self.all && self.parts.is_empty()
    }

    pub fn add(&mut self, part: Part) {
        if self.parts.len() == MOST_PARTS {
            self.reset(true);
        } else if !self.all && part.bytes() > 0 && !self.parts.last_mut().is_some_and(|last| absorb(last, &part)) {
            self.parts.push(part);
        }
    }

    /// Adds the parts to `list`, with a buffer's in order and merged.
    pub fn list(&mut self, storage: Storage, list: &mut Vec<Part>) {
        self.parts.sort_unstable_by_key(Part::start);
        self.parts.dedup_by(|second, first| absorb(first, second));
        list.extend(storage.subresources().filter(|_| self.all).map(Part::whole).chain(self.parts.iter().copied()));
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
