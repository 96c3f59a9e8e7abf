//! Two galaxies collide, with every star pulling on every other.
//!
//! This example shows how to map several buffers in one call, each with its own access mode. Mapping three buffers
//! together costs about as much as mapping one. A step reads all the old positions while it writes the new ones, so two
//! position buffers swap roles after each step.

mod galaxies;
pub mod gravity;

use anyhow::Result;
use common::glow::{self, Glow};
use common::{Gl, Scene};
use cugl::{Auto, Backend, ReadOnly, ReadWrite, Shared, WriteDiscard};
use galaxies::{Body, Motion};
use glium::{VertexBuffer, framebuffer::SimpleFrameBuffer, uniform};
use gravity::Kernels;

/// A longer step would throw stars out of the galaxies' cores.
const MAX_STEP: f32 = 1.0 / 30.0;

pub struct Nbody {
    current: Shared<VertexBuffer<Body>>,
    next: Shared<VertexBuffer<Body>>,
    motions: Shared<VertexBuffer<Motion>>,
    device: Auto,
    pub kernels: Kernels,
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
            kernels: Kernels::load(device)?,
            glow: Glow::new(gl, include_str!("star.vert"))?,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        let batch = (self.current.with(ReadOnly), self.next.with(WriteDiscard), self.motions.with(ReadWrite));
        let mut mapped = self.device.map(batch)?;
        let (before, after, motions) = mapped.view();
        let dt = seconds.min(MAX_STEP);
        self.kernels.step(before.reinterpret()?, after.reinterpret()?, motions.reinterpret()?, dt)?;
        mapped.unmap()?;

        std::mem::swap(&mut self.current, &mut self.next);
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let gain = glow::gain(target) / (self.next.len() as f32).powf(0.8);
        let uniforms = uniform! { fit: glow::fit(target), gain: gain };
        self.glow.draw(target, (self.current.gl(), self.motions.gl()), 3.0, &uniforms)
    }

    fn status(&self) -> String {
        format!("{} bodies", self.next.len())
    }
}

fn main() -> Result<()> {
    common::run::<Nbody>()
}
