//! Machine code for the common instructions on integers. Each gives what [`math`](crate::math) does.

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I32, I32X4, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::{Emitter, Lanes};
use crate::ir::{Source, Statement};
use crate::math::Operation;
use crate::opcode::{Opcode, Type};
use crate::shape::{Linear, Shape};

fn condition(opcode: &Opcode, of: Type) -> Option<IntCC> {
    let ordered = |condition: IntCC| if of.is_signed() { condition } else { condition.unsigned() };
    let conditions = [
        ("eq", IntCC::Equal),
        ("ne", IntCC::NotEqual),
        ("lt", ordered(IntCC::SignedLessThan)),
        ("le", ordered(IntCC::SignedLessThanOrEqual)),
        ("gt", ordered(IntCC::SignedGreaterThan)),
        ("ge", ordered(IntCC::SignedGreaterThanOrEqual)),
    ];
    opcode.clone().choose(&conditions)
}

impl Emitter<'_, '_> {
    /// The parts of the result, which has this shape, or `None` if the instruction is left to Rust.
    pub(super) fn compute(
        &mut self,
        statement: &Statement,
        opcode: &Opcode,
        operation: &Operation,
        from: &[Lanes],
        shape: Shape,
    ) -> Option<Vec<Value>> {
        let linear = Linear::of(opcode, operation, &statement.from);
        if !matches!(shape, Shape::Uniform | Shape::Varying) {
            return linear.map(|linear| self.linear(linear, from));
        }
        if opcode.name == "setp"
            && let Some(parts) = self.compare_ends(opcode, operation, from)
        {
            return Some(parts);
        }
        let values = Vec::from_iter(
            from.iter().map(|it| if shape == Shape::Uniform { it.parts.clone() } else { self.vectors(it) }),
        );
        let (values, of) = (Vec::from_iter(values.iter().map(Vec::as_slice)), operation.inputs[0]);
        match opcode.name {
            "selp" => {
                let condition = if of.is_wide() { self.widen(values[2], true) } else { values[2].into() };
                Some(self.map([&condition, values[0], values[1]], |it, [condition, a, b]| {
                    it.b.ins().bitselect(condition, a, b)
                }))
            }
            _ if opcode.types.iter().any(|of| of.is_pair) => None,
            _ if opcode.types.iter().any(|of| of.is_float()) => self.float(opcode, operation, &values),
            _ if opcode.has("sat") || opcode.has("relu") => None,
            "prmt"
                if self.abilities.shuffles_bytes
                    && let Source::Constant(selectors) = statement.from[2] =>
            {
                let is_plain = opcode.is_spent() && selectors & 0x8888 == 0 && shape == Shape::Varying;
                let byte = |place: u64| {
                    (place & !3) + [0, 1, 2, 3, 16, 17, 18, 19][(selectors >> (4 * (place & 3)) & 7) as usize]
                };
                is_plain.then(|| {
                    self.map([values[0], values[1]], |it, [a, b]| {
                        it.shuffle([a, b], (0..16).map(|place| byte(place) as u8))
                    })
                })
            }
            "shl" | "shr" => Some(self.shift(opcode.name == "shl", of, values[0], (statement.from[1], &from[1]))),
            _ => self.integer(opcode, [of, operation.output], &values),
        }
    }

    fn linear(&mut self, linear: Linear, from: &[Lanes]) -> Vec<Value> {
        let kept =
            from.iter().find(|lanes| lanes.shape != Shape::Uniform).expect("uniform sources give a uniform result");
        let first = match linear {
            Linear::Add => self.b.ins().iadd(from[0].parts[0], from[1].parts[0]),
            Linear::Subtract => self.b.ins().isub(from[0].parts[0], from[1].parts[0]),
            Linear::Scale(_, factor) => self.times(kept.parts[0], factor),
            Linear::Extend { .. } => return [vec![self.constant(I64, 0)], kept.parts.clone()].concat(),
            Linear::Truncate => {
                let Shape::Indexed { scale, .. } = kept.shape else { unreachable!("no other shape is truncated") };
                let (base, offset) = (self.b.ins().ireduce(I32, kept.parts[0]), self.times(kept.parts[1], scale));
                return vec![self.b.ins().iadd(base, offset)];
            }
        };
        [&[first], &kept.parts[1..]].concat()
    }

