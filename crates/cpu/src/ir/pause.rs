//! Pauses: the points at which threads return to the scheduler, usually to wait for other threads.

use std::ops::Range;

/// The number of registers, at the start of each function, that carry the 32-bit operands of a [`Pause`] to the
/// scheduler. The first two also carry its results back.
pub(crate) const MAILBOXES: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pause {
    pub reason: PauseReason,
    /// The value of each operand that is a constant. An operand that is `None` is in the mailbox of the same index.
    pub operands: [Option<u32>; MAILBOXES],
    /// The byte offset in the PTX of the instruction that pauses, or 0 if the compiler added the pause.
    pub ptx_offset: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PauseReason {
    /// The threads may be spinning until another thread writes something, so the others get a turn.
    Yield,
    /// The threads wait for the lanes of their warp that are behind them in the code.
    Converge,
    /// The threads continue in the scheduler's next round. The compiler adds this pause where diverged lanes would
    /// otherwise wait at too many basic blocks at once.
    Reschedule,
    /// The operands are the barrier's number, and the number of threads that take part, or 0 for all.
    Barrier {
        op: BarrierOp,
        /// Whether the threads must all be at this one instruction, as they must for `bar` and not for `barrier`.
        is_aligned: bool,
    },
    /// The operands are the member mask, and then the instruction's own.
    Collective(Collective),
    /// `activemask`. The threads wait as for `Converge`, and the result is the mask.
    ActiveMask,
    /// The operands are the lower and upper halves of the callee's address. The ranges are bytes of the caller's frame.
    Call {
        arguments: Vec<Range<usize>>,
        results: Vec<Range<usize>>,
    },
    Return,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BarrierOp {
    /// `bar.sync`.
    Wait,
    /// `bar.arrive`, which does not wait.
    Arrive,
    /// `bar.red`. It waits, and its results are the numbers of threads whose third operand is true and false.
    Count,
}

/// A warp collective: an instruction that the lanes of a warp perform together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collective {
    /// `bar.warp.sync`.
    Sync,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    Ballot,
    All,
    Any,
    /// `vote.uni`.
    Unanimous,
    MatchAny,
    MatchAll,
    Reduce(Reduction),
    Elect,
}

/// The operation of a `redux`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    Add,
    Min { is_signed: bool },
    Max { is_signed: bool },
    And,
    Or,
    Xor,
}
