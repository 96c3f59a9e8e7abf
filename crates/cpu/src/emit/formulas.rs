//! Vector formulas for instructions that graphics kernels use heavily and that the processor lacks: `sin`, `cos`,
//! `ex2`, `lg2`, `fma.rm`, and conversions and arithmetic of 16-bit floats.
//!
//! Every `Value` here is an integer or the bits of a *single*, which is an `f32`.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI};

use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F32X4, F64};
use cranelift_codegen::ir::{InstBuilder, Value, types};

use super::Emitter;
use crate::ir::{F16, F32, Modifier, Op, Opcode, Type, TypeKind};

/// 1.5 × 2²³. Adding this to a small single rounds it to an integer, which is then in the low bits of the sum.
const ROUNDER: f32 = 12_582_912.0;

const SIGN: u64 = 0x8000_0000;

impl Emitter<'_, '_> {
    fn add(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|bits| self.as_float(bits));
        let sum = self.builder.ins().fadd(a, b);
        self.as_bits(sum)
    }

    pub(super) fn subtract(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|bits| self.as_float(bits));
        let difference = self.builder.ins().fsub(a, b);
        self.as_bits(difference)
    }

    /// `a + b`, where `b` is a constant.
    fn sum(&mut self, a: Value, b: f32) -> Value {
        let b = self.float_constant(a, b);
        self.add(a, b)
    }

    pub(super) fn multiply_add(&mut self, a: Value, b: Value, c: Value) -> Value {
        let [a, b, c] = [a, b, c].map(|bits| self.as_float(bits));
        let product = self.builder.ins().fmul(a, b);
        let sum = if self.features.fma { self.builder.ins().fma(a, b, c) } else { self.builder.ins().fadd(product, c) };
        self.as_bits(sum)
    }

    /// `a * b + c`, where `b` is a constant.
    fn scale_add(&mut self, a: Value, b: f32, c: Value) -> Value {
        let b = self.float_constant(a, b);
        self.multiply_add(a, b, c)
    }

    /// `a * b`. Unlike a multiply-add of zero, this keeps the sign of a zero.
    pub(super) fn multiply(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|bits| self.as_float(bits));
        let product = self.builder.ins().fmul(a, b);
        self.as_bits(product)
    }

    /// `a * b`, where `b` is a constant.
    pub(super) fn scale(&mut self, a: Value, b: f32) -> Value {
        let b = self.float_constant(a, b);
        self.multiply(a, b)
    }

    pub(super) fn quotient(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|bits| self.as_float(bits));
        let quotient = self.builder.ins().fdiv(a, b);
        self.as_bits(quotient)
    }

    /// Rounds a single whose magnitude is under 2²² to the nearest integer, and returns that as an integer and as a
    /// single.
    pub(super) fn nearest(&mut self, x: Value) -> (Value, Value) {
        let rounded = self.sum(x, ROUNDER);
        (self.add_integer(rounded, -(ROUNDER.to_bits() as i32)), self.sum(rounded, -ROUNDER))
    }

    /// Evaluates a polynomial in `x`. `coefficient` maps each power to its coefficient.
    fn polynomial(&mut self, x: Value, degree: i32, coefficient: impl Fn(i32) -> f64) -> Value {
        let highest = self.float_constant(x, coefficient(degree) as f32);
        (0..degree).rev().fold(highest, |sum, power| {
            let next = self.float_constant(x, coefficient(power) as f32);
            self.multiply_add(sum, x, next)
        })
    }

    pub(super) fn and_bits(&mut self, a: Value, bits: u64) -> Value {
        let bits = self.constant_like(a, bits);
        self.builder.ins().band(a, bits)
    }

    pub(super) fn add_integer(&mut self, a: Value, amount: i32) -> Value {
        let amount = self.constant_like(a, amount as u64);
        self.builder.ins().iadd(a, amount)
    }

    /// Selects `then` in the lanes where `x` compares with `bound` as `condition` says, and `otherwise` in the rest.
    fn select_if(&mut self, (x, condition, bound): (Value, FloatCC, f32), then: Value, otherwise: Value) -> Value {
        let bound = self.float_constant(x, bound);
        let holds = self.compare_floats(condition, x, bound);
        self.builder.ins().bitselect(holds, then, otherwise)
    }

    /// Limits `x` to the range from `-bound` to `bound`, and keeps a NaN.
    pub(super) fn clamp_magnitude(&mut self, x: Value, bound: f32) -> Value {
        let [least, greatest] = [-bound, bound].map(|bound| self.float_constant(x, bound));
        let [x, least, greatest] = [x, least, greatest].map(|bits| self.as_float(bits));
        let x = self.select_if_less([greatest, x], [greatest, x]);
        let x = self.select_if_less([x, least], [least, x]);
        self.as_bits(x)
    }

    /// `if a < b { yes } else { no }` on values of floating-point types. If the choices are `a` and `b` themselves, x86
    /// needs one instruction for this form.
    fn select_if_less(&mut self, [a, b]: [Value; 2], [yes, no]: [Value; 2]) -> Value {
        let is_less = self.builder.ins().fcmp(FloatCC::LessThan, a, b);
        if !self.type_of(a).is_vector() {
            return self.builder.ins().select(is_less, yes, no);
        }
        let is_less = self.cast(self.type_of(a), is_less);
        self.builder.ins().bitselect(is_less, yes, no)
    }

    /// Emits `ex2`, `lg2`, `sin` or `cos`. Each is a Taylor series on a short interval, and is more precise than PTX
    /// requires.
    pub(super) fn approximate(&mut self, name: Op, x: Value) -> Value {
        match name {
            Op::Ex2 => self.power_of_two(x),
            Op::Lg2 => self.logarithm(x),
            _ => self.sine(x, name == Op::Cos),
        }
    }

    fn sine(&mut self, x: Value, is_cosine: bool) -> Value {
        // Split x into a whole number of half turns (minus a quarter turn for a cosine) and a rest of at most a quarter
        // turn.
        let quarter = self.float_constant(x, if is_cosine { 0.5 } else { 0.0 });
        let turns = self.scale_add(x, FRAC_1_PI as f32, quarter);
        let rounded = self.sum(turns, ROUNDER);
        let whole = self.sum(rounded, -ROUNDER);
        let whole = if is_cosine { self.sum(whole, -0.5) } else { whole };
        let rest = self.scale_add(whole, -PI as f32, x);
        let rest = self.scale_add(whole, (f64::from(PI as f32) - PI) as f32, rest);
        // The reduction loses all precision for a huge angle. Clamping keeps the result between -1 and 1 even then.
        let rest = self.clamp_magnitude(rest, 2.0);
        let square = self.multiply(rest, rest);
        let series = self.polynomial(square, 5, |power| (-1f64).powi(power) / factorial(2 * power + 1));
        let sine = self.multiply(series, rest);
        let sign = self.builder.ins().ishl_imm_u(rounded, 31);
        self.builder.ins().bxor(sine, sign)
    }

    fn power_of_two(&mut self, x: Value) -> Value {
        let x = self.clamp_magnitude(x, 160.0);
        let (whole, rounded) = self.nearest(x);
        let rest = self.subtract(x, rounded);
        let series = self.polynomial(rest, 7, |power| LN_2.powi(power) / factorial(power));
        // The power is applied in two halves, as the whole of it may not be a normal single.
        let first = self.builder.ins().sshr_imm_u(whole, 1);
        [first, self.builder.ins().isub(whole, first)].into_iter().fold(series, |result, half| {
            let exponent = self.add_integer(half, 127);
            let factor = self.builder.ins().ishl_imm_u(exponent, 23);
            self.multiply(result, factor)
        })
    }

    fn logarithm(&mut self, x: Value) -> Value {
        let is_subnormal = (x, FloatCC::LessThan, f32::MIN_POSITIVE);
        let zero = self.constant_like(x, 0);
        let scaled = self.scale(x, 2f32.powi(24));
        let correction = self.constant_like(x, 24);
        let normal = self.select_if(is_subnormal, scaled, x);
        let correction = self.select_if(is_subnormal, correction, zero);
        // Split x into a power of two and a rest between √½ and √2.
        let root = std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32;
        let shifted = self.add_integer(normal, -root);
        let exponent = self.builder.ins().sshr_imm_u(shifted, 23);
        let rest = self.and_bits(shifted, 0x7f_ffff);
        let exponent = self.builder.ins().isub(exponent, correction);
        let rest = self.add_integer(rest, root);
        let exponent = self.add_integer(exponent, ROUNDER.to_bits() as i32);
        let exponent = self.sum(exponent, -ROUNDER);
        let [below, above] = [-1.0, 1.0].map(|one| self.sum(rest, one));
        let ratio = self.quotient(below, above);
        let square = self.multiply(ratio, ratio);
        let series = self.polynomial(square, 4, |power| 2.0 * LOG2_E / f64::from(2 * power + 1));
        let result = self.multiply_add(series, ratio, exponent);
        let special = [
            (FloatCC::Equal, f32::INFINITY, f32::INFINITY),
            (FloatCC::Equal, 0.0, f32::NEG_INFINITY),
            (FloatCC::UnorderedOrLessThan, 0.0, f32::NAN),
        ];
        special.into_iter().fold(result, |result, (condition, bound, then)| {
            let then = self.float_constant(x, then);
            self.select_if((x, condition, bound), then, result)
        })
    }

    /// Emits `fma.rm.f32`, which every `expf` uses. The product is exact in doubles, and so is the rounding error of
    /// the sum.
    pub(super) fn multiply_add_down(&mut self, operands: [Value; 3]) -> Value {
        let singles = operands.map(|bits| self.as_float(bits));
        let is_vector = self.type_of(operands[0]).is_vector();
        let promote = |this: &mut Self, float| {
            if is_vector { this.builder.ins().fvpromote_low(float) } else { this.builder.ins().fpromote(F64, float) }
        };
        let mut results = Vec::new();
        let mut lowerings = Vec::new();
        for is_upper in [false, true].into_iter().take(1 + usize::from(is_vector)) {
            let [a, b, c] = singles.map(|mut float| {
                if is_upper {
                    let upper = self.shuffle_words([float; 2], [2, 3, 2, 3]);
                    float = self.cast(F32X4, upper);
                }
                promote(self, float)
            });
            // Computing the negated sum gives an exact zero the sign that rounding down requires.
            let product = self.builder.ins().fmul(a, b);
            let negated = self.builder.ins().fneg(product);
            let negated = self.builder.ins().fsub(negated, c);
            let sum = self.builder.ins().fneg(negated);
            let taken = self.builder.ins().fsub(sum, product);
            let left = self.builder.ins().fsub(sum, taken);
            let lost = self.builder.ins().fsub(c, taken);
            let left = self.builder.ins().fsub(product, left);
            let error = self.builder.ins().fadd(left, lost);
            let nearest =
                if is_vector { self.builder.ins().fvdemote(sum) } else { self.builder.ins().fdemote(types::F32, sum) };
            let excess = promote(self, nearest);
            let excess = self.builder.ins().fsub(excess, sum);
            let is_above = self.builder.ins().fcmp(FloatCC::GreaterThan, excess, error);
            lowerings.push(self.as_mask(is_above, sum));
            results.push(self.as_bits(nearest));
        }
        let nearest = match results[..] {
            [lower, upper] => self.shuffle_words([lower, upper], [0, 1, 4, 5]),
            _ => results[0],
        };
        // Where rounding to nearest went up, step to the next single down: the bits minus 1 if positive, or plus 1 if
        // negative.
        let is_above = self.narrow(&lowerings)[0];
        let is_negative = self.builder.ins().sshr_imm_u(nearest, 31);
        let one = self.constant_like(nearest, 1);
        let direction = self.builder.ins().bor(is_negative, one);
        let step = self.builder.ins().band(direction, is_above);
        self.builder.ins().isub(nearest, step)
    }

    /// Emits a `cvt` between `f32` and either `f16` or `bf16` that rounds to nearest. Returns `None` for any other
    /// instruction.
    pub(super) fn convert_half(&mut self, opcode: &Opcode, [ty, to]: [Type; 2], value: &[Value]) -> Option<Vec<Value>> {
        let half = if ty == F32 { to } else { ty };
        let is_plain =
            opcode.name == Op::Cvt && opcode.has_no_modifiers() && [ty, to].contains(&F32) && half.bits == 16;
        let convert: fn(&mut Self, [Value; 1]) -> Value = match (half.kind, to == F32) {
            _ if !is_plain => return None,
            (TypeKind::Float, true) => |this, [half]| this.widen_half(half),
            (TypeKind::Float, false) => |this, [single]| this.narrow_to_half(single),
            (TypeKind::BFloat, true) => |this, [half]| this.builder.ins().ishl_imm_u(half, 16),
            (TypeKind::BFloat, false) => |this, [single]| {
                let rounded = this.shift_right_rounded(single, 16);
                let nan = this.constant_like(single, 0x7fff);
                this.select_if((single, FloatCC::Unordered, 0.0), nan, rounded)
            },
            _ => return None,
        };
        Some(self.map([value], convert))
    }

    /// Emits a plain `add`, `sub`, `mul` or `fma` of `f16` or `f16x2`. Returns `None` for any other instruction.
    pub(super) fn half_arithmetic(&mut self, opcode: &Opcode, values: &[&[Value]]) -> Option<Vec<Value>> {
        let [ty] = opcode.types[..] else { return None };
        let is_plain = matches!(opcode.modifiers(), [] | [Modifier::Rn]);
        if !is_plain || ty.half() != F16 {
            return None;
        }
        // A single has over twice the digits of a half, so rounding a sum or a product twice does no harm.
        let formula: fn(&mut Self, &[Value]) -> Value = match opcode.name {
            Op::Add => |this, singles| this.add(singles[0], singles[1]),
            Op::Sub => |this, singles| this.subtract(singles[0], singles[1]),
            Op::Mul => |this, singles| this.multiply(singles[0], singles[1]),
            Op::Fma => |this, singles| {
                let product = this.multiply(singles[0], singles[1]);
                this.add_to_odd(product, singles[2])
            },
            _ => return None,
        };
        let half = |this: &mut Self, part: usize, shift: i64| {
            let singles = Vec::from_iter(values.iter().map(|parts| {
                let bits = if shift == 0 { parts[part] } else { this.builder.ins().ushr_imm_u(parts[part], shift) };
                this.widen_half(bits)
            }));
            let result = formula(this, &singles);
            this.narrow_to_half(result)
        };
        let whole = |part| {
            let lower = half(self, part, 0);
            if !ty.is_pair {
                return lower;
            }
            let upper = half(self, part, 16);
            let upper = self.builder.ins().ishl_imm_u(upper, 16);
            self.builder.ins().bor(lower, upper)
        };
        Some((0..values[0].len()).map(whole).collect())
    }

    /// `a + b`, rounded to the neighbour whose last bit is set if it is not exact. Rounding that to a half gives the
    /// same result as rounding the exact sum.
    fn add_to_odd(&mut self, a: Value, b: Value) -> Value {
        let sum = self.add(a, b);
        let taken = self.subtract(sum, a);
        let kept = self.subtract(sum, taken);
        let lost_of_a = self.subtract(a, kept);
        let lost_of_b = self.subtract(b, taken);
        let error = self.add(lost_of_a, lost_of_b);
        // Step towards zero if the sum was rounded away from it. The error of an infinite sum is a NaN.
        let signs = self.builder.ins().bxor(sum, error);
        let step = self.builder.ins().sshr_imm_u(signs, 31);
        let truncated = self.builder.ins().iadd(sum, step);
        let one = self.constant_like(sum, 1);
        let odd = self.builder.ins().bor(truncated, one);
        let size = self.and_bits(error, SIGN - 1);
        self.select_if((size, FloatCC::GreaterThan, 0.0), odd, sum)
    }

    /// Shifts right, rounding to nearest with ties to even.
    fn shift_right_rounded(&mut self, bits: Value, count: i64) -> Value {
        let kept = self.builder.ins().ushr_imm_u(bits, count);
        let odd = self.and_bits(kept, 1);
        let nearly_half = self.add_integer(bits, (1 << (count - 1)) - 1);
        let rounded = self.builder.ins().iadd(nearly_half, odd);
        self.builder.ins().ushr_imm_u(rounded, count)
    }

    pub(super) fn widen_half(&mut self, half: Value) -> Value {
        let magnitude = self.and_bits(half, 0x7fff);
        let sign = self.builder.ins().ishl_imm_u(half, 16);
        let shifted = self.builder.ins().ishl_imm_u(magnitude, 13);
        let normal = self.add_integer(shifted, 112 << 23);
        let infinite = self.add_integer(shifted, 224 << 23);
        // A subnormal half is converted as if it had an implicit leading one, which is then subtracted.
        let raised = self.add_integer(shifted, 113 << 23);
        let subnormal = self.sum(raised, -(2f32.powi(-14)));
        let result = self.select_if((normal, FloatCC::LessThan, 2f32.powi(-14)), subnormal, normal);
        let result = self.select_if((normal, FloatCC::GreaterThanOrEqual, 65536.0), infinite, result);
        let sign = self.and_bits(sign, SIGN);
        self.builder.ins().bor(result, sign)
    }

    pub(super) fn narrow_to_half(&mut self, single: Value) -> Value {
        let magnitude = self.and_bits(single, SIGN - 1);
        let sign = self.builder.ins().ushr_imm_u(single, 16);
        let lowered = self.add_integer(magnitude, -(112 << 23));
        let normal = self.shift_right_rounded(lowered, 13);
        let infinity = self.constant_like(single, 0x7c00);
        let normal = self.builder.ins().smin(normal, infinity);
        // Singles just above 0.5 have the same spacing as subnormal halves, so adding 0.5 does the rounding.
        let raised = self.sum(magnitude, 0.5);
        let subnormal = self.add_integer(raised, -(0.5f32.to_bits() as i32));
        let result = self.select_if((magnitude, FloatCC::LessThan, 2f32.powi(-14)), subnormal, normal);
        let sign = self.and_bits(sign, 0x8000);
        let result = self.builder.ins().bor(result, sign);
        let nan = self.constant_like(single, 0x7fff);
        self.select_if((single, FloatCC::Unordered, 0.0), nan, result)
    }
}

fn factorial(count: i32) -> f64 {
    (1..=count).map(f64::from).product()
}
