//! [`double_exponent`], a small built-in kernel that doubles floats with integer arithmetic, and its native CPU code.

use crate::backend_trait::Backend;
use crate::error::Result;
use crate::kernel::Launch;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Form, Item, Parameter};
use crate::types::access::{Readable, Writable};
use crate::view::{Dirty, Natives, View, native};

/// Doubles each float in place, by incrementing its exponent.
///
/// The result equals IEEE `x * 2.0` bit for bit, for zeros, subnormals, overflow and infinities too. A NaN keeps its
/// bits. The view may have any length and start at any element.
///
/// ```
/// # use cugl::{Backend, ReadWrite, double_exponent};
/// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
/// let mut points = device.buffer_from_slice(&[[0.0, -1.5], [3.0, f32::MAX]])?;
/// double_exponent(points.map(ReadWrite)?.view().reinterpret::<f32>()?)?;
/// assert_eq!(points.gl().read()?, [[0.0, -3.0], [6.0, f32::INFINITY]]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// [`Error::Access`](crate::Error::Access) if the view's [`MapFlags`](crate::MapFlags) forbid reading or writing.
pub fn double_exponent(view: View<'_, f32, impl Readable + Writable, impl Backend>) -> Result<()> {
    view.raw.check_read()?;
    view.raw.check_write()?;
    let mut words = view.reinterpret::<i32>()?;
    let _timer = words.raw.queue.time_step("double_exponent");
    let is_recorded = words.raw.queue.is_recorded();
    match native(words.reborrow())? {
        Natives::Cpu(mut view) if !is_recorded => double_all(view.as_mut_slice()?),
        _ => launch(&words)?,
    }
    words.note_written(Dirty::Certainly);
    Ok(())
}

/// Doubles the floats that have these bits.
///
/// The function is not generic, so that it is compiled at this crate's optimisation level. It is compiled for each
/// vector width, and the widest that the processor supports is chosen at run time. Baseline x86-64 has no minimum or
/// maximum of 32-bit integers, and emulating them would be the bottleneck.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2", "x86_64+sse4.1"))]
fn double_all(values: &mut [i32]) {
    let (lines, rest) = values.as_chunks_mut::<16>();
    for line in lines {
        prefetch_beyond(line);
        line.iter_mut().for_each(|bits| *bits = twice(*bits));
    }
    rest.iter_mut().for_each(|bits| *bits = twice(*bits));
}

/// Prefetches the cache line two pages ahead. The processor's own prefetching stops at the end of each page.
#[inline(always)]
fn prefetch_beyond(_line: &[i32]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it is only a hint, which may name any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_line.as_ptr().cast::<i8>().wrapping_add(8192));
    }
}

/// Doubles one float. `kernels/double.cu` explains the steps. This version uses signed integers, because SSE2 has only
/// signed comparisons.
#[inline(always)]
fn twice(bits: i32) -> i32 {
    let magnitude = bits & i32::MAX;
    let finite = magnitude.min(0x7f00_0000);
    (bits & i32::MIN) | (finite + finite.min(0x0080_0000)).max(magnitude)
}

static KERNEL: BuiltIn = BuiltIn::new(crate::include_ptx!("double"), || {
    vec![Item::kernel(&["double_exponent"], &[Parameter::memory::<u32>("values", Form::Slice, true)])]
});

fn launch(view: &View<'_, i32, impl Writable, impl Backend>) -> Result<()> {
    // Each thread takes four words. The block size is tuned on an H200. It must exceed the number of words before the
    // first 512-byte boundary, because the first block handles those.
    let threads = Launch::from(view.len().div_ceil(4)).block([256]);
    // SAFETY: the kernel stays within its slice, and `double_exponent` owns the view, so nothing else uses the memory.
    unsafe { KERNEL.launch(view.raw.queue, "double_exponent", threads, [Argument::memory(view)]) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_is_as_declared() {
        KERNEL.check().unwrap();
    }

    #[test]
    fn both_ends_of_every_exponent_double_as_ieee_does() {
        for high in 0..512u32 {
            for mantissa in (0..64).chain(0x3f_ffe0..0x40_0020).chain(0x7f_ffc0..0x80_0000) {
                let value = f32::from_bits(high << 23 | mantissa);
                let expected = if value.is_nan() { value } else { value * 2.0 };
                assert_eq!(twice(value.to_bits() as i32) as u32, expected.to_bits(), "{value:e}");
            }
        }
    }
}
