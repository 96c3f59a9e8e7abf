//! Reads and writes checked-in PTX, and detects when it is out of date.
//!
//! A file has three parts:
//!
//! ```text
//! // cugl-build 3: SHA-256 (flags)
//! // cugl-build 3: SHA-256 kernels/blur.cu
//! the plain build's PTX
//! //+ the checked build's PTX, if it differs
//! ```
//!
//! Each of the first lines is a *stamp*: the format's version, then the hash and the name of one input. The inputs are
//! the flags, the source and the user's headers. cugl's, the toolkit's and the system's headers have no stamps.
//!
//! Users commit these files, so neither the format nor the way that hashes are computed may change.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::cargo::{relative_to_package, rerun_if_changed, warn};
use super::{Result, format_1, format_2, read_text};

const STAMP_PREFIX: &str = "// cugl-build ";

/// The version of the format that this release writes. It also reads earlier ones.
const VERSION: u32 = 3;

/// The prefix of each line of the checked build.
const CHECKED_PREFIX: &str = "//+ ";

/// The name in the stamp of the flags, where other stamps have a file's name.
const FLAGS_NAME: &str = "(flags)";

/// The start of the name of a header whose include folder has an absolute path, as in `(include 0)/vector.h`.
///
/// Such a folder is elsewhere on another machine, so the stamp has its index among the include folders.
const INCLUDE_PREFIX: &str = "(include ";

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

const REMEDY: &str = "Build with nvcc and CUGL_WRITE_PTX=1.";

struct Stamp<'a> {
    version: u32,
    hash: &'a str,
    name: &'a str,
}

impl<'a> Stamp<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (version, rest) = line.strip_prefix(STAMP_PREFIX)?.split_once(": ")?;
        let (hash, name) = rest.trim_end().split_once(' ')?;
        Some(Self { version: version.parse().ok()?, hash, name })
    }
}

/// The build script's settings that stamps depend on.
#[derive(Clone, Copy)]
pub(super) struct Settings<'a> {
    /// The flags that are hashed.
    pub flags: &'a [OsString],
    pub includes: &'a [PathBuf],
}

impl Settings<'_> {
    /// Returns the name that a file has in its stamp.
    fn name_of(self, file: &Path) -> String {
        let mut folders = self.includes.iter().enumerate().filter(|(_, folder)| folder.is_absolute());
        let name = match folders.find_map(|(index, folder)| Some((index, file.strip_prefix(folder).ok()?))) {
            Some((index, within)) => format!("{INCLUDE_PREFIX}{index})/{}", within.display()),
            None => file.display().to_string(),
        };
        name.replace('\\', "/")
    }

    /// Returns the local path of the file that a stamp names, or `None` if it is outside the package and missing.
    fn path_of(self, name: &str) -> Option<PathBuf> {
        let path = match name.strip_prefix(INCLUDE_PREFIX).and_then(|rest| rest.split_once(")/")) {
            Some((index, within)) => self.includes.get(index.parse::<usize>().ok()?)?.join(within),
            None if is_absolute_anywhere(name) => name.into(),
            None => return Some(name.into()),
        };
        path.is_file().then_some(path)
    }

    /// Returns the bytes that are hashed for the input `name`, or `None` if it cannot be read.
    ///
    /// Editors and checkouts add and remove carriage returns and byte order marks, so both are left out.
    fn contents(self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = match name {
            FLAGS_NAME => self.flags.join("\n".as_ref()).into_encoded_bytes(),
            _ => fs::read(self.path_of(name)?).ok()?,
        };
        bytes.retain(|&byte| byte != b'\r');
        Some(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).to_vec())
    }

    fn has_changed(self, stamp: &Stamp) -> bool {
        // A header outside the package counts as unchanged on a machine that does not have it.
        if stamp.name != FLAGS_NAME && self.path_of(stamp.name).is_none() {
            return false;
        }
        let Some(contents) = self.contents(stamp.name) else { return true };
        // Format 1 hashed a file together with its byte order mark.
        stamp.hash != hash(&contents) && stamp.hash != hash(&[BYTE_ORDER_MARK, &contents].concat())
    }
}

/// Whether a path with forward slashes is absolute on Unix or on Windows. Either system may have written the stamp.
fn is_absolute_anywhere(path: &str) -> bool {
    path.starts_with('/') || path.get(1..3) == Some(":/")
}

