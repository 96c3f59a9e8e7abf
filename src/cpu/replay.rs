//! Does recorded steps on the CPU.

use std::sync::Arc;

use super::{CpuFunction, Workspace, copy, fill};
use crate::error::Result;
use crate::steps::{Step, Steps};
use crate::types::launch::PackedArgument;

type Closure = dyn Fn(&[PackedArgument], &Workspace) -> Result<()> + Send + Sync;

/// What a recorded launch runs.
pub(crate) enum Work {
    Kernel(Arc<CpuFunction>),
    /// The library's own code, which uses the memory of the arguments that it is given as a kernel would.
    Rust(Box<Closure>),
}

/// # Safety
/// Each step's memory is valid for it, and each kernel is sound with that.
pub(crate) unsafe fn replay(steps: &Steps<Work>, workspace: &Workspace) -> Result<()> {
    for placed in &steps.all {
        // SAFETY: the caller vouches for the step.
        unsafe {
            match &placed.step {
                Step::Launch { function: Work::Kernel(function), dimensions, arguments, .. } => {
                    function.run(dimensions, arguments, workspace)?
                }
                Step::Launch { function: Work::Rust(work), arguments, .. } => work(arguments, workspace)?,
                Step::Copy { to, from, extent } => copy(*to, *from, *extent),
                Step::Fill { address, element, count } => fill(*address, element, *count),
            }
        }
    }
    Ok(())
}
