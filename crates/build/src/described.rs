//! Compiles a file to PTX that carries its description, unless an earlier run has done so.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use cugl_nvcc::folder::Result;
use cugl_nvcc::nvcc::{Compiled, Job, NVCC_OPTIONS};
use cugl_ptx::description::{debug_flags, describe};

/// What is kept in `OUT_DIR` for each job.
#[derive(Serialize, Deserialize)]
struct Kept {
    fingerprint: String,
    ptx: String,
    messages: String,
    files: Vec<PathBuf>,
}

fn hash(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// A header that is added may hide one of the same name, so the names in a folder count.
fn add_names(folder: &Path, depth: usize, names: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten() {
        let (path, name) = (folder.join(entry.file_name()), entry.file_name());
        if name == "target" || name == "portable" || name.as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if depth > 0 && path.is_dir() {
            add_names(&path, depth - 1, names);
        }
        names.push(path);
    }
}

/// It changes with all that the outcome depends on, beside the job itself.
fn fingerprint(job: &Job, files: &[PathBuf]) -> String {
    let stamp = |path: &Path| fs::metadata(path).and_then(|facts| Ok((facts.len(), facts.modified()?))).ok();
    let programs = [stamp(&job.nvcc.path), env::current_exe().ok().and_then(|script| stamp(&script))];
    let (own, others): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_own(job, file));
    let mut names = Vec::new();
    let options = job.flags.iter().cloned().chain(NVCC_OPTIONS.iter().filter_map(env::var_os));
    let options = Vec::from_iter(options.map(|option| option.to_string_lossy().into_owned()));
    let words = options.iter().flat_map(|option| option.split([' ', ',', '=']).chain([&**option]));
    let in_options = words.map(|word| Path::new(word.trim_start_matches("-I").trim_start_matches("-isystem")));
    let beside = own.iter().filter_map(|file| file.parent()).chain([Path::new("")]);
    let includes = job.includes.iter().map(PathBuf::as_path).chain(in_options.filter(|path| path.is_dir()));
    let folders = std::collections::BTreeSet::from_iter(beside.chain(includes));
    folders.into_iter().for_each(|folder| add_names(folder, if folder == Path::new("") { 0 } else { 4 }, &mut names));
    names.sort();
    let own = Vec::from_iter(own.iter().map(|file| fs::read(file).map(hash).ok()));
    let others = Vec::from_iter(others.iter().map(|file| stamp(file)));
    hash(format!("{:?}", (programs, NVCC_OPTIONS.map(env::var_os), names, own, others)))
}

/// Whether a file is the user's, and not the toolkit's or the system's.
fn is_own(job: &Job, file: &Path) -> bool {
    let mut folders = job.includes.iter().map(PathBuf::as_path).chain(job.source.parent());
    file.is_relative()
        || folders.any(|folder| folder.is_absolute() && !folder.starts_with("/usr") && file.starts_with(folder))
}

fn compile_anew(job: &Job) -> Result<Compiled> {
    let mut compiled = job.compile()?;
    let own = compiled.files.iter().filter(|file| is_own(job, file));
    let own = Vec::from_iter(own.filter_map(|file| Some((file.canonicalize().ok()?, file))));
    let name = |path: &str| {
        let path = Path::new(path).canonicalize().ok()?;
        own.iter().find(|(real, _)| *real == path).map(|(_, file)| file.to_string_lossy().replace('\\', "/"))
    };
    let flags = Vec::from_iter(debug_flags(job.flags).map(Into::into).chain(job.flags.iter().cloned()));
    let debug =
        |more: &str| Job { flags: &flags, more, ..*job }.compile().map(|it| it.ptx).map_err(|it| it.to_string());
    match describe(&compiled.ptx, debug, name) {
        Ok(description) => compiled.ptx += &description.comment(),
        Err(cause) => {
            let source = job.source.display();
            compiled.messages +=
                &format!("{source} has no bindings, and its structs are not checked. With -G, {cause}");
        }
    }
    Ok(compiled)
}

pub fn compile(job: &Job) -> Result<Compiled> {
    let folder = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("cugl-kept");
    fs::create_dir_all(&folder)?;
    let path = folder.join(hash(format!("{job:?}")));
    let kept = fs::read(&path).ok().and_then(|json| serde_json::from_slice::<Kept>(&json).ok());
    if let Some(Kept { ptx, messages, files, .. }) = kept.filter(|it| it.fingerprint == fingerprint(job, &it.files)) {
        return Ok(Compiled { ptx, messages, files });
    }
    let start = std::time::SystemTime::now();
    let Compiled { ptx, messages, files } = compile_anew(job)?;
    let kept = Kept { fingerprint: fingerprint(job, &files), ptx, messages, files };
    // A file that was saved meanwhile may not be the one that nvcc read.
    let is_settled = |file| fs::metadata(file).and_then(|facts| facts.modified()).is_ok_and(|time| time < start);
    if let (true, Ok(json)) = (kept.files.iter().all(is_settled), serde_json::to_vec(&kept)) {
        fs::write(path, json)?;
    }
    Ok(Compiled { ptx: kept.ptx, messages: kept.messages, files: kept.files })
}
