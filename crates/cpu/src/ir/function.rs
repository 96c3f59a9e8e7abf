//! Functions, and the basic blocks and control flow within them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::pause::{MAILBOXES, Pause, PauseReason};
use super::statement::Statement;

/// A kernel or a device function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct IrFunction {
    /// The basic blocks, which refer to each other by index. The first is the entry.
    pub blocks: Vec<BasicBlock>,
    /// For each register, whether it has 64 bits.
    pub is_wide: Vec<bool>,
    pub layout: FrameLayout,
    pub local_arrays: LocalArrays,
}

/// nvcc puts all of a function's local arrays in one variable, its *depot*. It takes the address of each array by
/// adding a constant to the register `%SP` or `%SPL`, so those instructions show where one array ends and the next
/// starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct LocalArrays {
    /// The depot's bytes within the frame.
    pub depot: Range<usize>,
    /// By the offset in the PTX of each such instruction, the offset of its array in the depot.
    pub starts: BTreeMap<usize, usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BasicBlock {
    pub statements: Vec<Statement>,
    pub terminator: Terminator,
}

/// Where threads go at the end of a basic block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Terminator {
    Jump(usize),
    /// Goes to the first target if the register is true, and otherwise to the second. The same basic block writes the
    /// register.
    Branch(usize, [usize; 2]),
    /// Returns to the scheduler, which later resumes the threads at the target. The target has no other predecessor.
    Pause(Box<Pause>, usize),
    /// The threads exit.
    End,
}

/// The layout of a function's variables in local memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameLayout {
    pub bytes: usize,
    pub align: usize,
    /// The bytes of each parameter: within the frame for a device function, and within the launch's parameters for a
    /// kernel.
    pub parameters: Vec<Range<usize>>,
    /// The bytes of each return value within the frame.
    pub results: Vec<Range<usize>>,
}

impl IrFunction {
    /// A function that exits at once, and has no registers but the mailboxes.
    pub fn empty() -> Self {
        Self {
            blocks: vec![BasicBlock::empty(Terminator::End)],
            is_wide: vec![false; MAILBOXES],
            layout: FrameLayout::default(),
            local_arrays: LocalArrays::default(),
        }
    }

    pub fn new_register(&mut self, is_wide: bool) -> usize {
        self.is_wide.push(is_wide);
        self.is_wide.len() - 1
    }

    /// The basic blocks at which threads resume after a pause, in increasing order.
    pub fn resumed_blocks(&self) -> Vec<usize> {
        let mut resumed = Vec::new();
        for block in &self.blocks {
            if let Terminator::Pause(_, next) = block.terminator {
                resumed.push(next);
            }
        }
        resumed.sort_unstable();
        resumed
    }
}

impl BasicBlock {
    pub fn empty(terminator: Terminator) -> Self {
        Self { statements: Vec::new(), terminator }
    }

    /// Why threads pause at the end of this basic block, if they do.
    pub fn pause_reason(&self) -> Option<&PauseReason> {
        if let Terminator::Pause(pause, _) = &self.terminator { Some(&pause.reason) } else { None }
    }

    /// Whether threads wait at the end of this basic block for the rest of their warp to catch up.
    pub fn converges(&self) -> bool {
        matches!(self.pause_reason(), Some(PauseReason::Converge | PauseReason::ActiveMask))
    }
}

impl Terminator {
    /// A pause that stands for no instruction, and so has no operands and cannot fail.
    pub fn synthetic_pause(reason: PauseReason, next: usize) -> Self {
        Self::Pause(Box::new(Pause { reason, operands: [Some(0); MAILBOXES], ptx_offset: 0 }), next)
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
