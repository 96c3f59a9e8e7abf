//! Runs a scene with no window, and saves its last frame.

use std::{collections::VecDeque, thread, time::Instant};

use anyhow::{Result, anyhow};
use cugl::Headless;
use glium::backend::Facade;

use super::{Options, Scene, canvas, rate};

pub fn run<S: Scene>(options: &Options) -> Result<()> {
    let gl = Headless::new()?.get_context().clone();
    let device = options.device.open(&gl)?;
    let canvas = canvas::new(&gl, options.size)?;
    let mut scene: S = options.scene(&gl, &device)?;

    let frames = options.frames.unwrap_or(S::FRAMES);
    let start = Instant::now();
    let mut due = start;
    let mut queued = VecDeque::new();
    for _ in 0..frames {
        due += S::PERIOD;
        thread::sleep(due.saturating_duration_since(Instant::now()));
        scene.advance(1.0 / 60.0)?;
        scene.draw(&mut canvas.as_surface())?;
        // Fences keep the host at most two frames ahead of the GPU, as swapping a window's buffers would.
        queued.push_back(glium::SyncFence::new(&gl).map_err(|_| anyhow!("OpenGL has no fences"))?);
        gl.flush();
        if queued.len() > 2
            && let Some(oldest) = queued.pop_front()
        {
            oldest.wait();
        }
    }
    gl.finish();
    rate::print_summary(S::NAME, &device, frames, start.elapsed(), &scene.status());

    let path = options.output.as_ref().or(options.screenshot.as_ref());
    canvas::save(&canvas, path.unwrap_or(&format!("{}.png", S::NAME).into()))
}
