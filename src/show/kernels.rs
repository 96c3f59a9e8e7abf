//! Chooses among the kernels of `kernels/show`, and launches them.

use half::f16;

use super::video::Matrix;
use super::{FoundRange, Job, Steps};
use crate::backend::Auto;
use crate::error::Result;
use crate::kernel::Launch;
use crate::kernel::built_in::BuiltIn;
use crate::kernel::expansion::{Argument, Declaration, Form, Item, Parameter, Shape};
use crate::types::access::{MapFlags, ReadWrite};
use crate::types::format::{Format, Texel};
use crate::view::{Bytes, ImageView, View};

static GENERAL: BuiltIn = BuiltIn::new(crate::include_ptx!("general"), general_kernels);

macro_rules! by_type {
    ($($name:literal),+) => { [$(BuiltIn::new(crate::include_ptx!($name), kernels_of_a_type)),+] };
}

/// In the order of `SampleType`.
static BY_TYPE: [BuiltIn; 12] =
    by_type!("u8", "u16", "i16", "u32", "i32", "f16", "bf16", "f32", "f64", "i8", "i64", "u64");

/// By the number of channels.
const PACKED: [&str; 4] = ["show_1", "show_2", "show_3", "show_4"];

/// By the kernels' `Target`.
const ANY: [&str; 4] = ["show_rgba8", "show_rgba16", "show_rgba16f", "show_rgba32f"];

/// By whether each pixel has chroma of its own, and by the size of a sample.
const VIDEO_KERNELS: [[&str; 2]; 2] = [["show_video_8", "show_video_16"], ["show_444_8", "show_444_16"]];

