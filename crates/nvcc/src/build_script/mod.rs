//! Compiles a folder of `.cu` files to PTX, from a Cargo build script.
//!
//! [`Nvcc::find`] locates the compiler, and [`Folder::compile`] runs a [`Job`] for each source file.
//!
//! *Checked-in PTX* is PTX that a package commits in the subfolder `portable`, so that it also builds on machines with
//! no nvcc. A *checked build* is PTX compiled with `CUGL_CHECKED`, which turns on the index checks of `<cugl.cuh>`.

pub mod cargo;
mod checked_in;
mod folder;
mod format_1;
mod format_2;
mod nvcc;
mod outputs;
mod sources;

use std::path::Path;
use std::{fs, io};

pub use folder::{Folder, PtxFile};
pub use nvcc::{Compiled, Job, NVCC_VARIABLES, Nvcc};

/// A result whose error is a message for the person who runs the build.
pub type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Reads a text file, however an editor saved it.
///
/// A byte order mark selects UTF-8 or UTF-16 and is removed. Invalid bytes are replaced, and line ends become `\n`.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
