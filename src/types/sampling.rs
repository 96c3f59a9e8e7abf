//! The settings with which a texture object samples an image.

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

/// The addressing mode, which decides what a texture object reads outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addressing {
    /// The image repeats. Needs normalised coordinates.
    Wrap = 0,
    /// The texel at the nearest edge is read.
    #[default]
    Clamp = 1,
    /// The image repeats, mirrored. Needs normalised coordinates.
    Mirror = 2,
    /// Zero is read.
    Border = 3,
}

/// The filtering, addressing and read mode of a texture object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Sampling {
    pub(crate) filter: Filter,
    pub(crate) addressing: Addressing,
    pub(crate) normalized: bool,
    pub(crate) raw: bool,
    pub(crate) mipmaps: Option<Filter>,
    /// The last mip level that can be sampled. The view sets it through `for_levels`.
    pub(crate) last_level: u32,
}

impl Sampling {
    /// The defaults: nearest filtering, clamped addressing, and coordinates in texels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the filter that blends neighbouring texels.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Sets the addressing mode of every axis.
    pub fn addressing(self, addressing: Addressing) -> Self {
        Self { addressing, ..self }
    }

    /// Sets whether coordinates run from 0 to 1, rather than counting texels.
    pub fn normalized(self, normalized: bool) -> Self {
        Self { normalized, ..self }
    }

    /// Sets whether normalised formats such as `RGBA8` are read as the integers that they store, with no sRGB decoding,
    /// rather than as floats from 0 to 1. Float formats are always read as `f32`.
    pub fn raw(self, raw: bool) -> Self {
        Self { raw, ..self }
    }

    /// Samples all the mip levels, and blends between them with `filter`. This also turns on normalised coordinates,
    /// which CUDA requires for mipmaps. The view must be of level 0, and not of a cube map.
    pub fn mipmaps(self, filter: Filter) -> Self {
        Self { mipmaps: Some(filter), normalized: true, ..self }
    }

    pub(crate) fn has_mipmaps(self) -> bool {
        self.mipmaps.is_some()
    }

    /// Whether a lookup in an image of this format returns integers rather than floats.
    pub(crate) fn returns_integers(self, format: Format) -> bool {
        format.is_integer() || self.raw && !matches!(format.channel_type(), ChannelType::F16 | ChannelType::F32)
    }

    /// Returns the settings for an image that has this many mip levels.
    pub(crate) fn for_levels(self, levels: u32) -> Self {
        Self { last_level: if self.has_mipmaps() { levels - 1 } else { 0 }, ..self }
    }

    /// Whether it samples a mipmapped array rather than one level.
    pub(crate) fn is_mipmapped(self) -> bool {
        self.last_level > 0
    }
}
