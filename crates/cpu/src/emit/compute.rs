//! Emits computations, and has the machine code for the common integer instructions. The results must match those of
//! [`math`](crate::math).

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::Emitter;
use super::value::GangValue;
use crate::analysis::{AffineOp, Uniformity};
use crate::ir::{Modifier, Op, Opcode, Operation, PREDICATE, Source, Statement, Type};

/// Cranelift's condition code for an integer `setp`.
fn condition(opcode: &Opcode, ty: Type) -> Option<IntCC> {
    let ordered = |condition: IntCC| if ty.is_signed() { condition } else { condition.unsigned() };
    let conditions = [
        (Modifier::Eq, IntCC::Equal),
        (Modifier::Ne, IntCC::NotEqual),
        (Modifier::Lt, ordered(IntCC::SignedLessThan)),
        (Modifier::Le, ordered(IntCC::SignedLessThanOrEqual)),
        (Modifier::Gt, ordered(IntCC::SignedGreaterThan)),
        (Modifier::Ge, ordered(IntCC::SignedGreaterThanOrEqual)),
    ];
    opcode.clone().choose(&conditions)
}

impl Emitter<'_, '_> {
    /// Emits a computation whose result has this `uniformity`, and returns the result's parts. Returns `None` if the
    /// instruction needs a runtime call.
    pub(super) fn compute(
        &mut self,
        statement: &Statement,
        operation: &Operation,
        sources: &[GangValue],
        uniformity: Uniformity,
    ) -> Option<Vec<Value>> {
        let opcode = &operation.opcode;
        if !matches!(uniformity, Uniformity::Uniform | Uniformity::Varying) {
            return Some(self.affine_op(AffineOp::of(operation, &statement.sources)?, sources));
        }
        if opcode.name == Op::Setp
            && let Some(parts) = self.compare_affine(operation, sources)
        {
            return Some(parts);
        }
        let parts = Vec::from_iter(sources.iter().map(|source| match uniformity {
            Uniformity::Uniform => source.parts.clone(),
            _ => self.vectors(source),
        }));
        let values = Vec::from_iter(parts.iter().map(Vec::as_slice));
        let ty = operation.inputs[0];
        match opcode.name {
            Op::Prmt
                if self.features.byte_shuffle
                    && let Source::Constant(selectors) = statement.sources[2] =>
            {
                // Only the default mode, without sign replication, is a plain shuffle of bytes.
                if !opcode.has_no_modifiers() || selectors & 0x8888 != 0 || uniformity != Uniformity::Varying {
                    return None;
                }
                let source_byte = |byte: u64| {
                    let selector = selectors >> (4 * (byte & 3)) & 7;
                    ((byte & !3) + [0, 1, 2, 3, 16, 17, 18, 19][selector as usize]) as u8
                };
                Some(self.map([values[0], values[1]], |this, [a, b]| this.shuffle([a, b], (0..16).map(source_byte))))
            }
            Op::Shl | Op::Shr if ty.is_integer() && !ty.is_pair => {
                Some(self.shift(opcode.name == Op::Shl, ty, values[0], (statement.sources[1], &sources[1])))
            }
            Op::Div | Op::Rem
                if ty.is_integer()
                    && !ty.is_pair
                    && ty.bits == 32
                    && uniformity == Uniformity::Varying
                    && sources[1].is_uniform() =>
            {
                Some(self.divide_by_uniform(opcode.name == Op::Rem, ty.is_signed(), values[0], sources[1].parts[0]))
            }
            _ => {
                let result = self.arithmetic(operation, &values)?;
                if uniformity == Uniformity::Varying {
                    self.track_bits(operation, sources, &result);
                }
                Some(result)
            }
        }
    }

    /// Emits a computation on scalars or on vectors, or returns `None` if it needs a runtime call.
    pub(super) fn arithmetic(&mut self, operation: &Operation, values: &[&[Value]]) -> Option<Vec<Value>> {
        let opcode = &operation.opcode;
        let ty = operation.inputs[0];
        match opcode.name {
            Op::Selp => {
                let condition = if ty.is_wide() { self.widen(values[2], true) } else { values[2].into() };
                Some(self.select(&condition, values[0], values[1]))
            }
            _ if let Some(parts) = self.half_arithmetic(opcode, values) => Some(parts),
            _ if opcode.types.iter().any(|ty| ty.is_pair) => None,
            _ if opcode.types.iter().any(|ty| ty.is_float()) => self.float(operation, values),
            _ if opcode.has(Modifier::Sat) || opcode.has(Modifier::Relu) => None,
            _ => self.integer(opcode, [ty, operation.output], values),
        }
    }

