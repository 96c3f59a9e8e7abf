//! Raw OpenGL: contexts, what a name refers to, and moving bytes in and out of objects.
//!
//! Everything uses direct state access, or restores what it binds, so the caches of glium and egui stay true.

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
mod group;
#[cfg(feature = "headless")]
mod headless;
mod image;
mod layer;
mod mipmaps;
mod offload;
mod parameters;
mod platform;
mod programs;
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
pub(crate) use transfer::{Bytes, check_transferable};
pub(crate) use twin::TwinTexture;
pub(crate) use {describe::target as gl_target, staging::StagingBuffer};

/// Makes a query that has one out-parameter.
fn out<T: Default>(query: impl FnOnce(*mut T)) -> T {
    let mut value = T::default();
    query(&mut value);
    value
}

#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unsafe_op_in_unsafe_fn, missing_debug_implementations, unused)]
mod sys {
    include!(concat!(env!("OUT_DIR"), "/gl.rs"));
}
