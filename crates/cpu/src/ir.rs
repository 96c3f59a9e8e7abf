//! A function as blocks of a few kinds of statement, with every name resolved.

use std::ops::Range;
use std::sync::Arc;

use super::math::Operation;
use super::opcode::{Opcode, Type};
use super::run::{Fault, ImageUse, Thread};
use cugl_ptx::Space;

/// The first registers of each function carry the operands of a [`Stop`] to the scheduler, and its results back.
pub(crate) const MAILBOXES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    Register(usize),
    Constant(u64),
}

/// A number that all the threads of a block have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Given {
    BlockSize = 0,
    BlockIndex = 3,
    GridSize = 6,
    DynamicBytes = 9,
    DynamicStart = 10,
    SharedBytes = 11,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Special {
    /// The thread's index along an axis.
    Thread(usize),
    Lane,
    Warp,
    /// With an axis, or 0.
    Given(Given, usize),
    /// The local address of the function's variables.
    Frame,
    /// The address of the kernel's parameters.
    Parameters,
}

/// A load, or a store of the sources after the first, which is the address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub space: Space,
    pub offset: i64,
    pub element: Type,
    pub count: usize,
    pub writes: bool,
    /// Whether other blocks may be watching, so that it must be atomic.
    pub is_ordered: bool,
}

impl Access {
    pub fn bytes(&self) -> usize {
        self.count * self.element.bytes()
    }
}

/// What one thread does with a statement's sources, to get its results.
pub(crate) type Effect = Arc<dyn Fn(&Thread, &[u64], &mut [u64]) -> Result<(), Fault> + Send + Sync>;

pub(crate) enum Action<'a> {
    Move,
    Compute(Opcode<'a>, Operation),
    Special(Special),
    /// Reads the kernel's parameters at this offset.
    Parameter(usize, Type),
    Access(Access),
    Effect(Effect),
    /// The sources are the object, three coordinates, and then a level, gradients or what is stored.
    Image(ImageUse),
}

pub(crate) struct Statement<'a> {
    pub action: Action<'a>,
    pub to: Vec<usize>,
    pub from: Vec<Source>,
    /// Its offset in the PTX.
    pub place: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    Add,
    Min { is_signed: bool },
    Max { is_signed: bool },
    And,
    Or,
    Xor,
}

/// What the lanes of a warp do together. The operands are their mask, and then the instruction's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collective {
    Sync,
    ShuffleUp,
    ShuffleDown,
    ShuffleButterfly,
    ShuffleIndex,
    Ballot,
    All,
    Any,
    Unanimous,
    MatchAny,
    MatchAll,
    Reduce(Reduction),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Barrier {
    Wait,
    Arrive,
    /// It waits, and counts the threads whose third operand is true.
    Count,
}

/// Why threads go back to the scheduler.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// They may be waiting for what another thread will write.
    Yield,
    /// They wait for the lanes of their warp that are behind them in the code.
    Converge,
    /// They go on in the next round. It takes the place of waiting at a block, where too many blocks would have lanes.
    Reschedule,
    /// The operands are its number, and how many threads it is for or 0 for all. `Count` gives the true and the false.
    Barrier(Barrier),
    Collective(Collective),
    ActiveMask,
    /// The operands are the halves of the function's address, and the ranges are in the caller's frame.
    Call {
        arguments: Vec<Range<usize>>,
        results: Vec<Range<usize>>,
    },
    Return,
}

#[derive(Clone, Debug)]
pub(crate) struct Pause {
    pub stop: Stop,
    /// Those that are not constant are in the mailboxes.
    pub operands: [Option<u32>; MAILBOXES],
    pub place: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Exit {
    Jump(usize),
    /// To the first block if the register is true.
    Branch(usize, [usize; 2]),
    /// The block that follows has no other way in.
    Pause(Box<Pause>, usize),
    End,
}

pub(crate) struct Block<'a> {
    pub statements: Vec<Statement<'a>>,
    pub exit: Exit,
}

/// A function's variables in local memory.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub bytes: usize,
    pub align: usize,
    /// A kernel's are in the launch's parameters instead.
    pub parameters: Vec<Range<usize>>,
    pub results: Vec<Range<usize>>,
}

pub(crate) struct Function<'a> {
    /// It starts with the first.
    pub blocks: Vec<Block<'a>>,
    /// For each register, whether it has 64 bits.
    pub is_wide: Vec<bool>,
    pub layout: Layout,
}

impl Function<'_> {
    pub fn new_register(&mut self, is_wide: bool) -> usize {
        self.is_wide.push(is_wide);
        self.is_wide.len() - 1
    }

    /// The blocks that follow a pause, in order.
    pub fn resumed_blocks(&self) -> Vec<usize> {
        let mut resumed = Vec::new();
        for block in &self.blocks {
            if let Exit::Pause(_, next) = block.exit {
                resumed.push(next);
            }
        }
        resumed.sort_unstable();
        resumed
    }
}

impl Block<'_> {
    pub fn empty(exit: Exit) -> Self {
        Self { statements: Vec::new(), exit }
    }

    /// Why threads go back to the scheduler at its end, if they do.
    pub fn stop(&self) -> Option<&Stop> {
        if let Exit::Pause(pause, _) = &self.exit { Some(&pause.stop) } else { None }
    }

    /// Whether threads wait at its end for the rest of their warp to catch up.
    pub fn converges(&self) -> bool {
        matches!(self.stop(), Some(Stop::Converge | Stop::ActiveMask))
    }
}

impl Exit {
    /// A pause that stands for no instruction, and so has no operands and cannot fail.
    pub fn added_pause(stop: Stop, next: usize) -> Self {
        Self::Pause(Box::new(Pause { stop, operands: [Some(0); MAILBOXES], place: 0 }), next)
    }

    pub fn targets(&self) -> &[usize] {
        match self {
            Self::Jump(target) | Self::Pause(_, target) => std::slice::from_ref(target),
            Self::Branch(_, targets) => targets,
            Self::End => &[],
        }
    }

    pub fn targets_mut(&mut self) -> &mut [usize] {
        match self {
            Self::Jump(target) | Self::Pause(_, target) => std::slice::from_mut(target),
            Self::Branch(_, targets) => targets,
            Self::End => &mut [],
        }
    }
}

impl Statement<'_> {
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.from
            .iter()
            .filter_map(|source| if let Source::Register(register) = source { Some(*register) } else { None })
    }
}
