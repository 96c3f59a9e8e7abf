//! Stream compaction: keeps the elements whose flags are set, like CUB's `DeviceSelect::Flagged`.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, CpuCall, Operand, kernel, reads, writes};
use super::scan::tree_bytes;
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Array, Elements, Readable, Writable};

// These sizes match `kernels/algorithms/select.cu`.
const THREADS: usize = 512;
const TILE: usize = THREADS * 16;

/// The kernel's job.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Select {
    capacity: u32,
    element_bytes: u32,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("select"), || {
    let inputs = ["values", "flags"].map(reads::<u8>);
    let outputs = [writes::<u8>("kept"), writes::<u32>("kept_count"), writes::<u8>("scratch")];
    vec![kernel::<Select>(&["select_flagged"], &[&inputs[..], &outputs].concat())]
});

/// Copies the values whose flags are not zero to the start of `kept`, in order, and writes their number to `count`.
///
/// `kept` and `count` can then be used together as a [`List`](crate::List).
///
/// # Errors
/// - [`SizeMismatch`](crate::Error::SizeMismatch) unless there is one flag for each value and `count` has exactly one
///   element.
/// - [`OutOfBounds`](crate::Error::OutOfBounds) if `kept` is shorter than `values`.
/// - The [common errors](super#common-errors).
pub fn select<T: Pod>(
    values: &impl Elements<Element = T, Access: Readable>,
    flags: &impl Array<Element = u8, Access: Readable>,
    kept: &mut impl Array<Element = T, Access: Writable>,
    count: &mut impl Array<Element = u32, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("select", "values", values)?;
    let flags = Operand::input(flags)?.require_len(call.capacity, "pass `select` one flag for each value")?;
    let kept = Operand::output(kept)?.require_at_least(call.capacity)?;
    let count = Operand::output(count)?.require_len(1, "pass an array of one element for the count")?;
    let on_gpu = || {
        let job = Select { capacity: call.capacity as u32, element_bytes: size_of::<T>() as u32 };
        let blocks = call.capacity.div_ceil(TILE).max(1);
        let bytes = tree_bytes::<u32>(blocks);
        call.prepare_scratch(bytes, bytes)?;
        let [values, flags, kept, count] = [&values, &flags, &kept, &count].map(Operand::argument);
        let arguments = [
            Argument::value(&job),
            call.count(),
            call.overflow(),
            values,
            flags,
            kept,
            count,
            Argument::scratch(bytes),
        ];
        // SAFETY: the kernel touches at most `job.capacity` values, flags and kept elements, and each operand has that
        // many. Its look-back tree has just been zeroed.
        unsafe { call.launch(&KERNELS, "select_flagged", blocks, THREADS, arguments) }
    };
    // SAFETY: the outputs are borrowed exclusively.
    unsafe { call.run([&values, &flags], [&kept, &count], select_on_cpu::<T>, on_gpu) }
}

/// Counts the set flags of each chunk, and then compacts each chunk into its own part of the output.
fn select_on_cpu<T: Pod>(call: CpuCall<2, 2>) -> Result<()> {
    let CpuCall { len, reads: [values, flags], writes: [mut kept, count], workspace } = call;
    let chunks = len.div_ceil(CHUNK);
    workspace.with_scratch(chunks.max(1) * size_of::<u32>(), |scratch| {
        let counts = &mut cast_slice_mut::<_, u32>(scratch)[..chunks];
        let flags = flags[..len].chunks(CHUNK);
        for_each(flags.clone().zip(&mut *counts), |(flags, count)| *count = count_set(flags));
        cast_slice_mut(count)[0] = counts.iter().sum::<u32>();

        let outputs = counts.iter().map(|&count| kept.split_off_mut(..count as usize * size_of::<T>()));
        for_each(values.chunks(CHUNK * size_of::<T>()).zip(flags).zip(outputs), |((values, flags), kept)| {
            let kept = cast_slice_mut::<_, T>(kept.expect("the output has capacity for every value"));
            let mut next = 0;
            // Every value is written, and the next one overwrites it unless it is kept. This avoids a branch on the
            // flag, which could be mispredicted.
            for (value, &flag) in cast_slice(values).iter().zip(flags) {
                let Some(slot) = kept.get_mut(next) else { break };
                *slot = *value;
                next += usize::from(flag != 0);
            }
        });
    })
}

/// Counts the nonzero flags, in groups small enough to be summed as bytes.
fn count_set(flags: &[u8]) -> u32 {
    flags.chunks(128).map(|group| u32::from(group.iter().map(|&flag| flag.min(1)).sum::<u8>())).sum()
}
