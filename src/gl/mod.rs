//! Every OpenGL call that cugl makes itself: opening contexts, querying objects, and copying data in and out of them.
//!
//! The app shares the context with cugl, and libraries such as glium and egui cache its state. So everything here uses
//! direct state access, or restores the bindings and settings that it changes.
//!
//! Terms that these modules use:
//!
//! - A *name* is OpenGL's integer handle for an object.
//! - An *image* is a texture or a renderbuffer.
//! - A *twin* is a texture that CUDA can share, kept beside an image that it cannot. See [`twin`].
//! - The pixel state is *neutral* when transfers are tightly packed and change no values. See [`state`].
//!
//! Several sequences of calls work around the behaviour of a driver, so their order matters. docs/architecture.md lists
//! them under "Driver behaviour that shapes the code".

mod allocate;
#[cfg(target_os = "linux")]
mod attach;
mod bind;
mod cleanup;
mod context;
mod describe;
mod edit;
mod errors;
mod es;
mod formats;
#[cfg(feature = "headless")]
mod headless;
mod image;
mod layer;
mod mipmaps;
mod offload;
mod parameters;
mod platform;
mod programs;
mod share_group;
mod staging;
mod state;
mod transfer;
mod twin;
mod write_order;

pub(crate) use cleanup::Release;
#[cfg(test)]
pub(crate) use context::Open;
pub(crate) use context::{Context, CurrentContext};
pub use context::{GlContext, RawContext};
use describe::target;
pub(crate) use describe::{Namespace, storage_text, without_twin};
pub(crate) use edit::Edit;
#[cfg(feature = "headless")]
pub use headless::Headless;
pub(crate) use offload::nvidia_driver_is_loaded;
pub use offload::prefer_nvidia_gpu;
pub(crate) use transfer::{PackedBytes, check_transferable};
pub(crate) use twin::TwinTexture;
pub(crate) use {describe::target as gl_target, staging::StagingBuffer};

/// Calls a GL function that has one out-parameter, and returns the value that it wrote.
fn out<T: Default>(query: impl FnOnce(*mut T)) -> T {
    let mut value = T::default();
    query(&mut value);
    value
}

/// The bindings that the build script generates with `gl_generator`.
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn, missing_debug_implementations, unused)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/gl.rs"));
}
