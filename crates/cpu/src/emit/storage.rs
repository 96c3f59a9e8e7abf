//! Decides where a function keeps its registers and its masks of lanes between blocks, and reads and writes them there.

use std::collections::HashMap;
use std::mem::offset_of;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::lanes::part_types;
use super::{Emitter, Lanes, OWN};
use crate::flow::Flow;
use crate::ir::Function;
use crate::run::Strand;
use crate::sections::Sections;
use crate::shape::{Gang, Shape};

/// The size of a spill slot, which holds one vector or one scalar.
const SLOT_BYTES: usize = 16;

/// The memory that a frame of the function needs for its registers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Saved {
    /// The size of the spill slots, which come first.
    pub row_bytes: usize,
    /// How many scalars a paused strand may save. Each lane has a column for them, and a strand uses that of its first lane.
    pub scalars: usize,
}

/// What is in spill slots: vectors that are live at a pause, and whatever passes between sections. The rest is in
/// Cranelift's variables.
pub(super) struct Storage {
    pub saved: Saved,
    /// For each place, the offset of its first slot.
    slots: Vec<Option<i32>>,
    /// By block, the offset of the mask of the lanes that wait there.
    mask_slots: HashMap<usize, i32>,
    /// For each section, the places that it has variables for.
    in_variables: Vec<Vec<usize>>,
    /// For each block that follows a pause, the places that are saved as scalars, and how many scalars those have.
    paused_scalars: HashMap<usize, (Vec<usize>, usize)>,
}

impl Storage {
    pub fn new(function: &Function, flow: &Flow, sections: &Sections, gang: Gang) -> Self {
        let liveness = &flow.liveness;
        let resumed = function.resumed_blocks();
        let mut row_bytes = 0;
        let mut allocate = |count: usize| {
            row_bytes += SLOT_BYTES * count;
            (row_bytes - SLOT_BYTES * count) as i32
        };
        let mut slots = Vec::new();
        let mut in_variables = vec![Vec::new(); sections.ranges.len()];
        let mut paused_scalars = HashMap::<_, (Vec<_>, _)>::new();
        for (place, &shape) in flow.shapes.iter().enumerate() {
            let parts = part_types(gang, shape, function.is_wide[liveness.carried[place]]).len();
            let is_paused_vector = shape == Shape::Varying && liveness.paused[place];
            let is_spilled = is_paused_vector || liveness.live_among(place, &sections.occupied).next().is_some();
            slots.push(is_spilled.then(|| allocate(parts)));
            if !is_spilled {
                let span = liveness.span(place);
                let users = sections.containing(span.start)..=sections.containing(span.end - 1);
                in_variables[users].iter_mut().for_each(|places| places.push(place));
            }
            if shape != Shape::Varying {
                for block in liveness.live_among(place, &resumed) {
                    let (places, count) = paused_scalars.entry(block).or_default();
                    places.push(place);
                    *count += parts;
                }
            }
        }
        let mask_slots = sections.occupied.iter().map(|&block| (block, allocate(1))).collect();
        let scalars = paused_scalars.values().map(|&(_, count)| count).max().unwrap_or(0);
        Self { saved: Saved { row_bytes, scalars }, slots, mask_slots, in_variables, paused_scalars }
    }

    /// The places that a strand saves when it pauses before this block.
    fn paused_places(&self, block: usize) -> &[usize] {
        self.paused_scalars.get(&block).map_or(&[], |(places, _)| places)
    }

    /// How many scalars a strand saves when it pauses before this block.
    pub fn scalar_count(&self, block: usize) -> usize {
        self.paused_scalars.get(&block).map_or(0, |&(_, count)| count)
    }
}

impl Emitter<'_, '_> {
    fn is_wide(&self, place: usize) -> bool {
        self.plan.function.is_wide[self.plan.flow.liveness.carried[place]]
    }

    fn types_of(&self, place: usize) -> Vec<cranelift_codegen::ir::Type> {
        self.part_types(self.plan.flow.shapes[place], self.is_wide(place))
    }

    pub(super) fn declare_variables(&mut self, section: usize) {
        for &place in &self.plan.storage.in_variables[section] {
            let mut variables = Vec::new();
            for of in self.types_of(place) {
                // Cranelift sees paths that no lane takes. Along them, a value would seem to come from the last strand.
                let variable = self.b.declare_var(of);
                let zero = self.constant(of, 0);
                self.b.def_var(variable, zero);
                variables.push(variable);
            }
            self.variables.insert(place, variables);
        }
    }

