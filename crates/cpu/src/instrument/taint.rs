//! Finds the registers that may hold an unwritten value. Only those get a register for their taint.

use crate::ir::{Action, Collective, IrFunction, PauseReason, Statement};

/// Whether a pause is a warp collective that has a result.
pub fn exchanges_values(reason: &PauseReason) -> bool {
    matches!(reason, PauseReason::Collective(collective) if *collective != Collective::Sync)
}

/// Returns for each register whether it may hold an unwritten value. `is_source` says whether a statement may load one.
pub fn may_be_tainted(function: &IrFunction, is_source: impl Fn(&Statement) -> bool) -> Vec<bool> {
    // For each register, the registers that are computed from it.
    let mut dependents = vec![Vec::new(); function.is_wide.len()];
    let mut worklist = Vec::new();
    for block in &function.blocks {
        for statement in &block.statements {
            if matches!(statement.action, Action::Move | Action::Compute(_)) {
                statement.reads().for_each(|register| dependents[register].push(statement.results[0]));
            } else if is_source(statement) {
                worklist.extend(&statement.results);
            }
        }
        // The result of a collective, which is in the first mailbox, may come from any lane.
        if block.pause_reason().is_some_and(exchanges_values) {
            worklist.push(0);
        }
    }
    let mut is_tainted = vec![false; function.is_wide.len()];
    while let Some(register) = worklist.pop() {
        if !std::mem::replace(&mut is_tainted[register], true) {
            worklist.extend(&dependents[register]);
        }
    }
    is_tainted
}