    /// Emits an operation whose result is affine or indexed. Only the first lane's value, or the base, has to be
    /// computed.
    fn affine_op(&mut self, op: AffineOp, sources: &[GangValue]) -> Vec<Value> {
        let kept = sources
            .iter()
            .find(|source| source.uniformity != Uniformity::Uniform)
            .expect("uniform sources give a uniform result");
        let first = match op {
            AffineOp::Add => self.builder.ins().iadd(sources[0].parts[0], sources[1].parts[0]),
            AffineOp::Subtract => self.builder.ins().isub(sources[0].parts[0], sources[1].parts[0]),
            AffineOp::Scale(_, factor) => self.times(kept.parts[0], factor),
            AffineOp::Extend { .. } => return [vec![self.constant(I64, 0)], kept.parts.clone()].concat(),
            AffineOp::KeepLowerHalf => {
                return [vec![self.constant(I64, 0)], self.affine_op(AffineOp::Truncate, sources)].concat();
            }
            AffineOp::Truncate => {
                let Uniformity::Indexed { scale, .. } = kept.uniformity else {
                    unreachable!("only an indexed value is truncated")
                };
                let base = self.builder.ins().ireduce(I32, kept.parts[0]);
                let offset = self.times(kept.parts[1], scale);
                return vec![self.builder.ins().iadd(base, offset)];
            }
        };
        [&[first], &kept.parts[1..]].concat()
    }

    /// Sign-extends or zero-extends a type of fewer than 32 bits within its register.
    pub(super) fn extend(&mut self, ty: Type, parts: &[Value]) -> Vec<Value> {
        self.map([parts], |this, [part]| match (ty.bits, ty.is_signed()) {
            (1 | 32.., _) => part,
            (bits, true) => {
                let high = this.builder.ins().ishl_imm_u(part, i64::from(32 - bits));
                this.builder.ins().sshr_imm_u(high, i64::from(32 - bits))
            }
            (bits, false) => {
                let ones = this.constant_like(part, (1 << bits) - 1);
                this.builder.ins().band(part, ones)
            }
        })
    }

    /// Turns the result of a comparison into all ones or zero, in the size of the comparison's `operand`.
    pub(super) fn as_mask(&mut self, result: Value, operand: Value) -> Value {
        let ty = self.type_of(operand).as_int();
        if ty.is_vector() { result } else { self.builder.ins().bmask(ty, result) }
    }

    pub(super) fn min_or_max_integer(&mut self, is_min: bool, is_signed: bool, a: Value, b: Value) -> Value {
        match (is_min, is_signed) {
            (true, true) => self.builder.ins().smin(a, b),
            (true, false) => self.builder.ins().umin(a, b),
            (false, true) => self.builder.ins().smax(a, b),
            (false, false) => self.builder.ins().umax(a, b),
        }
    }

    /// The whole products of 32-bit scalars or vectors.
    pub(super) fn wide_product(&mut self, factors: [&[Value]; 2], is_signed: bool) -> Vec<Value> {
        let [a, b] = factors.map(|parts| self.widen(parts, is_signed));
        self.map([&a, &b], |this, [a, b]| this.builder.ins().imul(a, b))
    }

    fn compare(&mut self, condition: IntCC, a: Value, b: Value) -> Value {
        let result = self.builder.ins().icmp(condition, a, b);
        self.as_mask(result, a)
    }

