//! OpenGL's internal formats: their names, and the [`Format`] that can hold the texels of each.
//!
//! A [`Format`] is *shareable*: CUDA can use it as it is. Every other internal format has a *nearest* shareable format,
//! which is the format of its twin.

use super::sys::*;
use crate::types::format::{ChannelType, Format};

/// The sized form of `GL_BGRA_EXT`, an internal format that only OpenGL ES has.
pub(super) const BGRA8_EXT: u32 = 0x93a1;

pub(super) fn internal_format(format: Format) -> u32 {
    let by_channels = match (format.channel_type(), format.is_integer()) {
        _ if format == Format::Srgb8Alpha8 => return SRGB8_ALPHA8,
        (ChannelType::U8, false) => [R8, RG8, RGBA8],
        (ChannelType::U16, false) => [R16, RG16, RGBA16],
        (ChannelType::F16, _) => [R16F, RG16F, RGBA16F],
        (ChannelType::F32, _) => [R32F, RG32F, RGBA32F],
        (ChannelType::I8, _) => [R8I, RG8I, RGBA8I],
        (ChannelType::I16, _) => [R16I, RG16I, RGBA16I],
        (ChannelType::I32, _) => [R32I, RG32I, RGBA32I],
        (ChannelType::U8, true) => [R8UI, RG8UI, RGBA8UI],
        (ChannelType::U16, true) => [R16UI, RG16UI, RGBA16UI],
        (ChannelType::U32, _) => [R32UI, RG32UI, RGBA32UI],
    };
    by_channels[format.channels() / 2]
}

/// Resolves an unsized internal format, such as `GL_RGBA`, to the sized format that the driver chose. Returns any other
/// format unchanged.
///
/// `bits` answers queries about the image, such as `GL_TEXTURE_RED_SIZE`.
pub(super) fn sized_format(internal: u32, bits: impl Fn(u32) -> i32) -> u32 {
    let by_size = |query, sizes: &[(i32, u32)]| {
        let bits = bits(query);
        sizes.iter().find(|&&(max_bits, _)| bits <= max_bits).map_or(internal, |&(_, format)| format)
    };
    // On ES, a texture of an unsized format holds floats if it was given floats.
    let holds_floats = |query| bits(query) as u32 == FLOAT;
    // OpenGL 1.0 took a number of channels for a format, and compatibility profiles still do.
    match internal {
        RED if holds_floats(TEXTURE_RED_TYPE) => by_size(TEXTURE_RED_SIZE, &[(16, R16F), (32, R32F)]),
        RG if holds_floats(TEXTURE_RED_TYPE) => by_size(TEXTURE_RED_SIZE, &[(16, RG16F), (32, RG32F)]),
        RGB if holds_floats(TEXTURE_RED_TYPE) => by_size(TEXTURE_RED_SIZE, &[(16, RGB16F), (32, RGB32F)]),
        RGBA if holds_floats(TEXTURE_RED_TYPE) => by_size(TEXTURE_RED_SIZE, &[(16, RGBA16F), (32, RGBA32F)]),
        ALPHA if holds_floats(TEXTURE_ALPHA_TYPE) => {
            by_size(TEXTURE_ALPHA_SIZE, &[(16, ALPHA16F_ARB), (32, ALPHA32F_ARB)])
        }
        LUMINANCE_ALPHA if holds_floats(TEXTURE_ALPHA_TYPE) => {
            by_size(TEXTURE_ALPHA_SIZE, &[(16, LUMINANCE_ALPHA16F_ARB), (32, LUMINANCE_ALPHA32F_ARB)])
        }
        BGRA => BGRA8_EXT,
        RED => by_size(TEXTURE_RED_SIZE, &[(8, R8), (16, R16)]),
        RG => by_size(TEXTURE_RED_SIZE, &[(8, RG8), (16, RG16)]),
        RGB | 3 => by_size(TEXTURE_RED_SIZE, &[(3, R3_G3_B2), (5, RGB565), (8, RGB8), (10, RGB10), (16, RGB16)]),
        RGBA | 4 => by_size(TEXTURE_RED_SIZE, &[(4, RGBA4), (5, RGB5_A1), (8, RGBA8), (10, RGB10_A2), (16, RGBA16)]),
        SRGB => SRGB8,
        SRGB_ALPHA => SRGB8_ALPHA8,
        ALPHA => by_size(TEXTURE_ALPHA_SIZE, &[(8, ALPHA8), (16, ALPHA16)]),
        LUMINANCE | 1 => by_size(TEXTURE_LUMINANCE_SIZE, &[(8, LUMINANCE8), (16, LUMINANCE16)]),
        LUMINANCE_ALPHA | 2 => by_size(TEXTURE_ALPHA_SIZE, &[(8, LUMINANCE8_ALPHA8), (16, LUMINANCE16_ALPHA16)]),
        INTENSITY => by_size(TEXTURE_INTENSITY_SIZE, &[(8, INTENSITY8), (16, INTENSITY16)]),
        DEPTH_COMPONENT => {
            by_size(TEXTURE_DEPTH_SIZE, &[(16, DEPTH_COMPONENT16), (24, DEPTH_COMPONENT24), (32, DEPTH_COMPONENT32)])
        }
        DEPTH_STENCIL => by_size(TEXTURE_DEPTH_SIZE, &[(24, DEPTH24_STENCIL8), (32, DEPTH32F_STENCIL8)]),
        STENCIL_INDEX => STENCIL_INDEX8,
        _ => internal,
    }
}

