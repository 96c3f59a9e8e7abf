//! Compiles CUDA kernels to PTX in a build script, and generates Rust bindings for them that cugl launches.
//!
//! This is a complete `build.rs`:
//!
//! ```no_run
//! fn main() {
//!     cugl_build::compile("kernels");
//! }
//! ```
//!
//! For each `kernels/NAME.cu`, the program can then use `cugl::include_kernels!("NAME")` to get the bindings, or
//! `cugl::include_ptx!("NAME")` to get only the PTX. To set the architecture, nvcc's flags or include folders, use
//! [`Build`] in place of [`compile`].
//!
//! A source may include `<cugl.cuh>` and `<cugl_math.cuh>`. It is compiled again only when it or one of its headers
//! changes. nvcc's errors fail the build, and its warnings appear as Cargo's warnings.
//!
//! A source may use the device functions and variables that the folder's other sources define. They are linked into its
//! PTX, and one that is defined nowhere fails the build.
//!
//! # Environment variables
//!
//! | Variable | Effect |
//! |---|---|
//! | `NVCC` | Names the compiler. `NVCC=none` uses the checked-in PTX instead. |
//! | `CUGL_ARCHITECTURE` | Overrides [`Build::architecture`]. |
//! | `CUGL_WRITE_PTX=1` | Also writes `kernels/portable/NAME.ptx`, for you to check in. |
//!
//! If `NVCC` is not set, nvcc is searched for under `CUDA_PATH`, `CUDA_HOME`, `CUDA_ROOT`, `CUDA_TOOLKIT_ROOT_DIR` and
//! `CUDA_LIBRARY_PATH`, then on `PATH`, and then where installers put it.
//!
//! # Building without nvcc
//!
//! To let your package build on machines with no CUDA toolkit, run `CUGL_WRITE_PTX=1 cargo build` and commit
//! `kernels/portable`. This *checked-in PTX* is used in three cases:
//!
//! - There is no nvcc.
//! - nvcc fails, and was found by the search rather than named by `NVCC`.
//! - At run time, the driver is too old for the PTX that the build's nvcc wrote. The older the nvcc that writes the
//!   checked-in PTX, the more drivers accept it.
//!
//! Checked-in PTX is out of date once the flags, the source or one of your headers has changed. It is then not used:
//! the build warns, or fails if there is no nvcc. Changes to line ends and byte order marks do not count, and neither
//! do changes to cugl's, the toolkit's or the system's headers. A header outside the package counts as
//! unchanged on a machine that does not have it.
//!
//! ## File format
//!
//! 1. A line `// cugl-build 3: SHA-256 NAME` holds the hash of each input: the flags, each source and each header.
//! 2. The PTX without index checks follows.
//! 3. The PTX [with index checks](Build::checked) comes last if it differs, with `//+ ` before each line.
//!
//! Each of the two builds ends with a description of its kernels' C++ types, as JSON after `//@ `. The bindings are
//! generated from that description.
//!
//! Files of earlier formats are still read. They have no line information, so errors name a line of the PTX. Format 1,
//! which release 0.1 wrote, also has no index checks and no description, so it gives no bindings.

#![warn(missing_docs, missing_debug_implementations)]
#![allow(clippy::needless_doctest_main)]

mod bindings;
mod cache;
mod describe;
mod link;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cugl_nvcc::build_script::cargo::{or_exit, relative_to_package};
use cugl_nvcc::build_script::{Folder, Nvcc};

/// Compiles each `.cu` file in `folder` with the default settings. This is short for `Build::new(folder).compile()`.
///
/// On an error, it prints the reason and exits the build script, as [`Build::compile`] does.
pub fn compile(folder: impl AsRef<Path>) {
    Build::new(folder).compile();
}

/// The settings for compiling one folder of kernels.
///
/// ```no_run
/// cugl_build::Build::new("kernels").architecture("compute_50").flag("--use_fast_math").include("vendor").compile();
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `compile` is called"]
pub struct Build(Folder);

impl Build {
    /// Starts a build of the `.cu` files that are directly in `folder`. Hidden files are skipped.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        let checked = Some(env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some());
        Self(Folder { checked, compiler: link::compile, ..Folder::new(folder.as_ref()) })
    }

    /// Sets the oldest GPU architecture that the kernels must run on, such as `compute_86`, `86` or `8.6`.
    ///
    /// The default is `compute_75`, which is Turing (GeForce 16 and 20) and the oldest that nvcc 13 supports. nvcc 12
    /// goes back to `compute_50`.
    pub fn architecture(self, architecture: impl Into<String>) -> Self {
        Self(Folder { architecture: architecture.into(), ..self.0 })
    }

    /// Adds one argument to nvcc's command line.
    pub fn flag(mut self, flag: impl Into<OsString>) -> Self {
        self.0.flags.push(flag.into());
        self
    }

    /// Adds a folder to search for headers.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.includes.push(relative_to_package(folder.as_ref()));
        self
    }

    /// Sets whether this is a *checked build*, which by default it is if the package has debug assertions.
    ///
    /// In a checked build, a launch on a GPU waits for its kernel and returns its error, and a launch on the CPU also
    /// finds data races and uses of unwritten memory. `cugl::Slice`, `cugl::List` and `cugl::Surface` compare each index
    /// with their own length. A safe kernel's accesses are checked in every build.
    pub fn checked(self, checked: bool) -> Self {
        Self(Folder { checked: Some(checked), ..self.0 })
    }

    /// Compiles the kernels, and writes their PTX and bindings into `OUT_DIR`.
    ///
    /// On an error, it prints the reason and exits the build script with a failure. The usual reasons are:
    ///
    /// - The folder has no `.cu` file, or has one with the same name as a file that an earlier call compiled.
    /// - nvcc is missing or rejects a source, and [checked-in PTX](crate#building-without-nvcc) cannot be used.
    pub fn compile(self) {
        let architecture = variable("CUGL_ARCHITECTURE");
        let check_in = variable("CUGL_WRITE_PTX").is_some();
        let nvcc = Nvcc::find();
        if variable("NVCC").is_none() {
            println!("cargo::rerun-if-env-changed=PATH");
        }
        // `kernels!` reads this, so it also holds for the kernels that the package compiles at run time.
        static IS_CHECKED: AtomicBool = AtomicBool::new(false);
        IS_CHECKED.fetch_or(self.0.checked == Some(true), Relaxed);
        println!("cargo::rustc-env=CUGL_CHECKED_BUILD={}", u8::from(IS_CHECKED.load(Relaxed)));
        let files = or_exit(self.0.compile(nvcc, architecture, check_in));
        or_exit(bindings::write(files));
    }
}

/// Reads an environment variable, and has Cargo watch it. An empty value or `0` counts as unset.
fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty() && value != "0")
}
