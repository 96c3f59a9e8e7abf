//! The scene that OpenGL draws: lamps that ride on waves.

use anyhow::Result;
use glium::index::{NoIndices, PrimitiveType};
use glium::vertex::{EmptyInstanceAttributes, EmptyVertexAttributes};
use glium::{DrawParameters, Program, Surface, uniform};

use common::{Gl, glow};

const COLUMNS: i32 = 160;
const ROWS: i32 = 90;

const DISC: &str = "#version 330
    in vec2 corner;
    in vec3 light;
    out vec4 pixel;
    void main() { pixel = vec4(light * smoothstep(0.0, 1.0, 1.0 - length(corner)), 0.0); }";

pub struct Lamps(Program);

impl Lamps {
    pub fn new(gl: &Gl) -> Result<Self> {
        Ok(Self(Program::from_source(gl, include_str!("lamp.vert"), DISC, None)?))
    }

    pub fn draw(&self, target: &mut impl Surface, time: f32) -> Result<()> {
        let (width, height) = target.get_dimensions();
        let uniforms = uniform! { time: time, columns: COLUMNS, size: [width as f32, height as f32] };
        let quads = (EmptyVertexAttributes { len: 4 }, EmptyInstanceAttributes { len: (COLUMNS * ROWS) as usize });
        let parameters = DrawParameters { blend: glow::additive(), ..Default::default() };
        target.clear_color(0.001, 0.002, 0.006, 1.0);
        Ok(target.draw(quads, NoIndices(PrimitiveType::TriangleStrip), &self.0, &uniforms, &parameters)?)
    }
}
