//! What follows a launch that may have pushed to lists.

use super::Launch;
use super::argument::Argument;
use super::built_in::BuiltIn;
use super::declaration::{Form, Item, Parameter};
use super::launcher::Kernel;
use crate::error::{Error, Result};
use crate::types::launch::Subject;

static SETTLE: BuiltIn = BuiltIn::new(crate::include_ptx!("settle"), || {
    let count = Parameter::memory::<u32>("count", Form::Pointer, true);
    let report = Parameter::memory::<u64>("report", Form::Pointer, true);
    vec![Item::kernel(&["settle"], &[Parameter::value::<u32>("<capacity>"), count, report])]
});

/// Brings each count back within its list, and reports those that were beyond. `outcome` is the launch's.
///
/// # Safety
/// The arguments are the kernel's, and those that it writes are borrowed exclusively.
#[cold]
pub(super) unsafe fn settle(kernel: &Kernel, arguments: &[Argument], outcome: Result<()>) -> Result<()> {
    if !matches!(outcome, Ok(()) | Err(Error::IndexOutOfRange { .. } | Error::InvalidAccess { .. })) {
        return outcome;
    }
    for (argument, passing) in arguments.iter().zip(&kernel.parameters).filter(|(_, it)| it.declared.writes) {
        let Some([elements, count]) = argument.list_parts()? else { continue };
        let capacity = (elements.len() / passing.declared.element.bytes) as u32;
        let report = Argument::report(Subject::Overflow { kernel: kernel.name, list: passing.declared.name });
        let arguments = [Argument::value(&capacity), Argument::words(&count, 4), report];
        // SAFETY: the count is one word, which the kernel was given to write.
        unsafe { SETTLE.launch(count.raw.queue, "settle", Launch::grid([1], [1]), arguments) }?;
    }
    outcome
}
