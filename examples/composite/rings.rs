//! The solids that OpenGL draws: three rings that tumble through the cloud.

use anyhow::Result;
use glium::index::{NoIndices, PrimitiveType};
use glium::vertex::{EmptyInstanceAttributes, EmptyVertexAttributes};
use glium::{Depth, DepthTest, DrawParameters, Program, Surface, uniform};

use crate::{DISTANCE, FAR, NEAR, ZOOM};
use common::Gl;

/// The number of quadrilaterals along a ring and around its tube.
const FACETS: [i32; 2] = [96, 20];

const METAL: &str = "#version 330
    in vec3 normal, tint;
    out vec4 pixel;
    void main() {
        vec3 n = normalize(normal), sun = normalize(vec3(-0.6, 0.7, 0.4));
        float gleam = pow(max(dot(n, normalize(sun + vec3(0, 0, 1))), 0.0), 60.0);
        pixel = vec4(tint * (0.06 + 1.3 * max(dot(n, sun), 0.0)) + 2.0 * gleam, 1.0);
    }";

pub struct Rings(Program);

impl Rings {
    pub fn new(gl: &Gl) -> Result<Self> {
        Ok(Self(Program::from_source(gl, include_str!("ring.vert"), METAL, None)?))
    }

    pub fn draw(&self, target: &mut impl Surface, time: f32) -> Result<()> {
        let (width, height) = target.get_dimensions();
        let zoom = [ZOOM * height as f32 / width as f32, ZOOM];
        let uniforms = uniform! { time: time, facets: FACETS, zoom: zoom, away: DISTANCE, near: NEAR, far: FAR };
        let rings =
            (EmptyVertexAttributes { len: (6 * FACETS[0] * FACETS[1]) as usize }, EmptyInstanceAttributes { len: 3 });
        let depth = Depth { test: DepthTest::IfLess, write: true, ..Default::default() };
        target.clear_color_and_depth((0.004, 0.008, 0.02, 1.0), 1.0);
        let parameters = DrawParameters { depth, ..Default::default() };
        Ok(target.draw(rings, NoIndices(PrimitiveType::TrianglesList), &self.0, &uniforms, &parameters)?)
    }
}
