//! Changes a function whose lanes could wait at too many blocks at once, as in a long `switch` that falls through.
//!
//! Each block's code tests every block at which lanes may be waiting, so such a function's code would grow with the square
//! of its size.

use std::collections::BTreeSet;

use super::ir::{Action, Block, Exit, Function, Source, Statement, Stop};
use super::math::Operation;
use super::opcode::Opcode;
use super::order::rearrange;

/// A rung of a ladder. It goes to `target` if the selector has the target's number, and otherwise on to `next_rung`.
fn rung(function: &mut Function, selector: usize, target: usize, next_rung: usize) -> Block<'static> {
    let opcode = Opcode::new("setp.eq.u32");
    let operation = Operation::find(&opcode, 2).expect("integers can be compared");
    let is_chosen = function.new_register(false);
    let from = vec![Source::Register(selector), Source::Constant(target as u64)];
    let test = Statement { action: Action::Compute(opcode, operation), to: vec![is_chosen], from, place: 0 };
    Block { statements: vec![test], exit: Exit::Branch(is_chosen, [target, next_rung]) }
}

/// Sends forward branches to any of `targets` down a ladder, which has a rung before each target.
///
/// Lanes note their target in a register and wait at the next rung, so they wait at only one, and they still reconverge.
pub(crate) fn through_ladder(function: &mut Function, targets: &BTreeSet<usize>) {
    let targets = Vec::from_iter(targets.iter().copied());
    let selector = function.new_register(false);
    let first_rung = function.blocks.len();
    for (number, &target) in targets.iter().enumerate() {
        let is_last = number + 1 == targets.len();
        let block = if is_last {
            Block::empty(Exit::Jump(target))
        } else {
            rung(function, selector, target, first_rung + number + 1)
        };
        function.blocks.push(block);
    }

    let mut order = Vec::new();
    for index in 0..first_rung {
        order.extend(targets.binary_search(&index).map(|number| first_rung + number));
        order.push(index);
        let next_rung = targets.partition_point(|&target| target <= index);
        let mut exit = function.blocks[index].exit.clone();
        for target in exit.targets_mut() {
            if targets.binary_search(target).is_ok_and(|number| number > next_rung) {
                let from = vec![Source::Constant(*target as u64)];
                let select = Statement { action: Action::Move, to: vec![selector], from, place: 0 };
                *target = function.blocks.len();
                order.push(*target);
                function.blocks.push(Block { statements: vec![select], exit: Exit::Jump(first_rung + next_rung) });
            }
        }
        function.blocks[index].exit = exit;
    }
    rearrange(&mut function.blocks, &order);
}

/// Sends the lanes that go to any of `targets` through the scheduler, so that they never wait there.
///
/// It works for any tangle of branches, but lanes that take it at different times no longer share their vectors.
pub(crate) fn through_scheduler(function: &mut Function, targets: &BTreeSet<usize>) {
    let blocks = &mut function.blocks;
    let count = blocks.len();
    let mut detours = vec![None; count];
    let mut order = Vec::new();
    for (index, detour) in detours.iter_mut().enumerate() {
        if targets.contains(&index) {
            let pause = blocks.len();
            blocks.push(Block::empty(Exit::added_pause(Stop::Reschedule, pause + 1)));
            blocks.push(Block::empty(Exit::Jump(index)));
            order.extend([pause, pause + 1]);
            *detour = Some(pause);
        }
        order.push(index);
    }
    for (index, block) in blocks[..count].iter_mut().enumerate() {
        // Lanes that fall through to the next block are the earliest, so they do not wait.
        if !matches!(block.exit, Exit::Jump(next) if next == index + 1) {
            block.exit.targets_mut().iter_mut().for_each(|target| *target = detours[*target].unwrap_or(*target));
        }
    }
    rearrange(blocks, &order);
}
