//! Doubles floats through their exponent bits.

use crate::backend_trait::Backend;
use crate::error::Result;
use crate::kernel::Launch;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Form, Item, Parameter};
use crate::types::access::{Readable, Writable};
use crate::view::{Dirty, Natives, View, native};

/// Doubles each float in place, through its exponent bits.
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
pub fn double_exponent(view: View<'_, f32, impl Readable + Writable, impl Backend>) -> Result<()> {
    view.raw.check_read().and(view.raw.check_write())?;
    let mut words = view.reinterpret::<i32>()?;
    let is_recorded = words.raw.queue.is_recorded();
    match native(words.reborrow())? {
        Natives::Cpu(mut view) if !is_recorded => view.as_mut_slice().map(double_all),
        _ => launch(&words),
    }
    .map(|()| words.note_written(Dirty::Certainly))
}

/// Not generic, so that it is compiled with this crate's optimisation: once for each width of vector, of which the
/// machine's widest is chosen. Plain x86-64 has no minimum or maximum of integers, and is bound by working them out.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2", "x86_64+sse4.1"))]
fn double_all(values: &mut [i32]) {
    let (lines, rest) = values.as_chunks_mut::<16>();
    for line in lines {
        prefetch_beyond(line);
        line.iter_mut().for_each(|bits| *bits = twice(*bits));
    }
    rest.iter_mut().for_each(|bits| *bits = twice(*bits));
}

/// Asks for the cache line two pages on. The processor's own prefetching stops at the end of each page.
#[inline(always)]
fn prefetch_beyond(_line: &[i32]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it is only a hint, which may name any address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_line.as_ptr().cast::<i8>().wrapping_add(8192));
    }
}

/// `kernels/double.cu` explains the steps. Signed comparisons are the ones that SSE2 has.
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
    // A thread for each four words. The block is tuned on an H200, and must have more threads than the head has words.
    let threads = Launch::from(view.len().div_ceil(4)).block([256]);
    // SAFETY: the kernel stays within its slice, and the caller has given up the view.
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