fn hash(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Writes a source's plain and checked builds to `path`, with a stamp for the flags and for each of `files`.
pub(super) fn write(path: &Path, plain: &str, checked: &str, settings: Settings, files: &[PathBuf]) -> Result<()> {
    let mut names = vec![FLAGS_NAME.to_owned()];
    names.extend(files.iter().map(|file| settings.name_of(file)));

    let mut text = String::new();
    for name in names {
        if let Some(contents) = settings.contents(&name) {
            text += &format!("{STAMP_PREFIX}{VERSION}: {} {name}\n", hash(&contents));
        }
    }
    text += plain;
    if checked != plain {
        text.extend(checked.lines().flat_map(|line| [CHECKED_PREFIX, line, "\n"]));
    }
    // Cargo watches this folder. Rewriting an unchanged file would make it rerun the build script on every build.
    if !read_text(path).is_ok_and(|old| old == text) {
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, text)?;
    }
    Ok(())
}

/// Checked-in PTX that is up to date.
pub(super) struct CheckedIn {
    pub ptx: String,
    /// Whether a checked build was requested but the file is in format 1, which has none.
    pub lacks_checks: bool,
}

/// Reads the checked build from `path` if `checked` is set, and otherwise the plain build.
///
/// Returns `None` if the file cannot be read, and an error with the reason if it is out of date.
pub(super) fn read(path: &Path, settings: Settings, checked: bool) -> Option<Result<CheckedIn>> {
    let text = read_text(path).ok()?;
    let stamps: Vec<_> = text.lines().map_while(Stamp::parse).collect();
    let file_stamps = stamps.iter().filter(|stamp| stamp.name != FLAGS_NAME);
    let files: Vec<_> = file_stamps.filter_map(|stamp| settings.path_of(stamp.name)).collect();
    for file in &files {
        rerun_if_changed(file);
    }
    warn_of_unhashed_headers(path, &files);
    if let Some(reason) = why_out_of_date(&stamps, settings) {
        return Some(Err(format!("{} is out of date: {reason}. {REMEDY}", path.display()).into()));
    }

    let mut ptx = select_build(&text, checked);
    let is_format_1 = stamps[0].version == 1;
    let is_affected = |stamp: &Stamp| read_text(Path::new(stamp.name)).is_ok_and(|text| format_1::is_affected(&text));
    if is_format_1 && stamps.iter().any(is_affected) {
        ptx = format_1::migrate(&ptx);
    }
    if stamps[0].version < 3 {
        ptx = format_2::migrate(&ptx);
    }
    Some(Ok(CheckedIn { ptx, lacks_checks: checked && is_format_1 }))
}

fn why_out_of_date(stamps: &[Stamp], settings: Settings) -> Option<String> {
    let Some(first) = stamps.first() else { return Some("it does not say what it was made from".into()) };
    if first.version > VERSION {
        return Some(format!("a later cugl-build wrote it, in format {}", first.version));
    }
    let changed = stamps.iter().find(|stamp| settings.has_changed(stamp))?;
    Some(format!("{} has changed", changed.name))
}

/// Extracts one build from a file's text. The plain build also serves as the checked one if the file has no other.
fn select_build(text: &str, checked: bool) -> String {
    let lines = || text.split_inclusive('\n');
    if checked {
        let ptx: String = lines().filter_map(|line| line.strip_prefix(CHECKED_PREFIX)).collect();
        if !ptx.is_empty() {
            return ptx;
        }
    }
    // An editor may have removed the space after the prefix of an empty line.
    lines().filter(|line| !line.starts_with(CHECKED_PREFIX.trim_end())).collect()
}

/// Warns of each header that has no stamp, is included by an absolute path, and is newer than the file `ptx`.
///
/// Releases up to 0.2.0 wrote no stamp for such a header, so only modification times can be compared.
fn warn_of_unhashed_headers(ptx: &Path, hashed: &[PathBuf]) {
    let modified = |path: &Path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    for text in hashed.iter().filter_map(|file| read_text(file).ok()) {
        for header in text.lines().filter_map(included_path) {
            if !header.is_absolute() || !header.is_file() || hashed.contains(&relative_to_package(header)) {
                continue;
            }
            rerun_if_changed(header);
            if modified(header) > modified(ptx) {
                warn(&format!(
                    "{} may be out of date: it has no hash of {}, which is newer. {REMEDY}",
                    ptx.display(),
                    header.display()
                ));
            }
        }
    }
}

/// Returns the path in an `#include` line.
fn included_path(line: &str) -> Option<&Path> {
    let operand = line.trim().strip_prefix('#')?.trim().strip_prefix("include")?;
    operand.split(['"', '<', '>']).nth(1).map(Path::new)
}
