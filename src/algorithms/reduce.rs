//! Sums and extremes.

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};

use super::call::{CHUNK, Call, Host, Operand, kernel, reads, writes};
use super::number::{Bits, Number, Order, SUMMED};
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Array, Elements, Readable, Writable};

/// Writes the sum of the values to `result`, which has one element. Integers wrap.
pub fn sum<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    reduce(Call::new("sum", values)?, result, (SUMMED[T::SUMMED], Extreme::of::<T>(false)), total)
}

/// Writes the least of the values to `result`, which has one element.
///
/// NaNs are left out, and −0 is less than 0. With no values it is infinity, or the type's greatest.
pub fn min<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    reduce(
        Call::new("min", values)?,
        result,
        (EXTREMES[size_of::<T>() / 8], Extreme::of::<T>(true)),
        extreme::<T, true>,
    )
}

/// Writes the greatest of the values to `result`, which has one element.
///
/// NaNs are left out, and 0 is greater than −0. With no values it is minus infinity, or the type's least.
pub fn max<T: Number>(
    values: &impl Elements<Element = T, Access: Readable>,
    result: &mut impl Array<Element = T, Access: Writable>,
) -> Result<()> {
    reduce(
        Call::new("max", values)?,
        result,
        (EXTREMES[size_of::<T>() / 8], Extreme::of::<T>(false)),
        extreme::<T, false>,
    )
}

const THREADS: usize = 256;
const TILE_BYTES: usize = THREADS * 64;
const MOST_BLOCKS: usize = 1024;

const EXTREMES: [&str; 2] = ["extreme_32", "extreme_64"];

/// How to find the last number in an order.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Extreme {
    order: Order,
    /// The key of what comes first.
    least: u64,
    /// A greater magnitude is a NaN's.
    infinity: u64,
}

impl Extreme {
    #[inline(always)]
    fn of<T: Number>(is_least: bool) -> Self {
        let ascending = Order::of::<T>(false);
        let least = T::INFINITY.map_or(0, |infinity| (!ascending.key(T::Bits::truncated(infinity))).widened());
        Self { order: Order::of::<T>(is_least), least, infinity: T::INFINITY.unwrap_or(u64::MAX) }
    }
}

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Reduce {
    extreme: Extreme,
    capacity: u32,
    is_from_scratch: u16,
    is_to_scratch: u16,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("reduce"), || {
    let symbols = [
        "reduce<Sum<unsigned int>>",
        "reduce<Sum<unsigned long long>>",
        "reduce<Sum<float>>",
        "reduce<Sum<double>>",
        "reduce<Extreme<unsigned int>>",
        "reduce<Extreme<unsigned long long>>",
    ];
    let rest = [reads::<u8>("values"), writes::<u8>("result"), writes::<u8>("scratch")];
    SUMMED
        .into_iter()
        .chain(EXTREMES)
        .zip(symbols)
        .map(|(name, symbol)| kernel::<Reduce>(&[name, symbol], &rest))
        .collect()
});

/// `of_chunk` is the CPU's code, which is also given the chunks' results.
fn reduce<T: Pod + Send + Sync>(
    (call, values): (Call, Operand),
    result: &mut impl Array<Element = T>,
    (name, extreme): (&str, Extreme),
    of_chunk: fn(&[T]) -> T,
) -> Result<()> {
    let result = Operand::output(result)?.with_len(1)?;
    let on_cpu = move |Host { len, reads: [values], writes: [result], workspace }: Host<1, 1>| {
        workspace.with_scratch(len.div_ceil(CHUNK).max(1) * size_of::<T>(), |scratch| {
            let parts = &mut cast_slice_mut(scratch)[..len.div_ceil(CHUNK)];
            for_each(cast_slice(values)[..len].chunks(CHUNK).zip(&mut *parts), |(chunk, part)| *part = of_chunk(chunk));
            cast_slice_mut(result)[0] = of_chunk(parts);
        })
    };
    let on_gpu = || {
        let launch = |blocks: usize, capacity: usize, count, is_from_scratch: bool| {
            let (is_from_scratch, is_to_scratch) = (is_from_scratch.into(), (blocks > 1).into());
            let job = Reduce { extreme, capacity: capacity as u32, is_from_scratch, is_to_scratch };
            let scratch = Argument::scratch(MOST_BLOCKS * size_of::<T>());
            let arguments = [Argument::value(&job), count, values.argument(), result.argument(), scratch];
            // SAFETY: the kernel reads within the capacity, and writes one element for each block.
            unsafe { call.launch((&KERNELS, name), [blocks, THREADS], arguments) }
        };
        let blocks = call.capacity.div_ceil(TILE_BYTES / size_of::<T>()).clamp(1, MOST_BLOCKS);
        launch(blocks, call.capacity, call.count(), false)?;
        if blocks > 1 { launch(1, blocks, Argument::null(), true) } else { Ok(()) }
    };
    // SAFETY: the result is borrowed exclusively.
    unsafe { call.run(([&values], [&result]), on_cpu, on_gpu) }
}

/// Each of the lanes has a sum of its own, as floats are not added in vectors otherwise.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(super) fn total<T: Number>(values: &[T]) -> T {
    let (mut lanes, (lines, rest)) = ([T::zeroed(); 32], values.as_chunks::<32>());
    for line in lines {
        lanes.iter_mut().zip(line).for_each(|(lane, &value)| *lane = lane.plus(value));
    }
    lanes.iter().chain(rest).fold(T::zeroed(), |sum, &value| sum.plus(value))
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn extreme<T: Number, const IS_LEAST: bool>(values: &[T]) -> T {
    let Extreme { order, least, infinity } = Extreme::of::<T>(IS_LEAST);
    let [least, infinity, magnitude] = [least, infinity, u64::MAX >> (65 - 8 * size_of::<T>())].map(T::Bits::truncated);
    let key = |&bits: &T::Bits| if bits & magnitude > infinity { least } else { order.key(bits) };
    cast(order.bits(cast_slice(values).iter().map(key).fold(least, Ord::max)))
}
