//! The errors of compiling and running a kernel.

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

    /// The kernel or the launch exceeds a limit of the sanitizer, which the field describes.
    #[error("the sanitizer cannot check {0}")]
    TooLargeToCheck(&'static str),

    /// A thread was stopped before it could do harm.
    #[error("thread {:?} of block {:?} was stopped: {fault:?}", location.thread, location.block)]
    Fault { fault: Fault, location: Location },
}

/// A thread, and the instruction at which it stopped.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    /// `blockIdx`.
    pub block: [u32; 3],
    /// `threadIdx`.
    pub thread: [u32; 3],
    /// The instruction's byte offset in the PTX, from which [`cugl_ptx::source_line`] finds its line.
    pub ptx_offset: usize,
}

/// The reason why a thread was stopped.
#[derive(Clone, Debug)]
pub enum Fault {
    /// An access that is out of bounds, misaligned or a write to read-only memory. The fields are the address, and a
    /// description of the access.
    InvalidAccess(u64, String),
    /// A checked build of `cugl.cuh` found an index that is not less than the length.
    BadIndex { index: i64, len: u64 },
    /// A failed `assert` or a `trap`, with its description.
    Trap(String),
    /// The thread waits for others that will never arrive. The field describes where it waits.
    Deadlock(String),
    /// The thread's calls are nested too deeply. The field is the size of the stack in bytes.
    StackOverflow(usize),
    /// In a checked launch, an access that races with an earlier one. The fields are a description of both, and where
    /// the earlier one was.
    DataRace(String, Location),
    /// In a checked launch, a use of a value from unwritten memory, with its description.
    UnwrittenMemory(String),
    /// In a checked launch, a barrier at which threads wait at different instructions, with its description.
    DivergentBarrier(String),
    /// In a checked launch, a warp collective whose member mask is wrong, with its description.
    WarpMask(String),
    /// The runtime could not go on, as when the thread called a function that could not be compiled.
    Failed(Box<Error>),
}

impl Fault {
    pub(crate) fn at(self, location: Location) -> Error {
        match self {
            Self::Failed(error) => *error,
            fault => Error::Fault { fault, location },
        }
    }
}

/// A fault as the scheduler of one block knows it. The launch adds the block's index and turns it into an [`Error`].
#[derive(Debug)]
pub(crate) struct ThreadFault {
    pub fault: Fault,
    /// The thread's linear index in its block.
    pub thread: usize,
    /// The byte offset of the instruction in the PTX.
    pub ptx_offset: usize,
}

/// Allocates a vector of zeros, or fails if there is no memory for it.
pub(crate) fn zeroed_vec<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) })
}
