//! The types for mapping a [`Pool`](crate::Pool), which keeps many arrays in one GL buffer, and for viewing its arrays.
//!
//! ```
//! use cugl::{Auto, Backend, Headless, Pool, ReadWrite, double_exponent, pool::PoolView};
//!
//! fn double_each(mut arrays: PoolView<f32, ReadWrite>) -> cugl::Result<()> {
//!     arrays.iter_mut().try_for_each(|(_, array)| double_exponent(array))
//! }
//!
//! let mut pool = Pool::new(Auto::new(&Headless::new()?)?.buffer_zeroed(0)?);
//! let track = pool.insert(&[1.0, 2.0])?;
//!
//! let mut mapped = pool.map(ReadWrite)?;
//! double_each(mapped.view())?;
//! assert_eq!(mapped.view().get(track)?.to_vec()?, [2.0, 4.0]);
//! # Ok::<(), cugl::Error>(())
//! ```

pub(crate) mod arrays;
mod free_list;
pub(crate) mod layout;
mod view;

pub use view::{PoolLoan, PoolView};
