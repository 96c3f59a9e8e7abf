//! A picture drawn by a `.cu` file that you can edit while the example runs. It needs NVRTC from the CUDA toolkit.
//!
//! This example shows `Live`, which recompiles a kernel when its file changes. The file is `live.cu` in the working
//! directory, and the example creates it if it does not exist.

use std::fs;

use anyhow::Result;
use common::pass::{Pass, smooth};
use common::{Gl, Scene};
use cugl::{Auto, Backend, Error, Format, Live, Shared, WriteDiscard};
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer, uniform};

const FILE: &str = "live.cu";

const SHOW: &str = "
    uniform sampler2D light;
    vec3 shade(vec2 at) { return expose(texture(light, at).rgb); }";

cugl::include_kernels!("live");

struct Sketch {
    kernels: Live<Kernels>,
    picture: Shared<Texture2d>,
    show: Pass,
    time: f32,
}

impl Sketch {
    /// On a GPU, the error may be that of an earlier frame's launch, which the map returns.
    fn paint(&mut self) -> cugl::Result<()> {
        self.kernels.paint(self.picture.size(), &mut self.picture.map(WriteDiscard)?.view(), self.time)
    }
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
            show: Pass::new(gl, SHOW)?,
            time: 0.0,
        })
    }

    fn advance(&mut self, seconds: f32) -> Result<()> {
        self.time += seconds;
        // If the edited file does not compile, the old kernel stays loaded.
        if let Err(error) = self.kernels.reload() {
            eprintln!("{error}");
        }
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        self.picture.resize_discard(target.get_dimensions())?;
        match self.paint() {
            // A mistake in an edited kernel is printed with its line, and the example carries on.
            Err(error @ (Error::InvalidAccess { .. } | Error::KernelTrap { .. })) => eprintln!("{error}"),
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
