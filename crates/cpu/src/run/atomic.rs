//! The atomic instructions `atom` and `red`.

use super::host::{atomic_update, pack, unpack};
use super::memory::Thread;
use crate::address::{SHARED_WINDOW, window_of};
use crate::error::Fault;
use crate::ir::{AtomicOp, F32, MemoryAccess, Modifier, Op, Opcode, Type};
use crate::math::{self, Evaluator};

/// The executable form of an [`AtomicOp`].
pub enum Atomic {
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
    Elementwise(Evaluator),
    /// An `.f32` addition, which flushes subnormals to zero in global memory and keeps them in shared memory.
    AddF32 {
        in_global: Evaluator,
        in_shared: Evaluator,
    },
}

impl Atomic {
    pub fn new(op: AtomicOp, element: Type) -> Self {
        let evaluator = |opcode: Opcode| math::evaluator(&opcode).expect("the decoder checked the operation");
        match op {
            AtomicOp::Exchange => Self::Exchange,
            AtomicOp::CompareAndSwap => Self::CompareAndSwap,
            AtomicOp::Increment => Self::Increment,
            AtomicOp::Decrement => Self::Decrement,
            AtomicOp::Elementwise(Op::Add) if element == F32 => Self::AddF32 {
                in_global: evaluator(Opcode::new(Op::Add, &[F32]).with(Modifier::Ftz)),
                in_shared: evaluator(Opcode::new(Op::Add, &[F32])),
            },
            AtomicOp::Elementwise(name) => Self::Elementwise(evaluator(Opcode::new(name, &[element]))),
        }
    }

    /// Performs the atomic for one thread. The sources are the address and then the operands' elements, and the results
    /// are the old elements.
    pub fn apply(
        &self,
        thread: &Thread,
        access: &MemoryAccess,
        sources: &[u64],
        results: &mut [u64],
    ) -> Result<(), Fault> {
        let target = thread.checked_pointer(access, sources[0])?;
        let size = access.element.bytes();
        let (values, rest) = sources[1..].split_at(access.count);
        let value = pack(values, size);
        let combine = |evaluator: &Evaluator, old| {
            let elements = &mut [0; 8][..access.count];
            unpack(old, size, elements);
            elements.iter_mut().zip(values).for_each(|(old, &value)| *old = evaluator.evaluate(&[*old, value]));
            pack(elements, size)
        };
        let change = |old| match self {
            Self::Exchange => value,
            Self::CompareAndSwap if old == value => pack(rest, size),
            Self::CompareAndSwap => old,
            Self::Increment if old >= value => 0,
            Self::Increment => old + 1,
            Self::Decrement if old == 0 || old > value => value,
            Self::Decrement => old - 1,
            Self::Elementwise(evaluator) => combine(evaluator, old),
            Self::AddF32 { in_shared, .. } if window_of(access.generic_address(sources[0])) == SHARED_WINDOW => {
                combine(in_shared, old)
            }
            Self::AddF32 { in_global, .. } => combine(in_global, old),
        };
        // SAFETY: the access is a write, so `checked_pointer` found it aligned, in bounds and writable.
        unpack(unsafe { atomic_update(target, access.bytes(), change) }, size, results);
        Ok(())
    }
}
