//! Checks PTX against its declarations, and loads it onto a backend.

use std::borrow::Cow;
use std::sync::Arc;

use cugl_ptx::cooperative::with_workspace;
use cugl_ptx::guard::ArgumentName;

use crate::cpu::CpuModule;
use crate::cuda::{CudaModule, KernelSource, with_fallback};
use crate::error::Result;
use crate::kernel::check::{CheckedParameter, ResolvedItem, check};
use crate::kernel::declare::{Item, Signature};
use crate::queue::Queue;

/// PTX that has been loaded for one device.
pub(crate) enum LoadedModule {
    Cpu(Arc<CpuModule>),
    Cuda(Arc<CudaModule>),
}

fn argument_name(CheckedParameter { declared, .. }: &CheckedParameter) -> ArgumentName<'static> {
    ArgumentName { name: declared.name, element_bytes: declared.element.bytes }
}

impl LoadedModule {
    /// Finds the items in the PTX, checks their types, and loads the PTX or its `cubin`. A GPU's module numbers the
    /// kernels in the order of `items`.
    ///
    /// If the driver rejects the PTX and accepts its fallback, the items are those of the fallback.
    pub fn load(
        items: &[Item],
        queue: Queue<'_>,
        ptx: &str,
        cubin: Option<&[u8]>,
    ) -> Result<(Self, Vec<ResolvedItem>)> {
        let Queue::Cuda(stream) = queue else {
            let ptx = &with_workspace(ptx);
            return Ok((Self::Cpu(CpuModule::new(ptx)), check(items, ptx)?));
        };
        with_fallback(ptx, |ptx| {
            let ptx = &with_workspace(ptx);
            let cubin = cubin.filter(|_| matches!(ptx, Cow::Borrowed(_)));
            let mut resolved = check(items, ptx)?;
            let kernels =
                items.iter().zip(&mut resolved).filter(|(item, _)| matches!(item.signature, Signature::Kernel(_)));
            let kernels = kernels.map(|(item, found)| KernelSource {
                name: item.name,
                symbol: found.symbol.clone(),
                guarded: found.guarded.take(),
                arguments: found.parameters.iter().map(argument_name).collect(),
            });
            Ok((Self::Cuda(CudaModule::new(stream, ptx, cubin, kernels.collect())?), resolved))
        })
    }
}
