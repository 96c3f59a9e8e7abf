//! Samples a texture, for all the lanes of a gang at once. The loops run over every lane, so that they compile to
//! vector instructions.

use std::array::from_fn;
use std::sync::LazyLock;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::context::{LaneWords, MAX_LANES, Operand, words_of};
use super::host::load_element;
use super::strand::set_bits;
use crate::address::pointer;
use crate::error::Fault;
use crate::ir::{Geometry, MipLevel, TextureLookup};
use crate::launch::{Addressing, ChannelType, Image, Sampling, TexelFormat};

/// For each channel and lane, the bits of an `f32` or of an integer.
type Texels = [LaneWords; 4];
type Floats = [f32; MAX_LANES];

/// For each lane, a texel's index along one axis. A negative index stands for the border.
type TexelIndices = [i32; MAX_LANES];

/// A GPU's texture unit truncates a normalised coordinate to a multiple of this.
const COORDINATE_PRECISION: f64 = 1.0 / (1 << 21) as f64;
/// A GPU's texture unit blends between texels, and between mip levels, in this many steps.
const FILTER_STEPS: f64 = 256.0;

/// The linear value of each sRGB byte.
static SRGB: LazyLock<[f32; 256]> = LazyLock::new(|| {
    from_fn(|byte| byte as f32 / 255.0)
        .map(|value: f32| if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) })
});

/// One lookup in one mip level of a texture.
struct Sampler {
    address: u64,
    size: [u32; 3],
    format: TexelFormat,
    sampling: Sampling,
    lookup: TextureLookup,
    /// The lanes from this index on are all inactive.
    lanes: usize,
}

#[inline(always)]
fn add_weighted(sums: &mut [Floats; 4], weights: &Floats, texels: &Texels) {
    for (sums, channel) in sums.iter_mut().zip(texels) {
        for lane in 0..MAX_LANES {
            // A texel with a weight of zero must not count, even if it is infinite.
            sums[lane] += if weights[lane] == 0.0 { 0.0 } else { weights[lane] * f32::from_bits(channel[lane]) };
        }
    }
}

impl Sampler {
    /// Applies the addressing mode. Each index that it returns is within the level, or negative for the border.
    #[inline(always)]
    fn address(&self, axis: usize, mut indices: TexelIndices) -> TexelIndices {
        let side = self.size[axis] as i32;
        let addressing = match self.sampling.addressing {
            _ if self.lookup.is_fetch => Addressing::Border,
            _ if axis >= self.lookup.geometry.axes() => Addressing::Clamp,
            addressing => addressing,
        };
        let is_outside = |index: &&mut i32| !(0..side).contains(*index);
        match addressing {
            Addressing::Clamp => indices.iter_mut().for_each(|index| *index = (*index).min(side - 1).max(0)),
            Addressing::Border => indices.iter_mut().for_each(|index| *index = if *index < side { *index } else { -1 }),
            Addressing::Wrap => indices.iter_mut().filter(is_outside).for_each(|index| *index = index.rem_euclid(side)),
            Addressing::Mirror => {
                let fold = |index: i32| index.min(2 * side - 1 - index);
                indices.iter_mut().filter(is_outside).for_each(|index| *index = fold(index.rem_euclid(2 * side)));
            }
        }
        indices
    }

    /// Finds the texel that each coordinate is in. If `is_blended`, it finds instead the texel whose centre is at or
    /// before the coordinate, and the fraction by which the coordinate is past that centre.
    #[inline(always)]
    fn locate(&self, axis: usize, coordinates: &LaneWords, is_blended: bool) -> (TexelIndices, Floats) {
        let mut indices = bytemuck::cast::<_, TexelIndices>(*coordinates);
        let mut fractions = [0.0; MAX_LANES];
        if axis >= self.lookup.geometry.axes() || self.lookup.is_fetch {
            let max = if self.lookup.is_fetch { u32::MAX } else { i32::MAX as u32 };
            indices.iter_mut().for_each(|layer| *layer = (*layer as u32).min(max) as i32);
            return (indices, fractions);
        }
        if !is_blended && !self.sampling.normalized {
            // These operations on the bits compile to vector instructions, whereas `floor` and `as` do not. A NaN
            // counts as zero.
            for index in &mut indices {
                let magnitude = *index & i32::MAX;
                let magnitude = if magnitude > 0x7f80_0000 { 0 } else { magnitude.min(1e9f32.to_bits() as i32) };
                let bounded = f32::from_bits((magnitude | *index & i32::MIN) as u32);
                // SAFETY: `bounded` is not a NaN and its magnitude is at most 1e9, so it fits in an `i32`.
                let whole: i32 = unsafe { bounded.to_int_unchecked() };
                *index = whole - i32::from(bounded < whole as f32);
            }
            return (indices, fractions);
        }
        for lane in 0..MAX_LANES {
            let mut coordinate = f64::from(f32::from_bits(coordinates[lane]));
            if self.sampling.normalized {
                coordinate =
                    (coordinate / COORDINATE_PRECISION).floor() * COORDINATE_PRECISION * f64::from(self.size[axis]);
            }
            if is_blended {
                coordinate = ((coordinate - 0.5) * FILTER_STEPS + 0.5).floor() / FILTER_STEPS;
            }
            coordinate = if coordinate.is_nan() { 0.0 } else { coordinate.clamp(-1e9, 1e9) };
            // SAFETY: the coordinate is not a NaN and its magnitude is at most 1e9, so it fits in an `i32`.
            indices[lane] = unsafe { coordinate.floor().to_int_unchecked() };
            fractions[lane] = (coordinate - coordinate.floor()) as f32;
        }
        (indices, fractions)
    }

