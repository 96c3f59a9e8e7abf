use std::error::Error;

use cugl::{Auto, Backend, Shared, WriteDiscard};
use glium::backend::Facade;
use glium::index::{NoIndices, PrimitiveType};
use glium::{DrawParameters, Program, Surface, VertexBuffer, uniform};

// Defines `Kernels` and `Vertex` from kernels/sunflower.cu.
cugl::include_kernels!("sunflower");
glium::implement_vertex!(Vertex, position, color);

const SEEDS: usize = 5000;

const VERTEX_SHADER: &str = "
    #version 330
    uniform vec2 scale;
    in vec2 position;
    in vec3 color;
    out vec3 seed_color;
    void main() {
        gl_Position = vec4(position * scale, 0.0, 1.0);
        seed_color = color;
    }";

const FRAGMENT_SHADER: &str = "
    #version 330
    in vec3 seed_color;
    out vec4 pixel;
    void main() { pixel = vec4(seed_color, 1.0); }";

pub struct Scene {
    kernels: Kernels,
    vertices: Shared<VertexBuffer<Vertex>>,
    program: Program,
}

impl Scene {
    pub fn new(display: &impl Facade) -> Result<Self, Box<dyn Error>> {
        let device = Auto::new(display)?;
        println!("Kernels run on: {device}");
        Ok(Self {
            kernels: Kernels::load(&device)?,
            vertices: device.vertex_buffer(SEEDS)?,
            program: Program::from_source(display, VERTEX_SHADER, FRAGMENT_SHADER, None)?,
        })
    }

    pub fn update(&mut self, time: f32) -> cugl::Result<()> {
        let mut mapped = self.vertices.map(WriteDiscard)?;
        self.kernels.place_seeds(SEEDS, &mut mapped.view(), time)?;
        mapped.unmap()
    }

    pub fn draw(&self, target: &mut impl Surface) -> Result<(), glium::DrawError> {
        // Keeps the circle round in a window of any shape.
        let (width, height) = target.get_dimensions();
        let diameter = 0.95 * width.min(height) as f32;
        let uniforms = uniform! { scale: [diameter / width as f32, diameter / height as f32] };
        let parameters = DrawParameters { point_size: Some(4.0), ..Default::default() };

        target.clear_color(0.0, 0.0, 0.0, 1.0);
        target.draw(self.vertices.gl(), NoIndices(PrimitiveType::Points), &self.program, &uniforms, &parameters)
    }
}
