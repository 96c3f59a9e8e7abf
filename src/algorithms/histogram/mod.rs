//! Histograms with bins of equal width, like CUB's `DeviceHistogram::HistogramEven`.
//!
//! Both backends first make an exact table of each bin's *border*, which is the least value in it. They then estimate
//! each value's bin, never too low, and step down while the value is below that bin's border.

mod borders;
mod cpu;
mod range;

use std::ops::RangeInclusive;

use self::range::{BinnedRange, Histogram};
use super::call::{Call, Operand, job, kernel, reads, writes};
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Item};
use crate::show::{SampleType, Showable};
use crate::view::{Array, Elements, Readable, Writable};

/// This matches `kernels/algorithms/histogram.cu`.
const THREADS: usize = 512;
const MAX_BLOCKS: usize = 512;
/// The number of values for each block, until the grid has [`MAX_BLOCKS`].
const VALUES_PER_BLOCK: usize = 16 * THREADS;
const PREPARE_THREADS: usize = 128;

/// The names of the kernel that makes the table of borders and of the kernel that counts, for values of this type.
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

/// Divides `range` evenly among the `bins`, and sets each bin to the number of values that fall in it.
///
/// A value on a border is in the upper bin, and the end of the range is in the last bin. NaNs and values outside the
/// range are not counted. Each integer has a width of one, so `0..=255` with 256 bins has a bin for each byte value.
///
/// The borders are exact for every type and every finite range. Note that `0.3f64` is a little less than 3/10, so it is
/// below that border.
///
/// # Errors
/// - [`InvalidArgument`](crate::Error::InvalidArgument) if the range is empty, or is a range of floats whose ends are
///   equal or not finite.
/// - [`OutOfBounds`](crate::Error::OutOfBounds) if there are no bins.
/// - The [common errors](super#common-errors).
pub fn histogram<T: Showable>(
    values: &impl Elements<Element = T, Access: Readable>,
    range: RangeInclusive<T>,
    bins: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("histogram", "values", values)?;
    let bins = Operand::output(bins)?.require_at_least(1)?;
    let range = BinnedRange::new(&range, bins.len as u32)?;
    let on_gpu = || {
        let [prepare, count] = kernels_for(T::TYPE);
        let job = range.job::<T>(call.capacity as u32);
        let borders = || Argument::scratch(bins.len * size_of::<T>().max(4));

        let arguments = [Argument::value(&job), bins.argument(), borders()];
        let blocks = bins.len.div_ceil(PREPARE_THREADS);
        // SAFETY: the kernel writes one count and one border for each bin, and the scratch argument has a border for
        // each.
        unsafe { call.launch(&KERNELS, prepare, blocks, PREPARE_THREADS, arguments) }?;

        let blocks = call.capacity.div_ceil(VALUES_PER_BLOCK).min(MAX_BLOCKS);
        let arguments =
            [Argument::value(&job), call.count(), call.overflow(), values.argument(), bins.argument(), borders()];
        // SAFETY: the kernel reads at most `job.capacity` values. It stays within the bins because the launch above
        // wrote the borders for the same job.
        unsafe { call.launch(&KERNELS, count, blocks, THREADS, arguments) }
    };
    // SAFETY: the bins are borrowed exclusively.
    unsafe { call.run([&values], [&bins], move |call| cpu::histogram::<T>(&range, call), on_gpu) }
}
