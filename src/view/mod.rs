//! The traits that describe views: their access, their elements, and groups of them.
//!
//! A *view* is borrowed access to memory on a backend. A [`View`] covers a buffer's elements, and an [`ImageView`]
//! covers an image's texels.
//!
//! A view's access is part of its type. Bound it by [`Readable`] or [`Writable`] to accept any view that allows enough:
//!
//! ```
//! use cugl::view::{Readable, Writable};
//! use cugl::{Auto, Backend, Headless, ReadOnly, View};
//!
//! fn keep_start(from: View<u32, impl Readable>, mut to: View<u32, impl Writable>) -> cugl::Result<()> {
//!     to.copy_from(&from.slice(..to.len())?)
//! }
//!
//! let device = Auto::new(&Headless::new()?)?;
//! let mut buffer = device.buffer_from_slice(&[1, 2, 3])?;
//! let mut start = device.array(2)?;
//! keep_start(buffer.map(ReadOnly)?.view(), start.view())?;
//! assert_eq!(start.view().to_vec()?, [1, 2]);
//! # Ok::<(), cugl::Error>(())
//! ```

pub(crate) mod buffer;
mod cpu;
mod cuda;
mod erased;
mod group;
pub(crate) mod image;
pub(crate) mod list;
pub(crate) mod native;
mod raw;
mod surface;
pub(crate) mod transfer;
mod untyped;

pub(crate) use buffer::View;
pub(crate) use erased::AnyView;
pub use group::Views;
pub(crate) use group::{BackendProof, PoolArrays, ViewGroup, Visitor};
pub(crate) use image::ImageView;
pub use list::{Array, Elements};
pub(crate) use list::{Bytes, HasBytes, HasParts, List, MAX_ELEMENTS};
pub(crate) use native::{Natives, native};
pub(crate) use raw::{Dirty, RawView, Source};
pub(crate) use surface::check_sampling;
pub(crate) use untyped::UntypedView;

pub use crate::types::access::{Access, InvalidMapFlags, Readable, Writable};
pub use crate::types::format::Texel;
