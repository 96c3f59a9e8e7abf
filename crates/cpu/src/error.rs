//! Why a kernel could not be compiled or did not run to its end.

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a kernel could not be compiled or did not run to its end.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The PTX cannot be read.
    #[error(transparent)]
    Ptx(#[from] cugl_ptx::Error),

    /// The kernel has an instruction that needs a GPU, or Cranelift cannot compile it.
    #[error("{0}")]
    Unsupported(String),

    /// An allocation failed.
    #[error("out of memory for {bytes} bytes")]
    OutOfMemory { bytes: usize },

    /// The sizes of the module's variables add up to more than a `usize` holds.
    #[error("the size of the kernels' variables overflows")]
    VariablesTooLarge,

    /// A thread was stopped before it could do harm.
    #[error("thread {:?} of block {:?} stopped at PTX line {}: {fault:?}", location.thread, location.block, location.line)]
    Fault { fault: Fault, location: Location },
}

/// A thread, and the instruction that it had come to.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// `threadIdx`.
    pub thread: [u32; 3],
    /// The line of the PTX, counted from 1.
    pub line: usize,
}

/// What stopped a thread.
#[derive(Clone, Debug)]
pub enum Fault {
    /// An invalid access. The fields are the address, and what the thread did there.
    Access(u64, String),
    /// A failed `assert` or a `trap`, with its description.
    Trap(String),
    /// The thread waits for others that will never come. The field says where it waits.
    Deadlock(String),
    /// Its calls went too deep. The field is the size of the stack in bytes.
    StackOverflow(usize),
    /// It called a function that could not be compiled, or for which there was no memory.
    CallFailed(Box<Error>),
}

impl Fault {
    pub(crate) fn at(self, location: Location) -> Error {
        match self {
            Self::CallFailed(error) => *error,
            fault => Error::Fault { fault, location },
        }
    }
}

/// A fault within a block, before its place is turned into a [`Location`].
#[derive(Debug)]
pub(crate) struct Failure {
    pub fault: Fault,
    /// The thread's number in the block.
    pub thread: usize,
    /// The statement's offset in the PTX.
    pub place: usize,
}

/// Allocates a vector of zeros, or fails if there is no memory for it.
pub(crate) fn zeroed_vec<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) })
}
