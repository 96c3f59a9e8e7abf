//! Statements: the work within a basic block, which each thread does without waiting for another.

use cugl_ptx::Space;

use super::image::ImageAccess;
use super::memory::{AtomicOp, MbarrierOp, MemoryAccess, MemoryOrder};
use super::opcode::Operation;
use super::types::Type;
use super::watch::Watch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Statement {
    pub action: Action,
    /// The registers that the statement writes.
    pub results: Vec<usize>,
    pub sources: Vec<Source>,
    /// The byte offset in the PTX of the instruction that the statement came from, or 0 if the compiler added it.
    pub ptx_offset: usize,
}

impl Statement {
    /// The registers that the statement reads.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.sources.iter().filter_map(|source| match *source {
            Source::Register(register) => Some(register),
            Source::Constant(_) => None,
        })
    }
}

/// An operand that a statement reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Register(usize),
    /// The bits of an immediate value.
    Constant(u64),
}

/// What a statement does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Move,
    /// Computes one result from the sources alone.
    Compute(Operation),
    Special(Special),
    /// Reads a value from the kernel's parameters, at a byte offset that is known to be in bounds.
    Parameter(usize, Type),
    /// Loads the results, or stores the sources that follow the address.
    Access(MemoryAccess),
    Effect(Effect),
    Image(ImageAccess),
    /// Only a checked build has these.
    Watch(Watch),
}

impl Action {
    /// The action on memory that the sanitizer performs for this one, or else this one itself.
    pub fn unwatched(&self) -> &Self {
        if let Self::Watch(Watch::Memory(watched)) = self { &watched.action } else { self }
    }
}

/// A special register, or an address that the runtime supplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    /// `%tid` along an axis.
    Thread(usize),
    /// `%laneid`.
    Lane,
    /// `%warpid`.
    Warp,
    /// The second field is the axis, or 0 if the constant has none.
    BlockConstant(BlockConstant, usize),
    /// The local address of the function's variables.
    FrameAddress,
    /// The address of the kernel's parameters.
    Parameters,
}

/// A 32-bit value that is the same for all threads of a block. Its discriminant is its index in a table of them all, in
/// which those with three axes take three entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockConstant {
    BlockSize = 0,
    BlockIndex = 3,
    GridSize = 6,
    /// The size of dynamic shared memory.
    DynamicBytes = 9,
    /// The shared address at which dynamic shared memory starts.
    DynamicStart = 10,
    /// The size of static and dynamic shared memory together.
    SharedBytes = 11,
}

/// An instruction that has a side effect or depends on the launch, other than a plain load or store or a use of an
/// image. It is done for one thread at a time. Addresses among its sources have 64 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// `atom` or `red`. The sources are the address and then the operands' elements. The results are the old elements,
    /// unless nothing reads them.
    Atomic(AtomicOp, MemoryAccess),
    /// `fence` or `membar`.
    Fence(MemoryOrder),
    /// The load of a `cp.async` with zero fill. The sources are the address and the number of bytes to read.
    LoadPrefix(MemoryAccess),
    /// The sources are the object's address and the operation's operand.
    Mbarrier(MbarrierOp, MemoryAccess),
    /// `mbarrier.pending_count`. The source is a state that an arrival returned.
    MbarrierPendingCount,
    /// `isspacep`: whether a generic address is in this state space.
    IsInSpace(Space),
    /// `txq` or `suq`: an image's size along this axis. The source is the image's handle.
    ImageSize(usize),
    Clock(Clock),
    /// `vprintf`. The sources are the generic addresses of the format and of the arguments, and `long_bytes` is the
    /// size of a C `long`.
    Printf {
        long_bytes: u8,
    },
    /// `__assertfail`. The source is the generic address of the condition's text.
    AssertFail,
    /// An out-of-bounds index that a checked build of `cugl.cuh` has found. The sources are the index and the length.
    BadIndex,
    Trap(TrapReason),
}

impl Effect {
    /// The memory that the effect accesses at the address in its first source.
    pub fn access(&self) -> Option<&MemoryAccess> {
        match self {
            Self::Atomic(_, access) | Self::LoadPrefix(access) | Self::Mbarrier(_, access) => Some(access),
            _ => None,
        }
    }
}

/// A special register that measures time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Clock {
    /// `%clock64`, whose lower half is `%clock`.
    Cycles,
    /// `%clock_hi`.
    CyclesHigh,
    /// `%globaltimer`, whose lower half is `%globaltimer_lo`.
    Nanoseconds,
    /// `%globaltimer_hi`.
    NanosecondsHigh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrapReason {
    /// `trap` or `brkpt`.
    Instruction,
    /// The index of a `brx.idx` is beyond its list of targets.
    BranchIndex,
}
