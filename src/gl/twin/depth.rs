//! Copies between a depth image and its `R32F` twin with shaders. OpenGL has no direct copy between the two formats,
//! and its pixel transfers convert them on the CPU.

use std::ffi::CStr;

use super::blit::Blitter;
use super::{Areas, Layer, TwinTexture};
use crate::gl::bind::with_binding_replaced;
use crate::gl::image::GlImage;
use crate::gl::state::with_state;
use crate::gl::{CurrentContext, out, sys};
use crate::types::object::Kind;

/// Copies depths to the twin. It is a compute shader because data-centre GPUs run fragment shaders on only a small part
/// of the chip.
const READ: &CStr = c"#version 330
    #extension GL_ARB_compute_shader : require
    #extension GL_ARB_explicit_uniform_location : require
    #extension GL_ARB_shader_image_load_store : require
    #extension GL_ARB_shader_image_size : require
    layout(local_size_x = 16, local_size_y = 16) in;
    layout(location = 0) uniform sampler2D depth;
    layout(r32f, location = 1) writeonly uniform image2D twin;
    void main() {
        ivec2 at = ivec2(gl_GlobalInvocationID);
        if (all(lessThan(at, imageSize(twin)))) imageStore(twin, at, texelFetch(depth, at, 0));
    }";
/// The width and height of a work group of [`READ`].
const GROUP_SIDE: u32 = 16;

/// A vertex shader for one triangle that covers the viewport.
const FULL_VIEWPORT: &CStr = c"#version 330
    void main() { gl_Position = vec4(4 * (gl_VertexID & 1) - 1, 2 * (gl_VertexID & 2) - 1, 0.5, 1); }";

/// A fragment shader that writes the twin's values as depths. With `keeps_unchanged`, it skips the texels in which
/// `twin` equals `before`.
const WRITE: &CStr = c"#version 330
    #extension GL_ARB_explicit_uniform_location : require
    #extension GL_ARB_shader_image_load_store : require
    layout(r32f, location = 0) readonly uniform image2D twin;
    layout(r32f, location = 1) readonly uniform image2D before;
    layout(location = 2) uniform bool keeps_unchanged;
    void main() {
        float depth = imageLoad(twin, ivec2(gl_FragCoord)).r;
        if (keeps_unchanged && depth == imageLoad(before, ivec2(gl_FragCoord)).r) discard;
        gl_FragDepth = clamp(depth, 0.0, 1.0);
    }";

/// The query targets that would count cugl's draw as the app's. The last four exist only with pipeline statistics.
const COUNTING_QUERIES: [u32; 8] = [
    sys::SAMPLES_PASSED,
    sys::ANY_SAMPLES_PASSED,
    sys::ANY_SAMPLES_PASSED_CONSERVATIVE,
    sys::PRIMITIVES_GENERATED,
    sys::VERTICES_SUBMITTED,
    sys::PRIMITIVES_SUBMITTED,
    sys::VERTEX_SHADER_INVOCATIONS,
    sys::FRAGMENT_SHADER_INVOCATIONS,
];

/// The state, apart from capabilities, that decides which depths a draw writes.
#[derive(Clone, Copy, PartialEq)]
struct DepthState {
    function: u32,
    write_mask: u32,
    /// The modes for front and back faces.
    polygon_modes: [u32; 2],
    range: [f64; 2],
    viewport: [f32; 4],
}

/// The programs that copy depths in each direction.
pub(super) struct Shaders {
    read: u32,
    write: u32,
    /// Overrides the texture's filters and depth comparison.
    sampler: u32,
}

impl Shaders {
    fn new(gl: CurrentContext<'_>) -> Option<Self> {
        let read = gl.link(&[(sys::COMPUTE_SHADER, READ)]);
        let write = gl.link(&[(sys::VERTEX_SHADER, FULL_VIEWPORT), (sys::FRAGMENT_SHADER, WRITE)]);
        // SAFETY: the context is current, and only the new objects are touched.
        let shaders = unsafe {
            let sampler = out(|name| gl.api.CreateSamplers(1, name));
            for filter in [sys::TEXTURE_MIN_FILTER, sys::TEXTURE_MAG_FILTER] {
                gl.api.SamplerParameteri(sampler, filter, sys::NEAREST as i32);
            }
            Self { read, write, sampler }
        };
        if gl.program_has(read, sys::LINK_STATUS) && gl.program_has(write, sys::LINK_STATUS) {
            return Some(shaders);
        }
        log::warn!("depth twins are copied slowly, because {} does not compile cugl's shaders", gl.renderer);
        shaders.delete(gl);
        None
    }

    pub fn delete(self, gl: CurrentContext<'_>) {
        // SAFETY: the context is current, and the names are ours.
        unsafe {
            gl.api.DeleteProgram(self.read);
            gl.api.DeleteProgram(self.write);
            gl.api.DeleteSamplers(1, &self.sampler);
        }
    }
}

