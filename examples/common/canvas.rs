//! The canvas is the RGBA8 texture that a scene draws into. It makes the picture independent of a window's pixel
//! format.

use std::path::Path;

use anyhow::Result;
use glium::texture::{MipmapsOption, RawImage2d, Texture2d, UncompressedFloatFormat};

use super::{Gl, png};

pub fn new(gl: &Gl, (width, height): (u32, u32)) -> Result<Texture2d> {
    Ok(Texture2d::empty_with_format(gl, UncompressedFloatFormat::U8U8U8U8, MipmapsOption::NoMipmap, width, height)?)
}

pub fn save(canvas: &Texture2d, path: &Path) -> Result<()> {
    let RawImage2d::<u8> { data, width, height, .. } = canvas.read();
    png::save(path, [width, height], data.chunks(4 * width as usize).rev())
}
