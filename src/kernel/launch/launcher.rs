//! Launches a loaded kernel. Users' kernels and cugl's built-in ones both take this path.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;

use super::Launch;
use super::argument::{Argument, ArgumentBuffer};
use super::module::LoadedModule;
use crate::cuda::{Guards, Stream, is_recording};
use crate::error::{Error, Result};
use crate::kernel::check::{CheckedParameter, ResolvedItem};
use crate::queue::{CpuQueue, Queue};
use crate::steps::Step;
use crate::types::launch::{Attributes, LaunchConfig, LaunchLimits, PackedArgument};
use crate::{cpu, cuda};
use cugl_ptx::RequiredDimensions;
use cugl_ptx::guard::{Extent, MAX_WORDS};

/// The `kernelParams` array of a launch. Only a guarded kernel reads the last pointer.
#[repr(C)]
pub(super) struct Pointers<const N: usize> {
    pub arguments: [*const c_void; N],
    bounds: *const c_void,
}

impl<const N: usize> Pointers<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { arguments: [std::ptr::null(); N], bounds: std::ptr::null() }
    }

    /// Adds the bounds if the kernel has guards, and launches it. `extent` takes an argument's index and the offset of
    /// a pointer in it.
    ///
    /// # Safety
    /// The stream is on the kernel's device, and each pointer leads to as many bytes as its parameter has. A guarded
    /// kernel may use the extents on this stream, and any other is sound with these arguments.
    #[inline(always)]
    pub unsafe fn launch(
        mut self,
        function: &cuda::CudaFunction,
        stream: &Stream,
        config: &LaunchConfig,
        extent: impl Fn(usize, usize) -> Extent,
    ) -> Result<()> {
        let mut words = [MaybeUninit::<u64>::uninit(); MAX_WORDS];
        if let Some(Guards { bounds, token }) = &function.guards {
            let mut unwritten = words.iter_mut();
            bounds.words(stream.failure_record()?, *token, config.shared_bytes, extent, |word| {
                unwritten.next().expect("there are at most `MAX_WORDS`").write(word);
            });
            self.bounds = words.as_ptr().cast();
        }
        // SAFETY: the struct consists of `N + 1` pointers, with no padding. A guarded kernel stays within the extents,
        // and the caller guarantees the rest.
        unsafe { stream.run(function, config, std::slice::from_raw_parts((&raw const self).cast(), N + 1)) }
    }
}

pub(super) enum DeviceFunction {
    Cpu(Arc<cpu::CpuFunction>),
    Cuda(cuda::CudaFunction, LaunchLimits),
}

/// A kernel that is checked, loaded and ready to launch.
pub(super) struct Kernel {
    pub name: &'static str,
    pub function: DeviceFunction,
    pub parameters: Vec<CheckedParameter>,
    pub required: RequiredDimensions,
    is_cooperative: bool,
}

impl Kernel {
    /// Looks up the module's kernel with this index. On a GPU, the module's context must be current.
    pub fn new(
        module: &LoadedModule,
        index: usize,
        name: &'static str,
        found: ResolvedItem,
        is_checked: bool,
    ) -> Result<Self> {
        let ResolvedItem { symbol, parameters, required, follows_pointers, is_cooperative, .. } = found;
        let function = match module {
            LoadedModule::Cpu(module) => DeviceFunction::Cpu(cpu::CpuFunction::new(
                module,
                name,
                &symbol,
                follows_pointers,
                is_cooperative,
                is_checked,
            )),
            LoadedModule::Cuda(module) => {
                let function = cuda::CudaFunction::new(module, index, is_cooperative, is_checked)?;
                let limits = function.limits()?;
                DeviceFunction::Cuda(function, limits)
            }
        };
        Ok(Self { name, function, parameters, required, is_cooperative })
    }

    pub fn attributes(&self, launch: Launch) -> Result<Attributes> {
        let plan = |limits| launch.one_block(self.name, limits, &self.required);
        match &self.function {
            DeviceFunction::Cpu(function) => function.attributes(&plan(function.limits()?)?),
            DeviceFunction::Cuda(function, limits) => function.attributes(&plan(limits)?, limits),
        }
    }

    /// Fails unless all the blocks of a cooperative launch can be resident at once.
    #[cold]
    fn check_resident(&self, config: &LaunchConfig) -> Result<()> {
        let limit = match &self.function {
            DeviceFunction::Cpu(_) => cpu::MAX_COOPERATIVE_BLOCKS,
            DeviceFunction::Cuda(function, limits) => function.attributes(config, limits)?.resident_blocks as usize,
        };
        let asked = config.grid.iter().map(|&side| side as usize).product();
        if asked > limit {
            let what = "blocks in a cooperative launch";
            return Err(Error::LaunchLimit { kernel: self.name.into(), what, asked, limit });
        }
        Ok(())
    }

