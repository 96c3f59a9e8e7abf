//! Works out where lanes can part, where they then wait for each other, and what that asks of each register.

use std::collections::{BTreeSet, HashMap};

use fixedbitset::FixedBitSet;

use super::ir::{Exit, Function, MAILBOXES, Source};
use super::shape::{Gang, Shape};

/// The registers that carry a value from one block to another, which are numbered anew as "carried".
pub(super) struct Liveness {
    /// The register of each.
    pub carried: Vec<usize>,
    /// For each register, its place among those.
    pub places: Vec<Option<usize>>,
    pub live_in: Vec<FixedBitSet>,
    /// For each block, those that it writes and that are read later.
    pub written: Vec<Vec<usize>>,
    /// Those that are alive while a thread is with the scheduler.
    pub paused: FixedBitSet,
}

impl Liveness {
    pub fn of(function: &Function) -> Self {
        let (blocks, mut places) = (&function.blocks, vec![None; function.is_wide.len()]);
        let (mut carried, mut writer) = (Vec::new(), vec![usize::MAX; places.len()]);
        let mut carry = |register: usize| {
            *places[register].get_or_insert_with(|| {
                carried.push(register);
                carried.len() - 1
            })
        };
        (0..MAILBOXES).for_each(|mailbox| _ = carry(mailbox));
        let mut reads = vec![Vec::new(); blocks.len()];
        for (index, block) in blocks.iter().enumerate() {
            for statement in &block.statements {
                reads[index].extend(statement.reads().filter(|&register| writer[register] != index).map(&mut carry));
                statement.to.iter().for_each(|&register| writer[register] = index);
            }
        }

        let set = |members: &mut dyn Iterator<Item = usize>| {
            let mut set = FixedBitSet::with_capacity(carried.len());
            set.extend(members);
            set
        };
        let writes = |index: usize| blocks[index].statements.iter().flat_map(|it| &it.to).filter_map(|&it| places[it]);
        let mut live_in = Vec::from_iter(reads.into_iter().map(|reads| set(&mut reads.into_iter())));
        let live_out = |live_in: &[FixedBitSet], index: usize| {
            let mut live = set(&mut (0..MAILBOXES));
            blocks[index].exit.targets().iter().for_each(|&target| live.union_with(&live_in[target]));
            live
        };
        let mut is_settled = false;
        while !std::mem::replace(&mut is_settled, true) {
            for index in (0..blocks.len()).rev() {
                let mut live = live_out(&live_in, index);
                writes(index).for_each(|place| live.remove(place));
                is_settled &= live.is_subset(&live_in[index]);
                live_in[index].union_with(&live);
            }
        }
        let written =
            (0..blocks.len()).map(|index| live_out(&live_in, index).intersection(&set(&mut writes(index))).collect());
        let mut paused = set(&mut (0..MAILBOXES));
        for block in blocks {
            if let Exit::Pause(_, next) = block.exit {
                paused.union_with(&live_in[next]);
            }
        }
        Self { written: written.collect(), carried, places, live_in, paused }
    }
}

pub(super) struct Flow {
    pub liveness: Liveness,
    /// Of each carried register.
    pub shapes: Vec<Shape>,
    /// For each block, the later ones at which other lanes may be waiting while it runs.
    pub waiting: Vec<BTreeSet<usize>>,
    /// The blocks at whose ends lanes may part.
    partings: BTreeSet<usize>,
}

/// Whether lanes that go to this block simply end, so that they need not wait there.
pub(super) fn is_end(function: &Function, block: usize) -> bool {
    function.blocks[block].statements.is_empty() && matches!(function.blocks[block].exit, Exit::End)
}

/// Where lanes may be after a block whose own went to `targets`, and how many of those blocks could be the next to run.
pub(super) fn candidates(
    function: &Function,
    waiting: &BTreeSet<usize>,
    targets: &[usize],
) -> (Vec<usize>, Option<usize>) {
    let mut all = waiting.clone();
    all.extend(targets.iter().filter(|&&target| !is_end(function, target)));
    // Some lane is at one of the targets, unless they may all have ended.
    let last = targets.iter().max().filter(|_| !targets.iter().any(|&target| is_end(function, target)));
    let count = last.map(|last| all.range(..=last).count());
    (all.into_iter().collect(), count)
}

impl Flow {
    pub fn of(function: &Function, liveness: Liveness, gang: Gang) -> Self {
        let mut shapes = vec![None; liveness.carried.len()];
        shapes[..MAILBOXES].fill(Some(Shape::Varying));
        let mut flow = Self {
            liveness,
            shapes: Vec::new(),
            partings: BTreeSet::new(),
            waiting: vec![BTreeSet::new(); function.blocks.len()],
        };
        while (0..function.blocks.len()).filter(|&index| flow.learn(function, gang, index, &mut shapes)).count() > 0 {}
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
        self.waiting[block].iter().any(|&other| self.liveness.live_in[other][place])
    }

    /// Follows the shapes through one block, and says whether that changed anything.
    fn learn(&mut self, function: &Function, gang: Gang, index: usize, shapes: &mut [Option<Shape>]) -> bool {
        let (block, mut own, mut has_changed) = (&function.blocks[index], HashMap::new(), false);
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
            has_changed |= std::mem::replace(&mut shapes[place], shape) != shape;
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
            let (all, count) = candidates(function, &self.waiting[index], targets);
            for (place, &next) in all.iter().enumerate().take(count.unwrap_or(all.len())) {
                all[place + 1..].iter().for_each(|&other| has_changed |= self.waiting[next].insert(other));
            }
        }
        has_changed
    }
}