impl CurrentContext<'_> {
    /// Whether the app has a query active that would count a draw.
    fn has_active_query(self) -> bool {
        let counters = &COUNTING_QUERIES[..if self.features.statistics { 8 } else { 4 }];
        // SAFETY: the context is current, and the answer is one name.
        counters.iter().any(|&target| out(|name| unsafe { self.api.GetQueryiv(target, sys::CURRENT_QUERY, name) }) != 0)
    }

    /// Runs `work` with a layer of a twin bound to an image unit, and with the uniform at `location` of `program` set
    /// to that unit.
    fn with_image<T>(self, program: u32, location: u32, twin: Layer<'_>, work: impl FnOnce() -> T) -> T {
        let queries = [
            sys::IMAGE_BINDING_NAME,
            sys::IMAGE_BINDING_LEVEL,
            sys::IMAGE_BINDING_LAYERED,
            sys::IMAGE_BINDING_LAYER,
            sys::IMAGE_BINDING_ACCESS,
            sys::IMAGE_BINDING_FORMAT,
        ];
        // Units 0 and 1 are reserved as the fallbacks for the uniforms at locations 0 and 1, so that two uniforms never
        // get the same unit.
        let empty = self.empty_index(sys::IMAGE_BINDING_NAME, sys::MAX_IMAGE_UNITS).filter(|&unit| unit > 1);
        let unit = empty.unwrap_or(location);
        // SAFETY: the context is current, each answer is one value, and the calls take no pointers.
        unsafe {
            let [found, level, layered, layer, access, format] =
                queries.map(|query| out(|value| self.api.GetIntegeri_v(query, unit, value)));
            let bind = |name| {
                if name == twin.image.name {
                    let level = twin.level as i32;
                    let layer = twin.index as i32;
                    self.api.BindImageTexture(unit, name, level, sys::FALSE, layer, sys::READ_WRITE, sys::R32F);
                } else {
                    self.api.BindImageTexture(unit, name, level, layered as u8, layer, access as u32, format as u32);
                }
            };
            self.api.ProgramUniform1i(program, location as i32, unit as i32);
            with_binding_replaced(found as u32, twin.image.name, |name| self.api.IsTexture(name), bind, work)
        }
    }

    /// Runs `work` in a state in which a draw writes the fragment shader's depths, unchanged, to the layer's rectangle.
    /// Returns false if the app's state cannot be changed to that, or if `work` returns false.
    fn with_depth_writes(self, layer: Layer<'_>, work: impl FnOnce() -> bool) -> bool {
        let [x, y] = layer.origin.map(|start| start as f32);
        let [width, height] = layer.size.map(|side| side as f32);
        let only_if = |present: bool, capability| if present { capability } else { sys::NONE };
        let switches = [
            (sys::DEPTH_TEST, true),
            (sys::STENCIL_TEST, false),
            (sys::CULL_FACE, false),
            (sys::POLYGON_SMOOTH, false),
            (only_if(self.features.depth_bounds, sys::DEPTH_BOUNDS_TEST_EXT), false),
            (only_if(self.is_compatibility.get(), sys::ALPHA_TEST), false),
            (only_if(self.is_compatibility.get(), sys::POLYGON_STIPPLE), false),
        ];
        let planes: [_; 8] = std::array::from_fn(|plane| (sys::CLIP_DISTANCE0 + plane as u32, false));
        let function = self.get_integer(sys::DEPTH_FUNC) as u32;
        let write_mask = self.get_integer(sys::DEPTH_WRITEMASK) as u32;
        let polygon_modes = self.get_floats::<2>(sys::POLYGON_MODE).map(|mode| mode as u32);
        let mut range = [0.0; 2];
        // SAFETY: the context is current, and the range is two values.
        unsafe { self.api.GetDoublev(sys::DEPTH_RANGE, range.as_mut_ptr()) };
        // A range from `glDepthRangedNV` can reach beyond 0..=1. Only that call could restore it, and it sets the range
        // of every viewport. So such a range is left alone, which is harmless if it contains all of 0..=1.
        let is_wide = range.iter().any(|end| !(0.0..=1.0).contains(end));
        if is_wide && (range[0].min(range[1]) > 0.0 || range[0].max(range[1]) < 1.0) {
            return false;
        }
        let found = DepthState { function, write_mask, polygon_modes, range, viewport: self.get_floats(sys::VIEWPORT) };
        let wanted = DepthState {
            function: sys::ALWAYS,
            write_mask: 1,
            polygon_modes: [sys::FILL; 2],
            range: [0.0, 1.0],
            viewport: [x, y, width, height],
        };
        // SAFETY: the context is current, and these calls take no pointers.
        let set = |state: DepthState| unsafe {
            let [front, back] = state.polygon_modes;
            let [near, far] = state.range;
            let [x, y, w, h] = state.viewport;
            self.api.DepthFunc(state.function);
            self.api.DepthMask(state.write_mask as u8);
            self.api.PolygonMode(sys::FRONT_AND_BACK, front);
            if self.is_compatibility.get() {
                self.api.PolygonMode(sys::BACK, back);
            }
            if !is_wide {
                self.api.DepthRangeIndexed(0, near, far);
            }
            self.api.ViewportIndexedf(0, x, y, w, h);
        };
        self.with_capabilities(switches, || self.with_capabilities(planes, || with_state(found, wanted, set, work)))
    }
}

