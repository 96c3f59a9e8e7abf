//! OpenGL draws a sea of lamps into a texture, a kernel blurs it into a second texture like a tilt-shift lens, and
//! OpenGL displays the result.
//!
//! This example shows shared textures. The kernel reads through a CUDA texture object and writes through a surface
//! object. Both textures follow the size of the window, and are RGBA16F so that a lamp can be bright enough to spread
//! into a disc.

mod lamps;
pub mod lens;

use anyhow::Result;
use common::pass::{Pass, smooth};
use common::{Gl, Scene};
use cugl::{Auto, Backend, Format, ReadOnly, Shared, WriteDiscard};
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer, uniform};
use lamps::Lamps;
use lens::Kernels;

const SHOW: &str = "
    uniform sampler2D blurred;
    vec3 shade(vec2 at) { return expose(texture(blurred, at).rgb); }";

pub struct Postprocess {
    sharp: Shared<Texture2d>,
    blurred: Shared<Texture2d>,
    device: Auto,
    lamps: Lamps,
    pub kernels: Kernels,
    show: Pass,
    time: f32,
}

impl Scene for Postprocess {
    const NAME: &str = "postprocess";
    const FRAMES: u64 = 10;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        Ok(Self {
            sharp: device.texture(Format::Rgba16F, (0, 0))?,
            blurred: device.texture(Format::Rgba16F, (0, 0))?,
            device: device.clone(),
            lamps: Lamps::new(gl)?,
            kernels: Kernels::load(device)?,
            show: Pass::new(gl, SHOW)?,
            time: 0.0,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.time += seconds;
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let (width, height) = target.get_dimensions();
        // The CPU is slower, so it works at half the resolution.
        let coarseness = if self.device.cuda().is_some() { 1 } else { 2 };
        let size = (width.div_ceil(coarseness), height.div_ceil(coarseness));
        // A resize to the same size does nothing, so there is no need to watch for a change.
        self.sharp.resize_discard(size)?;
        self.blurred.resize_discard(size)?;

        self.lamps.draw(&mut self.sharp.gl().as_surface(), self.time)?;

        let mut mapped = self.device.map((self.sharp.with(ReadOnly), self.blurred.with(WriteDiscard)))?;
        let (sharp, blurred) = mapped.view();
        self.kernels.defocus(sharp, blurred)?;
        mapped.unmap()?;

        self.show.draw(target, &uniform! { blurred: smooth(self.blurred.gl()) })
    }

    fn status(&self) -> String {
        let [width, height, _] = self.blurred.size();
        format!("{width}x{height} texels")
    }
}

fn main() -> Result<()> {
    common::run::<Postprocess>()
}
