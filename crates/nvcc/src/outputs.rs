//! What `include_ptx!` finds in `OUT_DIR`: for each name, a Rust expression that is the PTX or a compile error.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, io};

use crate::folder::Result;

/// The source behind each name that this run of the build script has given PTX.
static WRITTEN: Mutex<Option<BTreeMap<PathBuf, PathBuf>>> = Mutex::new(None);

pub struct Outputs(PathBuf);

impl Outputs {
    /// The first call removes what an earlier run wrote, so that a kernel that is gone cannot be included.
    pub fn open() -> Result<Self> {
        let out = Self(env::var_os("OUT_DIR").ok_or("cugl-build must be called from a build script")?.into());
        let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
        if written.is_none() {
            for entry in fs::read_dir(out.expressions()).into_iter().flatten() {
                _ = fs::remove_file(out.0.join(entry?.file_name()).with_extension("ptx"));
            }
            _ = fs::remove_dir_all(out.expressions());
            *written = Some(BTreeMap::new());
        }
        Ok(out)
    }

    fn expressions(&self) -> PathBuf {
        self.0.join("cugl")
    }

    /// `file` is the name with any extension.
    fn expression(&self, file: &Path, code: String) -> io::Result<()> {
        let path = self.expressions().join(file).with_extension("rs");
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, code)
    }

    pub fn write(&self, source: &Path, ptx: &str) -> Result<()> {
        let file = Path::new(source.file_name().unwrap_or_default()).with_extension("ptx");
        let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(other) = written.get_or_insert_default().insert(file.clone(), source.into())
            && other != source
        {
            return Err(format!("{} and {} have one name; rename one", other.display(), source.display()).into());
        }
        self.expression(&file, format!("::std::include_str!({:?})", Path::new("..").join(&file).to_string_lossy()))?;
        Ok(fs::write(self.0.join(file), ptx)?)
    }

    /// Makes `message` the compile error for a file's name, unless that has PTX.
    pub fn refuse(&self, file: &Path, message: &str) -> io::Result<()> {
        if self.expressions().join(file).with_extension("rs").exists() {
            return Ok(());
        }
        self.expression(file, format!("::std::compile_error!({message:?})"))
    }
}
