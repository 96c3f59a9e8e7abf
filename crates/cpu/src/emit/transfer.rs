//! Moves values between a gang's vectors and host addresses that have been checked.
//!
//! A lane's elements are moved together, as *words* of 32 bits, and are split or joined in vectors.

use cranelift_codegen::ir::types::{F32, F64, I8X16, I16X8, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::value::GangValue;
use super::{CHECKED, Emitter, TRUSTED, arguments};
use crate::ir::{Type, TypeKind};
use crate::run::CodeContext;

/// The host address of each lane.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Addresses {
    /// The first lane's address, and the distance in bytes from each lane's to the next.
    Spaced(Value, i64),
    /// A table with an entry for each lane, and its offset in the context.
    Listed(Table, i32),
}

/// What a table of addresses holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Table {
    /// 64-bit host addresses.
    Pointers,
    /// 32-bit indices, which are extended, multiplied by `scale` and added to `base`.
    Indices { base: Value, scale: i64, is_signed: bool },
}

/// The values that one lane loads or stores.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    pub ty: Type,
    pub count: usize,
}

impl Elements {
    pub fn bytes(self) -> usize {
        self.count * self.ty.bytes()
    }

    /// The offset in bytes of an element.
    pub fn offset(self, index: usize) -> i32 {
        (index * self.ty.bytes()) as i32
    }

    /// Whether the elements are moved as words. Otherwise each is moved by itself.
    fn fill_words(self) -> bool {
        !self.ty.is_wide() && self.bytes() >= 4
    }
}

impl Addresses {
    /// If the addresses are indices, replaces their base and returns the old one.
    pub fn replace_base(&mut self, new: Value) -> Option<Value> {
        let Self::Listed(Table::Indices { base, .. }, _) = self else { return None };
        Some(std::mem::replace(base, new))
    }

    /// Whether a load of this many bytes needs an instruction for each lane.
    pub fn is_gather(self, bytes: usize) -> bool {
        !matches!(self, Self::Spaced(_, 0)) && self.contiguous(bytes).is_none()
    }

    /// The first lane's address, if each lane's `bytes` follow those of the lane before.
    fn contiguous(self, bytes: usize) -> Option<Value> {
        match self {
            Self::Spaced(host, stride) if stride == bytes as i64 => Some(host),
            _ => None,
        }
    }
}

impl Emitter<'_, '_> {
    /// The address in the table entry that is `offset` bytes from `start`.
    fn table_entry(&mut self, table: Table, start: Value, offset: i32) -> Value {
        let Table::Indices { base, scale, is_signed } = table else {
            return self.builder.ins().load(I64, TRUSTED, start, offset);
        };
        let index = match is_signed {
            true => self.builder.ins().sload32(TRUSTED, start, offset),
            false => self.builder.ins().uload32(TRUSTED, start, offset),
        };
        let distance = self.times(index, scale);
        self.builder.ins().iadd(base, distance)
    }

    /// One lane's address, as a value and a constant to add to it.
    fn address_of_lane(&mut self, addresses: Addresses, lane: usize) -> (Value, i32) {
        match addresses {
            Addresses::Spaced(host, stride) => (host, lane as i32 * stride as i32),
            Addresses::Listed(table, offset) => {
                (self.table_entry(table, self.context, offset + lane as i32 * entry_bytes(table)), 0)
            }
        }
    }

    /// Loads one scalar for each lane, at `offset` from its address. `lane_bytes` is the size of a lane's whole access.
    fn load_scalars(&mut self, ty: Type, addresses: Addresses, offset: i32, lane_bytes: usize) -> Vec<Value> {
        let Some(host) = addresses.contiguous(lane_bytes).filter(|_| ty.bytes() == lane_bytes) else {
            return self.build_vectors(|this, lane| {
                let (host, lane_offset) = this.address_of_lane(addresses, lane);
                this.load_for_vector(ty, host, offset + lane_offset)
            });
        };
        if ty.bytes() >= 4 {
            return self.load_vectors(ty.is_wide(), CHECKED, host, offset);
        }
        let parts = 0..self.gang.lanes / 4;
        let load_part = |part: usize| {
            let [scalar, vector, short] = if ty.bytes() == 1 { [I32, I32X4, I8X16] } else { [I64, I64X2, I16X8] };
            let packed = self.builder.ins().load(scalar, CHECKED, host, offset + (4 * part * ty.bytes()) as i32);
            let packed = self.builder.ins().scalar_to_vector(vector, packed);
            let mut values = self.cast(short, packed);
            while self.type_of(values) != I32X4 {
                values = self.widen(&[values], ty.is_signed())[0];
            }
            values
        };
        parts.map(load_part).collect()
    }

