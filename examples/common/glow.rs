//! Draws glowing points: they are blended additively into a floating-point texture, then bloom and tone mapping are
//! applied.

use anyhow::Result;
use glium::index::{IndicesSource, NoIndices, PrimitiveType};
use glium::texture::{MipmapsOption, Texture2d, UncompressedFloatFormat};
use glium::uniforms::{MinifySamplerFilter, Uniforms};
use glium::vertex::MultiVerticesSource;
use glium::{Blend, BlendingFunction, DrawParameters, LinearBlendingFactor, Program, Surface, uniform};

use super::Gl;
use super::pass::{Pass, smooth};

/// Draws a point as a round spot. Its soft edge lets it move smoothly from pixel to pixel.
const SPOT: &str = "#version 330
    in vec3 light;
    out vec4 pixel;
    void main() {
        vec2 from_centre = 2.0 * gl_PointCoord - 1.0;
        float falloff = max(1.0 - dot(from_centre, from_centre), 0.0);
        pixel = vec4(light * falloff * falloff, 0.0);
    }";

/// Adds the bloom to the light, and converts the sum to sRGB.
const TONE_MAP: &str = "
    uniform sampler2D light, bloom;
    vec3 shade(vec2 at) {
        vec3 total = texture(light, at).rgb + texture(bloom, at).rgb + vec3(0.0003, 0.0004, 0.0012);
        // Very bright light of any colour saturates to white.
        return expose(total + 0.004 * dot(total, total) / (1.0 + 0.02 * length(total)));
    }";

pub struct Glow {
    gl: Gl,
    points: Program,
    blur: Pass,
    tone_map: Pass,
    light: Texture2d,
    bloom: Texture2d,
}

impl Glow {
    /// `vertex_shader` must set `gl_Position` and `out vec3 light`.
    pub fn new(gl: &Gl, vertex_shader: &str) -> Result<Self> {
        Ok(Self {
            gl: gl.clone(),
            points: Program::from_source(gl, vertex_shader, SPOT, None)?,
            blur: Pass::new(gl, include_str!("bloom.glsl"))?,
            tone_map: Pass::new(gl, TONE_MAP)?,
            light: float_texture(gl, 1, 1)?,
            bloom: float_texture(gl, 1, 1)?,
        })
    }

    /// Fills `target` with the points on a dark background. Each point is `diameter` pixels across.
    pub fn draw<'v>(
        &mut self,
        target: &mut impl Surface,
        vertices: impl MultiVerticesSource<'v>,
        diameter: f32,
        uniforms: &impl Uniforms,
    ) -> Result<()> {
        self.draw_indexed(target, vertices, NoIndices(PrimitiveType::Points).into(), diameter, uniforms)
    }

    /// Like [`draw`](Self::draw), but draws only the points that `indices` selects.
    pub fn draw_indexed<'v>(
        &mut self,
        target: &mut impl Surface,
        vertices: impl MultiVerticesSource<'v>,
        indices: IndicesSource,
        diameter: f32,
        uniforms: &impl Uniforms,
    ) -> Result<()> {
        let (width, height) = target.get_dimensions();
        if self.light.dimensions() != (width, height) {
            self.light = float_texture(&self.gl, width, height)?;
            self.bloom = float_texture(&self.gl, width.div_ceil(4), height.div_ceil(4))?;
        }
        let parameters = DrawParameters { blend: additive(), point_size: Some(diameter), ..Default::default() };
        let mut surface = self.light.as_surface();
        surface.clear_color(0.0, 0.0, 0.0, 0.0);
        surface.draw(vertices, indices, &self.points, uniforms, &parameters)?;

        // SAFETY: the texture was allocated with all its mip levels.
        unsafe { self.light.generate_mipmaps() };
        let levels = smooth(&self.light).minify_filter(MinifySamplerFilter::LinearMipmapNearest);
        self.blur.draw(&mut self.bloom.as_surface(), &uniform! { light: levels })?;
        self.tone_map.draw(target, &uniform! { light: smooth(&self.light), bloom: smooth(&self.bloom) })
    }
}

fn float_texture(gl: &Gl, width: u32, height: u32) -> Result<Texture2d> {
    let format = UncompressedFloatFormat::F32F32F32F32;
    Ok(Texture2d::empty_with_format(gl, format, MipmapsOption::EmptyMipmaps, width, height)?)
}

pub fn additive() -> Blend {
    let sum = BlendingFunction::Addition { source: LinearBlendingFactor::One, destination: LinearBlendingFactor::One };
    Blend { color: sum, alpha: sum, ..Default::default() }
}

/// The scale factors for x and y that put the corners of `target` at distance 1 from its centre.
pub fn fit(target: &impl Surface) -> [f32; 2] {
    let (width, height) = target.get_dimensions();
    [width, height].map(|side| (width as f32).hypot(height as f32) / side as f32)
}

/// The factor that keeps a picture equally bright at any size: the squared ratio of the diagonal of `target` to the
/// diagonal of 1280x720.
pub fn gain(target: &impl Surface) -> f32 {
    let (width, height) = target.get_dimensions();
    ((width as f32).hypot(height as f32) / 1280f32.hypot(720.0)).powi(2)
}
