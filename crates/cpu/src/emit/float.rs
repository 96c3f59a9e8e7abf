//! Emits the common instructions on `f32` and `f64`. The results must match those of [`math`](crate::math).
//!
//! Registers hold floats as their bits, so the methods here take and return bits unless they say otherwise.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, Value, types};

use super::Emitter;
use crate::ir::{F32, F64, Modifier, Op, Opcode, Operation, S32, Type, U32};
use crate::math::{FloatFormat, Rounding};

const CONDITIONS: [(Modifier, FloatCC); 14] = [
    (Modifier::Eq, FloatCC::Equal),
    (Modifier::Neu, FloatCC::NotEqual),
    (Modifier::Lt, FloatCC::LessThan),
    (Modifier::Le, FloatCC::LessThanOrEqual),
    (Modifier::Gt, FloatCC::GreaterThan),
    (Modifier::Ge, FloatCC::GreaterThanOrEqual),
    (Modifier::Ltu, FloatCC::UnorderedOrLessThan),
    (Modifier::Leu, FloatCC::UnorderedOrLessThanOrEqual),
    (Modifier::Gtu, FloatCC::UnorderedOrGreaterThan),
    (Modifier::Geu, FloatCC::UnorderedOrGreaterThanOrEqual),
    (Modifier::Num, FloatCC::Ordered),
    (Modifier::Nan, FloatCC::Unordered),
    (Modifier::Ne, FloatCC::OrderedNotEqual),
    (Modifier::Equ, FloatCC::UnorderedOrEqual),
];

fn float_type(integer: ir::Type) -> ir::Type {
    let lane = if integer.lane_bits() == 64 { types::F64 } else { types::F32 };
    lane.by(integer.lane_count()).expect("the float vector has the same size as the integer one")
}

impl Emitter<'_, '_> {
    pub(super) fn as_float(&mut self, bits: Value) -> Value {
        self.cast(float_type(self.type_of(bits)), bits)
    }

    pub(super) fn as_bits(&mut self, float: Value) -> Value {
        self.cast(self.type_of(float).as_int(), float)
    }

    /// A floating-point constant with the same size and lanes as `like`.
    pub(super) fn float_constant(&mut self, like: Value, value: f32) -> Value {
        let bits = if self.is_wide_value(like) { f64::from(value).to_bits() } else { value.to_bits().into() };
        self.constant_like(like, bits)
    }

    /// Compares two floats, and returns all ones or zero.
    pub(super) fn compare_floats(&mut self, condition: FloatCC, a: Value, b: Value) -> Value {
        let a = self.as_float(a);
        let b = self.as_float(b);
        let result = self.builder.ins().fcmp(condition, a, b);
        self.as_mask(result, a)
    }

    /// Flushes a subnormal `f32` to zero, keeping its sign.
    fn flush(&mut self, bits: Value) -> Value {
        self.flush_if(bits, bits, 0x7f80_0000)
    }

    /// Flushes an `f32` to zero if `test` has none of the bits of `exponent`.
    fn flush_if(&mut self, bits: Value, test: Value, exponent: u64) -> Value {
        let exponent = self.constant_like(bits, exponent);
        let zero = self.constant_like(bits, 0);
        let magnitude = self.constant_like(bits, 0x7fff_ffff);
        let exponent = self.builder.ins().band(test, exponent);
        let is_tiny = self.builder.ins().icmp(IntCC::Equal, exponent, zero);
        let is_tiny = self.as_mask(is_tiny, bits);
        let lost = self.builder.ins().band(is_tiny, magnitude);
        self.builder.ins().band_not(bits, lost)
    }

    /// Applies `.sat`: clamps to the range from 0 to 1, and turns a NaN into 0.
    fn saturate(&mut self, bits: Value) -> Value {
        let zero = self.constant_like(bits, 0);
        let one = self.float_constant(bits, 1.0);
        let is_positive = self.compare_floats(FloatCC::GreaterThan, bits, zero);
        let positive = self.builder.ins().band(bits, is_positive);
        self.builder.ins().smin(positive, one)
    }

    fn min_or_max(&mut self, is_min: bool, a: Value, b: Value) -> Value {
        let wins = self.compare_floats(if is_min { FloatCC::LessThan } else { FloatCC::GreaterThan }, a, b);
        let other_is_nan = self.compare_floats(FloatCC::Unordered, b, b);
        let ties = self.compare_floats(FloatCC::Equal, a, b);
        let wins = self.builder.ins().bor(wins, other_is_nan);
        let winner = self.builder.ins().bitselect(wins, a, b);
        // Zeros of opposite signs compare equal, so their sign bits decide.
        let tied = if is_min { self.builder.ins().bor(a, b) } else { self.builder.ins().band(a, b) };
        self.builder.ins().bitselect(ties, tied, winner)
    }

