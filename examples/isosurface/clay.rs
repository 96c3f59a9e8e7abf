//! Draws the mesh as a rotating solid.

use anyhow::Result;
use common::Gl;
use common::pass::{Pass, smooth};
use glium::framebuffer::SimpleFrameBuffer;
use glium::index::IndicesSource;
use glium::texture::{DepthTexture2d, Texture2d};
use glium::{Depth, DepthTest, DrawParameters, Program, Surface, VertexBuffer, uniform};

use super::Corner;

const VERTEX: &str = "#version 330
    in vec3 position, normal;
    uniform vec2 fit;
    uniform float angle;
    out vec3 facing;
    out float radius;
    void main() {
        mat3 tilt = mat3(1, 0, 0, 0, 0.92, 0.39, 0, -0.39, 0.92);
        mat3 turn = tilt * mat3(cos(angle), 0, -sin(angle), 0, 1, 0, sin(angle), 0, cos(angle));
        vec3 at = turn * position;
        facing = turn * normal, radius = length(position);
        gl_Position = vec4(at.xy * fit, -0.5 * at.z, 1.0 - 0.25 * at.z);
    }";

const FRAGMENT: &str = "#version 330
    in vec3 facing;
    in float radius;
    out vec4 pixel;
    void main() {
        vec3 n = normalize(facing), sun = normalize(vec3(-0.5, 0.7, 0.6));
        vec3 tint = mix(vec3(0.5, 0.04, 0.02), vec3(1.0, 0.7, 0.4), smoothstep(0.6, 0.92, radius));
        float gleam = pow(max(dot(n, normalize(sun + vec3(0, 0, 1))), 0.0), 40.0);
        vec3 light = tint * (0.12 + 0.08 * n.y + 1.4 * max(dot(n, sun), 0.0)) + 0.6 * gleam;
        pixel = vec4(pow(1.0 - exp(-light * pow(radius, 3.0)), vec3(1.0 / 2.2)), 1.0);
    }";

pub struct Clay {
    gl: Gl,
    program: Program,
    shrink: Pass,
    /// The colour and depth buffers. They are twice the target's size, and are scaled down to smooth the edges.
    layers: (Texture2d, DepthTexture2d),
}

fn layers(gl: &Gl, (width, height): (u32, u32)) -> Result<(Texture2d, DepthTexture2d)> {
    Ok((Texture2d::empty(gl, width, height)?, DepthTexture2d::empty(gl, width, height)?))
}

impl Clay {
    pub fn new(gl: &Gl) -> Result<Self> {
        let shrink = Pass::new(gl, "uniform sampler2D large; vec3 shade(vec2 at) { return texture(large, at).rgb; }")?;
        let program = Program::from_source(gl, VERTEX, FRAGMENT, None)?;
        Ok(Self { gl: gl.clone(), program, shrink, layers: layers(gl, (1, 1))? })
    }

    pub fn draw(
        &mut self,
        target: &mut impl Surface,
        mesh: &VertexBuffer<Corner>,
        triangles: IndicesSource,
        time: f32,
    ) -> Result<()> {
        let (width, height) = target.get_dimensions();
        if self.layers.0.dimensions() != (2 * width, 2 * height) {
            self.layers = layers(&self.gl, (2 * width, 2 * height))?;
        }
        let fit = [width, height].map(|side| width.min(height) as f32 / side as f32);
        let depth = Depth { test: DepthTest::IfLess, write: true, ..Default::default() };
        let uniforms = uniform! { fit: fit, angle: 0.3 * time };
        let parameters = DrawParameters { depth, ..Default::default() };

        let mut large = SimpleFrameBuffer::with_depth_buffer(&self.gl, &self.layers.0, &self.layers.1)?;
        large.clear_color_and_depth((0.05, 0.06, 0.09, 1.0), 1.0);
        large.draw(mesh, triangles, &self.program, &uniforms, &parameters)?;
        self.shrink.draw(target, &uniform! { large: smooth(&self.layers.0) })
    }
}
