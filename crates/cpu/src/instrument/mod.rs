//! Rewrites a kernel's IR for a checked build, so that the sanitizer sees what it does.
//!
//! Each access that could race or read unwritten memory becomes a [`Watch`] statement, and so does each fence. Each
//! computation on a value that may be unwritten is followed by one on its taint. Loads from an argument that is
//! read-only are left alone, and run as fast as in a release build.

mod hazards;
mod local_arrays;
mod taint;

use std::collections::HashMap;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::ir::{
    Action, Effect, IrFunction, Op, Opcode, PATTERN_BITS, Pause, SITE_BITS, Site, Source, Statement, Terminator, U32,
    Use, Watch, WatchedAccess,
};
use crate::math;
use crate::sanitizer::BitwiseOp;
use hazards::Hazard;
pub(crate) use hazards::Hazards;
use taint::{exchanges_values, may_be_tainted};

/// The taint of a sound value.
const SOUND: Source = Source::Constant(0);

/// Instruments a function, and adds its watched accesses to `sites`.
pub(crate) fn instrument(function: &mut IrFunction, hazards: &Hazards, sites: &mut Vec<Site>) -> Result<()> {
    let may_load_unwritten =
        |statement: &Statement| matches!(hazards.watched(statement), Some((_, Hazard::RacesAndUnwritten)));
    let is_tainted = may_be_tainted(function, may_load_unwritten);
    let local_arrays = local_arrays::arrays_by_register(function);
    let taints = is_tainted.into_iter().map(|is_tainted| is_tainted.then(|| function.new_register(false))).collect();
    let mut blocks = std::mem::take(&mut function.blocks);
    let mut rewriter =
        Rewriter { function, hazards, sites, taints, local_arrays, statements: Vec::new(), ptx_offset: 0 };

    // For each basic block that follows a pause, whether that pause gives it a value from other lanes.
    let mut receives = vec![None; blocks.len()];
    for block in &blocks {
        if let Terminator::Pause(pause, next) = &block.terminator {
            receives[*next] = Some(exchanges_values(&pause.reason));
        }
    }
    for (block, receives) in blocks.iter_mut().zip(receives) {
        // A block with no statements needs no taints, and stays empty so that the analyses can skip it.
        if let Some(receives) = receives.filter(|_| !block.statements.is_empty()) {
            rewriter.resume(receives);
        }
        std::mem::take(&mut block.statements).into_iter().for_each(|statement| rewriter.statement(statement));
        match &block.terminator {
            Terminator::Branch(condition, _) => rewriter.check(Source::Register(*condition), Use::Branch),
            Terminator::Pause(pause, _) => rewriter.pause(pause),
            Terminator::Jump(_) | Terminator::End => {}
        }
        block.statements = std::mem::take(&mut rewriter.statements);
    }
    function.blocks = blocks;
    if sites.len() > 1 << SITE_BITS {
        return Err(Error::TooLargeToCheck("more than 4,194,304 instructions that access memory"));
    }
    Ok(())
}

/// Builds the new statements of one basic block at a time.
struct Rewriter<'a> {
    function: &'a mut IrFunction,
    hazards: &'a Hazards,
    sites: &'a mut Vec<Site>,
    /// For each of the function's original registers, the register of its taint if it needs one.
    taints: Vec<Option<usize>>,
    /// The bytes in the frame of the local array that a register points into, where that is known.
    local_arrays: HashMap<usize, Range<usize>>,
    statements: Vec<Statement>,
    /// The offset of the instruction that is being rewritten.
    ptx_offset: usize,
}