    /// The address of the frame's spill slots.
    pub(super) fn rows(&mut self) -> Value {
        self.b.ins().load(I64, OWN, self.strand, offset_of!(Strand, rows) as i32)
    }

    /// The value that a place has on entry to the block that is being written.
    pub(super) fn fetch(&mut self, place: usize) -> Lanes {
        let parts = match self.plan.storage.slots[place] {
            None if let Some(all) = self.variables.get(&place) => all.iter().map(|&it| self.b.use_var(it)).collect(),
            // It is being saved at a pause that comes before its first write.
            None => self.types_of(place).into_iter().map(|of| self.constant(of, 0)).collect(),
            Some(offset) => {
                let rows = self.rows();
                let slots = self.types_of(place).into_iter().zip((offset..).step_by(SLOT_BYTES));
                slots.map(|(of, offset)| self.b.ins().load(of, OWN, rows, offset)).collect()
            }
        };
        Lanes { shape: self.plan.flow.shapes[place], parts }
    }

    fn put(&mut self, place: usize, parts: &[Value]) {
        match self.plan.storage.slots[place] {
            None => self.variables[&place].iter().zip(parts).for_each(|(&variable, &it)| self.b.def_var(variable, it)),
            Some(offset) => {
                let rows = self.rows();
                self.store_parts(parts, OWN, rows, offset);
            }
        }
    }

    /// Puts what the block made of a register where later blocks find it.
    pub(super) fn keep(&mut self, block: usize, place: usize) {
        let flow = self.plan.flow;
        let lanes = self.values[&flow.liveness.carried[place]].clone();
        let is_varying = flow.shapes[place] == Shape::Varying;
        let mut parts = if is_varying { self.vectors(&lanes) } else { lanes.parts };
        // Lanes that have paused, or that wait at another block, keep their values.
        if is_varying && flow.liveness.paused[place] || flow.spares_others(block, place) {
            let old = self.fetch(place).parts;
            let active = self.mask_vectors(self.is_wide(place));
            parts = self.map([&active, &parts, &old], |it, [active, new, old]| it.b.ins().bitselect(active, new, old));
        }
        self.put(place, &parts);
    }

    /// The mask of the lanes that wait at a block.
    pub(super) fn lanes_at(&mut self, block: usize) -> Value {
        match self.plan.storage.mask_slots.get(&block) {
            None => self.b.use_var(self.masks[block - self.section.start]),
            Some(&offset) => {
                let rows = self.rows();
                self.b.ins().load(I32, OWN, rows, offset)
            }
        }
    }

    pub(super) fn set_lanes_at(&mut self, block: usize, lanes: Value) {
        match self.plan.storage.mask_slots.get(&block) {
            None => self.b.def_var(self.masks[block - self.section.start], lanes),
            Some(&offset) => {
                let rows = self.rows();
                self.b.ins().store(OWN, lanes, rows, offset);
            }
        }
    }

    /// The address of the column in which these lanes keep their scalars, less the size of the spill slots.
    fn column(&mut self, lanes: Value) -> Value {
        let rows = self.rows();
        let leader = self.b.ins().ctz(lanes);
        let offset = self.b.ins().imul_imm_s(leader, 8 * self.plan.storage.saved.scalars as i64);
        let offset = self.b.ins().uextend(I64, offset);
        self.b.ins().iadd(rows, offset)
    }

    /// Saves the scalars of lanes that pause before `block`.
    pub(super) fn save_scalars(&mut self, block: usize, lanes: Value) {
        let storage = &self.plan.storage;
        let column = self.column(lanes);
        let mut offset = storage.saved.row_bytes as i32;
        for &place in storage.paused_places(block) {
            for part in self.fetch(place).parts {
                let word = if self.is_wide_value(part) { part } else { self.b.ins().uextend(I64, part) };
                self.b.ins().store(OWN, word, column, offset);
                offset += 8;
            }
        }
    }

    /// Loads the scalars of the strand, which goes on at `block`.
    pub(super) fn restore_scalars(&mut self, block: usize) {
        let storage = &self.plan.storage;
        let column = self.column(self.mask);
        let mut offsets = (storage.saved.row_bytes as i32..).step_by(8);
        for &place in storage.paused_places(block) {
            let words = self.types_of(place).into_iter().zip(&mut offsets);
            let parts = Vec::from_iter(words.map(|(of, offset)| self.b.ins().load(of, OWN, column, offset)));
            self.put(place, &parts);
        }
    }
}
