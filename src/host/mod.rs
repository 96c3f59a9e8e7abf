//! Support for [`HostBlock`], an array in host memory that the GPU copies at full speed.
//!
//! [`Countable`] is the bound that generic code needs to call [`HostBlock::counting`].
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
mod block_cache;
mod deferred_errors;
mod memory;
mod variable_uses;

pub use block::Countable;
pub(crate) use block::{HostAllocator, HostBlock};
#[cfg(feature = "viewer")]
pub(crate) use block_cache::reusable_size;
pub(crate) use block_cache::{Block, BlockCache};
pub(crate) use deferred_errors::DeferredErrors;
pub(crate) use memory::{ALIGN, HostMemory, assert_element, with_headroom, zeroed_vec};
pub(crate) use variable_uses::{ReplayInProgress, VariableUses};
