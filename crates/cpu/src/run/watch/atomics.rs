//! Checks and performs the atomics and the other strong accesses of a checked launch.

use super::access::{Place, is_unchanged};
use super::report::Misuse;
use super::{GangCall, Watcher};
use crate::error::Fault;
use crate::ir::{
    AccessKind, AtomicOp, Effect, MbarrierOp, MemoryAccess, Op, Scope, Type, TypeKind, Use, WatchedAccess,
};
use crate::run::context::MAX_OPERANDS;
use crate::run::effects::EffectClosure;
use crate::sanitizer::{Instruction, Pattern, Taint};

impl Watcher {
    /// Does what [`record`](Self::record) does for a strong access, which may also pass on what fences have released.
    /// `update` is the operation of an atomic whose result is used.
    pub(super) fn record_strong(
        &mut self,
        instruction: &Instruction,
        gang: &GangCall,
        place: Place,
        access: &MemoryAccess,
        update: Option<AtomicOp>,
    ) -> Result<(), Fault> {
        let thread = gang.first_thread + place.lane;
        let kind = instruction.site().kind;
        let order = access.order;
        let scope = if place.is_global() { order.scope() } else { Scope::Block };
        // CUDA's own example of a last block that sums the others' results has no fence after it takes its ticket. And
        // within a block, the GPU has no cache that such a fence would be needed for.
        let acquires = match update {
            _ if order.acquires() => Some(scope),
            Some(AtomicOp::Increment | AtomicOp::Decrement) => Some(scope),
            Some(AtomicOp::Elementwise(Op::Add)) if gang.source(1, place.lane) != 0 => Some(scope),
            Some(_) => Some(Scope::Block),
            None => None,
        };
        let words = || (0..access.bytes()).step_by(4).map(|offset| place.advanced(offset));
        if kind == AccessKind::Load || acquires.is_some() {
            for word in words() {
                if self.shadow.page(word.shadow).history.has_foreign_strong_write(&self.order, thread, word.address) {
                    self.order.observe(thread, word.address);
                }
                self.order.read_flag(thread, word.address, scope, acquires);
            }
        }
        let is_unchanged = |bytes| is_unchanged(gang, place, 1, access.element.bytes(), bytes);
        self.record(instruction, gang, place, access.bytes(), &is_unchanged)?;
        if kind != AccessKind::Load {
            for word in words() {
                self.order.write_flag(thread, word.address, scope, order.releases(), kind == AccessKind::Update);
            }
        }
        Ok(())
    }

    /// Checks and performs one thread's atomic, operation on an `mbarrier`, or load of a prefix.
    pub(super) fn effect(
        &mut self,
        instruction: &Instruction,
        (effect, access, perform): (Effect, &MemoryAccess, &EffectClosure),
        watched: &WatchedAccess,
        gang: &mut GangCall,
        lane: usize,
    ) -> Result<(), Fault> {
        let thread = gang.thread(lane);
        let sources = &mut [0; MAX_OPERANDS][..watched.sources];
        sources.iter_mut().enumerate().for_each(|(index, source)| *source = gang.source(index, lane));
        let address = access.generic_address(sources[0]);
        let mut taint = Taint::NONE;
        if let Effect::LoadPrefix(_) = effect {
            let byte = MemoryAccess { element: Type::new(TypeKind::Bits, 8), count: 1, ..*access };
            for offset in 0..sources[1].min(access.bytes() as u64) {
                let area = thread.area_of(&byte, sources[0].wrapping_add(offset))?;
                if !area.can_race() {
                    break;
                }
                self.record(instruction, gang, Place::in_area(&area, gang, lane, address + offset), 1, &|_| false)?;
            }
        } else {
            let area = thread.area_of(access, sources[0])?;
            let place = Place::in_area(&area, gang, lane, address);
            let update = match effect {
                Effect::Atomic(op, _) if watched.results > 0 => Some(op),
                _ => None,
            };
            match area.can_race() {
                true if access.order.is_atomic() => self.record_strong(instruction, gang, place, access, update)?,
                true => self.record(instruction, gang, place, access.bytes(), &|_| false)?,
                false => {}
            }
            taint = self.update_taints(effect, access, watched, gang, place)?;
        }
        let results = &mut [0; MAX_OPERANDS][..watched.results];
        perform(&thread, sources, results)?;
        for (index, &result) in results.iter().enumerate() {
            gang.set_result(index, lane, result);
            gang.set_result(watched.results + index, lane, taint.0.into());
        }
        Ok(())
    }

    /// Updates the taints in memory for an atomic or an operation on an `mbarrier`. Returns the old value's taint.
    fn update_taints(
        &mut self,
        effect: Effect,
        access: &MemoryAccess,
        watched: &WatchedAccess,
        gang: &GangCall,
        place: Place,
    ) -> Result<Taint, Fault> {
        let size = access.element.bytes();
        let elements = || (0..access.count).map(|index| place.advanced(index * size));
        let old = elements().map(|element| self.load_taint(gang, element, access.element)).max().unwrap_or_default();
        let operands = (watched.sources..gang.call.wide_sources.len()).map(|index| gang.taint(index, place.lane));
        let operand = operands.max().unwrap_or_default();
        let new = match effect {
            Effect::Atomic(AtomicOp::Exchange, _) | Effect::Mbarrier(MbarrierOp::Initialise, _) => operand,
            Effect::Mbarrier(..) if old != Taint::NONE => {
                self.misuse(gang, place.lane, old, Misuse::Use(Use::Operand))?;
                Taint::NONE
            }
            // Cooperative groups clears its own bits of a word that nothing else writes.
            Effect::Atomic(AtomicOp::Elementwise(op @ (Op::And | Op::Or)), _)
                if operand == Taint::NONE && access.count == 1 =>
            {
                let value = gang.source(1, place.lane);
                let bits = self.taints.pattern(old).bits & if op == Op::And { value } else { !value };
                self.taints.with_pattern(old, Pattern { bits, is_computed: true })
            }
            _ => old.max(operand).computed(),
        };
        if old != Taint::NONE || new != Taint::NONE {
            for element in elements() {
                self.store_taint(gang, element, size, new)?;
            }
        }
        Ok(if access.count == 1 { old } else { old.computed() })
    }
}
