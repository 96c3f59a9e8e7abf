//! Building blocks that work on the parts of a [`GangValue`]: constants, conversions between scalars and vectors,
//! shuffles and masks.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I16X8, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self, ConstantData, Endianness, InstBuilder, InstructionData, MemFlagsData, Value};

use super::Emitter;
use super::value::{GangValue, part_types};
use crate::analysis::Uniformity;
use crate::ir::Type;

/// A vector constant is loaded again after this many instructions, so that it does not take a register for long.
const MAX_CONSTANT_AGE: usize = 24;

impl Emitter<'_, '_> {
    pub(super) fn part_types(&self, uniformity: Uniformity, is_wide: bool) -> Vec<ir::Type> {
        part_types(self.gang, uniformity, is_wide)
    }

    pub(super) fn type_of(&self, value: Value) -> ir::Type {
        self.builder.func.dfg.value_type(value)
    }

    pub(super) fn is_wide_value(&self, value: Value) -> bool {
        self.type_of(value).lane_bits() == 64
    }

    /// The instruction that defines a value, unless it is a block's parameter.
    fn definition(&self, value: Value) -> Option<InstructionData> {
        let graph = &self.builder.func.dfg;
        graph.value_def(value).inst().map(|instruction| graph.insts[instruction])
    }

    /// A scalar that is not 0 if a uniform predicate is true. That is the comparison itself if it was one, which
    /// Cranelift can fuse with a branch.
    pub(super) fn truth(&self, predicate: Value) -> Value {
        match self.definition(predicate) {
            Some(InstructionData::Unary { opcode: ir::Opcode::Bmask, arg }) => arg,
            _ => predicate,
        }
    }

    /// The value whose bits this one reinterprets, or else this one. Casting a scalar moves it between the integer and
    /// the floating-point registers, and Cranelift does not fold one cast into another.
    fn uncast(&self, value: Value) -> Value {
        match self.definition(value) {
            Some(InstructionData::LoadNoOffset { opcode: ir::Opcode::Bitcast, arg, .. }) => arg,
            _ => value,
        }
    }

