//! Compiles a folder of CUDA kernels for cugl. This is a whole `build.rs`:
//!
//! ```no_run
//! fn main() {
//!     cugl_build::compile("kernels");
//! }
//! ```
//!
//! Each `kernels/NAME.cu` may `#include <cugl.cuh>`, and the program gets its bindings from
//! `cugl::include_kernels!("NAME")`, or its PTX alone from `cugl::include_ptx!("NAME")`.
//! It is compiled again only when it or any header of its changes. nvcc's errors fail the build, and its warnings are cargo's.
//!
//! | Variable | Effect |
//! |---|---|
//! | `NVCC` | The compiler, or `none` to use the checked-in PTX. Without it, nvcc is looked for under `CUDA_PATH`, `CUDA_HOME`, `CUDA_ROOT`, `CUDA_TOOLKIT_ROOT_DIR` and `CUDA_LIBRARY_PATH`, on `PATH`, and where installers put it. |
//! | `CUGL_ARCHITECTURE` | Overrides [`Build::architecture`]. |
//! | `CUGL_WRITE_PTX=1` | Also writes `kernels/portable/NAME.ptx`, to be checked in. |
//!
//! # Builders with no nvcc
//!
//! Run `CUGL_WRITE_PTX=1 cargo build` and commit `kernels/portable`. That PTX is used where there is no nvcc, where one
//! that `NVCC` did not name fails, and at run time if the driver is too old for the build's own. It holds a plain and
//! a checked build. An older nvcc writes PTX that more drivers take.
//!
//! Each file starts with a line `// cugl-build 2: SHA-256 NAME` for the flags, the source and each header but the
//! toolkit's and the system's. If one has changed since, in more than its line ends or a byte order mark, the file is not
//! used: the build warns, or fails if it has no nvcc. A header outside the package that a builder does not have counts as
//! unchanged. The plain PTX follows, and then the checked PTX with `//+ ` before each line. Each ends with its
//! description, as JSON after `//@ `.
//!
//! Files of format 1 are read too. They have no checked build and no description, so they give no bindings.

#![warn(missing_docs, missing_debug_implementations)]
#![allow(clippy::needless_doctest_main)]

mod bindings;
mod described;

use std::env;
use std::ffi::OsString;
use std::path::Path;

use cugl_nvcc::folder::{Folder, or_exit, relative};
use cugl_nvcc::nvcc::Nvcc;

/// Compiles each `.cu` file in `folder`, with the defaults of [`Build`].
pub fn compile(folder: impl AsRef<Path>) {
    Build::new(folder).compile();
}

/// [`compile`] with choices.
///
/// ```no_run
/// cugl_build::Build::new("kernels").architecture("compute_50").flag("--use_fast_math").include("vendor").compile();
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `compile` is called"]
pub struct Build(Folder);

fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty() && value != "0")
}

impl Build {
    /// For the `.cu` files directly in `folder`, less the hidden ones.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        let checked = Some(env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some());
        Self(Folder { checked, compiler: described::compile, ..Folder::new(folder.as_ref()) })
    }

    /// The oldest GPU to run on. The default, `compute_75`, is Turing (GeForce 16 and 20), and the oldest that nvcc 13
    /// writes. nvcc 12 goes back to `compute_50`. A compute capability, such as `86` or `8.6`, will do too.
    pub fn architecture(self, architecture: impl Into<String>) -> Self {
        Self(Folder { architecture: architecture.into(), ..self.0 })
    }

    /// Adds an argument for nvcc.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.0.flags.push(flag.into());
        self
    }

    /// Adds a folder of headers.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.includes.push(relative(folder.as_ref()));
        self
    }

    /// Whether `cugl::Slice` and `cugl::Surface` check their indices, which also makes each launch wait for its kernel.
    /// By default they do if the package is built with debug assertions.
    pub fn checked(self, checked: bool) -> Self {
        Self(Folder { checked: Some(checked), ..self.0 })
    }

    /// Writes the PTX and the bindings, or ends the build script with the reason why it cannot.
    pub fn compile(self) {
        let (target, write) = (variable("CUGL_ARCHITECTURE"), variable("CUGL_WRITE_PTX").is_some());
        let nvcc = Nvcc::find();
        if variable("NVCC").is_none() {
            println!("cargo::rerun-if-env-changed=PATH");
        }
        or_exit(self.0.compile(nvcc, target, write).and_then(bindings::write));
    }
}
