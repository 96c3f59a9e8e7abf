//! Algorithms on indices: gathering by index, and finding where each key's run starts in a sorted array.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, CpuCall, Operand, kernel, reads, writes};
use super::number::{Bits, Integer};
use crate::cpu::threads::for_each;
use crate::error::{Error, Result};
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::types::launch::DeferredErrorKind;
use crate::view::{Array, Elements, Readable, Writable};

// These sizes match `kernels/algorithms/indices.cu`.
const THREADS: usize = 256;
const TILE: usize = 4 * THREADS;

const BAD_INDEX: DeferredErrorKind = DeferredErrorKind::Index("gather");
const BAD_KEY: DeferredErrorKind = DeferredErrorKind::Index("run_starts");

/// The job of a gather.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Indices {
    capacity: u32,
    /// The number of values. Each index must be below it.
    limit: u32,
    element_bytes: u32,
}

/// The job of a search for runs.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Runs {
    capacity: u32,
    /// The number of starts. Each shifted key must be below it.
    limit: u32,
    shift: u32,
}

/// The kernels that find runs, for 32-bit and for 64-bit keys.
const RUN_KERNELS: [&str; 2] = ["run_starts<unsigned int>", "run_starts<unsigned long long>"];

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("indices"), || {
    let [report, unsorted] = ["report", "unsorted"].map(writes::<u64>);
    let runs = |name, keys| kernel::<Runs>(&[name], &[keys, writes::<u32>("starts"), report, unsorted]);
    vec![
        kernel::<Indices>(
            &["gather"],
            &[reads::<u32>("indices"), reads::<u8>("values"), writes::<u8>("gathered"), report],
        ),
        runs(RUN_KERNELS[0], reads::<u32>("keys")),
        runs(RUN_KERNELS[1], reads::<u64>("keys")),
    ]
});

/// Sets `gathered[i]` to `values[indices[i]]`.
///
/// # Errors
/// [`OutOfBounds`](crate::Error::OutOfBounds) if `gathered` is shorter than `indices`, and the
/// [common errors](super#common-errors).
///
/// An out-of-bounds index leaves its element of `gathered` unchanged, and is a [deferred error](super#deferred-errors).
pub fn gather<T: Pod>(
    values: &impl Array<Element = T, Access: Readable>,
    indices: &impl Elements<Element = u32, Access: Readable>,
    gathered: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    let (call, indices) = Call::new("gather", "indices", indices)?;
    let values = Operand::input(values)?;
    let gathered = Operand::output(gathered)?.require_at_least(call.capacity)?;
    let on_gpu = || {
        let job =
            Indices { capacity: call.capacity as u32, limit: values.len as u32, element_bytes: size_of::<T>() as u32 };
        let [indices, values, gathered] = [&indices, &values, &gathered].map(Operand::argument);
        let arguments = [
            Argument::value(&job),
            call.count(),
            call.overflow(),
            indices,
            values,
            gathered,
            Argument::report(BAD_INDEX),
        ];
        // SAFETY: the kernel touches at most `job.capacity` indices and outputs, and both operands have that many. It
        // checks each index against the number of values.
        unsafe { call.launch(&KERNELS, "gather", call.capacity.div_ceil(TILE), THREADS, arguments) }
    };
    // SAFETY: the output is borrowed exclusively.
    unsafe { call.run([&indices, &values], [&gathered], gather_on_cpu::<T>, on_gpu) }
}

fn gather_on_cpu<T: Pod>(call: CpuCall<2, 1>) -> Result<()> {
    let CpuCall { len, reads: [indices, values], writes: [gathered], workspace } = call;
    // One more than the greatest out-of-bounds index, or zero if there is none.
    let bad_index = AtomicU64::new(0);
    let chunks = cast_slice::<_, u32>(indices)[..len].chunks(CHUNK).zip(gathered.chunks_mut(CHUNK * size_of::<T>()));
    for_each(chunks, |(indices, gathered)| {
        let values = cast_slice::<_, T>(values);
        for (&index, slot) in indices.iter().zip(cast_slice_mut(gathered)) {
            match values.get(index as usize) {
                Some(value) => *slot = *value,
                None => _ = bad_index.fetch_max(u64::from(index) + 1, Relaxed),
            }
        }
    });
    match bad_index.into_inner().checked_sub(1) {
        Some(index) => workspace.deferred_errors.write(BAD_INDEX, index as u32, values.len() / size_of::<T>()),
        None => Ok(()),
    }
}

