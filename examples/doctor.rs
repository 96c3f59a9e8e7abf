//! Reports what works on this machine and what to change. Exits with status 1 if a kernel cannot process a GL buffer.
//!
//! If there is a display, it examines a window's GL context, because that may be on a different GPU from a headless
//! one.

use std::process::ExitCode;

use cugl::{Auto, Headless, Report};
use glium::backend::glutin::SimpleWindowBuilder;
use glium::winit::{event_loop::EventLoop, window::Window};

fn main() -> anyhow::Result<ExitCode> {
    // SAFETY: no other thread has started.
    unsafe { cugl::prefer_nvidia_gpu() };
    env_logger::init();

    let (context, report) = match EventLoop::new() {
        Ok(events) => {
            let hidden = Window::default_attributes().with_visible(false).with_title("cugl doctor");
            let (_window, display) = SimpleWindowBuilder::new().set_window_builder(hidden).build(&events);
            ("a window's", Report::of(&Auto::new(&display)?)?)
        }
        Err(_) => ("headless, as there is no display", Report::of(&Auto::new(&Headless::new()?)?)?),
    };
    println!("GL context   {context}\n{report}");
    Ok(if report.round_trip.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
