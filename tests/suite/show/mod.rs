//! Checks `show`, which draws an array into a texture, against known colours.

mod layouts;
mod video;

use bytemuck::pod_collect_to_vec;
use cugl::half::{bf16, f16};
use cugl::show::{ColorMap, Showable};
use cugl::{ArrayLayout, Backend, Error, Format, ReadOnly, Recording, Style, WriteDiscard};
use glium::Texture2d;

use crate::contexts::address;
use crate::raw_gl::Picture;
use crate::rig::Rig;

on_every_backend!(
    known_values_get_known_colors,
    each_type_has_its_own_range,
    every_stride_reaches_its_sample,
    channels_and_strides_are_followed,
    a_range_is_found_and_may_be_logarithmic,
    any_finite_range_works,
    another_size_takes_the_nearest_samples,
    bad_requests_are_refused
);

on_cpu_and!(direct: a_range_may_be_finer_or_wider_than_a_float, close_integers_of_64_bits_are_told_apart);

/// Shows the samples, and returns the 8-bit colours that OpenGL reads back.
fn shown<T: Showable>(
    device: &impl Backend,
    samples: &[T],
    layout: ArrayLayout,
    size: (u32, u32),
    format: Format,
    style: &Style,
) -> cugl::Result<Vec<[u8; 4]>> {
    shown_by(device, false, samples, layout, size, format, style)
}

/// Like `shown`, but optionally through a recording, which makes the CPU run the GPU's kernels instead of native code.
fn shown_by<T: Showable>(
    device: &impl Backend,
    is_recorded: bool,
    samples: &[T],
    layout: ArrayLayout,
    size: (u32, u32),
    format: Format,
    style: &Style,
) -> cugl::Result<Vec<[u8; 4]>> {
    let mut source = device.buffer_from_slice(samples)?;
    let mut picture = device.texture::<Texture2d>(format, size)?;
    let mut mapped = device.map((source.with(ReadOnly), picture.with(WriteDiscard)))?;
    if is_recorded {
        let mut recording =
            Recording::new(mapped.view(), |(source, mut target)| source.show(layout, &mut target, style))?;
        recording.replay(mapped.view())?;
    } else {
        let (source, mut target) = mapped.view();
        source.show(layout, &mut target, style)?;
    }
    mapped.unmap()?;
    if size.0 == 0 {
        return Ok(Vec::new());
    }
    thread_local! {
        // SAFETY: the context is current, and this thread's test has no other kind.
        static GL: glow::Context = unsafe { glow::Context::from_loader_function_cstr(address) };
    }
    let picture = Picture { name: picture.info().name, kind: picture.info().kind, format, size: picture.size() };
    let stored = GL.with(|gl| picture.read(gl, 0));
    let byte = |unit: f32| (255.0 * unit).round() as u8;
    let bytes: Vec<u8> = match format {
        Format::Rgba16 => {
            pod_collect_to_vec(&stored).into_iter().map(|it: u16| byte(f32::from(it) / 65535.0)).collect()
        }
        Format::Rgba16F => pod_collect_to_vec(&stored).into_iter().map(|it: f16| byte(it.into())).collect(),
        Format::Rgba32F => pod_collect_to_vec(&stored).into_iter().map(byte).collect(),
        _ => stored,
    };
    Ok(pod_collect_to_vec(&bytes))
}

