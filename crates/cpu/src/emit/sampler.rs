//! Emits *samplers*. A sampler is a function that samples one mip level of a texture for the lanes of a gang, and is
//! compiled for one format, one way of sampling and one kind of lookup.

use std::mem::offset_of;
use std::sync::LazyLock;

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I32, I32X4, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::transfer::{Addresses, Elements, Table};
use super::{Emitter, READ_ONLY, TRUSTED, arguments};
use crate::ir::{Geometry, Type, TypeKind};
use crate::launch::{Addressing, ChannelType};
use crate::run::{CodeContext, FILTER_BITS, LaneWords, SamplerKind, TextureLevel};

/// A GPU's texture unit truncates a normalised coordinate to this many fractional bits.
const COORDINATE_BITS: i64 = 21;

/// A coordinate that is further than this from zero counts as this far. No texture that is sampled is nearly so large.
const MAX_COORDINATE: f32 = (1 << 21) as f32;

/// The linear value of each sRGB byte, times 255.
static SRGB: LazyLock<[f32; 256]> = LazyLock::new(|| {
    std::array::from_fn(|byte| byte as f32 / 255.0)
        .map(|value: f32| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) })
        .map(|value| 255.0 * value)
});

/// A texel's place along one axis, for four lanes. `T` is a vector, or the offset in the context at which it is kept.
#[derive(Clone, Copy)]
struct Place<T = Value> {
    /// The index, which is within the level.
    index: T,
    /// All ones, or 0 in a lane that reads the border instead. It is `None` if no lane can.
    is_inside: Option<T>,
    /// The texel's weight, or `None` if that is 1.
    weight: Option<T>,
}

impl<T> Place<T> {
    fn map<U>(self, mut each: impl FnMut(T) -> U) -> Place<U> {
        Place { index: each(self.index), is_inside: self.is_inside.map(&mut each), weight: self.weight.map(each) }
    }
}

/// A row of texels for four lanes: the number of texels before it, and its place along y and z. The number has 64 bits
/// if the texture is huge.
type Row = (Vec<Value>, Place);

impl Emitter<'_, '_> {
    /// Emits the body of a [`SamplerCode`](crate::run::SamplerCode).
    ///
    /// Each axis has a short loop of its own, and a last loop loads the texels. The processor can overlap the
    /// iterations of those, which it could not if they were one long loop.
    pub(super) fn sampler(&mut self, kind: &SamplerKind, level: Value, lanes: Value) {
        let sides = [0, 1, 2].map(|axis| {
            let offset = offset_of!(TextureLevel, size) + 4 * axis;
            let side = self.builder.ins().load(I32, READ_ONLY, level, offset as i32);
            self.splat(side)[0]
        });
        let start = self.builder.ins().load(I64, READ_ONLY, level, offset_of!(TextureLevel, address) as i32);
        let end = self.indexed_address(self.context, lanes, 4, false);
        let axes = if kind.geometry == Geometry::Layered { 3 } else { kind.geometry.axes() };
        let places_along = |this: &mut Self, axis: usize, part: Value| {
            let coordinate = this.builder.ins().load(I32X4, TRUSTED, part, CodeContext::operand(1 + axis));
            this.places(kind, axis, coordinate, sides[axis])
        };
        let common_rows = kind.has_one_row.then(|| {
            let places = Vec::from_iter((1..axes).map(|axis| places_along(self, axis, self.context)));
            self.rows(kind, &places, sides)
        });
        let mut kept = Vec::new();
        for axis in 0..if kind.has_one_row { 1 } else { axes } {
            self.for_each_part(end, |this, part| {
                let places = places_along(this, axis, part).into_iter();
                kept.push(Vec::from_iter(places.map(|place| place.map(|vector| this.keep(vector, part)))));
            });
        }
        self.for_each_part(end, |this, part| {
            let mut load = |offset| this.builder.ins().load(I32X4, TRUSTED, part, offset);
            let places =
                Vec::from_iter(kept.iter().map(|axis| Vec::from_iter(axis.iter().map(|at| at.map(&mut load)))));
            let rows = common_rows.unwrap_or_else(|| this.rows(kind, &places[1..], sides));
            let channels = this.filter(kind, start, &places[0], &rows);
            for index in 0..4 {
                let channel = channels.get(index).map(|&channel| this.normalize(kind, channel));
                let channel = channel.unwrap_or_else(|| this.constant(I32X4, 0));
                this.builder.ins().store(TRUSTED, channel, part, CodeContext::texel(index));
            }
        });
        self.builder.ins().return_(&[]);
    }