/// One that takes a picture, where each channel is, and the `rest`.
fn kernel(names: &[&'static str], rest: &[Parameter]) -> Item {
    // `Recording::set` can give no parameter of a user's this name.
    let picture = Parameter::value::<Picture>("<picture>");
    Item::kernel(names, &[&[picture], &[Parameter::memory::<u8>("source", Form::Pointer, false); 4][..], rest].concat())
}

fn range(writes: bool) -> Parameter {
    Parameter::memory::<u64>("range", Form::Pointer, writes)
}

fn drawing<T: Texel>(names: &[&'static str]) -> Item {
    kernel(names, &[Parameter::image::<T>("surface", Form::Surface(Some(Shape::Flat)), true), range(false)])
}

fn kernels_of_a_type() -> Declaration {
    let searches = ["search_packed", "search_scattered"].map(|name| kernel(&[name], &[range(true)]));
    PACKED.into_iter().chain(["show_scattered"]).map(|name| drawing::<[u8; 4]>(&[name])).chain(searches).collect()
}

fn general_kernels() -> Declaration {
    let any = [drawing::<[u8; 4]>, drawing::<[u16; 4]>, drawing::<[f16; 4]>, drawing::<[f32; 4]>];
    let any = ANY.into_iter().zip(any).map(|(name, declare)| declare(&[name, "show_any"]));
    let origin = Parameter::memory::<u8>("origin", Form::Pointer, false);
    let search = [Item::kernel(&["clear_range"], &[origin, range(true)]), kernel(&["search_video"], &[range(true)])];
    any.chain(search).chain(VIDEO_KERNELS.as_flattened().iter().map(|&name| drawing::<[u8; 4]>(&[name]))).collect()
}

const THREADS: u32 = 256;
const SEARCHED_ROWS: u32 = 8;

// The kernels' `Flag`s.
const FLIP: u32 = 1;
const MIRROR: u32 = 2;
const PLANAR: u32 = 4;
const SWAP: u32 = 8;
const VIDEO: u32 = 16;
const LOGARITHMIC: u32 = 32;
const IN_DOUBLES: u32 = 64;

/// The kernels' first parameter.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Picture {
    start: [i64; 4],
    step_x: [i64; 4],
    step_y: [i64; 4],
    in_doubles: [f64; 2],
    origin: u64,
    color_map: [[u8; 4]; 256],
    size: [u32; 2],
    sample: u32,
    channels: u32,
    target: u32,
    flags: u32,
    nan_color: [u8; 4],
    chroma_shift: [u32; 2],
    target_size: [u32; 2],
    in_floats: [f32; 4],
    matrix: Matrix,
}

/// How `show_packed` reads an array.
#[derive(Debug)]
struct Packed {
    /// Where each plane's first row starts in memory, or the first row of interleaved pixels.
    start: [i64; 4],
    flags: u32,
    /// The size of the words that it loads.
    align: usize,
}

/// `None` unless every four pixels of a row are whole, aligned words.
fn packed(addresses: [u64; 4], bytes: usize, steps: &Steps, [width, _, channels]: [usize; 3]) -> Option<Packed> {
    let (step, mut start, mut flags) = (steps.step_x[0], steps.start, 0);
    if step < 0 {
        start.iter_mut().for_each(|start| *start += step * (width as i64 - 1));
        flags |= MIRROR;
    }
    let (runs, run) = if step.abs() == 1 {
        flags |= PLANAR;
        (channels, 4 * bytes)
    } else {
        if channels >= 3 && start[0] > start[2] {
            start.swap(0, 2);
            flags |= SWAP;
        }
        let is_interleaved =
            step.abs() == channels as i64 && (0..channels).all(|channel| start[channel] - start[0] == channel as i64);
        is_interleaved.then_some((1, 4 * bytes * channels))?
    };
    let align = 1 << run.trailing_zeros().min(4);
    let is_aligned = |base: u64, samples: i64| {
        base.wrapping_add((samples as u64).wrapping_mul(bytes as u64)).is_multiple_of(align as u64)
    };
    let fits = width.is_multiple_of(4)
        && steps.chroma_shift == [0; 2]
        && (0..runs).all(|run| is_aligned(0, steps.step_y[run]) && is_aligned(addresses[run], start[run]));
    fits.then_some(Packed { start, flags, align })
}

/// The kernel that finds the range of an array, what it is told, and its size.
fn search(picture: Picture, packed: Option<&Packed>) -> (&'static str, Picture, Launch) {
    let Picture { size: [width, height], channels, .. } = picture;
    let (name, runs, picture) = match packed {
        None => ("search_scattered", channels.min(3), picture),
        Some(&Packed { start, flags, .. }) => {
            let (runs, channels) = if flags & PLANAR != 0 { (channels.min(3), 1) } else { (1, channels) };
            let size = [width / 4 * channels, height];
            ("search_packed", runs, Picture { start, step_x: [4; 4], size, channels, ..picture })
        }
    };
    (name, picture, Launch::grid([picture.size[0].div_ceil(THREADS), height.div_ceil(SEARCHED_ROWS), runs], [THREADS]))
}

/// A range that has to be found is left at `range`, or else in the queue's scratch memory.
///
/// # Safety
/// The views are in the order of the target's queue. Each source is aligned samples that contain its channel, and none is
/// empty. Those that are written stand for views that are borrowed exclusively.
pub(super) unsafe fn show(
    job: &Job,
    sources: &[Bytes<'_>; 4],
    target: &ImageView<'_, MapFlags, Auto>,
    range: Option<&View<'_, FoundRange, ReadWrite, Auto>>,
) -> Result<()> {
    let (Job { sample, steps, style, scaling, .. }, queue) = (job, target.raw.queue);
    let ([across, down, _], [width, height, _], channels) =
        (target.size(), job.extent.map(|side| side as u32), job.extent[2]);
    let flags = [
        (style.flip, FLIP),
        (steps.video.is_some(), VIDEO),
        (style.logarithmic, LOGARITHMIC),
        (scaling.in_doubles, IN_DOUBLES),
    ];
    let mut picture = Picture {
        start: steps.start,
        step_x: steps.step_x,
        step_y: steps.step_y,
        in_doubles: [scaling.half_low, scaling.inverse],
        origin: scaling.origin,
        color_map: style.color_map.0,
        size: [width, height],
        sample: sample.stored() as u32,
        channels: channels as u32,
        target: [Format::Rgba16, Format::Rgba16F, Format::Rgba32F]
            .iter()
            .position(|&wide| wide == target.format())
            .map_or(0, |index| index as u32 + 1),
        flags: flags.into_iter().filter(|&(is_set, _)| is_set).map(|(_, flag)| flag).sum(),
        nan_color: style.nan_color,
        chroma_shift: steps.chroma_shift,
        target_size: [across, down],
        in_floats: [scaling.unit, scaling.low, scaling.scale, scaling.alpha_scale],
        matrix: steps.video.map(|standard| Matrix::new(standard, *sample)).unwrap_or_default(),
    };

    let samples = |align| sources.each_ref().map(|source| Argument::words(source, align));
    let by_type = &BY_TYPE[sample.stored() as usize];
    let packed = packed(sources.each_ref().map(|it| it.address), sample.bytes(), steps, job.extent);
    let align = packed.as_ref().map_or(sample.bytes(), |packed| packed.align);
    let range = || match range {
        _ if !scaling.is_found => Argument::null(),
        Some(range) => Argument::memory(range),
        None => Argument::scratch(size_of::<FoundRange>()),
    };
    if scaling.is_found {
        let rows = Launch::grid([width.div_ceil(4 * THREADS), height.min(256)], [THREADS]);
        let (kernels, (name, picture, size)) = match steps.video {
            Some(_) => (&GENERAL, ("search_video", picture, rows)),
            None => (by_type, search(picture, packed.as_ref())),
        };
        let [first, second, third, fourth] = samples(align);
        let origin = job.origin_bytes().map(|bytes| sources[0].part(bytes.start, bytes.end));
        let origin = origin.as_ref().map_or_else(Argument::null, |origin| Argument::words(origin, sample.bytes()));
        // SAFETY: the picture describes the views, for which the caller vouches.
        unsafe {
            GENERAL.launch(queue, "clear_range", Launch::grid([1], [1]), [origin, range()])?;
            kernels.launch(queue, name, size, [Argument::value(&picture), first, second, third, fourth, range()])?;
        }
    }

    // A block of the kernels for 8-bit images is 128 threads across, and each thread has some pixels in every other row.
    let tiled = |across: u32, rows: u32| {
        Launch::grid([width.div_ceil(THREADS / 2 * across), height.div_ceil(2 * rows)], [THREADS])
    };
    // The kernels of a type that floats hold have no arithmetic in doubles.
    let lacks_doubles = scaling.in_doubles && !sample.needs_doubles();
    let is_general = picture.target != 0 || style.logarithmic || lacks_doubles || [across, down] != [width, height];
    let (kernels, name, size) = if is_general {
        (&GENERAL, ANY[picture.target as usize], Launch::from([across, down]).block([16, 16]))
    } else if steps.video.is_some() {
        picture.flags |= packed.map_or(0, |packed| packed.flags);
        (&GENERAL, VIDEO_KERNELS[usize::from(steps.chroma_shift == [0; 2])][sample.bytes() - 1], tiled(4, 2))
    } else if let Some(packed) = &packed {
        (picture.start, picture.flags) = (packed.start, picture.flags | packed.flags);
        let rows = match channels * sample.bytes() {
            ..=2 => 4,
            3..=4 => 2,
            _ => 1,
        };
        (by_type, PACKED[channels - 1], tiled(4, rows))
    } else {
        (by_type, "show_scattered", tiled(1, 4))
    };
    let [first, second, third, fourth] = samples(if is_general { sample.bytes() } else { align });
    let arguments = [Argument::value(&picture), first, second, third, fourth, Argument::image(target), range()];
    // SAFETY: as above.
    unsafe { kernels.launch(queue, name, size, arguments) }
}

#[cfg(test)]
mod tests {
    use super::super::{ArrayLayout, SampleType::*};
    use super::*;

    #[test]
    fn the_kernels_are_as_declared() {
        BY_TYPE.iter().chain([&GENERAL]).for_each(|kernels| kernels.check().unwrap());
    }

    /// A misaligned load would fault, so this follows the kernel's addresses with no GPU.
    #[test]
    fn packed_loads_are_aligned_and_are_the_layouts_samples() {
        let (rng, mut taken) = (&mut fastrand::Rng::with_seed(14), 0);
        for _ in 0..100_000 {
            let (sample, extent) =
                ([U8, F16, F32, F64][rng.usize(..4)], [rng.usize(1..13), rng.usize(1..3), rng.usize(1..5)]);
            let strides = [[1, extent[2], 2][rng.usize(..3)], rng.usize(..9) * 4, [1, 1, 48, 50][rng.usize(..4)]];
            let layout = ArrayLayout::signed(
                extent,
                strides.map(|step| step as isize * [1, 1, -1][rng.usize(..3)]),
                400 + rng.usize(..3) * 2,
            );
            let (steps, bytes) =
                (if rng.bool() { layout.bgr() } else { layout }.check(sample).unwrap(), sample.bytes());
            let ([width, height, channels], address) = (extent, 4096 + rng.u64(..2) * 8);
            let Some(Packed { start, flags, align }) = packed([address; 4], bytes, &steps, extent) else { continue };
            taken += 1;
            for (x, y, channel) in
                (0..width * height * channels).map(|at| (at % width, at / width % height, at / width / height))
            {
                let (source_x, down) =
                    (if flags & MIRROR != 0 { width - 1 - x } else { x } as i64, y as i64 * steps.step_y[0]);
                let slot = if flags & SWAP != 0 && channel != 3 { 2 - channel } else { channel } as i64;
                let (first, within, run) = match flags & PLANAR != 0 {
                    true => (start[channel] + down + source_x / 4 * 4, source_x % 4, 4),
                    false => (
                        start[0] + down + source_x / 4 * 4 * channels as i64,
                        source_x % 4 * channels as i64 + slot,
                        4 * channels,
                    ),
                };
                assert_eq!((first + within) as usize, steps.index(channel, x, y), "{layout:?}");
                assert_eq!(align, (1 << (run * bytes).trailing_zeros()).min(16));
                assert_eq!((address as usize + first as usize * bytes) % align, 0, "{layout:?}");
            }
        }
        assert!(taken > 2000, "{taken}");
    }
}
