//! Checks that `show`'s kernels draw the same picture as the CPU backend's native code, for every sample type and layout.

use cugl::half::{bf16, f16};
use cugl::show::{ColorMap, Showable};
use cugl::{ArrayLayout, Backend, Cpu, Format, Style};
use fastrand::Rng;

use super::{shown, shown_by};
use crate::rig::Rig;

/// Each sample type takes about a hundred maps, so the types are spread over tests that stay well within the time limit.
macro_rules! on_each_transport {
    ($($test:ident),+) => {$(
        mod $test {
            on_gpu!($test: direct, cuda_storage, staged, direct_compatibility, staged_compatibility);

            #[test]
            #[ignore = "compiles each kernel for the CPU, which takes minutes without optimisation"]
            fn cpu() {
                super::$test(&crate::rig::cpu());
            }
        }
    )+};
}

on_each_transport!(narrow_integers_agree_with_the_cpu, wide_integers_agree_with_the_cpu, floats_agree_with_the_cpu);

fn narrow_integers_agree_with_the_cpu(rig: &Rig<impl Backend>) {
    compare_every_layout(rig, (20.0, 201.0), |rng| rng.u8(..));
    compare_every_layout(rig, (-100.0, 90.0), |rng| rng.i8(..));
    compare_every_layout(rig, (100.0, 60000.0), |rng| rng.u16(..));
    compare_every_layout(rig, (-3e4, 2e4), |rng| rng.i16(..));
}

fn wide_integers_agree_with_the_cpu(rig: &Rig<impl Backend>) {
    compare_every_layout(rig, (1e8, 4e9), |rng| rng.u32(..));
    compare_every_layout(rig, (2e9, -1e9), |rng| rng.i32(..));
    compare_every_layout(rig, (1e18, 1.7e19), |rng| rng.u64(..));
    compare_every_layout(rig, (-4e18, 9e18), |rng| rng.i64(..));
}

fn floats_agree_with_the_cpu(rig: &Rig<impl Backend>) {
    let float =
        |rng: &mut Rng| *[f32::NAN, f32::INFINITY, -0.0].get(rng.usize(..60)).unwrap_or(&(rng.f32() * 3.0 - 1.0));
    compare_every_layout(rig, (-0.5, 1.7), |rng| f16::from_f32(float(rng)));
    compare_every_layout(rig, (-0.5, 1.7), |rng| bf16::from_f32(float(rng)));
    compare_every_layout(rig, (1.3, -0.7), float);
    compare_every_layout(rig, (-0.9, 1.9), |rng| f64::from(float(rng)) * 1.0000001);
}

fn compare_every_layout<T: Showable>(rig: &Rig<impl Backend>, range: (f32, f32), sample: impl Fn(&mut Rng) -> T) {
    let rng = &mut Rng::with_seed(8);
    // A block of threads is up to 512 pixels across and 8 down.
    for (channels, size) in (1..=4).flat_map(|channels| [[131, 19], [516, 9]].map(|size| (channels, size))) {
        let [width, height] = size;
        let extent = [width, height, channels];
        let row = (width * channels) as isize;
        let layouts = [
            ArrayLayout::interleaved(width, height, channels),
            ArrayLayout::planar(width, height, channels),
            ArrayLayout::strided(extent, [5, 5 * width + 3, 1]),
            ArrayLayout::signed(extent, [-(channels as isize), -row, 1], (width * height - 1) * channels),
        ];
        for layout in layouts {
            let layout = if rng.bool() { layout.bgr() } else { layout };
            let samples: Vec<T> = (0..layout.required_len().unwrap()).map(|_| sample(rng)).collect();
            let style = Style::new().range(range.0, range.1).color_map(ColorMap::turbo()).flip_vertically(rng.bool());
            let compare = |size, style: &Style, format| compare_with_cpu(rig, &samples, layout, size, style, format);
            compare(size, &style, Format::Rgba8);
            compare(size, &style.clone().auto_range(), Format::Rgba8);
            match rng.usize(..12) {
                0 => compare(size, &style.auto_range(), Format::Rgba16),
                1 => compare(size, &Style::new().logarithmic(true), Format::Rgba8),
                2 => compare(size, &style, Format::Rgba16),
                3 => compare(size, &style, Format::Rgba16F),
                4 => compare(size, &style, Format::Rgba32F),
                5 | 6 => compare([rng.usize(1..300), rng.usize(1..40)], &style, Format::Rgba8),
                _ => {}
            }
        }
    }
}

/// Asserts that the picture matches the CPU backend's. An 8-bit image must match exactly, unless the scale is
/// logarithmic.
pub(super) fn compare_with_cpu<T: Showable>(
    rig: &Rig<impl Backend>,
    samples: &[T],
    layout: ArrayLayout,
    [width, height]: [usize; 2],
    style: &Style,
    format: Format,
) {
    let cpu = Cpu::new(&rig.gl).unwrap();
    let size = (width as u32, height as u32);
    let on_cpu = shown(&cpu, samples, layout, size, Format::Rgba8, style).unwrap();
    let ours = shown_by(&rig.device, rig.device.cuda().is_none(), samples, layout, size, format, style).unwrap();
    let gap = ours.as_flattened().iter().zip(on_cpu.as_flattened()).map(|(a, b)| a.abs_diff(*b)).max();
    let allowed = u8::from(format != Format::Rgba8 || *style == style.clone().logarithmic(true));
    assert!(
        gap.is_some_and(|gap| gap <= allowed),
        "{gap:?} for {layout:?} of {} in {format}",
        std::any::type_name::<T>()
    );
}
