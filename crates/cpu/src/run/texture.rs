//! Samples a texture, for all the lanes of a gang at once.

use std::array::from_fn;
use std::sync::LazyLock;

use bytemuck::Pod;
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::context::{MAX_LANES, Operand, Row, row_of};
use super::{Fault, Geometry, Image, lanes};
use crate::pointer;
use crate::{Addressing, ChannelType, Sampling, TexelFormat};

/// What follows the coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Base,
    Given,
    Gradients,
}

#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub geometry: Geometry,
    pub level: Level,
    /// The channel to take from each of the four texels around, instead of blending them.
    pub gathered: Option<usize>,
    /// Whether the coordinates are integers.
    pub is_fetch: bool,
    pub is_half: bool,
}

/// Each channel's bits: a single's, or an integer's.
type Texels = [Row; 4];
type Floats = [f32; MAX_LANES];

/// A texel's place along an axis, which is negative for the border.
type Places = [i32; MAX_LANES];

/// A texture unit cuts a normalised coordinate off after this fraction, and has 256 steps between texels and levels.
const FINEST: f64 = 1.0 / (1 << 21) as f64;
const STEPS: f64 = 256.0;

static SRGB: LazyLock<[f32; 256]> = LazyLock::new(|| {
    from_fn(|byte| byte as f32 / 255.0)
        .map(|it: f32| if it <= 0.04045 { it / 12.92 } else { ((it + 0.055) / 1.055).powf(2.4) })
});

/// One level of a texture.
struct Sampler {
    address: u64,
    size: [u32; 3],
    format: TexelFormat,
    sampling: Sampling,
    lookup: Lookup,
    /// No lane from this one on is running.
    lanes: usize,
}

#[inline(always)]
fn add_weighted(sums: &mut [Floats; 4], weights: &Floats, texels: &Texels) {
    for (sums, channel) in sums.iter_mut().zip(texels) {
        for lane in 0..MAX_LANES {
            // What has no weight does not count, even if it is infinite.
            sums[lane] += if weights[lane] == 0.0 { 0.0 } else { weights[lane] * f32::from_bits(channel[lane]) };
        }
    }
}

impl Sampler {
    #[inline(always)]
    fn address(&self, axis: usize, mut places: Places) -> Places {
        let side = self.size[axis] as i32;
        let addressing = match self.sampling.addressing {
            _ if self.lookup.is_fetch => Addressing::Border,
            _ if axis >= self.lookup.geometry.axes() => Addressing::Clamp,
            addressing => addressing,
        };
        let is_outside = |place: &&mut i32| !(0..side).contains(*place);
        match addressing {
            Addressing::Clamp => places.iter_mut().for_each(|place| *place = (*place).min(side - 1).max(0)),
            Addressing::Border => places.iter_mut().for_each(|place| *place = if *place < side { *place } else { -1 }),
            Addressing::Wrap => places.iter_mut().filter(is_outside).for_each(|place| *place = place.rem_euclid(side)),
            Addressing::Mirror => {
                let fold = |place: i32| place.min(2 * side - 1 - place);
                places.iter_mut().filter(is_outside).for_each(|place| *place = fold(place.rem_euclid(2 * side)));
            }
        }
        places
    }

    /// The texel that a coordinate is in. If it is blended: the one whose centre is before it, and how far before.
    #[inline(always)]
    fn locate(&self, axis: usize, coordinates: &Row, is_blended: bool) -> (Places, Floats) {
        let (mut places, mut beyond) = (bytemuck::cast::<_, Places>(*coordinates), [0.0; MAX_LANES]);
        if axis >= self.lookup.geometry.axes() || self.lookup.is_fetch {
            let most = if self.lookup.is_fetch { u32::MAX } else { i32::MAX as u32 };
            places.iter_mut().for_each(|layer| *layer = (*layer as u32).min(most) as i32);
            return (places, beyond);
        }
        if !is_blended && !self.sampling.normalized {
            // These steps on the bits become vector instructions, where `floor` and `as` do not. A NaN counts as zero.
            for place in &mut places {
                let magnitude = *place & i32::MAX;
                let magnitude = if magnitude > 0x7f80_0000 { 0 } else { magnitude.min(1e9f32.to_bits() as i32) };
                let bounded = f32::from_bits((magnitude | *place & i32::MIN) as u32);
                // SAFETY: it is a number within the range.
                let whole: i32 = unsafe { bounded.to_int_unchecked() };
                *place = whole - i32::from(bounded < whole as f32);
            }
            return (places, beyond);
        }
        for lane in 0..MAX_LANES {
            let mut place = f64::from(f32::from_bits(coordinates[lane]));
            place = if self.sampling.normalized {
                (place / FINEST).floor() * FINEST * f64::from(self.size[axis])
            } else {
                place
            };
            place = if is_blended { ((place - 0.5) * STEPS + 0.5).floor() / STEPS } else { place };
            place = if place.is_nan() { 0.0 } else { place.clamp(-1e9, 1e9) };
            // SAFETY: it is a number within the range.
            places[lane] = unsafe { place.floor().to_int_unchecked() };
            beyond[lane] = (place - place.floor()) as f32;
        }
        (places, beyond)
    }

