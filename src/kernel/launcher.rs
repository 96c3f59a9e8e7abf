//! The one way from checked PTX to a launch, for users' kernels and the built-in ones.

use std::sync::Arc;

use super::Launch;
use super::argument::{Argument, Packed};
use super::check::{Match, Passing, check};
use super::declaration::Item;
use crate::cuda::{Dimensions, Function, Limits, Module, RecordedArgument, Stream, ValueParameter, is_recording};
use crate::error::{Error, Result};
use crate::ptx::Required;

/// Loads PTX in which the items were found as `matches`. If the driver takes its fallback, they are found in that.
pub(super) fn load(
    items: &[Item],
    stream: &Stream,
    ptx: &str,
    matches: Vec<Match>,
) -> Result<(Arc<Module>, Vec<Match>)> {
    let (module, fallback) = Module::from_ptx(stream, ptx)?;
    Ok((module, fallback.map_or(Ok(matches), |ptx| check(items, &ptx))?))
}

pub(super) struct Kernel {
    pub function: Function,
    limits: Limits,
    parameters: Vec<Passing>,
    required: Required,
}

impl Kernel {
    /// The context is bound.
    pub fn new(module: &Arc<Module>, name: &'static str, found: Match) -> Result<Self> {
        let Match { symbol, parameters, required } = found;
        let function = Function::new(module, name, &symbol)?;
        Ok(Self { limits: function.limits()?, function, parameters, required })
    }

    /// Checks the launch and its arguments, and queues or records it.
    ///
    /// # Safety
    /// The arguments are the declared ones, with their views on `stream` and those that are written borrowed
    /// exclusively. The kernel is sound with them.
    #[inline(always)]
    pub unsafe fn launch<const N: usize>(
        &self,
        stream: &Stream,
        launch: Launch,
        arguments: &[Argument; N],
    ) -> Result<()> {
        let Self { function, limits, parameters, required } = self;
        assert!(parameters.len() == N, "the kernel was loaded for another declaration");
        let Some(dimensions) = launch.plan(function.name, limits, required)? else { return Ok(()) };

        if dimensions.shared_bytes > limits.plain_shared_bytes {
            function.allow_shared_memory(limits.shared_bytes)?;
        }
        if is_recording() {
            return self.record(stream, dimensions, arguments);
        }
        let (mut room, mut pointers) = ([Packed::default(); N], [std::ptr::null(); N]);
        for (index, room) in room.iter_mut().enumerate() {
            let (bytes, _) = arguments[index].lay_out(function.name, &parameters[index], stream, room)?;
            pointers[index] = bytes.as_ptr().cast();
        }
        // SAFETY: each argument has its parameter's size, and the caller vouches for the kernel.
        let outcome = unsafe { stream.run(function, &dimensions, &pointers) };
        if let Ok(()) | Err(Error::IndexOutOfRange { .. }) = outcome {
            for (index, argument) in arguments.iter().enumerate() {
                argument.note_launch(&parameters[index]);
            }
        }
        outcome
    }

    #[cold]
    fn record(&self, stream: &Stream, dimensions: Dimensions, arguments: &[Argument]) -> Result<()> {
        let record = |(argument, passing): (&Argument, &Passing)| {
            let (name, element, room) = (passing.declared.name, passing.declared.element, &mut Packed::default());
            let (bytes, reference) = argument.lay_out(self.function.name, passing, stream, room)?;
            let value = reference.is_none().then_some(ValueParameter { name, id: element.id, type_name: element.name });
            Ok(RecordedArgument { bytes: bytes.into(), value, reference, writes: passing.declared.writes })
        };
        let arguments = arguments.iter().zip(&self.parameters).map(record).collect::<Result<_>>()?;
        stream.record_launch(&self.function, dimensions, arguments)
    }
}
