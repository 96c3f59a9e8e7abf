//! Decides which files of a folder are compiled.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Result;

/// The CUDA files in a folder, apart from hidden ones. Both lists are sorted.
#[derive(Default)]
pub(super) struct Sources {
    /// The files to compile: each `NAME.cu` that is directly in the folder.
    pub kernels: Vec<PathBuf>,
    /// The `.cu` files in subfolders, and those whose extension is not in lower case.
    ///
    /// The other sources may `#include` these, so one is an error only when `include_ptx!` asks for it.
    pub skipped: Vec<PathBuf>,
}

/// Returns the message for a file in [`Sources::skipped`].
pub(super) fn why_skipped(file: &Path) -> String {
    let rule = "a kernel file must be directly in the folder, and end in `.cu` in lower case";
    format!("{} is not compiled: {rule}", file.display())
}

impl Sources {
    /// Lists `folder`. Fails if it cannot be read or has no file to compile.
    pub fn find(folder: &Path) -> Result<Self> {
        let name = folder.display();
        let mut sources = Self::default();
        sources.add(folder, true).map_err(|error| format!("the folder {name} cannot be read: {error}"))?;
        sources.kernels.sort();
        sources.skipped.sort();
        if sources.kernels.is_empty() {
            let reasons: String = sources.skipped.iter().map(|file| format!("\n{}", why_skipped(file))).collect();
            return Err(format!("the folder {name} has no .cu file{reasons}").into());
        }
        Ok(sources)
    }

    fn add(&mut self, folder: &Path, is_top: bool) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            }
            let path = entry.path();
            if entry.file_type()?.is_dir() {
                // A subfolder is listed only to improve error messages, so one that cannot be read is no error.
                _ = self.add(&path, false);
                continue;
            }
            match path.extension() {
                Some(extension) if extension == "cu" && is_top => self.kernels.push(path),
                Some(extension) if extension.eq_ignore_ascii_case("cu") => self.skipped.push(path),
                _ => {}
            }
        }
        Ok(())
    }
}