    /// Emits a loop over four lanes at a time. `body` is passed an address: adding the offset of an array in the
    /// context to it gives the address of those lanes in the array. The loop stops when that reaches `end`.
    fn for_each_part(&mut self, end: Value, body: impl FnOnce(&mut Self, Value)) {
        let [head, done] = [(); 2].map(|()| self.builder.create_block());
        self.finish_path(&[self.context], head, head);
        let part = self.builder.append_block_param(head, I64);
        body(self, part);
        let next = self.builder.ins().iadd_imm_s(part, 16);
        let has_more = self.builder.ins().icmp(IntCC::UnsignedLessThan, next, end);
        self.builder.ins().brif(has_more, head, &arguments(&[next]), done, &[]);
        self.builder.switch_to_block(done);
    }

    /// Allocates scratch memory for a word in each lane, and returns its offset in the context.
    fn allocate_words(&mut self) -> i32 {
        self.scratch_used += size_of::<LaneWords>();
        CodeContext::scratch(self.scratch_used - size_of::<LaneWords>())
    }

    /// Stores four lanes of a new array, and returns the array's offset in the context.
    fn keep(&mut self, vector: Value, part: Value) -> i32 {
        let offset = self.allocate_words();
        self.builder.ins().store(TRUSTED, vector, part, offset);
        offset
    }

    /// Finds the texel that a coordinate is in, or the two whose centres surround it.
    fn places(&mut self, kind: &SamplerKind, axis: usize, coordinate: Value, side: Value) -> Vec<Place> {
        if kind.is_fetch || axis >= kind.geometry.axes() {
            let largest = self.constant(I32X4, i32::MAX as u64);
            let index = self.builder.ins().umin(coordinate, largest);
            return vec![self.place(if kind.is_fetch { Addressing::Border } else { Addressing::Clamp }, index, side)];
        }
        // A NaN counts as zero.
        let is_number = self.compare_floats(FloatCC::Ordered, coordinate, coordinate);
        let coordinate = self.builder.ins().band(coordinate, is_number);
        let coordinate = self.clamp_magnitude(coordinate, MAX_COORDINATE);
        let is_blended = kind.is_linear || kind.gathered.is_some();
        if !is_blended && !kind.normalized {
            let index = self.floor(coordinate);
            return vec![self.place(kind.addressing, index, side)];
        }
        let half_steps = self.half_steps(kind, coordinate, side);
        if !is_blended {
            let index = self.builder.ins().sshr_imm_u(half_steps, FILTER_BITS + 1);
            return vec![self.place(kind.addressing, index, side)];
        }
        // The distance from the centre of the first texel, rounded to the nearest step.
        let from_centre = self.add_integer(half_steps, 1 - (1 << FILTER_BITS));
        let steps = self.builder.ins().sshr_imm_u(from_centre, 1);
        let before = self.builder.ins().sshr_imm_u(steps, FILTER_BITS);
        let after = self.add_integer(before, 1);
        let past = self.and_bits(steps, (1 << FILTER_BITS) - 1);
        let past = self.single_of(past);
        let past = self.scale(past, 1.0 / (1 << FILTER_BITS) as f32);
        let one = self.float_constant(past, 1.0);
        let short = self.subtract(one, past);
        let place = |(index, weight)| Place { weight: Some(weight), ..self.place(kind.addressing, index, side) };
        [(before, short), (after, past)].map(place).into()
    }