    /// Does what [`map`](Self::map) does, but `each` takes and returns values of floating-point types.
    fn on_floats<const N: usize>(
        &mut self,
        values: [&[Value]; N],
        each: impl Fn(&mut Self, [Value; N]) -> Value,
    ) -> Vec<Value> {
        self.map(values, |this, bits| {
            let floats = bits.map(|bits| this.as_float(bits));
            let result = each(this, floats);
            this.as_bits(result)
        })
    }

    /// Emits `mul`, `fma` or `div`. With `.ftz`, a result that only rounding made normal must be flushed too. To find
    /// those, the operation is repeated with its first and last operands doubled, which doubles its exact result.
    fn with_exact_flush(
        &mut self,
        values: [&[Value]; 3],
        flushes: bool,
        each: impl Fn(&mut Self, [Value; 3]) -> Value,
    ) -> Vec<Value> {
        let result = self.on_floats(values, &each);
        if !flushes {
            return result;
        }
        let twice = self.on_floats(values, |this, [a, b, c]| {
            let [a, c] = [a, c].map(|float| this.builder.ins().fadd(float, float));
            each(this, [a, b, c])
        });
        self.map([&result, &twice], |this, [result, twice]| this.flush_if(result, twice, 0x7f00_0000))
    }

    fn reciprocal(&mut self, float: Value) -> Value {
        let bits = self.as_bits(float);
        let one = self.float_constant(bits, 1.0);
        let one = self.as_float(one);
        self.builder.ins().fdiv(one, float)
    }

    /// Emits a floating-point instruction, or returns `None` if it needs a runtime call.
    pub(super) fn float(&mut self, operation: &Operation, values: &[&[Value]]) -> Option<Vec<Value>> {
        let opcode = &mut operation.opcode.clone();
        let ty = operation.inputs[0];
        let to = operation.output;
        let flushes = opcode.take(Modifier::Ftz);
        let saturates = opcode.take(Modifier::Sat);
        let is_approximate = opcode.take(Modifier::Approx);
        // The processor rounds to nearest, and its division is at least as precise as `.full` asks.
        opcode.take(Modifier::Rn);
        opcode.take(Modifier::Full);
        if let Some(converted) = self.convert_half(opcode, [ty, to], values[0]).filter(|_| !flushes && !saturates) {
            return Some(converted);
        }
        if opcode.types.iter().any(|&ty| ty.is_float() && ty != F32 && (ty != F64 || flushes)) {
            return None;
        }
        let flush = |this: &mut Self, ty, parts: &[Value]| {
            this.map([parts], |this, [bits]| if flushes && ty == F32 { this.flush(bits) } else { bits })
        };
        let values = Vec::from_iter(values.iter().map(|parts| flush(self, ty, parts)));
        let a = &*values[0];
        let b = &*values[values.len().min(2) - 1];
        let sign = FloatFormat::of(ty).sign();
        let rounds_down = opcode.name == Op::Fma && ty == F32 && !flushes && opcode.take(Modifier::Rm);
        let result = match opcode.name {
            Op::Add => self.on_floats([a, b], |this, [a, b]| this.builder.ins().fadd(a, b)),
            Op::Sub => self.on_floats([a, b], |this, [a, b]| this.builder.ins().fsub(a, b)),
            Op::Mul => self.with_exact_flush([a, b, b], flushes, |this, [a, b, _]| this.builder.ins().fmul(a, b)),
            Op::Fma if rounds_down => self.map([a, b, &values[2]], Self::multiply_add_down),
            Op::Fma | Op::Mad if self.features.fma => {
                self.with_exact_flush([a, b, &values[2]], flushes, |this, [a, b, c]| this.builder.ins().fma(a, b, c))
            }
            Op::Div if is_approximate => self.map([a, b], |this, [a, b]| {
                let magnitude = this.constant_like(b, sign - 1);
                let largest = this.float_constant(b, 2f32.powi(126));
                let infinity = this.float_constant(b, f32::INFINITY);
                let size = this.builder.ins().band(b, magnitude);
                let is_large = this.compare_floats(FloatCC::GreaterThan, size, largest);
                let size = this.builder.ins().bitselect(is_large, infinity, size);
                let b = this.builder.ins().bitselect(magnitude, size, b);
                this.on_floats([&[a], &[b]], |this, [a, b]| this.builder.ins().fdiv(a, b))[0]
            }),
            Op::Div => self.with_exact_flush([a, b, b], flushes, |this, [a, b, _]| this.builder.ins().fdiv(a, b)),
            Op::Sin | Op::Cos | Op::Ex2 | Op::Lg2 if ty == F32 => {
                self.map([a], |this, [a]| this.approximate(opcode.name, a))
            }
            Op::Rcp => self.on_floats([a], |this, [a]| this.reciprocal(a)),
            Op::Sqrt => self.on_floats([a], |this, [a]| this.builder.ins().sqrt(a)),
            Op::Rsqrt => self.on_floats([a], |this, [a]| {
                let root = this.builder.ins().sqrt(a);
                this.reciprocal(root)
            }),
            Op::Abs => self.on_floats([a], |this, [a]| this.builder.ins().fabs(a)),
            Op::Neg => self.on_floats([a], |this, [a]| this.builder.ins().fneg(a)),
            Op::Copysign => self.map([a, b], |this, [a, b]| {
                let sign = this.constant_like(a, sign);
                this.builder.ins().bitselect(sign, a, b)
            }),
            Op::Min | Op::Max => self.map([a, b], |this, [a, b]| this.min_or_max(opcode.name == Op::Min, a, b)),
            Op::Setp => {
                let condition = opcode.choose(&CONDITIONS)?;
                let holds = self.map([a, b], |this, [a, b]| this.compare_floats_any(condition, a, b));
                if ty.is_wide() { self.narrow(&holds) } else { holds }
            }
            Op::Cvt => self.convert(opcode, [ty, to], a)?,
            _ => return None,
        };
        let result =
            self.map([&result], |this, [bits]| if saturates && to.is_float() { this.saturate(bits) } else { bits });
        if !opcode.has_no_modifiers() {
            return None;
        }
        Some(flush(self, to, &result))
    }