    /// Loads each lane's texel of `N` channels, unless it is in the border. `widen` extends a channel's bits.
    #[inline(always)]
    fn load<T, const N: usize>(&self, [x, y, z]: [&TexelIndices; 3], texels: &mut Texels, widen: impl Fn(u64) -> u32) {
        let [width, height, _] = self.size.map(|side| side as usize);
        for lane in 0..self.lanes.min(MAX_LANES) {
            if x[lane] | y[lane] | z[lane] < 0 {
                continue;
            }
            let index = x[lane] as usize + width * (y[lane] as usize + height * z[lane] as usize);
            let texel = pointer::<[T; N]>(self.address).wrapping_add(index).cast::<T>();
            for (channel, values) in texels[..N].iter_mut().enumerate() {
                // SAFETY: the indices come from `Self::address` and are not negative, so they are within the level. Its
                // texels have `N` channels of this size, which are aligned.
                values[lane] = widen(unsafe { load_element(texel.add(channel).cast(), size_of::<T>()) });
            }
        }
    }

    #[inline(always)]
    fn load_as<T>(&self, indices: [&TexelIndices; 3], texels: &mut Texels, widen: impl Fn(u64) -> u32) {
        match self.format.channels {
            1 => self.load::<T, 1>(indices, texels, widen),
            2 => self.load::<T, 2>(indices, texels, widen),
            _ => self.load::<T, 4>(indices, texels, widen),
        }
    }
}

/// Loads each lane's texel, and converts it to floats unless the texture returns integers. The indices must come from
/// [`Sampler::address`]. The border, and channels that the format lacks, are zero.
#[multiversion::multiversion(targets("x86_64+avx2+fma+f16c"))]
fn fetch(sampler: &Sampler, indices: [&TexelIndices; 3], texels: &mut Texels) {
    let format = sampler.format;
    *texels = Texels::default();
    match format.channel_type {
        ChannelType::U8 => sampler.load_as::<u8>(indices, texels, |bits| bits as u32),
        ChannelType::I8 => sampler.load_as::<i8>(indices, texels, |bits| bits as i8 as u32),
        ChannelType::U16 | ChannelType::F16 => sampler.load_as::<u16>(indices, texels, |bits| bits as u32),
        ChannelType::I16 => sampler.load_as::<i16>(indices, texels, |bits| bits as i16 as u32),
        _ => return sampler.load_as::<u32>(indices, texels, |bits| bits as u32),
    }
    let count = if sampler.sampling.returns_integers { 0 } else { format.channels };
    for (index, channel) in texels.iter_mut().enumerate().take(count) {
        let integers = *channel;
        let floats = bytemuck::cast_mut::<_, Floats>(channel);
        match format.channel_type {
            ChannelType::F16 => {
                from_fn::<_, MAX_LANES, _>(|lane| f16::from_bits(integers[lane] as u16)).convert_to_f32_slice(floats)
            }
            _ if format.is_srgb && index < 3 => *floats = integers.map(|byte| SRGB[byte as usize % 256]),
            channel_type => {
                let top = if channel_type == ChannelType::U8 { 255.0 } else { 65535.0 };
                (0..MAX_LANES).for_each(|lane| floats[lane] = integers[lane] as i32 as f32 / top);
            }
        }
    }
}