    /// Compares a value that rises from lane to lane with a uniform bound, as in `if (i < n)`. If the first and last
    /// lanes agree, all lanes do, so no vector comparison is needed. Returns `None` for any other comparison.
    fn compare_affine(&mut self, operation: &Operation, sources: &[GangValue]) -> Option<Vec<Value>> {
        let opcode = &operation.opcode;
        let ty = operation.inputs[0];
        let position = sources.iter().position(|source| source.uniformity != Uniformity::Uniform)?;
        let rising = &sources[position];
        let steps = self.gang.lanes as i64 - 1;
        let is_ordering = ty.is_integer()
            && ty.bits >= 32
            && [Modifier::Lt, Modifier::Le, Modifier::Gt, Modifier::Ge]
                .into_iter()
                .any(|modifier| opcode.has(modifier));
        let span = match rising.uniformity {
            _ if !is_ordering || sources[1 - position].uniformity != Uniformity::Uniform => return None,
            Uniformity::Affine(step @ 1..0x10000) => steps * i64::from(step),
            Uniformity::Indexed { scale: scale @ 1..0x10000, step: Some(step @ 1..0x10000), .. } => {
                steps * i64::from(step) * scale
            }
            _ => return None,
        };
        let [first, last] = [0, steps].map(|lane| self.scalar_at(rising, lane));
        let condition = condition(opcode, ty).map(|code| if position == 0 { code } else { code.swap_args() })?;
        let [at_first, at_last] =
            [first, last].map(|end| self.builder.ins().icmp(condition, end, sources[1 - position].parts[0]));
        let disagree = self.builder.create_block();
        let done = self.builder.create_block();
        let ordered = IntCC::SignedLessThan;
        let agree = self.builder.ins().icmp(IntCC::Equal, at_first, at_last);
        self.require(agree, disagree);
        // Neither the value nor its index may wrap around in between.
        let rises = self.builder.ins().icmp(if ty.is_signed() { ordered } else { ordered.unsigned() }, first, last);
        self.require(rises, disagree);
        if ty.is_wide() {
            let distance = self.builder.ins().isub(last, first);
            let is_even = self.builder.ins().icmp_imm_s(IntCC::Equal, distance, span);
            self.require(is_even, disagree);
        }
        let bits = self.builder.ins().uextend(I32, at_first);
        let bits = self.builder.ins().ineg(bits);
        self.finish_path(&[bits], done, disagree);
        self.builder.set_cold_block(disagree);
        let [a, b] = [&sources[0], &sources[1]].map(|source| self.vectors(source));
        let each =
            self.integer(opcode, [ty, operation.output], &[&a, &b]).expect("the comparison has a condition code");
        let bits = self.bits(&each);
        self.finish_path(&[bits], done, done);
        let bits = self.builder.append_block_param(done, I32);
        let parts = self.mask_vectors(bits, false);
        self.known_bits.insert(parts[0], bits);
        Some(parts)
    }

    /// If a logical operation has a source that is known as a bit mask, repeats it on bit masks. A branch then needs
    /// only those, and Cranelift drops the vectors unless something else uses them.
    fn track_bits(&mut self, operation: &Operation, sources: &[GangValue], result: &[Value]) {
        let is_logical = matches!(operation.opcode.name, Op::And | Op::Or | Op::Xor | Op::Not);
        let is_known = |source: &GangValue| source.is_uniform() || self.known_bits.contains_key(&source.parts[0]);
        if !is_logical || operation.output != PREDICATE || !sources.iter().any(is_known) {
            return;
        }
        let masks = Vec::from_iter(sources.iter().map(|source| match source.uniformity {
            Uniformity::Uniform => [source.parts[0]],
            _ => [self.bits(&source.parts)],
        }));
        let bits = self.arithmetic(operation, &Vec::from_iter(masks.iter().map(|mask| &mask[..])));
        self.known_bits.extend(bits.map(|bits| (result[0], bits[0])));
    }

