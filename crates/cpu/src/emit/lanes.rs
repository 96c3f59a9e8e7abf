//! Values for all the lanes of a gang, as scalars or as vectors of 128 bits.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I16X8, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self, ConstantData, Endianness, InstBuilder, InstructionData, MemFlagsData, Value};

use super::Emitter;
use crate::opcode::Type;
use crate::shape::{Gang, Shape};

/// The parts are integers, whatever they stand for.
#[derive(Clone, Debug)]
pub(super) struct Lanes {
    pub shape: Shape,
    /// The first lane's value; a base and then the index's parts; or vectors.
    pub parts: Vec<Value>,
}

impl Lanes {
    pub fn uniform(value: Value) -> Self {
        Self { shape: Shape::Uniform, parts: vec![value] }
    }
}

/// The types of the parts of a value that has this shape.
pub(super) fn part_types(gang: Gang, shape: Shape, is_wide: bool) -> Vec<ir::Type> {
    match (shape, is_wide) {
        (Shape::Varying, false) => vec![I32X4; gang.lanes / 4],
        (Shape::Varying, true) => vec![I64X2; gang.lanes / 2],
        (Shape::Indexed { step: Some(_), .. }, _) => vec![I64, I32],
        (Shape::Indexed { .. }, _) => [vec![I64], part_types(gang, Shape::Varying, false)].concat(),
        (_, false) => vec![I32],
        (_, true) => vec![I64],
    }
}

impl Emitter<'_, '_> {
    pub(super) fn part_types(&self, shape: Shape, is_wide: bool) -> Vec<ir::Type> {
        part_types(self.gang, shape, is_wide)
    }

    pub(super) fn type_of(&self, value: Value) -> ir::Type {
        self.b.func.dfg.value_type(value)
    }

    pub(super) fn is_wide_value(&self, value: Value) -> bool {
        self.type_of(value).lane_bits() == 64
    }

