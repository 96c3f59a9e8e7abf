//! The other `.cu` files in a source's folder, which may define device functions and variables that it uses.

use std::fs;
use std::path::{Path, PathBuf};

use cugl_ptx::link::Unit;

use super::CompileOptions;
use super::sources::Sources;
use crate::cuda::nvrtc::File;
use crate::error::Result;

struct Neighbour {
    path: PathBuf,
    name: String,
    sources: Sources,
    /// The relocatable PTX, or why there is none.
    ptx: Result<String, String>,
    /// Whether `sources` has been found to differ from the files. That finding is made only once for each change.
    is_stale: bool,
    /// Whether a change to this file is a reason to reload.
    is_watched: bool,
}

impl Neighbour {
    fn has_changed(&mut self) -> bool {
        self.is_stale |= self.sources.have_changed();
        self.is_stale
    }
}

/// The neighbours of one source, each as it was last compiled. The default is for a source that is not in a file.
#[derive(Default)]
pub(super) struct Neighbours {
    source: Option<(PathBuf, CompileOptions)>,
    compiled: Vec<Neighbour>,
    /// Whether the last attempt to link failed, so that a new file may have what was missing.
    is_incomplete: bool,
}

/// Lists the files beside `source` that `cugl-build` would compile.
fn paths_beside(source: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(".").join(source).with_file_name("")).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name()).filter(|name| !name.as_encoded_bytes().starts_with(b"."));
    let mut paths = Vec::from_iter(names.map(|name| source.with_file_name(name)));
    paths.retain(|path| path != source && path.extension().is_some_and(|it| it == "cu") && path.is_file());
    paths.sort();
    paths
}

impl Neighbours {
    pub fn of(source: &Path, options: &CompileOptions) -> Self {
        Self { source: Some((source.into(), options.clone())), ..Self::default() }
    }

    /// Compiles the neighbours that are new or have changed, and returns them all. They are then all watched.
    pub fn compile(&mut self, compile: impl Fn(&[File]) -> Result<String>) -> impl Iterator<Item = Unit<'_>> {
        if let Some((source, options)) = &self.source {
            let mut earlier = std::mem::take(&mut self.compiled);
            earlier.retain_mut(|neighbour| !neighbour.has_changed());
            for path in paths_beside(source) {
                if let Some(index) = earlier.iter().position(|neighbour| neighbour.path == path) {
                    self.compiled.push(Neighbour { is_watched: true, ..earlier.swap_remove(index) });
                    continue;
                }
                let sources = Sources::read(&path, &options.folders, &options.flags);
                let ptx = sources.check_readable().and_then(|()| compile(&sources.files));
                let ptx = ptx.map_err(|error| error.to_string());
                let name = path.display().to_string();
                self.compiled.push(Neighbour { path, name, sources, ptx, is_stale: false, is_watched: true });
            }
            self.is_incomplete = true;
        }
        self.compiled.iter().map(|it| Unit { name: &it.name, ptx: it.ptx.as_deref().map_err(String::as_str) })
    }

    /// Watches only some of the neighbours, which are chosen by their positions in the result of [`Self::compile`].
    pub fn watch_only(&mut self, is_chosen: impl Fn(usize) -> bool) {
        self.is_incomplete = false;
        for (index, neighbour) in self.compiled.iter_mut().enumerate() {
            neighbour.is_watched = is_chosen(index);
        }
    }

    pub fn have_changed(&mut self) -> bool {
        let known = self.compiled.iter().map(|neighbour| &neighbour.path);
        if self.is_incomplete && self.source.as_ref().is_some_and(|(source, _)| !paths_beside(source).iter().eq(known))
        {
            return true;
        }
        self.compiled.iter_mut().any(|neighbour| neighbour.is_watched && neighbour.has_changed())
    }
}
