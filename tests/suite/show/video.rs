//! Video frames: against the code values that colour bars have in each standard, and against the CPU twin.

use cugl::show::Showable;
use cugl::{ArrayLayout, Backend, Error, Format, Plane, Style, YCbCr};

use super::{compare_with_twin, shown};
use crate::rig::Rig;

on_every_backend!(color_bars_come_out_as_their_colors, frames_that_do_not_fit_are_refused);

/// Which of red, green and blue are on in white, yellow, cyan, green, magenta, red, blue and black.
const BARS: [[u8; 3]; 8] = [[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]];

/// The standard, the bits, the bars' level in percent, and their Y, Cb and Cr.
#[rustfmt::skip]
const CODES: [(YCbCr, u32, u8, [[u16; 8]; 3]); 8] = [
    (YCbCr::Bt601, 8, 75, [[180, 162, 131, 112, 84, 65, 35, 16], [128, 44, 156, 72, 184, 100, 212, 128], [128, 142, 44, 58, 198, 212, 114, 128]]),
    (YCbCr::Bt709, 8, 75, [[180, 168, 145, 133, 63, 51, 28, 16], [128, 44, 147, 63, 193, 109, 212, 128], [128, 136, 44, 52, 204, 212, 120, 128]]),
    (YCbCr::Bt709, 10, 75, [[721, 674, 581, 534, 251, 204, 111, 64], [512, 176, 589, 253, 771, 435, 848, 512], [512, 543, 176, 207, 817, 848, 481, 512]]),
    (YCbCr::Bt2020, 10, 100, [[940, 888, 710, 658, 346, 294, 116, 64], [512, 64, 637, 189, 835, 387, 960, 512], [512, 548, 64, 100, 924, 960, 476, 512]]),
    (YCbCr::Bt601Full, 8, 100, [[255, 226, 179, 150, 105, 76, 29, 0], [128, 1, 171, 44, 212, 85, 255, 128], [128, 149, 1, 21, 235, 255, 107, 128]]),
    (YCbCr::Bt709Full, 8, 100, [[255, 237, 201, 182, 73, 54, 18, 0], [128, 1, 157, 30, 226, 99, 255, 128], [128, 140, 1, 12, 244, 255, 116, 128]]),
    (YCbCr::Bt2020Full, 8, 100, [[255, 240, 188, 173, 82, 67, 15, 0], [128, 1, 164, 36, 220, 92, 255, 128], [128, 138, 1, 11, 245, 255, 118, 128]]),
    (YCbCr::Bt2020Full, 10, 100, [[1023, 962, 754, 694, 329, 269, 61, 0], [512, 1, 655, 143, 881, 369, 1023, 512], [512, 553, 1, 42, 982, 1023, 471, 512]]),
];

#[derive(Clone, Copy, Debug)]
enum Packing {
    Nv12,
    P010,
    Yuv420,
    Yuyv,
}

/// Lays out a frame whose channel `c` at a pixel is `value(c, x, y)`. Each plane has its own pitch and is `gap` from the last.
fn frame<T: Showable>(
    packing: Packing,
    standard: YCbCr,
    size: [usize; 2],
    gap: usize,
    mut value: impl FnMut(usize, usize, usize) -> T,
) -> (Vec<T>, ArrayLayout) {
    let ([width, height], pairs, mut samples) = (size, size[0].div_ceil(2), Vec::new());
    let mut plane = |rows: usize, row: &mut dyn FnMut(usize) -> Vec<T>| {
        samples.resize(samples.len() + gap, T::zeroed());
        let (offset, pitch) = (samples.len(), row(0).len() + gap * (1 + samples.len() % 3));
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
        let (packings, sides) = (
            if bits == 10 { &[Packing::P010][..] } else { &[Packing::Nv12, Packing::Yuv420, Packing::Yuyv] },
            (size[0] as u32, size[1] as u32),
        );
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
        let (standard, plain) = (CODES[index].0, Style::new().flip_vertically(index % 2 == 0));
        for (style, format) in [
            (plain.clone(), Format::Rgba8),
            (plain.clone().auto_range(), Format::Rgba8),
            (plain.auto_range(), Format::Rgba16),
        ] {
            for packing in [Packing::Nv12, Packing::Yuv420, Packing::Yuyv] {
                let (samples, layout) = frame(packing, standard, size, gap, |_, _, _| rng.u8(..));
                compare_with_twin(rig, &samples, layout, size, &style, format);
            }
            let (samples, layout) = frame(Packing::P010, standard, size, gap, |_, _, _| rng.u16(..) << 6);
            compare_with_twin(rig, &samples, layout, size, &style, format);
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
