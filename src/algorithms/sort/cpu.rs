//! A radix sort on the host's threads, from the lowest digit up.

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
const MOST_PARTS: usize = 64;

/// Keys, and the bytes of their values.
struct Side<'a, B>(&'a mut [B], &'a mut [u8]);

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
        let mut from = Side(cast_slice_mut::<_, B>(&mut keys[..key_bytes]), &mut values[..value_bytes]);
        let (mut to, mut is_away) = (Side(cast_slice_mut(&mut other_keys[..key_bytes]), other_values), false);
        for shift in (0..plan.passes).map(|pass| pass * plan.digit_bits) {
            let mask = u8::MAX >> (8 - plan.digit_bits.min(plan.bits - shift));
            if deal::<B, V>(&from, &mut to, move |key| (plan.order.key(key).widened() >> shift) as u8 & mask) {
                swap(&mut from, &mut to);
                is_away = !is_away;
            }
        }
        if is_away {
            copy(from.0, to.0);
            copy(from.1, to.1);
        }
    })
}

fn copy<T: Copy + Send + Sync>(from: &[T], to: &mut [T]) {
    for_each(from.chunks(4 * CHUNK).zip(to.chunks_mut(4 * CHUNK)), |(from, to)| to.copy_from_slice(from));
}

/// Moves everything to `to`, in the order of the digits, unless those are all the same. Says whether it did.
fn deal<B: Bits, V: Pod>(from: &Side<B>, to: &mut Side<B>, digit_of: impl Fn(B) -> u8 + Sync) -> bool {
    let part_len = from.0.len().div_ceil(MOST_PARTS).max(CHUNK);
    let mut counts = vec![[0u32; 256]; from.0.len().div_ceil(part_len)];
    for_each(from.0.chunks(part_len).zip(&mut counts), |(keys, counts)| {
        keys.iter().for_each(|&key| counts[usize::from(digit_of(key))] += 1);
    });
    let first = usize::from(digit_of(from.0[0]));
    if counts.iter().map(|counts| counts[first] as usize).sum::<usize>() == from.0.len() {
        return false;
    }

    // Where each part's keys and values with each digit go.
    let mut places =
        Vec::from_iter(counts.iter().map(|_| std::array::from_fn::<_, 256, _>(|_| Side(&mut [], &mut []))));
    let (mut keys, mut values) = (&mut *to.0, &mut *to.1);
    for digit in 0..256 {
        for (places, counts) in places.iter_mut().zip(&counts) {
            let count = counts[digit] as usize;
            let place = keys.split_off_mut(..count).zip(values.split_off_mut(..count * size_of::<V>()));
            (places[digit].0, places[digit].1) = place.expect("the counts add up to the length");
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
    true
}
