//! Parallel primitives for the work between a kernel and a draw: sorts, prefix sums, reductions, histograms, selection
//! and indirect draw commands.
//!
//! The functions are safe, run on every backend and need no CUDA toolkit. Their operands are views,
//! [`DeviceArray`](crate::DeviceArray)s or references to either, at any alignment. A parameter of type
//! [`Elements`](crate::view::Elements) also accepts a [`List`](crate::List), which pairs an array with a count in the
//! backend's memory. The function then works on the counted elements only, and the host need not know the count.
//!
//! ```
//! use cugl::algorithms::{draw_command, select, sort};
//! use cugl::{Backend, List, ReadOnly, ReadWrite, WriteDiscard};
//! # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
//!
//! let mut depths = device.buffer_from_slice(&[0.5f32, 9.0, 0.25, 9.0])?;
//! let mut visible = device.buffer_from_slice(&[1u8, 0, 1, 0])?;
//! let mut drawn = device.buffer_zeroed::<f32>(4)?;
//! let mut count = device.array::<u32>(1)?;
//! let mut command = device.buffer_zeroed::<[u32; 4]>(1)?;
//!
//! let batch = (depths.with(ReadOnly), visible.with(ReadOnly), drawn.with(ReadWrite), command.with(WriteDiscard));
//! let mut mapped = device.map(batch)?;
//! let (depths, visible, mut kept, mut draw) = mapped.view();
//! select(&depths, &visible, &mut kept, &mut count)?;
//! let mut kept = List(kept, &count);
//! sort(&mut kept)?;
//! draw_command(&kept, &mut draw)?;
//! mapped.unmap()?;
//!
//! assert_eq!(drawn.gl().read()?[..2], [0.25, 0.5]);
//! assert_eq!(command.gl().read()?, [[2, 1, 0, 0]]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! - On a GPU, a function queues its work and returns. It can be part of a [`Recording`](crate::Recording), but not of
//!   a stream capture that other code has begun.
//! - All operands of a call must be on one device. The first operand's backend runs the call, except that [`gather`]
//!   runs on the backend of the indices.
//! - An operand has at most 2³¹ − 1 elements, and a sort at most 10⁹.
//! - Operands that are used element by element must have equal lengths. A list's capacity counts as its length. A call
//!   that fails this check has changed nothing.
//! - Elements that a call does not write keep their values, unless the resource is mapped with `WriteDiscard`.
//! - The same input gives the same bits on each run. Only sums of floats differ between the CPU and a GPU, by rounding.
//! - Integer results are exact, or there is an error.
//! - Work on 32-bit data never uses a GPU's double-precision units.
//! - The backend, or a ring's producer, keeps the scratch memory until it is dropped. A sort needs as much as its keys
//!   and values occupy, a histogram up to 8 bytes for each bin, and the other functions very little. A call that needs
//!   more scratch memory than any before it waits for earlier work.
//!
//! # Common errors
//!
//! Every function here can return these errors, besides those that its own page lists:
//!
//! - [`Access`](crate::Error::Access) if a view's [`MapFlags`](crate::MapFlags) forbid the read or the write.
//! - [`DifferentBackends`](crate::Error::DifferentBackends) if the operands are on different devices. The two parts of
//!   a list, and the operands of a recorded call, must also belong to one backend.
//! - [`InvalidArgument`](crate::Error::InvalidArgument) if an operand has too many elements.
//! - [`SizeMismatch`](crate::Error::SizeMismatch) if a list's count does not have exactly one element.
//! - [`OutOfMemory`](crate::Error::OutOfMemory) if the scratch memory cannot be allocated.
//!
//! # Deferred errors
//!
//! Some mistakes are found only while the work runs, after the call has returned:
//!
//! - [`Overflow`](crate::Error::Overflow): a list's count is above its capacity, or a kernel pushed to a full list. The
//!   work used the whole capacity.
//! - [`SumOverflow`](crate::Error::SumOverflow): a sum does not fit its integer type. The wrapped sum was written.
//! - [`IndexOutOfRange`](crate::Error::IndexOutOfRange): an index or a key is too large. That element was skipped.
//!
//! A deferred error is returned once, by the first of these calls after the work has run: a map,
//! [`synchronize`](crate::Backend::synchronize), a read of a buffer's view back to the host, or, for a ring's work,
//! [`Producer::begin`](crate::ring::Producer::begin). None of them waits any longer in order to find an error, and each
//! can be called again after returning one. The CPU backend defers its errors in the same way. An error that no call
//! ever returns is logged.

mod call;
mod command;
mod histogram;
mod indices;
mod number;
mod reduce;
mod scan;
mod select;
mod sort;
mod summation;
#[cfg(all(test, feature = "cpu-kernels"))]
mod tests;

pub use command::{draw_command, instanced_draw_command};
pub use histogram::histogram;
pub use indices::{gather, run_starts, run_starts_shifted};
pub use number::{Integer, Number, Reducible};
pub use reduce::{max, min, sum};
pub use scan::{exclusive_sum, inclusive_sum};
pub use select::select;
pub use sort::{Sort, sort, sort_by_key};