    /// Converts a coordinate to a number of halves of a filter's step, rounded down. Whole turns of a texture that
    /// repeats are dropped.
    fn half_steps(&mut self, kind: &SamplerKind, coordinate: Value, side: Value) -> Value {
        if !kind.normalized {
            let half_steps = self.scale(coordinate, (2 << FILTER_BITS) as f32);
            return self.floor(half_steps);
        }
        let bits = COORDINATE_BITS;
        let (whole, rounded) = self.nearest(coordinate);
        let rest = self.subtract(coordinate, rounded);
        let rest = self.scale(rest, (1 << bits) as f32);
        let rest = self.floor(rest);
        let borrowed = self.builder.ins().sshr_imm_u(rest, bits);
        let turns = self.builder.ins().iadd(whole, borrowed);
        let turns = match kind.addressing {
            Addressing::Wrap => self.constant(I32X4, 0),
            Addressing::Mirror => self.and_bits(turns, 1),
            Addressing::Clamp | Addressing::Border => {
                let [least, greatest] = [-2i32, 2].map(|turns| self.constant(I32X4, turns as u64));
                self.clamp_integer(turns, least, greatest)
            }
        };
        let fraction = self.and_bits(rest, (1 << bits) - 1);
        let texels = self.wide_product([&[fraction], &[side]], false);
        let half_steps =
            self.map([&texels], |this, [part]| this.builder.ins().ushr_imm_u(part, bits - FILTER_BITS - 1));
        let in_turn = self.narrow(&half_steps)[0];
        let per_turn = self.builder.ins().ishl_imm_u(side, FILTER_BITS + 1);
        let skipped = self.builder.ins().imul(turns, per_turn);
        self.builder.ins().iadd(skipped, in_turn)
    }

    /// Applies an addressing mode. For a texture that repeats, the index is at most one texel outside the first period.
    fn place(&mut self, addressing: Addressing, index: Value, side: Value) -> Place {
        let zero = self.constant(I32X4, 0);
        let last = self.add_integer(side, -1);
        let moved = match addressing {
            Addressing::Clamp | Addressing::Border => index,
            Addressing::Wrap => {
                // The place that is within the texture is the least of these as an unsigned number.
                let earlier = self.builder.ins().isub(index, side);
                let later = self.builder.ins().iadd(index, side);
                let other = self.builder.ins().umin(earlier, later);
                self.builder.ins().umin(index, other)
            }
            Addressing::Mirror => {
                let last_of_period = self.builder.ins().iadd(side, last);
                let reflected = self.builder.ins().isub(last_of_period, index);
                self.builder.ins().smin(index, reflected)
            }
        };
        let within = self.clamp_integer(moved, zero, last);
        let is_inside =
            (addressing == Addressing::Border).then(|| self.builder.ins().icmp(IntCC::Equal, within, index));
        Place { index: within, is_inside, weight: None }
    }

    fn clamp_integer(&mut self, value: Value, least: Value, greatest: Value) -> Value {
        let value = self.builder.ins().smin(value, greatest);
        self.builder.ins().smax(value, least)
    }

    /// Combines two places along different axes into one with this index.
    fn combine(&mut self, index: Value, first: Place, second: Place) -> Place {
        let is_inside = [first, second].into_iter().filter_map(|place| place.is_inside);
        let is_inside = is_inside.reduce(|a, b| self.builder.ins().band(a, b));
        let weight = [first, second].into_iter().filter_map(|place| place.weight).reduce(|a, b| self.multiply(a, b));
        Place { index, is_inside, weight }
    }

    /// Lists the row at each combination of the places along y and z.
    fn rows(&mut self, kind: &SamplerKind, places: &[Vec<Place>], sides: [Value; 3]) -> Vec<Row> {
        let rows = match places {
            [] => vec![Place { index: self.constant(I32X4, 0), is_inside: None, weight: None }],
            [rows] => rows.clone(),
            [in_slice, slices, ..] => {
                let mut rows = Vec::new();
                for &slice in slices {
                    let first = self.builder.ins().imul(slice.index, sides[1]);
                    for &row in in_slice {
                        let index = self.builder.ins().iadd(first, row.index);
                        rows.push(self.combine(index, row, slice));
                    }
                }
                rows
            }
        };
        let locate = |row: Place| match kind.is_huge {
            true => (self.wide_product([&[row.index], &[sides[0]]], false), row),
            false => (vec![self.builder.ins().imul(row.index, sides[0])], row),
        };
        rows.into_iter().map(locate).collect()
    }

