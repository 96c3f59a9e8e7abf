//! A mesh is made anew each frame from a 3-D field that changes.
//!
//! A kernel pushes triangles to a vertex buffer, and their count goes straight into the draw command. When they do not all
//! fit, a later map says how many were wanted, and the buffer grows. The host never waits to learn a count.

mod clay;

use anyhow::Result;
use clay::Clay;
use common::{Gl, Scene};
use cugl::algorithms::draw_command;
use cugl::{Auto, Backend, DeviceArray, Error, List, Shared, WriteDiscard};
use glium::index::{DrawCommandsNoIndicesBuffer, PrimitiveType};
use glium::{VertexBuffer, framebuffer::SimpleFrameBuffer};

cugl::include_kernels!("isosurface");

glium::implement_vertex!(Corner, position, normal);

struct Isosurface {
    mesh: Shared<VertexBuffer<Corner>>,
    command: Shared<DrawCommandsNoIndicesBuffer>,
    count: DeviceArray<u32>,
    field: DeviceArray<f32>,
    side: u32,
    kernels: Kernels,
    clay: Clay,
    device: Auto,
    time: f32,
}

impl Isosurface {
    fn extract(&mut self) -> cugl::Result<()> {
        let mut mapped = self.device.map((self.mesh.with(WriteDiscard), self.command.with(WriteDiscard)))?;
        let (corners, mut command) = mapped.view();
        self.count.view().fill(0)?;
        let mut mesh = List(corners, &mut self.count);
        // SAFETY: the field has a sample for each thread that is within the sides.
        unsafe {
            self.kernels.fill_field([self.side; 3], &mut self.field, self.side, self.time)?;
            self.kernels.march([self.side; 3], &self.field, self.side, &mut mesh)?;
        }
        draw_command(&mesh, &mut command)?;
        mapped.unmap()
    }
}

impl Scene for Isosurface {
    const NAME: &str = "isosurface";
    const FRAMES: u64 = 120;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        let side: u32 = if device.cuda().is_some() { 160 } else { 48 };
        Ok(Self {
            mesh: device.vertex_buffer(30_000)?,
            command: device.share(DrawCommandsNoIndicesBuffer::empty(gl, 1)?)?,
            count: device.array(1)?,
            field: device.array(side.pow(3) as usize)?,
            side,
            kernels: Kernels::load(device)?,
            clay: Clay::new(gl)?,
            device: device.clone(),
            time: 0.0,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.time += seconds;
        loop {
            match self.extract() {
                // It may be of a frame from before the buffer last grew.
                Err(Error::Overflow { wanted, .. }) => {
                    self.mesh.resize_discard(self.mesh.len().max(wanted + wanted / 2))?
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let triangles = self.command.gl().with_primitive_type(PrimitiveType::TrianglesList);
        self.clay.draw(target, self.mesh.gl(), triangles, self.time)
    }

    fn status(&self) -> String {
        format!("room for {} triangles", self.mesh.len() / 3)
    }
}

fn main() -> Result<()> {
    common::run::<Isosurface>()
}
