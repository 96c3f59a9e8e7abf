//! Reads and writes carried registers and masks of pending lanes, wherever the [plan](super::plan) keeps them.
//! Registers are known here by their ids in the liveness analysis.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::plan::SLOT_BYTES;
use super::value::GangValue;
use super::{Emitter, TRUSTED};
use crate::analysis::Uniformity;
use crate::run::Strand;

impl Emitter<'_, '_> {
    fn is_wide(&self, id: usize) -> bool {
        self.plan.function.is_wide[self.plan.divergence.liveness.carried[id]]
    }

    fn types_of(&self, id: usize) -> Vec<cranelift_codegen::ir::Type> {
        self.part_types(self.plan.divergence.uniformities[id], self.is_wide(id))
    }

    pub(super) fn declare_variables(&mut self, section: usize) {
        for &id in &self.plan.storage.in_variables[section] {
            let mut variables = Vec::new();
            for ty in self.types_of(id) {
                // Cranelift sees paths that no lane takes. Without a definition here, a value would seem to stay live
                // along them from the previous strand.
                let variable = self.builder.declare_var(ty);
                let zero = self.constant(ty, 0);
                self.builder.def_var(variable, zero);
                variables.push(variable);
            }
            self.variables.insert(id, variables);
        }
    }

    /// The address of the frame's spill slots.
    pub(super) fn spill_base(&mut self) -> Value {
        self.builder.ins().load(I64, TRUSTED, self.strand, offset_of!(Strand, spill_base) as i32)
    }

    /// The value that a register has on entry to the current basic block.
    pub(super) fn load_carried(&mut self, id: usize) -> GangValue {
        let parts = match self.plan.storage.slots[id] {
            None if let Some(all) = self.variables.get(&id) => {
                all.iter().map(|&part| self.builder.use_var(part)).collect()
            }
            // The register is being saved at a pause that comes before its first write.
            None => self.types_of(id).into_iter().map(|ty| self.constant(ty, 0)).collect(),
            Some(offset) => {
                let spill_base = self.spill_base();
                let slots = self.types_of(id).into_iter().zip((offset..).step_by(SLOT_BYTES));
                slots.map(|(ty, offset)| self.builder.ins().load(ty, TRUSTED, spill_base, offset)).collect()
            }
        };
        GangValue { uniformity: self.plan.divergence.uniformities[id], parts }
    }

    fn store_carried(&mut self, id: usize, parts: &[Value]) {
        match self.plan.storage.slots[id] {
            None => {
                for (&variable, &part) in self.variables[&id].iter().zip(parts) {
                    self.builder.def_var(variable, part);
                }
            }
            Some(offset) => {
                let spill_base = self.spill_base();
                self.store_parts(parts, TRUSTED, spill_base, offset);
            }
        }
    }

    /// Stores the values that `block` has written to registers where later basic blocks will find them.
    pub(super) fn write_back(&mut self, block: usize) {
        let divergence = self.plan.divergence;
        // The active lanes as vectors of 32 and of 64 bits, once they are needed.
        let mut active = [None, None];
        for &id in &divergence.liveness.written[block] {
            let value = self.values[&divergence.liveness.carried[id]].clone();
            let is_varying = divergence.uniformities[id] == Uniformity::Varying;
            let mut parts = if is_varying { self.vectors(&value) } else { value.parts };
            // Lanes that have paused, or that wait at another block, keep their values.
            if is_varying && divergence.liveness.paused[id] && self.plan.storage.is_shared
                || divergence.must_blend(block, id)
            {
                let is_wide = self.is_wide(id);
                let active = active[usize::from(is_wide)].get_or_insert_with(|| self.active_mask_vectors(is_wide));
                let old = self.load_carried(id).parts;
                parts = self.select(active, &parts, &old);
            }
            self.store_carried(id, &parts);
        }
    }

    /// The mask of the lanes that are pending at a basic block.
    pub(super) fn pending_mask(&mut self, block: usize) -> Value {
        match self.plan.storage.mask_slots.get(&block) {
            None => self.builder.use_var(self.masks[block - self.section.start]),
            Some(&offset) => {
                let spill_base = self.spill_base();
                self.builder.ins().load(I32, TRUSTED, spill_base, offset)
            }
        }
    }

    pub(super) fn set_pending_mask(&mut self, block: usize, lanes: Value) {
        match self.plan.storage.mask_slots.get(&block) {
            None => self.builder.def_var(self.masks[block - self.section.start], lanes),
            Some(&offset) => {
                let spill_base = self.spill_base();
                self.builder.ins().store(TRUSTED, lanes, spill_base, offset);
            }
        }
    }

    /// The address of the scalar area that a strand with these lanes uses, minus the size of the spill slots.
    fn scalar_area(&mut self, lanes: Value) -> Value {
        let spill_base = self.spill_base();
        let leader = self.builder.ins().ctz(lanes);
        let offset = self.builder.ins().imul_imm_s(leader, 8 * self.plan.storage.spills.scalars as i64);
        let offset = self.builder.ins().uextend(I64, offset);
        self.builder.ins().iadd(spill_base, offset)
    }

    /// Saves the scalars of lanes that pause before `block`.
    pub(super) fn save_scalars(&mut self, block: usize, lanes: Value) {
        let storage = &self.plan.storage;
        let scalar_area = self.scalar_area(lanes);
        let mut offset = storage.spills.slot_bytes as i32;
        for &id in storage.paused_ids(block) {
            for part in self.load_carried(id).parts {
                let word = if self.is_wide_value(part) { part } else { self.builder.ins().uextend(I64, part) };
                self.builder.ins().store(TRUSTED, word, scalar_area, offset);
                offset += 8;
            }
        }
    }

    /// Loads the scalars of the current strand, which resumes at `block`.
    pub(super) fn restore_scalars(&mut self, block: usize) {
        let storage = &self.plan.storage;
        let scalar_area = self.scalar_area(self.mask);
        let mut offsets = (storage.spills.slot_bytes as i32..).step_by(8);
        for &id in storage.paused_ids(block) {
            let words = self.types_of(id).into_iter().zip(&mut offsets);
            let parts =
                Vec::from_iter(words.map(|(ty, offset)| self.builder.ins().load(ty, TRUSTED, scalar_area, offset)));
            self.store_carried(id, &parts);
        }
    }
}
