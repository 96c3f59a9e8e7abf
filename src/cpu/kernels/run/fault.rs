//! What stops a kernel, and the error that says so.

use crate::error::Error;

#[derive(Debug)]
pub enum Fault {
    /// The address, and what was done there.
    Access(u64, String),
    Trap(String),
    Deadlock(String),
    /// The size of the stack.
    Overflow(usize),
    /// It called a function that cannot run.
    Refused(Error),
}

#[derive(Debug)]
pub struct Failure {
    pub fault: Fault,
    /// Its number in the block.
    pub thread: usize,
    /// The statement's offset in the PTX.
    pub place: usize,
}

impl Fault {
    pub fn into_error(self, kernel: &str, block: [u32; 3], thread: [u32; 3], line: usize) -> Error {
        let kernel = kernel.into();
        match self {
            Self::Access(address, problem) => Error::InvalidAccess { kernel, block, thread, line, address, problem },
            Self::Trap(problem) => Error::KernelTrap { kernel, block, thread, line, problem },
            Self::Deadlock(problem) => Error::Deadlock { kernel, block, thread, line, problem },
            Self::Overflow(limit) => Error::StackOverflow { kernel, block, thread, line, limit },
            Self::Refused(error) => error,
        }
    }
}
