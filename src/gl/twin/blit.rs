//! Copies between layers through framebuffers.

use super::{Areas, Layer, TwinTexture};
use crate::gl::formats::Class;
use crate::gl::{Current, out, sys};
use crate::types::object::Kind;

// From GL_EXT_window_rectangles, whose generated bindings do not compile.
const EXCLUSIVE: u32 = 0x8f11;
const WINDOW_RECTANGLE_MODE: u32 = 0x8f13;
const NUM_WINDOW_RECTANGLES: u32 = 0x8f15;

pub(super) struct Blitter {
    source: u32,
    pub target: u32,
    /// An occlusion query that is never run.
    query: u32,
}

impl Blitter {
    pub fn new(gl: Current<'_>) -> Self {
        // SAFETY: the context is current, and each call writes one name.
        unsafe {
            let [source, target] = [(); 2].map(|()| out(|name| gl.api.CreateFramebuffers(1, name)));
            Self { source, target, query: out(|name| gl.api.CreateQueries(sys::SAMPLES_PASSED, 1, name)) }
        }
    }

    pub fn delete(self, gl: Current<'_>) {
        // SAFETY: the context is current, and the names are ours.
        unsafe {
            gl.api.DeleteFramebuffers(2, [self.source, self.target].as_ptr());
            gl.api.DeleteQueries(1, &self.query);
        }
    }

    /// Whether the app has state that could make OpenGL skip all or part of a blit, draw or dispatch, with no error.
    fn is_obstructed(&self, gl: Current<'_>) -> bool {
        let clipped = gl.features.window_rectangles
            && (gl.integer(NUM_WINDOW_RECTANGLES), gl.integer(WINDOW_RECTANGLE_MODE) as u32) != (0, EXCLUSIVE);
        // Nothing tells whether rendering is conditional, except that it cannot be begun twice.
        let unconditional = gl.attempt(|| {
            // SAFETY: the context is current, and the query is ours.
            unsafe { gl.api.BeginConditionalRender(self.query, sys::QUERY_NO_WAIT) };
            true
        });
        if unconditional {
            // SAFETY: as above.
            unsafe { gl.api.EndConditionalRender() };
        }
        clipped || !unconditional
    }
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
    pub(super) fn blitting(&self, gl: Current<'_>, work: impl FnOnce() -> bool) -> bool {
        let off = [sys::SCISSOR_TEST, sys::FRAMEBUFFER_SRGB, sys::RASTERIZER_DISCARD, sys::DITHER];
        !self.tools.blitter.is_obstructed(gl) && gl.switched(off.map(|capability| (capability, false)), work)
    }

    pub(super) fn blit_layers(
        &self,
        gl: Current<'_>,
        areas: Areas<'_>,
        copy: impl Fn(Layer<'_>, Layer<'_>) -> bool,
    ) -> bool {
        self.blitting(gl, || self.each_layer(areas, copy))
    }

    /// Copies a layer's rectangle to the same place in another.
    pub(super) fn blit(&self, gl: Current<'_>, to: Layer<'_>, from: Layer<'_>) -> bool {
        let Blitter { source, target, .. } = self.tools.blitter;
        let ([x, y], mask) = (from.origin, to.aspect().1);
        let [w, h] = [0, 1].map(|axis| from.origin[axis] + to.size[axis].min(from.size[axis]));
        from.attached(gl, source, || {
            to.attached(gl, target, || {
                // SAFETY: the context is current, and the framebuffers are ours.
                unsafe { gl.api.BlitNamedFramebuffer(source, target, x, y, w, h, x, y, w, h, mask, sys::NEAREST) };
                true
            })
        })
    }

    /// Blits a layer of the original to the corner of the scratch texture.
    pub(super) fn to_scratch(&self, gl: Current<'_>, from: Layer<'_>) -> Option<Layer<'_>> {
        self.scratch(gl).map(|scratch| scratch.layer(0, 0)).filter(|&scratch| self.blit(gl, scratch, from))
    }
}
