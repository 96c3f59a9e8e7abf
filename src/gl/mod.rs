//! Raw OpenGL: contexts, what a name refers to, and moving bytes in and out of objects.
//!
//! Everything uses direct state access, or restores what it binds, so the caches of glium and egui stay true.

#[cfg(all(feature = "cuda", target_os = "linux"))]
mod attach;
mod context;
mod describe;
mod formats;
#[cfg(feature = "headless")]
mod headless;
mod platform;
#[cfg(feature = "cuda")]
mod staging;
mod transfer;

#[cfg(all(test, feature = "cuda"))]
pub(crate) use context::Open;
pub(crate) use context::{Context, Current};
pub use context::{GlContext, RawContext};
pub(crate) use describe::Namespace;
#[cfg(feature = "headless")]
pub use headless::Headless;
pub(crate) use transfer::{Bytes, check_transferable};
#[cfg(feature = "cuda")]
pub(crate) use {describe::target, staging::StagingBuffer};

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn, missing_debug_implementations, unused)]
mod api {
    include!(concat!(env!("OUT_DIR"), "/gl.rs"));
}
