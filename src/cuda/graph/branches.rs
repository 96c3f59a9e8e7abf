//! Partitions a recording's steps into *branches*: sequences that share no memory, and so can run concurrently.

use std::ops::Range;

/// Each branch costs a replay some host time, and a few are enough to hide the gaps between small kernels.
const MAX_BRANCHES: usize = 4;

/// Returns the steps of each branch, in their recorded order. `touches` pairs a step's index with a range of addresses
/// that the step uses.
pub(super) fn partition(steps: usize, mut touches: Vec<(usize, Range<u64>)>) -> Vec<Vec<usize>> {
    // This is a union-find forest. A step's parent is an earlier step that must be in the same branch, or the step
    // itself.
    let mut parent: Vec<usize> = (0..steps).collect();
    touches.sort_by_key(|(_, range)| range.start);
    let mut previous = 0;
    let mut end = 0;
    for (step, range) in touches {
        if range.start < end {
            let [one, other] = [previous, step].map(|step| find_root(&mut parent, step));
            parent[one.max(other)] = one.min(other);
        }
        previous = step;
        end = end.max(range.end);
    }

    let mut branches = vec![Vec::new(); MAX_BRANCHES];
    let mut branch_of = Vec::with_capacity(steps);
    for step in 0..steps {
        let shortest = (0..MAX_BRANCHES).min_by_key(|&branch| branches[branch].len()).unwrap_or_default();
        branch_of.push(if parent[step] == step { shortest } else { branch_of[parent[step]] });
        branches[branch_of[step]].push(step);
    }
    branches.retain(|branch| !branch.is_empty());
    branches
}

fn find_root(parent: &mut [usize], mut step: usize) -> usize {
    while parent[step] != step {
        parent[step] = parent[parent[step]];
        step = parent[step];
    }
    step
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_spread_evenly() {
        let steps = 2 * MAX_BRANCHES;
        let branches = partition(steps, (0..steps).map(|step| (step, 8 * step as u64..8 * step as u64 + 8)).collect());
        assert_eq!(branches, (0..MAX_BRANCHES).map(|branch| [branch, branch + MAX_BRANCHES]).collect::<Vec<_>>());
    }

    #[test]
    fn steps_that_share_a_byte_share_a_branch_in_their_order() {
        let rng = &mut fastrand::Rng::with_seed(13);
        for _ in 0..2000 {
            let steps = rng.usize(1..20);
            let count = rng.usize(..30);
            let touch = |_| (rng.usize(..steps), (rng.u64(..200), rng.u64(1..20)));
            let touches: Vec<_> =
                (0..count).map(touch).map(|(step, (start, len))| (step, start..start + len)).collect();
            let branches = partition(steps, touches.clone());
            let branch_of = |step| branches.iter().position(|branch| branch.contains(step)).unwrap();
            assert!(branches.iter().all(|branch| branch.is_sorted()));
            let mut all = branches.concat();
            all.sort();
            assert!(all.into_iter().eq(0..steps));
            for (step, range) in &touches {
                let mut overlapping =
                    touches.iter().filter(|(_, other)| other.start < range.end && range.start < other.end);
                assert!(overlapping.all(|(other, _)| branch_of(other) == branch_of(step)), "{touches:?}");
            }
        }
    }
}
