//! `mbarrier` objects, which count arrivals in eight bytes of shared memory.

use super::host::atomic_update;
use super::memory::Thread;
use crate::error::Fault;
use crate::ir::{MbarrierOp, MemoryAccess};

/// PTX limits each count to 20 bits.
const COUNT_MASK: u64 = (1 << 20) - 1;

/// The contents of an `mbarrier` object. PTX does not specify their layout.
#[derive(Clone, Copy)]
struct MbarrierState {
    /// The parity of the current phase. It is the lowest bit, so that a state can stand for its parity.
    parity: u64,
    /// The number of arrivals that the current phase still needs.
    pending: u64,
    /// The number of arrivals that each later phase needs.
    expected: u64,
}

impl MbarrierState {
    fn from_bits(bits: u64) -> Self {
        Self { parity: bits & 1, pending: bits >> 1 & COUNT_MASK, expected: bits >> 32 & COUNT_MASK }
    }

    fn to_bits(self) -> u64 {
        self.parity | self.pending << 1 | self.expected << 32
    }

    fn after_arrivals(self, count: u64) -> Self {
        match self.pending.saturating_sub(count) {
            0 => Self { parity: self.parity ^ 1, pending: self.expected, ..self },
            pending => Self { pending, ..self },
        }
    }
}

/// The pending count in a state that an arrival returned.
pub fn pending_count(state: u64) -> u64 {
    MbarrierState::from_bits(state).pending
}

/// Performs an operation on the object at `address`, and returns its result.
pub fn apply(op: MbarrierOp, thread: &Thread, access: &MemoryAccess, address: u64, operand: u64) -> Result<u64, Fault> {
    let count = operand & COUNT_MASK;
    let change = |bits: u128| {
        let old = MbarrierState::from_bits(bits as u64);
        let new = match op {
            MbarrierOp::Initialise => MbarrierState { parity: 0, pending: count, expected: count },
            MbarrierOp::Arrive => old.after_arrivals(count),
            MbarrierOp::ArriveAndDrop => {
                MbarrierState { expected: old.expected.saturating_sub(count), ..old }.after_arrivals(count)
            }
            MbarrierOp::Test => old,
        };
        new.to_bits().into()
    };
    let object = thread.checked_pointer(access, address)?;
    // SAFETY: the access is a write, so `checked_pointer` found it aligned, in bounds and writable.
    let old = unsafe { atomic_update(object, access.bytes(), change) } as u64;
    Ok(if op == MbarrierOp::Test { (old ^ operand) & 1 } else { old })
}