fn known_values_get_known_colors(rig: &Rig<impl Backend>) {
    let (device, plain) = (&rig.device, Style::new());
    for format in [Format::Rgba8, Format::Rgba16, Format::Rgba16F, Format::Rgba32F] {
        let bytes = |samples: &[u8], layout, size, style| shown(device, samples, layout, size, format, style).unwrap();
        let six = [1, 2, 3, 4, 5, 6];
        let flipped = plain.clone().flip_vertically(true);
        assert_eq!(bytes(&six, ArrayLayout::interleaved(2, 1, 3), (2, 1), &plain), [[1, 2, 3, 255], [4, 5, 6, 255]]);
        assert_eq!(bytes(&six, ArrayLayout::planar(1, 2, 3), (1, 2), &flipped), [[2, 4, 6, 255], [1, 3, 5, 255]]);
        assert_eq!(
            bytes(&six, ArrayLayout::strided([2, 1, 1], [5, 0, 0]), (2, 1), &plain),
            [[1, 1, 1, 255], [6, 6, 6, 255]]
        );
        assert!(bytes(&[], ArrayLayout::planar(0, 0, 1), (0, 0), &plain).is_empty());

        let ramp = ColorMap::from_fn(|at| [(at * 255.0).round() as u8, 7, 8, 9]);
        let style = Style::new().range(10.0, 0.0).color_map(ramp).nan_color([1, 2, 3, 4]);
        let values = [f32::NEG_INFINITY, 2.0, 11.0, f32::NAN];
        let colors = shown(device, &values, ArrayLayout::planar(4, 1, 1), (4, 1), format, &style).unwrap();
        assert_eq!(colors, [[255, 7, 8, 9], [204, 7, 8, 9], [0, 7, 8, 9], [1, 2, 3, 4]]);

        let values = [1.0, 2.0, 5.0, 0.2, 0.0, 0.0, 0.0, f32::NAN].map(f16::from_f32);
        let colors =
            shown(device, &values, ArrayLayout::interleaved(2, 1, 4), (2, 1), format, &plain.clone().range(0.0, 5.0));
        assert_eq!(colors.unwrap(), [[51, 102, 255, 51], [255, 0, 255, 255]]);
    }
}

/// The shades of one row of one channel.
fn grays<T: Showable>(rig: &Rig<impl Backend>, samples: &[T], style: &Style) -> Vec<u8> {
    let colors =
        shown(&rig.device, samples, [samples.len(), 1].into(), (samples.len() as u32, 1), Format::Rgba8, style);
    colors.unwrap().iter().map(|color| color[1]).collect()
}

fn each_type_has_its_own_range(rig: &Rig<impl Backend>) {
    // A row of four takes the kernels that load whole words, and a row of three the others.
    fn check<T: Showable>(rig: &Rig<impl Backend>, samples: [T; 4]) {
        assert_eq!(grays(rig, &samples, &Style::new()), [0, 51, 204, 255], "{}", std::any::type_name::<T>());
        assert_eq!(grays(rig, &samples[1..], &Style::new()), [51, 204, 255], "{}", std::any::type_name::<T>());
    }
    let unsigned = [0, 1, 4, 5].map(|fifths| u32::MAX / 5 * fifths);
    let floats = [-3.0, 0.2, 0.8, 1.0];
    check(rig, unsigned);
    check(rig, unsigned.map(|value| (value >> 16) as u16));
    check(rig, unsigned.map(|value| i32::MIN.wrapping_add_unsigned(value)));
    check(rig, unsigned.map(|value| i16::MIN.wrapping_add_unsigned((value >> 16) as u16)));
    check(rig, floats);
    check(rig, floats.map(bf16::from_f64));

    // No `f32` tells these apart.
    let close = [0, 1, 4, 5].map(|step| (1u32 << 31) + step);
    assert_eq!(grays(rig, &close, &Style::new().auto_range()), [0, 51, 204, 255]);
    assert_eq!(grays(rig, &close.map(|value| f64::from(value) * 1e290), &Style::new().auto_range()), [0, 51, 204, 255]);
}

fn channels_and_strides_are_followed(rig: &Rig<impl Backend>) {
    let counting: Vec<u8> = (0..32).collect();
    let colors = |layout, size| shown(&rig.device, &counting, layout, size, Format::Rgba8, &Style::new()).unwrap();
    assert_eq!(colors([2, 1, 2].into(), (2, 1)), [[0, 1, 0, 255], [2, 3, 0, 255]]);
    assert_eq!(colors(ArrayLayout::interleaved(4, 1, 3).bgr(), (4, 1))[1], [5, 4, 3, 255]);
    assert_eq!(colors(ArrayLayout::interleaved(4, 1, 4).bgr(), (4, 1))[1], [6, 5, 4, 7]);
    assert_eq!(colors(ArrayLayout::planar(1, 1, 4).bgr(), (1, 1)), [[2, 1, 0, 3]]);
    let turned = colors(ArrayLayout::signed([4, 2, 1], [-1, -4, 0], 7), (4, 2));
    assert_eq!(turned, [7, 6, 5, 4, 3, 2, 1, 0].map(|gray| [gray, gray, gray, 255]));
    assert_eq!(colors(ArrayLayout::signed([1, 2, 3], [0, 3, -1], 2), (1, 2)), [[2, 1, 0, 255], [5, 4, 3, 255]]);
}

