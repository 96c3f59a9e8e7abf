//! The free list of a pool: a best-fit allocator whose operations take logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct FreeList {
    /// Maps each gap's start to its length. No two gaps touch.
    by_start: BTreeMap<usize, usize>,
    /// The same gaps as pairs of length and start, which sort by length.
    by_len: BTreeSet<(usize, usize)>,
}

impl FreeList {
    /// Removes the gap that begins at `start`, if there is one, and returns its length.
    fn remove(&mut self, start: usize) -> Option<usize> {
        let len = self.by_start.remove(&start)?;
        self.by_len.remove(&(len, start));
        Some(len)
    }

    /// Allocates from the start of the smallest gap that is long enough, and returns that start.
    pub fn allocate(&mut self, len: usize) -> Option<usize> {
        let &(gap_len, start) = self.by_len.range((len, 0)..).next()?;
        self.remove(start);
        self.release(start + len, gap_len - len);
        Some(start)
    }

    /// Frees a range, and merges it with any gaps that it touches.
    pub fn release(&mut self, mut start: usize, mut len: usize) {
        if len == 0 {
            return;
        }
        len += self.remove(start + len).unwrap_or(0);
        if let Some((&previous_start, &previous_len)) = self.by_start.range(..start).next_back()
            && previous_start + previous_len == start
        {
            self.remove(previous_start);
            start = previous_start;
            len += previous_len;
        }
        self.by_start.insert(start, len);
        self.by_len.insert((len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocation_succeeds_whenever_a_gap_fits_and_never_overlaps() {
        let rng = &mut fastrand::Rng::with_seed(31);
        let mut gaps = FreeList::default();
        let mut used = [false; 200];
        let mut taken: Vec<(usize, usize)> = Vec::new();
        gaps.release(0, used.len());
        for _ in 0..20_000 {
            if rng.bool() && !taken.is_empty() {
                let (start, len) = taken.swap_remove(rng.usize(..taken.len()));
                used[start..start + len].fill(false);
                gaps.release(start, len);
                continue;
            }
            let len = rng.usize(1..30);
            let Some(start) = gaps.allocate(len) else {
                assert!(used.windows(len).all(|window| window.contains(&true)));
                continue;
            };
            assert!(!used[start..start + len].contains(&true));
            used[start..start + len].fill(true);
            taken.push((start, len));
        }
    }
}
