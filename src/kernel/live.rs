//! Kernels that follow their source file.

use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::{fmt, sync::Arc};

use super::loaded::{KernelSet, Loaded};
use super::sources::Sources;
use crate::backend_trait::Backend;
use crate::error::{Error, Result};
use crate::queue::{OwnedQueue, Queue};

/// What `build.rs` gives nvcc, for [`Live::open_with`] to give NVRTC.
///
/// ```
/// let options = cugl::kernel::CompileOptions::new().flag("--use_fast_math").flag("-DTILE=16").include("vendor");
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct CompileOptions {
    folders: Vec<PathBuf>,
    flags: Vec<String>,
}

impl CompileOptions {
    /// No flags, and only the headers beside the source and the toolkit's.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder of headers.
    pub fn include(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folders.push(folder.into());
        self
    }

    /// Adds an option for NVRTC.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        let flag = flag.into();
        match flag.strip_prefix("-I").or_else(|| flag.strip_prefix("--include-path=")) {
            Some(folder) => self.folders.push(folder.into()),
            None => self.flags.push(flag),
        }
        self
    }
}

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
/// names, the system's library path, or wherever `cugl-build` looks for nvcc. Of several, it takes one that
/// suits the GPU and the driver. Builds are checked (see [`kernels!`](crate::kernels!)) if the crate that declares the
/// kernels has debug assertions. NVRTC needs no GPU, so this works on the CPU too.
pub struct Live<K> {
    kernels: K,
    path: PathBuf,
    options: CompileOptions,
    /// As they were at the last attempt, whether or not it succeeded.
    sources: Sources,
    queue: OwnedQueue,
}

fn compile<K: KernelSet>(path: &Path, sources: &Sources, options: &CompileOptions, queue: Queue<'_>) -> Result<K> {
    if let Some(kind) = sources.failure() {
        return Err(Error::Io { path: path.into(), action: "read", cause: Arc::new(kind.into()) });
    }
    let folders = options.folders.iter().map(|folder| format!("-I{}", folder.display()));
    Loaded::compile::<K>(queue, &sources.files, folders.chain(options.flags.clone()).collect()).map(K::from_loaded)
}

impl<K: KernelSet> Live<K> {
    /// Compiles the file for this backend, and checks the kernels against their declarations.
    pub fn open(backend: &impl Backend, path: impl Into<PathBuf>) -> Result<Self> {
        Self::open_with(backend, path, CompileOptions::new())
    }

    /// [`open`](Self::open) with folders of headers, or flags.
    pub fn open_with(backend: &impl Backend, path: impl Into<PathBuf>, mut options: CompileOptions) -> Result<Self> {
        let (path, queue) = (path.into(), backend.state().owned_queue.clone());
        options.folders.push(Path::new(".").join(&path).with_file_name(""));
        let sources = Sources::read(&path, &options.folders, &options.flags);
        Ok(Self { kernels: compile(&path, &sources, &options, queue.get())?, path, options, sources, queue })
    }

    /// Compiles the file again if it or any header but the toolkit's has changed, and says whether it did. Call it each
    /// frame.
    ///
    /// A compile error or a changed signature is returned once, with its line, and the old kernels stay. Otherwise they
    /// are freed once their work has run, and variables start again from their initial values.
    pub fn reload(&mut self) -> Result<bool> {
        if !self.sources.have_changed() {
            return Ok(false);
        }
        self.sources = Sources::read(&self.path, &self.options.folders, &self.options.flags);
        self.kernels = compile(&self.path, &self.sources, &self.options, self.queue.get())?;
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
