//! Finds where the lanes of a gang can diverge, at which blocks they then wait, and the uniformity of each register.
//!
//! These depend on each other. A branch diverges if its condition is not uniform, and a register becomes varying if it
//! is written while waiting lanes still need its old value. So they are found together, by iterating to a fixed point.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::liveness::Liveness;
use super::reroute;
use super::uniformity::Uniformity;
use crate::gang::Gang;
use crate::ir::{Action, IrFunction, MAILBOXES, PauseReason, Source, Terminator};

/// The largest number of blocks at which lanes may wait while another block runs. Each block's code tests them all.
const MAX_WAITING: usize = 32;

/// The results of the analysis for one function and one shape of gang.
pub(crate) struct Divergence {
    pub liveness: Liveness,
    /// The uniformity of each carried register, by its id in `liveness`.
    pub uniformities: Vec<Uniformity>,
    /// For each block, the later blocks at which other lanes may be waiting while it runs.
    pub waiting: Vec<BTreeSet<usize>>,
    /// The blocks that end in a branch at which lanes may often diverge. One that only compares an affine value with a
    /// bound is left out, because few gangs straddle the bound.
    divergent_branches: BTreeSet<usize>,
    /// The blocks that were left out of some set in `waiting`, because it was full.
    overflowed: BTreeSet<usize>,
}

/// Whether lanes that go to this block leave the machine code at once, by exiting or by being rescheduled. Lanes never
/// wait at such a block.
pub(crate) fn leaves_code(function: &IrFunction, block: usize) -> bool {
    let block = &function.blocks[block];
    block.statements.is_empty()
        && matches!(
            (&block.terminator, block.pause_reason()),
            (Terminator::End, _) | (_, Some(PauseReason::Reschedule))
        )
}

/// Lists in order the blocks at which lanes may be pending, after a block has sent its lanes to `targets` while others
/// may wait at `waiting`.
///
/// The second result is a count `n` such that one of the first `n` of those blocks certainly has lanes. It is `None` if
/// all lanes may have left.
pub(crate) fn next_candidates(
    function: &IrFunction,
    waiting: &BTreeSet<usize>,
    targets: &[usize],
) -> (Vec<usize>, Option<usize>) {
    let mut all = waiting.clone();
    all.extend(targets.iter().filter(|&&target| !leaves_code(function, target)));
    // Some lane is at one of the targets, unless they may all have left.
    let last = targets.iter().max().filter(|_| !targets.iter().any(|&target| leaves_code(function, target)));
    let count = last.map(|last| all.range(..=last).count());
    (all.into_iter().collect(), count)
}

impl Divergence {
    /// Analyses a function. If its lanes could wait at too many blocks at once, this first reroutes its branches so
    /// that they cannot.
    pub fn of(function: &mut IrFunction, gang: Gang) -> Self {
        let mut divergence = Self::analyse(function, gang);
        if !divergence.overflowed.is_empty() {
            let full_sets = divergence.waiting.iter().filter(|waiting| waiting.len() == MAX_WAITING);
            reroute::through_ladder(function, &full_sets.flatten().chain(&divergence.overflowed).copied().collect());
            divergence = Self::analyse(function, gang);
        }
        // A ladder does not help with backward branches.
        while !divergence.overflowed.is_empty() {
            reroute::through_scheduler(function, &divergence.overflowed);
            divergence = Self::analyse(function, gang);
        }
        divergence
    }

    fn analyse(function: &IrFunction, gang: Gang) -> Self {
        let liveness = Liveness::of(function);
        let mut uniformities = vec![None; liveness.carried.len()];
        uniformities[..MAILBOXES].fill(Some(Uniformity::Varying));
        let mut divergence = Self {
            liveness,
            uniformities: Vec::new(),
            waiting: vec![BTreeSet::new(); function.blocks.len()],
            divergent_branches: BTreeSet::new(),
            overflowed: BTreeSet::new(),
        };
        let mut worklist = BTreeSet::from_iter(0..function.blocks.len());
        while let Some(index) = worklist.pop_first() {
            divergence.propagate(function, gang, index, &mut uniformities, &mut worklist);
        }
        divergence.uniformities = uniformities.into_iter().map(|known| known.unwrap_or(Uniformity::Uniform)).collect();
        divergence
    }

    /// Whether the lanes of a gang may often leave some loop in different iterations. A grid-stride loop does not
    /// count.
    pub fn has_divergent_loop(&self, function: &IrFunction) -> bool {
        let targets = |block: usize| function.blocks[block].terminator.targets().iter();
        let is_divergent = |head: usize, tail: usize| {
            self.divergent_branches.range(head..=tail).any(|&block| targets(block).any(|&to| to > tail))
        };
        (0..function.blocks.len()).any(|tail| targets(tail).any(|&head| head <= tail && is_divergent(head, tail)))
    }

