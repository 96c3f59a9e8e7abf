//! Loads checked PTX and launches its kernels. Users' kernels and cugl's built-in ones both take this path.

use std::sync::Arc;

use super::Launch;
use super::argument::{Argument, ArgumentBuffer, ArgumentKind};
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};
use crate::kernel::check::{CheckedParameter, ResolvedItem, check};
use crate::kernel::declare::Item;
use crate::queue::{CpuQueue, Queue};
use crate::steps::Step;
use crate::types::launch::{ArgumentTarget, LaunchLimits, PackedArgument, ValueParameter};
use crate::{cpu, cuda};
use cugl_ptx::RequiredDimensions;

/// PTX that has been loaded for one device.
pub(crate) enum LoadedModule {
    Cpu(Arc<cpu::CpuModule>),
    Cuda(Arc<cuda::CudaModule>),
}

impl LoadedModule {
    /// Loads PTX for which `check` returned `resolved`.
    ///
    /// If the driver rejects the PTX and accepts its fallback, the items are resolved again in the fallback.
    pub fn load(
        items: &[Item],
        queue: Queue<'_>,
        ptx: &str,
        resolved: Vec<ResolvedItem>,
    ) -> Result<(Self, Vec<ResolvedItem>)> {
        let Queue::Cuda(stream) = queue else { return Ok((Self::Cpu(cpu::CpuModule::new(ptx)), resolved)) };
        let (module, fallback) = cuda::CudaModule::from_ptx(stream, ptx)?;
        let resolved = match fallback {
            Some(ptx) => check(items, &ptx)?,
            None => resolved,
        };
        Ok((Self::Cuda(module), resolved))
    }
}

enum DeviceFunction {
    Cpu(Arc<cpu::CpuFunction>),
    Cuda(cuda::CudaFunction, LaunchLimits),
}

/// A kernel that is checked, loaded and ready to launch.
pub(super) struct Kernel {
    pub name: &'static str,
    function: DeviceFunction,
    pub parameters: Vec<CheckedParameter>,
    required: RequiredDimensions,
}

impl Kernel {
    /// Looks the kernel up in its module. On a GPU, the module's context must be current.
    pub fn new(module: &LoadedModule, name: &'static str, found: ResolvedItem, is_checked: bool) -> Result<Self> {
        let ResolvedItem { symbol, parameters, required, follows_pointers } = found;
        let function = match module {
            LoadedModule::Cpu(module) => {
                DeviceFunction::Cpu(cpu::CpuFunction::new(module, name, &symbol, follows_pointers, is_checked))
            }
            LoadedModule::Cuda(module) => {
                let function = cuda::CudaFunction::new(module, name, &symbol)?;
                let limits = function.limits()?;
                DeviceFunction::Cuda(function, limits)
            }
        };
        Ok(Self { name, function, parameters, required })
    }

