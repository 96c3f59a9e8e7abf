//! Compiles CUDA source with NVRTC, then checks and loads the result.

use super::sources::decode;
use crate::backend_trait::Backend;
use crate::cuda::nvrtc;
use crate::error::Result;
use crate::kernel::launch::loaded::{KernelSet, Loaded, LoadedKernels};
use crate::queue::Queue;

impl LoadedKernels {
    /// Compiles one file of source, which may include only the headers that NVRTC finds by itself.
    pub fn from_source<K: KernelSet>(backend: &impl Backend, source: &str) -> Result<K> {
        let source = nvrtc::File { name: "source.cu".into(), text: decode(source.as_bytes()) };
        Self::compile::<K>(backend.state().queue(), &[source], Vec::new())
    }

    /// Compiles the first of `files`. The others are its headers.
    pub(super) fn compile<K: KernelSet>(queue: Queue<'_>, files: &[nvrtc::File], mut flags: Vec<String>) -> Result<K> {
        if K::IS_CHECKED {
            flags.push("-DCUGL_CHECKED=".into());
        }
        let items = K::declaration();
        // Guards and index checks are added to the PTX, so machine code would be of no use with them.
        let wants_cubin = !K::IS_CHECKED && !items.iter().any(|item| item.is_safe);
        let compiled = nvrtc::compile(files, &flags, queue.stream(), wants_cubin)?;
        Self::load(&items, queue, &compiled.ptx, compiled.cubin.as_deref(), K::IS_CHECKED).map(Loaded::into_set)
    }
}
