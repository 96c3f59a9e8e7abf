//! Machine code for the common instructions on singles and doubles.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{self, InstBuilder, Value, types};

use super::Emitter;
use crate::math::Operation;
use crate::math::round::{Format, Rounding};
use crate::opcode::{F32, F64, Opcode, Type};

const CONDITIONS: [(&str, FloatCC); 14] = [
    ("eq", FloatCC::Equal),
    ("neu", FloatCC::NotEqual),
    ("lt", FloatCC::LessThan),
    ("le", FloatCC::LessThanOrEqual),
    ("gt", FloatCC::GreaterThan),
    ("ge", FloatCC::GreaterThanOrEqual),
    ("ltu", FloatCC::UnorderedOrLessThan),
    ("leu", FloatCC::UnorderedOrLessThanOrEqual),
    ("gtu", FloatCC::UnorderedOrGreaterThan),
    ("geu", FloatCC::UnorderedOrGreaterThanOrEqual),
    ("num", FloatCC::Ordered),
    ("nan", FloatCC::Unordered),
    ("ne", FloatCC::OrderedNotEqual),
    ("equ", FloatCC::UnorderedOrEqual),
];

fn float_type(integer: ir::Type) -> ir::Type {
    let lane = if integer.lane_bits() == 64 { types::F64 } else { types::F32 };
    lane.by(integer.lane_count()).expect("it is as large as the integers")
}

impl Emitter<'_, '_> {
    pub(super) fn as_float(&mut self, bits: Value) -> Value {
        self.cast(float_type(self.type_of(bits)), bits)
    }

    pub(super) fn as_bits(&mut self, float: Value) -> Value {
        self.cast(self.type_of(float).as_int(), float)
    }

    /// The bits of a number, in the size of `like`.
    pub(super) fn number(&mut self, like: Value, value: f32) -> Value {
        self.like(like, if self.is_wide_value(like) { f64::from(value).to_bits() } else { value.to_bits().into() })
    }

    /// Takes bits.
    pub(super) fn holds(&mut self, condition: FloatCC, a: Value, b: Value) -> Value {
        let (a, b) = (self.as_float(a), self.as_float(b));
        let result = self.b.ins().fcmp(condition, a, b);
        self.as_mask(result, a)
    }

    /// Makes a subnormal single zero.
    fn flush(&mut self, bits: Value) -> Value {
        self.flush_if(bits, bits, 0x7f80_0000)
    }

    /// Makes a single zero if `test` has none of these bits.
    fn flush_if(&mut self, bits: Value, test: Value, exponent: u64) -> Value {
        let (exponent, zero, magnitude) = (self.like(bits, exponent), self.like(bits, 0), self.like(bits, 0x7fff_ffff));
        let exponent = self.b.ins().band(test, exponent);
        let is_tiny = self.b.ins().icmp(IntCC::Equal, exponent, zero);
        let is_tiny = self.as_mask(is_tiny, bits);
        let lost = self.b.ins().band(is_tiny, magnitude);
        self.b.ins().band_not(bits, lost)
    }

    fn saturate(&mut self, bits: Value) -> Value {
        let (zero, one) = (self.like(bits, 0), self.number(bits, 1.0));
        let is_positive = self.holds(FloatCC::GreaterThan, bits, zero);
        let positive = self.b.ins().band(bits, is_positive);
        self.b.ins().smin(positive, one)
    }

    fn extreme(&mut self, is_least: bool, a: Value, b: Value) -> Value {
        let wins = self.holds(if is_least { FloatCC::LessThan } else { FloatCC::GreaterThan }, a, b);
        let (other_is_nan, ties) = (self.holds(FloatCC::Unordered, b, b), self.holds(FloatCC::Equal, a, b));
        let wins = self.b.ins().bor(wins, other_is_nan);
        let winner = self.b.ins().bitselect(wins, a, b);
        // Zeros of both signs tie.
        let tied = if is_least { self.b.ins().bor(a, b) } else { self.b.ins().band(a, b) };
        self.b.ins().bitselect(ties, tied, winner)
    }

