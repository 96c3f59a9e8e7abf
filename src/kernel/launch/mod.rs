//! Launching: loads checked PTX onto a backend, packs a launch's arguments, and queues or records the launch.
//!
//! A method that `kernels!` generates turns each of its arguments into an `Argument` and calls `LoadedKernels::launch`.
//! cugl's own kernels start from `BuiltIn::launch` instead. Both end in `Kernel::launch`, which allocates nothing on a
//! GPU unless the launch is being recorded.

#[allow(missing_docs)]
pub(super) mod argument;
#[allow(missing_docs)]
pub(super) mod argument_traits;
pub(crate) mod built_in;
pub(super) mod config;
pub(super) mod launcher;
pub(super) mod lent;
mod lists;
#[allow(missing_docs)]
pub(super) mod loaded;
pub(super) mod module;
mod quick;
mod textures;

use config::Launch;
