//! The short path for the commonest launch: values and buffers on one stream of a GPU, with nothing else to do.
//!
//! The driver's launch call evicts most other code from the processor's caches and branch predictors, so each
//! instruction around it is slow. This path is inlined into the method that `kernels!` generates, where the kind of each
//! argument is a constant. It reports no errors of its own, and leaves anything unusual to [`Kernel::launch`].

use std::ffi::c_void;

use cugl_ptx::guard::Extent;

use super::Launch;
use super::argument::{Argument, ArgumentBuffer, ArgumentKind, Usage, pack_slice};
use super::launcher::{DeviceFunction, Kernel, Pointers};
use crate::cuda::{Stream, is_recording};
use crate::error::Result;
use crate::kernel::check::CheckedParameter;
use crate::queue::{Queue, Timers};
use crate::view::{AnyView, Dirty};

/// The most arguments that a launch on this path has.
const MAX_ARGUMENTS: usize = 16;

/// Repeats the code for each index below `$len`. In a loop, the compiler would not know each argument's kind.
macro_rules! unrolled {
    ($len:ident, |$index:ident| $code:block) => {
        unrolled!($len, |$index| $code, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($len:ident, |$index:ident| $code:block, $($number:literal)+) => {$(
        if const { $number < $len } {
            // A literal index would be rejected as out of bounds, even where it is never reached.
            let $index: usize = std::convert::identity($number);
            $code
        }
    )+};
}

/// Packs a value, a null pointer, or a valid buffer on `stream`. A buffer sets `stream` if it is the first.
#[inline(always)]
fn pack<'a>(
    argument: &Argument<'a>,
    parameter: &CheckedParameter,
    stream: &mut Option<&'a Stream>,
    buffer: &mut ArgumentBuffer,
) -> Option<(*const c_void, Extent)> {
    let mut extent = Extent::default();
    match argument.0 {
        ArgumentKind::Value(bytes) => return Some((bytes[..parameter.bytes].as_ptr().cast(), extent)),
        ArgumentKind::Null => {}
        ArgumentKind::View(AnyView::Buffer(ref view), Usage::AsDeclared) => {
            let Queue::Cuda(own) = view.raw.queue else { return None };
            extent = Extent { bytes: view.len() as u64, is_writable: parameter.declared.writes, image: None };
            let is_allowed = if extent.is_writable { view.raw.access.writes() } else { view.raw.access.reads() };
            if !is_allowed || !std::ptr::eq(*stream.get_or_insert(own), own) {
                return None;
            }
            pack_slice(parameter, view.address, view.len(), buffer)?;
        }
        _ => return None,
    }
    Some((buffer.as_ptr().cast(), extent))
}

impl Kernel {
    /// Launches the kernel, or returns `None` having done nothing. `loaded_on` is the queue that it was loaded for.
    ///
    /// # Safety
    /// The arguments match the declared parameters, each view that the kernel writes is borrowed exclusively, and the
    /// kernel was declared as safe or is sound with these arguments.
    #[inline(always)]
    pub unsafe fn launch_quickly<const N: usize>(
        &self,
        loaded_on: Queue<'_>,
        launch: Launch,
        arguments: &[Argument; N],
    ) -> Option<Result<()>> {
        let DeviceFunction::Cuda(function, limits) = &self.function else { return None };
        let parameters: &[_; N] = self.parameters[..].try_into().ok()?;
        if N > MAX_ARGUMENTS || !function.is_plain() || is_recording() || Timers::any_exist() {
            return None;
        }
        let mut buffers = [ArgumentBuffer::default(); N];
        let mut pointers = Pointers::<N>::new();
        let mut extents = [Extent::default(); N];
        let mut stream = None;
        let mut tracked = [const { None }; N];
        unrolled!(N, |index| {
            (pointers.arguments[index], extents[index]) =
                pack(&arguments[index], &parameters[index], &mut stream, &mut buffers[index])?;
            // The view is duplicated, because a reference into `arguments` would keep them all in memory.
            if let ArgumentKind::View(AnyView::Buffer(view), _) = &arguments[index].0
                && view.raw.tracks_writes
                && extents[index].is_writable
            {
                tracked[index] = Some(view.erased());
            }
        });
        let stream = stream.filter(|stream| loaded_on.shares_device_with(Queue::Cuda(stream)))?;
        let config = launch.plan(self.name, limits, &self.required).ok()??;
        if config.shared_bytes > limits.default_shared_bytes {
            return None;
        }
        // SAFETY: the stream is on the kernel's device, and has all the views. The pointers and the extents are those
        // of the arguments, and the caller guarantees the rest.
        let outcome = unsafe { pointers.launch(function, stream, &config, |index, _| extents[index]) };
        if outcome.is_ok() {
            tracked.iter().flatten().for_each(|view| view.note_written(Dirty::Possibly));
        }
        Some(outcome)
    }
}
