//! PTX that is kept beside its source, with the hashes that tell whether it is still that source's.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::folder::{Result, read_text, relative, warn};
use crate::format_1;

/// Starts each line of hashes, and is followed by the version of the format.
const STAMP: &str = "// cugl-build ";
const VERSION: u32 = 2;

/// Starts each line of the checked build, which follows the plain one.
const CHECKED: &str = "//+ ";

/// Stands where a file's name does.
const FLAGS: &str = "(flags)";

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Starts the name of a header in an include folder that has an absolute path, as in `(include 0)/vector.h`. Such a
/// folder is elsewhere on another machine, so it goes by its number.
const INCLUDE: &str = "(include ";

/// What the build script chose.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub flags: &'a [OsString],
    pub includes: &'a [PathBuf],
}

impl Inputs<'_> {
    /// The name that a file has in its line of hashes.
    fn name_of(self, file: &Path) -> String {
        let mut folders = self.includes.iter().enumerate().filter(|(_, folder)| folder.is_absolute());
        let name = match folders.find_map(|(number, folder)| Some((number, file.strip_prefix(folder).ok()?))) {
            Some((number, within)) => format!("{INCLUDE}{number})/{}", within.display()),
            None => file.display().to_string(),
        };
        name.replace('\\', "/")
    }

    /// Where the file of this name is on this machine. It is `None` for one outside the package that is not here.
    fn path_of(self, name: &str) -> Option<PathBuf> {
        let path = match name.strip_prefix(INCLUDE).and_then(|rest| rest.split_once(")/")) {
            Some((number, within)) => self.includes.get(number.parse::<usize>().ok()?)?.join(within),
            None if is_absolute_anywhere(name) => name.into(),
            None => return Some(name.into()),
        };
        path.is_file().then_some(path)
    }

    fn has_changed(self, name: &str, old_hash: &str) -> bool {
        let is_comparable = name == FLAGS || self.path_of(name).is_some();
        is_comparable && hashes(name, self).is_none_or(|now| !now.iter().any(|now| now == old_hash))
    }
}

/// Whether a path with forward slashes is absolute on Unix or on Windows. Either may have written the file.
fn is_absolute_anywhere(path: &str) -> bool {
    path.starts_with('/') || path.get(1..3) == Some(":/")
}

/// The hash without a byte order mark, and with one, as version 1 took it. Editors and checkouts change those and the
/// line ends, so neither counts.
fn hashes(name: &str, inputs: Inputs) -> Option<[String; 2]> {
    let mut bytes = match name {
        FLAGS => inputs.flags.join("\n".as_ref()).into_encoded_bytes(),
        _ => fs::read(inputs.path_of(name)?).ok()?,
    };
    bytes.retain(|&byte| byte != b'\r');
    let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
    Some([&[], BYTE_ORDER_MARK].map(|mark| format!("{:x}", Sha256::digest([mark, bytes].concat()))))
}

pub fn write(path: &Path, [plain, checked]: [&str; 2], inputs: Inputs, files: &[PathBuf]) -> Result<()> {
    let names = files.iter().map(|file| inputs.name_of(file));
    let line = |name: String| Some(format!("{STAMP}{VERSION}: {} {name}\n", hashes(&name, inputs)?[0]));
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

/// Releases up to 0.2.0 kept no hash of a header that is included by an absolute path, so only its time can be compared.
fn warn_of_unhashed_headers(ptx: &Path, hashed: &[PathBuf]) {
    let modified = |path: &Path| fs::metadata(path).and_then(|facts| facts.modified()).ok();
    for text in hashed.iter().filter_map(|file| read_text(file).ok()) {
        let directives = text.lines().filter_map(|line| line.trim().strip_prefix('#')?.trim().strip_prefix("include"));
        for header in directives.filter_map(|rest| rest.split(['"', '<', '>']).nth(1)).map(Path::new) {
            if header.is_absolute() && header.is_file() && !hashed.contains(&relative(header)) {
                println!("cargo::rerun-if-changed={}", header.display());
                if modified(header) > modified(ptx) {
                    warn(&format!(
                        "{} may be out of date: {} is newer, and it has no hash of that. Build with nvcc and CUGL_WRITE_PTX=1.",
                        ptx.display(),
                        header.display()
                    ));
                }
            }
        }
    }
}

/// The PTX or why it is out of date, or `None` if there is none.
pub fn read(path: &Path, inputs: Inputs, checked: bool) -> Option<Result<CheckedIn>> {
    let text = read_text(path).ok()?;
    let stamp = |line| {
        let (version, rest) = str::strip_prefix(line, STAMP)?.split_once(": ")?;
        Some((version.parse::<u32>().ok()?, rest.trim_end().split_once(' ')?))
    };
    let stamps: Vec<_> = text.lines().map_while(stamp).collect();
    let names = stamps.iter().map(|&(_, (_, name))| name).filter(|&name| name != FLAGS);
    let files = Vec::from_iter(names.filter_map(|name| inputs.path_of(name)));
    for file in &files {
        println!("cargo::rerun-if-changed={}", file.display());
    }
    warn_of_unhashed_headers(path, &files);
    let cause = match (stamps.first(), stamps.iter().find(|(_, (was, name))| inputs.has_changed(name, was))) {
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
