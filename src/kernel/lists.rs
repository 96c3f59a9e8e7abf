//! The small launches before and after a kernel that takes lists, which report counts that are above the capacity.

use super::Launch;
use super::argument::Argument;
use super::built_in::BuiltIn;
use super::check::Passing;
use super::declaration::{Form, Item, Parameter};
use super::launcher::Kernel;
use crate::error::Result;
use crate::types::launch::DeferredErrorKind;

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("lists"), || {
    let declare = |name, writes_count| {
        let count = Parameter::memory::<u32>("count", Form::Pointer, writes_count);
        let overflow = Parameter::memory::<u64>("overflow", Form::Pointer, true);
        Item::kernel(&[name], &[Parameter::value::<u32>("<capacity>"), count, overflow])
    };
    vec![declare("check_count", false), declare("clamp_count", true)]
});

/// Comes before `kernel`'s launch, and reports each count that is already above its list's capacity.
#[cold]
pub(super) fn check_counts(kernel: &Kernel, arguments: &[Argument]) -> Result<()> {
    for (argument, passing) in arguments.iter().zip(&kernel.parameters) {
        // SAFETY: `check_count` only reads the count.
        unsafe { launch_on_count("check_count", kernel, argument, passing) }?;
    }
    Ok(())
}

/// Follows `kernel`'s launch, whose result is `outcome`. It brings each count that the kernel may have raised back within
/// its list's capacity, and reports those that were above.
///
/// # Safety
/// The arguments are the kernel's, and those that it writes are borrowed exclusively.
#[cold]
pub(super) unsafe fn clamp_counts(kernel: &Kernel, arguments: &[Argument], outcome: Result<()>) -> Result<()> {
    if outcome.as_ref().is_err_and(|error| !error.is_from_running_kernel()) {
        return outcome;
    }
    for (argument, passing) in arguments.iter().zip(&kernel.parameters).filter(|(_, it)| it.declared.writes) {
        // SAFETY: the user's kernel was given this count to write.
        unsafe { launch_on_count("clamp_count", kernel, argument, passing) }?;
    }
    outcome
}

/// Launches the built-in kernel `name` on the argument's count, if the argument is a list.
///
/// # Safety
/// If that kernel writes the count, the list is borrowed exclusively.
unsafe fn launch_on_count(name: &str, kernel: &Kernel, argument: &Argument, passing: &Passing) -> Result<()> {
    let Some([elements, count]) = argument.list_parts()? else { return Ok(()) };
    let capacity = (elements.len() / passing.declared.element.bytes) as u32;
    let overflow = Argument::report(DeferredErrorKind::Overflow { kernel: kernel.name, list: passing.declared.name });
    let arguments = [Argument::value(&capacity), Argument::words(&count, 4), overflow];
    // SAFETY: a list's count is one word, and the caller vouches for a write to it.
    unsafe { KERNELS.launch(count.raw.queue, name, Launch::grid([1], [1]), arguments) }
}
