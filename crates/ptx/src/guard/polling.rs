//! Finds the loops that might never end once a guard has stopped a thread.
//!
//! A stopped thread does not release its locks or write its results. So a loop whose end depends on memory, or on other
//! threads, must look now and then whether a guard has failed. A loop that only counts needs no such poll.

use std::collections::HashSet;

use super::allowed::Kind;
use super::expressions::{Expressions, Op};
use super::graph::{Graph, Loop};
use super::ir::Body;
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

/// Returns the headers of the loops that must poll.
pub(super) fn polling_loops(body: &Body, graph: &Graph, expressions: &Expressions) -> HashSet<usize> {
    let (loops, others): (Vec<_>, Vec<_>) =
        graph.order.iter().filter_map(|&block| graph.loop_at(block)).partition(|it| it.is_natural);
    let mut polling: HashSet<usize> = others.iter().map(|it| it.header).collect();
    let loops = Vec::from_iter(loops.iter().map(|it| (it, blocks_of(graph, it))));

    let depends_on_data = expressions.dependents(|node| match expressions.nodes[node].op {
        Op::Load { space, .. } => !matches!(space, Space::Parameter | Space::Constant),
        ref op => matches!(op, Op::Exchange(_)),
    });
    // A phi in a loop can carry a branch's outcome, as the flag that ends a lock's loop does. One that merely starts
    // each iteration cannot.
    let mut merges_in_loop: HashSet<usize> = loops.iter().flat_map(|(_, blocks)| blocks).copied().collect();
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
