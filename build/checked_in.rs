//! PTX that is kept beside its source, with the hashes that tell whether it is still that source's.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::folder::Result;

/// The number is the version of the format.
const PREFIX: &str = "// cugl-build 1: ";

/// Stands where a file's name does.
const FLAGS: &str = "(flags)";

/// A checkout on Windows may have other line ends, so those do not count.
fn hash(name: &str, flags: &[OsString]) -> Option<String> {
    let mut bytes = match name {
        FLAGS => flags.join("\n".as_ref()).into_encoded_bytes(),
        path => fs::read(path).ok()?,
    };
    bytes.retain(|&byte| byte != b'\r');
    Some(format!("{:x}", Sha256::digest(bytes)))
}

pub fn write(path: &Path, ptx: &str, flags: &[OsString], files: &[PathBuf]) -> Result<()> {
    let names = files.iter().filter(|file| file.is_relative()).map(|file| file.to_string_lossy().replace('\\', "/"));
    let line = |name: String| Some(format!("{PREFIX}{} {name}\n", hash(&name, flags)?));
    let text =
        [FLAGS.into()].into_iter().chain(names).filter_map(line).collect::<String>() + ptx.trim_end_matches('\0');
    // Writing the same again would make cargo run the build script for ever after.
    if !fs::read_to_string(path).is_ok_and(|old| old == text) {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    Ok(())
}

/// The PTX or why it is out of date, or `None` if there is none.
pub fn read(path: &Path, flags: &[OsString]) -> Option<Result<String>> {
    let text = fs::read_to_string(path).ok()?;
    let hashes: Vec<_> = text.lines().map_while(|line| line.strip_prefix(PREFIX)?.split_once(' ')).collect();
    for (_, file) in hashes.iter().filter(|&&(_, name)| name != FLAGS) {
        println!("cargo::rerun-if-changed={file}");
    }
    let cause = match hashes.iter().find(|&&(was, name)| hash(name, flags).is_none_or(|now| now != was)) {
        Some((_, name)) => format!("{name} has changed"),
        None if hashes.is_empty() => "it does not say what it was made from".into(),
        None => return Some(Ok(text)),
    };
    Some(Err(format!("{} is out of date: {cause}. Build with nvcc and CUGL_WRITE_PTX=1.", path.display()).into()))
}
