//! Kernels that follow their source file.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io, sync::Arc};

use super::loaded::{KernelSet, Loaded};
use crate::backend::Backend;
use crate::cuda::Stream;
use crate::error::{Error, Result};

/// The text of a file and of the headers that it includes with quotes, or why each cannot be read.
type Sources = BTreeMap<PathBuf, Result<String, io::ErrorKind>>;

/// Kernels that are compiled from a `.cu` file while the program runs, and again when it changes. It derefs to them.
///
/// ```no_run
/// cugl::kernels! {
///     struct Kernels {
///         fn paint(picture: &mut Surface<[u8; 4]>, time: f32);
///     }
/// }
///
/// let device = cugl::Auto::new(&cugl::Headless::new()?)?;
/// let mut kernels = cugl::Live::<Kernels>::open(&device, "paint.cu")?;
/// loop {
///     if let Err(error) = kernels.reload() {
///         eprintln!("{error}");
///     }
///     // Launch `kernels.paint(..)`, and draw.
/// }
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// It needs NVRTC from the CUDA toolkit, 11.2 or later, which is loaded on first use: from the file that `CUGL_NVRTC`
/// names, the system's library path, or wherever `cugl-build` looks for nvcc. Builds are checked (see
/// [`kernels!`](crate::kernels!)) if the program has debug assertions. On the CPU the source is only compiled and checked.
pub struct Live<K> {
    kernels: K,
    path: PathBuf,
    /// As they were at the last attempt, whether or not it succeeded.
    sources: Sources,
    stream: Option<Arc<Stream>>,
}

fn read(path: &Path) -> Sources {
    let (mut sources, mut pending) = (Sources::new(), vec![path.to_owned()]);
    while let Some(path) = pending.pop() {
        let text = fs::read_to_string(&path).map_err(|error| error.kind());
        let included = text.iter().flat_map(|text| text.lines()).filter_map(|line| {
            let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
            // Only one spelling of each path is kept, so headers that include each other end the search.
            path.with_file_name(rest.trim_start().strip_prefix('"')?.split('"').next()?).canonicalize().ok()
        });
        pending.extend(included.filter(|header| !sources.contains_key(header) && *header != path));
        sources.insert(path, text);
    }
    sources
}

fn compile<K: KernelSet>(path: &Path, sources: &Sources, stream: Option<&Arc<Stream>>) -> Result<K> {
    let unreadable =
        |&kind: &io::ErrorKind| Error::Io { path: path.into(), action: "read", cause: Arc::new(kind.into()) };
    let source = sources[path].as_ref().map_err(unreadable)?;
    Loaded::compile(&K::declaration(), stream, source, Some(path)).map(K::from_loaded)
}

impl<K: KernelSet> Live<K> {
    /// Compiles the file for this backend, and checks the kernels against their declarations.
    pub fn open(backend: &impl Backend, path: impl Into<PathBuf>) -> Result<Self> {
        let (path, stream) = (path.into(), backend.state().owned_queue.stream().cloned());
        let sources = read(&path);
        Ok(Self { kernels: compile(&path, &sources, stream.as_ref())?, path, sources, stream })
    }

    /// Compiles the file again if it or a header beside it has changed, and says whether it did. Call it each frame.
    ///
    /// A compile error or a changed signature is returned once, with its line, and the old kernels stay. Otherwise they
    /// are freed once their work has run, and variables start again from their initial values.
    pub fn reload(&mut self) -> Result<bool> {
        let sources = read(&self.path);
        if sources == self.sources {
            return Ok(false);
        }
        self.sources = sources;
        self.kernels = compile(&self.path, &self.sources, self.stream.as_ref())?;
        Ok(true)
    }
}

impl<K> Deref for Live<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.kernels
    }
}

impl<K> DerefMut for Live<K> {
    fn deref_mut(&mut self) -> &mut K {
        &mut self.kernels
    }
}

impl<K> fmt::Debug for Live<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Live").field(&self.path).finish()
    }
}