fn a_range_is_found_and_may_be_logarithmic(rig: &Rig<impl Backend>) {
    let auto = Style::new().auto_range().nan_color([9; 4]);
    let log = Style::new().logarithmic(true);
    assert_eq!(
        grays(rig, &[f32::NAN, -3.0, f32::INFINITY, 7.0, -1.0, f32::NEG_INFINITY], &auto),
        [9, 0, 255, 255, 51, 0]
    );
    assert_eq!(grays(rig, &[f32::MIN, 0.6 * f32::MIN, 0.6 * f32::MAX, f32::MAX], &auto), [0, 51, 204, 255]);
    assert_eq!(grays(rig, &[5, 6, 9, 10].map(f32::from_bits), &auto), [0, 51, 204, 255]);
    assert_eq!(grays(rig, &[-0f32, 0.0], &auto), [0, 0]);
    assert_eq!(grays(rig, &[5u16, 5], &auto), [0, 0]);
    assert_eq!(grays(rig, &[f32::NAN, f32::NAN], &auto), [9, 9]);
    assert_eq!(grays(rig, &[-1f32, 0.0, 1e-2, 1e-1, 1e3], &log), [0, 0, 0, 51, 255]);
    assert_eq!(grays(rig, &[1u16, 2, 16, 999], &log.range(1.0, 32.0)), [0, 51, 204, 255]);

    // The ends are far apart in the array, and neither alpha nor what the layout steps over counts.
    let (width, height) = (1500, 300);
    let mut samples = [1f32, 1.0, 1.0, 99.0, -99.0].repeat(width * height);
    (samples[2], samples[5 * (width * height - 1)]) = (5.0, 0.0);
    let layout = ArrayLayout::strided([width, height, 4], [5, 5 * width, 1]);
    let colors = shown(&rig.device, &samples, layout, (width as u32, height as u32), Format::Rgba8, &auto).unwrap();
    assert_eq!(
        [colors[0], colors[1], colors[width * height - 1]],
        [[51, 51, 255, 255], [51, 51, 51, 255], [0, 51, 51, 255]]
    );
}

/// With the default range, a byte is its own colour. So the expected picture is just the samples, picked by index.
fn every_stride_reaches_its_sample(rig: &Rig<impl Backend>) {
    let rng = &mut fastrand::Rng::with_seed(9);
    let samples: Vec<u8> = (0..1 << 16).map(|_| rng.u8(..)).collect();
    for round in 0..200 {
        let [width, height, channels] = [rng.isize(1..9) * rng.isize(3..5), rng.isize(1..12), rng.isize(1..5)];
        let steps = [[channels, width * channels, 1], [1, width, width * height], [5, 5 * width + 3, 1]][round % 3];
        let steps = steps.map(|step| if rng.bool() { step } else { -step });
        let origin = 1 << 15;
        let flip = rng.bool();
        let layout = ArrayLayout::signed([width, height, channels].map(|side| side as usize), steps, origin as usize);
        let pixel = |at: isize| {
            let x = at % width;
            let y = if flip { height - 1 - at / width } else { at / width };
            let sample = |channel| samples[(origin + x * steps[0] + y * steps[1] + channel * steps[2]) as usize];
            [0, 1, 2, 3].map(|channel| match channel {
                _ if channel < channels => sample(channel),
                3 => 255,
                _ if channels == 1 => sample(0),
                _ => 0,
            })
        };
        let format = [Format::Rgba8, Format::Rgba16, Format::Rgba16F, Format::Rgba32F][round % 4];
        let size = (width as u32, height as u32);
        let style = Style::new().flip_vertically(flip);
        let colors = shown(&rig.device, &samples, layout, size, format, &style).unwrap();
        assert!(colors.into_iter().eq((0..width * height).map(pixel)), "{layout:?} in {format}");
    }
}

