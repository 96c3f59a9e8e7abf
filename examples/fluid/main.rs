//! A dam breaks in a tank, while a spout adds water and a drain removes it.
//!
//! This example shows `cugl::algorithms` and `List`, which pairs an array with a count that stays on the device. The
//! host never learns how many particles there are: sorts, kernels and the indirect draw all read the count on the
//! device.

mod drops;
pub mod water;

use anyhow::Result;
use common::{Gl, Scene};
use cugl::algorithms::{draw_command, sort_by_key};
use cugl::{Auto, Backend, DeviceArray, List, ReadWrite, Shared, WriteDiscard};
use drops::Drops;
use glium::index::{DrawCommandsIndicesBuffer, PrimitiveType};
use glium::{IndexBuffer, VertexBuffer, framebuffer::SimpleFrameBuffer};
use water::{Particle, Water};

pub struct Fluid {
    particles: Shared<VertexBuffer<Particle>>,
    /// The particles' indices, from the farthest to the nearest.
    order: Shared<IndexBuffer<u32>>,
    command: Shared<DrawCommandsIndicesBuffer>,
    /// The sort keys for `order`.
    nearness: DeviceArray<f32>,
    pub water: Water,
    drops: Drops,
    device: Auto,
}

impl Scene for Fluid {
    const NAME: &str = "fluid";
    const FRAMES: u64 = 240;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        let mut water = Water::new(device, if device.cuda().is_some() { 4 } else { 1 })?;
        let mut particles = device.vertex_buffer(water.capacity())?;
        water.fill_dam(&mut particles.map(ReadWrite)?.view())?;
        Ok(Self {
            particles,
            order: device.index_buffer(PrimitiveType::Points, water.capacity())?,
            command: device.share(DrawCommandsIndicesBuffer::empty(gl, 1)?)?,
            nearness: device.array(water.capacity())?,
            drops: Drops::new(gl, water.tank.cells)?,
            water,
            device: device.clone(),
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        let Self { water, nearness, drops, .. } = self;
        let batch = (self.particles.with(ReadWrite), self.order.with(ReadWrite), self.command.with(WriteDiscard));
        let mut mapped = self.device.map(batch)?;
        let (mut particles, mut order, mut command) = mapped.view();

        water.advance(&mut particles)?;
        drops.turn(seconds);

        // Sort the live particles by depth, and write a command that draws that many.
        let live = List(&particles, &water.count);
        water.kernels.find_nearness(live.capacity(), drops.towards(), &live, nearness, &mut order)?;
        sort_by_key(&mut List(nearness, &water.count), &mut order)?;
        draw_command(&live, &mut command)?;
        Ok(mapped.unmap()?)
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        self.drops.draw(target, self.particles.gl(), self.command.gl().with_index_buffer(self.order.gl()))
    }

    fn status(&self) -> String {
        format!("up to {} particles", self.particles.len())
    }
}

fn main() -> Result<()> {
    common::run::<Fluid>()
}
