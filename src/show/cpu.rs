//! The native CPU code of `show`. It does the same arithmetic as `show_any` in `kernels/show/general.cu`, so that both
//! backends choose the same colours.

use half::f16;

use super::style::Scaling;
use super::video::ColorMatrix;
use super::{FoundRange, Job};
use crate::backend::Cpu;
use crate::error::Result;
use crate::types::access::MapFlags;
use crate::types::format::Format;
use crate::view::ImageView;

/// The index of the sample under the centre of a pixel, when `samples` samples are stretched over `pixels` pixels.
fn nearest(pixel: u32, samples: usize, pixels: u32) -> usize {
    (2 * pixel as usize + 1) * samples / (2 * pixels as usize)
}

/// Converts a value from 0 to 1 into the nearest integer from 0 to `top`.
fn quantise(unit: f32, top: f32) -> u16 {
    (unit * top).round_ties_even() as u16
}

/// Clamps to the range from 0 to 1. A NaN becomes 0, as in CUDA's `__saturatef`.
fn saturate(value: f32) -> f32 {
    if value > 0.0 { value.min(1.0) } else { 0.0 }
}

/// Draws `job` into `target`. Each of `bytes` must contain the samples of its channel. Returns the range that was
/// found, which is empty unless the style's range is automatic.
pub(super) fn show(job: &Job, bytes: [&[u8]; 4], target: &mut ImageView<'_, MapFlags, Cpu>) -> Result<FoundRange> {
    let Job { sample, addressing, style, .. } = job;
    let [width, height, channels] = job.extent;
    let matrix = addressing.video.map(|standard| ColorMatrix::new(standard, *sample));
    let first_sample = job.origin_bytes().map(|first| bytemuck::pod_read_unaligned(&bytes[0][first]));
    let origin = first_sample.unwrap_or(job.scaling.origin);
    // The values at a pixel of the array, or the red, green and blue of a video frame. Missing channels are 0.
    let fetch = |x, y| -> [f64; 4] {
        let values = std::array::from_fn(|channel| {
            // Alpha always has the type's default range.
            let origin = if channel < 3 { origin } else { 0 };
            if channel < channels {
                sample.measure(bytes[channel], addressing.index(channel, x, y), origin)
            } else {
                0.0
            }
        });
        matrix.map_or(values, |matrix| {
            let [red, green, blue] = matrix.to_rgb([0, 1, 2].map(|channel| values[channel] as f32));
            [red, green, blue, 0.0].map(f64::from)
        })
    };

    let mut scaling = job.scaling;
    let mut found = FoundRange::empty(origin);
    if scaling.is_automatic {
        let values =
            (0..height).flat_map(|y| (0..width).flat_map(move |x| fetch(x, y).into_iter().take(channels.min(3))));
        // Adding zero turns −0 into 0.
        values
            .filter(|&value| value.is_finite() && (value > 0.0 || !style.logarithmic))
            .for_each(|value| found.add(value + 0.0));
        scaling = scaling.with_range(found.distances().unwrap_or_default(), style.logarithmic);
    }
    let normalise = |value: f64| {
        if scaling.in_doubles {
            saturate(((Scaling::on_scale(value, style.logarithmic) * 0.5 - scaling.half_low) * scaling.inverse) as f32)
        } else {
            saturate((value as f32 * scaling.unit - scaling.low) * scaling.scale)
        }
    };
    let [target_width, target_height, _] = target.size();
    let is_scaled = [target_width as usize, target_height as usize] != [width, height];
    let color = |[x, y, _]: [u32; 3]| {
        let [x, y] = if is_scaled {
            [nearest(x, width, target_width), nearest(y, height, target_height)]
        } else {
            [x as usize, y as usize]
        };
        let values = fetch(x, if style.flip { height - 1 - y } else { y });
        let [red, green, blue] =
            [0, 1, 2].map(|channel| if channel < channels { normalise(values[channel]) } else { 0.0 });
        let bytes = match channels {
            _ if values.iter().any(|value| value.is_nan()) => style.nan_color,
            1 => style.color_map.0[usize::from(quantise(red, 255.0))],
            2 | 3 => return [red, green, blue, 1.0],
            _ => return [red, green, blue, saturate(values[3] as f32 * scaling.alpha_scale)],
        };
        bytes.map(|byte| f32::from(byte) / 255.0)
    };
    match target.format() {
        Format::Rgba32F => target.fill_with(color),
        Format::Rgba16F => target.fill_with(|at| color(at).map(f16::from_f32)),
        Format::Rgba16 => target.fill_with(|at| color(at).map(|unit| quantise(unit, 65535.0))),
        _ => target.fill_with(|at| color(at).map(|unit| quantise(unit, 255.0) as u8)),
    }?;
    Ok(found)
}
