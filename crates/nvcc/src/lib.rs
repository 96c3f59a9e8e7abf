//! Finds and runs nvcc, and reads and writes checked-in PTX.
//!
//! - [`toolkit`] lists the folders where the CUDA toolkit may be installed.
//! - [`messages`] shortens the log of a failed compilation.
//! - [`HEADERS`] has the text of `<cugl.cuh>` and `<cugl_math.cuh>`.
//! - `build_script`, behind the feature `build-script`, compiles a folder of `.cu` files to PTX. cugl's own build
//!   script and `cugl-build` both use it.
//!
//! cugl also uses the first three at run time, when it compiles with NVRTC.
//!
//! This crate is a part of cugl, and its interface may change in any release. Depend on `cugl` and `cugl-build`
//! instead.

#![warn(missing_docs)]

#[cfg(feature = "build-script")]
pub mod build_script;
pub mod fallback;
pub mod messages;
pub mod toolkit;

/// The name and the text of each header that every kernel may include.
pub const HEADERS: [(&str, &str); 2] =
    [("cugl.cuh", include_str!("../include/cugl.cuh")), ("cugl_math.cuh", include_str!("../include/cugl_math.cuh"))];
