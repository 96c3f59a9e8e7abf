//! Extracts a mesh from a changing 3-D field in every frame.
//!
//! This example shows output whose size only the device knows. A kernel pushes triangles to a `List` over a vertex
//! buffer, and the list's count goes straight into an indirect draw command, so the host never waits for it. If the
//! triangles do not all fit, a later map returns `Error::Overflow` with the capacity that was needed, and the example
//! grows the buffer.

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

pub struct Isosurface {
    mesh: Shared<VertexBuffer<Corner>>,
    command: Shared<DrawCommandsNoIndicesBuffer>,
    /// The number of vertices in `mesh`.
    count: DeviceArray<u32>,
    field: DeviceArray<f32>,
    /// The number of samples along each edge of the field.
    side: u32,
    pub kernels: Kernels,
    clay: Clay,
    device: Auto,
    time: f32,
}

impl Isosurface {
    /// Computes the field, and writes its mesh and the command that draws it.
    fn extract(&mut self) -> cugl::Result<()> {
        let mut mapped = self.device.map((self.mesh.with(WriteDiscard), self.command.with(WriteDiscard)))?;
        let (corners, mut command) = mapped.view();
        self.count.view().fill(0)?;
        let mut mesh = List(corners, &mut self.count);
        self.kernels.fill_field([self.side; 3], &mut self.field, self.side, self.time)?;
        self.kernels.march([self.side; 3], &self.field, self.side, &mut mesh)?;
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
                // The error may come from a frame before the buffer last grew, so the buffer must not shrink.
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
        format!("capacity for {} triangles", self.mesh.len() / 3)
    }
}

fn main() -> Result<()> {
    common::run::<Isosurface>()
}
