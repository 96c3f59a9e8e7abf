//! Sorts, sums, selections and draw commands, for the work between a kernel and the draw.
//!
//! They are safe, run on every backend and need no toolkit. Each takes views, [`DeviceArray`](crate::DeviceArray)s or
//! borrows of them, of any alignment. Where it takes [`Elements`](crate::view::Elements), a [`List`](crate::List) limits it to
//! a count that the host need not know.
//!
//! ```
//! use cugl::algorithms::{draw_command, select, sort};
//! use cugl::{Backend, List, ReadOnly, ReadWrite, WriteDiscard};
//! # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
//!
//! let mut depths = device.buffer_from_slice(&[0.5f32, 9.0, 0.25, 9.0])?;
//! let mut visible = device.buffer_from_slice(&[1u8, 0, 1, 0])?;
//! let (mut drawn, mut count) = (device.buffer_zeroed::<f32>(4)?, device.array::<u32>(1)?);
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
//! - On a GPU they queue and return. They can be part of a [`Recording`](crate::Recording), but not of other code's capture.
//! - The operands of a call are on one device, and the first one's backend runs it, or for [`gather`] that of the indices.
//!   They have up to 2³¹ − 1 elements, and a sort's 10⁹.
//! - Operands that go together have equal lengths, or capacities. A call that fails for that has changed nothing.
//! - What a call does not write keeps its value, unless the resource is mapped `WriteDiscard`.
//! - The same input gives the same bits on each run. Only sums of floats differ between the CPU and a GPU, by rounding.
//! - Integer results are exact, or there is an error. None of the work on 32-bit data uses a GPU's double-precision units.
//! - The backend, or a ring's producer, keeps the scratch memory until it is dropped. A sort needs as much again as its keys
//!   and values, a histogram up to 8 bytes for each bin, and the others next to none.
//!   A call that needs more than any before it waits for earlier work.
//!
//! # Deferred errors
//!
//! Some mistakes are found only while the work runs, after the call has returned:
//!
//! | Error | Cause | What the work did |
//! |---|---|---|
//! | [`Overflow`](crate::Error::Overflow) | A list's count is above its capacity, or a kernel pushed to a full list | It used the whole capacity. |
//! | [`SumOverflow`](crate::Error::SumOverflow) | A sum does not fit its integer type | It wrote the wrapped sum. |
//! | [`IndexOutOfRange`](crate::Error::IndexOutOfRange) | An index or a key is too large | It left that element alone. |
//!
//! The error comes once, from the first of these after that: a map, [`synchronize`](crate::Backend::synchronize), a read of a
//! buffer's view back to the host, or for a ring's work [`Producer::begin`](crate::ring::Producer::begin). None waits for it
//! any longer than it otherwise would, and each can be called again. The CPU does the same. One that is never
//! collected is logged.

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
pub use indices::{gather, run_starts};
pub use number::Number;
pub use reduce::{max, min, sum};
pub use scan::{exclusive_sum, inclusive_sum};
pub use select::select;
pub use sort::{Sort, sort, sort_by_key};