    /// Fills the bits above a short type's.
    pub(super) fn extend(&mut self, of: Type, parts: &[Value]) -> Vec<Value> {
        self.map([parts], |it, [part]| match (of.bits, of.is_signed()) {
            (1 | 32.., _) => part,
            (bits, true) => {
                let high = it.b.ins().ishl_imm_u(part, i64::from(32 - bits));
                it.b.ins().sshr_imm_u(high, i64::from(32 - bits))
            }
            (bits, false) => {
                let ones = it.like(part, (1 << bits) - 1);
                it.b.ins().band(part, ones)
            }
        })
    }

    /// Makes a comparison's result all ones or zero, in the size of `like`.
    pub(super) fn as_mask(&mut self, result: Value, like: Value) -> Value {
        let of = self.type_of(like).as_int();
        if of.is_vector() { result } else { self.b.ins().bmask(of, result) }
    }

    fn compare(&mut self, condition: IntCC, a: Value, b: Value) -> Value {
        let result = self.b.ins().icmp(condition, a, b);
        self.as_mask(result, a)
    }

    /// Compares an index that rises from lane to lane with a bound. Where the first and last lanes agree, all do.
    fn compare_ends(&mut self, opcode: &Opcode, operation: &Operation, from: &[Lanes]) -> Option<Vec<Value>> {
        let (of, place) = (operation.inputs[0], from.iter().position(|lanes| lanes.shape != Shape::Uniform)?);
        let (rising, steps) = (&from[place], self.gang.lanes as i64 - 1);
        let is_ordering = of.is_integer() && of.bits >= 32 && ["lt", "le", "gt", "ge"].iter().any(|it| opcode.has(it));
        let span = match rising.shape {
            _ if !is_ordering || from[1 - place].shape != Shape::Uniform => return None,
            Shape::Stepped(step @ 1..0x10000) => steps * i64::from(step),
            Shape::Indexed { scale: scale @ 1..0x10000, step: Some(step @ 1..0x10000), .. } => {
                steps * i64::from(step) * scale
            }
            _ => return None,
        };
        let [first, last] = [0, steps].map(|lane| self.scalar_at(rising, lane));
        let condition = condition(opcode, of).map(|it| if place == 0 { it } else { it.swap_args() })?;
        let [at_first, at_last] = [first, last].map(|end| self.b.ins().icmp(condition, end, from[1 - place].parts[0]));
        let (parted, done, ordered) = (self.b.create_block(), self.b.create_block(), IntCC::SignedLessThan);
        let agree = self.b.ins().icmp(IntCC::Equal, at_first, at_last);
        self.require(agree, parted);
        // Neither the value nor its index may wrap around in between.
        let rises = self.b.ins().icmp(if of.is_signed() { ordered } else { ordered.unsigned() }, first, last);
        self.require(rises, parted);
        if of.is_wide() {
            let distance = self.b.ins().isub(last, first);
            let is_even = self.b.ins().icmp_imm_s(IntCC::Equal, distance, span);
            self.require(is_even, parted);
        }
        let bits = self.b.ins().uextend(I32, at_first);
        let bits = self.b.ins().ineg(bits);
        let all = self.splat(bits);
        self.finish_path(&[&all[..], &[bits]].concat(), done, parted, true);
        let [a, b] = [&from[0], &from[1]].map(|lanes| self.vectors(lanes));
        let each = self.integer(opcode, [of, operation.output], &[&a, &b]).expect("its condition is known");
        let bits = self.bits(&each);
        self.finish_path(&[&each[..], &[bits]].concat(), done, done, false);
        let parts = Vec::from_iter(each.iter().map(|_| self.b.append_block_param(done, I32X4)));
        self.known_bits.insert(parts[0], self.b.append_block_param(done, I32));
        Some(parts)
    }

