//! Where the CUDA toolkit may be. The build scripts look for nvcc here, and the library for NVRTC and its headers.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// Each names one root or a list of them. They are tried in this order.
pub const VARIABLES: [&str; 5] = ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDA_LIBRARY_PATH"];

fn listed_in(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

/// Where installers put the toolkit, the newest first.
fn installed() -> Vec<PathBuf> {
    if !cfg!(windows) {
        return vec!["/usr/local/cuda".into(), "/opt/cuda".into()];
    }
    let versions =
        Path::new(&env::var_os("ProgramFiles").unwrap_or_default()).join(r"NVIDIA GPU Computing Toolkit\CUDA");
    let mut roots: Vec<_> = fs::read_dir(versions).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    // `v9.2` is older than `v12.1`.
    roots.sort_by_key(|root| std::cmp::Reverse((root.as_os_str().len(), root.clone())));
    roots
}

pub const NVCC: &str = if cfg!(windows) { "nvcc.exe" } else { "nvcc" };

/// Each toolkit's folder of programs, in order: those that the variables name, those on `PATH`, and the installers'.
pub fn bin_folders() -> impl Iterator<Item = PathBuf> {
    let bin = |root: PathBuf| root.join("bin");
    let on_path = listed_in("PATH").into_iter().filter(|folder| folder.join(NVCC).is_file());
    VARIABLES.into_iter().flat_map(listed_in).map(bin).chain(on_path).chain(installed().into_iter().map(bin))
}
