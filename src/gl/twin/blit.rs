//! Copies between layers through framebuffers.

use super::{Areas, Layer, TwinTexture};
use crate::gl::{CurrentContext, out, sys};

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
fn is_obstructed(gl: CurrentContext<'_>) -> bool {
    let is_clipped = gl.features.window_rectangles
        && (gl.integer(NUM_WINDOW_RECTANGLES), gl.integer(WINDOW_RECTANGLE_MODE) as u32) != (0, EXCLUSIVE);
    is_clipped || gl.is_conditional()
}

impl TwinTexture {
    /// Runs `work` in the state that [`blit`](Self::blit) needs, if the app's allows.
    pub(super) fn blitting(&self, gl: CurrentContext<'_>, work: impl FnOnce(Blitter) -> bool) -> bool {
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
        gl: CurrentContext<'_>,
        areas: Areas<'_>,
        copy: impl Fn(Blitter, Layer<'_>, Layer<'_>) -> bool,
    ) -> bool {
        self.blitting(gl, |blitter| self.each_layer(areas, |twin, original| copy(blitter, twin, original)))
    }

    /// Blits a layer of the original to the corner of the scratch texture.
    pub(super) fn to_scratch(&self, gl: CurrentContext<'_>, blitter: Blitter, from: Layer<'_>) -> Option<Layer<'_>> {
        self.scratch(gl).map(|scratch| scratch.layer(0, 0)).filter(|&scratch| blitter.blit(gl, scratch, from))
    }
}

impl Blitter {
    /// Copies a layer's rectangle to the same place in another.
    pub fn blit(self, gl: CurrentContext<'_>, to: Layer<'_>, from: Layer<'_>) -> bool {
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
