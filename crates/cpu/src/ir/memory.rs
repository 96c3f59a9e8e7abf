//! Memory accesses, and their ordering in PTX's memory consistency model.

use std::ops::Range;

use cugl_ptx::Space;

use super::opcode::{Modifier, Op, Opcode};
use super::types::{F32, Type};
use crate::address::generic_offset;

/// The memory that a statement reads or writes. The address is the statement's first source plus `offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MemoryAccess {
    /// The state space of the address. A `.param` access has been resolved to constant or local memory.
    pub space: Space,
    pub offset: i64,
    pub element: Type,
    /// The number of elements, as in `.v4`. A 128-bit value counts as two 64-bit elements.
    pub count: usize,
    pub writes: bool,
    pub order: MemoryOrder,
    /// The only memory that the access may be in, if its address is known to derive from one argument or variable.
    pub origin: Option<Origin>,
}

/// The argument or variable that an address derives from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The memory that the kernel's parameter with this index points to, or the count of that list.
    Argument { index: usize, is_count: bool },
    /// The bytes of the kernel's parameter with this index.
    Parameter(usize),
    /// The `__device__` or `__constant__` variable with this index in the module.
    Variable { index: usize, is_constant: bool },
    /// The [`SharedVariable`] with this index.
    Shared(usize),
    /// The kernel's own variable in these bytes of local memory.
    Local { start: u32, end: u32 },
}

impl MemoryAccess {
    /// A weak load with no offset.
    pub fn load(space: Space, element: Type, count: usize) -> Self {
        Self { space, offset: 0, element, count, writes: false, order: MemoryOrder::Weak, origin: None }
    }

    /// The size of the access, which is also the alignment that it requires.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.count * self.element.bytes()
    }

    /// The computation of an [`AtomicOp::Elementwise`] on this access. An `.f32` addition flushes subnormals to zero in
    /// global memory, and keeps them in shared memory.
    pub fn atomic_opcode(&self, name: Op, is_in_shared: bool) -> Opcode {
        let opcode = Opcode::new(name, &[self.element]);
        if (name, self.element, is_in_shared) == (Op::Add, F32, false) { opcode.with(Modifier::Ftz) } else { opcode }
    }

    /// The generic address of an access with this address operand.
    #[inline(always)]
    pub fn generic_address(&self, operand: u64) -> u64 {
        operand.wrapping_add_signed(self.offset).wrapping_add(generic_offset(self.space))
    }
}

/// A `__shared__` variable.
#[derive(Clone, Debug)]
pub(crate) struct SharedVariable {
    /// Its name in the PTX.
    pub symbol: String,
    /// Its bytes within the block's shared memory, or `None` if it is the dynamic shared memory.
    pub bytes: Option<Range<usize>>,
}

/// How an access or a fence is ordered with the accesses of other threads.
///
/// The runtime makes everything but `Weak` sequentially consistent, which satisfies every order and scope. The IR keeps
/// what the kernel asked for, so that an analysis can rely on no more than that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemoryOrder {
    /// An ordinary load or store.
    Weak,
    /// An `ld.cg` or `ld.cv` that may be in a loop. PTX counts it as weak, but older code uses it to poll for what
    /// another block writes.
    Uncached,
    Volatile,
    Relaxed(Scope),
    Acquire(Scope),
    Release(Scope),
    AcquireRelease(Scope),
    SequentiallyConsistent(Scope),
}

impl MemoryOrder {
    /// Whether another block may use the same memory at the same time, so that the access must be atomic on the host.
    pub fn is_atomic(self) -> bool {
        self != Self::Weak
    }

    /// The threads to which a strong access is atomic, or with which a fence synchronises.
    pub fn scope(self) -> Scope {
        match self {
            Self::Weak | Self::Uncached | Self::Volatile => Scope::System,
            Self::Relaxed(scope)
            | Self::Acquire(scope)
            | Self::Release(scope)
            | Self::AcquireRelease(scope)
            | Self::SequentiallyConsistent(scope) => scope,
        }
    }

    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire(_) | Self::AcquireRelease(_) | Self::SequentiallyConsistent(_))
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Release(_) | Self::AcquireRelease(_) | Self::SequentiallyConsistent(_))
    }
}

/// The threads with which an access or a fence synchronises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    /// `.cta`: the threads of the same block.
    Block,
    /// `.gpu`: all threads of the device.
    Device,
    /// `.sys`: all threads of all devices and of the host.
    System,
}

/// The read-modify-write operation of an `atom` or a `red`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AtomicOp {
    Exchange,
    CompareAndSwap,
    /// Adds 1, and wraps to 0 after the operand.
    Increment,
    /// Subtracts 1, and wraps to the operand after 0.
    Decrement,
    /// Applies `add`, `min`, `max`, `and`, `or` or `xor` to each element.
    Elementwise(Op),
}

/// An operation on an `mbarrier` object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MbarrierOp {
    /// The operand is the number of arrivals in each phase.
    Initialise,
    /// The operand is a number of arrivals. The result is the object's state before them.
    Arrive,
    /// Arrives as `Arrive` does, and makes later phases expect that many fewer arrivals.
    ArriveAndDrop,
    /// The operand is a state or a parity. The result is 1 if its phase is complete, and otherwise 0.
    Test,
}
