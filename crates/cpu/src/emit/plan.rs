//! The decisions about a function that all its sections must agree on: its entry points, and where it keeps its
//! registers and its masks of pending lanes between basic blocks.

use std::collections::{BTreeMap, HashMap};

use super::value::part_types;
use crate::analysis::{Divergence, Sections, Uniformity};
use crate::gang::Gang;
use crate::ir::{IrFunction, Pause, Terminator};
use crate::run::{EntryPoint, Shuffle, SpillLayout, Tables};

/// The size of a spill slot, which holds one vector or one scalar.
pub(super) const SLOT_BYTES: usize = 16;

pub(crate) struct FunctionPlan<'p> {
    pub(super) function: &'p IrFunction,
    pub(super) divergence: &'p Divergence,
    pub(super) gang: Gang,
    pub(super) sections: Sections,
    pub(super) storage: Storage,
    /// For each basic block at which a strand can enter the code, the index of that entry point.
    pub(super) points: BTreeMap<usize, usize>,
}

impl<'p> FunctionPlan<'p> {
    /// Plans a function, and adds its entry points to the tables. They are in the order of their basic blocks, so the
    /// start of the function comes first, and the scheduler can compare them to see which strand is behind.
    pub fn new(function: &'p IrFunction, divergence: &'p Divergence, gang: Gang, tables: &mut Tables) -> Self {
        let sections = Sections::of(function, divergence);
        let storage = Storage::new(function, divergence, &sections, gang);
        let mut starts = BTreeMap::from([(0, None)]);
        starts.extend(sections.entrances.iter().map(|&block| (block, None)));
        for block in &function.blocks {
            if let Terminator::Pause(pause, next) = &block.terminator {
                starts.insert(*next, Some(Pause::clone(pause)));
            }
        }
        let mut points = BTreeMap::new();
        for (block, pause) in starts {
            points.insert(block, tables.points.len());
            tables.points.push(EntryPoint {
                function: tables.functions.len(),
                section: sections.containing(block),
                scalars: storage.scalar_count(block),
                shuffle: pause.as_ref().and_then(Shuffle::of).map(Box::new),
                pause,
            });
        }
        Self { function, divergence, gang, sections, storage, points }
    }

    pub fn section_count(&self) -> usize {
        self.sections.ranges.len()
    }

    pub fn spills(&self) -> SpillLayout {
        self.storage.spills
    }
}

/// Where each carried register and each mask of pending lanes is kept.
///
/// Spill slots in the call frame hold the varying registers that are live across a pause, and whatever passes between
/// sections. If the gang never splits, they hold the scalars that are live across a pause too, so that a pause has
/// nothing to save. Everything else is in Cranelift's variables. Registers are known here by their ids in the liveness
/// analysis.
pub(super) struct Storage {
    pub spills: SpillLayout,
    /// Whether other strands of the gang may have values in the spill slots.
    pub is_shared: bool,
    /// For each register, the offset of its first spill slot, if it has any.
    pub slots: Vec<Option<i32>>,
    /// By basic block, the offset of the spill slot for its mask of pending lanes.
    pub mask_slots: HashMap<usize, i32>,
    /// For each section, the registers that it keeps in variables.
    pub in_variables: Vec<Vec<usize>>,
    /// For each basic block that follows a pause, the registers that are saved as scalars, and their total number of
    /// parts.
    paused_scalars: HashMap<usize, (Vec<usize>, usize)>,
}

impl Storage {
    fn new(function: &IrFunction, divergence: &Divergence, sections: &Sections, gang: Gang) -> Self {
        let liveness = &divergence.liveness;
        let resumed = function.resumed_blocks();
        let is_shared = divergence.may_split(function);
        let mut slot_bytes = 0;
        let mut allocate = |count: usize| {
            let offset = slot_bytes;
            slot_bytes += SLOT_BYTES * count;
            offset as i32
        };
        let mut slots = Vec::new();
        let mut in_variables = vec![Vec::new(); sections.ranges.len()];
        let mut paused_scalars = HashMap::<_, (Vec<_>, _)>::new();
        for (id, &uniformity) in divergence.uniformities.iter().enumerate() {
            let parts = part_types(gang, uniformity, function.is_wide[liveness.carried[id]]).len();
            let is_saved_at_pauses = is_shared && uniformity != Uniformity::Varying;
            let is_spilled = liveness.paused[id] && !is_saved_at_pauses
                || liveness.live_among(id, &sections.occupied).next().is_some();
            slots.push(is_spilled.then(|| allocate(parts)));
            if !is_spilled {
                let span = liveness.span(id);
                let users = sections.containing(span.start)..=sections.containing(span.end - 1);
                in_variables[users].iter_mut().for_each(|ids| ids.push(id));
            }
            if is_saved_at_pauses {
                for block in liveness.live_among(id, &resumed) {
                    let (ids, count) = paused_scalars.entry(block).or_default();
                    ids.push(id);
                    *count += parts;
                }
            }
        }
        let mask_slots = sections.occupied.iter().map(|&block| (block, allocate(1))).collect();
        let scalars = paused_scalars.values().map(|&(_, count)| count).max().unwrap_or(0);
        Self { spills: SpillLayout { slot_bytes, scalars }, is_shared, slots, mask_slots, in_variables, paused_scalars }
    }

    /// The registers that a strand saves as scalars when it pauses before this basic block.
    pub fn paused_ids(&self, block: usize) -> &[usize] {
        self.paused_scalars.get(&block).map_or(&[], |(ids, _)| ids)
    }

    /// The number of scalars that a strand saves when it pauses before this basic block.
    fn scalar_count(&self, block: usize) -> usize {
        self.paused_scalars.get(&block).map_or(0, |&(_, count)| count)
    }
}
