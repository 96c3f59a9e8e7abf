//! Finds and runs nvcc, and reads and writes checked-in PTX. Both cugl's own build script and `cugl-build` use it.
//!
//! This crate is a part of cugl, and its interface changes with any release. Depend on `cugl` and `cugl-build` instead.

#[cfg(feature = "build-script")]
mod checked_in;
#[cfg(feature = "build-script")]
pub mod folder;
#[cfg(feature = "build-script")]
mod format_1;
pub mod messages;
#[cfg(feature = "build-script")]
pub mod nvcc;
#[cfg(feature = "build-script")]
mod outputs;
#[cfg(feature = "build-script")]
mod sources;
pub mod toolkit;

/// The text of `<cugl.cuh>`, which every kernel may include.
pub const HEADER: &str = include_str!("../include/cugl.cuh");
