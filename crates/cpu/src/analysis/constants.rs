//! Replaces registers that only ever hold one constant with that constant.
//!
//! nvcc passes the operands of a warp collective, and some constants of a loop, in such registers. As constants they
//! need not be saved at each pause, and the scheduler knows them without reading each lane's mailbox.

use crate::ir::{Action, IrFunction, MAILBOXES, Source, Terminator};

pub(crate) fn propagate_constants(function: &mut IrFunction) {
    let mut writes = vec![0usize; function.is_wide.len()];
    for statement in function.blocks.iter().flat_map(|block| &block.statements) {
        statement.results.iter().for_each(|&register| writes[register] += 1);
    }
    let mut constants = vec![None; writes.len()];
    for block in &mut function.blocks {
        for statement in &mut block.statements {
            // Only these know the size of each source without looking at its register.
            if !matches!(statement.action, Action::Move | Action::Compute(_)) {
                continue;
            }
            for source in &mut statement.sources {
                if let Source::Register(register) = *source {
                    *source = constants[register].map_or(*source, Source::Constant);
                }
            }
            if let (Action::Move, &[to], &[Source::Constant(bits)]) =
                (&statement.action, &statement.results[..], &statement.sources[..])
                && to >= MAILBOXES
                && writes[to] == 1
            {
                constants[to] = Some(if function.is_wide[to] { bits } else { bits & u64::from(u32::MAX) });
            }
        }
        if let Terminator::Pause(pause, _) = &mut block.terminator {
            block.statements.retain(|statement| match (&statement.results[..], &statement.sources[..]) {
                (&[mailbox @ ..MAILBOXES], &[Source::Constant(bits)]) => {
                    pause.operands[mailbox] = Some(bits as u32);
                    false
                }
                _ => true,
            });
        }
    }
}
