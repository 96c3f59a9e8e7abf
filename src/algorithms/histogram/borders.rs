//! Computes the exact borders between a histogram's bins. A bin's *border* is the least value that falls in it.
//!
//! `kernels/algorithms/borders.cuh` has the same structs and arithmetic for the GPU.

use bytemuck::{Pod, Zeroable};

/// The bits of an `f64`'s mantissa, with its leading one.
const PRECISION: i32 = 53;
/// The least positive `f64` is 2 to this power.
const MIN_EXPONENT: i32 = -1074;

/// How many bits a [`FloatRange`]'s unit lies below the last place of the end that is further from zero. With this
/// many, a mantissa times a weight has at most 124 bits, and fits an `i128`.
const GUARD_BITS: i32 = 40;

/// The number `mantissa` × 2^`exponent`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Term {
    mantissa: i64,
    exponent: i32,
    padding: i32,
}

impl Term {
    fn of(value: f64) -> Self {
        let bits = value.abs().to_bits() as i64;
        // A subnormal number has the same last place as the least normal ones, and no leading one.
        let scale = ((bits >> (PRECISION - 1)) - 1).max(0);
        let magnitude = bits - (scale << (PRECISION - 1));
        let mantissa = if value < 0.0 { -magnitude } else { magnitude };
        Self { mantissa, exponent: scale as i32 + MIN_EXPONENT, padding: 0 }
    }

    /// Multiplies the number by `weight`, and rounds up to an integer.
    fn times(self, weight: u32) -> i128 {
        let product = i128::from(self.mantissa) * i128::from(weight);
        if self.exponent >= 0 { product << self.exponent } else { -(-product >> (-self.exponent).min(127)) }
    }
}

/// The ends of a range of floats in fixed point: their exponents are relative to a unit of 2^`unit`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct FloatRange {
    low: Term,
    high: Term,
    unit: i32,
    padding: i32,
}

impl FloatRange {
    pub fn new(low: f64, high: f64) -> Self {
        let ends = [low, high].map(Term::of);
        let unit = ends[0].exponent.max(ends[1].exponent) - GUARD_BITS;
        let [low, high] = ends.map(|end| Term { exponent: end.exponent - unit, ..end });
        Self { low, high, unit, padding: 0 }
    }

    /// The least `f64` that is at least low + (high − low) × `bin` / `bins`, for 0 < `bin` < `bins`.
    ///
    /// Equivalently, it is the least float whose product with `bins` is at least low × (`bins` − `bin`) + high × `bin`.
    /// That sum is exact unless one end is far smaller than the other, when it is rounded up to a multiple of the unit.
    /// The floats near the border are then multiples of the unit too, so the rounding changes no comparison with them.
    pub fn border(&self, bin: u32, bins: u32) -> f64 {
        let sum = self.low.times(bins - bin) + self.high.times(bin);
        if sum == 0 {
            return 0.0;
        }
        let zeroes = sum.unsigned_abs().leading_zeros();
        let magnitude = sum.unsigned_abs() << zeroes;
        let quotient = magnitude / u128::from(bins);
        let exponent = self.unit - zeroes as i32;

        let width = (u128::BITS - quotient.leading_zeros()) as i32;
        let last_place = (exponent + width - PRECISION).max(MIN_EXPONENT);
        let dropped = (last_place - exponent) as u32;
        let mantissa = quotient.unbounded_shr(dropped);
        let is_exact = mantissa.unbounded_shl(dropped) * u128::from(bins) == magnitude;
        // The mantissa's leading one adds to the exponent field, as does a carry from rounding up.
        let bits = (((last_place - MIN_EXPONENT) as u64) << (PRECISION - 1)) + mantissa as u64;
        if sum < 0 { -f64::from_bits(bits) } else { f64::from_bits(bits + u64::from(!is_exact)) }
    }
}

/// A range that holds `quotient` × bins + `remainder` integers.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct IntegerRange {
    quotient: u64,
    remainder: u32,
    padding: u32,
}

impl IntegerRange {
    pub fn new(integers: u128, bins: u32) -> Self {
        // The quotient is truncated only if all 2⁶⁴ integers are in one bin, whose border is 0 times the quotient.
        let quotient = (integers / u128::from(bins)) as u64;
        Self { quotient, remainder: (integers % u128::from(bins)) as u32, padding: 0 }
    }

    /// The offset of the bin's least integer from the start of the range.
    pub fn border(&self, bin: u32, bins: u32) -> u64 {
        u64::from(bin) * self.quotient + (u64::from(bin) * u64::from(self.remainder)).div_ceil(bins.into())
    }
}
