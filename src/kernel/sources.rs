//! A source file and the headers that it may include: their text for NVRTC, and whether any has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use crate::cuda::nvrtc::File;

/// File systems keep times as coarsely as this, so a younger file may have changed again under the same time.
const COARSEST_TIME: Duration = Duration::from_secs(2);

/// The text of a file as people save it. NVRTC takes neither a byte order mark nor a lone carriage return.
pub(super) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// A place where a file is or may come to be.
struct Watched {
    path: PathBuf,
    /// Its length and time, if they can vouch for `bytes`.
    stamp: Option<(u64, SystemTime)>,
    bytes: Result<Vec<u8>, io::ErrorKind>,
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    fs::metadata(path).and_then(|facts| Ok((facts.len(), facts.modified()?))).ok()
}

impl Watched {
    fn read(path: PathBuf) -> Self {
        let stamp = stamp(&path).filter(|(_, time)| time.elapsed().is_ok_and(|age| age > COARSEST_TIME));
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

pub(super) struct Sources {
    /// The source first.
    watched: Vec<Watched>,
    /// Those that could be read, with each `#include` of another changed to that one's name.
    pub files: Vec<File>,
}

/// The first name in quotes or angle brackets in `text`, and where it is with those.
fn name_in(text: &str) -> Option<(&str, std::ops::Range<usize>)> {
    let start = text.find(['"', '<'])?;
    let len = text[start + 1..].find(if text[start..].starts_with('<') { '>' } else { '"' })?;
    Some((&text[start + 1..][..len], start..start + len + 2))
}

struct Search<'a> {
    folders: &'a [PathBuf],
    watched: Vec<Watched>,
    /// For each path that was tried, the place in `watched` of its file.
    tried: HashMap<PathBuf, Option<usize>>,
}

impl Search<'_> {
    /// Paths that lead to one file give one place.
    fn open(&mut self, path: PathBuf) -> Option<usize> {
        if let Some(&known) = self.tried.get(&path) {
            return known;
        }
        let (real, watched) = (path.canonicalize().ok(), Watched::read(path.clone()));
        let own = watched.bytes.is_ok().then_some(self.watched.len());
        let place = real.map_or(own, |real| *self.tried.entry(real).or_insert(own));
        self.watched.push(watched);
        self.tried.insert(path, place);
        place
    }

    fn find(&mut self, name: &str, beside: Option<&Path>) -> Option<usize> {
        let paths = beside.map(|file| file.with_file_name(name)).into_iter();
        paths.chain(self.folders.iter().map(|folder| folder.join(name))).find_map(|path| self.open(path))
    }

    fn name(&self, place: usize) -> String {
        self.watched[place].path.display().to_string().replace('"', "'")
    }

    /// A `#define` may name a file for a later `#include`, which NVRTC then reads by itself.
    fn follow(&mut self, line: &str, file: &Path) -> String {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        let is_include =
            directive.strip_prefix("include").is_some_and(|rest| rest.trim_start().starts_with(['"', '<']));
        let Some((name, at)) = name_in(line).filter(|_| is_include || directive.starts_with("define")) else {
            return line.into();
        };
        match self.find(name, line[at.start..].starts_with('"').then_some(file)) {
            Some(place) if is_include => format!("{}\"{}\"{}", &line[..at.start], self.name(place), &line[at.end..]),
            _ => line.into(),
        }
    }
}

impl Sources {
    /// `folders` are searched for headers, and `flags` may name some. The toolkit's are left to NVRTC.
    pub fn read(path: &Path, folders: &[PathBuf], flags: &[String]) -> Self {
        let (mut search, mut files) = (Search { folders, watched: Vec::new(), tried: HashMap::new() }, Vec::new());
        search.open(path.into());
        for flag in flags {
            let name =
                name_in(flag).map(|(name, _)| name).or_else(|| flag.split_once("-include=").map(|(_, name)| name));
            name.into_iter().for_each(|name| _ = search.find(name, Some(Path::new("."))));
        }
        for place in 0.. {
            let Some(Watched { path, bytes, .. }) = search.watched.get(place) else { break };
            let (Ok(bytes), true) = (bytes, search.tried[path] == Some(place)) else { continue };
            let (path, text) = (path.clone(), decode(bytes));
            let text = text.split_inclusive('\n').map(|line| search.follow(line, &path)).collect();
            files.push(File { name: search.name(place), text });
        }
        Self { watched: search.watched, files }
    }

    /// Why the source itself cannot be read.
    pub fn failure(&self) -> Option<io::ErrorKind> {
        self.watched[0].bytes.as_ref().err().copied()
    }

    pub fn have_changed(&mut self) -> bool {
        self.watched.iter_mut().any(Watched::has_changed)
    }
}
