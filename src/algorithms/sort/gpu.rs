//! Lays out the radix sort's scratch memory, and launches the kernels of `kernels/algorithms/sort.cuh`.

use bytemuck::Pod;

use super::Plan;
use crate::algorithms::call::{Call, Operand, kernel, writes};
use crate::algorithms::number::Order;
use crate::error::Result;
use crate::host::ALIGN;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Declaration};

/// This and `keys_per_thread` below match the kernels' `THREADS` and `ITEMS_PER_THREAD`.
const THREADS: usize = 512;
/// The largest grid of the `count_digits` kernel.
const MAX_BLOCKS: usize = 512;
/// The size of a row of the scratch memory, which has a 32-bit word for each of the 256 digits.
const ROW_BYTES: usize = 256 * 4;

/// The kernels' job. `sort.cuh` describes the fields.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Sorting {
    order: Order,
    keys_offset: u64,
    values_offset: u64,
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

static KERNELS_32: BuiltIn = BuiltIn::new(crate::include_ptx!("sort_32"), kernels::<u32>);
static KERNELS_64: BuiltIn = BuiltIn::new(crate::include_ptx!("sort_64"), kernels::<u64>);

/// Sorts keys of type `B` with values of type `V`.
///
/// # Safety
/// [`Call::run`] must have checked the operands, and each must have `call.capacity` elements of its type. If there are
/// no values, `V` must be zero-sized.
pub(super) unsafe fn sort<B, V>(call: &Call, plan: Plan, keys: &Operand, values: Option<&Operand>) -> Result<()> {
    let Plan { order, bits, passes, digit_bits } = plan;
    let capacity = call.capacity;
    let keys_per_thread = if size_of::<B>() == 4 { 16 } else { 11 };
    let tiles = capacity.div_ceil(THREADS * keys_per_thread);
    // The scratch memory holds a row of digit counts for each pass and a row of tile counters, all zeroed. Then come a
    // row of look-back states for each tile, and a second buffer for the keys and for the values.
    let zeroed_bytes = (passes as usize + 1) * ROW_BYTES;
    let keys_offset = zeroed_bytes + tiles * ROW_BYTES;
    let values_offset = (keys_offset + capacity * size_of::<B>()).next_multiple_of(ALIGN);
    let bytes = values_offset + capacity * size_of::<V>();

    let kernels = if const { size_of::<B>() == 4 } { &KERNELS_32 } else { &KERNELS_64 };
    let launch = |name, blocks, pass| {
        let job = Sorting {
            order,
            keys_offset: keys_offset as u64,
            values_offset: values_offset as u64,
            capacity: capacity as u32,
            value_bytes: size_of::<V>() as u32,
            bits,
            digit_bits,
            pass,
            passes,
        };
        let values = values.map_or_else(Argument::null, Operand::argument);
        let arguments =
            [Argument::value(&job), call.count(), call.overflow(), keys.argument(), values, Argument::scratch(bytes)];
        // SAFETY: the job gives the true sizes of the operands and the layout of the scratch memory. The launches below
        // come in the order that the kernels need: the clear, the count, and then each pass.
        unsafe { call.launch(kernels, name, blocks, THREADS, arguments) }
    };
    let name = match (size_of::<V>(), align_of::<V>()) {
        (0, _) => "sort_keys",
        (4, 4) => "sort_with_words",
        _ => "sort_with_any",
    };
    call.prepare_scratch(bytes, zeroed_bytes)?;
    launch("count_digits", tiles.min(MAX_BLOCKS), 0)?;
    (0..passes).try_for_each(|pass| launch(name, tiles, pass))
}