/// Finds where each key's run starts in the sorted `keys`.
///
/// `starts[key]` becomes the number of keys that are less than `key`, so the run is `starts[key]..starts[key + 1]`. To
/// build a neighbour grid, sort the particles by cell, and pass one more start than there are cells. A signed key
/// is read as an unsigned one, so it must not be negative.
///
/// # Errors
/// The [common errors](super#common-errors). A key that is out of bounds for `starts`, and keys that are not in
/// ascending order, are [deferred errors](super#deferred-errors). The error gives a key of over 32 bits as `u32::MAX`.
pub fn run_starts<K: Integer>(
    keys: &impl Elements<Element = K, Access: Readable>,
    starts: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    run_starts_shifted(keys, 0, starts)
}

/// Like [`run_starts`], for the upper bits of each key: `key >> shift`. The lower bits need not be in order.
///
/// A tile renderer sorts by keys that have a tile in their upper half and a depth in the lower. This finds each tile's
/// range:
///
/// ```
/// # use cugl::{Backend, algorithms::run_starts_shifted};
/// # let device = cugl::Auto::without_gl()?;
/// let keys = device.array_from_slice(&[7u64, 2 << 32 | 1, 2 << 32 | 5])?;
/// let mut starts = device.array(4)?;
/// run_starts_shifted(&keys, 32, &mut starts)?;
/// assert_eq!(starts.view().to_vec()?, [0, 1, 1, 3]);
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// # Errors
/// [`InvalidArgument`](crate::Error::InvalidArgument) unless `shift` is less than the number of bits in a key, and the
/// errors of [`run_starts`].
pub fn run_starts_shifted<K: Integer>(
    keys: &impl Elements<Element = K, Access: Readable>,
    shift: u32,
    starts: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    let bits = 8 * size_of::<K>();
    if shift as usize >= bits {
        return Err(Error::invalid(format!("keys of {bits} bits cannot be shifted by {shift}"), "shift them by less"));
    }
    let (call, keys) = Call::new("run_starts", "keys", keys)?;
    let starts = Operand::output(starts)?;
    let on_gpu = || {
        let job = Runs { capacity: call.capacity as u32, limit: starts.len as u32, shift };
        let [too_large, unsorted] = [BAD_KEY, DeferredErrorKind::Unsorted].map(Argument::report);
        let arguments = [
            Argument::value(&job),
            call.count(),
            call.overflow(),
            keys.argument(),
            starts.argument(),
            too_large,
            unsorted,
        ];
        let blocks = call.capacity.max(starts.len).div_ceil(THREADS);
        // SAFETY: the kernel is that for keys of this size. It reads at most `job.capacity` keys and writes `job.limit`
        // starts, and never uses a key as an index.
        unsafe { call.launch(&KERNELS, RUN_KERNELS[size_of::<K>() / 8], blocks, THREADS, arguments) }
    };
    let on_cpu = move |call: CpuCall<1, 1>| run_starts_on_cpu::<K::Bits>(call, shift);
    // SAFETY: the output is borrowed exclusively.
    unsafe { call.run([&keys], [&starts], on_cpu, on_gpu) }
}

fn run_starts_on_cpu<B: Bits>(call: CpuCall<1, 1>, shift: u32) -> Result<()> {
    let CpuCall { len, reads: [keys], writes: [starts], workspace } = call;
    let keys = &cast_slice::<_, B>(keys)[..len];
    let starts = cast_slice_mut::<_, u32>(starts);
    let shifted = |key: &B| key.widened() >> shift;
    if let Some(key) = keys.last().map(shifted).filter(|&key| key >= starts.len() as u64) {
        workspace.deferred_errors.write(BAD_KEY, key.try_into().unwrap_or(u32::MAX), starts.len())?;
    }
    if let Some(index) = keys.windows(2).position(|pair| shifted(&pair[0]) > shifted(&pair[1])) {
        workspace.deferred_errors.write(DeferredErrorKind::Unsorted, index as u32 + 1, len)?;
    }
    // Each chunk of starts counts the keys that fall in it, and then turns the counts into an exclusive prefix sum.
    for_each(starts.chunks_mut(CHUNK).enumerate(), |(chunk, starts)| {
        let first = (chunk * CHUNK) as u64;
        let [from, to] = [first, first + starts.len() as u64].map(|key| keys.partition_point(|it| shifted(it) < key));
        starts.fill(0);
        for key in &keys[from..to.max(from)] {
            if let Some(count) = starts.get_mut(shifted(key).wrapping_sub(first) as usize) {
                *count += 1;
            }
        }
        let mut start = from as u32;
        for count in starts {
            start += std::mem::replace(count, start);
        }
    });
    Ok(())
}