    /// Loads 1, 2, 4 or 8 words for each lane, and returns the vectors of each word.
    fn load_words(&mut self, count: usize, addresses: Addresses, offset: i32) -> Vec<Vec<Value>> {
        if count <= 2 {
            let parts = self.load_scalars(bits(32 * count as u32), addresses, offset, 4 * count);
            return if count == 1 { vec![parts] } else { vec![self.narrow(&parts), self.upper_halves(&parts)] };
        }
        let mut words = vec![Vec::new(); count];
        for first in (0..self.gang.lanes).step_by(4) {
            for (words, offset) in words.chunks_mut(4).zip((offset..).step_by(16)) {
                let rows = std::array::from_fn(|lane| {
                    let (host, lane_offset) = self.address_of_lane(addresses, first + lane);
                    self.builder.ins().load(I32X4, CHECKED, host, offset + lane_offset)
                });
                words.iter_mut().zip(self.transpose(rows)).for_each(|(word, part)| word.push(part));
            }
        }
        words
    }

    /// Loads each lane's elements at `offset` from its address, and returns the vectors of each element. Inactive lanes
    /// load too.
    pub(super) fn load_lanes(&mut self, elements: Elements, addresses: Addresses, offset: i32) -> Vec<Vec<Value>> {
        let Elements { ty, count } = elements;
        let offsets = (0..count).map(|index| elements.offset(index));
        if let Addresses::Spaced(host, 0) = addresses {
            let scalars = self.load_uniform(elements, host, offset);
            return scalars.into_iter().map(|scalar| self.splat(scalar)).collect();
        } else if !elements.fill_words() {
            return offsets.map(|at| self.load_scalars(ty, addresses, offset + at, elements.bytes())).collect();
        }
        let words = self.load_words(elements.bytes() / 4, addresses, offset);
        let split = |at: i32| {
            let shifted = self.map([&words[at as usize / 4]], |this, [word]| match at % 4 {
                0 => word,
                bytes => this.builder.ins().ushr_imm_u(word, 8 * i64::from(bytes)),
            });
            let is_highest = (at as usize + ty.bytes()).is_multiple_of(4);
            match (ty.is_signed(), is_highest) {
                (true, _) => self.extend(ty, &shifted),
                (false, false) => self.extend(bits(ty.all_bits()), &shifted),
                (false, true) => shifted,
            }
        };
        offsets.map(split).collect()
    }

    /// Loads elements that are the same for all lanes, as scalars.
    pub(super) fn load_uniform(&mut self, elements: Elements, host: Value, offset: i32) -> Vec<Value> {
        let ty = elements.ty;
        let load = |index| match ty.is_float() {
            true => self.load_for_vector(ty, host, offset + elements.offset(index)),
            false => self.load_scalar(ty, CHECKED, host, offset + elements.offset(index)),
        };
        (0..elements.count).map(load).collect()
    }

    /// Loads a scalar straight into a vector register if it fills a lane, and returns its bits.
    fn load_for_vector(&mut self, ty: Type, host: Value, offset: i32) -> Value {
        if ty.bytes() < 4 {
            return self.load_scalar(ty, CHECKED, host, offset);
        }
        let float = self.builder.ins().load(if ty.is_wide() { F64 } else { F32 }, CHECKED, host, offset);
        self.as_bits(float)
    }

    /// The inverse of [`load_scalars`](Self::load_scalars).
    fn store_scalars(&mut self, ty: Type, parts: &[Value], addresses: Addresses, offset: i32, lane_bytes: usize) {
        let Some(host) = addresses.contiguous(lane_bytes).filter(|_| ty.bytes() == lane_bytes) else {
            for lane in 0..self.gang.lanes {
                let (host, lane_offset) = self.address_of_lane(addresses, lane);
                let value = self.lane(parts, lane);
                self.store_scalar(ty, CHECKED, value, host, offset + lane_offset);
            }
            return;
        };
        if ty.bytes() >= 4 {
            return self.store_parts(parts, CHECKED, host, offset);
        }
        // Narrowing saturates, which changes no value that has been sign-extended.
        let parts = self.extend(Type::new(TypeKind::Signed, ty.all_bits()), parts);
        for (part, mut values) in parts.into_iter().enumerate() {
            while self.type_of(values).lane_bits() > ty.all_bits() {
                values = self.builder.ins().snarrow(values, values);
            }
            let packed = self.cast(if ty.bytes() == 1 { I32X4 } else { I64X2 }, values);
            let packed = self.builder.ins().extractlane(packed, 0);
            self.builder.ins().store(CHECKED, packed, host, offset + (4 * part * ty.bytes()) as i32);
        }
    }