    /// Compares two floats with any condition, including the two that Cranelift does not implement.
    fn compare_floats_any(&mut self, condition: FloatCC, a: Value, b: Value) -> Value {
        let [first, second] = match condition {
            FloatCC::OrderedNotEqual => [FloatCC::LessThan, FloatCC::GreaterThan],
            FloatCC::UnorderedOrEqual => [FloatCC::Unordered, FloatCC::Equal],
            _ => return self.compare_floats(condition, a, b),
        };
        let first = self.compare_floats(first, a, b);
        let second = self.compare_floats(second, a, b);
        self.builder.ins().bor(first, second)
    }

    /// Converts singles to doubles or doubles to singles, rounding to nearest.
    fn change_precision(&mut self, to: Type, parts: &[Value]) -> Vec<Value> {
        let floats = self.map([parts], |this, [bits]| this.as_float(bits));
        let mut converted = Vec::new();
        match (self.type_of(floats[0]).is_vector(), to == F32) {
            (false, true) => converted.push(self.builder.ins().fdemote(types::F32, floats[0])),
            (false, false) => converted.push(self.builder.ins().fpromote(types::F64, floats[0])),
            (true, true) => {
                for pair in floats.chunks(2) {
                    let halves = [pair[0], pair[1]].map(|doubles| self.builder.ins().fvdemote(doubles));
                    converted.push(self.shuffle_words(halves, [0, 1, 4, 5]));
                }
            }
            (true, false) => {
                for lower in floats {
                    let upper = self.shuffle_words([lower; 2], [2, 3, 2, 3]);
                    let upper = self.as_float(upper);
                    converted.extend([lower, upper].map(|singles| self.builder.ins().fvpromote_low(singles)));
                }
            }
        }
        self.map([&converted], |this, [float]| this.as_bits(float))
    }