/// Samples one mip level at the coordinates `at`.
#[multiversion::multiversion(targets("x86_64+avx2+fma+f16c"))]
fn filter(sampler: &Sampler, at: &[Operand], texels: &mut Texels) {
    let TextureLookup { geometry, gathered, is_fetch, .. } = sampler.lookup;
    if gathered.is_none() && (!sampler.sampling.is_linear || is_fetch) {
        let x = sampler.address(0, sampler.locate(0, words_of(&at[0]), false).0);
        let y = sampler.address(1, sampler.locate(1, words_of(&at[1]), false).0);
        let is_flat = matches!(geometry, Geometry::Line | Geometry::Flat);
        let z = if is_flat { [0; MAX_LANES] } else { sampler.address(2, sampler.locate(2, words_of(&at[2]), false).0) };
        return fetch(sampler, [&x, &y, &z], texels);
    }
    let mut before = [[0; MAX_LANES]; 3];
    let mut after = [[0; MAX_LANES]; 3];
    let mut fractions = [[0.0; MAX_LANES]; 3];
    for axis in 0..3 {
        let indices;
        (indices, fractions[axis]) = sampler.locate(axis, words_of(&at[axis]), true);
        before[axis] = sampler.address(axis, indices);
        if axis < geometry.axes() {
            after[axis] = sampler.address(axis, from_fn(|lane| indices[lane].wrapping_add(1)));
        }
    }
    let mut corner = Texels::default();
    let mut sums = [[0.0; MAX_LANES]; 4];
    // Each corner has a bit for each axis, which is set if it is the later of the two texels along that axis.
    for corner_bits in 0..1 << geometry.axes() {
        let indices = from_fn(|axis| if corner_bits >> axis & 1 == 1 { &after[axis] } else { &before[axis] });
        fetch(sampler, indices, &mut corner);
        let mut weights = [1.0; MAX_LANES];
        for (axis, fractions) in fractions.iter().enumerate() {
            for lane in 0..MAX_LANES {
                weights[lane] *= if corner_bits >> axis & 1 == 1 { fractions[lane] } else { 1.0 - fractions[lane] };
            }
        }
        match gathered {
            // `tld4` returns the corners in its own order.
            Some(channel) => sums[[3, 2, 0, 1][corner_bits]] = bytemuck::cast(corner[channel]),
            None => add_weighted(&mut sums, &weights, &corner),
        }
    }
    *texels = bytemuck::cast(sums);
}

impl Image {
    /// The mip level that each lane asks for, in 256ths of a level.
    fn levels(&self, sampling: Sampling, lookup: TextureLookup, sources: &[Operand]) -> LaneWords {
        from_fn(|lane| {
            let float = |operand: &Operand| f32::from_bits(words_of(operand)[lane]);
            let square = |gradient: &[Operand]| {
                gradient.iter().zip(self.size).map(|(value, side)| (float(value) * side as f32).powi(2)).sum::<f32>()
            };
            let level = if lookup.level == MipLevel::Explicit {
                float(&sources[0])
            } else {
                square(sources).max(square(&sources[3..])).log2() / 2.0
            };
            let steps = (level.clamp(0.0, sampling.last_level as f32) * FILTER_STEPS as f32) as u32;
            if sampling.is_mip_linear { steps } else { (steps + 128) & !255 }
        })
    }

    /// Performs a lookup. The sources are three coordinates, and then the level or the gradients. Only the lanes in
    /// `mask` get meaningful results.
    pub(super) fn sample(
        &self,
        lookup: TextureLookup,
        mask: u32,
        sources: &[Operand],
        texels: &mut Texels,
    ) -> Result<(), Fault> {
        self.check(lookup.geometry, true)?;
        let sampling = self.sampling.unwrap_or_default();
        let at_level = |level: u32, texels: &mut Texels| {
            let address = self.address + self.level_offset(level) as u64;
            let size = self.level_size(level);
            let lanes = mask.ilog2() as usize + 1;
            filter(&Sampler { address, size, format: self.format, sampling, lookup, lanes }, sources, texels)
        };
        if lookup.level == MipLevel::Base || sampling.last_level == 0 {
            at_level(0, texels);
        } else {
            let steps = self.levels(sampling, lookup, &sources[3..]);
            let mut level_texels = Texels::default();
            let mut sums = [[0.0; MAX_LANES]; 4];
            let needed = set_bits(mask)
                .fold(0, |needed, lane| needed | 1 << (steps[lane] / 256) | 1 << steps[lane].div_ceil(256));
            for level in set_bits(needed) {
                let weights =
                    steps.map(|steps| 256u32.saturating_sub(steps.abs_diff(256 * level as u32)) as f32 / 256.0);
                at_level(level as u32, &mut level_texels);
                add_weighted(&mut sums, &weights, &level_texels);
                for (lane, channel) in set_bits(mask).flat_map(|lane| (0..4).map(move |channel| (lane, channel))) {
                    // A lane that uses only one level copies its bits, because they may be integers.
                    match weights[lane] {
                        1.0 => texels[channel][lane] = level_texels[channel][lane],
                        0.0 => {}
                        _ => texels[channel][lane] = sums[channel][lane].to_bits(),
                    }
                }
            }
        }
        if lookup.is_half {
            for bits in texels.as_flattened_mut() {
                *bits = f16::from_f32(f32::from_bits(*bits)).to_bits().into();
            }
        }
        Ok(())
    }
}
