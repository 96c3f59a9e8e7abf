//! Tracks which bytes of a resource that is mapped `WriteDiscard` hold no value yet, so that the CPU's sanitizer can
//! report a kernel that uses them. Nothing is tracked until a checked launch asks.

use std::collections::BTreeMap;
use std::ops::Range;

use super::state::Resource;
use crate::bounds::rows;
use crate::types::access::MapFlags;
use crate::types::object::Part;
use crate::view::Source;

/// Ranges of a resource's bytes that do not overlap, as the end of each by its start.
pub(super) struct ByteRanges(BTreeMap<usize, usize>);

impl ByteRanges {
    fn remove(&mut self, bytes: Range<usize>) {
        while let Some((&start, &end)) = self.0.range(..bytes.end).next_back()
            && end > bytes.start
            && !bytes.is_empty()
        {
            self.0.remove(&start);
            let rests = [(start, bytes.start), (bytes.end, end)];
            self.0.extend(rests.into_iter().filter(|(start, end)| start < end));
        }
    }

    pub fn remove_part(&mut self, part: Part) {
        if part.extent == part.of.extent {
            return self.remove(part.start()..part.start() + part.bytes());
        }
        let [row_bytes, height, _] = part.of.extent;
        for (y, z) in rows(part.extent) {
            let start = part.start() + row_bytes * (y + height * z);
            self.remove(start..start + part.extent[0]);
        }
    }
}

impl Resource {
    /// The host address of the CPU's copy, if the resource is mapped `WriteDiscard` and is not empty.
    fn discarded_address(&self) -> Option<u64> {
        self.handle(0).filter(|_| self.mapped.get() == Some(MapFlags::WriteDiscard))
    }

    /// Implements [`Source::unwritten`].
    pub(super) fn list_unwritten(&self, list: &mut Vec<Range<u64>>) {
        let Some(address) = self.discarded_address() else { return };
        let before_any_launch = || {
            let mut ranges = ByteRanges(BTreeMap::new());
            let certain = self.written.borrow();
            let possible = self.possible_writes.borrow();
            if let (Some(certain), Some(possible)) = (certain.parts(), possible.parts()) {
                ranges.0.insert(0, self.storage().bytes());
                certain.iter().chain(possible).for_each(|&part| ranges.remove_part(part));
            }
            ranges
        };
        let mut unwritten = self.unwritten.borrow_mut();
        let ranges = unwritten.get_or_insert_with(before_any_launch);
        list.extend(ranges.0.iter().map(|(&start, &end)| address + start as u64..address + end as u64));
    }

    /// Implements [`Source::set_unwritten`].
    pub(super) fn keep_unwritten(&self, list: &[Range<u64>]) {
        let Some(address) = self.discarded_address() else { return };
        let bytes = self.storage().bytes();
        let offset = |at: u64| (at.saturating_sub(address) as usize).min(bytes);
        let ranges = list.iter().map(|range| (offset(range.start), offset(range.end)));
        self.unwritten.replace(Some(ByteRanges(ranges.filter(|(start, end)| start < end).collect())));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_removed_bytes_are_missing() {
        let rng = &mut fastrand::Rng::with_seed(7);
        for _ in 0..500 {
            let mut ranges = ByteRanges(BTreeMap::from([(0, 64)]));
            let mut left = u128::from(u64::MAX);
            let bits = |range: Range<usize>| range.fold(0u128, |bits, byte| bits | 1 << byte);
            for _ in 0..8 {
                let start = rng.usize(..=64);
                let end = rng.usize(start..=64.min(start + 12));
                ranges.remove(start..end);
                left &= !bits(start..end);
                assert_eq!(ranges.0.iter().map(|(&start, &end)| bits(start..end)).sum::<u128>(), left);
            }
        }
    }
}
