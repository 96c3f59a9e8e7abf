//! The mesh that OpenGL draws among the splats: a golden hoop.

use std::f32::consts::TAU;

use anyhow::Result;
use common::Gl;
use glam::{Mat4, Quat, Vec3};
use glium::index::{NoIndices, PrimitiveType};
use glium::{Depth, DepthTest, DrawParameters, Program, Surface, VertexBuffer, uniform};

const VERTEX: &str = "#version 330
    uniform mat4 to_clip;
    in vec3 position, normal;
    out vec3 facing;
    void main() {
        facing = normal;
        gl_Position = to_clip * vec4(position, 1.0);
    }";

const FRAGMENT: &str = "#version 330
    in vec3 facing;
    out vec4 pixel;
    void main() {
        float light = max(dot(normalize(facing), vec3(0.48, -0.8, -0.36)), 0.0);
        pixel = vec4(vec3(1.0, 0.72, 0.2) * (0.4 + 0.6 * light) + 0.5 * pow(light, 30.0), 1.0);
    }";

#[derive(Clone, Copy)]
struct Vertex {
    position: [f32; 3],
    normal: [f32; 3],
}

glium::implement_vertex!(Vertex, position, normal);

pub struct Hoop {
    strip: VertexBuffer<Vertex>,
    program: Program,
}

impl Hoop {
    /// Makes a tilted hoop around `middle`. It is one triangle strip, which winds around the tube.
    pub fn new(gl: &Gl, middle: Vec3, radius: f32) -> Result<Self> {
        let (along, around) = (128, 16);
        let vertex = |step: usize| {
            let turn = Quat::from_rotation_z(0.45)
                * Quat::from_rotation_x(-0.2)
                * Quat::from_rotation_y(TAU * step as f32 / (along * around) as f32);
            let normal = turn * Quat::from_rotation_z(TAU * step as f32 / around as f32) * Vec3::X;
            Vertex { position: (middle + radius * (turn * Vec3::X + 0.04 * normal)).into(), normal: normal.into() }
        };
        let strip = Vec::from_iter((0..=along * around).flat_map(|step| [vertex(step), vertex(step + around)]));
        Ok(Self { strip: VertexBuffer::new(gl, &strip)?, program: Program::from_source(gl, VERTEX, FRAGMENT, None)? })
    }

    /// Clears the target to the colour of the sky, and draws the hoop.
    pub fn draw(&self, target: &mut impl Surface, to_clip: Mat4) -> Result<()> {
        target.clear_color_and_depth((0.09, 0.13, 0.22, 1.0), 1.0);
        let depth = Depth { test: DepthTest::IfLess, write: true, ..Default::default() };
        let parameters = DrawParameters { depth, ..Default::default() };
        let uniforms = uniform! { to_clip: to_clip.to_cols_array_2d() };
        Ok(target.draw(&self.strip, NoIndices(PrimitiveType::TriangleStrip), &self.program, &uniforms, &parameters)?)
    }
}
