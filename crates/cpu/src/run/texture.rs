//! Texture lookups that need the runtime: the first of each instruction, which finds its sampler, and those that choose
//! mip levels or name several images.

use std::array::from_fn;

use super::context::{CodeContext, LaneWords, MAX_LANES, Operand, Texels, words_of};
use super::strand::set_bits;
use crate::error::{Fault, Result};
use crate::ir::{Geometry, MipLevel, TextureLookup};
use crate::launch::{Addressing, Image, Sampling, TexelFormat};

/// A GPU's texture unit blends between texels, and between mip levels, with weights of this many bits.
pub const FILTER_BITS: i64 = 8;
const FILTER_STEPS: u32 = 1 << FILTER_BITS;

/// One lookup in the code.
pub struct TextureSite {
    pub lookup: TextureLookup,
    /// Whether the lanes differ only in their first coordinate.
    pub has_one_row: bool,
    /// The index of its [`TextureCache`].
    pub cache: usize,
}

/// What a sampler is compiled for. Most fields are those of [`Sampling`] and [`TextureLookup`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SamplerKind {
    pub format: TexelFormat,
    pub is_linear: bool,
    pub addressing: Addressing,
    pub normalized: bool,
    pub returns_integers: bool,
    pub geometry: Geometry,
    pub gathered: Option<usize>,
    pub is_fetch: bool,
    /// Whether the lanes differ only in their first coordinate.
    pub has_one_row: bool,
    /// Whether the index of a texel may need more than 32 bits.
    pub is_huge: bool,
}

/// The machine code that samples a level for this many lanes, or a few more. It reads the coordinates from the
/// context's operands 1 to 3, and writes the context's `texels`. Whatever the coordinates are, it reads only within the
/// level, which must not be empty.
pub type SamplerCode = unsafe extern "C" fn(*mut CodeContext, *const TextureLevel, u32);

/// Returns the sampler of a kind, and compiles it if it is the first.
pub type FindSampler = fn(&SamplerKind) -> Result<SamplerCode>;

/// One mip level of a texture.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TextureLevel {
    pub address: u64,
    pub size: [u32; 3],
}

/// The texture that one lookup in the code used last. The code calls the sampler itself if its handle is this one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TextureCache {
    pub handle: u64,
    /// This is `None` until the first lookup.
    pub code: Option<SamplerCode>,
    pub level: TextureLevel,
    kind: Option<SamplerKind>,
}

impl SamplerKind {
    fn new(image: &Image, sampling: Sampling, site: &TextureSite) -> Self {
        let Sampling { is_linear, normalized, returns_integers, .. } = sampling;
        let TextureLookup { geometry, gathered, is_fetch, .. } = site.lookup;
        let has_one_row = site.has_one_row;
        let format = image.format;
        let is_huge = u32::try_from(image.bytes() / format.bytes).is_err();
        // As on a GPU, only normalised coordinates can repeat.
        let addressing = match sampling.addressing {
            Addressing::Wrap | Addressing::Mirror if !normalized => Addressing::Clamp,
            addressing => addressing,
        };
        Self {
            format,
            is_linear,
            addressing,
            normalized,
            returns_integers,
            geometry,
            gathered,
            is_fetch,
            has_one_row,
            is_huge,
        }
    }
}

impl Image {
    /// The mip level that each lane asks for, in steps of the filter. The sources are the level or the gradients.
    fn levels(&self, sampling: Sampling, level: MipLevel, sources: &[Operand]) -> LaneWords {
        from_fn(|lane| {
            let float = |operand: &Operand| f32::from_bits(words_of(operand)[lane]);
            let square = |gradient: &[Operand]| {
                gradient.iter().zip(self.size).map(|(value, side)| (float(value) * side as f32).powi(2)).sum::<f32>()
            };
            let level = if level == MipLevel::Explicit {
                float(&sources[0])
            } else {
                square(sources).max(square(&sources[3..])).log2() / 2.0
            };
            let steps = (level.clamp(0.0, sampling.last_level as f32) * FILTER_STEPS as f32) as u32;
            if sampling.is_mip_linear { steps } else { (steps + FILTER_STEPS / 2) / FILTER_STEPS * FILTER_STEPS }
        })
    }

    fn level(&self, level: u32) -> TextureLevel {
        TextureLevel { address: self.address + self.level_offset(level) as u64, size: self.level_size(level) }
    }

    /// Performs a lookup for the lanes in `mask`, in the texture with this handle, and refills the cache. The sources
    /// are the context's operands: the handle, three coordinates, and then the level or the gradients. Only the lanes
    /// in `mask` get meaningful results.
    pub(super) fn sample(
        &self,
        context: &mut CodeContext,
        (handle, site): (u64, &TextureSite),
        mask: u32,
        cache: &mut TextureCache,
        find_sampler: FindSampler,
    ) -> Result<Texels, Fault> {
        let lookup = &site.lookup;
        self.check(lookup.geometry, true)?;
        if self.size.contains(&0) {
            return Ok(Texels::default());
        }
        let sampling = self.sampling.unwrap_or_default();
        let kind = SamplerKind::new(self, sampling, site);
        let code = match cache.code {
            Some(code) if cache.kind == Some(kind) => code,
            _ => find_sampler(&kind).map_err(|error| Fault::Failed(error.into()))?,
        };
        *cache = TextureCache { handle, code: Some(code), level: self.level(0), kind: Some(kind) };
        let has_levels = lookup.level != MipLevel::Base && sampling.last_level != 0;
        let steps = has_levels.then(|| self.levels(sampling, lookup.level, &context.operands[4..]));
        let mut at_level = |level: u32| {
            // SAFETY: the sampler was compiled for this image's format, and the level is one of its own and is not
            // empty.
            unsafe { code(context, &self.level(level), mask.ilog2() + 1) };
            context.texels
        };
        Ok(match steps {
            Some(steps) => blend_levels(mask, &steps, at_level),
            None => at_level(0),
        })
    }
}

/// Samples each mip level that some lane in `mask` needs, and blends them.
fn blend_levels(mask: u32, steps: &LaneWords, mut at_level: impl FnMut(u32) -> Texels) -> Texels {
    let levels_of = |lane: usize| 1 << (steps[lane] / FILTER_STEPS) | 1 << steps[lane].div_ceil(FILTER_STEPS);
    let needed = set_bits(mask).fold(0, |needed, lane| needed | levels_of(lane));
    let mut results = Texels::default();
    for level in set_bits(needed).map(|level| level as u32) {
        let texels = at_level(level);
        for lane in 0..MAX_LANES {
            let weight = FILTER_STEPS.saturating_sub(steps[lane].abs_diff(FILTER_STEPS * level));
            for (results, texels) in results.iter_mut().zip(&texels).filter(|_| weight != 0) {
                let share = weight as f32 / FILTER_STEPS as f32 * f32::from_bits(texels[lane]);
                let sum = f32::from_bits(results[lane]) + share;
                // A lane that uses only one level copies its bits, because they may be integers.
                results[lane] = if weight == FILTER_STEPS { texels[lane] } else { sum.to_bits() };
            }
        }
    }
    results
}
