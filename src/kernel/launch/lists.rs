//! Runs one-thread kernels before and after a kernel that takes lists, to report counts that exceed the capacity.

use super::Launch;
use super::argument::Argument;
use super::built_in::BuiltIn;
use super::launcher::Kernel;
use crate::error::Result;
use crate::kernel::check::CheckedParameter;
use crate::kernel::declare::{Form, Item, Parameter};
use crate::types::launch::DeferredErrorKind;

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("lists"), || {
    let declare = |name, writes_count| {
        let count = Parameter::memory::<u32>("count", Form::Pointer, writes_count);
        let overflow = Parameter::memory::<u64>("overflow", Form::Pointer, true);
        Item::kernel(&[name], &[Parameter::value::<u32>("<capacity>"), count, overflow])
    };
    vec![declare("check_count", false), declare("clamp_count", true)]
});

/// Reports each count that already exceeds its list's capacity. Call it before `kernel` is launched.
#[cold]
pub(super) fn check_counts(kernel: &Kernel, arguments: &[Argument]) -> Result<()> {
    for (argument, parameter) in arguments.iter().zip(&kernel.parameters) {
        // SAFETY: `check_count` only reads the count.
        unsafe { launch_on_count("check_count", kernel, argument, parameter) }?;
    }
    Ok(())
}

/// Clamps each count that the kernel may have raised to its list's capacity, and reports those that exceeded it. Call
/// it after `kernel` is launched, with the launch's result as `outcome`.
///
/// # Safety
/// The arguments are the kernel's, and those that it writes are borrowed exclusively.
#[cold]
pub(super) unsafe fn clamp_counts(kernel: &Kernel, arguments: &[Argument], outcome: Result<()>) -> Result<()> {
    if outcome.as_ref().is_err_and(|error| !error.is_from_running_kernel()) {
        return outcome;
    }
    for (argument, parameter) in arguments.iter().zip(&kernel.parameters).filter(|(_, it)| it.declared.writes) {
        // SAFETY: the kernel may write this list, so the caller has borrowed it exclusively.
        unsafe { launch_on_count("clamp_count", kernel, argument, parameter) }?;
    }
    outcome
}

/// Launches the built-in kernel `name` on the argument's count, if the argument is a list.
///
/// # Safety
/// If that kernel writes the count, the list is borrowed exclusively.
unsafe fn launch_on_count(
    name: &str,
    kernel: &Kernel,
    argument: &Argument,
    parameter: &CheckedParameter,
) -> Result<()> {
    let Some([elements, count]) = argument.list_parts()? else { return Ok(()) };
    let capacity = (elements.len() / parameter.declared.element.bytes) as u32;
    let overflow = Argument::report(DeferredErrorKind::Overflow { kernel: kernel.name, list: parameter.declared.name });
    let arguments = [Argument::value(&capacity), Argument::words(&count, 4), overflow];
    // SAFETY: the kernel touches only the count, which is one word, and the caller guarantees that it may be written.
    unsafe { KERNELS.launch(count.raw.queue, name, Launch::grid([1], [1]), arguments) }
}
