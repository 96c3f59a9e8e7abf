//! Checks `show` on video frames, against each standard's code values for colour bars and against the CPU backend.

use cugl::show::{Showable, show_planes};
use cugl::{ArrayLayout, Backend, Error, Format, Plane, ReadWrite, Style, YCbCr};

use super::{layouts::compare_with_cpu, shown};
use crate::rig::Rig;

on_every_backend!(color_bars_come_out_as_their_colors, frames_that_do_not_fit_are_refused, planes_may_be_apart);

/// Which of red, green and blue are on in white, yellow, cyan, green, magenta, red, blue and black.
const BARS: [[u8; 3]; 8] = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]];

/// The standard, the bits, the bars' level in percent, and their Y, Cb and Cr.
#[rustfmt::skip]
const CODES: [(YCbCr, u32, u8, [[u16; 8]; 3]); 8] = [
    (YCbCr::Bt601, 8, 75, [
        [180, 162, 131, 112, 84, 65, 35, 16],
        [128, 44, 156, 72, 184, 100, 212, 128],
        [128, 142, 44, 58, 198, 212, 114, 128],
    ]),
    (YCbCr::Bt709, 8, 75, [
        [180, 168, 145, 133, 63, 51, 28, 16],
        [128, 44, 147, 63, 193, 109, 212, 128],
        [128, 136, 44, 52, 204, 212, 120, 128],
    ]),
    (YCbCr::Bt709, 10, 75, [
        [721, 674, 581, 534, 251, 204, 111, 64],
        [512, 176, 589, 253, 771, 435, 848, 512],
        [512, 543, 176, 207, 817, 848, 481, 512],
    ]),
    (YCbCr::Bt2020, 10, 100, [
        [940, 888, 710, 658, 346, 294, 116, 64],
        [512, 64, 637, 189, 835, 387, 960, 512],
        [512, 548, 64, 100, 924, 960, 476, 512],
    ]),
    (YCbCr::Bt601Full, 8, 100, [
        [255, 226, 179, 150, 105, 76, 29, 0],
        [128, 1, 171, 44, 212, 85, 255, 128],
        [128, 149, 1, 21, 235, 255, 107, 128],
    ]),
    (YCbCr::Bt709Full, 8, 100, [
        [255, 237, 201, 182, 73, 54, 18, 0],
        [128, 1, 157, 30, 226, 99, 255, 128],
        [128, 140, 1, 12, 244, 255, 116, 128],
    ]),
    (YCbCr::Bt2020Full, 8, 100, [
        [255, 240, 188, 173, 82, 67, 15, 0],
        [128, 1, 164, 36, 220, 92, 255, 128],
        [128, 138, 1, 11, 245, 255, 118, 128],
    ]),
    (YCbCr::Bt2020Full, 10, 100, [
        [1023, 962, 754, 694, 329, 269, 61, 0],
        [512, 1, 655, 143, 881, 369, 1023, 512],
        [512, 553, 1, 42, 982, 1023, 471, 512],
    ]),
];

#[derive(Clone, Copy, Debug)]
enum Packing {
    Nv12,
    P010,
    Yuv420,
    Yuv444,
    Yuyv,
}

const EIGHT_BITS: [Packing; 4] = [Packing::Nv12, Packing::Yuv420, Packing::Yuv444, Packing::Yuyv];

/// Lays out a frame whose channel `c` at a pixel is `value(c, x, y)`. Each plane has its own pitch and is `gap` from
/// the last.
fn frame<T: Showable>(
    packing: Packing,
    standard: YCbCr,
    size: [usize; 2],
    gap: usize,
    mut value: impl FnMut(usize, usize, usize) -> T,
) -> (Vec<T>, ArrayLayout) {
    let [width, height] = size;
    let pairs = size[0].div_ceil(2);
    let mut samples = Vec::new();
    let mut plane = |rows: usize, row: &mut dyn FnMut(usize) -> Vec<T>| {
        samples.resize(samples.len() + gap, T::zeroed());
        let offset = samples.len();
        let pitch = row(0).len() + gap * (1 + samples.len() % 3);
        for y in 0..rows {
            samples.resize(offset + y * pitch, T::zeroed());
            samples.extend(row(y));
        }
        Plane { offset, pitch }
    };
    let layout = if let Packing::Yuyv = packing {
        let mut row = |y| {
            (0..4 * pairs).map(|at| value([0, 1, 0, 2][at % 4], at / 4 * 2 + usize::from(at % 4 == 2), y)).collect()
        };
        ArrayLayout::yuyv(size, plane(height, &mut row), standard)
    } else if let Packing::Yuv444 = packing {
        let planes = [0, 1, 2].map(|c| plane(height, &mut |y| (0..width).map(|x| value(c, x, y)).collect()));
        ArrayLayout::yuv444(size, planes, standard)
    } else {
        let luma = plane(height, &mut |y| (0..width).map(|x| value(0, x, y)).collect());
        let mut chroma = |channels: &[usize]| {
            let count = channels.len();
            plane(height.div_ceil(2), &mut |y| {
                (0..pairs * count).map(|at| value(channels[at % count], at / count * 2, 2 * y)).collect()
            })
        };
        match packing {
            Packing::Nv12 => ArrayLayout::nv12(size, luma, chroma(&[1, 2]), standard),
            Packing::P010 => ArrayLayout::p010(size, luma, chroma(&[1, 2]), standard),
            _ => ArrayLayout::yuv420(size, [luma, chroma(&[1]), chroma(&[2])], standard),
        }
    };
    (samples, layout)
}

