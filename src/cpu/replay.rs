//! Does recorded steps on the CPU.

use std::sync::Arc;

use super::{Function, copy, fill};
use crate::error::Result;
use crate::steps::{Step, Steps};

/// # Safety
/// Each step's memory is valid for it, and each kernel is sound with that.
pub(crate) unsafe fn replay(steps: &Steps<Arc<Function>>) -> Result<()> {
    let mut scratch = 0;
    for placed in &steps.all {
        // SAFETY: the caller vouches for the step.
        unsafe {
            match &placed.step {
                Step::Launch { function, dimensions, arguments, .. } => {
                    function.run(dimensions, arguments, &mut scratch)?
                }
                Step::Copy { to, from, extent } => copy(*to, *from, *extent),
                Step::Fill { address, element, count } => fill(*address, element, *count),
            }
        }
    }
    Ok(())
}
