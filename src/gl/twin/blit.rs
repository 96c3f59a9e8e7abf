//! Copies between the layers of an image and its twin with `glBlitFramebuffer`.

use super::{Areas, Layer, TwinTexture};
use crate::gl::{CurrentContext, out, sys};

// From GL_EXT_window_rectangles, whose generated bindings do not compile.
const EXCLUSIVE: u32 = 0x8f11;
const WINDOW_RECTANGLE_MODE: u32 = 0x8f13;
const NUM_WINDOW_RECTANGLES: u32 = 0x8f15;

/// The read and draw framebuffers for a blit. Framebuffers are not shared between contexts, so each copy creates its
/// own.
#[derive(Clone, Copy)]
pub(super) struct Blitter {
    source: u32,
    pub target: u32,
}

/// Whether the app has state that could make OpenGL skip all or part of a blit, draw or dispatch, with no error.
fn may_skip_rendering(gl: CurrentContext<'_>) -> bool {
    let is_clipped = gl.features.window_rectangles
        && (gl.get_integer(NUM_WINDOW_RECTANGLES), gl.get_integer(WINDOW_RECTANGLE_MODE) as u32) != (0, EXCLUSIVE);
    is_clipped || gl.is_rendering_conditionally()
}

impl TwinTexture {
    /// Runs `work` with a [`Blitter`], in the state that blits need. Returns false if the app's state rules blits out,
    /// or if `work` returns false.
    pub(super) fn with_blitter(&self, gl: CurrentContext<'_>, work: impl FnOnce(Blitter) -> bool) -> bool {
        if may_skip_rendering(gl) {
            return false;
        }
        let srgb = if gl.features.srgb_control { sys::FRAMEBUFFER_SRGB } else { sys::NONE };
        let off = [sys::SCISSOR_TEST, srgb, sys::RASTERIZER_DISCARD, sys::DITHER];
        // SAFETY: the context is current, and each call writes one name.
        let names @ [source, target] = [(); 2].map(|()| out(|name| unsafe { gl.api.CreateFramebuffers(1, name) }));
        let done = gl.with_capabilities(off.map(|capability| (capability, false)), || work(Blitter { source, target }));
        // SAFETY: the names are ours.
        unsafe { gl.api.DeleteFramebuffers(2, names.as_ptr()) };
        done
    }

    /// Calls `copy` for each layer of the areas, with a blitter, the twin's layer and the original's layer.
    pub(super) fn blit_layers(
        &self,
        gl: CurrentContext<'_>,
        areas: Areas<'_>,
        copy: impl Fn(Blitter, Layer<'_>, Layer<'_>) -> bool,
    ) -> bool {
        self.with_blitter(gl, |blitter| self.for_each_layer(areas, |twin, original| copy(blitter, twin, original)))
    }

    /// Blits a layer of the original to the scratch texture. Returns the scratch texture's layer, or `None` if that
    /// failed.
    pub(super) fn blit_to_scratch(
        &self,
        gl: CurrentContext<'_>,
        blitter: Blitter,
        from: Layer<'_>,
    ) -> Option<Layer<'_>> {
        let scratch = self.scratch(gl)?.layer(0, 0);
        if blitter.blit(gl, scratch, from) { Some(scratch) } else { None }
    }
}

impl Blitter {
    /// Copies the rectangle of `from` to the same place in `to`. Returns false if either layer cannot be attached.
    pub fn blit(self, gl: CurrentContext<'_>, to: Layer<'_>, from: Layer<'_>) -> bool {
        let Self { source, target } = self;
        let (_, mask) = to.aspect();
        let [x0, y0] = from.origin;
        let [x1, y1] = [0, 1].map(|axis| from.origin[axis] + to.size[axis].min(from.size[axis]));
        from.with_attached(gl, source, || {
            to.with_attached(gl, target, || {
                // SAFETY: the context is current, and the framebuffers are ours.
                unsafe {
                    gl.api.BlitNamedFramebuffer(source, target, x0, y0, x1, y1, x0, y0, x1, y1, mask, sys::NEAREST)
                };
                true
            })
        })
    }
}
