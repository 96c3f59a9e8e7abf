//! Compiles CUDA source with NVRTC, then checks and loads the result.

use super::sources::decode;
use crate::backend_trait::Backend;
use crate::cpu::CpuModule;
use crate::cuda::{CudaModule, nvrtc};
use crate::error::Result;
use crate::kernel::check::check;
use crate::kernel::launch::launcher::LoadedModule;
use crate::kernel::launch::loaded::{KernelSet, LoadedKernels};
use crate::queue::Queue;

impl LoadedKernels {
    /// Compiles one file of source, which may include only the headers that NVRTC finds by itself.
    pub fn from_source<K: KernelSet>(backend: &impl Backend, source: &str) -> Result<Self> {
        let source = nvrtc::File { name: "source.cu".into(), text: decode(source.as_bytes()) };
        Self::compile::<K>(backend.state().queue(), &[source], Vec::new())
    }

    /// Compiles the first of `files`. The others are its headers.
    pub(super) fn compile<K: KernelSet>(
        queue: Queue<'_>,
        files: &[nvrtc::File],
        mut flags: Vec<String>,
    ) -> Result<Self> {
        if K::IS_CHECKED {
            flags.push("-DCUGL_CHECKED=".into());
        }
        let items = K::declaration();
        let compiled = nvrtc::compile(files, &flags, queue.stream())?;
        let resolved = check(&items, &compiled.ptx)?;
        let module = match queue {
            Queue::Cpu(_) => LoadedModule::Cpu(CpuModule::new(&compiled.ptx)),
            Queue::Cuda(stream) => LoadedModule::Cuda(CudaModule::from_compiled(stream, &compiled)?),
        };
        Self::new(&items, queue, module, resolved, K::IS_CHECKED)
    }
}