    /// Emits a `cvt` from `ty` to `to`, or returns `None` if it needs a runtime call.
    fn convert(&mut self, opcode: &mut Opcode, [ty, to]: [Type; 2], value: &[Value]) -> Option<Vec<Value>> {
        let value = match Rounding::take_integral(opcode) {
            Some(Rounding::Zero) if to.is_integer() => value.into(),
            Some(rounding) if self.features.round && ty.is_float() => {
                self.on_floats([value], |this, [float]| match rounding {
                    Rounding::Zero => this.builder.ins().trunc(float),
                    Rounding::Down => this.builder.ins().floor(float),
                    Rounding::Up => this.builder.ins().ceil(float),
                    _ => this.builder.ins().nearest(float),
                })
            }
            Some(_) => return None,
            None => self.extend(ty, value),
        };
        let of_integer = |this: &mut Self, [integer]: [Value; 1]| {
            let float = if this.type_of(integer).is_vector() {
                types::F32X4
            } else if to == F32 {
                types::F32
            } else {
                types::F64
            };
            let is_signed = ty.is_signed() || ty.bits < 32;
            let float = if is_signed {
                this.builder.ins().fcvt_from_sint(float, integer)
            } else {
                this.builder.ins().fcvt_from_uint(float, integer)
            };
            this.as_bits(float)
        };
        let saturated =
            |this: &mut Self| this.map([&value], |this, [bits]| this.saturated_integer(to, this.type_of(bits), bits));
        let has_slow_vectors = self.features.is_x86 && self.type_of(value[0]).is_vector();
        Some(match (ty.is_float(), to.is_float()) {
            _ if ty == to => value.clone(),
            (true, true) => self.change_precision(to, &value),
            (false, _) if ty.is_wide() || to.is_wide() => self.scalarize([&value], of_integer),
            (false, _) if ty == U32 && has_slow_vectors => {
                let signed = self.map([&value], |this, [integer]| this.single_of(integer));
                self.unless_any_sign(&value, signed, |this| this.map([&value], of_integer))
            }
            (false, _) => self.map([&value], of_integer),
            _ if to.bits < 32 => return None,
            // With 64 bits on either side, a NaN becomes the value that has only the highest bit set.
            _ if ty.is_wide() || to.is_wide() => self.scalarize([&value], |this, [bits]| {
                let integer = this.saturated_integer(to, if to.is_wide() { types::I64 } else { types::I32 }, bits);
                let float = this.as_float(bits);
                let is_nan = this.builder.ins().fcmp(FloatCC::Unordered, float, float);
                let highest = this.constant_like(integer, 1 << (to.bits - 1));
                this.builder.ins().select(is_nan, highest, integer)
            }),
            _ if has_slow_vectors => {
                // Any value that does not fit has become `i32::MIN`.
                let truncated = self.map([&value], |this, [bits]| this.truncate(bits));
                let mut misfits = truncated.clone();
                if to.is_signed() {
                    let least = self.constant(types::I32X4, i32::MIN as u64);
                    misfits = self.map([&truncated], |this, [part]| this.builder.ins().icmp(IntCC::Equal, part, least));
                }
                self.unless_any_sign(&misfits, truncated, saturated)
            }
            _ => saturated(self),
        })
    }

    /// Returns `usual` if no lane of `tests` has its sign bit set, and otherwise what `general` emits.
    fn unless_any_sign(
        &mut self,
        tests: &[Value],
        usual: Vec<Value>,
        general: impl FnOnce(&mut Self) -> Vec<Value>,
    ) -> Vec<Value> {
        let [other, done] = [(); 2].map(|()| self.builder.create_block());
        self.require_clear(tests, 1 << 31, other);
        self.finish_path(&usual, done, other);
        let parts = self.rarely(general);
        self.finish_path(&parts, done, done);
        self.block_parameters(done, &usual)
    }

    /// Converts a vector of signed integers to singles.
    pub(super) fn single_of(&mut self, integer: Value) -> Value {
        let float = self.builder.ins().fcvt_from_sint(types::F32X4, integer);
        self.as_bits(float)
    }

    /// Rounds a vector of singles towards zero, to signed integers. The result is unspecified for one that does not
    /// fit, except that on x86 it is `i32::MIN`.
    pub(super) fn truncate(&mut self, bits: Value) -> Value {
        if !self.features.is_x86 {
            return self.saturated_integer(S32, types::I32X4, bits);
        }
        let float = self.as_float(bits);
        self.builder.ins().x86_cvtt2dq(types::I32X4, float)
    }

    /// Rounds a vector of singles down, to signed integers that they must fit.
    pub(super) fn floor(&mut self, bits: Value) -> Value {
        if self.features.round {
            let whole = self.on_floats([&[bits]], |this, [float]| this.builder.ins().floor(float))[0];
            return self.truncate(whole);
        }
        let integer = self.truncate(bits);
        let single = self.single_of(integer);
        let is_above = self.compare_floats(FloatCC::GreaterThan, single, bits);
        self.builder.ins().iadd(integer, is_above)
    }

    /// Rounds a float towards zero and clamps it to the range of `to`, which Cranelift calls `integer`. A NaN becomes
    /// 0.
    fn saturated_integer(&mut self, to: Type, integer: ir::Type, bits: Value) -> Value {
        let float = self.as_float(bits);
        if to.is_signed() {
            self.builder.ins().fcvt_to_sint_sat(integer, float)
        } else {
            self.builder.ins().fcvt_to_uint_sat(integer, float)
        }
    }
}
