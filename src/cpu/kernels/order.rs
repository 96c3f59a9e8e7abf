//! Puts a function's blocks in the order in which lanes that have parted take their turns.
//!
//! The lanes that are furthest behind run first. So that they catch up with the others where the paths meet, a block
//! comes after all that lead to it, and a loop's blocks come before its exits. Any order would give right results.

use super::ir::{Block, Exit};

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
fn rearrange(blocks: &mut Vec<Block>, order: &[usize]) {
    let mut places = vec![usize::MAX; blocks.len()];
    order.iter().enumerate().for_each(|(place, &block)| places[block] = place);
    let mut placed = Vec::from_iter(places.iter().zip(blocks.drain(..)).filter(|(place, _)| **place != usize::MAX));
    placed.sort_by_key(|(place, _)| **place);
    blocks.extend(placed.into_iter().map(|(_, block)| block));
    blocks.iter_mut().flat_map(|block| block.exit.targets_mut()).for_each(|target| *target = places[*target]);
}

pub(super) fn arrange(blocks: &mut Vec<Block>) {
    shorten_jumps(blocks);
    rearrange(blocks, &reverse_postorder(blocks));

    let mut sources = vec![Vec::new(); blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        block.exit.targets().iter().for_each(|&target| sources[target].push(index));
    }
    // Each block is sorted by the heads of the loops around it, from the outermost, and then by its own number.
    let mut keys = vec![Vec::new(); blocks.len()];
    for head in 0..blocks.len() {
        keys[head].push(head);
        let mut within = Vec::from_iter(sources[head].iter().copied());
        while let Some(block) = within.pop() {
            if block > head && keys[block].last() != Some(&head) {
                keys[block].push(head);
                within.extend(&sources[block]);
            }
        }
    }
    let mut order = Vec::from_iter(0..blocks.len());
    order.sort_by_key(|&block| &keys[block]);
    rearrange(blocks, &order);
}
