//! The command-line options that every scene takes.

use std::path::PathBuf;

use anyhow::Result;
use cugl::Auto;

use super::device::DeviceOptions;
use super::{Gl, Scene};

/// An example of cugl. In its window, Space pauses and Esc quits.
#[derive(clap::Parser)]
pub struct Options {
    /// The file to show, for an example that opens one
    file: Option<PathBuf>,

    /// Stop after this many frames
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub frames: Option<u64>,

    /// Render off screen, and save the last frame
    #[arg(long, value_name = "FILE.png")]
    pub output: Option<PathBuf>,

    /// Save the window's last frame
    #[arg(long, value_name = "FILE.png", conflicts_with = "output")]
    pub screenshot: Option<PathBuf>,

    /// The size of the window or picture, in pixels
    #[arg(long, value_name = "WxH", default_value = "1280x720", value_parser = parse_size)]
    pub size: (u32, u32),

    #[command(flatten)]
    pub device: DeviceOptions,
}

impl Options {
    pub fn scene<S: Scene>(&self, gl: &Gl, device: &Auto) -> Result<S> {
        match &self.file {
            Some(file) => S::open(gl, device, file),
            None => S::new(gl, device),
        }
    }
}

fn parse_size(text: &str) -> Result<(u32, u32), &'static str> {
    let side = |text: &str| text.parse().ok().filter(|side| (1..=16384).contains(side));
    let size = text.split_once('x').and_then(|(width, height)| side(width).zip(side(height)));
    size.ok_or("expected a width and a height from 1 to 16384, as in 1280x720")
}