fn color_bars_come_out_as_their_colors(rig: &Rig<impl Backend>) {
    // 0 becomes 20 and 1 becomes 220, so that no error hides in the clamping.
    let style = Style::new().range(-0.1, 1.175);
    // The bars are two pixels wide, and move along by one in every other row.
    let bar = |x: usize, y: usize| (x / 2 + y / 2) % 8;
    for ((standard, bits, level, codes), (size, gap)) in
        CODES.into_iter().flat_map(|row| [(row, ([15, 5], 3)), (row, ([16, 4], 0))])
    {
        let code = |channel: usize, x, y| codes[channel][bar(x, y)];
        let packings = if bits == 10 { &[Packing::P010, Packing::Yuv444][..] } else { &EIGHT_BITS };
        let sides = (size[0] as u32, size[1] as u32);
        for &packing in packings {
            let colors = if bits == 10 {
                let (samples, layout) = frame(packing, standard, size, gap, |c, x, y| code(c, x, y) << 6);
                shown(&rig.device, &samples, layout, sides, Format::Rgba8, &style)
            } else {
                let (samples, layout) = frame(packing, standard, size, gap, |c, x, y| code(c, x, y) as u8);
                shown(&rig.device, &samples, layout, sides, Format::Rgba8, &style)
            };
            for (at, color) in colors.unwrap().into_iter().enumerate() {
                let expected = BARS[bar(at % size[0], at / size[0])].map(|on| 20 + 2 * level * on);
                // Rounding to eight bits moves a colour by up to 1.3 of these steps.
                let is_close =
                    expected.iter().zip(color).all(|(expected, got)| expected.abs_diff(got) <= u8::from(bits == 8));
                assert!(is_close && color[3] == 255, "{color:?} for {expected:?} at {at} in {packing:?}, {standard:?}");
            }
        }
    }
}

