//! The conversions that desktop OpenGL makes in a pixel transfer, and ES leaves to the host.

use bytemuck::{bytes_of, pod_read_unaligned};
use half::f16;

use crate::gl::formats::{BGRA8_EXT, Class, GlFormat};
use crate::gl::sys::*;
use crate::types::format::Format;

const HALF_FLOAT_OES: u32 = 0x8d61;

/// What a sampler gives: four integers, or the bits of four floats.
pub(super) type Texel = [u32; 4];

/// Adds one texel to the bytes.
type Convert = fn(&[u8], &mut Vec<u8>);

fn quantised(value: f32, top: u32) -> i64 {
    (f64::from(value.clamp(-1.0, 1.0)) * f64::from(top)).round() as i64
}

/// A sampler decodes sRGB, and a transfer does not.
fn encoded(linear: f32) -> f32 {
    if linear <= 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

/// Packs the texels under a `format` and `type`. A stencil value is in the second channel, beside its depth.
pub(super) fn from_sampled(texels: &[Texel], of: GlFormat, (layout, scalar): (u32, u32), bytes: &mut [u8]) {
    let channels: &[usize] = match layout {
        RGBA | RGBA_INTEGER => &[0, 1, 2, 3],
        RG | RG_INTEGER => &[0, 1],
        LUMINANCE_ALPHA => &[0, 3],
        ALPHA => &[3],
        _ => &[0],
    };
    let size = bytes.len() / texels.len() / channels.len();
    let values = texels.iter().flat_map(|texel| channels.iter().map(move |&channel| (texel, channel)));
    for ((texel, channel), to) in values.zip(bytes.chunks_mut(size)) {
        let (bits, float) = (i64::from(texel[channel]), f32::from_bits(texel[channel]));
        let word = match scalar {
            _ if of.nearest.is_integer() => bits,
            UNSIGNED_BYTE if of.nearest == Format::Srgb8Alpha8 && channel < 3 => quantised(encoded(float), 0xff),
            UNSIGNED_BYTE => quantised(float, 0xff),
            BYTE => quantised(float, 0x7f),
            UNSIGNED_SHORT => quantised(float, 0xffff),
            SHORT => quantised(float, 0x7fff),
            HALF_FLOAT => f16::from_f32(float).to_bits().into(),
            UNSIGNED_INT_24_8 => quantised(float, 0xff_ffff) << 8 | i64::from(texel[1]),
            FLOAT_32_UNSIGNED_INT_24_8_REV => bits | i64::from(texel[1]) << 32,
            _ => bits,
        };
        to.copy_from_slice(&word.to_le_bytes()[..size]);
    }
}

/// The `format` and `type` that ES takes for an internal format, and how texels under the given ones become those.
pub(super) fn for_writing(internal: u32, of: GlFormat, (layout, scalar): (u32, u32)) -> ((u32, u32), Option<Convert>) {
    fn packed(texel: &[u8], to: &mut Vec<u8>, narrow: fn(u32, u32) -> u32) {
        let channels = pod_read_unaligned::<[u16; 4]>(texel).into_iter().zip([1023, 1023, 1023, 3]);
        to.extend(bytes_of(&channels.rev().fold(0u32, |word, (value, top)| word << 10 | narrow(value.into(), top))));
    }
    let (accepted, convert): (_, Convert) = match internal {
        RGB10_A2 => ((layout, UNSIGNED_INT_2_10_10_10_REV), |texel, to| {
            packed(texel, to, |value, top| (value * top + 0x7fff) / 0xffff)
        }),
        RGB10_A2UI => ((layout, UNSIGNED_INT_2_10_10_10_REV), |texel, to| packed(texel, to, u32::min)),
        BGRA8_EXT => ((BGRA, scalar), |texel, to| to.extend([texel[2], texel[1], texel[0], texel[3]])),
        DEPTH_COMPONENT16 | DEPTH_COMPONENT24 | DEPTH_COMPONENT32 => ((layout, UNSIGNED_INT), |texel, to| {
            to.extend(bytes_of(&(quantised(pod_read_unaligned(texel), u32::MAX).max(0) as u32)));
        }),
        RGB8 | SRGB8 | RGB565 | RGB16 | RGB8_SNORM | RGB16_SNORM | RGB16F | RGB32F | R11F_G11F_B10F | RGB9_E5
        | RGB8I | RGB8UI | RGB16I | RGB16UI | RGB32I | RGB32UI => {
            ((if layout == RGBA { RGB } else { RGB_INTEGER }, scalar), |texel, to| {
                to.extend(&texel[..texel.len() / 4 * 3])
            })
        }
        // Only GL_OES_texture_half_float makes these, and it has a number of its own for the type.
        LUMINANCE16F_ARB => return ((LUMINANCE, HALF_FLOAT_OES), None),
        ALPHA16F_ARB | LUMINANCE_ALPHA16F_ARB => return ((layout, HALF_FLOAT_OES), None),
        _ => return ((if of.class == Class::Gray { LUMINANCE } else { layout }, scalar), None),
    };
    (accepted, Some(convert))
}
