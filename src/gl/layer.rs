//! Attaches one layer of an image to a framebuffer, so that it can be blitted or drawn to.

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
    /// The whole of layer `index` of a level.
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

    /// Whether the driver can be trusted with this layer as an attachment.
    ///
    /// If the image is a view into another texture, or a later level of a mutable texture, Mesa reports the framebuffer
    /// as complete and then blits the wrong texels. Only NVIDIA's driver is known to get those cases right.
    fn can_be_attached(&self, gl: CurrentContext<'_>) -> bool {
        let name = self.image.name;
        if gl.is_nvidia() || self.image.shape.kind == Kind::Renderbuffer {
            return true;
        }
        !gl.starts_inside_another(name)
            && (self.level == 0 || gl.texture_parameter(name, sys::TEXTURE_IMMUTABLE_FORMAT) != 0)
    }

    /// Runs `work` with the layer attached to `framebuffer`. Returns false if OpenGL cannot draw to the layer, or if
    /// `work` returns false.
    pub fn with_attached(&self, gl: CurrentContext<'_>, framebuffer: u32, work: impl FnOnce() -> bool) -> bool {
        if !self.can_be_attached(gl) {
            return false;
        }
        let (attachment, _) = self.aspect();
        let name = self.image.name;
        let level = self.image.level(self.level);
        // SAFETY: the context is current, and the framebuffer is ours.
        unsafe {
            match self.image.shape.kind {
                Kind::Renderbuffer => {
                    gl.api.NamedFramebufferRenderbuffer(framebuffer, attachment, sys::RENDERBUFFER, name)
                }
                Kind::Texture2d | Kind::Rectangle => {
                    gl.api.NamedFramebufferTexture(framebuffer, attachment, name, level)
                }
                Kind::Cubemap => {
                    gl.api.attach_2d(
                        framebuffer,
                        attachment,
                        (sys::TEXTURE_CUBE_MAP_POSITIVE_X + self.index, name),
                        level,
                    );
                }
                _ => gl.api.NamedFramebufferTextureLayer(framebuffer, attachment, name, level, self.index as i32),
            }
        }
        // SAFETY: the context is current, and the framebuffer is ours.
        let status = unsafe { gl.api.CheckNamedFramebufferStatus(framebuffer, sys::DRAW_FRAMEBUFFER) };
        let done = status == sys::FRAMEBUFFER_COMPLETE && work();
        // Detach the layer, because an attachment would keep the image's memory alive after its owner deletes it.
        // SAFETY: the context is current, and the framebuffer is ours.
        unsafe { gl.api.NamedFramebufferRenderbuffer(framebuffer, attachment, sys::RENDERBUFFER, 0) };
        done
    }
}

impl CurrentContext<'_> {
    /// Prepares a level of the app's image for `glCopyImageSubData`. Returns false if that failed.
    ///
    /// NVIDIA's driver keeps the data that is written to a new texture in host memory. If level 0 is then written from
    /// a buffer, a copy from another level returns zeroes, until that level has been used in a draw or attached to a
    /// framebuffer. So this attaches each face of the level once.
    pub(super) fn prepare_for_copy(self, image: &GlImage, level: u32) -> bool {
        let faces = image.shape.faces();
        if !self.is_nvidia() || (image.level(level), faces) == (0, 1) {
            return true;
        }
        self.with_new_framebuffer(|framebuffer| {
            (0..faces).all(|face| image.layer(level, face).with_attached(self, framebuffer, || true))
        })
    }
}
