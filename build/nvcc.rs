//! Finds and runs nvcc.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::toolkit;

/// Variables that nvcc itself reads.
const NVCC_OPTIONS: [&str; 3] = ["NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// The oldest that every nvcc from 10 to 13 accepts. The build machine's GPU says nothing about the user's.
pub const ARCHITECTURE: &str = "compute_75";

pub struct Nvcc {
    path: PathBuf,
    /// Whether `NVCC` named it. Any other was merely found, perhaps through a variable that an installer set.
    pub is_named: bool,
}

impl Nvcc {
    /// Also tells cargo what the choice depends on.
    pub fn find() -> Option<Self> {
        for name in ["NVCC", "DOCS_RS"].iter().chain(&toolkit::VARIABLES).chain(&NVCC_OPTIONS) {
            println!("cargo::rerun-if-env-changed={name}");
        }
        let nvcc = match env::var_os("NVCC").filter(|nvcc| !nvcc.is_empty()) {
            _ if env::var_os("DOCS_RS").is_some() => None,
            Some(nvcc) => (nvcc != "none").then(|| Self { path: nvcc.into(), is_named: true }),
            None => Self::search().map(|path| Self { path, is_named: false }),
        }?;
        if nvcc.path.is_file() {
            println!("cargo::rerun-if-changed={}", nvcc.path.display());
        }
        Some(nvcc)
    }

    fn search() -> Option<PathBuf> {
        toolkit::bin_folders().map(|folder| folder.join(toolkit::NVCC)).find(|nvcc| nvcc.is_file())
    }

    /// Writes the PTX of `source` to `ptx`. Either way the result is nvcc's own messages.
    pub fn compile(
        &self,
        source: &Path,
        ptx: &Path,
        architecture: &str,
        options: &[OsString],
    ) -> Result<String, String> {
        let mut command = Command::new(&self.path);
        // No host code is generated, so the version of the host compiler hardly matters.
        command.args(["--ptx", "--gpu-architecture", architecture, "--allow-unsupported-compiler"]).args(options);
        let (succeeded, messages) = match command.arg("-o").arg(ptx).arg(source).output() {
            Ok(output) => {
                (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
            }
            Err(error) => (false, error.to_string()),
        };
        let hint = match messages.contains("cl.exe") {
            true => "\nnvcc needs Visual Studio's cl.exe: build in a Developer Command Prompt, or set NVCC_CCBIN.",
            false => "",
        };
        match succeeded {
            true => Ok(messages),
            false => Err(format!("{} could not compile {}:\n{messages}{hint}", self.path.display(), source.display())),
        }
    }
}
