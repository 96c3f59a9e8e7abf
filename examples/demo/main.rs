//! An endless zoom into a spiral of spirals, drawn from a million points that never leave the GPU.
//!
//! This example shows the basic frame: map a vertex buffer, run kernels on it, unmap it and draw it.
//!
//! The camera zooms only from 1 to 2. Then cugl's `double_exponent` kernel doubles every coordinate in the vertex
//! buffer and the zoom returns to 1, which leaves the picture unchanged. The example's own kernel, in
//! `kernels/demo.cu`, spins the small spirals and moves the points that have left the picture back towards its centre.

mod spiral;

use anyhow::Result;
use common::glow::{self, Glow};
use common::{Gl, Scene};
use cugl::{Auto, Backend, ReadWrite, Shared, double_exponent};
use glium::{VertexBuffer, framebuffer::SimpleFrameBuffer, uniform};
use spiral::{Look, POINTS, Point, REACH};

/// An octave is one doubling of the zoom.
const OCTAVES_PER_SECOND: f32 = 0.25;
const RADIANS_PER_SECOND: f32 = 0.6;

// Defines `Kernels`, with a method for each kernel in `kernels/demo.cu`, which `build.rs` compiles.
cugl::include_kernels!("demo");

struct Demo {
    /// Kernels write this buffer and OpenGL draws it.
    points: Shared<VertexBuffer<Point>>,
    /// Only OpenGL uses this buffer, so it is not shared.
    looks: VertexBuffer<Look>,
    kernels: Kernels,
    glow: Glow,
    zoom: f32,
    doublings: u64,
}

impl Scene for Demo {
    const NAME: &str = "demo";
    const FRAMES: u64 = 10;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        let (points, looks) = spiral::scatter();
        let mut points = device.share(VertexBuffer::new(gl, &points)?)?;
        // OpenGL only reads the points, so a backend that works on a copy need not fetch them again at each map.
        points.set_gl_writes(false);
        Ok(Self {
            points,
            looks: VertexBuffer::new(gl, &looks)?,
            kernels: Kernels::load(device)?,
            glow: Glow::new(gl, include_str!("spiral.vert"))?,
            zoom: 1.0,
            doublings: 0,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.zoom *= (OCTAVES_PER_SECOND * seconds).exp2();

        // While the buffer is mapped, kernels may use it and OpenGL may not. The borrow checker enforces that.
        let mut mapped = self.points.map(ReadWrite)?;
        if self.zoom >= 2.0 {
            double_exponent(mapped.view().reinterpret::<f32>()?)?;
            self.zoom /= 2.0;
            self.doublings += 1;
        }
        // The kernel takes each `Point` as a `float4`.
        let mut points = mapped.view().reinterpret::<[f32; 4]>()?;
        let angle = RADIANS_PER_SECOND * seconds;
        self.kernels.swirl(POINTS, &mut points, (angle / 2.0).tan(), angle.sin(), REACH / self.zoom)?;
        Ok(mapped.unmap()?)
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let uniforms = uniform! { zoom: self.zoom, reach: REACH, fit: glow::fit(target), gain: glow::gain(target) };
        self.glow.draw(target, (self.points.gl(), &self.looks), 2.5, &uniforms)
    }

    fn status(&self) -> String {
        format!("{POINTS} points, zoom 2^{}", self.doublings)
    }
}

fn main() -> Result<()> {
    common::run::<Demo>()
}
