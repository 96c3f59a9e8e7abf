//! The formats of floats, and rounding to them in each direction.

use rustc_apfloat::{Float, Round, ieee::Double};

use crate::opcode::{Kind, Opcode, Type};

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
    pub fn take(opcode: &mut Opcode) -> Option<Self> {
        opcode.choose(&[("rn", Nearest), ("rna", NearestAway), ("rz", Zero), ("rm", Down), ("rp", Up)])
    }

    pub fn take_integral(opcode: &mut Opcode) -> Option<Self> {
        opcode.choose(&[("rni", Nearest), ("rzi", Zero), ("rmi", Down), ("rpi", Up)])
    }

    pub fn integral(self, value: f64) -> f64 {
        match self {
            Nearest => value.round_ties_even(),
            NearestAway => value.round(),
            Zero => value.trunc(),
            Down => value.floor(),
            Up => value.ceil(),
        }
    }

    fn exact(self) -> Round {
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

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn hard(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

/// Makes an inexact result odd, so that rounding it again to a narrower format gives what one rounding would.
fn to_odd(nearest: f64, error: f64) -> f64 {
    match error != 0.0 && error.is_finite() && nearest.to_bits() & 1 == 0 {
        true if error > 0.0 => nearest.next_up(),
        true => nearest.next_down(),
        false => nearest,
    }
}

/// A format of floats, and how results get into it. Values are doubles, which hold every format exactly.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    exponent: u32,
    mantissa: u32,
    /// The bits of the largest finite value.
    largest: u64,
    pub rounding: Rounding,
    /// Whether subnormals count as zero, coming and going.
    pub flushes: bool,
    /// Whether what is too large becomes the largest value.
    pub is_finite: bool,
}

impl Format {
    pub fn of(of: Type) -> Self {
        let (exponent, mantissa) = match (of.kind, of.bits) {
            (Kind::E4m3, _) => (4, 3),
            (Kind::E5m2, _) => (5, 2),
            (Kind::Brain, _) => (8, 7),
            (Kind::Tensor, _) => (8, 10),
            (_, 16) => (5, 10),
            (_, 32) => (8, 23),
            _ => (11, 52),
        };
        // E4M3 has no infinity, and only one NaN.
        let largest = if of.kind == Kind::E4m3 { 0x7e } else { (((1 << exponent) - 1) << mantissa) - 1 };
        Self { exponent, mantissa, largest, rounding: Nearest, flushes: false, is_finite: false }
    }

    pub fn sign(self) -> u64 {
        1 << (self.exponent + self.mantissa)
    }

    fn is_double(self) -> bool {
        self.mantissa == 52
    }

    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent - 1))
    }

    pub fn is_subnormal(self, bits: u64) -> bool {
        (1..1 << self.mantissa).contains(&(bits & (self.sign() - 1)))
    }

    fn flush(self, bits: u64) -> u64 {
        if self.flushes && self.is_subnormal(bits) { bits & self.sign() } else { bits }
    }

    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        let bits = self.flush(bits);
        let magnitude = match (self.mantissa, bits & (self.sign() - 1)) {
            (52, _) => return f64::from_bits(bits),
            (23, _) => return f32::from_bits(bits as u32).into(),
            (_, rest) if rest <= self.largest => {
                let exponent = (rest >> self.mantissa).max(1) - 1;
                let scale = power_of_two(exponent as i32 + self.least_exponent() - self.mantissa as i32);
                (rest - (exponent << self.mantissa)) as f64 * scale
            }
            (_, rest) if rest & ((1 << self.mantissa) - 1) == 0 => f64::INFINITY,
            _ => f64::NAN,
        };
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }

    /// Rounds a value that is exact, or one that the methods below gave.
    #[inline]
    pub fn bits(self, value: f64) -> u64 {
        if self.is_double() {
            return self.flush(value.to_bits());
        } else if value.is_nan() {
            return self.sign() - 1;
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(self.least_exponent(), 200);
        let steps = self.rounding.integral(value * power_of_two(self.mantissa as i32 - exponent)).abs() as u64;
        // A result is too small if it would be with no least exponent, though it may round up to a normal one.
        let is_tiny = || self.rounding.integral(value * power_of_two(self.mantissa as i32 - exponent + 1)).abs();
        let magnitude = match self.flushes && is_tiny() < f64::from(2 << self.mantissa) {
            true => 0,
            false => (((exponent - self.least_exponent()) as u64) << self.mantissa).saturating_add(steps),
        };
        let is_inward = matches!((self.rounding, value < 0.0), (Zero, _) | (Down, false) | (Up, true));
        let most = self.largest + u64::from(!(self.is_finite || is_inward && value.is_finite()));
        magnitude.min(most) | if value.is_sign_negative() { self.sign() } else { 0 }
    }

    #[inline]
    pub fn add(self, a: f64, b: f64) -> f64 {
        let sum = a + b;
        match (self.is_double(), self.rounding) {
            (_, Down) if sum == 0.0 => -(-a - b),
            (true, Nearest) => sum,
            (true, rounding) => hard(soft(a).add_r(soft(b), rounding.exact()).value),
            (false, _) => to_odd(sum, (a - (sum - (sum - a))) + (b - (sum - a))),
        }
    }

    pub fn multiply(self, a: f64, b: f64) -> f64 {
        if self.is_double() { hard(soft(a).mul_r(soft(b), self.rounding.exact()).value) } else { a * b }
    }

    #[inline]
    pub fn multiply_add(self, a: f64, b: f64, c: f64) -> f64 {
        match self.is_double() {
            true => hard(soft(a).mul_add_r(soft(b), soft(c), self.rounding.exact()).value),
            false => self.add(a * b, c),
        }
    }

    /// A double has over twice the bits of the other formats, so its quotients and roots of theirs round again rightly.
    pub fn divide(self, a: f64, b: f64) -> f64 {
        if self.is_double() { hard(soft(a).div_r(soft(b), self.rounding.exact()).value) } else { a / b }
    }

    pub fn root(self, value: f64) -> f64 {
        // Scaling keeps the error from underflowing.
        let (root, scale) = (value.sqrt(), power_of_two(if value < 1.0 { 200 } else { -200 }));
        // Not `f64::mul_add`, which is MinGW's `fma` on Windows, and loses a small error there.
        let excess = || self.multiply_add(root * scale, root * scale, -(value * scale * scale));
        match self.rounding {
            Zero | Down if self.is_double() && excess() > 0.0 => root.next_down(),
            Up if self.is_double() && excess() < 0.0 => root.next_up(),
            _ => root,
        }
    }

    pub fn of_integer(self, number: i128) -> f64 {
        match self.is_double() {
            true => hard(Double::from_i128_r(number, self.rounding.exact()).value),
            false => to_odd(number as f64, (number - number as f64 as i128) as f64),
        }
    }
}

/// What `.sat` does.
pub fn unit(value: f64) -> f64 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// What `.relu` does.
pub fn rectified(value: f64) -> f64 {
    if value <= 0.0 { 0.0 } else { value }
}
