//! Checks histograms against exact arithmetic, especially for values at and next to the borders of bins.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use cugl::algorithms::histogram;
use cugl::show::Showable;
use cugl::{Auto, List};
use fastrand::Rng;
use half::{bf16, f16};

use super::{Guarded, counted};

/// A random number of bins. 8192 is the most that a GPU counts in shared memory.
fn bin_count(rng: &mut Rng) -> usize {
    [1, 7, 10, 256, 1000, 8192, 8193][rng.usize(..7)]
}

/// Counts `len` values that are drawn from `samples`, each of which comes with its bin.
fn check<T: Showable + Debug>(
    device: &Auto,
    rng: &mut Rng,
    len: usize,
    range: RangeInclusive<T>,
    bins: usize,
    samples: &[(T, Option<usize>)],
) {
    let (count, capacity) = counted(device, rng, len);
    let choices = if rng.u8(..4) == 0 { 1 } else { samples.len() };
    let drawn = Vec::from_iter((0..capacity).map(|_| samples[rng.usize(..choices)]));
    let mut expected = vec![0u32; bins];
    drawn[..len].iter().filter_map(|&(_, bin)| bin).for_each(|bin| expected[bin] += 1);

    let mut values = Guarded::new(device, rng, &Vec::from_iter(drawn.iter().map(|&(value, _)| value)));
    let mut found = Guarded::new(device, rng, &vec![9; bins]);
    histogram(&List(values.view(), &count), range.clone(), &mut found.view()).unwrap();
    assert!(found.view().to_vec().unwrap() == expected, "{len} values from {range:?} in {bins} bins");
    found.assert_starts_with(&expected);
}

fn integers<T: Showable + Debug + TryFrom<i128, Error: Debug>>(
    device: &Auto,
    rng: &mut Rng,
    len: usize,
    [low, high]: [i128; 2],
    bins: usize,
) {
    let width = high - low + 1;
    let borders = Vec::from_iter((0..100).map(|_| low + width * rng.i128(0..=bins as i128) / bins as i128));
    let near = borders.into_iter().chain([low, high]).flat_map(|border| border - 1..=border + 1);
    let with_bin = |value: i128| {
        let bin = (low..=high).contains(&value).then(|| ((value - low) * bins as i128 / width) as usize);
        Some((T::try_from(value).ok()?, bin))
    };
    let samples = Vec::from_iter(near.filter_map(with_bin));
    let [low, high] = [low, high].map(|end| T::try_from(end).unwrap());
    check(device, rng, len, low..=high, bins, &samples);
}

/// Whether the sum of the floats times their weights is at least zero. It is added up exactly, in 32-bit digits.
fn is_at_least_zero(terms: [(f64, i64); 3]) -> bool {
    let mut digits = [0i128; 64];
    for (value, weight) in terms {
        let bits = value.abs().to_bits();
        let place = (bits >> 52).saturating_sub(1);
        let mantissa = i128::from(bits - (place << 52)) * if value < 0.0 { -1 } else { 1 };
        digits[place as usize / 32] += (mantissa * i128::from(weight)) << (place % 32);
    }
    digits.iter().fold(0, |carry, digit| (digit + carry) >> 32) >= 0
}

/// Finds the last bin whose start is at most the value, by bisection.
fn exact_bin(value: f64, [low, high]: [f64; 2], bins: usize) -> Option<usize> {
    let is_reached = |bin: i64| is_at_least_zero([(value, bins as i64), (low, bin - bins as i64), (high, -bin)]);
    let try_step = |bin: i64, bit: u32| Some(bin + (1 << bit)).filter(|&next| next < bins as i64 && is_reached(next));
    let search = || (0..=bins.ilog2()).rev().fold(0, |bin, bit| try_step(bin, bit).unwrap_or(bin));
    (low..=high).contains(&value).then(|| search() as usize)
}

trait Float: Showable + Debug + Into<f64> {
    fn rounded(value: f64) -> Self;
    /// The float whose bits are this one's plus `steps`.
    fn stepped(self, steps: i64) -> Self;
}

macro_rules! floats {
    ($($float:ident $rounded:expr),+) => {$(
        impl Float for $float {
            fn rounded(value: f64) -> Self {
                $rounded(value)
            }

            fn stepped(self, steps: i64) -> Self {
                Self::from_bits(self.to_bits().wrapping_add_signed(steps as _))
            }
        }
    )+};
}

floats!(f16 f16::from_f64, bf16 bf16::from_f64, f32 |value| value as f32, f64 |value| value);

fn floats<T: Float>(device: &Auto, rng: &mut Rng, len: usize, ends: [T; 2]) {
    let bins = bin_count(rng);
    let [low, high] = ends.map(T::into);
    let shares = Vec::from_iter((0..30).map(|_| rng.usize(..=bins) as f64 / bins as f64));
    let borders = shares.into_iter().map(|share| low * (1.0 - share) + high * share);
    let values = borders.chain([low, high, 0.0, -0.0, f64::INFINITY, f64::NAN]).map(T::rounded);
    let near = values.flat_map(|value| (-2..=2).map(move |steps| value.stepped(steps)));
    let samples = Vec::from_iter(near.map(|value| (value, exact_bin(value.into(), [low, high], bins))));
    check(device, rng, len, ends[0]..=ends[1], bins, &samples);
}

/// A range whose ends have any finite bits, or which is only a few floats wide.
fn any_range<T: Float>(rng: &mut Rng) -> [T; 2] {
    loop {
        let low = T::zeroed().stepped(rng.i64(..));
        let high = low.stepped(if rng.bool() { rng.i64(..) } else { rng.i64(-99..99) });
        if low.into() < high.into() && low.into().is_finite() && high.into().is_finite() {
            return [low, high];
        }
    }
}

pub fn histograms(device: &Auto, len: usize) {
    let rng = &mut Rng::with_seed(len as u64);
    macro_rules! whole_and_part {
        ($($integer:ident),+) => {$(
            let mut ends = [rng.$integer(..), rng.$integer(..)];
            ends.sort();
            let ends = if rng.bool() { ends } else { [$integer::MIN, $integer::MAX] };
            let bins = bin_count(rng);
            integers::<$integer>(device, rng, len, ends.map(i128::from), bins);
        )+};
    }
    whole_and_part!(u8, i8, u16, i16, u32, i32, u64, i64);
    // These are timestamps in nanoseconds, which an `f64` cannot tell apart.
    let start = 1_800_000_000_000_000_000;
    integers::<u64>(device, rng, len, [start, start + 999], 10);
    integers::<i32>(device, rng, len, [-3, 3], 1000);

    macro_rules! usual_and_any {
        ($($float:ident),+) => {$(
            let least = $float::from_bits(1);
            let [zero, one] = [0.0, 1.0].map($float::rounded);
            let usual = [[zero, one], [-one, one], [$float::MIN, $float::MAX], [-least, least], [-least, $float::MAX]];
            for ends in [usual[len % usual.len()], any_range(rng)] {
                floats(device, rng, len, ends);
            }
        )+};
    }
    usual_and_any!(f16, bf16, f32, f64);
}
