//! Copies between layers through framebuffers.

use super::{Areas, Layer, TwinTexture};
use crate::gl::formats::Class;
use crate::gl::{Current, out, sys};
use crate::types::object::Kind;

// From GL_EXT_window_rectangles, whose generated bindings do not compile.
const EXCLUSIVE: u32 = 0x8f11;
const WINDOW_RECTANGLE_MODE: u32 = 0x8f13;
const NUM_WINDOW_RECTANGLES: u32 = 0x8f15;

/// Framebuffers are not shared between contexts, so each copy has its own.
#[derive(Clone, Copy)]
pub(super) struct Blitter {
    source: u32,
    pub target: u32,
}

/// Whether the app has state that could make OpenGL skip all or part of a blit, draw or dispatch, with no error.
fn is_obstructed(gl: Current<'_>) -> bool {
    let is_clipped = gl.features.window_rectangles
        && (gl.integer(NUM_WINDOW_RECTANGLES), gl.integer(WINDOW_RECTANGLE_MODE) as u32) != (0, EXCLUSIVE);
    is_clipped || gl.is_conditional()
}

impl Layer<'_> {
    /// The attachment point for the layer's format, and the blit mask.
    fn aspect(&self) -> (u32, u32) {
        match self.image.format().class {
            Class::Depth | Class::DepthStencil => (sys::DEPTH_ATTACHMENT, sys::DEPTH_BUFFER_BIT),
            Class::Stencil => (sys::STENCIL_ATTACHMENT, sys::STENCIL_BUFFER_BIT),
            _ => (sys::COLOR_ATTACHMENT0, sys::COLOR_BUFFER_BIT),
        }
    }

    /// Mesa calls a framebuffer complete and then blits other texels, if its image is inside another texture or is a
    /// later level of a mutable one. Only NVIDIA's driver is known to get those right.
    fn can_be_attached(&self, gl: Current<'_>) -> bool {
        let name = self.image.name;
        gl.is_nvidia()
            || self.image.shape.kind == Kind::Renderbuffer
            || !gl.starts_inside_another(name)
                && (self.level == 0 || gl.texture_parameter(name, sys::TEXTURE_IMMUTABLE_FORMAT) != 0)
    }

    /// Runs `work` with the layer attached to `framebuffer`, if OpenGL can draw to it.
    pub(super) fn attached(&self, gl: Current<'_>, framebuffer: u32, work: impl FnOnce() -> bool) -> bool {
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

impl TwinTexture {
    /// Runs `work` in the state that [`blit`](Self::blit) needs, if the app's allows.
    pub(super) fn blitting(&self, gl: Current<'_>, work: impl FnOnce(Blitter) -> bool) -> bool {
        if is_obstructed(gl) {
            return false;
        }
        let srgb = if gl.features.srgb_control { sys::FRAMEBUFFER_SRGB } else { sys::NONE };
        let off = [sys::SCISSOR_TEST, srgb, sys::RASTERIZER_DISCARD, sys::DITHER];
        // SAFETY: the context is current, and each call writes one name.
        let names @ [source, target] = [(); 2].map(|()| out(|name| unsafe { gl.api.CreateFramebuffers(1, name) }));
        let done = gl.switched(off.map(|capability| (capability, false)), || work(Blitter { source, target }));
        // SAFETY: the names are ours.
        unsafe { gl.api.DeleteFramebuffers(2, names.as_ptr()) };
        done
    }

    /// Gives `copy` each layer of the areas, of the twin and of the original.
    pub(super) fn blit_layers(
        &self,
        gl: Current<'_>,
        areas: Areas<'_>,
        copy: impl Fn(Blitter, Layer<'_>, Layer<'_>) -> bool,
    ) -> bool {
        self.blitting(gl, |blitter| self.each_layer(areas, |twin, original| copy(blitter, twin, original)))
    }

    /// Blits a layer of the original to the corner of the scratch texture.
    pub(super) fn to_scratch(&self, gl: Current<'_>, blitter: Blitter, from: Layer<'_>) -> Option<Layer<'_>> {
        self.scratch(gl).map(|scratch| scratch.layer(0, 0)).filter(|&scratch| blitter.blit(gl, scratch, from))
    }
}

impl Blitter {
    /// Copies a layer's rectangle to the same place in another.
    pub fn blit(self, gl: Current<'_>, to: Layer<'_>, from: Layer<'_>) -> bool {
        let (Self { source, target }, [x, y], mask) = (self, from.origin, to.aspect().1);
        let [w, h] = [0, 1].map(|axis| from.origin[axis] + to.size[axis].min(from.size[axis]));
        from.attached(gl, source, || {
            to.attached(gl, target, || {
                // SAFETY: the context is current, and the framebuffers are ours.
                unsafe { gl.api.BlitNamedFramebuffer(source, target, x, y, w, h, x, y, w, h, mask, sys::NEAREST) };
                true
            })
        })
    }
}
