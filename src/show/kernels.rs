//! Declares the kernels of `kernels/show`, chooses the fastest one that can draw an array, and launches it.
//!
//! An array is *packed* if every four pixels of a row can be loaded as whole, aligned words. Any other is *scattered*.

use half::f16;

use super::video::ColorMatrix;
use super::{Addressing, FoundRange, Job};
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

/// The module for each sample type, indexed by `SampleType`.
static BY_TYPE: [BuiltIn; 12] =
    by_type!("u8", "u16", "i16", "u32", "i32", "f16", "bf16", "f32", "f64", "i8", "i64", "u64");

/// The kernels for packed arrays of 1 to 4 channels.
const PACKED_KERNELS: [&str; 4] = ["show_1", "show_2", "show_3", "show_4"];

/// The names under which `show_any` is declared, one for each format of surface, indexed by `Target` in `general.cu`.
const ANY_KERNELS: [&str; 4] = ["show_rgba8", "show_rgba16", "show_rgba16f", "show_rgba32f"];

/// The kernels for video with subsampled chroma and then with full chroma, each for 8-bit and for 16-bit samples.
const VIDEO_KERNELS: [[&str; 2]; 2] = [["show_video_8", "show_video_16"], ["show_444_8", "show_444_16"]];

/// Declares a kernel whose parameters are a [`Picture`], a pointer for each of four channels, and then the `rest`.
fn kernel(names: &[&'static str], rest: &[Parameter]) -> Item {
    // The name is not an identifier, so `Recording::set` cannot mistake it for a parameter of a user's kernel.
    let picture = Parameter::value::<Picture>("<picture>");
    Item::kernel(names, &[&[picture], &[Parameter::memory::<u8>("source", Form::Pointer, false); 4][..], rest].concat())
}

fn range(writes: bool) -> Parameter {
    Parameter::memory::<u64>("range", Form::Pointer, writes)
}

/// Declares a kernel that draws to a surface of `T`s.
fn drawing<T: Texel>(names: &[&'static str]) -> Item {
    kernel(names, &[Parameter::image::<T>("surface", Form::Surface(Some(Shape::Flat)), true), range(false)])
}

fn kernels_of_a_type() -> Declaration {
    let searches = ["search_packed", "search_scattered"].map(|name| kernel(&[name], &[range(true)]));
    PACKED_KERNELS
        .into_iter()
        .chain(["show_scattered"])
        .map(|name| drawing::<[u8; 4]>(&[name]))
        .chain(searches)
        .collect()
}

fn general_kernels() -> Declaration {
    let any = [drawing::<[u8; 4]>, drawing::<[u16; 4]>, drawing::<[f16; 4]>, drawing::<[f32; 4]>];
    let any = ANY_KERNELS.into_iter().zip(any).map(|(name, declare)| declare(&[name, "show_any"]));
    let origin = Parameter::memory::<u8>("origin", Form::Pointer, false);
    let search = [Item::kernel(&["clear_range"], &[origin, range(true)]), kernel(&["search_video"], &[range(true)])];
    any.chain(search).chain(VIDEO_KERNELS.as_flattened().iter().map(|&name| drawing::<[u8; 4]>(&[name]))).collect()
}

// These match `range.cuh` and `show.cuh`.
const THREADS: u32 = 256;
const SEARCH_ROWS: u32 = 8;

// The values of `Flag` in `range.cuh`, which explains them.
const FLIP: u32 = 1;
const MIRROR: u32 = 2;
const PLANAR: u32 = 4;
const SWAP: u32 = 8;
const VIDEO: u32 = 16;
const LOGARITHMIC: u32 = 32;
const IN_DOUBLES: u32 = 64;

/// The kernels' first parameter. `range.cuh` describes the fields.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
struct Picture {
    start: [i64; 4],
    step_x: [i64; 4],
    step_y: [i64; 4],
    half_low: f64,
    inverse: f64,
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
    unit: f32,
    low: f32,
    scale: f32,
    alpha_scale: f32,
    matrix: ColorMatrix,
}

impl Picture {
    fn new(job: &Job, target: &ImageView<'_, MapFlags, Auto>) -> Self {
        let Job { sample, addressing, style, scaling, .. } = job;
        let [width, height, channels] = job.extent.map(|side| side as u32);
        let [target_width, target_height, _] = target.size();
        let flag_if = |is_set: bool, flag: u32| if is_set { flag } else { 0 };
        Self {
            start: addressing.start,
            step_x: addressing.step_x,
            step_y: addressing.step_y,
            half_low: scaling.half_low,
            inverse: scaling.inverse,
            origin: scaling.origin,
            color_map: style.color_map.0,
            size: [width, height],
            sample: sample.stored() as u32,
            channels,
            // The values of `Target` in `general.cu`.
            target: match target.format() {
                Format::Rgba16 => 1,
                Format::Rgba16F => 2,
                Format::Rgba32F => 3,
                _ => 0,
            },
            flags: flag_if(style.flip, FLIP)
                | flag_if(addressing.video.is_some(), VIDEO)
                | flag_if(style.logarithmic, LOGARITHMIC)
                | flag_if(scaling.in_doubles, IN_DOUBLES),
            nan_color: style.nan_color,
            chroma_shift: addressing.chroma_shift,
            target_size: [target_width, target_height],
            unit: scaling.unit,
            low: scaling.low,
            scale: scaling.scale,
            alpha_scale: scaling.alpha_scale,
            matrix: addressing.video.map(|standard| ColorMatrix::new(standard, *sample)).unwrap_or_default(),
        }
    }
}

/// How the kernels read a packed array.
#[derive(Debug)]
struct Packed {
    /// The lowest index in the first row of each plane, or in the first row of interleaved pixels.
    start: [i64; 4],
    /// Any of [`MIRROR`], [`PLANAR`] and [`SWAP`].
    flags: u32,
    /// The size in bytes of the words that are loaded.
    align: usize,
}

/// Returns `None` unless the array is packed. Each channel's memory is at its address, and a sample has `bytes` bytes.
fn packed(
    addresses: [u64; 4],
    bytes: usize,
    addressing: &Addressing,
    [width, _, channels]: [usize; 3],
) -> Option<Packed> {
    let step = addressing.step_x[0];
    let mut start = addressing.start;
    let mut flags = 0;
    if step < 0 {
        start.iter_mut().for_each(|start| *start += step * (width as i64 - 1));
        flags |= MIRROR;
    }
    // Four pixels occupy this many contiguous runs of memory, of this many bytes each.
    let (runs, run_bytes) = if step.abs() == 1 {
        flags |= PLANAR;
        (channels, 4 * bytes)
    } else {
        if channels >= 3 && start[0] > start[2] {
            start.swap(0, 2);
            flags |= SWAP;
        }
        let is_interleaved =
            step.abs() == channels as i64 && (0..channels).all(|channel| start[channel] - start[0] == channel as i64);
        if !is_interleaved {
            return None;
        }
        (1, 4 * bytes * channels)
    };
    let align = 1 << run_bytes.trailing_zeros().min(4);
    let is_aligned = |base: u64, samples: i64| {
        base.wrapping_add((samples as u64).wrapping_mul(bytes as u64)).is_multiple_of(align as u64)
    };
    let fits = width.is_multiple_of(4)
        && addressing.chroma_shift == [0; 2]
        && (0..runs).all(|run| is_aligned(0, addressing.step_y[run]) && is_aligned(addresses[run], start[run]));
    fits.then_some(Packed { start, flags, align })
}

/// Chooses the kernel that finds an array's range. Returns its name, its first argument and its grid.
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
    (name, picture, Launch::grid([picture.size[0].div_ceil(THREADS), height.div_ceil(SEARCH_ROWS), runs], [THREADS]))
}

/// Launches the kernels that draw `job` into `target`. An automatic range is written to `range`, or without that to the
/// queue's scratch memory.
///
/// # Safety
/// - Work on the sources must be ordered with the target's queue, and `range` must be on that queue.
/// - Each source must be aligned for its samples, contain every sample of its channel, and not be empty.
/// - `target` and `range` must come from exclusive borrows.
pub(super) unsafe fn show(
    job: &Job,
    sources: &[Bytes<'_>; 4],
    target: &ImageView<'_, MapFlags, Auto>,
    range: Option<&View<'_, FoundRange, ReadWrite, Auto>>,
) -> Result<()> {
    let Job { sample, addressing, style, scaling, .. } = job;
    let queue = target.raw.queue;
    let mut picture = Picture::new(job, target);
    let [width, height] = picture.size;
    let channels = job.extent[2];

    let samples = |align| sources.each_ref().map(|source| Argument::words(source, align));
    let by_type = &BY_TYPE[sample.stored() as usize];
    let packed = packed(sources.each_ref().map(|it| it.address), sample.bytes(), addressing, job.extent);
    let align = packed.as_ref().map_or(sample.bytes(), |packed| packed.align);
    let range = || match range {
        _ if !scaling.is_automatic => Argument::null(),
        Some(range) => Argument::memory(range),
        None => Argument::scratch(size_of::<FoundRange>()),
    };
    if scaling.is_automatic {
        let rows = Launch::grid([width.div_ceil(4 * THREADS), height.min(256)], [THREADS]);
        let (kernels, (name, picture, size)) = match addressing.video {
            Some(_) => (&GENERAL, ("search_video", picture, rows)),
            None => (by_type, search(picture, packed.as_ref())),
        };
        let [first, second, third, fourth] = samples(align);
        let origin = job.origin_bytes().map(|bytes| sources[0].part(bytes.start, bytes.end));
        let origin = origin.as_ref().map_or_else(Argument::null, |origin| Argument::words(origin, sample.bytes()));
        // SAFETY: the kernels write only the range. They read only the samples that the picture describes, which the
        // caller guarantees are in the sources, and `packed` has checked the alignment of any wider loads.
        unsafe {
            GENERAL.launch(queue, "clear_range", Launch::grid([1], [1]), [origin, range()])?;
            kernels.launch(queue, name, size, [Argument::value(&picture), first, second, third, fourth, range()])?;
        }
    }

    // In the kernels for 8-bit images, a block is 128 threads wide and 2 high. Each thread draws `across` neighbouring
    // pixels in each of `rows` alternate rows.
    let tiled = |across: u32, rows: u32| {
        Launch::grid([width.div_ceil(THREADS / 2 * across), height.div_ceil(2 * rows)], [THREADS])
    };
    // The kernels for a type that fits an `f32` have no double-precision path.
    let lacks_doubles = scaling.in_doubles && !sample.needs_doubles();
    let is_general = picture.target != 0 || style.logarithmic || lacks_doubles || picture.target_size != picture.size;
    let (kernels, name, size) = if is_general {
        (&GENERAL, ANY_KERNELS[picture.target as usize], Launch::from(picture.target_size).block([16, 16]))
    } else if addressing.video.is_some() {
        picture.flags |= packed.map_or(0, |packed| packed.flags);
        (&GENERAL, VIDEO_KERNELS[usize::from(addressing.chroma_shift == [0; 2])][sample.bytes() - 1], tiled(4, 2))
    } else if let Some(packed) = &packed {
        picture.start = packed.start;
        picture.flags |= packed.flags;
        // This matches `rows_for` in `show.cuh`.
        let rows = match channels * sample.bytes() {
            ..=2 => 4,
            3..=4 => 2,
            _ => 1,
        };
        (by_type, PACKED_KERNELS[channels - 1], tiled(4, rows))
    } else {
        (by_type, "show_scattered", tiled(1, 4))
    };
    let [first, second, third, fourth] = samples(if is_general { sample.bytes() } else { align });
    let arguments = [Argument::value(&picture), first, second, third, fourth, Argument::image(target), range()];
    // SAFETY: the kernel writes only within the target. It reads only the range and the samples that the picture
    // describes, which the caller guarantees are in the sources, and `packed` has checked the alignment of any wider
    // loads.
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

    /// A misaligned load would fault, so this test repeats the kernel's address arithmetic on the host.
    #[test]
    fn packed_loads_are_aligned_and_are_the_layouts_samples() {
        let rng = &mut fastrand::Rng::with_seed(14);
        let mut packed_layouts = 0;
        for _ in 0..100_000 {
            let sample = [U8, F16, F32, F64][rng.usize(..4)];
            let extent = [rng.usize(1..13), rng.usize(1..3), rng.usize(1..5)];
            let strides = [[1, extent[2], 2][rng.usize(..3)], rng.usize(..9) * 4, [1, 1, 48, 50][rng.usize(..4)]];
            let layout = ArrayLayout::signed(
                extent,
                strides.map(|step| step as isize * [1, 1, -1][rng.usize(..3)]),
                400 + rng.usize(..3) * 2,
            );
            let addressing = if rng.bool() { layout.bgr() } else { layout }.check(sample).unwrap();
            let bytes = sample.bytes();
            let [width, height, channels] = extent;
            let address = 4096 + rng.u64(..2) * 8;
            let Some(Packed { start, flags, align }) = packed([address; 4], bytes, &addressing, extent) else {
                continue;
            };
            packed_layouts += 1;
            for (x, y, channel) in
                (0..width * height * channels).map(|at| (at % width, at / width % height, at / width / height))
            {
                let source_x = if flags & MIRROR != 0 { width - 1 - x } else { x } as i64;
                let down = y as i64 * addressing.step_y[0];
                let slot = if flags & SWAP != 0 && channel != 3 { 2 - channel } else { channel } as i64;
                let (first, within, run) = match flags & PLANAR != 0 {
                    true => (start[channel] + down + source_x / 4 * 4, source_x % 4, 4),
                    false => (
                        start[0] + down + source_x / 4 * 4 * channels as i64,
                        source_x % 4 * channels as i64 + slot,
                        4 * channels,
                    ),
                };
                assert_eq!((first + within) as usize, addressing.index(channel, x, y), "{layout:?}");
                assert_eq!(align, (1 << (run * bytes).trailing_zeros()).min(16));
                assert_eq!((address as usize + first as usize * bytes) % align, 0, "{layout:?}");
            }
        }
        assert!(packed_layouts > 2000, "{packed_layouts}");
    }
}
