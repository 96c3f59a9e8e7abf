//! Copies between an image and its twin with pixel transfers. This is the slowest method, but it accepts any format.

use std::ptr;

use super::{Areas, TwinTexture};
use crate::error::{Error, Result};
use crate::gl::formats::Class;
use crate::gl::image::GlImage;
use crate::gl::state::{PACK, UNPACK};
use crate::gl::{CurrentContext, check_transferable, sys};
use crate::host::zeroed_vec;
use crate::types::format::Format;
use crate::types::object::{Image, Storage};

impl TwinTexture {
    /// The pixel buffer, or `None` if there is no memory for it.
    fn buffer(&self, gl: CurrentContext<'_>) -> Option<u32> {
        if self.buffer.get().is_none() {
            // SAFETY: the data pointer is null.
            let buffer = unsafe { gl.create_buffer(self.twin.shape.level_bytes(0), ptr::null(), 0) };
            if gl.buffer_parameter(buffer, sys::BUFFER_SIZE) == 0 {
                gl.delete_buffer(buffer);
                return None;
            }
            _ = self.buffer.set(buffer);
        }
        self.buffer.get().copied()
    }

    pub(super) fn out_of_memory(&self) -> Error {
        Error::OutOfMemory { memory: "OpenGL", bytes: self.twin.shape.level_bytes(0) }
    }

    /// Calls `copy` for each level of the areas, with neutral pixel state and the pixel buffer bound for both
    /// directions.
    fn through_buffer(&self, gl: CurrentContext<'_>, areas: Areas<'_>, copy: impl Fn(u32) -> Result<()>) -> Result<()> {
        let buffer = self.buffer(gl).ok_or_else(|| self.out_of_memory())?;
        let copy_levels = || areas.levels().try_for_each(copy);
        gl.with_neutral_pixel_state(&PACK, buffer, || gl.with_neutral_pixel_state(&UNPACK, buffer, copy_levels))
    }

    /// The texture to use for the original's side of a pixel transfer. That is the original itself, or the scratch
    /// texture for a renderbuffer or a multisampled texture, which have only one level.
    pub(super) fn transferable(&self, gl: CurrentContext<'_>) -> Option<&GlImage> {
        if self.original.has_pixel_transfers() { Some(&self.original) } else { self.scratch(gl) }
    }

    pub(super) fn fetch_pixels(&self, gl: CurrentContext<'_>) -> Result<()> {
        if let Some(signed) = self.as_snorm_integers(gl) {
            return self.transfer_snorm(gl, &signed, None);
        }
        let original = &self.original;
        let unresolved = || Error::UnsupportedImage {
            problem: format!(
                "OpenGL cannot resolve the samples of {} {} with a blit",
                original.shape.kind, original.name
            ),
            remedy: "end conditional rendering and window rectangles first, \
                     and share a whole texture rather than a view",
        };
        let fetch_level = |level| {
            let source = self.transferable(gl).ok_or_else(|| self.out_of_memory())?;
            // SAFETY: the buffer is bound, so the pointers are offsets, which OpenGL checks.
            let get = |at: usize| unsafe { gl.download_level(source, level, ptr::without_provenance_mut(at)) };
            if original.layout.samples == 0 {
                gl.copy_texels(source, original, level, original.shape.size);
                get(0)?;
            } else {
                for index in 0..original.shape.size[2] {
                    if !self.with_blitter(gl, |blitter| {
                        self.blit_to_scratch(gl, blitter, original.layer(0, index)).is_some()
                    }) {
                        return Err(unresolved());
                    }
                    get(index as usize * source.shape.level_bytes(0))?;
                }
            }
            // SAFETY: the buffer is bound, so the pointer is an offset, which OpenGL checks.
            unsafe { gl.upload_level(&self.twin, level, ptr::null_mut()) }
        };
        let bytes = self.twin.shape.level_bytes(0);
        gl.checked("copy an image to its twin", bytes, || self.through_buffer(gl, self.all_areas(), fetch_level))?
    }

    pub(super) fn send_pixels(&self, gl: CurrentContext<'_>, areas: Areas<'_>) -> Result<()> {
        if let Some(signed) = self.as_snorm_integers(gl) {
            return self.transfer_snorm(gl, &signed, Some(areas));
        }
        let bytes = self.twin.shape.level_bytes(0);
        gl.checked("copy a twin to its image", bytes, || {
            let target = self.transferable(gl).ok_or_else(|| self.out_of_memory())?;
            let send_level = |level| {
                // SAFETY: the buffer is bound, so the pointers are offsets, which OpenGL checks.
                unsafe {
                    gl.download_level(&self.twin, level, ptr::null_mut())?;
                    areas.in_level(level).try_for_each(|area| gl.upload_area(target, area, ptr::null_mut()))
                }
            };
            if self.class == Class::DepthStencil {
                gl.copy_texels(target, &self.original, 0, target.shape.size);
                gl.with_neutral_pixel_state(&PACK, 0, || {
                    gl.with_neutral_pixel_state(&UNPACK, 0, || self.merge_depths(gl, target, areas))
                })?;
            } else {
                self.through_buffer(gl, areas, send_level)?;
            }
            self.copy_bits(gl, &self.original, target, areas);
            Ok(())
        })?
    }

    /// Combines the twin's depths with the stencil values of `target` in host memory, and writes both to `target`.
    /// Transferring only the depths would leave the stencil values undefined. The pixel state must be neutral.
    fn merge_depths(&self, gl: CurrentContext<'_>, target: &GlImage, areas: Areas<'_>) -> Result<()> {
        let (format, pixel_type) = match target.layout.internal {
            sys::DEPTH24_STENCIL8 => (Format::R32Ui, sys::UNSIGNED_INT_24_8),
            _ => (Format::Rg32Ui, sys::FLOAT_32_UNSIGNED_INT_24_8_REV),
        };
        let target = GlImage {
            shape: Image { format, ..target.shape },
            transfer_override: Some((sys::DEPTH_STENCIL, pixel_type)),
            ..*target
        };
        check_transferable(&Storage::Image(target.shape))?;
        for level in areas.levels() {
            let mut depths = zeroed_vec::<f32>(self.twin.shape.level_bytes(level) / 4)?;
            let mut words = zeroed_vec::<u32>(target.shape.level_bytes(level) / 4)?;
            // SAFETY: each vector has its level's size, and the caller has made the pixel state neutral.
            unsafe {
                gl.download_level(&self.twin, level, depths.as_mut_ptr().cast())?;
                gl.download_level(&target, level, words.as_mut_ptr().cast())?;
            }
            for (texel, depth) in words.chunks_mut(format.channels()).zip(depths) {
                let depth = depth.clamp(0.0, 1.0);
                texel[0] = match format {
                    Format::R32Ui => ((f64::from(depth) * 16_777_215.0).round() as u32) << 8 | texel[0] & 0xff,
                    _ => depth.to_bits(),
                };
            }
            for area in areas.in_level(level) {
                // SAFETY: `words` has the level's size, and the pixel state is neutral.
                unsafe { gl.upload_area(&target, area, words.as_mut_ptr().cast()) }?;
            }
        }
        Ok(())
    }
}
