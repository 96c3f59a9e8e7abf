//! Puts a function's blocks in the order in which lanes that have parted take their turns.
//!
//! The lanes that are furthest behind run first. So that they catch up with the others where the paths meet, a block
//! comes after all that lead to it, and a loop's blocks come before its exits. Any order would give right results.

use super::ir::{Block, Exit, Stop};

/// Loops that are nested deeper than this do not affect the order. Only a tangle of `goto`s has so many.
const MAX_LOOP_DEPTH: usize = 32;

/// A loop with more back edges than this is given a latch: one block at its end that they all lead to. Without one, lanes
/// go round again while others wait in the middle of the loop, and each of its blocks has to look for those.
const MAX_BACK_EDGES: usize = 4;

/// Skips blocks that do nothing.
fn shorten_jumps(blocks: &mut [Block]) {
    for index in 0..blocks.len() {
        let mut exit = blocks[index].exit.clone();
        if let Exit::Pause(..) = exit {
            continue;
        }
        for target in exit.targets_mut() {
            // An empty loop never ends.
            for _ in 0..8 {
                if let (Exit::Jump(next), []) = (&blocks[*target].exit, &blocks[*target].statements[..]) {
                    *target = *next;
                }
            }
        }
        blocks[index].exit = match exit {
            Exit::Branch(_, [yes, no]) if yes == no => Exit::Jump(yes),
            exit => exit,
        };
    }
}

/// A branch's first target comes first, so that each case of a chain of tests runs before the next test.
fn reverse_postorder(blocks: &[Block]) -> Vec<usize> {
    let (mut order, mut is_seen, mut path) = (Vec::new(), vec![false; blocks.len()], vec![(0, 0)]);
    is_seen[0] = true;
    while let Some((block, tried)) = path.pop() {
        let Some(&next) = blocks[block].exit.targets().iter().rev().nth(tried) else {
            order.push(block);
            continue;
        };
        path.push((block, tried + 1));
        path.extend((!std::mem::replace(&mut is_seen[next], true)).then_some((next, 0)));
    }
    order.reverse();
    order
}

/// Drops the blocks that are not in `order`.
pub(crate) fn rearrange(blocks: &mut Vec<Block>, order: &[usize]) {
    let mut places = vec![usize::MAX; blocks.len()];
    order.iter().enumerate().for_each(|(place, &block)| places[block] = place);
    let mut placed = Vec::from_iter(places.iter().zip(blocks.drain(..)).filter(|(place, _)| **place != usize::MAX));
    placed.sort_by_key(|(place, _)| **place);
    blocks.extend(placed.into_iter().map(|(_, block)| block));
    blocks.iter_mut().flat_map(|block| block.exit.targets_mut()).for_each(|target| *target = places[*target]);
}

/// For each block, those that lead to it.
pub(crate) fn predecessors(blocks: &[Block]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        block.exit.targets().iter().for_each(|&target| predecessors[target].push(index));
    }
    predecessors
}

/// For each block, the heads of the loops around it, from the outermost, and then its own number. The blocks are in reverse
/// postorder.
fn loop_nests(blocks: &[Block]) -> Vec<Vec<usize>> {
    let predecessors = predecessors(blocks);
    let mut nests = vec![Vec::new(); blocks.len()];
    for head in 0..blocks.len() {
        nests[head].push(head);
        let mut within = predecessors[head].clone();
        while let Some(block) = within.pop() {
            if block > head && nests[block].last() != Some(&head) && nests[block].len() < MAX_LOOP_DEPTH {
                nests[block].push(head);
                within.extend(&predecessors[block]);
            }
        }
    }
    nests
}

/// For the head of each loop, whether its lanes must reconverge at the end of each iteration.
///
/// They must if they keep in step, and can take different paths through the loop. Otherwise those that skip the end of one
/// iteration would seem to be behind the others once they begin the next.
fn loops_to_converge(blocks: &[Block], calls_converge: bool) -> Vec<bool> {
    let nests = loop_nests(blocks);
    let mut has_steps = vec![false; blocks.len()];
    let mut has_paths = vec![false; blocks.len()];
    for (block, nest) in blocks.iter().zip(&nests) {
        let is_call = matches!(block.stop(), Some(Stop::Call { .. }));
        for &head in nest {
            let targets_within = block.exit.targets().iter().filter(|&&target| nests[target].contains(&head));
            has_steps[head] |= block.converges() || is_call && calls_converge;
            has_paths[head] |= is_call || targets_within.count() > 1;
        }
    }
    has_steps.into_iter().zip(has_paths).map(|(has_steps, has_paths)| has_steps && has_paths).collect()
}

/// Gives a latch to each loop that needs one.
fn add_latches(blocks: &mut Vec<Block>, calls_converge: bool) {
    let must_converge = loops_to_converge(blocks, calls_converge);
    for (head, mut tails) in predecessors(blocks).into_iter().enumerate() {
        tails.retain(|&tail| tail >= head);
        if tails.is_empty() || tails.len() <= MAX_BACK_EDGES && !must_converge[head] {
            continue;
        }
        let latch = blocks.len();
        if must_converge[head] {
            blocks.push(Block::empty(Exit::added_pause(Stop::Converge, latch + 1)));
        }
        blocks.push(Block::empty(Exit::Jump(head)));
        for tail in tails {
            blocks[tail].exit.targets_mut().iter_mut().filter(|target| **target == head).for_each(|it| *it = latch);
        }
    }
}

/// `calls_converge` says whether a function that these blocks call may keep its lanes in step.
pub(crate) fn arrange(blocks: &mut Vec<Block>, calls_converge: bool) {
    shorten_jumps(blocks);
    rearrange(blocks, &reverse_postorder(blocks));
    add_latches(blocks, calls_converge);
    rearrange(blocks, &reverse_postorder(blocks));

    let nests = loop_nests(blocks);
    let mut order = Vec::from_iter(0..blocks.len());
    order.sort_by_key(|&block| &nests[block]);
    rearrange(blocks, &order);
}
