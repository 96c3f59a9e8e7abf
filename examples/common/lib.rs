//! What the examples share and none of them teaches: options, the window, off-screen runs and PNG files.

mod canvas;
pub mod device;
pub mod glow;
mod offscreen;
mod options;
pub mod pass;
pub mod png;
pub mod rate;
mod window;

use std::{rc::Rc, time::Duration};

use anyhow::{Context, Result};
use clap::Parser;
use cugl::{Auto, Backend, Cuda};
use glium::{framebuffer::SimpleFrameBuffer, winit::event_loop::EventLoop};
use options::Options;

/// The GL context of the window, or the headless one.
pub type Gl = Rc<glium::backend::Context>;

/// An animation that runs alike in a window and off screen.
pub trait Scene: Sized {
    /// The example's name.
    const NAME: &str;
    /// How many frames a run with no display renders, unless it is told.
    const FRAMES: u64;
    /// The least time from one frame to the next.
    const PERIOD: Duration = Duration::ZERO;

    fn new(gl: &Gl, device: &Auto) -> Result<Self>;

    /// Moves on by `seconds`: a sixtieth off screen, and the time since the last frame in a window.
    fn advance(&mut self, seconds: f32) -> Result<()>;

    /// Covers `target`, which is never empty, with sRGB colours.
    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()>;

    /// A few words for the title and the closing line.
    fn status(&self) -> String;

    /// Hears where the cursor is, from -1 to 1 rightwards and upwards.
    fn set_cursor(&mut self, _cursor: [f32; 2]) {}

    /// Hears that calls to `advance` stop or resume.
    fn set_paused(&mut self, _paused: bool) {}
}

/// Runs a scene as the command line asks.
pub fn run<S: Scene>() -> Result<()> {
    // SAFETY: each example calls this first, before any other thread has started.
    unsafe { cugl::prefer_nvidia_gpu() };
    start_logging();
    let options = Options::parse();
    if options.output.is_some() {
        return offscreen::run::<S>(&options);
    }
    match EventLoop::new() {
        Ok(events) => window::run::<S>(events, &options),
        Err(_) => {
            println!("There is no display, so {} renders off screen.", S::NAME);
            offscreen::run::<S>(&options)
        }
    }
}

/// For a scene that calls a library of CUDA's.
pub fn require_gpu(device: &Auto) -> Result<&Cuda> {
    device.cuda().context("this example needs an NVIDIA GPU")
}

/// Shows cugl's warnings, such as why a transport is staged, unless `RUST_LOG` says otherwise.
pub fn start_logging() {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("cugl=warn"));
}