/// A group of internal formats that are copied in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    /// One of the [`Format`]s, which CUDA can use as they are.
    Shareable,
    /// Red, green, blue and alpha in another encoding, or with one missing.
    Color,
    /// Luminance or intensity, which is transferred as the red channel.
    Gray,
    Alpha,
    GrayAlpha,
    Depth,
    DepthStencil,
    Stencil,
    /// Compressed, or unknown to cugl. Writing such an image back would change texels that no kernel wrote.
    Lossy,
}

/// A sized internal format, and what cugl knows about it.
#[derive(Clone, Copy, Debug)]
pub(super) struct GlFormat {
    internal: u32,
    name: Option<&'static str>,
    pub class: Class,
    /// The smallest shareable format that holds every value.
    pub nearest: Format,
}

impl GlFormat {
    /// Looks up `internal`, which must be a sized format.
    pub fn of(internal: u32) -> Self {
        if let Some(&nearest) = Format::ALL.iter().find(|&&format| internal_format(format) == internal) {
            return Self { internal, name: Some(nearest.name()), class: Class::Shareable, nearest };
        }
        macro_rules! table {
            ($($class:ident { $($nearest:ident: $($name:ident)+;)+ })+) => {
                match internal {
                    $($($($name => (Some(stringify!($name)), Class::$class, Format::$nearest),)+)+)+
                    _ => (None, Class::Lossy, Format::Rgba32F),
                }
            };
        }
        let (name, class, nearest) = table! {
            Color {
                Rgba8: RGB8 RGB4 RGB5 RGB565 R3_G3_B2 RGBA2 RGBA4 RGB5_A1 BGRA8_EXT;
                Srgb8Alpha8: SRGB8;
                Rgba16: RGB10 RGB12 RGB16 RGB10_A2 RGBA12;
                R16F: R8_SNORM;
                Rg16F: RG8_SNORM;
                Rgba16F: RGB16F R11F_G11F_B10F RGB9_E5 RGB8_SNORM RGBA8_SNORM;
                R32F: R16_SNORM;
                Rg32F: RG16_SNORM;
                Rgba32F: RGB32F RGB16_SNORM RGBA16_SNORM;
                Rgba8I: RGB8I; Rgba16I: RGB16I; Rgba32I: RGB32I;
                Rgba8Ui: RGB8UI; Rgba16Ui: RGB16UI RGB10_A2UI; Rgba32Ui: RGB32UI;
            }
            Gray {
                R8: LUMINANCE4 LUMINANCE8 INTENSITY4 INTENSITY8 SLUMINANCE SLUMINANCE8;
                R16: LUMINANCE12 LUMINANCE16 INTENSITY12 INTENSITY16;
                R16F: LUMINANCE16F_ARB INTENSITY16F_ARB;
                R32F: LUMINANCE32F_ARB INTENSITY32F_ARB;
                R8I: LUMINANCE8I_EXT INTENSITY8I_EXT; R8Ui: LUMINANCE8UI_EXT INTENSITY8UI_EXT;
                R16I: LUMINANCE16I_EXT INTENSITY16I_EXT; R16Ui: LUMINANCE16UI_EXT INTENSITY16UI_EXT;
                R32I: LUMINANCE32I_EXT INTENSITY32I_EXT; R32Ui: LUMINANCE32UI_EXT INTENSITY32UI_EXT;
            }
            Alpha {
                R8: ALPHA4 ALPHA8; R16: ALPHA12 ALPHA16; R16F: ALPHA16F_ARB; R32F: ALPHA32F_ARB;
                R8I: ALPHA8I_EXT; R16I: ALPHA16I_EXT; R32I: ALPHA32I_EXT;
                R8Ui: ALPHA8UI_EXT; R16Ui: ALPHA16UI_EXT; R32Ui: ALPHA32UI_EXT;
            }
            GrayAlpha {
                Rg8: LUMINANCE4_ALPHA4 LUMINANCE6_ALPHA2 LUMINANCE8_ALPHA8 SLUMINANCE_ALPHA SLUMINANCE8_ALPHA8;
                Rg16: LUMINANCE12_ALPHA4 LUMINANCE12_ALPHA12 LUMINANCE16_ALPHA16;
                Rg16F: LUMINANCE_ALPHA16F_ARB; Rg32F: LUMINANCE_ALPHA32F_ARB;
                Rg8I: LUMINANCE_ALPHA8I_EXT; Rg16I: LUMINANCE_ALPHA16I_EXT; Rg32I: LUMINANCE_ALPHA32I_EXT;
                Rg8Ui: LUMINANCE_ALPHA8UI_EXT; Rg16Ui: LUMINANCE_ALPHA16UI_EXT; Rg32Ui: LUMINANCE_ALPHA32UI_EXT;
            }
            Depth { R32F: DEPTH_COMPONENT16 DEPTH_COMPONENT24 DEPTH_COMPONENT32 DEPTH_COMPONENT32F; }
            DepthStencil { R32F: DEPTH24_STENCIL8 DEPTH32F_STENCIL8; }
            Stencil { R8Ui: STENCIL_INDEX8; }
            Lossy {
                R8: COMPRESSED_RED COMPRESSED_RED_RGTC1;
                Rg8: COMPRESSED_RG COMPRESSED_RG_RGTC2;
                Rgba8: COMPRESSED_RGB COMPRESSED_RGBA COMPRESSED_RGBA_BPTC_UNORM COMPRESSED_RGB8_ETC2
                    COMPRESSED_RGBA8_ETC2_EAC COMPRESSED_RGB_S3TC_DXT1_EXT COMPRESSED_RGBA_S3TC_DXT1_EXT
                    COMPRESSED_RGBA_S3TC_DXT3_EXT COMPRESSED_RGBA_S3TC_DXT5_EXT;
                Srgb8Alpha8: COMPRESSED_SRGB COMPRESSED_SRGB_ALPHA COMPRESSED_SRGB_ALPHA_BPTC_UNORM
                    COMPRESSED_SRGB8_ETC2 COMPRESSED_SRGB8_ALPHA8_ETC2_EAC COMPRESSED_SRGB_S3TC_DXT1_EXT
                    COMPRESSED_SRGB_ALPHA_S3TC_DXT1_EXT COMPRESSED_SRGB_ALPHA_S3TC_DXT3_EXT
                    COMPRESSED_SRGB_ALPHA_S3TC_DXT5_EXT;
                R16F: COMPRESSED_SIGNED_RED_RGTC1;
                Rg16F: COMPRESSED_SIGNED_RG_RGTC2;
                Rgba16F: COMPRESSED_RGB_BPTC_SIGNED_FLOAT COMPRESSED_RGB_BPTC_UNSIGNED_FLOAT;
            }
        };
        Self { internal, name, class, nearest }
    }