    /// Checks the launch and its arguments, and queues or records it.
    ///
    /// # Safety
    /// - `queue` is on the device that the kernel was loaded for.
    /// - The arguments match the declared parameters, and their views are on `queue` or on a queue joined to it.
    /// - Each view that the kernel writes is borrowed exclusively.
    /// - The kernel was declared as safe, or is sound with these arguments, now and in any replay.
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
        if self.is_cooperative {
            self.check_resident(&dimensions)?;
        }
        if is_recording() {
            return self.record(function, stream, dimensions, arguments);
        }
        // Texture objects that were made for buffers must be retired even if the launch fails.
        let has_linear_texture = arguments.iter().any(Argument::is_linear_texture);
        let finish = |outcome: Result<()>| {
            let retired = if has_linear_texture { stream.retire_linear_textures() } else { Ok(()) };
            outcome?;
            retired
        };
        let mut buffers = [ArgumentBuffer::default(); N];
        let mut pointers = Pointers::<N>::new();
        let mut targets = [None; N];
        for (index, buffer) in buffers.iter_mut().enumerate() {
            match arguments[index].pack(self.name, &self.parameters[index], Some(stream), buffer) {
                Ok((bytes, target)) => {
                    pointers.arguments[index] = bytes.as_ptr().cast();
                    targets[index] = target;
                }
                Err(error) => return finish(Err(error)),
            }
        }
        let extent = |index: usize, offset| arguments[index].extent(&self.parameters[index], targets[index], offset);
        // SAFETY: the pointers and the extents are those of the arguments, and the caller guarantees the rest.
        let outcome = unsafe { pointers.launch(function, stream, &dimensions, extent) };
        if outcome.as_ref().map_or_else(Error::is_from_running_kernel, |()| true) {
            self.note_writes(arguments);
        }
        finish(outcome)
    }

    /// Adds the launch to this thread's recording.
    #[cold]
    fn record(
        &self,
        function: &cuda::CudaFunction,
        stream: &Stream,
        dimensions: LaunchConfig,
        arguments: &[Argument],
    ) -> Result<()> {
        let mut packed = self.pack_owned(Some(stream), arguments)?;
        if let Some(Guards { bounds, token }) = &function.guards {
            let extent = |index: usize, offset| {
                arguments[index].extent(&self.parameters[index], packed[index].targets().next(), offset)
            };
            let mut words = Vec::new();
            bounds.words(stream.failure_record()?, *token, dimensions.shared_bytes, extent, |word| words.push(word));
            packed.push(PackedArgument { bytes: bytemuck::pod_collect_to_vec(&words), ..Default::default() });
        }
        stream.push(Step::Launch { function: function.clone(), name: self.name, dimensions, arguments: packed })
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
        if self.is_cooperative {
            self.check_resident(&dimensions)?;
        }
        let packed = self.pack_owned(None, arguments)?;
        if CpuQueue::is_recording() {
            return queue.push(Step::Launch {
                function: cpu::Work::Kernel(function.clone()),
                name: self.name,
                dimensions,
                arguments: packed,
            });
        }
        // The sanitizer finds out exactly which of the unwritten bytes the kernel writes.
        let sources = || arguments.iter().filter(|_| function.is_checked()).flat_map(Argument::sources);
        let mut unwritten = Vec::new();
        sources().for_each(|source| source.unwritten(&mut unwritten));
        unwritten.sort_unstable_by_key(|range| range.start);
        unwritten.dedup();
        // The writes are noted first, because those that the kernel makes before an error are kept.
        self.note_writes(arguments);
        // SAFETY: `plan` checked the launch against the limits, and the caller guarantees the views and the kernel.
        let outcome = unsafe { function.run(&dimensions, &packed, &queue.workspace, &mut unwritten) };
        sources().for_each(|source| source.set_unwritten(&unwritten));
        outcome
    }

    fn note_writes(&self, arguments: &[Argument]) {
        for (index, argument) in arguments.iter().enumerate() {
            argument.note_possible_write(&self.parameters[index]);
        }
    }

    /// Packs the arguments into owned memory, for a recording or for the CPU.
    #[cold]
    fn pack_owned(&self, stream: Option<&Stream>, arguments: &[Argument]) -> Result<Vec<PackedArgument>> {
        let pack = |(argument, parameter): (&Argument, _)| argument.pack_owned(self.name, parameter, stream);
        arguments.iter().zip(&self.parameters).map(pack).collect()
    }
}
