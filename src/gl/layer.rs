//! An image's layers, as a framebuffer's attachments.

use super::formats::Class;
use super::image::GlImage;
use super::{CurrentContext, sys};
use crate::types::object::Kind;

/// A rectangle of one layer, face or slice of one level.
#[derive(Clone, Copy)]
pub(super) struct Layer<'a> {
    pub image: &'a GlImage,
    pub level: u32,
    pub index: u32,
    pub origin: [i32; 2],
    pub size: [i32; 2],
}

impl GlImage {
    pub fn layer(&self, level: u32, index: u32) -> Layer<'_> {
        let [width, height, _] = self.shape.level_size(level);
        Layer { image: self, level, index, origin: [0; 2], size: [width as i32, height as i32] }
    }
}

impl Layer<'_> {
    /// The attachment point for the layer's format, and the blit mask.
    pub fn aspect(&self) -> (u32, u32) {
        match self.image.format().class {
            Class::Depth | Class::DepthStencil => (sys::DEPTH_ATTACHMENT, sys::DEPTH_BUFFER_BIT),
            Class::Stencil => (sys::STENCIL_ATTACHMENT, sys::STENCIL_BUFFER_BIT),
            _ => (sys::COLOR_ATTACHMENT0, sys::COLOR_BUFFER_BIT),
        }
    }

    /// Mesa calls a framebuffer complete and then blits other texels, if its image is inside another texture or is a
    /// later level of a mutable one. Only NVIDIA's driver is known to get those right.
    fn can_be_attached(&self, gl: CurrentContext<'_>) -> bool {
        let name = self.image.name;
        gl.is_nvidia()
            || self.image.shape.kind == Kind::Renderbuffer
            || !gl.starts_inside_another(name)
                && (self.level == 0 || gl.texture_parameter(name, sys::TEXTURE_IMMUTABLE_FORMAT) != 0)
    }

    /// Runs `work` with the layer attached to `framebuffer`, if OpenGL can draw to it.
    pub fn attached(&self, gl: CurrentContext<'_>, framebuffer: u32, work: impl FnOnce() -> bool) -> bool {
        if !self.can_be_attached(gl) {
            return false;
        }
        let (point, name, level) = (self.aspect().0, self.image.name, self.image.level(self.level));
        // SAFETY: the context is current, and the framebuffer is ours.
        unsafe {
            match self.image.shape.kind {
                Kind::Renderbuffer => gl.api.NamedFramebufferRenderbuffer(framebuffer, point, sys::RENDERBUFFER, name),
                Kind::Texture2d | Kind::Rectangle => gl.api.NamedFramebufferTexture(framebuffer, point, name, level),
                Kind::Cubemap => {
                    gl.api.attach_2d(framebuffer, point, (sys::TEXTURE_CUBE_MAP_POSITIVE_X + self.index, name), level);
                }
                _ => gl.api.NamedFramebufferTextureLayer(framebuffer, point, name, level, self.index as i32),
            }
        }
        // SAFETY: as above.
        let status = unsafe { gl.api.CheckNamedFramebufferStatus(framebuffer, sys::DRAW_FRAMEBUFFER) };
        let done = status == sys::FRAMEBUFFER_COMPLETE && work();
        // SAFETY: as above. An attachment would keep the image's memory after its owner deletes it.
        unsafe { gl.api.NamedFramebufferRenderbuffer(framebuffer, point, sys::RENDERBUFFER, 0) };
        done
    }
}

impl CurrentContext<'_> {
    /// Readies a level of the app's image for `glCopyImageSubData`, and says whether that worked.
    ///
    /// NVIDIA keeps what is written to a new texture in host memory. If level 0 is then written from a buffer, a copy from
    /// another level gives zeroes, until that level is drawn with or attached.
    pub(super) fn settle(self, image: &GlImage, level: u32) -> bool {
        let faces = image.shape.faces();
        if !self.is_nvidia() || (image.level(level), faces) == (0, 1) {
            return true;
        }
        self.with_new_framebuffer(|framebuffer| {
            (0..faces).all(|face| image.layer(level, face).attached(self, framebuffer, || true))
        })
    }
}
