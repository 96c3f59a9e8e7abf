//! Copies a texture's sampling parameters to the texture that replaces it in a resize.

use super::image::GlImage;
use super::{CurrentContext, out, sys};

// From GL_EXT_texture_sRGB_decode.
const TEXTURE_SRGB_DECODE: u32 = 0x8a48;

impl GlImage {
    /// The minification and magnification filters that glium and cugl give a new texture like this.
    pub fn default_filters(&self) -> [u32; 2] {
        // With a linear filter an integer texture is incomplete, and cannot be copied.
        match (self.shape.format.is_integer(), self.shape.levels) {
            (true, 1) => [sys::NEAREST, sys::NEAREST],
            (true, _) => [sys::NEAREST_MIPMAP_NEAREST, sys::NEAREST],
            (false, 1) => [sys::LINEAR, sys::LINEAR],
            (false, _) => [sys::LINEAR_MIPMAP_LINEAR, sys::LINEAR],
        }
    }
}

impl CurrentContext<'_> {
    /// Copies the filters, wrap modes, swizzle and other sampling parameters of `old` to texture `new`, which has the
    /// same target.
    pub(super) fn copy_parameters(self, new: u32, old: &GlImage) {
        if old.layout.samples > 0 {
            return;
        }
        let is_desktop = !self.api.is_es;
        let min_filter = self.texture_parameter(old.name, sys::TEXTURE_MIN_FILTER) as u32;
        let has_anisotropy =
            self.has("GL_EXT_texture_filter_anisotropic") || self.has("GL_ARB_texture_filter_anisotropic");
        let parameters = [
            // The default depends on whether there are mipmaps, which may change with the size.
            (sys::TEXTURE_MIN_FILTER, min_filter != old.default_filters()[0]),
            (sys::TEXTURE_MAG_FILTER, true),
            (sys::TEXTURE_WRAP_S, true),
            (sys::TEXTURE_WRAP_T, true),
            (sys::TEXTURE_WRAP_R, true),
            (sys::TEXTURE_SWIZZLE_R, true),
            (sys::TEXTURE_SWIZZLE_G, true),
            (sys::TEXTURE_SWIZZLE_B, true),
            (sys::TEXTURE_SWIZZLE_A, true),
            (sys::TEXTURE_COMPARE_MODE, true),
            (sys::TEXTURE_COMPARE_FUNC, true),
            (sys::TEXTURE_MIN_LOD, true),
            (sys::TEXTURE_MAX_LOD, true),
            (sys::TEXTURE_LOD_BIAS, is_desktop),
            (sys::TEXTURE_MAX_ANISOTROPY, has_anisotropy),
            (TEXTURE_SRGB_DECODE, self.has("GL_EXT_texture_sRGB_decode")),
            (sys::DEPTH_STENCIL_TEXTURE_MODE, !is_desktop || self.has("GL_ARB_stencil_texturing")),
            (sys::DEPTH_TEXTURE_MODE, self.is_compatibility.get()),
            (sys::GENERATE_MIPMAP, self.is_compatibility.get()),
        ];
        let target = old.target();
        for (parameter, _) in parameters.into_iter().filter(|&(_, is_copied)| is_copied) {
            // SAFETY: the context is current, and each of these is one value. A float holds an enumerator exactly.
            unsafe {
                let value = self.with_texture(target, old.name, || {
                    out(|value| self.api.GetTexParameterfv(target, parameter, value))
                });
                self.with_texture(target, new, || self.api.TexParameterf(target, parameter, value));
            }
        }
        if self.features.border_colors {
            self.copy_border_color(new, old);
        }
    }

    fn copy_border_color(self, new: u32, old: &GlImage) {
        let target = old.target();
        let parameter = sys::TEXTURE_BORDER_COLOR;
        // SAFETY: the context is current and has the functions, and a colour is four values.
        unsafe {
            if old.shape.format.is_integer() {
                let mut color = [0; 4];
                self.with_texture(target, old.name, || {
                    self.api.GetTexParameterIiv(target, parameter, color.as_mut_ptr())
                });
                self.with_texture(target, new, || self.api.TexParameterIiv(target, parameter, color.as_ptr()));
            } else {
                let mut color = [0.0; 4];
                self.with_texture(target, old.name, || {
                    self.api.GetTexParameterfv(target, parameter, color.as_mut_ptr())
                });
                self.with_texture(target, new, || self.api.TexParameterfv(target, parameter, color.as_ptr()));
            }
        }
    }
}