impl Rewriter<'_> {
    fn taint(&self, source: Source) -> Source {
        match source {
            Source::Register(register) => self.taints[register].map_or(SOUND, Source::Register),
            Source::Constant(_) => SOUND,
        }
    }

    fn push(&mut self, action: Action, results: Vec<usize>, sources: Vec<Source>) {
        self.statements.push(Statement { action, results, sources, ptx_offset: self.ptx_offset });
    }

    /// Appends a statement whose one result is a taint.
    fn result(&mut self, action: Action, sources: Vec<Source>) -> Source {
        let result = self.function.new_register(false);
        self.push(action, vec![result], sources);
        Source::Register(result)
    }

    fn compute(&mut self, op: Op, sources: Vec<Source>) -> Source {
        let operation = math::operation(Opcode::new(op, &[U32]), sources.len()).expect("the opcode is supported");
        self.result(Action::Compute(operation), sources)
    }

    fn set_taint(&mut self, register: usize, taint: Source) {
        if let Some(target) = self.taints[register] {
            self.push(Action::Move, vec![target], vec![taint]);
        }
    }

    /// Reports an unwritten value in `source`.
    fn check(&mut self, source: Source, purpose: Use) {
        let taint = self.taint(source);
        if taint != SOUND {
            self.push(Action::Watch(Watch::Use(purpose)), Vec::new(), vec![taint]);
        }
    }

    fn statement(&mut self, statement: Statement) {
        self.ptx_offset = statement.ptx_offset;
        if let Some((site, _)) = self.hazards.watched(&statement) {
            return self.access(statement, site);
        }
        // The taint is found first, because the statement may overwrite one of its sources.
        let taint = match statement.action {
            Action::Effect(Effect::Fence(order)) => {
                return self.push(Action::Watch(Watch::Fence(order)), Vec::new(), Vec::new());
            }
            Action::Move => self.taint(statement.sources[0]),
            Action::Compute(_) => self.taint_of_computation(&statement),
            _ => {
                let purpose = if let Action::Effect(_) = statement.action { Use::Operand } else { Use::Address };
                statement.sources.iter().for_each(|&source| self.check(source, purpose));
                SOUND
            }
        };
        statement.results.iter().for_each(|&result| self.set_taint(result, taint));
        self.statements.push(statement);
    }

    fn taint_of_computation(&mut self, statement: &Statement) -> Source {
        let taints = Vec::from_iter(statement.sources.iter().map(|&source| self.taint(source)));
        let Action::Compute(operation) = &statement.action else { unreachable!("the statement is a computation") };
        if taints.iter().all(|&taint| taint == SOUND) {
            SOUND
        } else if BitwiseOp::of(operation).is_some() {
            self.result(Action::Watch(Watch::Propagate(operation.clone())), [&statement.sources[..], &taints].concat())
        } else if operation.opcode.name == Op::Not {
            taints[0]
        } else if operation.opcode.name == Op::Selp {
            let chosen = self.compute(Op::Selp, vec![taints[0], taints[1], statement.sources[2]]);
            let of_condition = self.computed_from(&taints[2..]);
            self.greatest(&[chosen, of_condition])
        } else {
            self.computed_from(&taints)
        }
    }

    /// Returns one of the taints that is not 0, if there is any.
    fn greatest(&mut self, taints: &[Source]) -> Source {
        let possible = taints.iter().copied().filter(|&taint| taint != SOUND);
        possible.reduce(|a, b| self.compute(Op::Max, vec![a, b])).unwrap_or(SOUND)
    }

    /// Returns the taint of a value that depends on every bit of values with these taints.
    fn computed_from(&mut self, taints: &[Source]) -> Source {
        match self.greatest(taints) {
            SOUND => SOUND,
            taint => self.compute(Op::And, vec![taint, Source::Constant((u32::MAX << PATTERN_BITS).into())]),
        }
    }

    fn access(&mut self, Statement { action, mut results, mut sources, .. }: Statement, site: Site) {
        // The sources start with those that say where the access is, and go on with the values to store.
        let place = match action {
            Action::Image(_) => 4,
            Action::Effect(Effect::LoadPrefix(_) | Effect::Mbarrier(..)) => 2,
            _ => 1,
        };
        sources[..place].iter().for_each(|&source| self.check(source, Use::Address));
        let watched = WatchedAccess {
            action: Box::new(action),
            site: self.sites.len() as u32,
            sources: sources.len(),
            results: results.len(),
            local_array: match sources[0] {
                Source::Register(address) => self.local_arrays.get(&address).cloned(),
                Source::Constant(_) => None,
            },
        };
        self.sites.push(site);
        let taints = Vec::from_iter(sources[place..].iter().map(|&source| self.taint(source)));
        if taints.iter().any(|&taint| taint != SOUND) {
            sources.extend(taints);
        }
        // The decoder gives each result of an access a new register, so all of them have a taint or none has.
        results.extend(Vec::from_iter(results.iter().filter_map(|&result| self.taints[result])));
        self.push(Action::Watch(Watch::Memory(watched)), results, sources);
    }

    fn pause(&mut self, pause: &Pause) {
        self.ptx_offset = pause.ptx_offset;
        for mailbox in (0..pause.operands.len()).filter(|&mailbox| pause.operands[mailbox].is_none()) {
            let operand = Source::Register(mailbox);
            if mailbox != 1 || !exchanges_values(&pause.reason) {
                self.check(operand, Use::Operand);
            } else if self.taint(operand) != SOUND {
                self.push(Action::Watch(Watch::Offer), Vec::new(), vec![self.taint(operand)]);
            }
        }
    }

    /// Sets the taints of the two mailboxes in which a pause leaves its results.
    fn resume(&mut self, receives: bool) {
        let taint = if receives { self.result(Action::Watch(Watch::Receive), Vec::new()) } else { SOUND };
        self.set_taint(0, taint);
        self.set_taint(1, SOUND);
    }
}
