//! Works out where lanes can part, where they then wait for each other, and what that asks of each register.

use std::collections::{BTreeSet, HashMap};

use super::ir::{Exit, Function, MAILBOXES, Source, Stop};
use super::liveness::Liveness;
use super::reroute;
use super::shape::{Gang, Shape};

/// The most blocks at which lanes may wait while another runs. The code of each block tests them all.
const MAX_WAITING: usize = 32;

pub(crate) struct Flow {
    pub liveness: Liveness,
    /// Of each carried register.
    pub shapes: Vec<Shape>,
    /// For each block, the later ones at which other lanes may be waiting while it runs.
    pub waiting: Vec<BTreeSet<usize>>,
    /// The blocks at whose ends lanes may part.
    partings: BTreeSet<usize>,
    /// The blocks that were left out of some set in `waiting`, because it was full.
    left_out: BTreeSet<usize>,
}

/// Whether lanes that go to this block leave the code at once, by ending or by being rescheduled, and so never wait there.
pub(crate) fn is_departure(function: &Function, block: usize) -> bool {
    let block = &function.blocks[block];
    block.statements.is_empty() && matches!((&block.exit, block.stop()), (Exit::End, _) | (_, Some(Stop::Reschedule)))
}

/// Where lanes may be after a block whose own went to `targets`, and how many of those blocks could be the next to run.
pub(crate) fn candidates(
    function: &Function,
    waiting: &BTreeSet<usize>,
    targets: &[usize],
) -> (Vec<usize>, Option<usize>) {
    let mut all = waiting.clone();
    all.extend(targets.iter().filter(|&&target| !is_departure(function, target)));
    // Some lane is at one of the targets, unless they may all have left.
    let last = targets.iter().max().filter(|_| !targets.iter().any(|&target| is_departure(function, target)));
    let count = last.map(|last| all.range(..=last).count());
    (all.into_iter().collect(), count)
}

impl Flow {
    /// Analyses a function. If its lanes could wait at too many blocks at once, this changes it so that they do not.
    pub fn of(function: &mut Function, gang: Gang) -> Self {
        let mut flow = Self::analyse(function, gang);
        if !flow.left_out.is_empty() {
            let full_sets = flow.waiting.iter().filter(|waiting| waiting.len() == MAX_WAITING);
            reroute::through_ladder(function, &full_sets.flatten().chain(&flow.left_out).copied().collect());
            flow = Self::analyse(function, gang);
        }
        // A ladder does not help with branches that go back.
        while !flow.left_out.is_empty() {
            reroute::through_scheduler(function, &flow.left_out);
            flow = Self::analyse(function, gang);
        }
        flow
    }

    fn analyse(function: &Function, gang: Gang) -> Self {
        let liveness = Liveness::of(function);
        let mut shapes = vec![None; liveness.carried.len()];
        shapes[..MAILBOXES].fill(Some(Shape::Varying));
        let mut flow = Self {
            liveness,
            shapes: Vec::new(),
            waiting: vec![BTreeSet::new(); function.blocks.len()],
            partings: BTreeSet::new(),
            left_out: BTreeSet::new(),
        };
        let mut pending = BTreeSet::from_iter(0..function.blocks.len());
        while let Some(index) = pending.pop_first() {
            flow.learn(function, gang, index, &mut shapes, &mut pending);
        }
        Self { shapes: shapes.into_iter().map(|shape| shape.unwrap_or(Shape::Uniform)).collect(), ..flow }
    }

    /// Whether the lanes of a gang may leave some loop at different times.
    pub fn has_ragged_loop(&self, function: &Function) -> bool {
        let targets = |block: usize| function.blocks[block].exit.targets().iter();
        let is_ragged = |head: usize, tail: usize| {
            self.partings.range(head..=tail).any(|&block| targets(block).any(|&to| to > tail))
        };
        (0..function.blocks.len()).any(|tail| targets(tail).any(|&head| head <= tail && is_ragged(head, tail)))
    }

    /// Whether a block must leave a carried register as it is in the lanes that wait elsewhere.
    pub fn spares_others(&self, block: usize, place: usize) -> bool {
        self.waiting[block].iter().any(|&other| self.liveness.is_live(place, other))
    }

    /// Follows the shapes through one block, and adds to `pending` the blocks that this tells something new.
    fn learn(
        &mut self,
        function: &Function,
        gang: Gang,
        index: usize,
        shapes: &mut [Option<Shape>],
        pending: &mut BTreeSet<usize>,
    ) {
        let block = &function.blocks[index];
        let mut own = HashMap::new();
        for statement in &block.statements {
            let shape = |source: &Source| match *source {
                Source::Register(register) => {
                    own.get(&register).copied().or_else(|| shapes[self.liveness.places[register]?])
                }
                Source::Constant(_) => None,
            };
            let from = Vec::from_iter(statement.from.iter().map(|source| shape(source).unwrap_or(Shape::Uniform)));
            own.extend(statement.to.iter().map(|&register| (register, gang.shape(statement, &from))));
        }
        for &place in &self.liveness.written[index] {
            let shape = own[&self.liveness.carried[place]];
            let is_lost = shapes[place].is_some_and(|known| known != shape)
                || self.spares_others(index, place)
                || self.liveness.paused[place] && matches!(shape, Shape::Indexed { step: None, .. });
            let shape = Some(if is_lost { Shape::Varying } else { shape });
            if std::mem::replace(&mut shapes[place], shape) != shape {
                pending.extend(&self.liveness.readers[place]);
            }
        }

        let outcomes = match &block.exit {
            Exit::Branch(condition, targets) if own[condition] == Shape::Uniform => vec![&targets[..1], &targets[1..]],
            Exit::Branch(_, targets) => {
                self.partings.insert(index);
                vec![&targets[..]]
            }
            Exit::Jump(_) => vec![block.exit.targets()],
            Exit::Pause(..) | Exit::End => vec![&[][..]],
        };
        for targets in outcomes {
            let (mut all, count) = candidates(function, &self.waiting[index], targets);
            let last = count.map_or(usize::MAX, |count| all[count - 1]);
            all.retain(|block| !self.left_out.contains(block));
            for (place, &next) in all.iter().enumerate().take_while(|&(_, &next)| next <= last) {
                for &other in &all[place + 1..] {
                    let waiting = &mut self.waiting[next];
                    if waiting.len() == MAX_WAITING && !waiting.contains(&other) {
                        self.left_out.insert(other);
                    } else if waiting.insert(other) {
                        pending.insert(next);
                    }
                }
            }
        }
    }
}
