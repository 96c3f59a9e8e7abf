//! The atomic instructions `atom` and `red`.

use super::host::{atomic_update, pack, unpack};
use super::memory::Thread;
use crate::address::{SHARED_WINDOW, window_of};
use crate::error::Fault;
use crate::ir::{AtomicOp, MemoryAccess};
use crate::math::{self, Evaluator};

/// The executable form of an [`AtomicOp`].
pub enum Atomic {
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
    Elementwise { in_global: Evaluator, in_shared: Evaluator },
}

impl Atomic {
    pub fn new(op: AtomicOp, access: &MemoryAccess) -> Self {
        let evaluator = |name, is_in_shared| {
            math::evaluator(&access.atomic_opcode(name, is_in_shared)).expect("the decoder checked the operation")
        };
        match op {
            AtomicOp::Exchange => Self::Exchange,
            AtomicOp::CompareAndSwap => Self::CompareAndSwap,
            AtomicOp::Increment => Self::Increment,
            AtomicOp::Decrement => Self::Decrement,
            AtomicOp::Elementwise(name) => {
                Self::Elementwise { in_global: evaluator(name, false), in_shared: evaluator(name, true) }
            }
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
            Self::Elementwise { in_shared, .. } if window_of(access.generic_address(sources[0])) == SHARED_WINDOW => {
                combine(in_shared, old)
            }
            Self::Elementwise { in_global, .. } => combine(in_global, old),
        };
        // SAFETY: the access is a write, so `checked_pointer` found it aligned, in bounds and writable.
        unpack(unsafe { atomic_update(target, access.bytes(), change) }, size, results);
        Ok(())
    }
}
