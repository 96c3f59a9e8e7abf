//! Emits the common instructions on `f32` and `f64`. The results must match those of [`math`](crate::math).
//!
//! Registers hold floats as their bits, so the methods here take and return bits unless they say otherwise.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, Value, types};

use super::Emitter;
use crate::ir::{F32, F64, Modifier, Op, Opcode, Operation, Type};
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
        Some(match (ty.is_float(), to.is_float()) {
            _ if ty == to => value,
            (true, true) => self.scalarize([&value], |this, [bits]| {
                let float = this.as_float(bits);
                let float = if to == F32 {
                    this.builder.ins().fdemote(types::F32, float)
                } else {
                    this.builder.ins().fpromote(types::F64, float)
                };
                this.as_bits(float)
            }),
            (false, _) if ty.is_wide() || to.is_wide() => self.scalarize([&value], of_integer),
            (false, _) => self.map([&value], of_integer),
            _ if ty.is_wide() || to.bits != 32 => return None,
            _ => self.map([&value], |this, [bits]| {
                let integer = this.type_of(bits);
                let float = this.as_float(bits);
                if to.is_signed() {
                    this.builder.ins().fcvt_to_sint_sat(integer, float)
                } else {
                    this.builder.ins().fcvt_to_uint_sat(integer, float)
                }
            }),
        })
    }
}
