//! Draws the particles as translucent drops. Alpha blending needs them sorted from far to near.

use anyhow::Result;
use common::Gl;
use glium::index::IndicesSource;
use glium::{Blend, DrawParameters, Program, Surface, VertexBuffer, uniform};

use super::water::Particle;

const VERTEX: &str = "#version 330
    in vec3 position;
    in float squeeze, foam;
    uniform vec3 centre, towards;
    uniform vec2 fit;
    out vec3 tint;
    void main() {
        vec3 right = normalize(cross(vec3(0, 1, 0), towards)), at = position - centre;
        gl_Position = vec4(vec2(dot(at, right), dot(at, cross(towards, right))) * fit, 0, 1);
        vec3 water = mix(vec3(0.16, 0.55, 0.85), vec3(0.03, 0.13, 0.45), min(8.0 * squeeze, 1.0));
        tint = mix(water, vec3(0.95, 0.98, 1.0), foam);
    }";

const FRAGMENT: &str = "#version 330
    in vec3 tint;
    out vec4 pixel;
    void main() {
        vec2 at = 2.0 * gl_PointCoord - 1.0;
        pixel = vec4(tint * (0.9 - 0.3 * at.y - 0.15 * at.x), 0.6 * smoothstep(0.0, 0.5, 1.0 - dot(at, at)));
    }";

pub struct Drops {
    program: Program,
    tank: [f32; 3],
    angle: f32,
}

impl Drops {
    pub fn new(gl: &Gl, cells: [i32; 3]) -> Result<Self> {
        let program = Program::from_source(gl, VERTEX, FRAGMENT, None)?;
        Ok(Self { program, tank: cells.map(|side| side as f32), angle: 0.2 })
    }

    pub fn turn(&mut self, seconds: f32) {
        self.angle += 0.1 * seconds;
    }

    /// The unit vector from the tank towards the camera.
    pub fn towards(&self) -> [f32; 3] {
        [0.9 * self.angle.sin(), 0.436, 0.9 * self.angle.cos()]
    }

    pub fn draw(
        &self,
        target: &mut impl Surface,
        particles: &VertexBuffer<Particle>,
        order: IndicesSource,
    ) -> Result<()> {
        let (width, height) = target.get_dimensions();
        let [x, y, z] = self.tank;
        let pixels_per_cell = (width as f32 / (1.2 * x)).min(height as f32 / (1.1 * y));
        let fit = [width, height].map(|side| 2.0 * pixels_per_cell / side as f32);
        let uniforms = uniform! { centre: [x / 2.0, y / 4.5, z / 2.0], towards: self.towards(), fit: fit };
        let point_size = Some(0.8 * pixels_per_cell);
        // Alpha is not written, so that the picture stays opaque.
        let color_mask = (true, true, true, false);
        let parameters =
            DrawParameters { blend: Blend::alpha_blending(), point_size, color_mask, ..Default::default() };
        target.clear_color(0.02, 0.03, 0.06, 1.0);
        Ok(target.draw(particles, order, &self.program, &uniforms, &parameters)?)
    }
}
