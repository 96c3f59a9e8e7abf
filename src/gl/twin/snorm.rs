//! Pixel transfers between a signed normalised image and its twin.
//!
//! NVIDIA's driver converts such texels in a pixel transfer by the rule from before OpenGL 4.2, under which 0 reads as
//! 1/255. Its shaders and blits use the current rule. So cugl transfers the integers unchanged, and converts them
//! itself.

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
    /// Describes the original's [transferable](Self::transferable) texture so that its texels are transferred as
    /// integers. Returns `None` unless the original is signed normalised and not multisampled.
    pub(super) fn as_snorm_integers(&self, gl: CurrentContext<'_>) -> Option<GlImage> {
        let (formats, pixel_type) = match self.original.layout.internal {
            _ if self.original.layout.samples > 0 => return None,
            sys::R8_SNORM | sys::RG8_SNORM | sys::RGB8_SNORM | sys::RGBA8_SNORM => ([R8I, Rg8I, Rgba8I], sys::BYTE),
            sys::R16_SNORM | sys::RG16_SNORM | sys::RGB16_SNORM | sys::RGBA16_SNORM => {
                ([R16I, Rg16I, Rgba16I], sys::SHORT)
            }
            _ => return None,
        };
        let texture = *self.transferable(gl)?;
        let shape = Image { format: formats[texture.shape.format.channels() / 2], ..texture.shape };
        Some(GlImage { shape, transfer_override: Some((texture.format().transfer_format().0, pixel_type)), ..texture })
    }

    /// Sends the areas in `sent` to the original or, if `sent` is `None`, fetches the whole original.
    pub(super) fn transfer_snorm(
        &self,
        gl: CurrentContext<'_>,
        signed: &GlImage,
        sent: Option<Areas<'_>>,
    ) -> Result<()> {
        let levels = || match signed.transfer_override {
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
            gl.with_neutral_pixel_state(&PACK, 0, || gl.with_neutral_pixel_state(&UNPACK, 0, levels))
        })?
    }

    /// Transfers and converts each level. `Float` is the twin's channel type, and `Integer` is that of `signed`. The
    /// pixel state must be neutral.
    fn convert<Integer: bytemuck::Pod, Float: bytemuck::Pod>(
        &self,
        gl: CurrentContext<'_>,
        signed: &GlImage,
        sent: Option<Areas<'_>>,
        to_float: fn(Integer) -> Float,
        to_integer: fn(Float) -> Integer,
    ) -> Result<()> {
        for level in sent.unwrap_or(self.all_areas()).levels() {
            let len = self.twin.shape.level_bytes(level) / size_of::<Float>();
            let mut integers = zeroed_vec::<Integer>(len)?;
            let mut floats = zeroed_vec::<Float>(len)?;
            // SAFETY: the pixel state is neutral, and each vector has a value for each channel of each texel of the
            // level.
            unsafe {
                if let Some(areas) = sent {
                    gl.download_level(&self.twin, level, floats.as_mut_ptr().cast())?;
                    for (integer, float) in integers.iter_mut().zip(floats) {
                        *integer = to_integer(float);
                    }
                    for area in areas.in_level(level) {
                        gl.upload_area(signed, area, integers.as_mut_ptr().cast())?;
                    }
                } else {
                    gl.copy_texels(signed, &self.original, level, signed.shape.size);
                    gl.download_level(signed, level, integers.as_mut_ptr().cast())?;
                    for (float, integer) in floats.iter_mut().zip(integers) {
                        *float = to_float(integer);
                    }
                    gl.upload_level(&self.twin, level, floats.as_mut_ptr().cast())?;
                }
            }
        }
        if let Some(areas) = sent {
            self.copy_bits(gl, &self.original, signed, areas);
        }
        Ok(())
    }
}