    /// The inverse of [`load_words`](Self::load_words).
    fn store_words(&mut self, words: &[Vec<Value>], addresses: Addresses) {
        match words {
            [word] => return self.store_scalars(bits(32), word, addresses, 0, 4),
            [lower, upper] => {
                let parts = self.join_halves(lower, upper);
                return self.store_scalars(bits(64), &parts, addresses, 0, 8);
            }
            _ => {}
        }
        for part in 0..self.gang.lanes / 4 {
            for (words, offset) in words.chunks(4).zip((0..).step_by(16)) {
                let rows = self.transpose(std::array::from_fn(|word| words[word][part]));
                for (lane, row) in rows.into_iter().enumerate() {
                    let (host, lane_offset) = self.address_of_lane(addresses, 4 * part + lane);
                    self.builder.ins().store(CHECKED, row, host, offset + lane_offset);
                }
            }
        }
    }

    /// Stores the vectors of each element for every lane, whether it is active or not.
    pub(super) fn store_lanes(&mut self, elements: Elements, values: &[Vec<Value>], addresses: Addresses) {
        let ty = elements.ty;
        if !elements.fill_words() {
            for (index, parts) in values.iter().enumerate() {
                self.store_scalars(ty, parts, addresses, elements.offset(index), elements.bytes());
            }
            return;
        }
        let join = |fields: &[Vec<Value>]| {
            let first = self.extend(bits(ty.all_bits()), &fields[0]);
            fields.iter().enumerate().skip(1).fold(first, |word, (index, field)| {
                let field = self.extend(bits(ty.all_bits()), field);
                self.map([&word, &field], |this, [word, field]| {
                    let field = this.builder.ins().ishl_imm_u(field, 8 * i64::from(elements.offset(index)));
                    this.builder.ins().bor(word, field)
                })
            })
        };
        let words = Vec::from_iter(values.chunks(4 / ty.bytes()).map(join));
        self.store_words(&words, addresses);
    }

    /// Emits a loop over the active lanes, in order. `body` is passed the lane's number, its host address, and its part
    /// of each of `values`.
    pub(super) fn for_each_active_lane(
        &mut self,
        addresses: Addresses,
        values: &[GangValue],
        body: impl FnOnce(&mut Self, Value, Value, &[Value]),
    ) {
        for (index, value) in values.iter().enumerate().filter(|(_, value)| !value.is_uniform()) {
            let parts = self.vectors(value);
            self.store_parts(&parts, TRUSTED, self.context, CodeContext::operand(index));
        }
        let [head, after] = [(); 2].map(|()| self.builder.create_block());
        self.finish_path(&[self.mask], head, head);
        let remaining = self.builder.append_block_param(head, I32);
        let lane = self.builder.ins().ctz(remaining);
        let host = match addresses {
            Addresses::Spaced(host, stride) => self.indexed_address(host, lane, stride, false),
            Addresses::Listed(table, offset) => {
                let entry = self.indexed_address(self.context, lane, entry_bytes(table).into(), false);
                self.table_entry(table, entry, offset)
            }
        };
        let own_part = |(index, value): (usize, &GangValue)| {
            if value.is_uniform() {
                return value.parts[0];
            }
            let ty = self.type_of(value.parts[0]).lane_type();
            let slot = self.indexed_address(self.context, lane, ty.bytes().into(), false);
            self.builder.ins().load(ty, TRUSTED, slot, CodeContext::operand(index))
        };
        let scalars = Vec::from_iter(values.iter().enumerate().map(own_part));
        body(self, lane, host, &scalars);
        // Clear the lowest set bit.
        let less = self.builder.ins().iadd_imm_s(remaining, -1);
        let remaining = self.builder.ins().band(remaining, less);
        self.builder.ins().brif(remaining, head, &arguments(&[remaining]), after, &[]);
        self.builder.switch_to_block(after);
    }

    /// Stores one lane's elements, which are scalars.
    pub(super) fn store_lane(&mut self, elements: Elements, scalars: &[Value], host: Value) {
        for (index, &scalar) in scalars.iter().enumerate() {
            self.store_scalar(elements.ty, CHECKED, scalar, host, elements.offset(index));
        }
    }

    /// Stores the elements of the active lanes.
    pub(super) fn store_active_lanes(&mut self, elements: Elements, values: &[GangValue], addresses: Addresses) {
        let store_each = |this: &mut Self| {
            this.for_each_active_lane(addresses, values, |this, _, host, own| this.store_lane(elements, own, host));
        };
        let done = self.builder.create_block();
        if let Addresses::Spaced(_, 1..) = addresses {
            let partial = self.builder.create_block();
            self.require_all_active(partial);
            let vectors = Vec::from_iter(values.iter().map(|value| self.vectors(value)));
            self.store_lanes(elements, &vectors, addresses);
            self.finish_path(&[], done, partial);
            self.rarely(store_each);
        } else {
            store_each(self);
        }
        self.finish_path(&[], done, done);
    }
}

fn entry_bytes(table: Table) -> i32 {
    if let Table::Pointers = table { 8 } else { 4 }
}

fn bits(count: u32) -> Type {
    Type::new(TypeKind::Bits, count)
}
