//! A full-screen pass, which runs a fragment shader over the whole of its target.

use anyhow::Result;
use glium::index::{NoIndices, PrimitiveType};
use glium::uniforms::{MinifySamplerFilter, Sampler, SamplerWrapFunction, Uniforms};
use glium::{Program, Surface, Texture2d, vertex::EmptyVertexAttributes};

use super::Gl;

const VERTEX: &str = "#version 330
    out vec2 place;
    void main() {
        place = 2.0 * vec2(gl_VertexID & 1, gl_VertexID >> 1);
        gl_Position = vec4(2.0 * place - 1.0, 0.0, 1.0);
    }";

const FRAGMENT: &str = "#version 330
    in vec2 place;
    out vec4 pixel;
    vec3 shade(vec2 at);
    vec3 expose(vec3 light) { return pow(1.0 - exp(-max(light, 0.0)), vec3(1.0 / 2.2)); }
    void main() { pixel = vec4(shade(place), 1.0); }
";

pub struct Pass(Program);

impl Pass {
    /// `source` must define `vec3 shade(vec2 at)`, where `at` runs from 0 to 1 across the target. It may call
    /// `vec3 expose(vec3 light)`, which tone-maps linear light of any strength to an sRGB colour.
    pub fn new(gl: &Gl, source: &str) -> Result<Self> {
        Ok(Self(Program::from_source(gl, VERTEX, &[FRAGMENT, source].concat(), None)?))
    }

    pub fn draw(&self, target: &mut impl Surface, uniforms: &impl Uniforms) -> Result<()> {
        let corners = EmptyVertexAttributes { len: 3 };
        let triangle = NoIndices(PrimitiveType::TrianglesList);
        Ok(target.draw(corners, triangle, &self.0, uniforms, &Default::default())?)
    }
}

/// A sampler for level 0 of a texture, with linear filtering and clamping at the edges.
pub fn smooth(texture: &Texture2d) -> Sampler<'_, Texture2d> {
    texture.sampled().minify_filter(MinifySamplerFilter::Linear).wrap_function(SamplerWrapFunction::Clamp)
}
