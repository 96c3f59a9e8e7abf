//! A build script's interface to Cargo: the directives that it prints, its exit status and its package's folder.

use std::env;
use std::path::{Path, PathBuf};

use super::Result;

/// Makes `path` relative to the package's root, if it is inside the package.
///
/// Checked-in PTX records paths, and a relative path means the same on every machine.
pub fn relative_to_package(path: &Path) -> PathBuf {
    let package = env::var_os("CARGO_MANIFEST_DIR");
    package.and_then(|package| path.strip_prefix(package).ok()).unwrap_or(path).into()
}

/// Returns the value, or prints the error and ends the build script with a failure.
pub fn or_exit<T>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(1)
    })
}

/// Has Cargo show each line of `text` as a warning.
pub fn warn(text: &str) {
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        println!("cargo::warning={line}");
    }
}

pub(super) fn rerun_if_changed(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