    /// Writes the format's channels. The border reads as zeros.
    #[inline(always)]
    fn load<T: Pod, const N: usize>(&self, [x, y, z]: [&Places; 3], texels: &mut Texels, widen: impl Fn(T) -> u32) {
        let [width, height, _] = self.size.map(|side| side as usize);
        for lane in 0..self.lanes.min(MAX_LANES) {
            let index = || x[lane] as usize + width * (y[lane] as usize + height * z[lane] as usize);
            let texel = match x[lane] | y[lane] | z[lane] {
                // SAFETY: `address` has put the places within the level, whose texels are of this size and aligned.
                0.. => unsafe { pointer::<[T; N]>(self.address).add(index()).read() },
                _ => [T::zeroed(); N],
            };
            (0..N).for_each(|channel| texels[channel][lane] = widen(texel[channel]));
        }
    }

    #[inline(always)]
    fn load_as<T: Pod>(&self, places: [&Places; 3], texels: &mut Texels, widen: impl Fn(T) -> u32) {
        match self.format.channels {
            1 => self.load::<T, 1>(places, texels, widen),
            2 => self.load::<T, 2>(places, texels, widen),
            _ => self.load::<T, 4>(places, texels, widen),
        }
    }
}

/// The places have been through `address`. Channels that the format lacks are zero.
#[multiversion::multiversion(targets("x86_64+avx2+fma+f16c"))]
fn fetch(sampler: &Sampler, places: [&Places; 3], texels: &mut Texels) {
    let format = sampler.format;
    *texels = Texels::default();
    match format.channel_type {
        ChannelType::U8 => sampler.load_as::<u8>(places, texels, u32::from),
        ChannelType::I8 => sampler.load_as::<i8>(places, texels, |it| it as u32),
        ChannelType::U16 | ChannelType::F16 => sampler.load_as::<u16>(places, texels, u32::from),
        ChannelType::I16 => sampler.load_as::<i16>(places, texels, |it| it as u32),
        _ => return sampler.load_as::<u32>(places, texels, |it| it),
    }
    let count = if sampler.sampling.gives_integers { 0 } else { format.channels };
    for (index, channel) in texels.iter_mut().enumerate().take(count) {
        let (integers, floats) = (*channel, bytemuck::cast_mut::<_, Floats>(channel));
        match format.channel_type {
            ChannelType::F16 => {
                from_fn::<_, MAX_LANES, _>(|lane| f16::from_bits(integers[lane] as u16)).convert_to_f32_slice(floats)
            }
            _ if format.is_srgb && index < 3 => *floats = integers.map(|byte| SRGB[byte as usize % 256]),
            of => {
                let top = if of == ChannelType::U8 { 255.0 } else { 65535.0 };
                (0..MAX_LANES).for_each(|lane| floats[lane] = integers[lane] as i32 as f32 / top);
            }
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+fma+f16c"))]
fn filter(sampler: &Sampler, at: &[Operand], texels: &mut Texels) {
    let Lookup { geometry, gathered, is_fetch, .. } = sampler.lookup;
    if gathered.is_none() && (!sampler.sampling.is_linear || is_fetch) {
        let x = sampler.address(0, sampler.locate(0, row_of(&at[0]), false).0);
        let y = sampler.address(1, sampler.locate(1, row_of(&at[1]), false).0);
        let is_flat = matches!(geometry, Geometry::Row | Geometry::Flat);
        let z = if is_flat { [0; MAX_LANES] } else { sampler.address(2, sampler.locate(2, row_of(&at[2]), false).0) };
        return fetch(sampler, [&x, &y, &z], texels);
    }
    let (mut before, mut after, mut beyond) = ([[0; MAX_LANES]; 3], [[0; MAX_LANES]; 3], [[0.0; MAX_LANES]; 3]);
    for axis in 0..3 {
        let places;
        (places, beyond[axis]) = sampler.locate(axis, row_of(&at[axis]), true);
        before[axis] = sampler.address(axis, places);
        if axis < geometry.axes() {
            after[axis] = sampler.address(axis, from_fn(|lane| places[lane].wrapping_add(1)));
        }
    }
    let (mut corner, mut sums) = (Texels::default(), [[0.0; MAX_LANES]; 4]);
    // A corner has a bit for each axis along which it is the later texel.
    for which in 0..1 << geometry.axes() {
        fetch(sampler, from_fn(|axis| if which >> axis & 1 == 1 { &after[axis] } else { &before[axis] }), &mut corner);
        let mut weights = [1.0; MAX_LANES];
        for (axis, beyond) in beyond.iter().enumerate() {
            (0..MAX_LANES).for_each(|lane| {
                weights[lane] *= if which >> axis & 1 == 1 { beyond[lane] } else { 1.0 - beyond[lane] }
            });
        }
        match gathered {
            Some(channel) => sums[[3, 2, 0, 1][which]] = bytemuck::cast(corner[channel]),
            None => add_weighted(&mut sums, &weights, &corner),
        }
    }
    *texels = bytemuck::cast(sums);
}

impl Image {
    /// The level that each lane asks for, in steps.
    fn levels(&self, sampling: Sampling, lookup: Lookup, sources: &[Operand]) -> Row {
        from_fn(|lane| {
            let float = |operand: &Operand| f32::from_bits(row_of(operand)[lane]);
            let square = |gradient: &[Operand]| {
                gradient.iter().zip(self.size).map(|(it, side)| (float(it) * side as f32).powi(2)).sum::<f32>()
            };
            let level = if lookup.level == Level::Given {
                float(&sources[0])
            } else {
                square(sources).max(square(&sources[3..])).log2() / 2.0
            };
            let steps = (level.clamp(0.0, sampling.last_level as f32) * STEPS as f32) as u32;
            if sampling.is_mip_linear { steps } else { (steps + 128) & !255 }
        })
    }

    /// The sources are three coordinates, and then what `lookup.level` says. Only the lanes of `mask` mean anything.
    pub(crate) fn sample(
        &self,
        lookup: Lookup,
        mask: u32,
        sources: &[Operand],
        texels: &mut Texels,
    ) -> Result<(), Fault> {
        self.check(lookup.geometry, true)?;
        let sampling = self.sampling.unwrap_or_default();
        let at_level = |level: u32, texels: &mut Texels| {
            let before = self.level_offset(level);
            let (address, size, lanes) =
                (self.address + before as u64, self.level_size(level), mask.ilog2() as usize + 1);
            filter(&Sampler { address, size, format: self.format, sampling, lookup, lanes }, sources, texels)
        };
        if lookup.level == Level::Base || sampling.last_level == 0 {
            at_level(0, texels);
        } else {
            let (steps, mut own, mut sums) =
                (self.levels(sampling, lookup, &sources[3..]), Texels::default(), [[0.0; MAX_LANES]; 4]);
            let needed =
                lanes(mask).fold(0, |needed, lane| needed | 1 << (steps[lane] / 256) | 1 << steps[lane].div_ceil(256));
            for level in lanes(needed) {
                let weights =
                    steps.map(|steps| 256u32.saturating_sub(steps.abs_diff(256 * level as u32)) as f32 / 256.0);
                at_level(level as u32, &mut own);
                add_weighted(&mut sums, &weights, &own);
                for (lane, channel) in lanes(mask).flat_map(|lane| (0..4).map(move |channel| (lane, channel))) {
                    // One level alone may hold integers.
                    match weights[lane] {
                        1.0 => texels[channel][lane] = own[channel][lane],
                        0.0 => {}
                        _ => texels[channel][lane] = sums[channel][lane].to_bits(),
                    }
                }
            }
        }
        if lookup.is_half {
            texels
                .as_flattened_mut()
                .iter_mut()
                .for_each(|bits| *bits = f16::from_f32(f32::from_bits(*bits)).to_bits().into());
        }
        Ok(())
    }
}