    /// Whether the lanes of a gang may pause apart, and so become several strands that share their spill slots.
    pub fn may_split(&self, function: &IrFunction) -> bool {
        function.blocks.iter().zip(&self.waiting).any(|(block, waiting)| {
            let Terminator::Pause(pause, _) = &block.terminator else { return false };
            let resumes_together = match (&pause.reason, pause.operands) {
                (PauseReason::Barrier { .. }, [Some(_), Some(_), ..]) | (PauseReason::Collective(_), [Some(_), ..]) => {
                    true
                }
                (reason, _) => matches!(reason, PauseReason::Yield | PauseReason::Converge | PauseReason::ActiveMask),
            };
            !resumes_together || !waiting.is_empty()
        })
    }

    /// Whether a block's write to a carried register must preserve the old value in the lanes that wait at other
    /// blocks.
    pub fn must_blend(&self, block: usize, id: usize) -> bool {
        self.waiting[block].iter().any(|&other| self.liveness.is_live(id, other))
    }

    /// Propagates uniformity and waiting lanes through one block, and adds the blocks that this affects to `worklist`.
    fn propagate(
        &mut self,
        function: &IrFunction,
        gang: Gang,
        index: usize,
        uniformities: &mut [Option<Uniformity>],
        worklist: &mut BTreeSet<usize>,
    ) {
        let block = &function.blocks[index];
        // The uniformity of the registers that this block has written so far.
        let mut in_block = HashMap::new();
        // Those of them whose values have come from uniform and affine ones in one step.
        let mut from_affine = HashSet::new();
        for statement in &block.statements {
            let uniformity = |source: &Source| match *source {
                Source::Register(register) => {
                    in_block.get(&register).copied().or_else(|| uniformities[self.liveness.ids[register]?])
                }
                Source::Constant(_) => None,
            };
            let sources = Vec::from_iter(
                statement.sources.iter().map(|source| uniformity(source).unwrap_or(Uniformity::Uniform)),
            );
            let is_from_affine = match statement.action {
                Action::Move => statement.reads().all(|register| from_affine.contains(&register)),
                Action::Compute(_) => !sources.contains(&Uniformity::Varying),
                _ => false,
            };
            for &register in &statement.results {
                in_block.insert(register, Uniformity::of(statement, &sources, gang));
                if is_from_affine {
                    from_affine.insert(register);
                } else {
                    from_affine.remove(&register);
                }
            }
        }
        for &id in &self.liveness.written[index] {
            let uniformity = in_block[&self.liveness.carried[id]];
            // The scheduler saves only scalars for a paused strand, so an index in vectors cannot keep its form across
            // a pause.
            let is_lost = uniformities[id].is_some_and(|known| known != uniformity)
                || self.must_blend(index, id)
                || self.liveness.paused[id] && matches!(uniformity, Uniformity::Indexed { step: None, .. });
            let uniformity = Some(if is_lost { Uniformity::Varying } else { uniformity });
            if std::mem::replace(&mut uniformities[id], uniformity) != uniformity {
                worklist.extend(&self.liveness.readers[id]);
            }
        }

        // Each outcome is a set of targets that the lanes may go to at the same time.
        let outcomes = match &block.terminator {
            Terminator::Branch(condition, targets) if in_block[condition] == Uniformity::Uniform => {
                vec![&targets[..1], &targets[1..]]
            }
            Terminator::Branch(condition, targets) => {
                if !from_affine.contains(condition) {
                    self.divergent_branches.insert(index);
                }
                vec![&targets[..]]
            }
            Terminator::Jump(_) => vec![block.terminator.targets()],
            Terminator::Pause(..) | Terminator::End => vec![&[][..]],
        };
        // Any candidate up to `last` may run next, and lanes may then be waiting at all the later ones.
        for targets in outcomes {
            let (mut all, count) = next_candidates(function, &self.waiting[index], targets);
            let last = count.map_or(usize::MAX, |count| all[count - 1]);
            all.retain(|block| !self.overflowed.contains(block));
            for (position, &next) in all.iter().enumerate().take_while(|&(_, &next)| next <= last) {
                for &other in &all[position + 1..] {
                    let waiting = &mut self.waiting[next];
                    if waiting.len() == MAX_WAITING && !waiting.contains(&other) {
                        self.overflowed.insert(other);
                    } else if waiting.insert(other) {
                        worklist.insert(next);
                    }
                }
            }
        }
    }
}