/// Each plane is an array of its own, at an offset that breaks or keeps the alignment of words.
fn planes_may_be_apart(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let rng = &mut fastrand::Rng::with_seed(15);
    let style = Style::new().auto_range();
    for (size @ [width, height], offset) in [([132, 6], 0), ([132, 6], 1), ([7, 3], 4)] {
        let len = offset + (width + 1) * height;
        let sides = (width as u32, height as u32);
        let all = Vec::from_iter((0..3 * len).map(|_| rng.u8(..)));
        let mut arrays = [0, 1, 2].map(|_| device.array::<u8>(len).unwrap());
        arrays.iter_mut().zip(all.chunks(len)).for_each(|(array, part)| array.view().copy_from_slice(part).unwrap());
        let [first, second, third] = &arrays.each_mut().map(|array| array.view());
        let pitch = width.next_multiple_of(2);
        let layouts = |apart: usize| {
            let planes @ [luma, chroma, _] = [0, 1, 2].map(|index| Plane { offset: offset + index * apart, pitch });
            [
                ArrayLayout::nv12(size, luma, chroma, YCbCr::Bt709),
                ArrayLayout::yuv420(size, planes, YCbCr::Bt709),
                ArrayLayout::yuv444(size, planes, YCbCr::Bt601Full),
                ArrayLayout::signed([width, height, 3], [1, pitch as isize, len as isize], offset).bgr(),
            ]
        };
        let mut picture = device.texture::<glium::Texture2d>(Format::Rgba8, sides).unwrap();
        for (index, (together, apart)) in layouts(len).into_iter().zip(layouts(0)).enumerate() {
            let expected = shown(device, &all, together, sides, Format::Rgba8, &style).unwrap();
            let mut mapped = picture.map(ReadWrite).unwrap();
            let target = &mut mapped.view();
            let outcomes = [
                show_planes(&[first, second, third], apart, target, &style),
                show_planes(&[first, second], apart, target, &style),
            ];
            let [right, wrong] = if index == 0 { [1, 0] } else { [0, 1] }.map(|at| outcomes[at].clone());
            assert_fails!(right.and(wrong), Error::InvalidArgument { .. }, "views are given");
            assert_eq!(target.to_vec::<[u8; 4]>().unwrap(), expected, "{apart:?}");
        }
        let short = ArrayLayout::nv12(size, Plane { offset, pitch }, Plane { offset: len, pitch }, YCbCr::Bt709);
        let mut mapped = picture.map(ReadWrite).unwrap();
        assert_fails!(show_planes(&[first, second], short, &mut mapped.view(), &style), Error::OutOfBounds { .. });
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn ffmpeg_gives_the_same_colors() {
    let rig = crate::rig::cpu();
    let rng = &mut fastrand::Rng::with_seed(16);
    let size = [64, 32];
    let standards = [
        (YCbCr::Bt601, "bt601:in_range=tv"),
        (YCbCr::Bt601Full, "bt601:in_range=pc"),
        (YCbCr::Bt709, "bt709:in_range=tv"),
        (YCbCr::Bt709Full, "bt709:in_range=pc"),
        (YCbCr::Bt2020, "bt2020:in_range=tv"),
        (YCbCr::Bt2020Full, "bt2020:in_range=pc"),
    ];
    for ((standard, matrix), (packing, name)) in standards
        .into_iter()
        .flat_map(|it| EIGHT_BITS.into_iter().zip(["nv12", "yuv420p", "yuv444p", "yuyv422"]).map(move |of| (it, of)))
    {
        let (samples, layout) = frame(packing, standard, size, 0, |_, _, _| rng.u8(32..=224));
        let input = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&input, &samples).unwrap();
        let filter = format!("scale=in_color_matrix={matrix}:flags=neighbor+accurate_rnd+full_chroma_int");
        let mut ffmpeg = std::process::Command::new("ffmpeg");
        ffmpeg.args(["-f", "rawvideo", "-pix_fmt", name, "-s", "64x32", "-i"]).arg(input.path());
        let theirs = ffmpeg.args(["-vf", &filter, "-f", "rawvideo", "-pix_fmt", "rgba", "-"]).output().unwrap().stdout;
        let ours = shown(&rig.device, &samples, layout, (64, 32), Format::Rgba8, &Style::new()).unwrap();
        let gap = ours.as_flattened().iter().zip(&theirs).map(|(ours, theirs)| ours.abs_diff(*theirs)).max();
        assert!(theirs.len() == 4 * ours.len() && gap <= Some(1), "{gap:?} for {name} in {standard:?}");
    }
}

mod every_format_agrees_with_the_cpu {
    on_gpu!(every_format_agrees_with_the_cpu: direct, cuda_storage, staged, direct_compatibility, staged_compatibility);

    #[test]
    #[ignore = "compiles each kernel for the CPU, which takes minutes without optimisation"]
    fn cpu() {
        super::every_format_agrees_with_the_cpu(&crate::rig::cpu());
    }
}

fn every_format_agrees_with_the_cpu(rig: &Rig<impl Backend>) {
    let rng = &mut fastrand::Rng::with_seed(14);
    for (index, (size, gap)) in
        [([1, 1], 0), ([2, 3], 1), ([131, 19], 5), ([516, 9], 0), ([520, 10], 16)].into_iter().enumerate()
    {
        let standard = CODES[index].0;
        let plain = Style::new().flip_vertically(index % 2 == 0);
        for (style, format) in [
            (plain.clone(), Format::Rgba8),
            (plain.clone().auto_range(), Format::Rgba8),
            (plain.auto_range(), Format::Rgba16),
        ] {
            for packing in EIGHT_BITS {
                let (samples, layout) = frame(packing, standard, size, gap, |_, _, _| rng.u8(..));
                compare_with_cpu(rig, &samples, layout, size, &style, format);
            }
            for packing in [Packing::P010, Packing::Yuv444] {
                let (samples, layout) = frame(packing, standard, size, gap, |_, _, _| rng.u16(..) << 6);
                compare_with_cpu(rig, &samples, layout, size, &style, format);
            }
        }
    }
}

fn frames_that_do_not_fit_are_refused(rig: &Rig<impl Backend>) {
    let attempt = |layout| shown(&rig.device, &[0u8; 16], layout, (3, 3), Format::Rgba8, &Style::new());
    let (luma, standard) = (Plane { offset: 0, pitch: 3 }, YCbCr::Bt709);
    let nv12 = |offset, pitch| attempt(ArrayLayout::nv12([3, 3], luma, Plane { offset, pitch }, standard));
    nv12(8, 4).unwrap();
    assert_fails!(nv12(9, 4), Error::OutOfBounds { .. }, "0..17", "0..16");
    assert_fails!(nv12(9, 3), Error::InvalidLayout { .. }, "pitch of 3", "needs 4");
    assert_fails!(nv12(usize::MAX, 4), Error::InvalidLayout { .. });
    assert_fails!(
        attempt(ArrayLayout::yuyv([3, 3], Plane { pitch: 6, ..luma }, standard)),
        Error::InvalidLayout { .. },
        "needs 8"
    );
    assert_fails!(attempt(ArrayLayout::p010([3, 3], luma, luma, standard)), Error::TypeMismatch { .. }, "P010", "`u8`");
}
