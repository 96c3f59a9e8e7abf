//! OpenGL's numbers for the formats that can be shared, and what to say about those that cannot.

use super::api::{self, *};
use crate::error::Error;
use crate::format::{Format, Scalar};

pub(super) fn internal_format(format: Format) -> u32 {
    let by_channels = match (format.scalar(), format.is_integer()) {
        _ if format == Format::Srgb8Alpha8 => return SRGB8_ALPHA8,
        (Scalar::U8, false) => [R8, RG8, RGBA8],
        (Scalar::U16, false) => [R16, RG16, RGBA16],
        (Scalar::F16, _) => [R16F, RG16F, RGBA16F],
        (Scalar::F32, _) => [R32F, RG32F, RGBA32F],
        (Scalar::I8, _) => [R8I, RG8I, RGBA8I],
        (Scalar::I16, _) => [R16I, RG16I, RGBA16I],
        (Scalar::I32, _) => [R32I, RG32I, RGBA32I],
        (Scalar::U8, true) => [R8UI, RG8UI, RGBA8UI],
        (Scalar::U16, true) => [R16UI, RG16UI, RGBA16UI],
        (Scalar::U32, _) => [R32UI, RG32UI, RGBA32UI],
    };
    by_channels[format.channels() / 2]
}

/// The `format` and `type` arguments under which texels cross unchanged.
pub(super) fn client_format(format: Format) -> (u32, u32) {
    let layouts = if format.is_integer() { [RED_INTEGER, RG_INTEGER, RGBA_INTEGER] } else { [RED, RG, RGBA] };
    let scalar = match format.scalar() {
        Scalar::U8 => UNSIGNED_BYTE,
        Scalar::U16 => UNSIGNED_SHORT,
        Scalar::U32 => UNSIGNED_INT,
        Scalar::I8 => BYTE,
        Scalar::I16 => SHORT,
        Scalar::I32 => INT,
        Scalar::F16 => HALF_FLOAT,
        Scalar::F32 => FLOAT,
    };
    (layouts[format.channels() / 2], scalar)
}

/// The format of an image that reports `internal` and has `red_bits` in its first channel.
pub(super) fn recognise(internal: u32, red_bits: i32) -> Result<Format, Error> {
    let sized = match (internal, red_bits) {
        (RED, 8) => R8,
        (RG, 8) => RG8,
        (RGBA, 8) => RGBA8,
        (SRGB_ALPHA, 8) => SRGB8_ALPHA8,
        _ => internal,
    };
    Format::ALL.iter().copied().find(|&format| internal_format(format) == sized).ok_or_else(|| refusal(internal))
}

fn refusal(internal: u32) -> Error {
    macro_rules! table {
        ($($nearest:ident: $($name:ident)+;)+) => {
            match internal {
                $($(api::$name => (stringify!($name).to_owned(), Format::$nearest),)+)+
                _ => (format!("of internal format {internal:#06x}"), Format::Rgba8),
            }
        };
    }
    let (found, nearest) = table! {
        R8: COMPRESSED_RED COMPRESSED_RED_RGTC1;
        Rg8: COMPRESSED_RG COMPRESSED_RG_RGTC2;
        Rgba8: RGB RGB8 RGB4 RGB5 RGB565 R3_G3_B2 RGBA2 RGBA4 RGB5_A1 COMPRESSED_RGB COMPRESSED_RGBA
            COMPRESSED_RGBA_BPTC_UNORM COMPRESSED_RGB8_ETC2 COMPRESSED_RGBA8_ETC2_EAC COMPRESSED_RGB_S3TC_DXT1_EXT
            COMPRESSED_RGBA_S3TC_DXT1_EXT COMPRESSED_RGBA_S3TC_DXT3_EXT COMPRESSED_RGBA_S3TC_DXT5_EXT;
        Srgb8Alpha8: SRGB SRGB8 COMPRESSED_SRGB COMPRESSED_SRGB_ALPHA COMPRESSED_SRGB_ALPHA_BPTC_UNORM;
        R16: DEPTH_COMPONENT16;
        Rgba16: RGB10 RGB12 RGB16 RGB10_A2 RGBA12;
        R16F: R8_SNORM COMPRESSED_SIGNED_RED_RGTC1;
        Rg16F: RG8_SNORM COMPRESSED_SIGNED_RG_RGTC2;
        Rgba16F: RGB16F R11F_G11F_B10F RGB9_E5 RGB8_SNORM RGBA8_SNORM COMPRESSED_RGB_BPTC_SIGNED_FLOAT
            COMPRESSED_RGB_BPTC_UNSIGNED_FLOAT;
        R32F: R16_SNORM DEPTH_COMPONENT DEPTH_COMPONENT24 DEPTH_COMPONENT32 DEPTH_COMPONENT32F DEPTH_STENCIL
            DEPTH24_STENCIL8 DEPTH32F_STENCIL8;
        Rg32F: RG16_SNORM;
        Rgba32F: RGB32F RGB16_SNORM RGBA16_SNORM;
        R8Ui: STENCIL_INDEX8;
        Rgba8I: RGB8I;
        Rgba16I: RGB16I;
        Rgba32I: RGB32I;
        Rgba8Ui: RGB8UI;
        Rgba16Ui: RGB16UI RGB10_A2UI;
        Rgba32Ui: RGB32UI;
    };
    Error::UnsupportedFormat { found, nearest }
}