    /// Emits `shl` or `shr`. PTX clamps the count to the type's size, whereas the processor takes it modulo that size.
    fn shift(&mut self, is_left: bool, ty: Type, value: &[Value], (source, count): (Source, &GangValue)) -> Vec<Value> {
        let value = self.extend(ty, value);
        let max = if ty.is_wide() { 63 } else { 31 };
        let shift_part = |this: &mut Self, [value, count]: [Value; 2]| {
            if ty.is_signed() && !is_left {
                if let Source::Constant(count) = source {
                    return this.builder.ins().sshr_imm_u(value, count.min(max) as i64);
                }
                let max = this.constant(I32, max);
                let count = this.builder.ins().umin(count, max);
                return this.builder.ins().sshr(value, count);
            }
            let shifted =
                if is_left { this.builder.ins().ishl(value, count) } else { this.builder.ins().ushr(value, count) };
            if matches!(source, Source::Constant(count) if count <= max) {
                return shifted;
            }
            let fits = this.builder.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, count, max as i64);
            let ty = this.type_of(value);
            let kept = this.builder.ins().bmask(ty.lane_type(), fits);
            let kept = if ty.is_vector() { this.builder.ins().splat(ty, kept) } else { kept };
            this.builder.ins().band(shifted, kept)
        };
        if count.uniformity == Uniformity::Uniform {
            return self.map([&value], |this, [value]| shift_part(this, [value, count.parts[0]]));
        }
        let count = self.vectors(count);
        self.scalarize([&value, &count], shift_part)
    }

    /// Emits an integer instruction with operands of type `ty` and a result of type `to`, or returns `None` if it has
    /// no machine code.
    fn integer(&mut self, opcode: &Opcode, [ty, to]: [Type; 2], values: &[&[Value]]) -> Option<Vec<Value>> {
        let is_signed = ty.is_signed();
        // `raw` has unspecified bits above a short type, and `a` and `b` have them extended.
        let raw = [values[0], values[values.len() - 1]];
        let [a, b] = raw.map(|parts| self.extend(ty, parts));
        Some(match opcode.name {
            Op::Add => self.map(raw, |this, [a, b]| this.builder.ins().iadd(a, b)),
            Op::Sub => self.map(raw, |this, [a, b]| this.builder.ins().isub(a, b)),
            Op::And => self.map(raw, |this, [a, b]| this.builder.ins().band(a, b)),
            Op::Or => self.map(raw, |this, [a, b]| this.builder.ins().bor(a, b)),
            Op::Xor => self.map(raw, |this, [a, b]| this.builder.ins().bxor(a, b)),
            Op::Not => self.map([raw[0]], |this, [a]| this.builder.ins().bnot(a)),
            Op::Neg => self.map([raw[0]], |this, [a]| this.builder.ins().ineg(a)),
            Op::Abs if is_signed => self.map([&a], |this, [a]| this.builder.ins().iabs(a)),
            Op::Min | Op::Max => {
                self.map([&a, &b], |this, [a, b]| this.min_or_max_integer(opcode.name == Op::Min, is_signed, a, b))
            }
            Op::Mul if opcode.has(Modifier::Lo) => self.map(raw, |this, [a, b]| this.builder.ins().imul(a, b)),
            Op::Mul if ty.is_wide() => self.scalarize(raw, |this, [a, b]| {
                if is_signed { this.builder.ins().smulhi(a, b) } else { this.builder.ins().umulhi(a, b) }
            }),
            Op::Mul if ty.bits == 32 => {
                let product = self.wide_product(raw, is_signed);
                let upper = self.map([&product], |this, [product]| this.builder.ins().ushr_imm_u(product, 32));
                if to.is_wide() { product } else { self.narrow(&upper) }
            }
            Op::Mul if opcode.has(Modifier::Wide) => self.map([&a, &b], |this, [a, b]| this.builder.ins().imul(a, b)),
            Op::Div | Op::Rem => {
                self.scalarize([&a, &b], |this, [a, b]| this.divide(opcode.name == Op::Rem, is_signed, a, b))
            }
            Op::Popc | Op::Clz | Op::Bfind if ty.bits >= 32 && !is_signed => self.scalarize([&a], |this, [a]| {
                let count =
                    if opcode.name == Op::Popc { this.builder.ins().popcnt(a) } else { this.builder.ins().clz(a) };
                let count = if ty.is_wide() { this.builder.ins().ireduce(I32, count) } else { count };
                let highest = this.constant(I32, u64::from(ty.bits) - 1);
                let none = this.constant(I32, u64::MAX);
                match opcode.name {
                    Op::Bfind if opcode.has(Modifier::Shiftamt) => this.builder.ins().select(a, count, none),
                    Op::Bfind => this.builder.ins().isub(highest, count),
                    _ => count,
                }
            }),
            Op::Brev if ty.bits >= 32 => self.map([&a], |this, [a]| {
                // Swap the two halves, then the halves of each half, and so on.
                (0..ty.bits.ilog2()).rev().fold(a, |bits, level| {
                    let count = 1 << level;
                    let lower = this.constant_like(bits, u64::MAX / ((1 << count) + 1));
                    let down = this.builder.ins().ushr_imm_u(bits, count);
                    let up = this.builder.ins().ishl_imm_u(bits, count);
                    this.builder.ins().bitselect(lower, down, up)
                })
            }),
            Op::Addc | Op::Subc => {
                let b = if opcode.name == Op::Subc {
                    self.map([values[1]], |this, [b]| this.builder.ins().bnot(b))
                } else {
                    values[1].into()
                };
                let carry = if ty.is_wide() { self.widen(values[2], true) } else { values[2].into() };
                let results = self.map([values[0], &b, &carry], |this, [a, b, carry]| {
                    let sum = this.builder.ins().iadd(a, b);
                    // A true predicate is -1, so subtracting it adds the carry.
                    let sum = this.builder.ins().isub(sum, carry);
                    let size = this.type_of(a).lane_bits();
                    let differs = this.builder.ins().bxor(a, b);
                    let kept = this.builder.ins().bnot(sum);
                    let carries = this.builder.ins().bitselect(differs, kept, a);
                    let carries = this.builder.ins().ishl_imm_u(carries, i64::from(size - ty.bits));
                    if opcode.has(Modifier::Cc) {
                        this.builder.ins().sshr_imm_u(carries, i64::from(size - 1))
                    } else {
                        sum
                    }
                });
                if ty.is_wide() && !to.is_wide() { self.narrow(&results) } else { results }
            }
            Op::Setp => {
                let condition = condition(opcode, ty)?;
                let holds = self.map([&a, &b], |this, [a, b]| this.compare(condition, a, b));
                if ty.is_wide() { self.narrow(&holds) } else { holds }
            }
            Op::Cvt if values.len() == 1 => {
                let resized = match (ty.is_wide(), to.is_wide()) {
                    (false, true) => self.widen(&a, is_signed),
                    (true, false) => self.narrow(&a),
                    _ => a,
                };
                self.extend(to, &resized)
            }
            _ => return None,
        })
    }

    /// Emits a 32-bit division or remainder of vectors by a scalar, as a multiplication by its reciprocal.
    fn divide_by_uniform(&mut self, is_remainder: bool, is_signed: bool, a: &[Value], b: Value) -> Vec<Value> {
        let magnitude =
            |this: &mut Self, [value]: [Value; 1]| if is_signed { this.builder.ins().iabs(value) } else { value };
        let dividends = self.map([a], magnitude);
        let divisor = magnitude(self, [b]);
        let ones = self.constant(I32, u64::MAX);
        let reciprocal = self.divide(false, false, ones, divisor);
        let zero = self.constant(I32, 0);
        let is_zero = self.compare(IntCC::Equal, b, zero);
        let [reciprocal, divisor, b, is_zero] = [reciprocal, divisor, b, is_zero].map(|scalar| self.splat(scalar));
        let products = self.wide_product([&dividends, &reciprocal], false);
        let estimates = self.upper_halves(&products);
        self.map([a, &dividends, &estimates], |this, [a, dividend, estimate]| {
            // The estimate is the quotient, or one less.
            let taken = this.builder.ins().imul(estimate, divisor[0]);
            let left = this.builder.ins().isub(dividend, taken);
            let mut result = if is_remainder {
                let less = this.builder.ins().isub(left, divisor[0]);
                this.builder.ins().umin(left, less)
            } else {
                let is_short = this.compare(IntCC::UnsignedGreaterThanOrEqual, left, divisor[0]);
                this.builder.ins().isub(estimate, is_short)
            };
            if is_signed {
                let signs = if is_remainder { a } else { this.builder.ins().bxor(a, b[0]) };
                let is_negative = this.builder.ins().sshr_imm_u(signs, 31);
                let flipped = this.builder.ins().bxor(result, is_negative);
                result = this.builder.ins().isub(flipped, is_negative);
            }
            this.builder.ins().bor(result, is_zero[0])
        })
    }

    /// Emits a scalar division or remainder. The processor would trap on a divisor of zero or on overflow, and PTX does
    /// not.
    fn divide(&mut self, is_remainder: bool, is_signed: bool, mut a: Value, mut b: Value) -> Value {
        let zero = self.constant_like(a, 0);
        let one = self.constant_like(a, 1);
        let minus_one = self.constant_like(a, u64::MAX);
        let is_zero = self.builder.ins().icmp(IntCC::Equal, b, zero);
        let is_minus_one = self.builder.ins().icmp(IntCC::Equal, b, minus_one);
        b = self.builder.ins().select(is_zero, one, b);
        if is_signed {
            let negated = self.builder.ins().ineg(a);
            a = self.builder.ins().select(is_minus_one, negated, a);
            b = self.builder.ins().select(is_minus_one, one, b);
        }
        let result = match (is_remainder, is_signed) {
            (false, false) => self.builder.ins().udiv(a, b),
            (false, true) => self.builder.ins().sdiv(a, b),
            (true, false) => self.builder.ins().urem(a, b),
            (true, true) => self.builder.ins().srem(a, b),
        };
        self.builder.ins().select(is_zero, minus_one, result)
    }
}
