//! Instructions that the processor lacks and that pictures are full of, in vector instructions that it has.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F32X4, F64};
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::Emitter;
use crate::opcode::{F32, Kind, Opcode, Type};

/// Adding it rounds a single to an integer, which is then in the low bits.
const ROUNDER: f32 = 12_582_912.0;

const SIGN: u64 = 0x8000_0000;

/// All values here are the bits of singles, or integers.
impl Emitter<'_, '_> {
    fn sum(&mut self, a: Value, b: f32) -> Value {
        let b = self.number(a, b);
        let [a, b] = [a, b].map(|bits| self.as_float(bits));
        let sum = self.b.ins().fadd(a, b);
        self.as_bits(sum)
    }

    fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let [a, b, c] = [a, b, c].map(|bits| self.as_float(bits));
        let product = self.b.ins().fmul(a, b);
        let sum = if self.abilities.fuses { self.b.ins().fma(a, b, c) } else { self.b.ins().fadd(product, c) };
        self.as_bits(sum)
    }

    fn scale_add(&mut self, a: Value, b: f32, c: Value) -> Value {
        let b = self.number(a, b);
        self.multiply_add(a, b, c)
    }

    /// It keeps the sign of a zero.
    fn multiply(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|bits| self.as_float(bits));
        let product = self.b.ins().fmul(a, b);
        self.as_bits(product)
    }

    /// `coefficient` gives that of each power of `x`.
    fn polynomial(&mut self, x: Value, degree: i32, coefficient: impl Fn(i32) -> f64) -> Value {
        let highest = self.number(x, coefficient(degree) as f32);
        (0..degree).rev().fold(highest, |sum, power| {
            let next = self.number(x, coefficient(power) as f32);
            self.multiply_add(sum, x, next)
        })
    }

    fn and(&mut self, a: Value, bits: u64) -> Value {
        let bits = self.like(a, bits);
        self.b.ins().band(a, bits)
    }

    fn offset(&mut self, a: Value, amount: i32) -> Value {
        let amount = self.like(a, amount as u64);
        self.b.ins().iadd(a, amount)
    }

    /// `then` where `x` stands so to `bound`, and else `otherwise`.
    fn choose(&mut self, (x, condition, bound): (Value, FloatCC, f32), then: Value, otherwise: Value) -> Value {
        let bound = self.number(x, bound);
        let holds = self.holds(condition, x, bound);
        self.b.ins().bitselect(holds, then, otherwise)
    }

    fn limit(&mut self, x: Value, condition: FloatCC, bound: f32) -> Value {
        let limit = self.number(x, bound);
        self.choose((x, condition, bound), limit, x)
    }

    /// Each is a Taylor series on a short interval, and closer than PTX asks.
    pub(super) fn approximate(&mut self, name: &str, x: Value) -> Value {
        match name {
            "ex2" => self.power_of_two(x),
            "lg2" => self.logarithm(x),
            _ => self.sine(x, name == "cos"),
        }
    }

    fn sine(&mut self, x: Value, is_cosine: bool) -> Value {
        // x is some half turns, less a quarter turn for a cosine, and a rest of at most a quarter turn.
        let quarter = self.number(x, if is_cosine { 0.5 } else { 0.0 });
        let turns = self.scale_add(x, FRAC_1_PI as f32, quarter);
        let rounded = self.sum(turns, ROUNDER);
        let whole = self.sum(rounded, -ROUNDER);
        let whole = if is_cosine { self.sum(whole, -0.5) } else { whole };
        let rest = self.scale_add(whole, -PI as f32, x);
        let rest = self.scale_add(whole, (f64::from(PI as f32) - PI) as f32, rest);
        // An angle too large to mean anything still has a sine within 1.
        let rest = self.limit(rest, FloatCC::GreaterThan, 2.0);
        let rest = self.limit(rest, FloatCC::LessThan, -2.0);
        let square = self.multiply(rest, rest);
        let series = self.polynomial(square, 5, |power| (-1f64).powi(power) / factorial(2 * power + 1));
        let (sine, sign) = (self.multiply(series, rest), self.b.ins().ishl_imm_u(rounded, 31));
        self.b.ins().bxor(sine, sign)
    }

    fn power_of_two(&mut self, x: Value) -> Value {
        let x = self.limit(x, FloatCC::GreaterThan, 160.0);
        let x = self.limit(x, FloatCC::LessThan, -160.0);
        let rounded = self.sum(x, ROUNDER);
        let whole = self.sum(rounded, -ROUNDER);
        let rest = self.scale_add(whole, -1.0, x);
        let series = self.polynomial(rest, 7, |power| LN_2.powi(power) / factorial(power));
        // The power is applied in two halves, as the whole of it may not be a normal single.
        let whole = self.offset(rounded, -(ROUNDER.to_bits() as i32));
        let first = self.b.ins().sshr_imm_u(whole, 1);
        [first, self.b.ins().isub(whole, first)].into_iter().fold(series, |result, half| {
            let exponent = self.offset(half, 127);
            let factor = self.b.ins().ishl_imm_u(exponent, 23);
            self.multiply(result, factor)
        })
    }

    fn logarithm(&mut self, x: Value) -> Value {
        let (is_subnormal, zero, large) =
            ((x, FloatCC::LessThan, f32::MIN_POSITIVE), self.like(x, 0), self.number(x, 2f32.powi(24)));
        let (scaled, correction) = (self.multiply(x, large), self.like(x, 24));
        let (normal, correction) = (self.choose(is_subnormal, scaled, x), self.choose(is_subnormal, correction, zero));
        // x is a power of two times a rest between the root of a half and that of two.
        let root = std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
        let shifted = self.offset(normal, -root);
        let (exponent, rest) = (self.b.ins().sshr_imm_u(shifted, 23), self.and(shifted, 0x7f_ffff));
        let (exponent, rest) = (self.b.ins().isub(exponent, correction), self.offset(rest, root));
        let exponent = self.offset(exponent, ROUNDER.to_bits() as i32);
        let (exponent, [below, above]) = (self.sum(exponent, -ROUNDER), [-1.0, 1.0].map(|one| self.sum(rest, one)));
        let [below, above] = [below, above].map(|bits| self.as_float(bits));
        let ratio = self.b.ins().fdiv(below, above);
        let ratio = self.as_bits(ratio);
        let square = self.multiply(ratio, ratio);
        let series = self.polynomial(square, 4, |power| 2.0 * LOG2_E / f64::from(2 * power + 1));
        let result = self.multiply_add(series, ratio, exponent);
        let special = [
            (FloatCC::Equal, f32::INFINITY, f32::INFINITY),
            (FloatCC::Equal, 0.0, f32::NEG_INFINITY),
            (FloatCC::UnorderedOrLessThan, 0.0, f32::NAN),
        ];
        special.into_iter().fold(result, |result, (condition, bound, then)| {
            let then = self.number(x, then);
            self.choose((x, condition, bound), then, result)
        })
    }

    /// `fma.rm`, which every `expf` has. The product is exact in doubles, and so is the error of their sum.
    pub(super) fn multiply_add_down(&mut self, operands: [Value; 3]) -> Value {
        let singles = operands.map(|bits| self.as_float(bits));
        let is_vector = self.type_of(operands[0]).is_vector();
        let promote = |it: &mut Self, float| {
            if is_vector { it.b.ins().fvpromote_low(float) } else { it.b.ins().fpromote(F64, float) }
        };
        let (mut results, mut lowerings) = (Vec::new(), Vec::new());
        for is_upper in [false, true].into_iter().take(1 + usize::from(is_vector)) {
            let [a, b, c] = singles.map(|mut float| {
                if is_upper {
                    let upper = self.pick([float; 2], [2, 3, 2, 3]);
                    float = self.cast(F32X4, upper);
                }
                promote(self, float)
            });
            // Negated, a sum of zero gets the sign that rounding down gives it.
            let product = self.b.ins().fmul(a, b);
            let negated = self.b.ins().fneg(product);
            let negated = self.b.ins().fsub(negated, c);
            let sum = self.b.ins().fneg(negated);
            let taken = self.b.ins().fsub(sum, product);
            let (left, lost) = (self.b.ins().fsub(sum, taken), self.b.ins().fsub(c, taken));
            let left = self.b.ins().fsub(product, left);
            let error = self.b.ins().fadd(left, lost);
            let nearest = if is_vector { self.b.ins().fvdemote(sum) } else { self.b.ins().fdemote(types::F32, sum) };
            let excess = promote(self, nearest);
            let excess = self.b.ins().fsub(excess, sum);
            let is_above = self.b.ins().fcmp(FloatCC::GreaterThan, excess, error);
            lowerings.push(self.as_mask(is_above, sum));
            results.push(self.as_bits(nearest));
        }
        let nearest = match results[..] {
            [lower, upper] => self.pick([lower, upper], [0, 1, 4, 5]),
            _ => results[0],
        };
        // The next single down has bits one less if it is positive, and one more if not.
        let (is_above, is_negative, one) =
            (self.narrow(&lowerings)[0], self.b.ins().sshr_imm_u(nearest, 31), self.like(nearest, 1));
        let direction = self.b.ins().bor(is_negative, one);
        let step = self.b.ins().band(direction, is_above);
        self.b.ins().isub(nearest, step)
    }

    /// Between singles and either kind of half, to the nearest.
    pub(super) fn convert_half(&mut self, opcode: &Opcode, [of, to]: [Type; 2], value: &[Value]) -> Option<Vec<Value>> {
        let half = if of == F32 { to } else { of };
        let is_plain = opcode.name == "cvt" && opcode.is_spent() && [of, to].contains(&F32) && half.bits == 16;
        let convert: fn(&mut Self, [Value; 1]) -> Value = match (half.kind, to == F32) {
            _ if !is_plain => return None,
            (Kind::Float, true) => |it, [half]| it.widen_half(half),
            (Kind::Float, false) => |it, [single]| it.narrow_to_half(single),
            (Kind::Brain, true) => |it, [brain]| it.b.ins().ishl_imm_u(brain, 16),
            (Kind::Brain, false) => |it, [single]| {
                let rounded = it.drop_bits(single, 16);
                let nan = it.like(single, 0x7fff);
                it.choose((single, FloatCC::Unordered, 0.0), nan, rounded)
            },
            _ => return None,
        };
        Some(self.map([value], convert))
    }

    /// Shifts right, with ties to even.
    fn drop_bits(&mut self, bits: Value, count: i64) -> Value {
        let kept = self.b.ins().ushr_imm_u(bits, count);
        let (odd, nearly_half) = (self.and(kept, 1), self.offset(bits, (1 << (count - 1)) - 1));
        let rounded = self.b.ins().iadd(nearly_half, odd);
        self.b.ins().ushr_imm_u(rounded, count)
    }

    fn widen_half(&mut self, half: Value) -> Value {
        let (magnitude, sign) = (self.and(half, 0x7fff), self.b.ins().ishl_imm_u(half, 16));
        let shifted = self.b.ins().ishl_imm_u(magnitude, 13);
        let (normal, infinite) = (self.offset(shifted, 112 << 23), self.offset(shifted, 224 << 23));
        // A subnormal is given a leading one, which is then taken away.
        let raised = self.offset(shifted, 113 << 23);
        let subnormal = self.sum(raised, -(2f32.powi(-14)));
        let result = self.choose((normal, FloatCC::LessThan, 2f32.powi(-14)), subnormal, normal);
        let (result, sign) =
            (self.choose((normal, FloatCC::GreaterThanOrEqual, 65536.0), infinite, result), self.and(sign, SIGN));
        self.b.ins().bor(result, sign)
    }

    fn narrow_to_half(&mut self, single: Value) -> Value {
        let (magnitude, sign) = (self.and(single, SIGN - 1), self.b.ins().ushr_imm_u(single, 16));
        let lowered = self.offset(magnitude, -(112 << 23));
        let (normal, infinity) = (self.drop_bits(lowered, 13), self.like(single, 0x7c00));
        let normal = self.b.ins().smin(normal, infinity);
        // A half's subnormal steps are those of the singles from 0.5 up.
        let raised = self.sum(magnitude, 0.5);
        let subnormal = self.offset(raised, -(0.5f32.to_bits() as i32));
        let (result, sign) =
            (self.choose((magnitude, FloatCC::LessThan, 2f32.powi(-14)), subnormal, normal), self.and(sign, 0x8000));
        let (result, nan) = (self.b.ins().bor(result, sign), self.like(single, 0x7fff));
        self.choose((single, FloatCC::Unordered, 0.0), nan, result)
    }
}

fn factorial(count: i32) -> f64 {
    (1..=count).map(f64::from).product()
}
