//! Working beside other libraries: their CUDA streams, and their GL objects.
//!
//! ```no_run
//! use cugl::{Backend, Cuda, Headless, ReadWrite};
//! # let theirs = std::ptr::null_mut();
//!
//! let cuda = Cuda::new(&Headless::new()?)?;
//! let mut numbers = cuda.buffer_zeroed::<f32>(4)?;
//! let mapped = numbers.map(ReadWrite)?;
//!
//! // SAFETY: `theirs` is another library's `cudaStream_t`, which outlives this.
//! unsafe { mapped.stream().make_raw_stream_wait(theirs) }?;
//! // That library queues its work on the view's `address()`.
//! // SAFETY: as above.
//! unsafe { mapped.stream().wait_for_raw_stream(theirs) }?;
//! mapped.unmap()?;
//! # Ok::<(), cugl::Error>(())
//! ```

#[cfg(feature = "cudarc")]
mod cudarc;
#[cfg(feature = "cust")]
mod cust;
#[cfg(feature = "dlpack")]
pub(crate) mod dlpack;
mod glium_buffers;
mod glium_create;
mod glium_images;
pub(crate) mod raw;
pub(crate) mod twin;

pub(crate) use raw::RawBuffer;
pub use raw::RawName;
pub use twin::Twinnable;

pub use crate::cuda::Stream;
