//! Pixel transfers between a signed normalised image and its twin.
//!
//! NVIDIA's driver converts those by the rule that OpenGL 4.2 replaced, under which 0 reads as 1/255, while its shaders
//! and blits use the new one. So the integers cross as they are, and are converted here.

use half::f16;

use super::{Areas, TwinTexture};
use crate::error::Result;
use crate::gl::image::GlImage;
use crate::gl::state::{PACK, UNPACK};
use crate::gl::{CurrentContext, sys};
use crate::host::zeroed_vec;
use crate::types::format::Format::{R8I, R16I, Rg8I, Rg16I, Rgba8I, Rgba16I};
use crate::types::object::Image;

impl TwinTexture {
    /// If the original is signed normalised and has one sample: a texture for its texels, which cross as integers.
    pub(super) fn signed_integers(&self, gl: CurrentContext<'_>) -> Option<GlImage> {
        let (formats, scalar) = match self.original.layout.internal {
            _ if self.original.layout.samples > 0 => return None,
            sys::R8_SNORM | sys::RG8_SNORM | sys::RGB8_SNORM | sys::RGBA8_SNORM => ([R8I, Rg8I, Rgba8I], sys::BYTE),
            sys::R16_SNORM | sys::RG16_SNORM | sys::RGB16_SNORM | sys::RGBA16_SNORM => {
                ([R16I, Rg16I, Rgba16I], sys::SHORT)
            }
            _ => return None,
        };
        let texture = *self.transferable(gl)?;
        let shape = Image { format: formats[texture.shape.format.channels() / 2], ..texture.shape };
        Some(GlImage { shape, packing: Some((texture.format().client().0, scalar)), ..texture })
    }

    /// Sends these areas or, with none, fetches everything.
    pub(super) fn exchange_signed(
        &self,
        gl: CurrentContext<'_>,
        signed: &GlImage,
        sent: Option<Areas<'_>>,
    ) -> Result<()> {
        let levels = || match signed.packing {
            Some((_, sys::BYTE)) => self.convert(
                gl,
                signed,
                sent,
                |n: i8| f16::from_f32((f32::from(n) / 127.0).max(-1.0)),
                |x| (x.to_f32().clamp(-1.0, 1.0) * 127.0).round() as i8,
            ),
            _ => self.convert(
                gl,
                signed,
                sent,
                |n: i16| (f32::from(n) / 32767.0).max(-1.0),
                |x| (x.clamp(-1.0, 1.0) * 32767.0).round() as i16,
            ),
        };
        gl.checked("copy between an image and its twin", self.twin.shape.level_bytes(0), || {
            gl.with_plain_pixels(&PACK, 0, || gl.with_plain_pixels(&UNPACK, 0, levels))
        })?
    }

    /// `Float` is the twin's channel, and `Integer` the one that `signed` crosses as. Pixels are plain.
    fn convert<Integer: bytemuck::Pod, Float: bytemuck::Pod>(
        &self,
        gl: CurrentContext<'_>,
        signed: &GlImage,
        sent: Option<Areas<'_>>,
        to_float: fn(Integer) -> Float,
        to_integer: fn(Float) -> Integer,
    ) -> Result<()> {
        for level in sent.unwrap_or(self.everything()).levels() {
            let len = self.twin.shape.level_bytes(level) / size_of::<Float>();
            let (mut integers, mut floats) = (zeroed_vec::<Integer>(len)?, zeroed_vec::<Float>(len)?);
            // SAFETY: each vector has a value for each channel of the level.
            unsafe {
                if let Some(areas) = sent {
                    gl.get_level(&self.twin, level, floats.as_mut_ptr().cast())?;
                    integers.iter_mut().zip(floats).for_each(|(integer, float)| *integer = to_integer(float));
                    areas
                        .in_level(level)
                        .try_for_each(|area| gl.put_area(signed, area, integers.as_mut_ptr().cast()))?;
                } else {
                    gl.copy_texels(signed, &self.original, level, signed.shape.size);
                    gl.get_level(signed, level, integers.as_mut_ptr().cast())?;
                    floats.iter_mut().zip(integers).for_each(|(float, integer)| *float = to_float(integer));
                    gl.put_level(&self.twin, level, floats.as_mut_ptr().cast())?;
                }
            }
        }
        if let Some(areas) = sent {
            self.copy_bits(gl, &self.original, signed, areas);
        }
        Ok(())
    }
}
