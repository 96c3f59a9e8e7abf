//! Running sums.

use bytemuck::cast_slice_mut;

use super::call::{CHUNK, Call, Host, kernel, writes};
use super::number::{Number, SUMMED};
use super::reduce::total;
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::Argument;
use crate::view::{Elements, Readable, Writable};

/// Replaces each number with the sum of those before it, which turns sizes into offsets. Integers wrap.
pub fn exclusive_sum(values: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
    scan::<_, false>("exclusive_sum", values)
}

/// Replaces each number with the sum of itself and those before it. Integers wrap.
pub fn inclusive_sum(values: &mut impl Elements<Element: Number, Access: Readable + Writable>) -> Result<()> {
    scan::<_, true>("inclusive_sum", values)
}

const THREADS: usize = 256;
const TILE_BYTES: usize = THREADS * 128;

#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Scan {
    capacity: u32,
    is_inclusive: u32,
}

static KERNELS: BuiltIn = BuiltIn::new(crate::include_ptx!("scan"), || {
    let values = [writes::<u32>, writes::<u64>, writes::<f32>, writes::<f64>].map(|of| of("values"));
    let declare = |(name, values)| kernel::<Scan>(&[name, "scan"], &[values, writes::<u8>("scratch")]);
    SUMMED.into_iter().zip(values).map(declare).collect()
});

/// The size of `kernels/algorithms/prefix.cuh`'s tree of `T`s.
pub(super) fn tree_bytes<T>(blocks: usize) -> usize {
    (0..4).map(|level| (blocks >> (5 * level)) + 1).sum::<usize>() * 2 * size_of::<T>()
}

fn scan<T: Number, const INCLUSIVE: bool>(name: &'static str, values: &mut impl Elements<Element = T>) -> Result<()> {
    let (call, values) = Call::new(name, values)?;
    let on_gpu = || {
        let job = Scan { capacity: call.capacity as u32, is_inclusive: INCLUSIVE.into() };
        let blocks = call.capacity.div_ceil(TILE_BYTES / size_of::<T>());
        let bytes = tree_bytes::<T>(blocks);
        call.prepare_scratch(bytes, bytes)?;
        let arguments = [Argument::value(&job), call.count(), values.argument(), Argument::scratch(bytes)];
        // SAFETY: the kernel stays within the capacity, and its tree starts as zeroes.
        unsafe { call.launch((&KERNELS, SUMMED[T::SUMMED]), [blocks, THREADS], arguments) }
    };
    // SAFETY: the values are borrowed exclusively.
    unsafe { call.run(([], [&values]), on_cpu::<T, INCLUSIVE>, on_gpu) }
}

fn on_cpu<T: Number, const INCLUSIVE: bool>(Host { len, writes: [values], workspace, .. }: Host<0, 1>) -> Result<()> {
    let values = &mut cast_slice_mut::<_, T>(values)[..len];
    workspace.with_scratch(len.div_ceil(CHUNK).max(1) * size_of::<T>(), |scratch| {
        let starts = cast_slice_mut::<_, T>(scratch);
        starts[0] = T::zeroed();
        for_each(values.chunks(CHUNK).zip(&mut starts[1..]), |(chunk, sum)| *sum = total(chunk));
        (1..starts.len()).for_each(|index| starts[index] = starts[index - 1].plus(starts[index]));
        for_each(values.chunks_mut(CHUNK).zip(&*starts), |(chunk, &start)| scan_chunk::<T, INCLUSIVE>(chunk, start));
    })
}

fn scan_chunk<T: Number, const INCLUSIVE: bool>(values: &mut [T], start: T) {
    // Floats round less while their sum is kept small, and integers save an addition if it is not.
    let (start, mut within) = if T::INFINITY.is_some() { (start, T::zeroed()) } else { (T::zeroed(), start) };
    for value in values {
        let before = within;
        within = within.plus(*value);
        *value = start.plus(if INCLUSIVE { within } else { before });
    }
}