    /// `map` for floats.
    fn on_floats<const N: usize>(
        &mut self,
        values: [&[Value]; N],
        each: impl Fn(&mut Self, [Value; N]) -> Value,
    ) -> Vec<Value> {
        self.map(values, |it, bits| {
            let floats = bits.map(|bits| it.as_float(bits));
            let result = each(it, floats);
            it.as_bits(result)
        })
    }

    /// What doubles with its first and last operands. If that is flushed, a result that only rounding made normal is too.
    fn product(
        &mut self,
        values: [&[Value]; 3],
        flushes: bool,
        each: impl Fn(&mut Self, [Value; 3]) -> Value,
    ) -> Vec<Value> {
        let result = self.on_floats(values, &each);
        if !flushes {
            return result;
        }
        let twice = self.on_floats(values, |it, [a, b, c]| {
            let [a, c] = [a, c].map(|float| it.b.ins().fadd(float, float));
            each(it, [a, b, c])
        });
        self.map([&result, &twice], |it, [result, twice]| it.flush_if(result, twice, 0x7f00_0000))
    }

    fn reciprocal(&mut self, float: Value) -> Value {
        let bits = self.as_bits(float);
        let one = self.number(bits, 1.0);
        let one = self.as_float(one);
        self.b.ins().fdiv(one, float)
    }

    pub(super) fn float(&mut self, opcode: &Opcode, operation: &Operation, values: &[&[Value]]) -> Option<Vec<Value>> {
        let (opcode, of, to) = (&mut opcode.clone(), operation.inputs[0], operation.output);
        let (flushes, saturates, is_approximate) = (opcode.take("ftz"), opcode.take("sat"), opcode.take("approx"));
        opcode.ignore(|modifier| matches!(modifier, "rn" | "full"));
        if let Some(converted) = self.convert_half(opcode, [of, to], values[0]).filter(|_| !flushes && !saturates) {
            return Some(converted);
        }
        if opcode.types.iter().any(|&of| of.is_float() && of != F32 && (of != F64 || flushes)) {
            return None;
        }
        let flush = |it: &mut Self, of, parts: &[Value]| {
            it.map([parts], |it, [bits]| if flushes && of == F32 { it.flush(bits) } else { bits })
        };
        let values = Vec::from_iter(values.iter().map(|parts| flush(self, of, parts)));
        let (a, b, sign) = (&*values[0], &*values[values.len().min(2) - 1], Format::of(of).sign());
        let rounds_down = opcode.name == "fma" && of == F32 && !flushes && opcode.take("rm");
        let result = match opcode.name {
            "add" => self.on_floats([a, b], |it, [a, b]| it.b.ins().fadd(a, b)),
            "sub" => self.on_floats([a, b], |it, [a, b]| it.b.ins().fsub(a, b)),
            "mul" => self.product([a, b, b], flushes, |it, [a, b, _]| it.b.ins().fmul(a, b)),
            "fma" if rounds_down => self.map([a, b, &values[2]], Self::multiply_add_down),
            "fma" | "mad" if self.abilities.fuses => {
                self.product([a, b, &values[2]], flushes, |it, [a, b, c]| it.b.ins().fma(a, b, c))
            }
            "div" if is_approximate => self.map([a, b], |it, [a, b]| {
                let (magnitude, largest, infinity) =
                    (it.like(b, sign - 1), it.number(b, 2f32.powi(126)), it.number(b, f32::INFINITY));
                let size = it.b.ins().band(b, magnitude);
                let is_large = it.holds(FloatCC::GreaterThan, size, largest);
                let size = it.b.ins().bitselect(is_large, infinity, size);
                let b = it.b.ins().bitselect(magnitude, size, b);
                it.on_floats([&[a], &[b]], |it, [a, b]| it.b.ins().fdiv(a, b))[0]
            }),
            "div" => self.product([a, b, b], flushes, |it, [a, b, _]| it.b.ins().fdiv(a, b)),
            "sin" | "cos" | "ex2" | "lg2" if of == F32 => self.map([a], |it, [a]| it.approximate(opcode.name, a)),
            "rcp" => self.on_floats([a], |it, [a]| it.reciprocal(a)),
            "sqrt" => self.on_floats([a], |it, [a]| it.b.ins().sqrt(a)),
            "rsqrt" => self.on_floats([a], |it, [a]| {
                let root = it.b.ins().sqrt(a);
                it.reciprocal(root)
            }),
            "abs" => self.on_floats([a], |it, [a]| it.b.ins().fabs(a)),
            "neg" => self.on_floats([a], |it, [a]| it.b.ins().fneg(a)),
            "copysign" => self.map([a, b], |it, [a, b]| {
                let sign = it.like(a, sign);
                it.b.ins().bitselect(sign, a, b)
            }),
            "min" | "max" => self.map([a, b], |it, [a, b]| it.extreme(opcode.name == "min", a, b)),
            "setp" => {
                let condition = opcode.choose(&CONDITIONS)?;
                let holds = self.map([a, b], |it, [a, b]| it.ordering(condition, a, b));
                if of.is_wide() { self.narrow(&holds) } else { holds }
            }
            "cvt" => self.convert(opcode, [of, to], a)?,
            _ => return None,
        };
        let result =
            self.map([&result], |it, [bits]| if saturates && to.is_float() { it.saturate(bits) } else { bits });
        opcode.is_spent().then(|| flush(self, to, &result))
    }