impl TwinTexture {
    /// The depth shaders, which are compiled on first use. Returns `None` if they cannot be used for this image in the
    /// current state.
    fn shaders(&self, gl: CurrentContext<'_>) -> Option<&Shaders> {
        // llvmpipe's shaders round 24-bit depths so that a third of them come back changed. Its pixel transfers are
        // exact.
        let is_24_bits = matches!(self.original.layout.internal, sys::DEPTH_COMPONENT24 | sys::DEPTH24_STENCIL8);
        let usable = (gl.is_nvidia() || !is_24_bits) && gl.features.compute && gl.can_change_program();
        if !usable {
            return None;
        }
        self.shared.shaders.get_or_init(|| Shaders::new(gl)).as_ref()
    }

    /// Whether a `sampler2D` can read the depths of the original's first level, with the texture's parameters as they
    /// are.
    fn samples_as_depth(&self, gl: CurrentContext<'_>) -> bool {
        let get = |parameter| gl.texture_parameter(self.original.name, parameter) as u32;
        (self.original.shape.kind, self.original.layout.samples) == (Kind::Texture2d, 0)
            && get(sys::TEXTURE_SWIZZLE_R) == sys::RED
            && get(sys::DEPTH_STENCIL_TEXTURE_MODE) == sys::DEPTH_COMPONENT
            && !(gl.is_compatibility.get() && get(sys::DEPTH_TEXTURE_MODE) == sys::ALPHA)
    }

    /// Copies the original's depths to the twin. Returns false if shaders cannot do that.
    pub(super) fn fetch_depth(&self, gl: CurrentContext<'_>) -> bool {
        let Some(shaders) = self.shaders(gl) else { return false };
        let in_place = self.samples_as_depth(gl);
        let done = self.blit_layers(gl, self.all_areas(), |blitter, twin, original| {
            let source = if in_place && original.level == 0 {
                Some(original)
            } else {
                self.blit_to_scratch(gl, blitter, original)
            };
            let Some(source) = source else { return false };
            let [columns, rows] = twin.size.map(|side| (side as u32).div_ceil(GROUP_SIDE));
            // SAFETY: the context is current, and the shader stays within the twin's layer.
            gl.with_texture_and_sampler(sys::TEXTURE_2D, source.image.name, shaders.sampler, |unit| unsafe {
                gl.api.ProgramUniform1i(shaders.read, 0, unit as i32);
                let dispatch = || gl.with_program(shaders.read, || gl.api.DispatchCompute(columns, rows, 1));
                gl.with_image(shaders.read, 1, twin, dispatch);
            });
            true
        });
        gl.barrier();
        done
    }

    /// Draws the twin's depths into the original, which leaves its stencil values alone. Texels that equal those of
    /// `before` are skipped. Returns false if shaders cannot do that.
    pub(super) fn send_depth(&self, gl: CurrentContext<'_>, areas: Areas<'_>, before: Option<&GlImage>) -> bool {
        let Some(shaders) = self.shaders(gl).filter(|_| !gl.has_active_query()) else { return false };
        // SAFETY: the context is current, and the draw reads no vertices and stays within the twin's layer.
        let draw = |target, twin: Layer<'_>| unsafe {
            // A vertex array is not shared between contexts.
            let no_vertices = out(|name| gl.api.CreateVertexArrays(1, name));
            let bind = |name| gl.api.BindFramebuffer(sys::DRAW_FRAMEBUFFER, name);
            gl.with_binding(sys::DRAW_FRAMEBUFFER_BINDING, target, bind, || {
                gl.api.ProgramUniform1i(shaders.write, 2, i32::from(before.is_some()));
                let before = Layer { image: before.unwrap_or(twin.image), ..twin };
                let cover = || gl.with_program(shaders.write, || gl.api.DrawArrays(sys::TRIANGLES, 0, 3));
                let draw = || gl.with_image(shaders.write, 0, twin, || gl.with_image(shaders.write, 1, before, cover));
                gl.with_binding(sys::VERTEX_ARRAY_BINDING, no_vertices, |name| gl.api.BindVertexArray(name), draw);
            });
            gl.api.DeleteVertexArrays(1, &no_vertices);
            true
        };
        self.blit_layers(gl, areas, |Blitter { target, .. }, twin, original| {
            original.with_attached(gl, target, || gl.with_depth_writes(twin, || draw(target, twin)))
        })
    }
}
