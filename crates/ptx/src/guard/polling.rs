//! Finds the loops that might never end once a guard has stopped a thread.
//!
//! A stopped thread does not release its locks or write its results. So a loop whose end depends on what other threads
//! do must look now and then whether a guard has failed. A loop that only counts needs no such poll, and nor does one
//! that follows data which the launch cannot change.

use std::collections::HashSet;

use super::Analysed;
use super::allowed::{ImageUse, Kind};
use super::expressions::Op;
use super::graph::{Graph, Loop};
use super::ir::{Operand, ValueId};
use crate::Space;

/// The blocks of a natural loop.
fn blocks_of(graph: &Graph, Loop { header, latches, .. }: &Loop) -> HashSet<usize> {
    let mut blocks = HashSet::from([*header]);
    let mut pending = latches.clone();
    while let Some(block) = pending.pop() {
        if blocks.insert(block) {
            pending.extend(&graph.predecessors[block]);
        }
    }
    blocks
}

/// Returns the results of the instructions through which a thread may learn what other threads have done, or have left
/// undone. `in_loops` has the basic blocks that are in loops.
fn received_values(
    kernel: &Analysed,
    in_loops: &HashSet<usize>,
    is_steady: impl Fn(ValueId) -> bool,
) -> HashSet<ValueId> {
    // A stopped thread counts as having arrived at these, so the others go on to read what it never wrote.
    let has_barriers = kernel.instructions().any(|it| matches!(it.kind, Kind::Barrier | Kind::Collective { .. }));
    let (mut received, mut local) = (HashSet::new(), Vec::new());
    for &block in &kernel.graph.order {
        for instruction in &kernel.body.blocks[block].instructions {
            let is_received = match (instruction.kind, instruction.sources.first()) {
                (Kind::Memory(memory), Some(&Operand::Address(address, _))) => match memory.space {
                    Space::Parameter | Space::Constant => false,
                    Space::Global | Space::Generic if is_steady(address) => false,
                    Space::Global if !memory.is_ordered => has_barriers || in_loops.contains(&block),
                    Space::Local => {
                        instruction.for_each_result(|value| local.push(value));
                        false
                    }
                    _ => true,
                },
                (Kind::Image(image), _) => matches!(image, ImageUse::Surface { .. }),
                (kind, _) => matches!(kind, Kind::Barrier | Kind::Collective { .. }),
            };
            if is_received {
                instruction.for_each_result(|value| _ = received.insert(value));
            }
        }
    }
    // A thread may have saved any value that it received in its local memory.
    if !received.is_empty() {
        received.extend(local);
    }
    received
}

/// Returns the headers of the loops that must poll. `is_steady` says whether the launch cannot write the memory at an
/// address.
pub(super) fn polling_loops(kernel: &Analysed, is_steady: impl Fn(ValueId) -> bool) -> HashSet<usize> {
    let Analysed { body, graph, expressions } = kernel;
    let (loops, others): (Vec<_>, Vec<_>) =
        graph.order.iter().filter_map(|&block| graph.loop_at(block)).partition(|it| it.is_natural);
    let mut polling: HashSet<usize> = others.iter().map(|it| it.header).collect();
    let loops = Vec::from_iter(loops.iter().map(|it| (it, blocks_of(graph, it))));

    let in_loops: HashSet<usize> = loops.iter().flat_map(|(_, blocks)| blocks).copied().collect();
    let received = received_values(kernel, &in_loops, is_steady);
    let depends_on_data = expressions.dependents(|node| received.contains(&node));
    // A phi in a loop can carry a branch's outcome, as the flag that ends a lock's loop does. One that merely starts
    // each iteration cannot.
    let mut merges_in_loop = in_loops;
    for (it, _) in loops.iter().filter(|(it, _)| it.latches.len() == 1) {
        merges_in_loop.remove(&it.header);
    }
    let depends_on_branch = expressions.dependents(|node| {
        let node = &expressions.nodes[node];
        matches!(node.op, Op::Phi(_)) && merges_in_loop.contains(&node.block)
    });

    let fails = |block: usize| {
        let last = body.blocks[block].instructions.last();
        last.is_some_and(|it| matches!(it.kind, Kind::Trap | Kind::Assert | Kind::BadIndex))
    };
    for (it, blocks) in &loops {
        let mut branches_on_data = false;
        let mut exit_may_change = false;
        for terminator in blocks.iter().map(|&block| &body.blocks[block].terminator) {
            let Some(condition) = terminator.condition() else { continue };
            let exits = terminator.targets().iter().any(|&target| !blocks.contains(&target) && !fails(target));
            branches_on_data |= depends_on_data[condition];
            exit_may_change |= exits && (depends_on_data[condition] || depends_on_branch[condition]);
        }
        if branches_on_data && exit_may_change {
            polling.insert(it.header);
        }
    }
    polling
}
