//! Replays recorded steps on the CPU.

use std::sync::Arc;

use super::{CpuFunction, Workspace, copy, fill};
use crate::error::Result;
use crate::steps::{Step, Steps};
use crate::types::launch::PackedArgument;

type Closure = dyn Fn(&[PackedArgument], &Workspace) -> Result<()> + Send + Sync;

/// The code that a recorded launch runs.
pub(crate) enum Work {
    Kernel(Arc<CpuFunction>),
    /// Native code of cugl's own. Like a kernel, it uses only the memory of the arguments that it is passed.
    Rust(Box<Closure>),
}

/// # Safety
/// The memory of every step is valid, and every kernel is sound with that memory.
pub(crate) unsafe fn replay(steps: &Steps<Work>, workspace: &Workspace) -> Result<()> {
    for placed in &steps.all {
        // SAFETY: the caller guarantees that the step's memory is valid and its kernel sound.
        unsafe {
            match &placed.step {
                Step::Launch { function: Work::Kernel(function), dimensions, arguments, .. } => {
                    function.run(dimensions, arguments, workspace, &mut Vec::new())?
                }
                Step::Launch { function: Work::Rust(work), arguments, .. } => work(arguments, workspace)?,
                Step::Copy { to, from, extent } => copy(*to, *from, *extent),
                Step::Fill { address, element, count } => fill(*address, element, *count),
            }
        }
    }
    Ok(())
}
