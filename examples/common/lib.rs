//! Support code for the examples: command-line options, the window, off-screen rendering and PNG files.
//!
//! An example implements [`Scene`] and calls [`run`]. You do not need to read this package to learn cugl.

mod canvas;
pub mod device;
pub mod glow;
mod offscreen;
mod options;
pub mod pass;
pub mod png;
pub mod rate;
mod window;

use std::{path::Path, rc::Rc, time::Duration};

use anyhow::{Context, Result, bail};
use clap::Parser;
use cugl::{Auto, Backend, Cuda};
use glium::{framebuffer::SimpleFrameBuffer, winit::event_loop::EventLoop};
use options::Options;

/// A GL context: the window's, or a headless one when rendering off screen.
pub type Gl = Rc<glium::backend::Context>;

/// Something that the user did in the window.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// The cursor moved here. The coordinates run from -1 to 1, left to right and bottom to top.
    Cursor([f32; 2]),
    /// The cursor moved this far, in the same units, with the left button down.
    Drag([f32; 2]),
    /// The wheel turned by this many lines, away from the user.
    Scroll(f32),
    /// A key typed this text.
    Key(&'a str),
}

/// An animation that runs the same way in a window and off screen.
pub trait Scene: Sized {
    /// The example's name.
    const NAME: &str;
    /// The number of frames to render off screen if `--frames` is not passed.
    const FRAMES: u64;
    /// The minimum time from one frame to the next.
    const PERIOD: Duration = Duration::ZERO;

    fn new(gl: &Gl, device: &Auto) -> Result<Self>;

    /// Like `new`, for when a file is passed on the command line.
    fn open(_gl: &Gl, _device: &Auto, _file: &Path) -> Result<Self> {
        bail!("the example {} opens no files", Self::NAME)
    }

    /// Advances the animation. `seconds` is 1/60 off screen, and the time since the last frame in a window.
    fn advance(&mut self, seconds: f32) -> Result<()>;

    /// Draws the frame over the whole of `target`, in sRGB colours. `target` is never empty.
    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()>;

    /// A short status text, for the window's title and the summary that is printed at the end.
    fn status(&self) -> String;

    fn input(&mut self, _input: Input) {}

    /// Called when the user pauses or resumes. `advance` is not called during a pause.
    fn set_paused(&mut self, _paused: bool) {}
}

/// Parses the command line and runs a scene: in a window, or off screen if there is no display or `--output` is passed.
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

/// Returns the CUDA backend, or an error on the CPU. A scene that calls a CUDA library, such as cuFFT, needs it.
pub fn require_gpu(device: &Auto) -> Result<&Cuda> {
    device.cuda().context("this example needs an NVIDIA GPU")
}

/// Prints cugl's warnings, such as why it copies through host memory, unless `RUST_LOG` says otherwise.
pub fn start_logging() {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("cugl=warn"));
}
