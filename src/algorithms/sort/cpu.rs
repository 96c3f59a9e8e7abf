//! A radix sort on the host's threads. The highest digits cut the keys into buckets that fit a core's cache, and each of
//! those is sorted from its lowest digit up.

use std::mem::swap;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::Plan;
use crate::algorithms::call::CHUNK;
use crate::algorithms::number::Bits;
use crate::cpu::Workspace;
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::host::ALIGN;

/// The keys are cut into at most so many parts, each of which one thread counts and deals out.
const MAX_PARTS: usize = 64;

const MAX_IN_CACHE: usize = 2 * CHUNK;

/// Keys, and the bytes of their values.
struct Side<'a, B>(&'a mut [B], &'a mut [u8]);

impl<B> Side<'_, B> {
    /// Takes so many from the start.
    fn split_off<V>(&mut self, count: usize) -> Self {
        let parts = self.0.split_off_mut(..count).zip(self.1.split_off_mut(..count * size_of::<V>()));
        parts.map(|(keys, values)| Self(keys, values)).expect("the counts add up to the length")
    }
}

/// `V` may have no size.
pub(super) fn sort<B: Bits, V: Pod>(
    plan: Plan,
    len: usize,
    [keys, values]: [&mut [u8]; 2],
    workspace: &Workspace,
) -> Result<()> {
    if len < 2 {
        return Ok(());
    }
    let (key_bytes, value_bytes) = (len * size_of::<B>(), len * size_of::<V>());
    let values_at = key_bytes.next_multiple_of(ALIGN);
    workspace.with_scratch(values_at + value_bytes, |scratch| {
        let (other_keys, other_values) = scratch.split_at_mut(values_at);
        let from = Side(cast_slice_mut::<_, B>(&mut keys[..key_bytes]), &mut values[..value_bytes]);
        let to = Side(cast_slice_mut(&mut other_keys[..key_bytes]), other_values);
        by_digits::<B, V>(plan, plan.passes, [from, to], false);
    })
}

/// Sorts by so many of the lowest digits. The result ends on the first side, unless that `is_scratch`.
fn by_digits<B: Bits, V: Pod>(plan: Plan, digits: u32, [mut from, mut to]: [Side<B>; 2], mut is_scratch: bool) {
    if from.0.len() > MAX_IN_CACHE && digits > 1 {
        let Some(counts) = deal::<B, V>(&from, &mut to, plan, digits - 1) else {
            return by_digits::<B, V>(plan, digits - 1, [from, to], is_scratch);
        };
        let buckets = counts.into_iter().map(|count| [to.split_off::<V>(count), from.split_off::<V>(count)]);
        return for_each(buckets, |sides| by_digits::<B, V>(plan, digits - 1, sides, !is_scratch));
    }
    for digit in 0..digits {
        if from.0.len() > 1 && deal::<B, V>(&from, &mut to, plan, digit).is_some() {
            swap(&mut from, &mut to);
            is_scratch = !is_scratch;
        }
    }
    if is_scratch {
        copy(from.0, to.0);
        copy(from.1, to.1);
    }
}

fn copy<T: Copy + Send + Sync>(from: &[T], to: &mut [T]) {
    for_each(from.chunks(4 * CHUNK).zip(to.chunks_mut(4 * CHUNK)), |(from, to)| to.copy_from_slice(from));
}

/// Moves everything to `to` in the order of one digit, and gives how many have each value of it. If all have the same, it
/// does nothing.
fn deal<B: Bits, V: Pod>(from: &Side<B>, to: &mut Side<B>, plan: Plan, digit: u32) -> Option<[usize; 256]> {
    let (order, shift) = (plan.order, digit * plan.digit_bits);
    let mask = u8::MAX >> (8 - plan.digit_bits.min(plan.bits - shift));
    let digit_of = move |key| (order.key_or(key, !B::zeroed()).widened() >> shift) as u8 & mask;
    let part_len = from.0.len().div_ceil(MAX_PARTS).max(CHUNK);
    let mut counts = vec![[0u32; 256]; from.0.len().div_ceil(part_len)];
    for_each(from.0.chunks(part_len).zip(&mut counts), |(keys, counts)| {
        keys.iter().for_each(|&key| counts[usize::from(digit_of(key))] += 1);
    });
    let totals = std::array::from_fn(|digit| counts.iter().map(|counts| counts[digit] as usize).sum());
    if totals.contains(&from.0.len()) {
        return None;
    }

    // Where each part's keys and values with each digit go.
    let mut places =
        Vec::from_iter(counts.iter().map(|_| std::array::from_fn::<_, 256, _>(|_| Side(&mut [], &mut []))));
    let mut rest = Side(&mut *to.0, &mut *to.1);
    for digit in 0..256 {
        for (places, counts) in places.iter_mut().zip(&counts) {
            places[digit] = rest.split_off::<V>(counts[digit] as usize);
        }
    }
    for_each(from.0.chunks(part_len).zip(&mut places).enumerate(), |(part, (keys, places))| {
        let mut next = [0; 256];
        let values: &[V] = if size_of::<V>() > 0 { &cast_slice(from.1)[part * part_len..] } else { &[] };
        for (index, &key) in keys.iter().enumerate() {
            let digit = usize::from(digit_of(key));
            let (Side(to_keys, to_values), at) = (&mut places[digit], next[digit]);
            to_keys[at] = key;
            if size_of::<V>() > 0 {
                to_values[at * size_of::<V>()..][..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&values[index]));
            }
            next[digit] = at + 1;
        }
    });
    Some(totals)
}