    /// Lists the addresses of each lane's texel in this column of a row, in a level whose first texel is at `start`.
    fn list_texels(&mut self, kind: &SamplerKind, start: Value, row: &[Value], column: Value) -> Addresses {
        let offset = self.allocate_words();
        let scale = kind.format.bytes as i64;
        let column = if kind.is_huge { self.widen(&[column], false) } else { vec![column] };
        let mut entries = self.map([row, &column], |this, [row, column]| this.builder.ins().iadd(row, column));
        let mut table = Table::Indices { base: start, scale, is_signed: false };
        if kind.is_huge {
            let start = self.splat(start)[0];
            table = Table::Pointers;
            entries = self.map([&entries], |this, [texels]| {
                let bytes = this.times(texels, scale);
                this.builder.ins().iadd(start, bytes)
            });
        }
        self.store_parts(&entries, TRUSTED, self.context, offset);
        Addresses::Listed(table, offset)
    }

    /// Blends the texels where the columns cross the rows, or gathers one channel of them. Returns the results that are
    /// not zero.
    fn filter(&mut self, kind: &SamplerKind, start: Value, columns: &[Place], rows: &[Row]) -> Vec<Value> {
        let corners = rows.iter().flat_map(|row| columns.iter().map(move |&column| (column, row)));
        let mut results = Vec::new();
        for (number, (column, (row_start, row))) in corners.enumerate() {
            let addresses = self.list_texels(kind, start, row_start, column.index);
            let corner = self.combine(column.index, column, *row);
            let mut kept = corner.is_inside;
            if let Some(weight) = corner.weight.filter(|_| kind.gathered.is_none())
                && let ChannelType::F16 | ChannelType::F32 = kind.format.channel_type
            {
                // A texel with a weight of zero must not count, even if it is infinite.
                let zero = self.constant(I32X4, 0);
                let counts = self.compare_floats(FloatCC::GreaterThan, weight, zero);
                kept = Some(kept.map_or(counts, |is_inside| self.builder.ins().band(is_inside, counts)));
            }
            let mut texel = self.texel(kind, addresses);
            if let Some(kept) = kept {
                texel = self.map([&texel], |this, [channel]| this.builder.ins().band(channel, kept));
            }
            match (kind.gathered, corner.weight) {
                (Some(channel), _) => results.extend(texel.get(channel)),
                (None, None) => results = texel,
                (None, Some(weight)) if number == 0 => {
                    results = self.map([&texel], |this, [own]| this.multiply(own, weight))
                }
                (None, Some(weight)) => {
                    results = self.map([&texel, &results], |this, [own, sum]| this.multiply_add(own, weight, sum));
                }
            }
        }
        match results[..] {
            // `tld4` returns the corners in its own order.
            [first, second, third, fourth] if kind.gathered.is_some() => vec![third, fourth, second, first],
            _ => results,
        }
    }

    /// Loads a texel for each lane, and returns its channels. Unless the texture returns integers they are singles,
    /// which have yet to be [normalised](Self::normalize).
    fn texel(&mut self, kind: &SamplerKind, addresses: Addresses) -> Vec<Value> {
        let format = kind.format;
        let is_signed = matches!(format.channel_type, ChannelType::I8 | ChannelType::I16);
        let bits = 8 * (format.bytes / format.channels) as u32;
        let ty = Type::new(if is_signed { TypeKind::Signed } else { TypeKind::Unsigned }, bits);
        let stored = self.load_lanes(Elements { ty, count: format.channels }, addresses, 0).concat();
        let convert = |(index, channel): (usize, Value)| match format.channel_type {
            _ if kind.returns_integers || bits == 32 => channel,
            ChannelType::F16 => self.widen_half(channel),
            ChannelType::U8 if format.is_srgb && index < 3 => {
                let table = self.constant(I64, SRGB.as_ptr().expose_provenance() as u64);
                self.scalarize([&[channel]], |this, [byte]| {
                    let entry = this.indexed_address(table, byte, 4, false);
                    this.builder.ins().load(I32, READ_ONLY, entry, 0)
                })[0]
            }
            _ => self.single_of(channel),
        };
        stored.into_iter().enumerate().map(convert).collect()
    }

    /// Divides a channel by the stored value that stands for 1. That is done once, after any blending.
    fn normalize(&mut self, kind: &SamplerKind, channel: Value) -> Value {
        let top = match kind.format.channel_type {
            _ if kind.returns_integers => return channel,
            ChannelType::U32 | ChannelType::I32 | ChannelType::F16 | ChannelType::F32 => return channel,
            ChannelType::U8 => 255.0,
            _ => 65535.0,
        };
        let top = self.float_constant(channel, top);
        self.quotient(channel, top)
    }
}