fn any_finite_range_works(rig: &Rig<impl Backend>) {
    let least = f32::from_bits(1);
    for (low, high) in [(-2e38, 2e38), (f32::MAX, f32::MIN), (0.0, f32::MAX), (0.0, 1e-39), (0.0, 5.0 * least)] {
        let samples = [low, (0.8 * f64::from(low) + 0.2 * f64::from(high)) as f32, high];
        let colors = shown(
            &rig.device,
            &samples,
            ArrayLayout::planar(3, 1, 1),
            (3, 1),
            Format::Rgba8,
            &Style::new().range(low, high),
        );
        assert_eq!(colors.unwrap(), [0, 51, 255].map(|gray| [gray, gray, gray, 255]), "{low:e} to {high:e}");
    }
}

/// Asserts that a row of samples gets these grays, also in a recording, where the CPU runs the GPU's kernels.
#[track_caller]
fn assert_grays<T: Showable, const N: usize>(
    rig: &Rig<impl Backend>,
    samples: [T; N],
    style: &Style,
    expected: [u8; N],
) {
    for is_recorded in [false, true] {
        let colors = shown_by(&rig.device, is_recorded, &samples, [N, 1].into(), (N as u32, 1), Format::Rgba8, style);
        assert_eq!(colors.unwrap(), expected.map(|gray| [gray, gray, gray, 255]), "recorded: {is_recorded}");
    }
}

/// Timestamps and map coordinates differ only in digits that an `f32` lacks.
fn a_range_may_be_finer_or_wider_than_a_float(rig: &Rig<impl Backend>) {
    let narrow = Style::new().range(1e9, 1e9 + 1.0);
    assert_grays(rig, [1e9, 1e9 + 0.2, 1e9 + 0.8, 1e9 + 1.0], &narrow, [0, 51, 204, 255]);
    assert_grays(rig, [0.0, 2e299, 8e299, 1e300], &Style::new().range(0.0, 1e300), [0, 51, 204, 255]);
    let counts = [0, 1, 5].map(|step| u32::MAX - 5 + step);
    assert_grays(rig, counts, &Style::new().range(u32::MAX - 5, u32::MAX), [0, 51, 255]);

    // The ends are not rounded to the array's type.
    assert_grays(rig, [1e9f32, 1e9 + 64.0], &narrow, [0, 255]);
    assert_grays(rig, [1e9f32; 4], &Style::new().range(1e9 - 1.0, 1e9 + 4.0), [51; 4]);
    assert_grays(rig, [0.0, 2e38f32], &Style::new().range(0.0, 1e39), [0, 51]);
}

/// Nanoseconds since 1970 are about 1.8e18, where an `f64` has only every 256th integer.
fn close_integers_of_64_bits_are_told_apart(rig: &Rig<impl Backend>) {
    const NOW: u64 = 1_800_000_000_000_000_000;
    let auto = Style::new().auto_range();
    assert_grays(rig, [1, 0, 4, 5].map(|step| NOW + step), &auto, [51, 0, 204, 255]);
    assert_grays(rig, [5, 1, 0].map(|step| i64::MIN + step), &auto, [255, 51, 0]);
    assert_grays(rig, [i64::MAX, i64::MIN, i64::MIN / 5 * 3], &auto, [255, 0, 51]);
    let given = Style::new().range(NOW as f64, NOW as f64 + 256.0);
    assert_grays(rig, [NOW - 1, NOW + 51, NOW + 205, u64::MAX], &given, [0, 51, 204, 255]);

    // A wide image takes another kernel. Alpha keeps the type's own range.
    for (is_recorded, format) in [(false, Format::Rgba8), (true, Format::Rgba8), (true, Format::Rgba16)] {
        let pixel = [NOW + 1, NOW, NOW + 5, u64::MAX / 5];
        let colors = shown_by(&rig.device, is_recorded, &pixel, [1, 1, 4].into(), (1, 1), format, &auto);
        assert_eq!(colors.unwrap(), [[51, 0, 255, 51]], "in {format}");
    }
}

