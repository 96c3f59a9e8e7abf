//! Reroutes the branches of a function whose lanes could wait at too many blocks at once, as in a long `switch` that
//! falls through.
//!
//! Each block's code tests every block at which lanes may be waiting, so such a function's code would otherwise grow
//! with the square of its size.

use std::collections::BTreeSet;

use super::block_order::rearrange;
use crate::ir::{
    Action, BasicBlock, IrFunction, Modifier, Op, Opcode, PauseReason, Source, Statement, Terminator, U32,
};
use crate::math;

/// Makes a rung of a ladder: a block that goes to `target` if the `selector` register holds that index, and otherwise
/// to `next_rung`.
fn rung(function: &mut IrFunction, selector: usize, target: usize, next_rung: usize) -> BasicBlock {
    let opcode = Opcode::new(Op::Setp, &[U32]).with(Modifier::Eq);
    let operation = math::operation(opcode, 2).expect("integers can be compared");
    let is_chosen = function.new_register(false);
    let sources = vec![Source::Register(selector), Source::Constant(target as u64)];
    let test = Statement { action: Action::Compute(operation), results: vec![is_chosen], sources, ptx_offset: 0 };
    BasicBlock { statements: vec![test], terminator: Terminator::Branch(is_chosen, [target, next_rung]) }
}

/// Sends forward branches to any of `targets` down a *ladder*: a chain of tests, with one test (a *rung*) before each
/// target.
///
/// Lanes store their target in a register and wait at the next rung. So they wait at only one block, and they still
/// reconverge.
pub(crate) fn through_ladder(function: &mut IrFunction, targets: &BTreeSet<usize>) {
    let targets = Vec::from_iter(targets.iter().copied());
    let selector = function.new_register(false);
    let first_rung = function.blocks.len();
    for (number, &target) in targets.iter().enumerate() {
        let is_last = number + 1 == targets.len();
        let block = if is_last {
            BasicBlock::empty(Terminator::Jump(target))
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
        let mut terminator = function.blocks[index].terminator.clone();
        for target in terminator.targets_mut() {
            if targets.binary_search(target).is_ok_and(|number| number > next_rung) {
                let sources = vec![Source::Constant(*target as u64)];
                let select = Statement { action: Action::Move, results: vec![selector], sources, ptx_offset: 0 };
                *target = function.blocks.len();
                order.push(*target);
                function.blocks.push(BasicBlock {
                    statements: vec![select],
                    terminator: Terminator::Jump(first_rung + next_rung),
                });
            }
        }
        function.blocks[index].terminator = terminator;
    }
    rearrange(&mut function.blocks, &order);
}

/// Sends the lanes that go to any of `targets` through the scheduler, so that they never wait there.
///
/// This works for any control flow, but lanes that take the detour at different times stop sharing their vectors.
pub(crate) fn through_scheduler(function: &mut IrFunction, targets: &BTreeSet<usize>) {
    let blocks = &mut function.blocks;
    let count = blocks.len();
    let mut detours = vec![None; count];
    let mut order = Vec::new();
    for (index, detour) in detours.iter_mut().enumerate() {
        if targets.contains(&index) {
            let pause = blocks.len();
            blocks.push(BasicBlock::empty(Terminator::synthetic_pause(PauseReason::Reschedule, pause + 1)));
            blocks.push(BasicBlock::empty(Terminator::Jump(index)));
            order.extend([pause, pause + 1]);
            *detour = Some(pause);
        }
        order.push(index);
    }
    for (index, block) in blocks[..count].iter_mut().enumerate() {
        // Lanes that fall through to the next block are the earliest, so they do not wait.
        if !matches!(block.terminator, Terminator::Jump(next) if next == index + 1) {
            for target in block.terminator.targets_mut() {
                *target = detours[*target].unwrap_or(*target);
            }
        }
    }
    rearrange(blocks, &order);
}
