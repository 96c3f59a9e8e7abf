//! Reductions of an array to one element: its sum, minimum or maximum.

use std::ops::Add;

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, CpuCall, Operand, kernel, reads, writes};
use super::number::{Number, Order};
use super::summation::{kernel_index, report_excess, total, wrapped_argument};
use crate::cpu::Workspace;
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Array, Elements, Readable, Writable};

/// Writes the sum of the values to `result`, which has one element.
///
/// # Errors
/// [`SizeMismatch`](crate::Error::SizeMismatch) unless `result` has exactly one element, and the
/// [common errors](super#common-errors).
///
/// If the sum does not fit the integer type, the [deferred error](super#deferred-errors) is
/// [`SumOverflow`](crate::Error::SumOverflow). A sum of [`Wrapping`](std::num::Wrapping) integers wraps instead.
pub fn sum<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("sum", "values", values)?;
    let result = Operand::output(result)?.require_len(1, "pass an array of one element for the result")?;
    let on_cpu = |CpuCall { len, reads: [values], writes: [result], workspace }: CpuCall<1, 1>| {
        let sum = reduce_chunks(&cast_slice::<_, T>(values)[..len], workspace, total, Add::add)?;
        cast_slice_mut(result)[0] = T::narrow(sum);
        report_excess::<T>("sum", T::excess(sum), workspace)
    };
    let name = SUM_KERNELS[kernel_index::<T>()];
    let order = Order::of::<T>(false);
    let on_gpu = || reduce_on_gpu::<T>(&call, name, order, &values, &result, wrapped_argument::<T>("sum"));
    // SAFETY: the result is borrowed exclusively.
    unsafe { call.run([&values], [&result], on_cpu, on_gpu) }
}

/// Writes the least of the values to `result`, which has one element.
///
/// NaNs are ignored, and −0 is less than 0. With no values, the result is infinity or the integer type's maximum.
///
/// # Errors
/// [`SizeMismatch`](crate::Error::SizeMismatch) unless `result` has exactly one element, and the
/// [common errors](super#common-errors).
pub fn min<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    extreme::<T, true>("min", values, result)
}

/// Writes the greatest of the values to `result`, which has one element.
///
/// NaNs are ignored, and 0 is greater than −0. With no values, the result is minus infinity or the integer type's
/// minimum.
///
/// # Errors
/// The same as for [`min`].
pub fn max<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    extreme::<T, false>("max", values, result)
}

/// Finds the number that would be sorted last: the maximum in ascending order, and the minimum in descending order.
fn extreme<T: Number, const IS_DESCENDING: bool>(
    name: &'static str,
    values: &impl Elements<Element = T>,
    result: &mut impl Array<Element = T>,
) -> Result<()> {
    let (call, values) = Call::new(name, "values", values)?;
    let result = Operand::output(result)?.require_len(1, "pass an array of one element for the result")?;
    let order = Order::of::<T>(IS_DESCENDING);
    let on_cpu = move |CpuCall { len, reads: [values], writes: [result], workspace }: CpuCall<1, 1>| {
        let key = reduce_chunks(&cast_slice(values)[..len], workspace, greatest_key::<T, IS_DESCENDING>, Ord::max)?;
        cast_slice_mut(result)[0] = order.bits(key);
        Ok(())
    };
    let kernel = EXTREME_KERNELS[size_of::<T>() / 8];
    let on_gpu = || reduce_on_gpu::<T>(&call, kernel, order, &values, &result, Argument::null());
    // SAFETY: the result is borrowed exclusively.
    unsafe { call.run([&values], [&result], on_cpu, on_gpu) }
}

// These sizes match `kernels/algorithms/reduce.cu`.
const THREADS: usize = 256;
const TILE_BYTES: usize = THREADS * 64;
const MAX_BLOCKS: usize = 1024;

/// The kernels that sum, indexed by [`kernel_index`].
const SUM_KERNELS: [&str; 4] =
    ["reduce<Sum32>", "reduce<Sum64>", "reduce<FloatSum<float>>", "reduce<FloatSum<double>>"];
/// The kernels that find a minimum or maximum, for 32-bit and for 64-bit numbers.
const EXTREME_KERNELS: [&str; 2] = ["reduce<Extreme<unsigned int>>", "reduce<Extreme<unsigned long long>>"];

/// The job of `kernels/algorithms/reduce.cu`, which describes the fields.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Reduce {
    order: Order,
    capacity: u32,
    is_from_scratch: u16,
    is_to_scratch: u16,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("reduce"), || {
    let rest = [reads::<u8>("values"), writes::<u8>("result"), writes::<u8>("scratch"), writes::<u64>("wrapped")];
    SUM_KERNELS.into_iter().chain(EXTREME_KERNELS).map(|name| kernel::<Reduce>(&[name], &rest)).collect()
});

/// Launches the kernel `name` on the values, and then on its blocks' partial results if there are several.
fn reduce_on_gpu<T>(
    call: &Call,
    name: &str,
    order: Order,
    values: &Operand,
    result: &Operand,
    wrapped: Argument,
) -> Result<()> {
    let blocks = call.capacity.div_ceil(TILE_BYTES / size_of::<T>()).clamp(1, MAX_BLOCKS);
    let launch = |job: Reduce, blocks: usize, [count, overflow, wrapped]: [Argument; 3]| {
        // A partial sum of integers is twice as wide as they are.
        let scratch = Argument::scratch(MAX_BLOCKS * 2 * size_of::<T>());
        let arguments =
            [Argument::value(&job), count, overflow, values.argument(), result.argument(), scratch, wrapped];
        // SAFETY: the kernel reads at most `job.capacity` elements. It writes either the result, or one partial result
        // for each block, and the scratch memory holds `MAX_BLOCKS` of those.
        unsafe { call.launch(&KERNELS, name, blocks, THREADS, arguments) }
    };
    let job = Reduce { order, capacity: call.capacity as u32, is_from_scratch: 0, is_to_scratch: 0 };
    if blocks == 1 {
        return launch(job, 1, [call.count(), call.overflow(), wrapped]);
    }
    launch(Reduce { is_to_scratch: 1, ..job }, blocks, [call.count(), call.overflow(), Argument::null()])?;
    let last = Reduce { capacity: blocks as u32, is_from_scratch: 1, ..job };
    launch(last, 1, [Argument::null(), Argument::null(), wrapped])
}

/// Reduces each chunk on the CPU's thread pool, and then combines the partial results in order, starting from zero.
fn reduce_chunks<T: Sync, P: Pod + Send>(
    values: &[T],
    workspace: &Workspace,
    reduce_chunk: fn(&[T]) -> P,
    combine: fn(P, P) -> P,
) -> Result<P> {
    let chunks = values.chunks(CHUNK);
    workspace.with_scratch(chunks.len().max(1) * size_of::<P>(), |scratch| {
        let partials = &mut cast_slice_mut(scratch)[..chunks.len()];
        for_each(chunks.zip(&mut *partials), |(chunk, partial)| *partial = reduce_chunk(chunk));
        partials.iter().copied().fold(P::zeroed(), combine)
    })
}

/// The greatest sort key among the values. NaNs get the least key, so they never win.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn greatest_key<T: Number, const IS_DESCENDING: bool>(values: &[T]) -> T::Bits {
    let order = Order::of::<T>(IS_DESCENDING);
    let least = T::Bits::zeroed();
    values.iter().map(|&value| order.key_or(cast(value), least)).fold(least, Ord::max)
}