    /// The `format` and `type` arguments that make a pixel transfer use the texel layout of the nearest format.
    pub fn transfer_format(self) -> (u32, u32) {
        // The `format` for normalised or float texels, and the one for integers.
        let formats = match self.class {
            Class::Depth | Class::DepthStencil => [DEPTH_COMPONENT; 2],
            Class::Stencil => [STENCIL_INDEX; 2],
            Class::Alpha => [ALPHA, ALPHA_INTEGER],
            Class::GrayAlpha => [LUMINANCE_ALPHA, LUMINANCE_ALPHA_INTEGER_EXT],
            _ => [[RED, RED_INTEGER], [RG, RG_INTEGER], [RGBA, RGBA_INTEGER]][self.nearest.channels() / 2],
        };
        let pixel_type = match self.nearest.channel_type() {
            ChannelType::U8 => UNSIGNED_BYTE,
            ChannelType::U16 => UNSIGNED_SHORT,
            ChannelType::U32 => UNSIGNED_INT,
            ChannelType::I8 => BYTE,
            ChannelType::I16 => SHORT,
            ChannelType::I32 => INT,
            ChannelType::F16 => HALF_FLOAT,
            ChannelType::F32 => FLOAT,
        };
        (formats[usize::from(self.nearest.is_integer())], pixel_type)
    }
}

impl std::fmt::Display for GlFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.name {
            Some(name) => f.write_str(name),
            None => write!(f, "of internal format {:#06x}", self.internal),
        }
    }
}
