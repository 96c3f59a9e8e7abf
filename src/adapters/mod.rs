//! The types of other libraries that cugl can share or copy.

#[cfg(feature = "cudarc")]
mod cudarc;
mod glium_buffers;
mod glium_images;
mod raw;

pub use raw::{RawBuffer, RawImage, RawName};
