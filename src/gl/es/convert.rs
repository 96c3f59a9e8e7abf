//! Texel conversions on the host. Desktop OpenGL makes these during a pixel transfer, but ES does not.

use bytemuck::{bytes_of, pod_read_unaligned};
use half::f16;

use crate::gl::formats::{BGRA8_EXT, Class, GlFormat};
use crate::gl::sys::*;
use crate::types::format::Format;

const HALF_FLOAT_OES: u32 = 0x8d61;

/// A texel as a shader samples it: four integers, or the bits of four floats.
pub(super) type Texel = [u32; 4];

/// Converts one texel, and appends the result to the vector.
type Convert = fn(&[u8], &mut Vec<u8>);

/// Converts a float to a normalised integer in which `max` represents 1.
fn quantise(value: f32, max: u32) -> i64 {
    (f64::from(value.clamp(-1.0, 1.0)) * f64::from(max)).round() as i64
}

/// Encodes a linear value as sRGB. Sampling decodes sRGB and a pixel transfer must not, so this undoes the decoding.
fn encode_srgb(linear: f32) -> f32 {
    if linear <= 0.003_130_8 { 12.92 * linear } else { 1.055 * linear.powf(1.0 / 2.4) - 0.055 }
}

/// Packs sampled texels into `bytes`, as a pixel transfer with this `format` and `type` would. For depth-stencil
/// texels, the stencil value is in the second channel.
pub(super) fn pack_sampled(
    texels: &[Texel],
    format: GlFormat,
    (pixel_format, pixel_type): (u32, u32),
    bytes: &mut [u8],
) {
    let channels: &[usize] = match pixel_format {
        RGBA | RGBA_INTEGER => &[0, 1, 2, 3],
        RG | RG_INTEGER => &[0, 1],
        LUMINANCE_ALPHA => &[0, 3],
        ALPHA => &[3],
        _ => &[0],
    };
    let size = bytes.len() / texels.len() / channels.len();
    let values = texels.iter().flat_map(|texel| channels.iter().map(move |&channel| (texel, channel)));
    for ((texel, channel), to) in values.zip(bytes.chunks_mut(size)) {
        let bits = i64::from(texel[channel]);
        let float = f32::from_bits(texel[channel]);
        let word = match pixel_type {
            _ if format.nearest.is_integer() => bits,
            UNSIGNED_BYTE if format.nearest == Format::Srgb8Alpha8 && channel < 3 => quantise(encode_srgb(float), 0xff),
            UNSIGNED_BYTE => quantise(float, 0xff),
            BYTE => quantise(float, 0x7f),
            UNSIGNED_SHORT => quantise(float, 0xffff),
            SHORT => quantise(float, 0x7fff),
            HALF_FLOAT => f16::from_f32(float).to_bits().into(),
            UNSIGNED_INT_24_8 => quantise(float, 0xff_ffff) << 8 | i64::from(texel[1]),
            FLOAT_32_UNSIGNED_INT_24_8_REV => bits | i64::from(texel[1]) << 32,
            _ => bits,
        };
        to.copy_from_slice(&word.to_le_bytes()[..size]);
    }
}

/// Takes the `format` and `type` that desktop OpenGL would use to write an internal format. Returns those that ES
/// accepts instead, and the function that converts the texels if they need it.
pub(super) fn upload_format(
    internal: u32,
    format: GlFormat,
    (pixel_format, pixel_type): (u32, u32),
) -> ((u32, u32), Option<Convert>) {
    /// Packs four 16-bit channels into a 10-10-10-2 word. `narrow` receives a value and its channel's maximum.
    fn pack_rgb10_a2(texel: &[u8], to: &mut Vec<u8>, narrow: fn(u32, u32) -> u32) {
        let channels = pod_read_unaligned::<[u16; 4]>(texel).into_iter().zip([1023, 1023, 1023, 3]);
        to.extend(bytes_of(&channels.rev().fold(0u32, |word, (value, max)| word << 10 | narrow(value.into(), max))));
    }
    let (accepted, convert): (_, Convert) = match internal {
        RGB10_A2 => ((pixel_format, UNSIGNED_INT_2_10_10_10_REV), |texel, to| {
            pack_rgb10_a2(texel, to, |value, max| (value * max + 0x7fff) / 0xffff)
        }),
        RGB10_A2UI => ((pixel_format, UNSIGNED_INT_2_10_10_10_REV), |texel, to| pack_rgb10_a2(texel, to, u32::min)),
        BGRA8_EXT => ((BGRA, pixel_type), |texel, to| to.extend([texel[2], texel[1], texel[0], texel[3]])),
        DEPTH_COMPONENT16 | DEPTH_COMPONENT24 | DEPTH_COMPONENT32 => ((pixel_format, UNSIGNED_INT), |texel, to| {
            to.extend(bytes_of(&(quantise(pod_read_unaligned(texel), u32::MAX).max(0) as u32)));
        }),
        RGB8 | SRGB8 | RGB565 | RGB16 | RGB8_SNORM | RGB16_SNORM | RGB16F | RGB32F | R11F_G11F_B10F | RGB9_E5
        | RGB8I | RGB8UI | RGB16I | RGB16UI | RGB32I | RGB32UI => {
            ((if pixel_format == RGBA { RGB } else { RGB_INTEGER }, pixel_type), |texel, to| {
                to.extend(&texel[..texel.len() / 4 * 3])
            })
        }
        // Only GL_OES_texture_half_float creates these formats, and it has its own enumerator for the type.
        LUMINANCE16F_ARB => return ((LUMINANCE, HALF_FLOAT_OES), None),
        ALPHA16F_ARB | LUMINANCE_ALPHA16F_ARB => return ((pixel_format, HALF_FLOAT_OES), None),
        _ => return ((if format.class == Class::Gray { LUMINANCE } else { pixel_format }, pixel_type), None),
    };
    (accepted, Some(convert))
}