fn another_size_takes_the_nearest_samples(rig: &Rig<impl Backend>) {
    let reds = |layout: [usize; 2], size, style: &Style| {
        let colors = shown(&rig.device, &[1u8, 2, 3, 4, 5, 6], layout.into(), size, Format::Rgba8, style).unwrap();
        Vec::from_iter(colors.into_iter().map(|color| color[0]))
    };
    assert_eq!(reds([2, 1], (5, 2), &Style::new()), [1, 1, 2, 2, 2].repeat(2));
    assert_eq!(reds([6, 1], (2, 1), &Style::new()), [2, 5]);
    assert_eq!(reds([3, 2], (1, 4), &Style::new().flip_vertically(true)), [5, 5, 2, 2]);
    assert_eq!(grays(rig, &[i8::MIN, -1, i8::MAX], &Style::new()), [0, 127, 255]);
    assert_eq!(grays(rig, &[-5i64 << 40, -4 << 40, 0], &Style::new().auto_range()), [0, 51, 255]);
    assert_eq!(grays(rig, &[0, u64::MAX / 5, u64::MAX], &Style::new()), [0, 51, 255]);
}

fn bad_requests_are_refused(rig: &Rig<impl Backend>) {
    let attempt = |layout, format, style: Style| shown(&rig.device, &[0f32; 8], layout, (2, 2), format, &style);
    let (gray, rgba) = (ArrayLayout::planar(2, 2, 1), Format::Rgba8);
    assert_fails!(
        attempt(ArrayLayout::strided([2, 2, 5], [0; 3]), rgba, Style::new()),
        Error::InvalidArgument { .. },
        "5 channels"
    );
    assert_fails!(
        attempt(ArrayLayout::planar(2, 2, 3), rgba, Style::new()),
        Error::OutOfBounds { .. },
        "0..12",
        "0..8"
    );
    assert_fails!(attempt(ArrayLayout::planar(0, 1, 1), rgba, Style::new()), Error::SizeMismatch { .. });
    assert_fails!(attempt(ArrayLayout::strided([1 << 40, 1, 1], [0; 3]), rgba, Style::new()), Error::TooLarge { .. });
    assert_fails!(
        attempt(ArrayLayout::strided([2, 2, 1], [1, usize::MAX, 0]), rgba, Style::new()),
        Error::InvalidLayout { .. }
    );
    assert_fails!(
        attempt(ArrayLayout::signed([2, 2, 1], [-1, -2, 0], 2), rgba, Style::new()),
        Error::InvalidLayout { .. },
        "index -1"
    );
    assert_fails!(
        attempt(gray, rgba, Style::new().range(0.0, 1.0).logarithmic(true)),
        Error::InvalidArgument { .. },
        "positive"
    );
    assert_fails!(attempt(gray, Format::R8, Style::new()), Error::TypeMismatch { .. }, "R8");
    let mut cube = rig.device.texture::<glium::texture::Cubemap>(rgba, 2).unwrap();
    let mut mapped = cube.map(WriteDiscard).unwrap();
    let mut samples = rig.device.array::<u8>(12).unwrap();
    let samples = samples.view().with_shape([4, 3]).unwrap();
    let plain = &Style::new();
    assert_fails!(samples.show([4, 3], &mut mapped.view(), plain), Error::InvalidArgument { .. }, "six faces");
    let face = &mut mapped.view().layer(1).unwrap();
    let both = &[&samples; 2];
    cugl::show::show_planes(both, ArrayLayout::planar(4, 3, 2), face, plain).unwrap();
    assert_fails!(cugl::show::show_planes(both, ArrayLayout::planar(3, 4, 2), face, plain), Error::SizeMismatch { .. });
    for (low, high) in [(1.0, 1.0), (0.0, f32::NAN), (0.0, f32::INFINITY)] {
        assert_fails!(
            attempt(gray, rgba, Style::new().range(low, high)),
            Error::InvalidArgument { .. },
            "cannot be scaled"
        );
    }
}
