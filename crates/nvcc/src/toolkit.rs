//! Lists the folders where the CUDA toolkit may be installed.
//!
//! Build scripts search them for nvcc, and cugl searches them for NVRTC and its headers.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The environment variables that name a toolkit's root folder, or a list of roots. They are tried in this order.
pub(crate) const ROOT_VARIABLES: [&str; 5] =
    ["CUDA_PATH", "CUDA_HOME", "CUDA_ROOT", "CUDA_TOOLKIT_ROOT_DIR", "CUDA_LIBRARY_PATH"];

pub(crate) const NVCC_FILE_NAME: &str = if cfg!(windows) { "nvcc.exe" } else { "nvcc" };

/// Returns the `bin` folder of each possible toolkit, in the order of preference. The folders need not exist.
///
/// The toolkits that variables such as `CUDA_PATH` name come first, then the folders on `PATH` that contain nvcc, and
/// then the installers' default locations.
pub fn bin_folders() -> impl Iterator<Item = PathBuf> {
    let bin = |root: PathBuf| root.join("bin");
    let from_variables = ROOT_VARIABLES.into_iter().flat_map(absolute_paths_in).map(bin);
    let on_path = absolute_paths_in("PATH").into_iter().filter(|folder| folder.join(NVCC_FILE_NAME).is_file());
    from_variables.chain(on_path).chain(default_roots().into_iter().map(bin))
}

fn absolute_paths_in(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

/// Returns the folders where installers put the toolkit. On Windows the newest version comes first.
fn default_roots() -> Vec<PathBuf> {
    if !cfg!(windows) {
        return vec!["/usr/local/cuda".into(), "/opt/cuda".into()];
    }
    let program_files = env::var_os("ProgramFiles").unwrap_or_default();
    let versions = Path::new(&program_files).join(r"NVIDIA GPU Computing Toolkit\CUDA");
    let mut roots: Vec<_> = fs::read_dir(versions).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    // Lengths are compared first, because `v9.2` is older than `v12.1`.
    roots.sort_by_key(|root| Reverse((root.as_os_str().len(), root.clone())));
    roots
}
