//! Vector clocks that are sparse and share their memory.
//!
//! A launch may have millions of threads, and a lock passes what each of them knows to the next. So a clock is an
//! immutable binary trie. Copying one is free, and joining two takes time only for the parts in which they differ.

use std::rc::Rc;

/// A map from keys to times, in which a missing key has the time 0.
#[derive(Clone, Default)]
pub struct VectorClock(Option<Rc<Node>>);

struct Node {
    /// Any of the keys under this node. They all agree in the bits above `bit`.
    key: u64,
    /// The highest bit in which the keys differ, or 0 in a leaf.
    bit: u64,
    content: Content,
}

enum Content {
    Time(u32),
    /// The keys without `bit`, and those with it.
    Halves([Rc<Node>; 2]),
}

impl Node {
    fn side(&self, key: u64) -> usize {
        usize::from(key & self.bit != 0)
    }

    fn has_halves(&self, [lower, upper]: &[Rc<Node>; 2]) -> bool {
        matches!(&self.content, Content::Halves(own) if Rc::ptr_eq(&own[0], lower) && Rc::ptr_eq(&own[1], upper))
    }
}

/// Returns the later time for each key. Wherever the result equals a part of `a` or `b`, it shares that part.
fn join(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    if Rc::ptr_eq(a, b) {
        return a.clone();
    }
    let (wide, narrow) = if a.bit >= b.bit { (a, b) } else { (b, a) };
    let difference = (a.key ^ b.key).checked_ilog2().map_or(0, |position| 1 << position);
    if difference > wide.bit {
        let halves = if a.key & difference == 0 { [a, b] } else { [b, a] };
        return Rc::new(Node { key: a.key, bit: difference, content: Content::Halves(halves.map(Rc::clone)) });
    }
    let halves = match (&wide.content, &narrow.content) {
        (Content::Time(first), Content::Time(second)) if first < second => return narrow.clone(),
        (Content::Time(_), _) => return wide.clone(),
        (Content::Halves(first), Content::Halves(second)) if wide.bit == narrow.bit => {
            [join(&first[0], &second[0]), join(&first[1], &second[1])]
        }
        (Content::Halves(halves), _) => {
            let side = wide.side(narrow.key);
            let mut joined = halves.clone();
            joined[side] = join(&halves[side], narrow);
            joined
        }
    };
    match [wide, narrow].into_iter().find(|node| node.has_halves(&halves)) {
        Some(node) => node.clone(),
        None => Rc::new(Node { key: wide.key, bit: wide.bit, content: Content::Halves(halves) }),
    }
}

impl VectorClock {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn time(&self, key: u64) -> u32 {
        let Some(mut node) = self.0.as_ref() else { return 0 };
        loop {
            match &node.content {
                Content::Time(time) => return if node.key == key { *time } else { 0 },
                Content::Halves(halves) => node = &halves[node.side(key)],
            }
        }
    }

    /// Raises the time of a key to at least `time`.
    pub fn advance(&mut self, key: u64, time: u32) {
        self.join(&Self(Some(Rc::new(Node { key, bit: 0, content: Content::Time(time) }))));
    }

    /// Raises each time to at least that in `other`.
    pub fn join(&mut self, other: &Self) {
        match (&mut self.0, &other.0) {
            (_, None) => {}
            (Some(ours), Some(theirs)) => *ours = join(ours, theirs),
            (ours, theirs) => ours.clone_from(theirs),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_agree_with_plain_arrays() {
        let rng = &mut fastrand::Rng::with_seed(32);
        let keys: [u64; 24] = std::array::from_fn(|index| (index as u64) << (index % 4 * 19));
        let mut clocks: [(VectorClock, [u32; 24]); 8] = Default::default();
        for step in 0..4000 {
            let (other, other_times) = clocks[rng.usize(..8)].clone();
            let (clock, times) = &mut clocks[rng.usize(..8)];
            match rng.usize(..8) {
                0 => (*clock, *times) = Default::default(),
                1..5 => {
                    let index = rng.usize(..24);
                    let time = rng.u32(..=step);
                    clock.advance(keys[index], time);
                    times[index] = times[index].max(time);
                }
                _ => {
                    clock.join(&other);
                    *times = std::array::from_fn(|index| times[index].max(other_times[index]));
                }
            }
            assert_eq!(keys.map(|key| clock.time(key)), *times);
        }
    }
}