    pub(super) fn cast(&mut self, to: ir::Type, value: Value) -> Value {
        let value = if self.type_of(value) == to { value } else { self.uncast(value) };
        match self.type_of(value) == to {
            true => value,
            false => self.builder.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value),
        }
    }

    fn vector_constant(&mut self, ty: ir::Type, lane: impl Fn(u64) -> u64) -> Value {
        let bytes = |index: u32| lane(index.into()).to_le_bytes().into_iter().take(ty.lane_bits() as usize / 8);
        let constant =
            self.builder.func.dfg.constants.insert(ConstantData::from_iter((0..ty.lane_count()).flat_map(bytes)));
        let function = &self.builder.func;
        let is_near = |value: &Value| {
            let instruction = function.dfg.value_def(*value).unwrap_inst();
            function.layout.inst_block(instruction) == self.builder.current_block()
                && function.dfg.num_insts() - instruction.as_u32() as usize <= MAX_CONSTANT_AGE
        };
        let recent = self.recent_constants.get(&(ty, constant)).copied().filter(is_near);
        let value = recent.unwrap_or_else(|| self.builder.ins().vconst(ty, constant));
        self.recent_constants.insert((ty, constant), value);
        value
    }

    /// A constant of an integer type. A vector has the same bits in each lane.
    pub(super) fn constant(&mut self, ty: ir::Type, bits: u64) -> Value {
        match ty {
            I32 => self.builder.ins().iconst(ty, i64::from(bits as u32)),
            I64 => self.builder.ins().iconst(ty, bits as i64),
            _ => self.vector_constant(ty, |_| bits),
        }
    }

    /// A constant of the same type as `value`.
    pub(super) fn constant_like(&mut self, value: Value, bits: u64) -> Value {
        self.constant(self.type_of(value), bits)
    }

    /// Constant vectors for the whole gang, in which lane `n` holds `lane(n)`.
    pub(super) fn constants(&mut self, is_wide: bool, lane: impl Fn(u64) -> u64) -> Vec<Value> {
        let types = self.part_types(Uniformity::Varying, is_wide).into_iter().zip(0..);
        types
            .map(|(ty, part)| self.vector_constant(ty, |index| lane(part * u64::from(ty.lane_count()) + index)))
            .collect()
    }

    /// Calls `each` with the first part of every value, then with the second, and so on. The values must have the same
    /// number of parts.
    pub(super) fn map<const N: usize>(
        &mut self,
        values: [&[Value]; N],
        mut each: impl FnMut(&mut Self, [Value; N]) -> Value,
    ) -> Vec<Value> {
        (0..values[0].len()).map(|part| each(self, values.map(|parts| parts[part]))).collect()
    }

    /// Vectors that hold a scalar in every lane.
    pub(super) fn splat(&mut self, scalar: Value) -> Vec<Value> {
        let types = self.part_types(Uniformity::Varying, self.is_wide_value(scalar));
        let vector = match self.definition(scalar) {
            Some(InstructionData::UnaryImm { imm, .. }) => self.constant(types[0], imm.bits() as u64),
            _ => {
                let scalar = self.uncast(scalar);
                let ty = self.type_of(scalar).by(types[0].lane_count()).expect("the scalar has the size of a lane");
                let vector = self.builder.ins().splat(ty, scalar);
                self.cast(types[0], vector)
            }
        };
        vec![vector; types.len()]
    }

    /// Vectors in which lane `n` holds `first + n * step`.
    pub(super) fn affine_vectors(&mut self, first: Value, step: i32) -> Vec<Value> {
        let first = self.splat(first);
        let steps = self.constants(false, |lane| lane.wrapping_mul(step as u64));
        self.map([&first, &steps], |this, [first, steps]| this.builder.ins().iadd(first, steps))
    }

    /// Converts a value of any uniformity to vectors.
    pub(super) fn vectors(&mut self, value: &GangValue) -> Vec<Value> {
        match value.uniformity {
            Uniformity::Varying => value.parts.clone(),
            Uniformity::Uniform => self.splat(value.parts[0]),
            Uniformity::Affine(step) => self.affine_vectors(value.parts[0], step),
            Uniformity::Indexed { scale, is_signed, step } => {
                let index = match step {
                    Some(step) => self.affine_vectors(value.parts[1], step),
                    None => value.parts[1..].to_vec(),
                };
                let base = self.splat(value.parts[0]);
                let index = self.widen(&index, is_signed);
                self.map([&base, &index], |this, [base, index]| {
                    let offset = this.times(index, scale);
                    this.builder.ins().iadd(base, offset)
                })
            }
        }
    }

    /// Computes one lane of a value that is uniform or has a known step.
    pub(super) fn scalar_at(&mut self, value: &GangValue, lane: i64) -> Value {
        let (Uniformity::Affine(step) | Uniformity::Indexed { step: Some(step), .. }) = value.uniformity else {
            return value.parts[0];
        };
        let first = value.parts[value.parts.len() - 1];
        let offset = self.constant(I32, (lane * i64::from(step)) as u64);
        let index = if lane == 0 { first } else { self.builder.ins().iadd(first, offset) };
        let Uniformity::Indexed { scale, is_signed, .. } = value.uniformity else { return index };
        self.indexed_address(value.parts[0], index, scale, is_signed)
    }

    /// Extends a 32-bit scalar, multiplies it by `scale` and adds it to `base`.
    pub(super) fn indexed_address(&mut self, base: Value, index: Value, scale: i64, is_signed: bool) -> Value {
        let index = self.widen(&[index], is_signed)[0];
        let offset = self.times(index, scale);
        self.builder.ins().iadd(base, offset)
    }

    /// Takes the bits of `yes` where `condition` has ones, and those of `no` elsewhere.
    pub(super) fn select(&mut self, condition: &[Value], yes: &[Value], no: &[Value]) -> Vec<Value> {
        self.map([condition, yes, no], |this, [condition, yes, no]| this.builder.ins().bitselect(condition, yes, no))
    }

    /// Multiplies by a constant.
    pub(super) fn times(&mut self, value: Value, factor: i64) -> Value {
        match factor {
            1 => value,
            2.. if factor.count_ones() == 1 && factor < 1 << 31 => {
                self.builder.ins().ishl_imm_u(value, i64::from(factor.ilog2()))
            }
            _ => {
                let factor = self.constant_like(value, factor as u64);
                self.builder.ins().imul(value, factor)
            }
        }
    }

    /// Extends a 32-bit scalar to 64 bits, or the lanes of vectors to twice their size.
    pub(super) fn widen(&mut self, parts: &[Value], is_signed: bool) -> Vec<Value> {
        let halves = |&part: &Value| match (self.type_of(part), is_signed) {
            (I32, true) => vec![self.builder.ins().sextend(I64, part)],
            (I32, false) => vec![self.builder.ins().uextend(I64, part)],
            (_, true) => vec![self.builder.ins().swiden_low(part), self.builder.ins().swiden_high(part)],
            (_, false) => vec![self.builder.ins().uwiden_low(part), self.builder.ins().uwiden_high(part)],
        };
        parts.iter().flat_map(halves).collect()
    }

    /// Truncates a scalar or vectors from 64 bits to 32.
    pub(super) fn narrow(&mut self, parts: &[Value]) -> Vec<Value> {
        if let [scalar] = *parts {
            return vec![self.builder.ins().ireduce(I32, scalar)];
        }
        parts.chunks(2).map(|pair| self.shuffle_words([pair[0], pair[1]], [0, 2, 4, 6])).collect()
    }

    /// The upper 32 bits of each lane of 64-bit vectors.
    pub(super) fn upper_halves(&mut self, parts: &[Value]) -> Vec<Value> {
        parts.chunks(2).map(|pair| self.shuffle_words([pair[0], pair[1]], [1, 3, 5, 7])).collect()
    }

    /// Makes 64-bit vectors from the lower and the upper 32 bits of each lane.
    pub(super) fn join_halves(&mut self, lower: &[Value], upper: &[Value]) -> Vec<Value> {
        let mut parts = Vec::new();
        for (&lower, &upper) in lower.iter().zip(upper) {
            for words in [[0, 4, 1, 5], [2, 6, 3, 7]] {
                let joined = self.shuffle_words([lower, upper], words);
                parts.push(self.cast(I64X2, joined));
            }
        }
        parts
    }

    /// Makes a vector of the bytes at these indices among the 32 of two vectors.
    pub(super) fn shuffle(&mut self, vectors: [Value; 2], bytes: impl Iterator<Item = u8>) -> Value {
        let [first, second] = vectors.map(|part| self.cast(I8X16, part));
        let bytes = self.builder.func.dfg.immediates.push(bytes.collect());
        let joined = self.builder.ins().shuffle(first, second, bytes);
        self.cast(I32X4, joined)
    }

    /// Makes a vector of the 32-bit words at these indices among the eight of two vectors.
    pub(super) fn shuffle_words(&mut self, vectors: [Value; 2], words: [u8; 4]) -> Value {
        self.shuffle(vectors, words.into_iter().flat_map(|word| 4 * word..4 * word + 4))
    }

    /// Swaps the rows and columns of four vectors of four words.
    pub(super) fn transpose(&mut self, [a, b, c, d]: [Value; 4]) -> [Value; 4] {
        let [lower, upper] = [[0, 4, 1, 5], [2, 6, 3, 7]]
            .map(|words| [self.shuffle_words([a, b], words), self.shuffle_words([c, d], words)]);
        [(lower, 0), (lower, 2), (upper, 0), (upper, 2)]
            .map(|(pair, at)| self.shuffle_words(pair, [at, at + 1, at + 4, at + 5]))
    }

    /// Extracts one lane from a gang's vectors.
    pub(super) fn lane(&mut self, parts: &[Value], lane: usize) -> Value {
        let count = self.gang.lanes / parts.len();
        self.builder.ins().extractlane(parts[lane / count], (lane % count) as u8)
    }

    /// Builds vectors from the scalar that `scalar` emits for each lane.
    pub(super) fn build_vectors(&mut self, mut scalar: impl FnMut(&mut Self, usize) -> Value) -> Vec<Value> {
        let mut parts = Vec::new();
        for lane in 0..self.gang.lanes {
            let value = scalar(self, lane);
            let value = self.uncast(value);
            let ty = self.type_of(value);
            let ty = ty.by(128 / ty.bits()).expect("the scalar has 32 or 64 bits");
            let part = match lane as u32 % ty.lane_count() {
                0 if ty.lane_type().is_float() => self.builder.ins().splat(ty, value),
                0 => self.builder.ins().scalar_to_vector(ty, value),
                index => self.builder.ins().insertlane(parts.pop().expect("lane 0 began one"), value, index as u8),
            };
            parts.push(part);
        }
        self.map([&parts], |this, [part]| this.as_bits(part))
    }

    /// Emits an operation that has no vector instruction, once for each lane. For scalar operands it is emitted once.
    pub(super) fn scalarize<const N: usize>(
        &mut self,
        values: [&[Value]; N],
        mut each: impl FnMut(&mut Self, [Value; N]) -> Value,
    ) -> Vec<Value> {
        if !self.type_of(values[0][0]).is_vector() {
            return self.map(values, each);
        }
        self.build_vectors(|this, lane| {
            let scalars = values.map(|parts| this.lane(parts, lane));
            each(this, scalars)
        })
    }

    /// Converts a predicate's vectors to a mask with a bit for each lane.
    pub(super) fn bits(&mut self, parts: &[Value]) -> Value {
        if let Some(&bits) = self.known_bits.get(&parts[0]) {
            return bits;
        }
        let mut parts = parts.to_vec();
        while parts.len() > 1 {
            parts = parts.chunks(2).map(|pair| self.builder.ins().snarrow(pair[0], pair[1])).collect();
        }
        debug_assert!([I32X4, I16X8, I8X16].contains(&self.type_of(parts[0])));
        self.builder.ins().vhigh_bits(I32, parts[0])
    }

    /// Vectors with all ones in the active lanes, and zero in the others.
    pub(super) fn active_mask_vectors(&mut self, is_wide: bool) -> Vec<Value> {
        self.mask_vectors(self.mask, is_wide)
    }

    /// The inverse of [`bits`](Self::bits).
    pub(super) fn mask_vectors(&mut self, mask: Value, is_wide: bool) -> Vec<Value> {
        // A wide lane has its bit in both halves.
        let bits = self.constants(is_wide, |lane| 0x1_0000_0001 << lane);
        let mask = self.builder.ins().splat(I32X4, mask);
        self.map([&bits], |this, [bit]| {
            let ty = this.type_of(bit);
            let bit = this.cast(I32X4, bit);
            let own_bit = this.builder.ins().band(mask, bit);
            let is_active = this.builder.ins().icmp(IntCC::Equal, own_bit, bit);
            this.cast(ty, is_active)
        })
    }

    pub(super) fn load_vectors(
        &mut self,
        is_wide: bool,
        flags: MemFlagsData,
        address: Value,
        offset: i32,
    ) -> Vec<Value> {
        let types = self.part_types(Uniformity::Varying, is_wide).into_iter().zip(0..);
        types.map(|(ty, part)| self.builder.ins().load(ty, flags, address, offset + 16 * part)).collect()
    }

    pub(super) fn store_parts(&mut self, parts: &[Value], flags: MemFlagsData, address: Value, offset: i32) {
        for (&part, index) in parts.iter().zip(0..) {
            self.builder.ins().store(flags, part, address, offset + 16 * index);
        }
    }

    pub(super) fn load_scalar(&mut self, ty: Type, flags: MemFlagsData, address: Value, offset: i32) -> Value {
        match (ty.bytes(), ty.is_signed()) {
            (1, true) => self.builder.ins().sload8(I32, flags, address, offset),
            (1, false) => self.builder.ins().uload8(I32, flags, address, offset),
            (2, true) => self.builder.ins().sload16(I32, flags, address, offset),
            (2, false) => self.builder.ins().uload16(I32, flags, address, offset),
            (4, _) => self.builder.ins().load(I32, flags, address, offset),
            _ => self.builder.ins().load(I64, flags, address, offset),
        }
    }

    pub(super) fn store_scalar(&mut self, ty: Type, flags: MemFlagsData, value: Value, address: Value, offset: i32) {
        match ty.bytes() {
            1 => self.builder.ins().istore8(flags, value, address, offset),
            2 => self.builder.ins().istore16(flags, value, address, offset),
            _ => self.builder.ins().store(flags, value, address, offset),
        };
    }
}