    pub(super) fn cast(&mut self, to: ir::Type, value: Value) -> Value {
        match self.type_of(value) == to {
            true => value,
            false => self.b.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value),
        }
    }

    fn vector_constant(&mut self, of: ir::Type, lane: impl Fn(u64) -> u64) -> Value {
        let bytes = |index: u32| lane(index.into()).to_le_bytes().into_iter().take(of.lane_bits() as usize / 8);
        let constant = self.b.func.dfg.constants.insert(ConstantData::from_iter((0..of.lane_count()).flat_map(bytes)));
        self.b.ins().vconst(of, constant)
    }

    /// The same bits in each lane of an integer type.
    pub(super) fn constant(&mut self, of: ir::Type, bits: u64) -> Value {
        match of {
            I32 => self.b.ins().iconst(of, i64::from(bits as u32)),
            I64 => self.b.ins().iconst(of, bits as i64),
            _ => self.vector_constant(of, |_| bits),
        }
    }

    pub(super) fn like(&mut self, value: Value, bits: u64) -> Value {
        self.constant(self.type_of(value), bits)
    }

    /// Vectors that have in each lane what `lane` gives for its number.
    pub(super) fn constants(&mut self, is_wide: bool, lane: impl Fn(u64) -> u64) -> Vec<Value> {
        let types = self.part_types(Shape::Varying, is_wide).into_iter().zip(0..);
        types
            .map(|(of, part)| self.vector_constant(of, |index| lane(part * u64::from(of.lane_count()) + index)))
            .collect()
    }

    /// Does the same to each part of some values that are alike.
    pub(super) fn map<const N: usize>(
        &mut self,
        values: [&[Value]; N],
        mut each: impl FnMut(&mut Self, [Value; N]) -> Value,
    ) -> Vec<Value> {
        (0..values[0].len()).map(|part| each(self, values.map(|parts| parts[part]))).collect()
    }

    pub(super) fn splat(&mut self, scalar: Value) -> Vec<Value> {
        let types = self.part_types(Shape::Varying, self.is_wide_value(scalar));
        let vector = match self.b.func.dfg.value_def(scalar).inst().map(|inst| self.b.func.dfg.insts[inst]) {
            Some(InstructionData::UnaryImm { imm, .. }) => self.constant(types[0], imm.bits() as u64),
            _ => self.b.ins().splat(types[0], scalar),
        };
        vec![vector; types.len()]
    }

    pub(super) fn stepped(&mut self, first: Value, step: i32) -> Vec<Value> {
        let (first, steps) = (self.splat(first), self.constants(false, |lane| lane.wrapping_mul(step as u64)));
        self.map([&first, &steps], |emitter, [first, steps]| emitter.b.ins().iadd(first, steps))
    }

    /// Each lane's value.
    pub(super) fn vectors(&mut self, lanes: &Lanes) -> Vec<Value> {
        match lanes.shape {
            Shape::Varying => lanes.parts.clone(),
            Shape::Uniform => self.splat(lanes.parts[0]),
            Shape::Stepped(step) => self.stepped(lanes.parts[0], step),
            Shape::Indexed { scale, is_signed, step } => {
                let index = step.map_or_else(|| lanes.parts[1..].to_vec(), |step| self.stepped(lanes.parts[1], step));
                let (base, index) = (self.splat(lanes.parts[0]), self.widen(&index, is_signed));
                self.map([&base, &index], |emitter, [base, index]| {
                    let offset = emitter.times(index, scale);
                    emitter.b.ins().iadd(base, offset)
                })
            }
        }
    }

    /// One lane of a value whose shape has a step.
    pub(super) fn scalar_at(&mut self, lanes: &Lanes, lane: i64) -> Value {
        let (Shape::Stepped(step) | Shape::Indexed { step: Some(step), .. }) = lanes.shape else {
            return lanes.parts[0];
        };
        let (first, offset) = (lanes.parts[lanes.parts.len() - 1], self.constant(I32, (lane * i64::from(step)) as u64));
        let index = if lane == 0 { first } else { self.b.ins().iadd(first, offset) };
        let Shape::Indexed { scale, is_signed, .. } = lanes.shape else { return index };
        let index = self.widen(&[index], is_signed)[0];
        let offset = self.times(index, scale);
        self.b.ins().iadd(lanes.parts[0], offset)
    }

    pub(super) fn times(&mut self, value: Value, factor: i64) -> Value {
        match factor {
            1 => value,
            2.. if factor.count_ones() == 1 && factor < 1 << 31 => {
                self.b.ins().ishl_imm_u(value, i64::from(factor.ilog2()))
            }
            _ => {
                let factor = self.like(value, factor as u64);
                self.b.ins().imul(value, factor)
            }
        }
    }

    /// From 32 bits to 64, for a scalar or vectors.
    pub(super) fn widen(&mut self, parts: &[Value], is_signed: bool) -> Vec<Value> {
        let halves = |&part: &Value| match (self.type_of(part), is_signed) {
            (I32, true) => vec![self.b.ins().sextend(I64, part)],
            (I32, false) => vec![self.b.ins().uextend(I64, part)],
            (_, true) => vec![self.b.ins().swiden_low(part), self.b.ins().swiden_high(part)],
            (_, false) => vec![self.b.ins().uwiden_low(part), self.b.ins().uwiden_high(part)],
        };
        parts.iter().flat_map(halves).collect()
    }

    /// The lower 32 bits, likewise.
    pub(super) fn narrow(&mut self, parts: &[Value]) -> Vec<Value> {
        if let [scalar] = *parts {
            return vec![self.b.ins().ireduce(I32, scalar)];
        }
        parts.chunks(2).map(|pair| self.pick([pair[0], pair[1]], [0, 2, 4, 6])).collect()
    }

    /// Takes these of two vectors' 32 bytes.
    pub(super) fn shuffle(&mut self, vectors: [Value; 2], bytes: impl Iterator<Item = u8>) -> Value {
        let ([first, second], bytes) =
            (vectors.map(|part| self.cast(I8X16, part)), self.b.func.dfg.immediates.push(bytes.collect()));
        let joined = self.b.ins().shuffle(first, second, bytes);
        self.cast(I32X4, joined)
    }

    /// Likewise for their eight words.
    pub(super) fn pick(&mut self, vectors: [Value; 2], words: [u8; 4]) -> Value {
        self.shuffle(vectors, words.into_iter().flat_map(|word| 4 * word..4 * word + 4))
    }

    /// Swaps the rows and columns of four vectors of four words.
    pub(super) fn transpose(&mut self, [a, b, c, d]: [Value; 4]) -> [Value; 4] {
        let [lower, upper] =
            [[0, 4, 1, 5], [2, 6, 3, 7]].map(|words| [self.pick([a, b], words), self.pick([c, d], words)]);
        [(lower, 0), (lower, 2), (upper, 0), (upper, 2)].map(|(pair, at)| self.pick(pair, [at, at + 1, at + 4, at + 5]))
    }

    pub(super) fn lane(&mut self, parts: &[Value], lane: usize) -> Value {
        let count = self.gang.lanes / parts.len();
        self.b.ins().extractlane(parts[lane / count], (lane % count) as u8)
    }

    /// Makes vectors of a scalar for each lane.
    pub(super) fn gather(&mut self, mut scalar: impl FnMut(&mut Self, usize) -> Value) -> Vec<Value> {
        let mut parts = Vec::new();
        for lane in 0..self.gang.lanes {
            let value = scalar(self, lane);
            let of = if self.is_wide_value(value) { I64X2 } else { I32X4 };
            let part = match lane as u32 % of.lane_count() {
                0 => self.b.ins().scalar_to_vector(of, value),
                place => self.b.ins().insertlane(parts.pop().expect("lane 0 began one"), value, place as u8),
            };
            parts.push(part);
        }
        parts
    }

    /// For what has no vector instruction: works on scalars, or takes vectors apart.
    pub(super) fn by_lane<const N: usize>(
        &mut self,
        values: [&[Value]; N],
        mut each: impl FnMut(&mut Self, [Value; N]) -> Value,
    ) -> Vec<Value> {
        if !self.type_of(values[0][0]).is_vector() {
            return self.map(values, each);
        }
        self.gather(|emitter, lane| {
            let scalars = values.map(|parts| emitter.lane(parts, lane));
            each(emitter, scalars)
        })
    }

    /// A bit for each lane of a predicate.
    pub(super) fn bits(&mut self, parts: &[Value]) -> Value {
        if let Some(&bits) = self.known_bits.get(&parts[0]) {
            return bits;
        }
        let mut parts = parts.to_vec();
        while parts.len() > 1 {
            parts = parts.chunks(2).map(|pair| self.b.ins().snarrow(pair[0], pair[1])).collect();
        }
        debug_assert!([I32X4, I16X8, I8X16].contains(&self.type_of(parts[0])));
        self.b.ins().vhigh_bits(I32, parts[0])
    }

    /// All ones in the lanes that are running.
    pub(super) fn mask_vectors(&mut self, is_wide: bool) -> Vec<Value> {
        // A wide lane has its bit in both halves.
        let bits = self.constants(is_wide, |lane| 0x1_0000_0001 << lane);
        let mask = self.b.ins().splat(I32X4, self.mask);
        self.map([&bits], |emitter, [bit]| {
            let (of, bit) = (emitter.type_of(bit), emitter.cast(I32X4, bit));
            let own = emitter.b.ins().band(mask, bit);
            let is_running = emitter.b.ins().icmp(IntCC::Equal, own, bit);
            emitter.cast(of, is_running)
        })
    }

    pub(super) fn load_vectors(
        &mut self,
        is_wide: bool,
        flags: MemFlagsData,
        address: Value,
        offset: i32,
    ) -> Vec<Value> {
        let types = self.part_types(Shape::Varying, is_wide).into_iter().zip(0..);
        types.map(|(of, part)| self.b.ins().load(of, flags, address, offset + 16 * part)).collect()
    }

    pub(super) fn store_parts(&mut self, parts: &[Value], flags: MemFlagsData, address: Value, offset: i32) {
        parts
            .iter()
            .zip(0..)
            .for_each(|(&part, index)| _ = self.b.ins().store(flags, part, address, offset + 16 * index));
    }

    pub(super) fn load_scalar(&mut self, of: Type, flags: MemFlagsData, address: Value, offset: i32) -> Value {
        match (of.bytes(), of.is_signed()) {
            (1, true) => self.b.ins().sload8(I32, flags, address, offset),
            (1, false) => self.b.ins().uload8(I32, flags, address, offset),
            (2, true) => self.b.ins().sload16(I32, flags, address, offset),
            (2, false) => self.b.ins().uload16(I32, flags, address, offset),
            (4, _) => self.b.ins().load(I32, flags, address, offset),
            _ => self.b.ins().load(I64, flags, address, offset),
        }
    }

    pub(super) fn store_scalar(&mut self, of: Type, flags: MemFlagsData, value: Value, address: Value, offset: i32) {
        match of.bytes() {
            1 => self.b.ins().istore8(flags, value, address, offset),
            2 => self.b.ins().istore16(flags, value, address, offset),
            _ => self.b.ins().store(flags, value, address, offset),
        };
    }
}
