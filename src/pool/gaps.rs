//! The free room of a pool, in which finding and freeing take logarithmic time.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Gaps {
    /// Each gap's length by its start. No two touch.
    by_start: BTreeMap<usize, usize>,
    /// The same, as length and start.
    by_len: BTreeSet<(usize, usize)>,
}

impl Gaps {
    fn remove(&mut self, start: usize) -> Option<usize> {
        self.by_start.remove(&start).inspect(|&len| _ = self.by_len.remove(&(len, start)))
    }

    /// Takes the start of the smallest gap that is long enough.
    pub fn take(&mut self, len: usize) -> Option<usize> {
        let &(room, start) = self.by_len.range((len, 0)..).next()?;
        self.remove(start);
        self.give(start + len, room - len);
        Some(start)
    }

    pub fn give(&mut self, mut start: usize, mut len: usize) {
        if len == 0 {
            return;
        }
        len += self.remove(start + len).unwrap_or(0);
        if let Some((&before, &room)) =
            self.by_start.range(..start).next_back().filter(|&(at, room)| at + room == start)
        {
            self.remove(before);
            (start, len) = (before, len + room);
        }
        self.by_start.insert(start, len);
        self.by_len.insert((len, start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_found_wherever_there_is_some_and_never_given_twice() {
        let (rng, mut gaps, mut used) = (&mut fastrand::Rng::with_seed(31), Gaps::default(), [false; 200]);
        let mut taken: Vec<(usize, usize)> = Vec::new();
        gaps.give(0, used.len());
        for _ in 0..20_000 {
            if rng.bool() && !taken.is_empty() {
                let (start, len) = taken.swap_remove(rng.usize(..taken.len()));
                used[start..start + len].fill(false);
                gaps.give(start, len);
                continue;
            }
            let len = rng.usize(1..30);
            let Some(start) = gaps.take(len) else {
                assert!(used.windows(len).all(|room| room.contains(&true)));
                continue;
            };
            assert!(!used[start..start + len].contains(&true));
            used[start..start + len].fill(true);
            taken.push((start, len));
        }
    }
}
