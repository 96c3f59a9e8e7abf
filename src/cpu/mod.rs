//! Memory, copies and kernels on the CPU.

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
