//! Checks a histogram's range, and derives the constants with which a value's bin is found.

use std::fmt::Debug;
use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable, bytes_of};

use super::borders::{FloatRange, IntegerRange};
use crate::error::{Error, Result};
use crate::show::Showable;

/// The estimate of a bin goes through three roundings to `f32`, each with a relative error of at most 2⁻²⁴. This factor
/// makes sure that it is never too low.
const OVERESTIMATE: f64 = 1.0 + 4.0 * f32::EPSILON as f64;

#[derive(Clone, Copy)]
pub(super) enum Ends {
    /// The bits of the first and the last integer.
    Integers { low: u64, high: u64, borders: IntegerRange },
    /// `prescale` is a power of two that brings the ends close to 1, so that no distance overflows or underflows.
    Floats { low: f64, high: f64, prescale: f64, borders: FloatRange },
}

/// A checked range, divided into `bins` bins.
#[derive(Clone, Copy)]
pub(super) struct BinnedRange {
    pub ends: Ends,
    pub bins: u32,
    /// A value's distance from the start of the range, times this, is an estimate of its bin.
    pub bins_per_unit: f32,
}

/// The kernels' job, made from a [`BinnedRange`]. Each `u64` holds the bits of an integer, an `f32` or an `f64`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Histogram {
    floats: FloatRange,
    integers: IntegerRange,
    low: u64,
    high: u64,
    prescale: u64,
    prescaled_low: u64,
    bins_per_unit: f32,
    capacity: u32,
    bins: u32,
    padding: u32,
}

/// Zero-extends an integer of up to 8 bytes.
#[inline(always)]
pub(super) fn integer_bits(bytes: &[u8]) -> u64 {
    let mut wide = [0; 8];
    wide[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(wide)
}

fn integer_value<T: Showable>(value: &T) -> i128 {
    let is_negative = T::TYPE.read(bytes_of(value), 0) < 0.0;
    i128::from(integer_bits(bytes_of(value))) - (i128::from(is_negative) << (8 * size_of::<T>()))
}

fn invalid_range(low: impl Debug, high: impl Debug, bins: u32) -> Error {
    let problem = format!("the range from {low:?} to {high:?} cannot be divided into {bins} bins");
    Error::invalid(problem, "pass a finite range whose start is below its end")
}

impl BinnedRange {
    pub fn new<T: Showable>(range: &RangeInclusive<T>, bins: u32) -> Result<Self> {
        let ends = [range.start(), range.end()];
        let (ends, width) = if T::TYPE.is_integer() {
            let [low, high] = ends.map(integer_value);
            if low > high {
                return Err(invalid_range(low, high, bins));
            }
            let integers = (high - low + 1) as u128;
            let borders = IntegerRange::new(integers, bins);
            (Ends::Integers { low: low as u64, high: high as u64, borders }, integers as f64)
        } else {
            let [low, high] = ends.map(|end| T::TYPE.read(bytes_of(end), 0));
            if !(low < high && low.is_finite() && high.is_finite()) {
                return Err(invalid_range(low, high, bins));
            }
            let least_normal = if size_of::<T>() == 8 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
            let magnitude = low.abs().max(high.abs()).clamp(least_normal, least_normal.recip());
            // Infinity's bits are a mask of the exponent field, so this rounds the magnitude down to a power of two.
            let prescale = f64::from_bits(magnitude.to_bits() & f64::INFINITY.to_bits()).recip();
            let borders = FloatRange::new(low, high);
            (Ends::Floats { low, high, prescale, borders }, high * prescale - low * prescale)
        };
        Ok(Self { ends, bins, bins_per_unit: (f64::from(bins) / width * OVERESTIMATE) as f32 })
    }

    pub fn job<T>(&self, capacity: u32) -> Histogram {
        let job = Histogram { bins_per_unit: self.bins_per_unit, capacity, bins: self.bins, ..Zeroable::zeroed() };
        match self.ends {
            Ends::Integers { low, high, borders } => Histogram { integers: borders, low, high, ..job },
            Ends::Floats { low, high, prescale, borders } => {
                let bits = |value: f64| match size_of::<T>() {
                    8 => value.to_bits(),
                    _ => (value as f32).to_bits().into(),
                };
                let [low, high, prescale, prescaled_low] = [low, high, prescale, low * prescale].map(bits);
                Histogram { floats: borders, low, high, prescale, prescaled_low, ..job }
            }
        }
    }
}
