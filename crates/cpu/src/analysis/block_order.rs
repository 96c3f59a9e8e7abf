//! Sorts a function's basic blocks into the order in which diverged lanes take their turns.
//!
//! The lanes that are furthest behind run first. So that they catch up with the others where their paths join, a block
//! comes after all its predecessors, and a loop's blocks come before its exits. The order affects only speed and when
//! lanes reconverge: any order would compute the right results.

use crate::ir::{BasicBlock, PauseReason, Terminator};

/// Loops that are nested deeper than this do not affect the order. Only a tangle of `goto`s has so many.
const MAX_LOOP_DEPTH: usize = 32;

/// A loop with more back edges than this gets a latch: one block at its end that all the back edges go through. Without
/// one, some lanes start the next iteration while others wait in the middle of the loop, and each block of the loop has
/// to test for those.
const MAX_BACK_EDGES: usize = 4;

/// Redirects jumps and branches past empty blocks.
fn shorten_jumps(blocks: &mut [BasicBlock]) {
    for index in 0..blocks.len() {
        let mut terminator = blocks[index].terminator.clone();
        if let Terminator::Pause(..) = terminator {
            continue;
        }
        for target in terminator.targets_mut() {
            // The number of steps is limited, because the empty blocks may form a loop.
            for _ in 0..8 {
                if let (Terminator::Jump(next), []) = (&blocks[*target].terminator, &blocks[*target].statements[..]) {
                    *target = *next;
                }
            }
        }
        blocks[index].terminator = match terminator {
            Terminator::Branch(_, [yes, no]) if yes == no => Terminator::Jump(yes),
            terminator => terminator,
        };
    }
}

/// The reachable blocks in reverse postorder. A branch's first target comes first, so that each case of a chain of
/// tests runs before the next test.
fn reverse_postorder(blocks: &[BasicBlock]) -> Vec<usize> {
    let mut order = Vec::new();
    let mut is_seen = vec![false; blocks.len()];
    // The blocks that are being visited, each with the number of its targets that have been tried.
    let mut path = vec![(0, 0)];
    is_seen[0] = true;
    while let Some((block, tried)) = path.pop() {
        let Some(&next) = blocks[block].terminator.targets().iter().rev().nth(tried) else {
            order.push(block);
            continue;
        };
        path.push((block, tried + 1));
        if !is_seen[next] {
            is_seen[next] = true;
            path.push((next, 0));
        }
    }
    order.reverse();
    order
}

/// Puts the blocks in `order` and renumbers their targets. Blocks that are not in `order` are dropped.
pub(super) fn rearrange(blocks: &mut Vec<BasicBlock>, order: &[usize]) {
    let mut new_indices = vec![usize::MAX; blocks.len()];
    for (new_index, &block) in order.iter().enumerate() {
        new_indices[block] = new_index;
    }
    let mut kept = Vec::from_iter(new_indices.iter().zip(blocks.drain(..)).filter(|(index, _)| **index != usize::MAX));
    kept.sort_by_key(|(index, _)| **index);
    blocks.extend(kept.into_iter().map(|(_, block)| block));
    for target in blocks.iter_mut().flat_map(|block| block.terminator.targets_mut()) {
        *target = new_indices[*target];
    }
}

/// For each block, the blocks that can go to it.
pub(super) fn predecessors(blocks: &[BasicBlock]) -> Vec<Vec<usize>> {
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        for &target in block.terminator.targets() {
            predecessors[target].push(index);
        }
    }
    predecessors
}

/// For each block, the headers of the loops around it, from the outermost, followed by its own index. The blocks must
/// be in reverse postorder.
fn loop_nests(blocks: &[BasicBlock]) -> Vec<Vec<usize>> {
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

/// For each loop header, whether the loop's lanes must reconverge at the end of each iteration.
///
/// They must if the loop has a pause that keeps a warp in lockstep, and lanes can take different paths through the
/// loop. Otherwise, lanes that skip the end of one iteration would seem to be behind the others once they begin the
/// next.
fn loops_to_converge(blocks: &[BasicBlock], calls_converge: bool) -> Vec<bool> {
    let nests = loop_nests(blocks);
    let mut needs_lockstep = vec![false; blocks.len()];
    let mut can_diverge = vec![false; blocks.len()];
    for (block, nest) in blocks.iter().zip(&nests) {
        let is_call = matches!(block.pause_reason(), Some(PauseReason::Call { .. }));
        for &head in nest {
            let targets_within = block.terminator.targets().iter().filter(|&&target| nests[target].contains(&head));
            needs_lockstep[head] |= block.converges() || is_call && calls_converge;
            can_diverge[head] |= is_call || targets_within.count() > 1;
        }
    }
    needs_lockstep.into_iter().zip(can_diverge).map(|(lockstep, diverges)| lockstep && diverges).collect()
}

/// Adds a latch to each loop that has too many back edges, or whose lanes must reconverge.
fn add_latches(blocks: &mut Vec<BasicBlock>, calls_converge: bool) {
    let must_converge = loops_to_converge(blocks, calls_converge);
    for (head, mut tails) in predecessors(blocks).into_iter().enumerate() {
        tails.retain(|&tail| tail >= head);
        if tails.is_empty() || tails.len() <= MAX_BACK_EDGES && !must_converge[head] {
            continue;
        }
        let latch = blocks.len();
        if must_converge[head] {
            blocks.push(BasicBlock::empty(Terminator::synthetic_pause(PauseReason::Converge, latch + 1)));
        }
        blocks.push(BasicBlock::empty(Terminator::Jump(head)));
        for tail in tails {
            for target in blocks[tail].terminator.targets_mut() {
                if *target == head {
                    *target = latch;
                }
            }
        }
    }
}

/// Sorts the blocks, and drops the unreachable ones. `calls_converge` says whether any function that they call may
/// pause to keep its warp in lockstep.
pub(crate) fn order_blocks(blocks: &mut Vec<BasicBlock>, calls_converge: bool) {
    shorten_jumps(blocks);
    rearrange(blocks, &reverse_postorder(blocks));
    add_latches(blocks, calls_converge);
    rearrange(blocks, &reverse_postorder(blocks));

    let nests = loop_nests(blocks);
    let mut order = Vec::from_iter(0..blocks.len());
    order.sort_by_key(|&block| &nests[block]);
    rearrange(blocks, &order);
}
