//! Host memory that the GPU copies at full speed: what a [`HostBlock`] can count in.
//!
//! ```
//! use cugl::{Auto, Headless, HostBlock, host::Countable};
//!
//! fn ramp<T: Countable>(device: &Auto) -> cugl::Result<HostBlock<T>> {
//!     HostBlock::counting(device, 3)
//! }
//!
//! assert_eq!(ramp::<f32>(&Auto::new(&Headless::new()?)?)?, [0.0, 1.0, 2.0]);
//! # Ok::<(), cugl::Error>(())
//! ```

pub(crate) mod block;
mod memory;
mod reports;
mod spares;

pub use block::Countable;
pub(crate) use block::{HostAllocator, HostBlock};
pub(crate) use memory::{ALIGN, HostMemory, assert_element, with_headroom, zeroed_vec};
pub(crate) use reports::Reports;
#[cfg(feature = "viewer")]
pub(crate) use spares::reusable_size;
pub(crate) use spares::{Block, Spares};
