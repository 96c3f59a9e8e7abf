//! Counts of values in equal bins.
//!
//! Both backends first make a table of the least value in each bin, exactly. They then estimate each value's bin, never
//! too low, and step down while the value is below that bin's entry.

mod borders;
mod cpu;
mod range;

use std::ops::RangeInclusive;

use self::range::{Histogram, Range};
use super::call::{Call, Operand, job, kernel, reads, writes};
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Item};
use crate::show::{SampleType, Showable};
use crate::view::{Array, Elements, Readable, Writable};

const THREADS: usize = 512;
const MAX_BLOCKS: usize = 512;
/// A block is started for each so many values.
const BLOCK_VALUES: usize = 16 * THREADS;
const PREPARE_THREADS: usize = 128;

/// The kernels that make the table of borders, and then count, for values of this type.
fn kernels_for(sample: SampleType) -> [&'static str; 2] {
    match sample {
        SampleType::U8 | SampleType::I8 | SampleType::Bool => ["prepare<Int32>", "histogram<Int8>"],
        SampleType::U16 | SampleType::I16 => ["prepare<Int32>", "histogram<Int16>"],
        SampleType::U32 | SampleType::I32 => ["prepare<Int32>", "histogram<Int32>"],
        SampleType::U64 | SampleType::I64 => ["prepare<Int64>", "histogram<Int64>"],
        SampleType::F16 => ["prepare<Float32>", "histogram<Float16>"],
        SampleType::Bf16 => ["prepare<Float32>", "histogram<BFloat16>"],
        SampleType::F32 => ["prepare<Float32>", "histogram<Float32>"],
        SampleType::F64 => ["prepare<Float64>", "histogram<Float64>"],
    }
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("histogram"), || {
    use SampleType::{Bf16, F16, F32, F64, U8, U16, U32, U64};
    let [bins, scratch] = [writes::<u32>("bins"), writes::<u8>("scratch")];
    let prepare = |sample| Item::kernel(&[kernels_for(sample)[0]], &[job::<Histogram>(), bins, scratch]);
    let count = |sample| kernel::<Histogram>(&[kernels_for(sample)[1]], &[reads::<u8>("values"), bins, scratch]);
    let counting = [U8, U16, U32, U64, F16, Bf16, F32, F64].map(count);
    [U32, U64, F32, F64].map(prepare).into_iter().chain(counting).collect()
});

/// Cuts `range` into as many equal parts as there are `bins`, and sets each to how many values are in its part.
///
/// A value on a border is in the upper bin, and the end of the range is in the last. NaNs and values outside the range are
/// not counted. Each integer is one wide, so `0..=255` with 256 bins counts each byte.
///
/// The borders are exact for every type and every finite range. Note that `0.3f64` is a little less than 3/10, so it is
/// below that border.
///
/// # Errors
/// [`InvalidArgument`](crate::Error::InvalidArgument) if the range is empty, or is of floats and not finite or of no width.
pub fn histogram<T: Showable>(
    values: &impl Elements<Element = T, Access: Readable>,
    range: RangeInclusive<T>,
    bins: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("histogram", "values", values)?;
    let bins = Operand::output(bins)?.with_room_for(1)?;
    let range = Range::new(&range, bins.len as u32)?;
    let on_gpu = || {
        let [prepare, count] = kernels_for(T::TYPE);
        let job = range.job::<T>(call.capacity as u32);
        let borders = || Argument::scratch(bins.len * size_of::<T>().max(4));

        let arguments = [Argument::value(&job), bins.argument(), borders()];
        // SAFETY: the kernel writes one count and one border for each bin.
        unsafe { call.launch((&KERNELS, prepare), [bins.len.div_ceil(PREPARE_THREADS), PREPARE_THREADS], arguments) }?;

        let blocks = call.capacity.div_ceil(BLOCK_VALUES).min(MAX_BLOCKS);
        let arguments =
            [Argument::value(&job), call.count(), call.overflow(), values.argument(), bins.argument(), borders()];
        // SAFETY: the kernel stays within the capacity and the bins, and the borders are those of its job.
        unsafe { call.launch((&KERNELS, count), [blocks, THREADS], arguments) }
    };
    // SAFETY: the bins are borrowed exclusively.
    unsafe { call.run(([&values], [&bins]), move |host| cpu::histogram::<T>(&range, host), on_gpu) }
}
