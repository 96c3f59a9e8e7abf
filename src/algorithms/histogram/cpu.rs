//! The histogram's native CPU code. Each chunk of values is counted into a privatised histogram where the bins are few
//! enough, and added to the shared bins under a lock.

use std::sync::{Mutex, PoisonError};

use bytemuck::cast_slice_mut;

use super::range::{BinnedRange, Ends, integer_bits};
use crate::algorithms::call::{CHUNK, CpuCall};
use crate::cpu::threads::for_each;
use crate::error::Result;
use crate::show::Showable;

/// The bin of a value that is outside the range, or is a NaN.
const OUTSIDE: u32 = u32::MAX;

pub(super) fn histogram<T: Showable>(range: &BinnedRange, call: CpuCall<1, 1>) -> Result<()> {
    let CpuCall { len, reads: [values], writes: [bins], workspace } = call;
    workspace.with_scratch(range.bins as usize * size_of::<u64>(), |scratch| {
        let borders = cast_slice_mut(scratch);
        write_borders(range, borders);
        bins.fill(0);
        let bins = Mutex::new(cast_slice_mut::<_, u32>(bins));
        let chunks = values[..len * size_of::<T>()].chunks(CHUNK * size_of::<T>());
        for_each(chunks, |chunk| count_chunk::<T>(range, borders, chunk, &bins));
    })
}

/// Fills in each bin's border: an integer's offset from the start of the range, or the bits of an `f64`.
fn write_borders(range: &BinnedRange, table: &mut [u64]) {
    for_each(table.chunks_mut(CHUNK).enumerate(), |(chunk, table)| {
        for (bin, border) in ((chunk * CHUNK) as u32..).zip(table) {
            *border = match range.ends {
                Ends::Integers { borders, .. } => borders.border(bin, range.bins),
                Ends::Floats { low, .. } if bin == 0 => low.to_bits(),
                Ends::Floats { borders, .. } => borders.border(bin, range.bins).to_bits(),
            };
        }
    });
}

/// The bin of the `T` in these bytes, or [`OUTSIDE`].
#[inline(always)]
fn find_bin<T: Showable>(range: &BinnedRange, borders: &[u64], bytes: &[u8]) -> u32 {
    let estimate = |distance: f32| ((distance * range.bins_per_unit) as u32).min(range.bins - 1);
    match range.ends {
        Ends::Integers { low, high, .. } => {
            // The distance of an integer that is below the range wraps round to a large one.
            let mask = u64::MAX >> (64 - 8 * size_of::<T>());
            let distance = integer_bits(bytes).wrapping_sub(low) & mask;
            if distance > high.wrapping_sub(low) {
                return OUTSIDE;
            }
            step_down(estimate(distance as f32), |bin| distance < borders[bin])
        }
        Ends::Floats { low, high, prescale, .. } => {
            let value = T::TYPE.read(bytes, 0);
            if !(low..=high).contains(&value) {
                return OUTSIDE;
            }
            let distance = value * prescale - low * prescale;
            step_down(estimate(distance as f32), |bin| value < f64::from_bits(borders[bin]))
        }
    }
}

/// Corrects an estimate that may be too high. It stops at bin 0 at the latest, whose border is the start of the range.
#[inline(always)]
fn step_down(mut bin: u32, is_below: impl Fn(usize) -> bool) -> u32 {
    while is_below(bin as usize) {
        bin -= 1;
    }
    bin
}

fn count_chunk<T: Showable>(range: &BinnedRange, borders: &[u64], chunk: &[u8], bins: &Mutex<&mut [u32]>) {
    // Adds pairs of a bin and a count to the shared bins.
    let add = |counts: &mut dyn Iterator<Item = (u32, u32)>| {
        let mut bins = bins.lock().unwrap_or_else(PoisonError::into_inner);
        counts.filter(|&(bin, _)| bin != OUTSIDE).for_each(|(bin, count)| bins[bin as usize] += count);
    };
    if size_of::<T>() == 1 {
        let found = (0..=u8::MAX).map(|byte| find_bin::<T>(range, borders, &[byte]));
        return add(&mut found.zip(count_bytes(chunk)));
    }
    let found = chunk.chunks_exact(size_of::<T>()).map(|bytes| find_bin::<T>(range, borders, bytes));
    let mut local = [0; 4096];
    if let Some(counts) = local.get_mut(..range.bins as usize) {
        found.filter(|&bin| bin != OUTSIDE).for_each(|bin| counts[bin as usize] += 1);
        return add(&mut (0..).zip(counts.iter().copied()));
    }
    // There are too many bins to privatise. `local` holds the bins of a batch of values instead, so that those are
    // still found outside the lock.
    let mut found = found;
    while found.len() > 0 {
        let batch = local.iter_mut().zip(&mut found).map(|(slot, bin)| *slot = bin).count();
        add(&mut local[..batch].iter().map(|&bin| (bin, 1)));
    }
}

/// Counts each of the 256 byte values. It uses four tables, so that increments for equal neighbours do not wait for
/// each other.
fn count_bytes(bytes: &[u8]) -> [u32; 256] {
    let mut tables = [[0; 256]; 4];
    let (groups, rest) = bytes.as_chunks::<8>();
    for word in groups.iter().map(|&group| u64::from_ne_bytes(group)) {
        (0..8).for_each(|at| tables[at % 4][usize::from((word >> (8 * at)) as u8)] += 1);
    }
    rest.iter().for_each(|&byte| tables[0][usize::from(byte)] += 1);
    std::array::from_fn(|value| tables.iter().map(|table| table[value]).sum())
}