    /// Cranelift lacks two of the conditions.
    fn ordering(&mut self, condition: FloatCC, a: Value, b: Value) -> Value {
        let [first, second] = match condition {
            FloatCC::OrderedNotEqual => [FloatCC::LessThan, FloatCC::GreaterThan],
            FloatCC::UnorderedOrEqual => [FloatCC::Unordered, FloatCC::Equal],
            _ => return self.holds(condition, a, b),
        };
        let (first, second) = (self.holds(first, a, b), self.holds(second, a, b));
        self.b.ins().bor(first, second)
    }

    fn convert(&mut self, opcode: &mut Opcode, [of, to]: [Type; 2], value: &[Value]) -> Option<Vec<Value>> {
        let value = match Rounding::take_integral(opcode) {
            Some(Rounding::Zero) if to.is_integer() => value.into(),
            Some(rounding) if self.abilities.rounds && of.is_float() => {
                self.on_floats([value], |it, [float]| match rounding {
                    Rounding::Zero => it.b.ins().trunc(float),
                    Rounding::Down => it.b.ins().floor(float),
                    Rounding::Up => it.b.ins().ceil(float),
                    _ => it.b.ins().nearest(float),
                })
            }
            Some(_) => return None,
            None => self.extend(of, value),
        };
        let of_integer = |it: &mut Self, [integer]: [Value; 1]| {
            let float = if it.type_of(integer).is_vector() {
                types::F32X4
            } else if to == F32 {
                types::F32
            } else {
                types::F64
            };
            let is_signed = of.is_signed() || of.bits < 32;
            let float = if is_signed {
                it.b.ins().fcvt_from_sint(float, integer)
            } else {
                it.b.ins().fcvt_from_uint(float, integer)
            };
            it.as_bits(float)
        };
        Some(match (of.is_float(), to.is_float()) {
            _ if of == to => value,
            (true, true) => self.by_lane([&value], |it, [bits]| {
                let float = it.as_float(bits);
                let float = if to == F32 {
                    it.b.ins().fdemote(types::F32, float)
                } else {
                    it.b.ins().fpromote(types::F64, float)
                };
                it.as_bits(float)
            }),
            (false, _) if of.is_wide() || to.is_wide() => self.by_lane([&value], of_integer),
            (false, _) => self.map([&value], of_integer),
            _ if of.is_wide() || to.bits != 32 => return None,
            _ => self.map([&value], |it, [bits]| {
                let (integer, float) = (it.type_of(bits), it.as_float(bits));
                if to.is_signed() {
                    it.b.ins().fcvt_to_sint_sat(integer, float)
                } else {
                    it.b.ins().fcvt_to_uint_sat(integer, float)
                }
            }),
        })
    }
}
