//! A reaction-diffusion simulation runs at full speed on its own thread, while a window shows it 60 times a second.
//!
//! This example shows `Ring`, which passes frames from a thread with no GL context to the GL thread. With
//! `Ring::newest`, the simulation never waits for the window, which takes the newest finished step and skips the rest.
//! So even off screen, the picture depends on how fast the machine is.

mod reaction;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use common::pass::{Pass, smooth};
use common::{Gl, Scene, rate::Rate};
use cugl::resource::Texels;
use cugl::ring::Producer;
use cugl::{Auto, Backend, Format, Ring};
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer, uniform};
use reaction::Kernels;
use worker::Worker;

/// The simulation's thread. It publishes each step with its number, until the ring is dropped.
fn simulate(mut producer: Producer<Texels, u64>, kernels: &Kernels, paused: &AtomicBool) -> Result<()> {
    let mut running = Duration::ZERO;
    for step in 0.. {
        while paused.load(Relaxed) {
            thread::park();
        }
        let start = Instant::now();
        let mut slot = match producer.begin() {
            Err(cugl::Error::RingClosed) => break,
            slot => slot?,
        };
        // The views are the last published frame, if there is one, and the frame to write.
        match slot.views() {
            (Some(before), after) => kernels.step(before, after, running)?,
            (None, mut first) => first.copy_from_slice(&reaction::seed(first.size()))?,
        }
        slot.publish(step)?;
        running += start.elapsed();
    }
    Ok(())
}

struct Simulation {
    // Fields are dropped in order. Dropping the ring ends the worker's loop, so that the worker can be joined.
    ring: Ring<Texture2d, u64>,
    worker: Worker,
    relief: Pass,
    step: u64,
    rate: Rate,
}

impl Scene for Simulation {
    const NAME: &str = "simulation";
    const FRAMES: u64 = 240;
    const PERIOD: Duration = Duration::from_nanos(1_000_000_000 / 60);

    fn new(gl: &Gl, device: &Auto) -> Result<Self> {
        let relief = Pass::new(gl, include_str!("relief.glsl"))?;
        let kernels = Kernels::load(device)?;
        let size = if device.cuda().is_some() { (768, 432) } else { (320, 180) };
        let (producer, ring) = Ring::newest(device.texture(Format::Rg32F, size)?)?;
        let worker = Worker::spawn(move |paused| simulate(producer, &kernels, paused));
        // Wait for the first step, so that there is something to draw.
        ring.wait(1, Duration::MAX)?;
        Ok(Self { ring, worker, relief, step: 0, rate: Rate::starting_at(0) })
    }

    fn advance(&mut self, _: f32) -> Result<()> {
        if let Some((_, &step)) = self.ring.take()?.next() {
            self.step = step;
        }
        self.rate.update(self.step);
        // The thread ends early only if it fails, and joining it returns its error.
        if self.ring.is_finished() {
            self.worker.join()?;
        }
        Ok(())
    }

    fn draw(&mut self, target: &mut SimpleFrameBuffer) -> Result<()> {
        let Some((field, _)) = self.ring.current() else { return Ok(()) };
        let (width, height) = target.get_dimensions();
        self.relief.draw(target, &uniform! { field: smooth(field), size: [width as f32, height as f32] })
    }

    fn status(&self) -> String {
        format!("{:.0} steps/s, step {}", self.rate.per_second(), self.step)
    }

    fn set_paused(&mut self, paused: bool) {
        self.worker.set_paused(paused);
        self.rate = Rate::starting_at(self.step);
    }
}

fn main() -> Result<()> {
    common::run::<Simulation>()
}
