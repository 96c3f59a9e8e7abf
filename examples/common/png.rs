//! Saves pictures as PNG files.

use std::path::Path;

use anyhow::{Context, Result};
use image::{ColorType, ImageFormat};

/// Saves rows of RGBA bytes, top row first, as an RGB file. Prints the path and a count of pixels with detail, which
/// the test scripts use to detect a blank picture.
pub fn save<'a>(path: &Path, [width, height]: [u32; 2], rows: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let rgb: Vec<u8> = rows.flat_map(|row| row.chunks(4)).flat_map(|rgba| [rgba[0], rgba[1], rgba[2]]).collect();
    image::save_buffer_with_format(path, &rgb, width, height, ColorType::Rgb8, ImageFormat::Png)
        .with_context(|| format!("cannot write {}", path.display()))?;
    println!("Saved {}\nPixels with detail: {}", std::path::absolute(path)?.display(), detail(&rgb, width));
    Ok(())
}

/// Counts the pixels that differ clearly from the pixel 8 columns to their right. A smooth background has none.
fn detail(rgb: &[u8], width: u32) -> usize {
    let rows = rgb.as_chunks::<3>().0.chunks(width.max(1) as usize);
    let differs = |pair: &&[[u8; 3]]| pair[0].iter().zip(pair[8]).any(|(a, b)| a.abs_diff(b) > 24);
    rows.flat_map(|row| row.windows(9)).filter(differs).count()
}
