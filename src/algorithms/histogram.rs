//! Counts of values in equal bins.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use bytemuck::{bytes_of, cast_slice_mut};

use super::call::{CHUNK, Call, Host, Operand, kernel, reads, writes};
use crate::cpu::threads::for_each;
use crate::error::{Error, Result};
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::show::{SampleType, Showable};
use crate::view::{Array, Elements, Readable, Writable};

const THREADS: usize = 512;
const MOST_BLOCKS: usize = 512;

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Histogram {
    low: f64,
    high: f64,
    span: f64,
    capacity: u32,
    bins: u32,
    sample: u32,
    padding: u32,
}

impl Histogram {
    #[inline]
    fn bin(&self, value: f64) -> Option<usize> {
        let place = || ((value - self.low) * f64::from(self.bins) / self.span) as u32;
        (self.low <= value && value <= self.high).then(|| place().min(self.bins - 1) as usize)
    }
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("histogram"), || {
    let declare = |name| kernel::<Histogram>(&[name], &[reads::<u8>("values"), writes::<u32>("bins")]);
    ["histogram", "histogram_of_bytes"].map(declare).into()
});

/// Cuts `range` into as many equal parts as there are `bins`, and sets each to how many values are in its part.
///
/// A value on a border is in the upper bin, and the end of the range is in the last. NaNs and values outside the range are
/// not counted. Each integer is one wide, so `0..=255` with 256 bins counts each byte. Places are worked out in `f64`.
pub fn histogram<T: Showable>(
    values: &impl Elements<Element = T, Access: Readable>,
    range: RangeInclusive<T>,
    bins: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("histogram", values)?;
    let bins = Operand::output(bins)?.with_room_for(1)?;
    let [low, high] = [range.start(), range.end()].map(|end| T::TYPE.read(bytes_of(end), 0));
    let span = high - low + f64::from(u8::from(T::TYPE.is_integer()));
    if !(span > 0.0 && (span * bins.len as f64).is_finite()) {
        let problem = format!("the range from {low:?} to {high:?} cannot be cut into {} bins", bins.len);
        return Err(Error::invalid(problem, "give one that is finite and rises"));
    }
    let (capacity, sample) = (call.capacity as u32, T::TYPE as u32);
    let job = Histogram { low, high, span, capacity, bins: bins.len as u32, sample, padding: 0 };
    let on_gpu = || {
        let name = if T::TYPE == SampleType::U8 { "histogram_of_bytes" } else { "histogram" };
        let blocks = call.capacity.div_ceil(16 * THREADS).min(MOST_BLOCKS);
        call.fill_with_zeroes(&bins)?;
        let arguments = [Argument::value(&job), call.count(), values.argument(), bins.argument()];
        // SAFETY: the kernel stays within the capacity and the bins.
        unsafe { call.launch((&KERNELS, name), [blocks, THREADS], arguments) }
    };
    // SAFETY: the bins are borrowed exclusively.
    unsafe { call.run(([&values], [&bins]), move |host| on_cpu::<T>(&job, host), on_gpu) }
}

fn on_cpu<T: Showable>(job: &Histogram, Host { len, reads: [values], writes: [bins], .. }: Host<1, 1>) -> Result<()> {
    bins.fill(0);
    let bins = Mutex::new(cast_slice_mut::<_, u32>(bins));
    let lock = || bins.lock().unwrap_or_else(PoisonError::into_inner);
    for_each(values[..len * size_of::<T>()].chunks(CHUNK * size_of::<T>()), |chunk| {
        if T::TYPE == SampleType::U8 {
            let (counts, mut bins) = (count_bytes(chunk), lock());
            let found = (0..=u8::MAX).zip(counts).filter_map(|(value, count)| Some((job.bin(value.into())?, count)));
            return found.for_each(|(bin, count)| bins[bin] += count);
        }
        // The bins are found a batch at a time, outside the lock.
        let mut found = [0; 4096];
        for batch in chunk.chunks(found.len() * size_of::<T>()) {
            let found = &mut found[..batch.len() / size_of::<T>()];
            (0..).zip(&mut *found).for_each(|(at, bin)| *bin = job.bin(T::TYPE.read(batch, at)).unwrap_or(usize::MAX));
            let mut bins = lock();
            found.iter().for_each(|&bin| bins.get_mut(bin).into_iter().for_each(|count| *count += 1));
        }
    });
    Ok(())
}

/// With four tables, equal neighbours do not wait for each other.
fn count_bytes(bytes: &[u8]) -> [u32; 256] {
    let (mut tables, (groups, rest)) = ([[0; 256]; 4], bytes.as_chunks::<8>());
    for word in groups.iter().map(|&group| u64::from_ne_bytes(group)) {
        (0..8).for_each(|at| tables[at % 4][usize::from((word >> (8 * at)) as u8)] += 1);
    }
    rest.iter().for_each(|&byte| tables[0][usize::from(byte)] += 1);
    std::array::from_fn(|value| tables.iter().map(|table| table[value]).sum())
}
