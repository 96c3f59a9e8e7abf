//! How texture objects sample.

use super::format::{ChannelType, Format};

/// How a texture object blends texels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// The nearest texel.
    #[default]
    Nearest = 0,
    /// Linear interpolation, for formats that are not integers.
    Linear = 1,
}

/// What a texture object reads outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addressing {
    /// The image repeats. Needs normalised coordinates.
    Wrap = 0,
    /// The nearest edge.
    #[default]
    Clamp = 1,
    /// The image repeats, mirrored. Needs normalised coordinates.
    Mirror = 2,
    /// Zero.
    Border = 3,
}

/// How a texture object samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Sampling {
    pub(crate) filter: Filter,
    pub(crate) addressing: Addressing,
    pub(crate) normalized: bool,
    pub(crate) raw: bool,
    pub(crate) mipmaps: Option<Filter>,
    /// The last level that `mipmaps` reaches. The view sets it.
    pub(crate) last_level: u32,
}

impl Sampling {
    /// The nearest texel, clamped, with coordinates in texels.
    pub fn new() -> Self {
        Self::default()
    }

    /// How texels are blended.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// What lies outside the image, on every axis.
    pub fn addressing(self, addressing: Addressing) -> Self {
        Self { addressing, ..self }
    }

    /// Whether coordinates run from 0 to 1 rather than count texels.
    pub fn normalized(self, normalized: bool) -> Self {
        Self { normalized, ..self }
    }

    /// Whether formats such as `RGBA8` read as the integers that they store, with no sRGB decoding, rather than as floats
    /// from 0 to 1. Float formats always read as `f32`.
    pub fn raw(self, raw: bool) -> Self {
        Self { raw, ..self }
    }

    /// Reaches all the mip levels, blending between them with `filter`. CUDA needs normalised coordinates for that, so it
    /// sets those too. The view must be at level 0, and not of a cube map.
    pub fn mipmaps(self, filter: Filter) -> Self {
        Self { mipmaps: Some(filter), normalized: true, ..self }
    }

    pub(crate) fn has_mipmaps(self) -> bool {
        self.mipmaps.is_some()
    }

    pub(crate) fn gives_integers(self, format: Format) -> bool {
        format.is_integer() || self.raw && !matches!(format.channel_type(), ChannelType::F16 | ChannelType::F32)
    }

    /// The same, for an image of this many levels.
    pub(crate) fn for_levels(self, levels: u32) -> Self {
        Self { last_level: if self.has_mipmaps() { levels - 1 } else { 0 }, ..self }
    }

    /// Whether it samples a mipmapped array rather than one level.
    pub(crate) fn is_on_chain(self) -> bool {
        self.last_level > 0
    }
}
