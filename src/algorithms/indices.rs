//! Following indices, and finding them in sorted keys.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, Host, Operand, kernel, reads, writes};
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::types::launch::DeferredErrorKind;
use crate::view::{Array, Elements, Readable, Writable};

const THREADS: usize = 256;
const TILE: usize = 4 * THREADS;

const BAD_INDEX: DeferredErrorKind = DeferredErrorKind::Index("gather");
const BAD_KEY: DeferredErrorKind = DeferredErrorKind::Index("run_starts");

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Indices {
    capacity: u32,
    limit: u32,
    element_bytes: u32,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("indices"), || {
    let [report, unsorted] = ["report", "unsorted"].map(writes::<u64>);
    vec![
        kernel::<Indices>(
            &["gather"],
            &[reads::<u32>("indices"), reads::<u8>("values"), writes::<u8>("gathered"), report],
        ),
        kernel::<Indices>(&["run_starts"], &[reads::<u32>("keys"), writes::<u32>("starts"), report, unsorted]),
    ]
});

/// Sets `gathered[i]` to `values[indices[i]]`. It must have room for all the indices.
///
/// An index that is out of range leaves its element as it was, and is a [deferred error](super#deferred-errors).
pub fn gather<T: Pod>(
    values: &impl Array<Element = T, Access: Readable>,
    indices: &impl Elements<Element = u32, Access: Readable>,
    gathered: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    let (call, indices) = Call::new("gather", "indices", indices)?;
    let (values, gathered) = (Operand::input(values)?, Operand::output(gathered)?.with_room_for(call.capacity)?);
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
        // SAFETY: the kernel stays within the capacity, and compares each index with the limit.
        unsafe { call.launch((&KERNELS, "gather"), [call.capacity.div_ceil(TILE), THREADS], arguments) }
    };
    // SAFETY: the output is borrowed exclusively.
    unsafe { call.run(([&indices, &values], [&gathered]), gather_on_cpu::<T>, on_gpu) }
}

fn gather_on_cpu<T: Pod>(
    Host { len, reads: [indices, values], writes: [gathered], workspace }: Host<2, 1>,
) -> Result<()> {
    // One more than an index that is out of range.
    let wrong = AtomicU64::new(0);
    let chunks = cast_slice::<_, u32>(indices)[..len].chunks(CHUNK).zip(gathered.chunks_mut(CHUNK * size_of::<T>()));
    for_each(chunks, |(indices, gathered)| {
        let values = cast_slice::<_, T>(values);
        for (&index, place) in indices.iter().zip(cast_slice_mut(gathered)) {
            match values.get(index as usize) {
                Some(value) => *place = *value,
                None => _ = wrong.fetch_max(u64::from(index) + 1, Relaxed),
            }
        }
    });
    let report = |index| workspace.reports.write(BAD_INDEX, index as u32, values.len() / size_of::<T>());
    wrong.into_inner().checked_sub(1).map_or(Ok(()), report)
}

/// Sets `starts[key]` to how many of the sorted `keys` are less than `key`, so that key's run is `starts[key]..starts[key + 1]`.
///
/// With particles sorted by their cells, and one more start than there are cells, that is a neighbour grid. A key that has no
/// start, and keys that are not in ascending order, are [deferred errors](super#deferred-errors).
pub fn run_starts(
    keys: &impl Elements<Element = u32, Access: Readable>,
    starts: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    let ((call, keys), starts) = (Call::new("run_starts", "keys", keys)?, Operand::output(starts)?);
    let on_gpu = || {
        let job = Indices { capacity: call.capacity as u32, limit: starts.len as u32, element_bytes: 4 };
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
        // SAFETY: the kernel stays within the capacity and the limit, whatever the keys are.
        unsafe { call.launch((&KERNELS, "run_starts"), [blocks, THREADS], arguments) }
    };
    // SAFETY: the output is borrowed exclusively.
    unsafe { call.run(([&keys], [&starts]), starts_on_cpu, on_gpu) }
}

fn starts_on_cpu(Host { len, reads: [keys], writes: [starts], workspace }: Host<1, 1>) -> Result<()> {
    let (keys, starts) = (&cast_slice::<_, u32>(keys)[..len], cast_slice_mut::<_, u32>(starts));
    if let Some(&key) = keys.last().filter(|&&key| key as usize >= starts.len()) {
        workspace.reports.write(BAD_KEY, key, starts.len())?;
    }
    if !keys.is_sorted() {
        let ordered = keys.windows(2).take_while(|pair| pair[0] <= pair[1]).count();
        workspace.reports.write(DeferredErrorKind::Unsorted, ordered as u32 + 1, len)?;
    }
    for_each(starts.chunks_mut(CHUNK).enumerate(), |(chunk, starts)| {
        let first = (chunk * CHUNK) as u32;
        let [from, to] = [first, first + starts.len() as u32].map(|key| keys.partition_point(|&it| it < key));
        starts.fill(0);
        for key in &keys[from..to.max(from)] {
            starts.get_mut(key.wrapping_sub(first) as usize).into_iter().for_each(|count| *count += 1);
        }
        starts.iter_mut().fold(from as u32, |before, start| before + std::mem::replace(start, before));
    });
    Ok(())
}
