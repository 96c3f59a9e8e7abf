//! In-place prefix sums, like CUB's `DeviceScan`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, PoisonError};

use bytemuck::{Zeroable, cast_slice_mut};

use super::call::{CHUNK, Call, CpuCall, kernel, writes};
use super::number::Number;
use super::summation::{kernel_index, report_excess, total, wrapped_argument};
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Elements, Readable, Writable};

/// Replaces each number with the sum of those before it, which turns sizes into offsets.
///
/// # Errors
/// The [common errors](super#common-errors).
///
/// If one of those sums does not fit the integer type, the [deferred error](super#deferred-errors) is
/// [`SumOverflow`](crate::Error::SumOverflow). Sums of [`Wrapping`](std::num::Wrapping) integers wrap instead.
pub fn exclusive_sum(values: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
    scan::<_, false>("exclusive_sum", values)
}

/// Replaces each number with the sum of itself and those before it.
///
/// # Errors
/// The same as for [`exclusive_sum`].
pub fn inclusive_sum(values: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
    scan::<_, true>("inclusive_sum", values)
}

// These sizes match `kernels/algorithms/scan.cu`.
const THREADS: usize = 256;
const TILE_BYTES: usize = THREADS * 128;

/// The kernels' job.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Scan {
    capacity: u32,
    is_inclusive: u32,
    is_signed: u32,
}

/// The kernels' names, indexed by [`kernel_index`].
const NAMES: [&str; 4] = ["scan<unsigned int>", "scan<unsigned long long>", "scan<float>", "scan<double>"];

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("scan"), || {
    let values = [writes::<u32>, writes::<u64>, writes::<f32>, writes::<f64>].map(|of| of("values"));
    let declare =
        |(name, values)| kernel::<Scan>(&[name], &[values, writes::<u8>("scratch"), writes::<u64>("wrapped")]);
    NAMES.into_iter().zip(values).map(declare).collect()
});

/// The bytes of scratch memory that `LookBackTree` in `kernels/algorithms/prefix.cuh` needs to sum `T`s over `tiles`
/// tiles: a tile counter, and four levels of nodes.
pub(super) fn tree_bytes<T>(tiles: usize) -> usize {
    let nodes: usize = (0..4).map(|level| (tiles >> (5 * level)) + 1).sum();
    size_of::<u64>() + nodes * 2 * size_of::<T>()
}

fn scan<T: Number, const INCLUSIVE: bool>(name: &'static str, values: &mut impl Elements<Element = T>) -> Result<()> {
    let (call, values) = Call::new(name, "values", values)?;
    let on_gpu = || {
        let job =
            Scan { capacity: call.capacity as u32, is_inclusive: INCLUSIVE.into(), is_signed: T::IS_SIGNED.into() };
        let blocks = call.capacity.div_ceil(TILE_BYTES / size_of::<T>());
        let bytes = tree_bytes::<T>(blocks);
        call.prepare_scratch(bytes, bytes)?;
        let arguments = [
            Argument::value(&job),
            call.count(),
            call.overflow(),
            values.argument(),
            Argument::scratch(bytes),
            wrapped_argument::<T>(name),
        ];
        // SAFETY: the kernel touches at most `job.capacity` values, and its look-back tree has just been zeroed.
        unsafe { call.launch(&KERNELS, NAMES[kernel_index::<T>()], blocks, THREADS, arguments) }
    };
    // SAFETY: the values are borrowed exclusively.
    unsafe { call.run([], [&values], move |call| scan_on_cpu::<T, INCLUSIVE>(name, call), on_gpu) }
}

/// A chained scan. A thread sums a chunk, adds that to the sum of the chunks before it, and then scans the chunk while
/// it is still in that core's cache. The sums are added in order, so floats round alike with any number of threads.
fn scan_on_cpu<T: Number, const INCLUSIVE: bool>(name: &'static str, call: CpuCall<0, 1>) -> Result<()> {
    let CpuCall { len, writes: [values], workspace, .. } = call;
    let values = &mut cast_slice_mut::<_, T>(values)[..len];
    let chunks_summed = AtomicUsize::new(0);
    let prefix = Mutex::new(T::Sum::zeroed());
    let excess = AtomicU64::new(0);
    for_each(values.chunks_mut(CHUNK).enumerate(), |(index, chunk)| {
        let sum = total(chunk);
        // The chunks are taken in order, so the threads that this one waits for have already started.
        while chunks_summed.load(Acquire) != index {
            std::thread::yield_now();
        }
        let mut prefix = prefix.lock().unwrap_or_else(PoisonError::into_inner);
        let start = *prefix;
        *prefix = start + sum;
        drop(prefix);
        chunks_summed.store(index + 1, Release);
        excess.fetch_or(scan_chunk::<T, INCLUSIVE>(chunk, start), Relaxed);
    });
    report_excess::<T>(name, excess.into_inner(), workspace)
}

/// Scans one chunk, starting from `running_sum`. Returns nonzero if a sum has wrapped and that is an error.
fn scan_chunk<T: Number, const INCLUSIVE: bool>(values: &mut [T], mut running_sum: T::Sum) -> u64 {
    let mut excess = 0;
    let mut sum = running_sum;
    for value in values {
        let exclusive = running_sum;
        running_sum = running_sum + value.widen();
        sum = if INCLUSIVE { running_sum } else { exclusive };
        // Unsigned sums only grow, so the last one shows whether any has wrapped.
        if T::IS_SIGNED {
            excess |= T::excess(sum);
        }
        *value = T::narrow(sum);
    }
    excess | T::excess(sum)
}
