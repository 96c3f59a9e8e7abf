//! Floating-point formats, and correct rounding to them in each direction.
//!
//! Every format's values are held in doubles. Results for the narrower formats are computed in doubles and rounded once
//! more. Results for doubles use software floating point where the host's rounding would not do.

use rustc_apfloat::{Float, Round, ieee::Double};

use crate::ir::{Modifier, Opcode, Type, TypeKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

use Rounding::*;

impl Rounding {
    /// Takes a rounding modifier, such as `.rn`, out of the opcode.
    pub fn take(opcode: &mut Opcode) -> Option<Self> {
        opcode.choose(&[
            (Modifier::Rn, Nearest),
            (Modifier::Rna, NearestAway),
            (Modifier::Rz, Zero),
            (Modifier::Rm, Down),
            (Modifier::Rp, Up),
        ])
    }

    /// Takes a modifier that rounds to an integer, such as `.rni`, out of the opcode.
    pub fn take_integral(opcode: &mut Opcode) -> Option<Self> {
        opcode.choose(&[(Modifier::Rni, Nearest), (Modifier::Rzi, Zero), (Modifier::Rmi, Down), (Modifier::Rpi, Up)])
    }

    /// Rounds a value to an integer.
    pub fn integral(self, value: f64) -> f64 {
        match self {
            Nearest => value.round_ties_even(),
            NearestAway => value.round(),
            Zero => value.trunc(),
            Down => value.floor(),
            Up => value.ceil(),
        }
    }

    fn to_apfloat(self) -> Round {
        match self {
            Nearest => Round::NearestTiesToEven,
            NearestAway => Round::NearestTiesToAway,
            Zero => Round::TowardZero,
            Down => Round::TowardNegative,
            Up => Round::TowardPositive,
        }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

fn to_soft_float(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn from_soft_float(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

/// Rounds to odd: makes the last bit of an inexact result 1, so that rounding it again to a narrower format gives what
/// a single rounding would. `error` is the exact result minus `nearest`.
fn to_odd(nearest: f64, error: f64) -> f64 {
    match error != 0.0 && error.is_finite() && nearest.to_bits() & 1 == 0 {
        true if error > 0.0 => nearest.next_up(),
        true => nearest.next_down(),
        false => nearest,
    }
}

/// A floating-point format, and the rules by which results are rounded to it.
#[derive(Clone, Copy, Debug)]
pub struct FloatFormat {
    /// The number of bits in the exponent.
    exponent: u32,
    /// The number of stored bits in the significand.
    mantissa: u32,
    /// The bits of the largest finite value.
    largest: u64,
    pub rounding: Rounding,
    /// `.ftz`: whether subnormal operands and results are flushed to zero.
    pub flushes: bool,
    /// `.satfinite`: whether a result that overflows becomes the largest finite value.
    pub is_finite: bool,
}

impl FloatFormat {
    pub fn of(ty: Type) -> Self {
        let (exponent, mantissa) = match (ty.kind, ty.bits) {
            (TypeKind::E4m3, _) => (4, 3),
            (TypeKind::E5m2, _) => (5, 2),
            (TypeKind::BFloat, _) => (8, 7),
            (TypeKind::TensorFloat, _) => (8, 10),
            (_, 16) => (5, 10),
            (_, 32) => (8, 23),
            _ => (11, 52),
        };
        // E4M3 has no infinity, and only one NaN.
        let largest = if ty.kind == TypeKind::E4m3 { 0x7e } else { (((1 << exponent) - 1) << mantissa) - 1 };
        Self { exponent, mantissa, largest, rounding: Nearest, flushes: false, is_finite: false }
    }

    /// The mask of the sign bit.
    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.mantissa)
    }

    fn is_double(self) -> bool {
        self.mantissa == 52
    }

    fn min_exponent(self) -> i32 {
        2 - (1 << (self.exponent - 1))
    }

    pub fn is_subnormal(self, bits: u64) -> bool {
        (1..1 << self.mantissa).contains(&(bits & (self.sign() - 1)))
    }

    fn flush(self, bits: u64) -> u64 {
        if self.flushes && self.is_subnormal(bits) { bits & self.sign() } else { bits }
    }

    /// Decodes bits of this format.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        let bits = self.flush(bits);
        let magnitude = match (self.mantissa, bits & (self.sign() - 1)) {
            (52, _) => return f64::from_bits(bits),
            (23, _) => return f32::from_bits(bits as u32).into(),
            (_, rest) if rest <= self.largest => {
                let exponent = (rest >> self.mantissa).max(1) - 1;
                let scale = power_of_two(exponent as i32 + self.min_exponent() - self.mantissa as i32);
                (rest - (exponent << self.mantissa)) as f64 * scale
            }
            (_, rest) if rest & ((1 << self.mantissa) - 1) == 0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }

    /// Rounds a value to this format and encodes it. The value must be exact, or come from one of the methods below.
    #[inline]
    pub fn bits(self, value: f64) -> u64 {
        if self.is_double() {
            return self.flush(value.to_bits());
        } else if value.is_nan() {
            return self.sign() - 1;
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(self.min_exponent(), 200);
        let significand = self.rounding.integral(value * power_of_two(self.mantissa as i32 - exponent)).abs() as u64;
        // A result is flushed if it would be subnormal with an unbounded exponent, even though it may round up to a
        // normal value here.
        let is_tiny = || self.rounding.integral(value * power_of_two(self.mantissa as i32 - exponent + 1)).abs();
        let magnitude = match self.flushes && is_tiny() < f64::from(2 << self.mantissa) {
            true => 0,
            false => (((exponent - self.min_exponent()) as u64) << self.mantissa).saturating_add(significand),
        };
        let is_inward = matches!((self.rounding, value < 0.0), (Zero, _) | (Down, false) | (Up, true));
        let max = self.largest + u64::from(!(self.is_finite || is_inward && value.is_finite()));
        magnitude.min(max) | if value.is_sign_negative() { self.sign() } else { 0 }
    }

    #[inline]
    pub fn add(self, a: f64, b: f64) -> f64 {
        let sum = a + b;
        match (self.is_double(), self.rounding) {
            (_, Down) if sum == 0.0 => -(-a - b),
            (true, Nearest) => sum,
            (true, rounding) => from_soft_float(to_soft_float(a).add_r(to_soft_float(b), rounding.to_apfloat()).value),
            (false, _) => to_odd(sum, (a - (sum - (sum - a))) + (b - (sum - a))),
        }
    }

    pub fn multiply(self, a: f64, b: f64) -> f64 {
        if self.is_double() {
            from_soft_float(to_soft_float(a).mul_r(to_soft_float(b), self.rounding.to_apfloat()).value)
        } else {
            a * b
        }
    }

    #[inline]
    pub fn multiply_add(self, a: f64, b: f64, c: f64) -> f64 {
        match self.is_double() {
            true => from_soft_float(
                to_soft_float(a).mul_add_r(to_soft_float(b), to_soft_float(c), self.rounding.to_apfloat()).value,
            ),
            false => self.add(a * b, c),
        }
    }

    /// A double has over twice the precision of the other formats, so rounding its quotient or square root a second
    /// time gives the correctly rounded result.
    pub fn divide(self, a: f64, b: f64) -> f64 {
        if self.is_double() {
            from_soft_float(to_soft_float(a).div_r(to_soft_float(b), self.rounding.to_apfloat()).value)
        } else {
            a / b
        }
    }

    /// The square root.
    pub fn root(self, value: f64) -> f64 {
        // Scaling keeps the error from underflowing.
        let root = value.sqrt();
        let scale = power_of_two(if value < 1.0 { 200 } else { -200 });
        // `f64::mul_add` would not do: on Windows it is MinGW's `fma`, which loses a small error.
        let excess = || self.multiply_add(root * scale, root * scale, -(value * scale * scale));
        match self.rounding {
            Zero | Down if self.is_double() && excess() > 0.0 => root.next_down(),
            Up if self.is_double() && excess() < 0.0 => root.next_up(),
            _ => root,
        }
    }

    pub fn of_integer(self, number: i128) -> f64 {
        match self.is_double() {
            true => from_soft_float(Double::from_i128_r(number, self.rounding.to_apfloat()).value),
            false => to_odd(number as f64, (number - number as f64 as i128) as f64),
        }
    }
}

/// Applies `.sat`: clamps to the range from 0 to 1, and turns a NaN into 0.
pub fn saturate_to_unit(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// Applies `.relu`: clamps negative values to 0.
pub fn relu(value: f64) -> f64 {
    if value <= 0.0 { 0.0 } else { value }
}
