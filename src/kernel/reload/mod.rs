//! Reloading: compiles kernels with NVRTC while the program runs, and again whenever their source files change.

mod compile;
mod neighbours;
mod sources;

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use super::launch::loaded::{KernelSet, LoadedKernels};
use crate::backend_trait::Backend;
use crate::error::Result;
use crate::queue::{OwnedQueue, Queue};
use neighbours::Neighbours;
use sources::Sources;

/// The flags and header folders that [`Live::open_with`] passes to NVRTC. Use those that `build.rs` passes to nvcc.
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
    /// Creates options with no flags. Headers are found beside the source file and in the CUDA toolkit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a folder to search for headers.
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

/// A [`kernels!`](crate::kernels!) struct that is compiled from a `.cu` file at run time, and recompiled when the file
/// changes.
///
/// `Live<K>` dereferences to `K`, so its kernels are launched as usual.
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
/// `Live` needs NVRTC from CUDA toolkit 11.2 or later. NVRTC is loaded on first use, from the file that `CUGL_NVRTC`
/// names, from the system's library path, or from wherever `cugl-build` looks for nvcc. If there are several, cugl
/// picks one that suits the GPU and the driver. NVRTC needs no GPU, so this works on the CPU backend too.
///
/// The file may use device functions and variables that other `.cu` files in its folder define. Those files are then
/// compiled, linked and watched too.
///
/// Safe kernels have [guards](crate::kernels!#safe-kernels) after each reload too, so a bad index in an edit is an
/// ordinary error. The kernels are a checked build if the crate that declares them is one.
pub struct Live<K> {
    kernels: K,
    path: PathBuf,
    options: CompileOptions,
    /// The files as they were at the last compilation, whether or not it succeeded.
    sources: Sources,
    neighbours: Neighbours,
    queue: OwnedQueue,
}

fn compile<K: KernelSet>(
    sources: &Sources,
    neighbours: &mut Neighbours,
    options: &CompileOptions,
    queue: Queue<'_>,
) -> Result<K> {
    // The neighbours are watched again only if these sources need them.
    neighbours.watch_only(|_| false);
    sources.check_readable()?;
    let folders = options.folders.iter().map(|folder| format!("-I{}", folder.display()));
    let flags = folders.chain(options.flags.iter().cloned()).collect();
    LoadedKernels::compile::<K>(queue, &sources.files, flags, neighbours)
}

impl<K: KernelSet> Live<K> {
    /// Compiles the file for this backend, and checks the kernels against their declarations.
    ///
    /// # Errors
    /// - [`Io`](crate::Error::Io) if the file cannot be read.
    /// - [`NvrtcUnavailable`](crate::Error::NvrtcUnavailable) if no suitable NVRTC is installed.
    /// - [`InvalidSource`](crate::Error::InvalidSource) if the source does not compile or link.
    /// - [`NotInPtx`](crate::Error::NotInPtx) or [`KernelMismatch`](crate::Error::KernelMismatch) if the source does
    ///   not match the declarations.
    /// - [`Unguardable`](crate::Error::Unguardable) if a safe kernel does something that cannot be checked.
    pub fn open(backend: &impl Backend, path: impl Into<PathBuf>) -> Result<Self> {
        Self::open_with(backend, path, CompileOptions::new())
    }

    /// Like [`open`](Self::open), with extra header folders or flags.
    ///
    /// # Errors
    /// The same as for [`open`](Self::open).
    pub fn open_with(backend: &impl Backend, path: impl Into<PathBuf>, mut options: CompileOptions) -> Result<Self> {
        let path = path.into();
        let queue = backend.state().owned_queue.clone();
        options.folders.push(Path::new(".").join(&path).with_file_name(""));
        let sources = Sources::read(&path, &options.folders, &options.flags);
        let mut neighbours = Neighbours::of(&path, &options);
        let kernels = compile(&sources, &mut neighbours, &options, queue.get())?;
        Ok(Self { kernels, path, options, sources, neighbours, queue })
    }

    /// Recompiles the file if it, one of its headers or a file that it is linked with has changed, and returns whether
    /// it did. Call this every frame.
    ///
    /// The toolkit's own headers are not watched. The old kernels are freed once their queued work has run, and
    /// `__device__` and `__constant__` variables start again from their initial values.
    ///
    /// # Errors
    /// The same as for [`open`](Self::open). The old kernels then stay in use. An error is returned once, and the file
    /// is not compiled again until it changes.
    pub fn reload(&mut self) -> Result<bool> {
        if !self.sources.have_changed() && !self.neighbours.have_changed() {
            return Ok(false);
        }
        self.sources = Sources::read(&self.path, &self.options.folders, &self.options.flags);
        self.kernels = compile(&self.sources, &mut self.neighbours, &self.options, self.queue.get())?;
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
