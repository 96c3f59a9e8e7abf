//! A picture that is drawn by a `.cu` file, which you edit while it runs. It needs NVRTC from the toolkit.
//!
//! The file is `live.cu` in the working directory, and is written if it is not there.

use std::fs;

use anyhow::Result;
use common::pass::{Pass, smooth};
use common::{Gl, Scene};
use cugl::{Auto, Backend, Format, Live, Shared, WriteDiscard};
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer, uniform};

const FILE: &str = "live.cu";

cugl::include_kernels!("live");

struct Sketch {
    kernels: Live<Kernels>,
    picture: Shared<Texture2d>,
    show: Pass,
    time: f32,
}

impl Scene for Sketch {
    const NAME: &str = "live";
    const FRAMES: u64 = 10;

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        if !fs::exists(FILE)? {
            fs::write(FILE, include_str!("../kernels/live.cu"))?;
        }
        Ok(Self {
            kernels: Live::open(device, FILE)?,
            picture: device.texture(Format::Rgba32F, (0, 0))?,
            show: Pass::new(
                gl,
                "uniform sampler2D light; vec3 shade(vec2 at) { return expose(texture(light, at).rgb); }",
            )?,
            time: 0.0,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.time += seconds;
        if let Err(error) = self.kernels.reload() {
            eprintln!("{error}");
        }
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        self.picture.resize_discard(target.get_dimensions())?;
        let size = self.picture.size();
        // SAFETY: the kernel only writes its surface. Whoever edits it answers for keeping it so.
        match unsafe { self.kernels.paint(size, &mut self.picture.map(WriteDiscard)?.view(), self.time) } {
            Err(error @ (cugl::Error::IndexOutOfRange { .. } | cugl::Error::InvalidAccess { .. })) => {
                eprintln!("{error}")
            }
            outcome => outcome?,
        }
        self.show.draw(target, &uniform! { light: smooth(self.picture.gl()) })
    }

    fn status(&self) -> String {
        format!("edit {FILE}")
    }
}

fn main() -> Result<()> {
    common::run::<Sketch>()
}
