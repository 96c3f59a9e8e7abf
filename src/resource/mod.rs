//! The traits for objects that can be shared and mapped together, and the information that a backend keeps about them.
//!
//! A *resource* is an OpenGL buffer or image that is registered with a backend, as a [`Shared`]. A *batch* is a set of
//! resources that are mapped in one call.
//!
//! ```
//! use cugl::resource::{Kind, Shareable};
//! use cugl::{Auto, Backend, Headless, Shared, WriteDiscard};
//!
//! /// Takes a plain, vertex, index or any other buffer of words.
//! fn clear(buffer: &mut Shared<impl Shareable<Content = [u32]>>) -> cugl::Result<()> {
//!     buffer.map(WriteDiscard)?.view().fill(0)
//! }
//!
//! let device = Auto::new(&Headless::new()?)?;
//! let mut counts = device.buffer_from_slice(&[1, 2])?;
//! clear(&mut counts)?;
//! assert_eq!(counts.gl().read()?, [0, 0]);
//!
//! let listed = &device.resources()[0];
//! assert_eq!((listed.id, listed.kind, listed.bytes), (counts.id(), Kind::Buffer, 8));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod array;
mod batch;
mod binding;
mod changes;
mod content;
mod create;
pub(crate) mod image;
mod map_unmap;
pub(crate) mod mapping;
mod memory;
mod mirror;
mod registration;
mod resize;
pub(crate) mod shared;
mod state;
mod unwritten;

pub(crate) use array::DeviceArray;
pub use batch::{Batch, Loan};
pub(crate) use batch::{IsMapped, Members, Overwrite, Resources};
pub(crate) use binding::KeptContents;
pub(crate) use content::Adapter;
pub use content::{Content, Shareable, Texels};
pub use create::Texture;
pub(crate) use create::{CreateImage, MAX_BUFFER_BYTES, allocate_buffer};
pub(crate) use image::DeviceImage;
pub(crate) use map_unmap::Member;
pub(crate) use mapping::Mapped;
pub(crate) use memory::Owner;
pub use resize::Resizable;
pub(crate) use resize::{Mipmaps, Reallocate};
pub(crate) use shared::Shared;
pub(crate) use state::Resource;

pub use crate::types::info::{MirrorInfo, ResourceId, ResourceInfo};
pub use crate::types::object::Kind;
