//! PTX that is kept beside its source, with the hashes that tell whether it is still that source's.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::folder::{Result, read_text};
use crate::format_1;

/// Starts each line of hashes, and is followed by the version of the format.
const STAMP: &str = "// cugl-build ";
const VERSION: u32 = 2;

/// Starts each line of the checked build, which follows the plain one.
const CHECKED: &str = "//+ ";

/// Stands where a file's name does.
const FLAGS: &str = "(flags)";

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The hash without a byte order mark, and with one, as version 1 took it. Editors and checkouts change those and the
/// line ends, so neither counts.
fn hashes(name: &str, flags: &[OsString]) -> Option<[String; 2]> {
    let mut bytes = match name {
        FLAGS => flags.join("\n".as_ref()).into_encoded_bytes(),
        path => fs::read(path).ok()?,
    };
    bytes.retain(|&byte| byte != b'\r');
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
    Some([&[], BYTE_ORDER_MARK].map(|mark| format!("{:x}", Sha256::digest([mark, bytes].concat()))))
}

pub fn write(path: &Path, [plain, checked]: [&str; 2], flags: &[OsString], files: &[PathBuf]) -> Result<()> {
    let names = files.iter().filter(|file| file.is_relative()).map(|file| file.to_string_lossy().replace('\\', "/"));
    let line = |name: String| Some(format!("{STAMP}{VERSION}: {} {name}\n", hashes(&name, flags)?[0]));
    let mut text = [FLAGS.into()].into_iter().chain(names).filter_map(line).collect::<String>() + plain;
    if checked != plain {
        text.extend(checked.lines().flat_map(|line| [CHECKED, line, "\n"]));
    }
    // Writing the same again would make cargo run the build script for ever after.
    if !read_text(path).is_ok_and(|old| old == text) {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    Ok(())
}

pub struct CheckedIn {
    pub ptx: String,
    /// Whether a checked build was wanted, and the file is from before those were kept.
    pub lacks_checks: bool,
}

/// The PTX or why it is out of date, or `None` if there is none.
pub fn read(path: &Path, flags: &[OsString], checked: bool) -> Option<Result<CheckedIn>> {
    let text = read_text(path).ok()?;
    let stamp = |line| {
        let (version, rest) = str::strip_prefix(line, STAMP)?.split_once(": ")?;
        Some((version.parse::<u32>().ok()?, rest.trim_end().split_once(' ')?))
    };
    let stamps: Vec<_> = text.lines().map_while(stamp).collect();
    for (_, (_, file)) in stamps.iter().filter(|(_, (_, name))| *name != FLAGS) {
        println!("cargo::rerun-if-changed={file}");
    }
    let has_changed = |was: &str, name| hashes(name, flags).is_none_or(|now| !now.iter().any(|now| now == was));
    let cause = match (stamps.first(), stamps.iter().find(|(_, (was, name))| has_changed(was, name))) {
        (None, _) => "it does not say what it was made from".into(),
        (Some((version, _)), _) if *version > VERSION => format!("a later cugl-build wrote it, in format {version}"),
        (_, Some((_, (_, name)))) => format!("{name} has changed"),
        (Some(&(version, _)), None) => {
            let lines = || text.split_inclusive('\n');
            let with_checks: String = lines().filter_map(|line| line.strip_prefix(CHECKED)).collect();
            let plain = || lines().filter(|line| !line.starts_with(CHECKED.trim_end())).collect();
            let ptx = if checked && !with_checks.is_empty() { with_checks } else { plain() };
            let is_affected = |name| read_text(Path::new(name)).is_ok_and(|source| format_1::is_affected(&source));
            let is_old = version == 1 && stamps.iter().any(|&(_, (_, name))| is_affected(name));
            let ptx = if is_old { format_1::migrate(&ptx) } else { ptx };
            return Some(Ok(CheckedIn { ptx, lacks_checks: checked && version == 1 }));
        }
    };
    Some(Err(format!("{} is out of date: {cause}. Build with nvcc and CUGL_WRITE_PTX=1.", path.display()).into()))
}
