//! Deals a recording's steps into lanes that share no memory, and so can run side by side.

use std::ops::Range;

/// Each lane costs a replay some time on the host, and a few already hide the gap between one small kernel and the next.
const LANES: usize = 4;

/// Gives the steps of each lane, in their order. `touches` pairs a step's number with addresses that it uses.
pub(super) fn deal(steps: usize, mut touches: Vec<(usize, Range<u64>)>) -> Vec<Vec<usize>> {
    // Each step leads to an earlier one that it must share a lane with, or to itself.
    let mut earlier: Vec<usize> = (0..steps).collect();
    let first_of = |earlier: &mut [usize], mut step: usize| {
        while earlier[step] != step {
            earlier[step] = earlier[earlier[step]];
            step = earlier[step];
        }
        step
    };
    touches.sort_by_key(|(_, range)| range.start);
    let (mut previous, mut end) = (0, 0);
    for (step, range) in touches {
        if range.start < end {
            let [one, other] = [previous, step].map(|step| first_of(&mut earlier, step));
            earlier[one.max(other)] = one.min(other);
        }
        (previous, end) = (step, end.max(range.end));
    }

    let (mut lanes, mut lane_of) = (vec![Vec::new(); LANES], Vec::with_capacity(steps));
    for step in 0..steps {
        let shortest = (0..LANES).min_by_key(|&lane| lanes[lane].len()).unwrap_or_default();
        lane_of.push(if earlier[step] == step { shortest } else { lane_of[earlier[step]] });
        lanes[lane_of[step]].push(step);
    }
    lanes.retain(|lane| !lane.is_empty());
    lanes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_spread_evenly() {
        let lanes = deal(2 * LANES, (0..2 * LANES).map(|step| (step, 8 * step as u64..8 * step as u64 + 8)).collect());
        assert_eq!(lanes, (0..LANES).map(|lane| [lane, lane + LANES]).collect::<Vec<_>>());
    }

    #[test]
    fn steps_that_share_a_byte_share_a_lane_in_their_order() {
        let rng = &mut fastrand::Rng::with_seed(13);
        for _ in 0..2000 {
            let (steps, count) = (rng.usize(1..20), rng.usize(..30));
            let touch = |_| (rng.usize(..steps), (rng.u64(..200), rng.u64(1..20)));
            let touches: Vec<_> =
                (0..count).map(touch).map(|(step, (start, len))| (step, start..start + len)).collect();
            let lanes = deal(steps, touches.clone());
            let lane_of = |step| lanes.iter().position(|lane| lane.contains(step)).unwrap();
            assert!(lanes.iter().all(|lane| lane.is_sorted()));
            let mut all = lanes.concat();
            all.sort();
            assert!(all.into_iter().eq(0..steps));
            for (step, range) in &touches {
                let mut meeting =
                    touches.iter().filter(|(_, other)| other.start < range.end && range.start < other.end);
                assert!(meeting.all(|(other, _)| lane_of(other) == lane_of(step)), "{touches:?}");
            }
        }
    }
}
