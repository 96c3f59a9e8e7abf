//! Using cugl together with other CUDA and OpenGL libraries.
//!
//! | To | Use |
//! |---|---|
//! | Order another library's CUDA work with the backend's | [`Stream`] |
//! | Share a GL object that glium did not create | [`RawBuffer`], [`RawImage`](crate::RawImage) |
//! | Share an image whose format CUDA cannot use | [`Twin`](crate::Twin) |
//! | Use the cust or cudarc crate on a view | The methods that those features add to [`View`](crate::View) |
//! | Read a tensor from PyTorch, CuPy or JAX | `Tensor`, with the `dlpack` feature |
//!
//! A map and an unmap are ordered only with the backend's own stream and CUDA's default stream. To use a mapped
//! resource on any other stream, make that stream wait for the map, and make the unmap wait for that stream:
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
//! // SAFETY: `theirs` is still live.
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
