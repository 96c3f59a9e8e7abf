//! `mbarrier` objects, which count arrivals in eight bytes of shared memory.

use super::memory::update;
use super::{Fault, Thread};
use crate::ir::Access;

/// PTX limits each count to 20 bits.
const COUNT_MASK: u64 = (1 << 20) - 1;

/// What an object holds. PTX leaves its bits open.
#[derive(Clone, Copy)]
struct State {
    /// The parity of the current phase. It is the lowest bit, so that a state can stand for its parity.
    parity: u64,
    /// How many arrivals the current phase still needs, and how many each later one does.
    pending: u64,
    expected: u64,
}

impl State {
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

/// An operation on an object.
#[derive(Clone, Copy)]
pub enum Mbarrier {
    /// The operand is the number of arrivals in each phase.
    Initialise,
    /// The operand is a number of arrivals. The result is the state before them.
    Arrive,
    /// As `Arrive`, and later phases expect that many fewer.
    ArriveAndDrop,
    /// The operand is a state or a parity. The result is 1 if its phase is complete, and otherwise 0.
    Test,
}

impl Mbarrier {
    pub fn pending_count(state: u64) -> u64 {
        State::from_bits(state).pending
    }

    pub fn apply(self, thread: &Thread, access: &Access, address: u64, operand: u64) -> Result<u64, Fault> {
        let count = operand & COUNT_MASK;
        let change = |bits: u128| {
            let old = State::from_bits(bits as u64);
            let new = match self {
                Self::Initialise => State { parity: 0, pending: count, expected: count },
                Self::Arrive => old.after_arrivals(count),
                Self::ArriveAndDrop => {
                    State { expected: old.expected.saturating_sub(count), ..old }.after_arrivals(count)
                }
                Self::Test => old,
            };
            new.to_bits().into()
        };
        let place = thread.reach(access, address)?;
        // SAFETY: the place is aligned and within memory that the launch may write.
        let old = unsafe { update(place, access.bytes(), change) } as u64;
        Ok(if let Self::Test = self { (old ^ operand) & 1 } else { old })
    }
}
