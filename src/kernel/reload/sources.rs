//! Reads a source file and the headers that it may include, and detects when any of them changes.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use crate::cuda::nvrtc::File;
use crate::error::{Error, Result};

/// The coarsest timestamp resolution of any file system. A file younger than this may change again and keep its time.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// Decodes a source file. NVRTC accepts neither a byte order mark nor a lone carriage return, so both are removed.
pub(super) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// A path that is watched for changes. It need not exist, since a header that appears there later is a change too.
struct WatchedFile {
    path: PathBuf,
    /// The file's length and modification time, if it was old enough for those to prove that `bytes` is current.
    stamp: Option<(u64, SystemTime)>,
    bytes: Result<Vec<u8>, io::ErrorKind>,
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

impl WatchedFile {
    fn read(path: PathBuf) -> Self {
        let stamp = stamp(&path).filter(|(_, time)| time.elapsed().is_ok_and(|age| age > TIMESTAMP_RESOLUTION));
        Self { stamp, bytes: fs::read(&path).map_err(|error| error.kind()), path }
    }

    fn has_changed(&mut self) -> bool {
        if self.stamp.is_some() && self.stamp == stamp(&self.path) {
            return false;
        }
        let old = std::mem::replace(self, Self::read(self.path.clone()));
        old.bytes != self.bytes
    }
}

/// A source file and its headers, as they were when they were read.
pub(super) struct Sources {
    /// Every path that was tried. The source file is the first.
    watched: Vec<WatchedFile>,
    /// The files that could be read. Each `#include` of one of them is rewritten to the name that it has here.
    pub files: Vec<File>,
}

/// Returns the first name in quotes or angle brackets in `text`, and its range including the delimiters.
fn name_in(text: &str) -> Option<(&str, std::ops::Range<usize>)> {
    let start = text.find(['"', '<'])?;
    let len = text[start + 1..].find(if text[start..].starts_with('<') { '>' } else { '"' })?;
    Some((&text[start + 1..][..len], start..start + len + 2))
}

/// The state of a search for the headers that a source file includes.
struct HeaderSearch<'a> {
    folders: &'a [PathBuf],
    watched: Vec<WatchedFile>,
    /// For each path that was tried, the index of its file in `watched`, or `None` if it could not be read.
    tried: HashMap<PathBuf, Option<usize>>,
}

impl HeaderSearch<'_> {
    /// Reads a file and returns its index in `watched`. Different paths to the same file return the same index.
    fn open(&mut self, path: PathBuf) -> Option<usize> {
        if let Some(&known) = self.tried.get(&path) {
            return known;
        }
        let canonical = path.canonicalize().ok();
        let watched = WatchedFile::read(path.clone());
        let new_index = if watched.bytes.is_ok() { Some(self.watched.len()) } else { None };
        let index = match canonical {
            Some(canonical) => *self.tried.entry(canonical).or_insert(new_index),
            None => new_index,
        };
        self.watched.push(watched);
        self.tried.insert(path, index);
        index
    }

    /// Looks for a header next to the file `beside`, and then in the header folders.
    fn find(&mut self, name: &str, beside: Option<&Path>) -> Option<usize> {
        let paths = beside.map(|file| file.with_file_name(name)).into_iter();
        paths.chain(self.folders.iter().map(|folder| folder.join(name))).find_map(|path| self.open(path))
    }

    fn name(&self, index: usize) -> String {
        self.watched[index].path.display().to_string().replace('"', "'")
    }

    /// Reads the header that `line` of `file` names, if any, and returns the line to pass to NVRTC.
    ///
    /// A `#define` may name a file for a later `#include`. That file is watched, but NVRTC reads it by itself.
    fn follow(&mut self, line: &str, file: &Path) -> String {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        let is_include =
            directive.strip_prefix("include").is_some_and(|rest| rest.trim_start().starts_with(['"', '<']));
        let Some((name, at)) = name_in(line).filter(|_| is_include || directive.starts_with("define")) else {
            return line.into();
        };
        match self.find(name, line[at.start..].starts_with('"').then_some(file)) {
            Some(index) if is_include => format!("{}\"{}\"{}", &line[..at.start], self.name(index), &line[at.end..]),
            _ => line.into(),
        }
    }
}

impl Sources {
    /// Reads the file at `path` and its headers. `folders` are searched for headers, and `flags` may name more headers.
    /// The toolkit's own headers are left to NVRTC.
    pub fn read(path: &Path, folders: &[PathBuf], flags: &[String]) -> Self {
        let mut search = HeaderSearch { folders, watched: Vec::new(), tried: HashMap::new() };
        search.open(path.into());
        for flag in flags {
            let name =
                name_in(flag).map(|(name, _)| name).or_else(|| flag.split_once("-include=").map(|(_, name)| name));
            if let Some(name) = name {
                search.find(name, Some(Path::new(".")));
            }
        }
        // `watched` grows while this loop follows the includes.
        let mut files = Vec::new();
        for index in 0.. {
            let Some(WatchedFile { path, bytes, .. }) = search.watched.get(index) else { break };
            let Ok(bytes) = bytes else { continue };
            let is_duplicate = search.tried[path] != Some(index);
            if is_duplicate {
                continue;
            }
            let path = path.clone();
            let text = decode(bytes);
            let text = text.split_inclusive('\n').map(|line| search.follow(line, &path)).collect();
            files.push(File { name: search.name(index), text });
        }
        Self { watched: search.watched, files }
    }

    /// Returns the error from reading the source file itself, if there was one.
    pub fn check_readable(&self) -> Result<()> {
        match &self.watched[0] {
            WatchedFile { path, bytes: Err(kind), .. } => {
                Err(Error::Io { path: path.clone(), action: "read", cause: Arc::new((*kind).into()) })
            }
            _ => Ok(()),
        }
    }

    pub fn have_changed(&mut self) -> bool {
        self.watched.iter_mut().any(WatchedFile::has_changed)
    }
}
