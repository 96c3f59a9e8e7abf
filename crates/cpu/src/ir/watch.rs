//! The statements that `instrument` adds to a checked build, through which the sanitizer watches
//! a kernel.
//!
//! A register that may hold an unwritten value has a 32-bit register beside it for its *taint*. A taint is 0 if the
//! value is sound. Otherwise its upper bits say where the value came from, and its lower [`PATTERN_BITS`] say which of
//! the value's bits are unwritten. A pattern of 0 means that the whole value was computed from an unwritten one.

use std::ops::Range;

use super::memory::MemoryOrder;
use super::opcode::Operation;
use super::statement::Action;

/// The number of bits in a taint's pattern.
pub(crate) const PATTERN_BITS: u32 = 12;

/// The number of bits in which the sanitizer stores the index of a [`Site`].
pub(crate) const SITE_BITS: u32 = 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Watch {
    Memory(WatchedAccess),
    /// Stands for a fence.
    Fence(MemoryOrder),
    /// Reports a use of an unwritten value, if the source is a taint that is not 0.
    Use(Use),
    /// Finds exactly which bits of an operation's result are unwritten. The sources are the operation's own and then
    /// their taints, and the result is a taint.
    Propagate(Operation),
    /// Passes the scheduler the taint of the value that the thread brings to its next warp collective.
    Offer,
    /// Gives the taint of the result of the thread's last warp collective.
    Receive,
}

/// An action on memory, which the sanitizer checks and then performs.
///
/// The statement has the action's own sources, and then either nothing or a taint for each value that it stores. It has
/// the action's own results, and then either nothing or a taint for each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct WatchedAccess {
    /// A load, a store, an atomic, an `mbarrier` operation or a surface access.
    pub action: Box<Action>,
    /// The index of its [`Site`].
    pub site: u32,
    /// The number of the action's own sources.
    pub sources: usize,
    /// The number of the action's own results.
    pub results: usize,
    /// The bytes within the function's frame of the local array that the address derives from, if that is known.
    pub local_array: Option<Range<usize>>,
}

/// What a value is used for, where an unwritten one is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Branch,
    Address,
    /// An operand of a barrier, a warp collective or another instruction with a side effect.
    Operand,
}

/// An instruction that accesses memory, as the sanitizer's reports describe it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub ptx_offset: usize,
    pub kind: AccessKind,
    pub order: MemoryOrder,
    /// The size of each element that it accesses.
    pub element_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AccessKind {
    Load,
    Store,
    /// An atomic read-modify-write.
    Update,
}
