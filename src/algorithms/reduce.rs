//! Sums and extremes.

use std::ops::Add;

use bytemuck::{Pod, Zeroable, cast, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, Host, Operand, kernel, reads, writes};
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
/// If the sum does not fit the integer type, the [deferred error](super#deferred-errors) is
/// [`SumOverflow`](crate::Error::SumOverflow). A sum of [`Wrapping`](std::num::Wrapping) integers wraps instead.
pub fn sum<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    let (call, values) = Call::new("sum", "values", values)?;
    let result = Operand::output(result)?.with_len(1)?;
    let on_cpu = |Host { len, reads: [values], writes: [result], workspace }: Host<1, 1>| {
        let sum = join_chunks(&cast_slice::<_, T>(values)[..len], workspace, total, Add::add)?;
        cast_slice_mut(result)[0] = T::narrow(sum);
        report_excess::<T>("sum", T::excess(sum), workspace)
    };
    let name = SUMS[kernel_index::<T>()];
    let on_gpu = || on_gpu::<T>(&call, name, Order::of::<T>(false), [&values, &result], wrapped_argument::<T>("sum"));
    // SAFETY: the result is borrowed exclusively.
    unsafe { call.run(([&values], [&result]), on_cpu, on_gpu) }
}

/// Writes the least of the values to `result`, which has one element.
///
/// NaNs are left out, and −0 is less than 0. With no values it is infinity, or the type's greatest.
pub fn min<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    extreme::<T, true>("min", values, result)
}

/// Writes the greatest of the values to `result`, which has one element.
///
/// NaNs are left out, and 0 is greater than −0. With no values it is minus infinity, or the type's least.
pub fn max<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    extreme::<T, false>("max", values, result)
}

/// Finds the last number in ascending order, or in descending order.
fn extreme<T: Number, const IS_DESCENDING: bool>(
    name: &'static str,
    values: &impl Elements<Element = T>,
    result: &mut impl Array<Element = T>,
) -> Result<()> {
    let (call, values) = Call::new(name, "values", values)?;
    let result = Operand::output(result)?.with_len(1)?;
    let order = Order::of::<T>(IS_DESCENDING);
    let on_cpu = move |Host { len, reads: [values], writes: [result], workspace }: Host<1, 1>| {
        let key = join_chunks(&cast_slice(values)[..len], workspace, greatest_key::<T, IS_DESCENDING>, Ord::max)?;
        cast_slice_mut(result)[0] = order.bits(key);
        Ok(())
    };
    let on_gpu = || on_gpu::<T>(&call, EXTREMES[size_of::<T>() / 8], order, [&values, &result], Argument::null());
    // SAFETY: the result is borrowed exclusively.
    unsafe { call.run(([&values], [&result]), on_cpu, on_gpu) }
}

const THREADS: usize = 256;
const TILE_BYTES: usize = THREADS * 64;
const MAX_BLOCKS: usize = 1024;

/// In the order of [`kernel_index`].
const SUMS: [&str; 4] = ["reduce<Sum32>", "reduce<Sum64>", "reduce<FloatSum<float>>", "reduce<FloatSum<double>>"];
const EXTREMES: [&str; 2] = ["reduce<Extreme<unsigned int>>", "reduce<Extreme<unsigned long long>>"];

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
    SUMS.into_iter().chain(EXTREMES).map(|name| kernel::<Reduce>(&[name], &rest)).collect()
});

/// Launches the kernel `name` on the values, and then on its blocks' partial results if there are several.
fn on_gpu<T>(call: &Call, name: &str, order: Order, [values, result]: [&Operand; 2], wrapped: Argument) -> Result<()> {
    let blocks = call.capacity.div_ceil(TILE_BYTES / size_of::<T>()).clamp(1, MAX_BLOCKS);
    let launch = |job: Reduce, blocks: usize, [count, overflow, wrapped]: [Argument; 3]| {
        // A partial sum of integers is twice as wide as they are.
        let scratch = Argument::scratch(MAX_BLOCKS * 2 * size_of::<T>());
        let arguments =
            [Argument::value(&job), count, overflow, values.argument(), result.argument(), scratch, wrapped];
        // SAFETY: the kernel reads within the job's capacity, and writes the result or one partial result for each block.
        unsafe { call.launch((&KERNELS, name), [blocks, THREADS], arguments) }
    };
    let job = Reduce { order, capacity: call.capacity as u32, is_from_scratch: 0, is_to_scratch: 0 };
    if blocks == 1 {
        return launch(job, 1, [call.count(), call.overflow(), wrapped]);
    }
    launch(Reduce { is_to_scratch: 1, ..job }, blocks, [call.count(), call.overflow(), Argument::null()])?;
    let last = Reduce { capacity: blocks as u32, is_from_scratch: 1, ..job };
    launch(last, 1, [Argument::null(), Argument::null(), wrapped])
}

/// Finds each chunk's partial result on the host's threads, and joins those in order, starting from zero.
fn join_chunks<T: Sync, P: Pod + Send>(
    values: &[T],
    workspace: &Workspace,
    of_chunk: fn(&[T]) -> P,
    join: fn(P, P) -> P,
) -> Result<P> {
    let chunks = values.chunks(CHUNK);
    workspace.with_scratch(chunks.len().max(1) * size_of::<P>(), |scratch| {
        let partials = &mut cast_slice_mut(scratch)[..chunks.len()];
        for_each(chunks.zip(&mut *partials), |(chunk, partial)| *partial = of_chunk(chunk));
        partials.iter().copied().fold(P::zeroed(), join)
    })
}

/// NaNs are given the least key, which leaves them out.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn greatest_key<T: Number, const IS_DESCENDING: bool>(values: &[T]) -> T::Bits {
    let order = Order::of::<T>(IS_DESCENDING);
    let least = T::Bits::zeroed();
    values.iter().map(|&value| order.key_or(cast(value), least)).fold(least, Ord::max)
}
