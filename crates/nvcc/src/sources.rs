//! Which files of a folder are kernels.

use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Default)]
pub struct Sources {
    /// Each `NAME.cu` that is directly in the folder.
    pub kernels: Vec<PathBuf>,
    /// CUDA files that break that rule. They may be parts of the others, so they are no error until they are asked for.
    pub strays: Vec<PathBuf>,
}

pub const RULE: &str = "a kernel file must be directly in the folder, and end in `.cu` in lower case";

impl Sources {
    pub fn of(folder: &Path) -> io::Result<Self> {
        let mut sources = Self::default();
        sources.add(folder, true)?;
        sources.kernels.sort();
        sources.strays.sort();
        Ok(sources)
    }

    fn add(&mut self, folder: &Path, is_top: bool) -> io::Result<()> {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (path, is_hidden) = (entry.path(), entry.file_name().as_encoded_bytes().starts_with(b"."));
            match path.extension() {
                _ if is_hidden => {}
                // What cannot be listed holds nothing that could be asked for.
                _ if entry.file_type()?.is_dir() => _ = self.add(&path, false),
                Some(extension) if extension == "cu" && is_top => self.kernels.push(path),
                Some(extension) if extension.eq_ignore_ascii_case("cu") => self.strays.push(path),
                _ => {}
            }
        }
        Ok(())
    }
}
