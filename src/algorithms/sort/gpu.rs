//! Launches the kernels of `kernels/algorithms/sort.cuh`.

use bytemuck::Pod;

use super::Plan;
use crate::algorithms::call::{Call, Operand, kernel, writes};
use crate::algorithms::number::Order;
use crate::error::Result;
use crate::host::ALIGN;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Declaration};

const THREADS: usize = 512;
/// Of those that count digits.
const MAX_BLOCKS: usize = 512;
/// A word for each digit.
const DIGITS_BYTES: usize = 256 * 4;

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Sorting {
    order: Order,
    keys_at: u64,
    values_at: u64,
    capacity: u32,
    value_bytes: u32,
    bits: u32,
    digit_bits: u32,
    pass: u32,
    passes: u32,
}

fn kernels<B: Pod>() -> Declaration {
    let rest = [writes::<B>("keys"), writes::<u8>("values"), writes::<u8>("scratch")];
    ["count_digits", "sort_keys", "sort_with_words", "sort_with_any"]
        .map(|name| kernel::<Sorting>(&[name], &rest))
        .into()
}

static NARROW: BuiltIn = BuiltIn::new(crate::include_ptx!("sort_32"), kernels::<u32>);
static WIDE: BuiltIn = BuiltIn::new(crate::include_ptx!("sort_64"), kernels::<u64>);

/// # Safety
/// The call has checked the operands, which have its capacity of `B`s and `V`s. With no values, `V` has no size.
pub(super) unsafe fn sort<B, V>(call: &Call, plan: Plan, keys: &Operand, values: Option<&Operand>) -> Result<()> {
    let (Plan { order, bits, passes, digit_bits }, capacity) = (plan, call.capacity);
    let keys_per_thread = if size_of::<B>() == 4 { 16 } else { 11 };
    let tiles = capacity.div_ceil(THREADS * keys_per_thread);
    // Each pass has a row of totals, and one more row holds the counters that give out tiles.
    let zeroes = (passes as usize + 1) * DIGITS_BYTES;
    let keys_at = zeroes + tiles * DIGITS_BYTES;
    let values_at = (keys_at + capacity * size_of::<B>()).next_multiple_of(ALIGN);
    let bytes = values_at + capacity * size_of::<V>();
    let (keys_at, values_at, capacity, value_bytes) =
        (keys_at as u64, values_at as u64, capacity as u32, size_of::<V>() as u32);

    let kernels = if const { size_of::<B>() == 4 } { &NARROW } else { &WIDE };
    let launch = |name, blocks, pass| {
        let job = Sorting { order, keys_at, values_at, capacity, value_bytes, bits, digit_bits, pass, passes };
        let values = values.map_or_else(Argument::null, Operand::argument);
        let arguments =
            [Argument::value(&job), call.count(), call.overflow(), keys.argument(), values, Argument::scratch(bytes)];
        // SAFETY: the job describes the operands and the scratch memory, and the launches come in the kernels' order.
        unsafe { call.launch((kernels, name), [blocks, THREADS], arguments) }
    };
    let name = match (size_of::<V>(), align_of::<V>()) {
        (0, _) => "sort_keys",
        (4, 4) => "sort_with_words",
        _ => "sort_with_any",
    };
    call.prepare_scratch(bytes, zeroes)?;
    launch("count_digits", tiles.min(MAX_BLOCKS), 0)?;
    (0..passes).try_for_each(|pass| launch(name, tiles, pass))
}
