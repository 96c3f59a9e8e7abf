//! Two galaxies collide, with every star pulling on every other.
//!
//! A step reads all the old positions while it writes the new ones, so there are two buffers that swap roles. They are
//! mapped together, each with its own access, because a hand-over costs about the same for three buffers as for one.

mod galaxies;
mod gravity;

use anyhow::Result;
use common::glow::{self, Glow};
use common::{Gl, Scene};
use cugl::{Auto, Backend, ReadOnly, ReadWrite, Shared, WriteDiscard};
use galaxies::{Body, Motion};
use glium::{VertexBuffer, framebuffer::SimpleFrameBuffer, uniform};
use gravity::Kernels;

/// A longer step would throw stars out of the galaxies' cores.
const LONGEST_STEP: f32 = 1.0 / 30.0;

struct Nbody {
    current: Shared<VertexBuffer<Body>>,
    next: Shared<VertexBuffer<Body>>,
    motions: Shared<VertexBuffer<Motion>>,
    device: Auto,
    gravity: Kernels,
    glow: Glow,
}

impl Scene for Nbody {
    const NAME: &str = "nbody";
    const FRAMES: u64 = 480;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        let (bodies, motions) = galaxies::approaching(if device.cuda().is_some() { 65536 } else { 3072 });
        Ok(Self {
            current: device.share(VertexBuffer::new(gl, &bodies)?)?,
            next: device.share(VertexBuffer::empty(gl, bodies.len())?)?,
            motions: device.share(VertexBuffer::new(gl, &motions)?)?,
            device: device.clone(),
            gravity: Kernels::load(device)?,
            glow: Glow::new(gl, include_str!("star.vert"))?,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        let batch = (self.current.with(ReadOnly), self.next.with(WriteDiscard), self.motions.with(ReadWrite));
        let mut mapped = self.device.map(batch)?;
        let (before, after, motions) = mapped.view();
        let dt = seconds.min(LONGEST_STEP);
        self.gravity.step(before.reinterpret()?, after.reinterpret()?, motions.reinterpret()?, dt)?;
        mapped.unmap()?;

        std::mem::swap(&mut self.current, &mut self.next);
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let uniforms =
            uniform! { fit: glow::fit(target), gain: glow::area(target) / (self.next.len() as f32).powf(0.8) };
        self.glow.draw(target, (self.current.gl(), self.motions.gl()), 3.0, &uniforms)
    }

    fn status(&self) -> String {
        format!("{} bodies", self.next.len())
    }
}

fn main() -> Result<()> {
    common::run::<Nbody>()
}
