//! Caches each source's PTX in `OUT_DIR`.
//!
//! Cargo reruns the whole build script when any kernel changes. The cache limits nvcc to the sources that are affected.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use cugl_nvcc::build_script::{Compiled, Job, NVCC_VARIABLES, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::describe::{self, is_user_file};

/// How many levels of subfolders are listed in a folder that may hold headers.
const MAX_DEPTH: usize = 4;

/// The cached result of one job. It is valid for as long as the job's [`fingerprint`] stays the same.
#[derive(Serialize, Deserialize)]
struct CacheEntry {
    fingerprint: String,
    ptx: String,
    messages: String,
    files: Vec<PathBuf>,
}

impl From<CacheEntry> for Compiled {
    fn from(CacheEntry { ptx, messages, files, .. }: CacheEntry) -> Self {
        Self { ptx, messages, files, linked: Vec::new() }
    }
}

/// Returns the result of [`describe::compile`], from the cache if that is up to date.
pub fn compile(job: &Job) -> Result<Compiled> {
    let folder = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("cugl-cache");
    fs::create_dir_all(&folder)?;
    let path = folder.join(hash(format!("{job:?}")));
    if let Ok(json) = fs::read(&path)
        && let Ok(entry) = serde_json::from_slice::<CacheEntry>(&json)
        && entry.fingerprint == fingerprint(job, &entry.files)
    {
        return Ok(entry.into());
    }

    let start = SystemTime::now();
    let Compiled { ptx, messages, files, .. } = describe::compile(job)?;
    let entry = CacheEntry { fingerprint: fingerprint(job, &files), ptx, messages, files };
    // If a file was saved while nvcc ran, the fingerprint may not be of the contents that nvcc read.
    let is_unchanged = |file: &PathBuf| size_and_time(file).is_some_and(|(_, modified)| modified < start);
    if entry.files.iter().all(is_unchanged)
        && let Ok(json) = serde_json::to_vec(&entry)
    {
        fs::write(path, json)?;
    }
    Ok(entry.into())
}

/// Hashes everything that a job's result depends on, apart from the job itself. `files` are the files that nvcc read.
fn fingerprint(job: &Job, files: &[PathBuf]) -> String {
    let nvcc = size_and_time(&job.nvcc.path);
    let build_script = env::current_exe().ok().and_then(|path| size_and_time(&path));
    let variables = NVCC_VARIABLES.map(env::var_os);
    // The user's files are compared by their contents, and the many others by their sizes and times.
    let (user_files, other_files): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_user_file(job, file));
    let contents: Vec<_> = user_files.iter().map(|file| fs::read(file).map(hash).ok()).collect();
    let times: Vec<_> = other_files.iter().map(|file| size_and_time(file)).collect();
    let searched = searched_paths(job, &user_files);
    hash(format!("{:?}", (nvcc, build_script, variables, searched, contents, times)))
}

/// Lists the contents of every folder that the preprocessor may search for the user's headers.
///
/// A new header may hide one of the same name later in the search, although no file that nvcc read has changed.
fn searched_paths(job: &Job, user_files: &[&PathBuf]) -> Vec<PathBuf> {
    let package_root = Path::new("");
    let mut folders = BTreeSet::from([package_root.to_owned()]);
    folders.extend(user_files.iter().filter_map(|file| file.parent()).map(Path::to_owned));
    folders.extend(job.includes.iter().cloned());
    // Any part of an option that names a folder is taken for an include folder.
    for option in job.flags.iter().cloned().chain(NVCC_VARIABLES.iter().filter_map(env::var_os)) {
        let option = option.to_string_lossy();
        for word in option.split([' ', ',', '=']).chain([&*option]) {
            let path = Path::new(word.trim_start_matches("-I").trim_start_matches("-isystem"));
            if path.is_dir() {
                folders.insert(path.to_owned());
            }
        }
    }

    let mut paths = Vec::new();
    for folder in &folders {
        let depth = if folder == package_root { 0 } else { MAX_DEPTH };
        list_folder(folder, depth, &mut paths);
    }
    paths.sort();
    paths
}

/// Appends the paths in `folder` and in `depth` levels of its subfolders, apart from hidden files and build outputs.
fn list_folder(folder: &Path, depth: usize, paths: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name == "target" || name == "portable" || name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        let path = folder.join(name);
        if depth > 0 && path.is_dir() {
            list_folder(&path, depth - 1, paths);
        }
        paths.push(path);
    }
}

fn size_and_time(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

fn hash(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
