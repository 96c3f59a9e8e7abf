//! The one way from checked PTX to a launch, for users' kernels and the built-in ones.

use std::sync::Arc;

use super::Launch;
use super::argument::{Argument, Given, Packed};
use super::check::{Match, Passing, check};
use super::declaration::Item;
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};
use crate::queue::{CpuQueue, Queue};
use crate::steps::Step;
use crate::types::launch::{ArgumentTarget, LaunchLimits, PackedArgument, ValueParameter};
use crate::{cpu, cuda};
use cugl_ptx::Required;

pub(super) enum Module {
    Cpu(Arc<cpu::CpuModule>),
    Cuda(Arc<cuda::CudaModule>),
}

impl Module {
    /// Loads PTX in which the items were found as `matches`. If the driver takes its fallback, they are found in that.
    pub fn load(items: &[Item], queue: Queue<'_>, ptx: &str, matches: Vec<Match>) -> Result<(Self, Vec<Match>)> {
        let Queue::Cuda(stream) = queue else { return Ok((Self::Cpu(cpu::CpuModule::new(ptx)), matches)) };
        let (module, fallback) = cuda::CudaModule::from_ptx(stream, ptx)?;
        Ok((Self::Cuda(module), fallback.map_or(Ok(matches), |ptx| check(items, &ptx))?))
    }
}

enum Function {
    Cpu(Arc<cpu::CpuFunction>),
    Cuda(cuda::CudaFunction, LaunchLimits),
}

pub(super) struct Kernel {
    pub name: &'static str,
    function: Function,
    pub parameters: Vec<Passing>,
    required: Required,
}

impl Kernel {
    /// A GPU's context is bound.
    pub fn new(module: &Module, name: &'static str, found: Match) -> Result<Self> {
        let Match { symbol, parameters, required, follows_pointers } = found;
        let function = match module {
            Module::Cpu(module) => Function::Cpu(cpu::CpuFunction::new(module, name, &symbol, follows_pointers)),
            Module::Cuda(module) => {
                let function = cuda::CudaFunction::new(module, name, &symbol)?;
                function.limits().map(|limits| Function::Cuda(function, limits))?
            }
        };
        Ok(Self { name, function, parameters, required })
    }

    /// Checks the launch and its arguments, and queues or records it.
    ///
    /// # Safety
    /// The queue is on the kernel's device. The arguments are the declared ones, with their views in its order and those
    /// that are written borrowed exclusively. The kernel is sound with them.
    #[inline(always)]
    pub unsafe fn launch<const N: usize>(
        &self,
        queue: Queue<'_>,
        launch: Launch,
        arguments: &[Argument; N],
    ) -> Result<()> {
        assert!(self.parameters.len() == N, "the kernel was loaded for another declaration");
        let (function, limits, stream) = match (&self.function, queue) {
            (Function::Cuda(function, limits), Queue::Cuda(stream)) => (function, limits, stream),
            (Function::Cpu(function), Queue::Cpu(queue)) => {
                // SAFETY: the caller vouches for the launch.
                return unsafe { self.launch_on_cpu(function, queue, launch, arguments) };
            }
            _ => unreachable!("the queue is on the kernel's device"),
        };
        let Some(dimensions) = launch.plan(self.name, limits, &self.required)? else { return Ok(()) };

        if dimensions.shared_bytes > limits.plain_shared_bytes {
            function.allow_shared_memory(limits.shared_bytes)?;
        }
        if is_recording() {
            let (function, arguments) = (function.clone(), self.passed(Some(stream), arguments)?);
            return stream.push(Step::Launch { function, name: self.name, dimensions, arguments });
        }
        let has_table = arguments.iter().any(Argument::is_table);
        let finish = |outcome: Result<()>| if has_table { outcome.and(stream.retire_tables()) } else { outcome };
        let (mut room, mut pointers) = ([Packed::default(); N], [std::ptr::null(); N]);
        for (index, room) in room.iter_mut().enumerate() {
            match arguments[index].lay_out(self.name, &self.parameters[index], Some(stream), room) {
                Ok((bytes, _)) => pointers[index] = bytes.as_ptr().cast(),
                Err(error) => return finish(Err(error)),
            }
        }
        // SAFETY: each argument has its parameter's size, and the caller vouches for the kernel.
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
        let passed = self.passed(None, arguments)?;
        if CpuQueue::is_recording() {
            return queue.push(Step::Launch {
                function: cpu::Work::Kernel(function.clone()),
                name: self.name,
                dimensions,
                arguments: passed,
            });
        }
        // What it writes before an error stays.
        self.note_writes(arguments);
        // SAFETY: the launch is within the limits, and the caller vouches for the views and the kernel.
        unsafe { function.run(&dimensions, &passed, &queue.workspace) }
    }

    #[inline(always)]
    fn note_writes(&self, arguments: &[Argument]) {
        for (index, argument) in arguments.iter().enumerate() {
            argument.note_launch(&self.parameters[index]);
        }
    }

    #[cold]
    fn passed(&self, stream: Option<&Stream>, arguments: &[Argument]) -> Result<Vec<PackedArgument>> {
        let pass = |(argument, passing): (&Argument, &Passing)| {
            let (name, element, room) = (passing.declared.name, passing.declared.element, &mut Packed::default());
            let (bytes, reference) = argument.lay_out(self.name, passing, stream, room)?;
            let value = matches!(argument.0, Given::Value(_))
                .then_some(ValueParameter { id: element.id, type_name: element.name });
            let count = argument.list_parts()?.map(|[_, count]| ArgumentTarget::Memory {
                address: count.address,
                bytes: 4,
                align: 4,
            });
            Ok(PackedArgument {
                name,
                bytes: bytes.into(),
                value,
                reference,
                count,
                writes: argument.is_written(passing),
            })
        };
        arguments.iter().zip(&self.parameters).map(pass).collect()
    }
}
