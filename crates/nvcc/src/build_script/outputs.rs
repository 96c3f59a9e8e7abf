//! Writes the files in `OUT_DIR` that `include_ptx!` reads.
//!
//! `include_ptx!("NAME")` includes `cugl/NAME.rs`, which holds one Rust expression: either an `include_str!` of
//! `NAME.ptx`, or a `compile_error!` that says why the source was not compiled.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs, io};

use super::Result;

/// The source of each PTX file that this run of the build script has written. It is `None` until [`Outputs::open`].
static WRITTEN: Mutex<Option<BTreeMap<PathBuf, PathBuf>>> = Mutex::new(None);

pub(super) struct Outputs {
    out_dir: PathBuf,
}

impl Outputs {
    /// Finds `OUT_DIR`. The first call removes an earlier run's files, so that a deleted kernel cannot be included.
    pub fn open() -> Result<Self> {
        let out_dir = env::var_os("OUT_DIR").ok_or("cugl-build must be called from a build script")?;
        let outputs = Self { out_dir: out_dir.into() };
        let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
        if written.is_none() {
            for entry in fs::read_dir(outputs.expression_folder()).into_iter().flatten() {
                _ = fs::remove_file(outputs.out_dir.join(entry?.file_name()).with_extension("ptx"));
            }
            _ = fs::remove_dir_all(outputs.expression_folder());
            *written = Some(BTreeMap::new());
        }
        Ok(outputs)
    }

    /// Writes the PTX of `source`. Fails if a source in another folder has the same file name.
    pub fn write_ptx(&self, source: &Path, ptx: &str) -> Result<()> {
        let file = Path::new(source.file_name().unwrap_or_default()).with_extension("ptx");
        let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(other) = written.get_or_insert_default().insert(file.clone(), source.into())
            && other != source
        {
            return Err(format!("{} and {} have the same name; rename one", other.display(), source.display()).into());
        }
        let included = Path::new("..").join(&file);
        self.write_expression(&file, format!("::std::include_str!({:?})", included.to_string_lossy()))?;
        fs::write(self.out_dir.join(file), ptx)?;
        Ok(())
    }

    /// Makes `include_ptx!` of `file` a compile error with this message, unless that name already has an expression.
    pub fn write_error(&self, file: &Path, message: &str) -> io::Result<()> {
        if self.expression_path(file).exists() {
            return Ok(());
        }
        self.write_expression(file, format!("::std::compile_error!({message:?})"))
    }

    fn expression_folder(&self) -> PathBuf {
        self.out_dir.join("cugl")
    }

    /// Returns the path of the expression for `file`, whose own extension is ignored.
    fn expression_path(&self, file: &Path) -> PathBuf {
        self.expression_folder().join(file).with_extension("rs")
    }

    fn write_expression(&self, file: &Path, code: String) -> io::Result<()> {
        let path = self.expression_path(file);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, code)
    }
}