    /// A count is not taken modulo the size, as the processor takes it.
    fn shift(&mut self, is_left: bool, of: Type, value: &[Value], (source, count): (Source, &Lanes)) -> Vec<Value> {
        let (value, most) = (self.extend(of, value), if of.is_wide() { 63 } else { 31 });
        let one = |it: &mut Self, [value, count]: [Value; 2]| {
            if of.is_signed() && !is_left {
                if let Source::Constant(count) = source {
                    return it.b.ins().sshr_imm_u(value, count.min(most) as i64);
                }
                let most = it.constant(I32, most);
                let count = it.b.ins().umin(count, most);
                return it.b.ins().sshr(value, count);
            }
            let shifted = if is_left { it.b.ins().ishl(value, count) } else { it.b.ins().ushr(value, count) };
            if matches!(source, Source::Constant(count) if count <= most) {
                return shifted;
            }
            let (fits, of) =
                (it.b.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, count, most as i64), it.type_of(value));
            let kept = it.b.ins().bmask(of.lane_type(), fits);
            let kept = if of.is_vector() { it.b.ins().splat(of, kept) } else { kept };
            it.b.ins().band(shifted, kept)
        };
        if count.shape == Shape::Uniform {
            return self.map([&value], |it, [value]| one(it, [value, count.parts[0]]));
        }
        let count = self.vectors(count);
        self.by_lane([&value, &count], one)
    }

    fn integer(&mut self, opcode: &Opcode, [of, to]: [Type; 2], values: &[&[Value]]) -> Option<Vec<Value>> {
        let (is_signed, raw) = (of.is_signed(), [values[0], values[values.len() - 1]]);
        let [a, b] = raw.map(|parts| self.extend(of, parts));
        Some(match opcode.name {
            "add" => self.map(raw, |it, [a, b]| it.b.ins().iadd(a, b)),
            "sub" => self.map(raw, |it, [a, b]| it.b.ins().isub(a, b)),
            "and" => self.map(raw, |it, [a, b]| it.b.ins().band(a, b)),
            "or" => self.map(raw, |it, [a, b]| it.b.ins().bor(a, b)),
            "xor" => self.map(raw, |it, [a, b]| it.b.ins().bxor(a, b)),
            "not" => self.map([raw[0]], |it, [a]| it.b.ins().bnot(a)),
            "neg" => self.map([raw[0]], |it, [a]| it.b.ins().ineg(a)),
            "abs" if is_signed => self.map([&a], |it, [a]| it.b.ins().iabs(a)),
            "min" | "max" => self.map([&a, &b], |it, [a, b]| match (opcode.name, is_signed) {
                ("min", true) => it.b.ins().smin(a, b),
                ("min", false) => it.b.ins().umin(a, b),
                (_, true) => it.b.ins().smax(a, b),
                (_, false) => it.b.ins().umax(a, b),
            }),
            "mul" if opcode.has("lo") => self.map(raw, |it, [a, b]| it.b.ins().imul(a, b)),
            "mul" if of.is_wide() => self
                .by_lane(raw, |it, [a, b]| if is_signed { it.b.ins().smulhi(a, b) } else { it.b.ins().umulhi(a, b) }),
            "mul" if of.bits == 32 => {
                let [a, b] = raw.map(|parts| self.widen(parts, is_signed));
                let product = self.map([&a, &b], |it, [a, b]| it.b.ins().imul(a, b));
                let upper = self.map([&product], |it, [product]| it.b.ins().ushr_imm_u(product, 32));
                if to.is_wide() { product } else { self.narrow(&upper) }
            }
            "mul" if opcode.has("wide") => self.map([&a, &b], |it, [a, b]| it.b.ins().imul(a, b)),
            "div" | "rem" => self.by_lane([&a, &b], |it, [a, b]| it.divide(opcode.name == "rem", is_signed, a, b)),
            "popc" | "clz" | "bfind" if of.bits >= 32 && !is_signed => self.by_lane([&a], |it, [a]| {
                let count = if opcode.name == "popc" { it.b.ins().popcnt(a) } else { it.b.ins().clz(a) };
                let count = if of.is_wide() { it.b.ins().ireduce(I32, count) } else { count };
                let (highest, none) = (it.constant(I32, u64::from(of.bits) - 1), it.constant(I32, u64::MAX));
                match opcode.name {
                    "bfind" if opcode.has("shiftamt") => it.b.ins().select(a, count, none),
                    "bfind" => it.b.ins().isub(highest, count),
                    _ => count,
                }
            }),
            "brev" if of.bits >= 32 => self.map([&a], |it, [a]| {
                // Swaps ever smaller halves.
                (0..of.bits.ilog2()).rev().fold(a, |bits, level| {
                    let count = 1 << level;
                    let lower = it.like(bits, u64::MAX / ((1 << count) + 1));
                    let (down, up) = (it.b.ins().ushr_imm_u(bits, count), it.b.ins().ishl_imm_u(bits, count));
                    it.b.ins().bitselect(lower, down, up)
                })
            }),
            "addc" | "subc" => {
                let b = if opcode.name == "subc" {
                    self.map([values[1]], |it, [b]| it.b.ins().bnot(b))
                } else {
                    values[1].into()
                };
                let carry = if of.is_wide() { self.widen(values[2], true) } else { values[2].into() };
                let results = self.map([values[0], &b, &carry], |it, [a, b, carry]| {
                    let sum = it.b.ins().iadd(a, b);
                    let sum = it.b.ins().isub(sum, carry);
                    let size = it.type_of(a).lane_bits();
                    let (differs, kept) = (it.b.ins().bxor(a, b), it.b.ins().bnot(sum));
                    let carries = it.b.ins().bitselect(differs, kept, a);
                    let carries = it.b.ins().ishl_imm_u(carries, i64::from(size - of.bits));
                    if opcode.has("cc") { it.b.ins().sshr_imm_u(carries, i64::from(size - 1)) } else { sum }
                });
                if of.is_wide() && !to.is_wide() { self.narrow(&results) } else { results }
            }
            "setp" => {
                let condition = condition(opcode, of)?;
                let holds = self.map([&a, &b], |it, [a, b]| it.compare(condition, a, b));
                if of.is_wide() { self.narrow(&holds) } else { holds }
            }
            "cvt" if values.len() == 1 => {
                let resized = match (of.is_wide(), to.is_wide()) {
                    (false, true) => self.widen(&a, is_signed),
                    (true, false) => self.narrow(&a),
                    _ => a,
                };
                self.extend(to, &resized)
            }
            _ => return None,
        })
    }

    /// Neither zero nor the overflow of a division by -1 may trap.
    fn divide(&mut self, is_remainder: bool, is_signed: bool, a: Value, b: Value) -> Value {
        let (zero, one, minus_one) = (self.like(a, 0), self.like(a, 1), self.like(a, u64::MAX));
        let (is_zero, is_minus_one) =
            (self.b.ins().icmp(IntCC::Equal, b, zero), self.b.ins().icmp(IntCC::Equal, b, minus_one));
        let (mut a, mut b) = (a, self.b.ins().select(is_zero, one, b));
        if is_signed {
            let negated = self.b.ins().ineg(a);
            (a, b) = (self.b.ins().select(is_minus_one, negated, a), self.b.ins().select(is_minus_one, one, b));
        }
        let result = match (is_remainder, is_signed) {
            (false, false) => self.b.ins().udiv(a, b),
            (false, true) => self.b.ins().sdiv(a, b),
            (true, false) => self.b.ins().urem(a, b),
            (true, true) => self.b.ins().srem(a, b),
        };
        self.b.ins().select(is_zero, minus_one, result)
    }
}