    /// Checks the launch and its arguments, and queues or records it.
    ///
    /// # Safety
    /// - `queue` is on the device that the kernel was loaded for.
    /// - The arguments match the declared parameters, and their views are on `queue` or on a queue joined to it.
    /// - Each view that the kernel writes is borrowed exclusively.
    /// - The kernel is sound with these arguments.
    #[inline(always)]
    pub unsafe fn launch<const N: usize>(
        &self,
        queue: Queue<'_>,
        launch: Launch,
        arguments: &[Argument; N],
    ) -> Result<()> {
        assert!(self.parameters.len() == N, "the kernel was loaded for another declaration");
        let (function, limits, stream) = match (&self.function, queue) {
            (DeviceFunction::Cuda(function, limits), Queue::Cuda(stream)) => (function, limits, stream),
            (DeviceFunction::Cpu(function), Queue::Cpu(queue)) => {
                // SAFETY: `launch_on_cpu` has the same contract as this function.
                return unsafe { self.launch_on_cpu(function, queue, launch, arguments) };
            }
            _ => unreachable!("the queue is on the kernel's device"),
        };
        let Some(dimensions) = launch.plan(self.name, limits, &self.required)? else { return Ok(()) };

        if dimensions.shared_bytes > limits.default_shared_bytes {
            function.allow_shared_memory(limits.shared_bytes)?;
        }
        if is_recording() {
            let arguments = self.pack_owned(Some(stream), arguments)?;
            return stream.push(Step::Launch { function: function.clone(), name: self.name, dimensions, arguments });
        }
        // Texture objects that were made for buffers must be retired even if the launch fails.
        let has_linear_texture = arguments.iter().any(Argument::is_linear_texture);
        let finish = |outcome: Result<()>| {
            let retired = if has_linear_texture { stream.retire_linear_textures() } else { Ok(()) };
            outcome?;
            retired
        };
        let mut buffers = [ArgumentBuffer::default(); N];
        let mut pointers = [std::ptr::null(); N];
        for (index, buffer) in buffers.iter_mut().enumerate() {
            match arguments[index].pack(self.name, &self.parameters[index], Some(stream), buffer) {
                Ok((bytes, _)) => pointers[index] = bytes.as_ptr().cast(),
                Err(error) => return finish(Err(error)),
            }
        }
        // SAFETY: each pointer leads to as many bytes as its parameter has, and the caller guarantees that the kernel
        // is sound with them.
        let outcome = unsafe { stream.run(function, &dimensions, &pointers) };
        if let Ok(()) | Err(Error::IndexOutOfRange { .. }) = outcome {
            self.note_writes(arguments);
        }
        finish(outcome)
    }

    /// # Safety
    /// As for [`launch`](Self::launch).
    #[cold]
    unsafe fn launch_on_cpu(
        &self,
        function: &Arc<cpu::CpuFunction>,
        queue: &CpuQueue,
        launch: Launch,
        arguments: &[Argument],
    ) -> Result<()> {
        let Some(dimensions) = launch.plan(self.name, function.limits()?, &self.required)? else { return Ok(()) };
        let packed = self.pack_owned(None, arguments)?;
        if CpuQueue::is_recording() {
            return queue.push(Step::Launch {
                function: cpu::Work::Kernel(function.clone()),
                name: self.name,
                dimensions,
                arguments: packed,
            });
        }
        // The writes are noted first, because those that the kernel makes before an error are kept.
        self.note_writes(arguments);
        // SAFETY: `plan` checked the launch against the limits, and the caller guarantees the views and the kernel.
        unsafe { function.run(&dimensions, &packed, &queue.workspace) }
    }

    #[inline(always)]
    fn note_writes(&self, arguments: &[Argument]) {
        for (index, argument) in arguments.iter().enumerate() {
            argument.note_possible_write(&self.parameters[index]);
        }
    }

    /// Packs the arguments into owned memory, for a recording or for the CPU.
    #[cold]
    fn pack_owned(&self, stream: Option<&Stream>, arguments: &[Argument]) -> Result<Vec<PackedArgument>> {
        let pack_one = |(argument, parameter): (&Argument, &CheckedParameter)| {
            let element = parameter.declared.element;
            let mut buffer = ArgumentBuffer::default();
            let (bytes, reference) = argument.pack(self.name, parameter, stream, &mut buffer)?;
            let value = match argument.0 {
                ArgumentKind::Value(_) => Some(ValueParameter { id: element.id, type_name: element.name }),
                _ => None,
            };
            let count = argument.list_parts()?.map(|[_, count]| ArgumentTarget::Memory {
                address: count.address,
                bytes: 4,
                align: 4,
            });
            Ok(PackedArgument {
                name: parameter.declared.name,
                bytes: bytes.into(),
                value,
                reference,
                count,
                element_bytes: element.bytes,
                writes: argument.is_written(parameter),
            })
        };
        arguments.iter().zip(&self.parameters).map(pack_one).collect()
    }
}
