//! A spiral of spirals that zooms for ever, in a million points that never leave the GPU.
//!
//! The camera only ever zooms from 1 to 2. Then `double_exponent` doubles every coordinate in the vertex buffer and the
//! camera starts again, which nobody can see. A kernel of our own spins the small spirals, and takes the points that
//! have left the picture back towards its centre.

mod spiral;

use anyhow::Result;
use common::glow::{self, Glow};
use common::{Gl, Scene};
use cugl::{Auto, Backend, ReadWrite, Shared, double_exponent};
use glium::{VertexBuffer, framebuffer::SimpleFrameBuffer, uniform};
use spiral::{Look, POINTS, Point, REACH};

const OCTAVES_PER_SECOND: f32 = 0.25;
const RADIANS_PER_SECOND: f32 = 0.6;

cugl::include_kernels!("demo");

struct Demo {
    points: Shared<VertexBuffer<Point>>,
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

        let mut mapped = self.points.map(ReadWrite)?;
        if self.zoom >= 2.0 {
            double_exponent(mapped.view().reinterpret::<f32>()?)?;
            self.zoom /= 2.0;
            self.doublings += 1;
        }
        let (mut points, angle) = (mapped.view().reinterpret()?, RADIANS_PER_SECOND * seconds);
        // SAFETY: the kernel stays within its slice.
        unsafe { self.kernels.swirl(POINTS, &mut points, (angle / 2.0).tan(), angle.sin(), REACH / self.zoom) }?;
        Ok(mapped.unmap()?)
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let uniforms = uniform! { zoom: self.zoom, reach: REACH, fit: glow::fit(target), gain: glow::area(target) };
        self.glow.draw(target, (self.points.gl(), &self.looks), 2.5, &uniforms)
    }

    fn status(&self) -> String {
        format!("{POINTS} points, zoom 2^{}", self.doublings)
    }
}

fn main() -> Result<()> {
    common::run::<Demo>()
}
