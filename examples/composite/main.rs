//! OpenGL draws solid rings, and a kernel ray-marches a cloud up to OpenGL's depth buffer, so that the rings appear to
//! pass through the cloud.
//!
//! This example shows `Twin`. CUDA cannot register a depth texture, so `Twin` keeps an R32F texture beside it, and
//! OpenGL copies the depths there at each map.

mod cloud;
mod rings;

use anyhow::Result;
use cloud::Kernels;
use common::pass::{Pass, smooth};
use common::{Gl, Scene};
use cugl::{Auto, Backend, Format, ReadOnly, Shared, Twin, WriteDiscard};
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer, texture::DepthTexture2d, uniform};
use rings::Rings;

/// The camera's distance from the origin.
const DISTANCE: f32 = 4.0;
/// The distances of the near and far clipping planes.
const NEAR: f32 = 1.0;
const FAR: f32 = 8.0;
/// The focal length: 1 over the tangent of half the vertical field of view.
const ZOOM: f32 = 2.6;

const BLEND: &str = "
    uniform sampler2D solids, mist;
    vec3 shade(vec2 at) {
        vec4 cloud = texture(mist, at);
        return expose(cloud.rgb + cloud.a * texture(solids, at).rgb);
    }";

struct Composite {
    depth: Shared<Twin<DepthTexture2d>>,
    solids: Shared<Texture2d>,
    /// The cloud's light in RGB, and its transmittance in alpha.
    mist: Shared<Texture2d>,
    device: Auto,
    gl: Gl,
    rings: Rings,
    kernels: Kernels,
    blend: Pass,
    time: f32,
}

impl Scene for Composite {
    const NAME: &str = "composite";
    const FRAMES: u64 = 10;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        Ok(Self {
            depth: device.share(Twin(DepthTexture2d::empty(gl, 0, 0)?))?,
            solids: device.texture(Format::Rgba16F, (0, 0))?,
            mist: device.texture(Format::Rgba32F, (0, 0))?,
            device: device.clone(),
            gl: gl.clone(),
            rings: Rings::new(gl)?,
            kernels: Kernels::load(device)?,
            blend: Pass::new(gl, BLEND)?,
            time: 0.0,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.time += seconds;
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let (width, height) = target.get_dimensions();
        // The CPU is slower, so it gets fewer rays and fewer steps.
        let (coarseness, steps) = if self.device.cuda().is_some() { (1, 160.0) } else { (3, 40.0) };
        let size = (width.div_ceil(coarseness), height.div_ceil(coarseness));
        self.depth.resize_discard(size)?;
        self.solids.resize_discard(size)?;
        self.mist.resize_discard(size)?;

        let mut framebuffer = SimpleFrameBuffer::with_depth_buffer(&self.gl, self.solids.gl(), self.depth.gl())?;
        self.rings.draw(&mut framebuffer, self.time)?;

        let mut mapped = self.device.map((self.depth.with(ReadOnly), self.mist.with(WriteDiscard)))?;
        let (depth, mist) = mapped.view();
        self.kernels.render_cloud(depth, mist, steps, self.time)?;
        mapped.unmap()?;

        self.blend.draw(target, &uniform! { solids: smooth(self.solids.gl()), mist: smooth(self.mist.gl()) })
    }

    fn status(&self) -> String {
        let [width, height, _] = self.mist.size();
        format!("{width}x{height} rays")
    }
}

fn main() -> Result<()> {
    common::run::<Composite>()
}
