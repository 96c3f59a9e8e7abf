//! Saves pictures.

use std::path::Path;

use anyhow::{Context, Result};
use image::{ColorType, ImageFormat};

/// Writes rows of RGBA bytes, from the top and without their alpha, and says where they went.
pub fn save<'a>(path: &Path, [width, height]: [u32; 2], rows: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let rgb: Vec<u8> = rows.flat_map(|row| row.chunks(4)).flat_map(|rgba| [rgba[0], rgba[1], rgba[2]]).collect();
    image::save_buffer_with_format(path, &rgb, width, height, ColorType::Rgb8, ImageFormat::Png)
        .with_context(|| format!("cannot write {}", path.display()))?;
    println!("Saved {}", std::path::absolute(path)?.display());
    Ok(())
}
