//! Runs the CPU backend's work: its memory, copies and kernels. The compiler for PTX is the `cugl-cpu` crate.

mod arrays;
#[cfg_attr(not(feature = "cpu-kernels"), path = "no_kernels.rs")]
mod kernels;
mod memory;
mod replay;
pub(crate) mod threads;
mod workspace;

pub(crate) use kernels::{CpuFunction, CpuModule};
pub(crate) use memory::{HostStore, copy, fill, pointer};
pub(crate) use replay::{Work, replay};
pub(crate) use workspace::Workspace;

/// Each block of a cooperative launch has a host thread of its own. This is more blocks than an H200 can have.
pub(crate) const MAX_COOPERATIVE_BLOCKS: usize = 4608;
