//! The radix sort's native CPU code.
//!
//! The most significant digits split the keys into buckets that fit a core's cache. Each bucket is then sorted from its
//! least significant digit up. Every pass scatters between the caller's memory and the scratch memory.

use std::mem::swap;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Plan;
use crate::algorithms::call::CHUNK;
use crate::algorithms::number::Bits;
use crate::cpu::Workspace;
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::host::ALIGN;

/// A pass splits the keys into at most this many parts. One thread counts and scatters each part.
const MAX_PARTS: usize = 64;

/// The most keys in a bucket that is taken to fit a core's cache.
const MAX_IN_CACHE: usize = 2 * CHUNK;

/// Keys and the bytes of their values, in either the caller's memory or the scratch memory.
struct Pairs<'a, B> {
    keys: &'a mut [B],
    values: &'a mut [u8],
}

impl<B> Pairs<'_, B> {
    fn empty() -> Self {
        Self { keys: &mut [], values: &mut [] }
    }

    /// Removes the first `count` pairs, and returns them.
    fn split_off<V>(&mut self, count: usize) -> Self {
        let keys = self.keys.split_off_mut(..count).expect("the counts add up to the length");
        let values = self.values.split_off_mut(..count * size_of::<V>()).expect("each key has a value");
        Self { keys, values }
    }
}

/// Sorts the first `len` keys with their values. `V` is zero-sized if there are no values.
pub(super) fn sort<B: Bits, V: Pod>(
    plan: Plan,
    len: usize,
    [keys, values]: [&mut [u8]; 2],
    workspace: &Workspace,
) -> Result<()> {
    if len < 2 {
        return Ok(());
    }
    let key_bytes = len * size_of::<B>();
    let value_bytes = len * size_of::<V>();
    let values_offset = key_bytes.next_multiple_of(ALIGN);
    workspace.with_scratch(values_offset + value_bytes, |scratch| {
        let (scratch_keys, scratch_values) = scratch.split_at_mut(values_offset);
        let from = Pairs { keys: cast_slice_mut::<_, B>(&mut keys[..key_bytes]), values: &mut values[..value_bytes] };
        let to = Pairs { keys: cast_slice_mut(&mut scratch_keys[..key_bytes]), values: scratch_values };
        sort_by_digits::<B, V>(plan, plan.passes, [from, to], false);
    })
}

/// Sorts the pairs in `from` by their lowest `digits` digits, and leaves the result in the caller's memory. That is
/// `to` if `is_in_scratch`, and otherwise `from`.
fn sort_by_digits<B: Bits, V: Pod>(
    plan: Plan,
    digits: u32,
    [mut from, mut to]: [Pairs<B>; 2],
    mut is_in_scratch: bool,
) {
    if from.keys.len() > MAX_IN_CACHE && digits > 1 {
        let Some(counts) = scatter::<B, V>(&from, &mut to, plan, digits - 1) else {
            return sort_by_digits::<B, V>(plan, digits - 1, [from, to], is_in_scratch);
        };
        let buckets = counts.into_iter().map(|count| [to.split_off::<V>(count), from.split_off::<V>(count)]);
        return for_each(buckets, |bucket| sort_by_digits::<B, V>(plan, digits - 1, bucket, !is_in_scratch));
    }
    for pass in 0..digits {
        if from.keys.len() > 1 && scatter::<B, V>(&from, &mut to, plan, pass).is_some() {
            swap(&mut from, &mut to);
            is_in_scratch = !is_in_scratch;
        }
    }
    if is_in_scratch {
        copy(from.keys, to.keys);
        copy(from.values, to.values);
    }
}

fn copy<T: Copy + Send + Sync>(from: &[T], to: &mut [T]) {
    for_each(from.chunks(4 * CHUNK).zip(to.chunks_mut(4 * CHUNK)), |(from, to)| to.copy_from_slice(from));
}

/// Copies the pairs to `to`, stably ordered by the digit at `position`, and returns the histogram of that digit. If all
/// keys have the same digit, it copies nothing and returns `None`.
fn scatter<B: Bits, V: Pod>(from: &Pairs<B>, to: &mut Pairs<B>, plan: Plan, position: u32) -> Option<[usize; 256]> {
    let shift = position * plan.digit_bits;
    let mask = u8::MAX >> (8 - plan.digit_bits.min(plan.bits - shift));
    let digit_of = move |key: B| (key.widened() >> shift) as u8 & mask;
    // Integers have loops of their own, without the steps for the sign and the NaNs of floats.
    match plan.order.integer_flip::<B>() {
        Some(flip) => scatter_by::<B, V>(from, to, move |bits| digit_of(bits ^ flip)),
        None => scatter_by::<B, V>(from, to, move |bits| digit_of(plan.order.key_or(bits, !B::zeroed()))),
    }
}

/// Like [`scatter`], with `digit_of` to compute a number's digit from its bits.
fn scatter_by<B: Bits, V: Pod>(
    from: &Pairs<B>,
    to: &mut Pairs<B>,
    digit_of: impl Fn(B) -> u8 + Copy + Sync,
) -> Option<[usize; 256]> {
    let part_len = from.keys.len().div_ceil(MAX_PARTS).max(CHUNK);
    let mut counts = vec![[0u32; 256]; from.keys.len().div_ceil(part_len)];
    for_each(from.keys.chunks(part_len).zip(&mut counts), |(keys, counts)| {
        keys.iter().for_each(|&key| counts[usize::from(digit_of(key))] += 1);
    });
    let totals = std::array::from_fn(|digit| counts.iter().map(|counts| counts[digit] as usize).sum());
    if totals.contains(&from.keys.len()) {
        return None;
    }

    // `outputs[part][digit]` is the piece of `to` that receives the part's pairs with that digit.
    let mut outputs: Vec<[Pairs<B>; 256]> = counts.iter().map(|_| std::array::from_fn(|_| Pairs::empty())).collect();
    let mut rest = Pairs { keys: &mut *to.keys, values: &mut *to.values };
    for digit in 0..256 {
        for (outputs, counts) in outputs.iter_mut().zip(&counts) {
            outputs[digit] = rest.split_off::<V>(counts[digit] as usize);
        }
    }
    for_each(from.keys.chunks(part_len).zip(&mut outputs).enumerate(), |(part, (keys, outputs))| {
        let mut next = [0; 256];
        let values: &[V] = if size_of::<V>() > 0 { &cast_slice(from.values)[part * part_len..] } else { &[] };
        for (index, &key) in keys.iter().enumerate() {
            let digit = usize::from(digit_of(key));
            let output = &mut outputs[digit];
            let rank = next[digit];
            output.keys[rank] = key;
            if size_of::<V>() > 0 {
                let value = bytemuck::bytes_of(&values[index]);
                output.values[rank * size_of::<V>()..][..size_of::<V>()].copy_from_slice(value);
            }
            next[digit] = rank + 1;
        }
    });
    Some(totals)
}
