//! Emits the common forms of `atom` and `red`. The results must match those of the runtime, which has all the forms.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, Value};
use cugl_ptx::Space;

use super::value::GangValue;
use super::{CHECKED, Emitter, TRUSTED, arguments};
use crate::analysis::Uniformity;
use crate::ir::{AtomicOp, F32, F64, MemoryAccess, Op, Operation, Statement};
use crate::math;
use crate::run::{AccessGroup, CodeContext};

/// How an atomic makes the new value from the old one and its operands.
enum Update {
    Exchange,
    CompareAndSwap,
    Compute(Operation),
}

impl Update {
    /// Returns `None` if the atomic needs a runtime call.
    fn of(op: AtomicOp, access: &MemoryAccess) -> Option<Self> {
        if access.count != 1
            || !(access.element.is_integer() && access.element.bits >= 32 || [F32, F64].contains(&access.element))
            || access.space == Space::Generic
        {
            return None;
        }
        Some(match op {
            AtomicOp::Exchange => Self::Exchange,
            AtomicOp::CompareAndSwap => Self::CompareAndSwap,
            AtomicOp::Increment | AtomicOp::Decrement => return None,
            AtomicOp::Elementwise(name) => {
                Self::Compute(math::operation(access.atomic_opcode(name, access.space == Space::Shared), 2)?)
            }
        })
    }
}

impl Emitter<'_, '_> {
    /// Emits an atomic as a loop over the active lanes, and returns its results. Returns `None` if it needs a runtime
    /// call.
    pub(super) fn atomic(
        &mut self,
        statement: &Statement,
        op: AtomicOp,
        access: &MemoryAccess,
        sources: &[GangValue],
    ) -> Option<Vec<GangValue>> {
        let update = Update::of(op, access)?;
        let is_wide = access.element.is_wide();
        let ty = if is_wide { I64 } else { I32 };
        let check = self.new_check(AccessGroup::new(*access, statement.ptx_offset), sources[0].clone(), None);
        let addresses = self.list_addresses(&check);
        self.for_each_active_lane(addresses, &sources[1..], |this, lane, host, operands| {
            let old = if access.space == Space::Shared {
                // A block runs on one host thread, so nothing can come between the load and the store.
                let old = this.builder.ins().load(ty, CHECKED, host, 0);
                let new = this.updated(&update, old, operands);
                this.builder.ins().store(CHECKED, new, host, 0);
                old
            } else {
                this.update_atomically(&update, host, operands)
            };
            if !statement.results.is_empty() {
                let slot = this.indexed_address(this.context, lane, ty.bytes().into(), false);
                this.builder.ins().store(TRUSTED, old, slot, CodeContext::result(1));
            }
        });
        let result = |_| GangValue {
            uniformity: Uniformity::Varying,
            parts: self.load_vectors(is_wide, TRUSTED, self.context, CodeContext::result(1)),
        };
        Some(statement.results.iter().map(result).collect())
    }

    /// The value that replaces `old`.
    fn updated(&mut self, update: &Update, old: Value, operands: &[Value]) -> Value {
        match update {
            Update::Exchange => operands[0],
            Update::CompareAndSwap => {
                let is_expected = self.builder.ins().icmp(IntCC::Equal, old, operands[0]);
                self.builder.ins().select(is_expected, operands[1], old)
            }
            Update::Compute(operation) => {
                let parts = self.arithmetic(operation, &[&[old], operands]);
                parts.expect("each operation of an atomic has machine code for 32 and 64 bits")[0]
            }
        }
    }

    /// Updates memory that other host threads may use, and returns the old value.
    fn update_atomically(&mut self, update: &Update, host: Value, operands: &[Value]) -> Value {
        let ty = self.type_of(operands[0]);
        if let Update::Compute(Operation { opcode, output, .. }) = update
            && opcode.name == Op::Add
            && output.is_integer()
        {
            return self.builder.ins().atomic_rmw(ty, TRUSTED, AtomicRmwOp::Add, host, operands[0]);
        }
        let [retry, done] = [(); 2].map(|()| self.builder.create_block());
        let first = self.builder.ins().atomic_load(ty, TRUSTED, host);
        self.finish_path(&[first], retry, retry);
        let old = self.builder.append_block_param(retry, ty);
        let new = self.updated(update, old, operands);
        let seen = self.builder.ins().atomic_cas(TRUSTED, host, old, new);
        let is_stored = self.builder.ins().icmp(IntCC::Equal, seen, old);
        self.builder.ins().brif(is_stored, done, &[], retry, &arguments(&[seen]));
        self.builder.switch_to_block(done);
        old
    }
}
