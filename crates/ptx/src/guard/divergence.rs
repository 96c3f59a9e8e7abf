//! Estimates where ptxas knows that all the lanes of a warp run together. Only speed depends on this.
//!
//! ptxas uses a warp's uniform registers in such code, and so needs fewer registers for each thread. A branch that only
//! some lanes take ends that, even if none ever does. So there a failed check takes the whole warp with it, by a vote.
//! Elsewhere the vote would cost time and gain nothing.

use super::Analysed;
use super::expressions::Op;
use super::ir::{Body, Terminator};
use crate::Space;

/// Whether a basic block does nothing but exit. ptxas makes a branch to it a predicated exit, which keeps the rest of
/// the warp together.
fn only_exits(body: &Body, mut block: usize) -> bool {
    for _ in 0..4 {
        match body.blocks[block].terminator {
            _ if !body.blocks[block].instructions.is_empty() => return false,
            Terminator::Jump(next) => block = next,
            ref terminator => return matches!(terminator, Terminator::Exit),
        }
    }
    false
}

/// For each basic block, whether it can be reached through a branch on which the lanes of a warp may disagree.
pub(super) fn may_have_diverged(Analysed { body, graph, expressions }: &Analysed) -> Vec<bool> {
    let is_per_lane = expressions.dependents(|node| match expressions.nodes[node].op {
        Op::Special { is_per_lane, .. } => is_per_lane,
        Op::Load { space, .. } => !matches!(space, Space::Parameter | Space::Constant),
        ref op => matches!(op, Op::Exchange(_)),
    });
    let diverges = |terminator: &&Terminator| {
        let continuing = terminator.targets().iter().filter(|&&target| !only_exits(body, target));
        terminator.condition().is_some_and(|condition| is_per_lane[condition]) && continuing.count() > 1
    };
    let terminators = graph.order.iter().map(|&block| &body.blocks[block].terminator);
    let mut pending = Vec::from_iter(terminators.filter(diverges).flat_map(Terminator::targets).copied());
    let mut has_diverged = vec![false; body.blocks.len()];
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut has_diverged[block], true) {
            pending.extend(body.blocks[block].terminator.targets());
        }
    }
    has_diverged
}
