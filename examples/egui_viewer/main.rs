//! A Julia set that sharpens frame by frame in a resizable egui panel.
//!
//! This example shows cugl without glium. eframe owns the GL context, which cugl uses through a `RawContext`, and egui
//! owns the texture, which cugl knows only by its GL name. `picture.rs` shows what the app must then do: call
//! `unregister` before the texture is resized or deleted, and `reshare` after a resize.

mod julia;
mod picture;
mod viewer;

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use clap::Parser;
use common::device::DeviceOptions;
use cugl::RawContext;
use eframe::{NativeOptions, egui::ViewportBuilder};
use viewer::Viewer;

/// A Julia set in an egui panel. Esc quits.
#[derive(Parser)]
struct Options {
    /// Stop after this many frames
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    frames: Option<u64>,

    /// Save a screenshot of the window after those frames
    #[arg(long, value_name = "FILE.png", requires = "frames")]
    output: Option<PathBuf>,

    #[command(flatten)]
    device: DeviceOptions,
}

fn main() -> Result<()> {
    // SAFETY: no other thread has started.
    unsafe { cugl::prefer_nvidia_gpu() };
    common::start_logging();
    let options = Options::parse();

    let mut outcome = Ok(());
    let create: eframe::AppCreator = Box::new(|creation| {
        let loader = creation.get_proc_address.context("eframe is not using OpenGL")?;
        // SAFETY: this is the current context's loader, and eframe drops the viewer before the context.
        let device = options.device.open(&unsafe { RawContext::new(loader) }?)?;
        Ok(Box::new(Viewer::new(device, &options, &mut outcome)))
    });
    let viewport = ViewportBuilder::default().with_inner_size([1280.0, 720.0]);
    eframe::run_native("cugl egui_viewer", NativeOptions { viewport, ..Default::default() }, create)
        .map_err(|error| anyhow!("cannot run a window: {error}"))?;
    outcome
}
