//! Times `show` at 3840 × 2160 against a copy that moves as many bytes, with CUDA events.

use anyhow::{Result, ensure};
use cugl::half::{bf16, f16};
use cugl::show::{ColorMap, Showable, show_planes};
use cugl::{ArrayLayout, Backend, Cpu, Format, Plane, ReadOnly, ReadWrite, Style, YCbCr};
use glium::Texture2d;

use crate::algorithms::array as array_of;
use crate::by_hand;
use crate::results::{Results, Target};
use crate::rig::{MIB, Rig, UHD, gpu_time, random_word};
use crate::turns::alternate;

const WIDTH: usize = UHD.0 as usize;
const HEIGHT: usize = UHD.1 as usize;

/// A name, a function from a number of rows to their layout, and the number of samples for every two pixels.
type Case = (String, Box<dyn Fn(usize) -> ArrayLayout>, usize);

fn array(channels: usize, planar: bool) -> Case {
    let strides = if planar { [1, WIDTH, WIDTH * HEIGHT] } else { [channels, WIDTH * channels, 1] };
    let layout = move |rows| ArrayLayout::strided([WIDTH, rows, channels], strides);
    (format!("x{channels}{}", if planar { " planar" } else { "" }), Box::new(layout), 2 * channels)
}

fn usual() -> Vec<Case> {
    vec![array(1, false), array(3, false), array(4, false), array(3, true), array(4, true)]
}

fn reordered() -> Vec<Case> {
    let bgr = |channels| Box::new(move |rows| ArrayLayout::interleaved(WIDTH, rows, channels).bgr());
    let turned = |rows| ArrayLayout::signed([WIDTH, rows, 3], [-3, -3 * WIDTH as isize, 1], 3 * (WIDTH * HEIGHT - 1));
    vec![
        array(2, false),
        (" BGR".into(), bgr(3), 6),
        (" BGRA".into(), bgr(4), 8),
        ("x3 reversed".into(), Box::new(turned), 6),
    ]
}

fn video(name: &str) -> Case {
    let (luma, standard) = (Plane { offset: 0, pitch: WIDTH }, YCbCr::Bt709);
    let chroma = |quarters: usize, pitch| Plane { offset: WIDTH * HEIGHT * quarters / 4, pitch };
    let layout: Box<dyn Fn(usize) -> ArrayLayout> = match name {
        "NV12" => Box::new(move |rows| ArrayLayout::nv12([WIDTH, rows], luma, chroma(4, WIDTH), standard)),
        "P010" => Box::new(move |rows| ArrayLayout::p010([WIDTH, rows], luma, chroma(4, WIDTH), standard)),
        "4:4:4" => Box::new(move |rows| {
            ArrayLayout::yuv444([WIDTH, rows], [luma, chroma(4, WIDTH), chroma(8, WIDTH)], standard)
        }),
        "YUYV" => Box::new(move |rows| ArrayLayout::yuyv([WIDTH, rows], chroma(0, 2 * WIDTH), standard)),
        _ => Box::new(move |rows| {
            ArrayLayout::yuv420([WIDTH, rows], [luma, chroma(4, WIDTH / 2), chroma(5, WIDTH / 2)], standard)
        }),
    };
    (
        format!(" {name}"),
        layout,
        match name {
            "YUYV" => 4,
            "4:4:4" => 6,
            _ => 3,
        },
    )
}

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let style = &Style::new().color_map(ColorMap::viridis());
    let unit = |word| f32::from_bits(word) - 1.0;
    let mut first = ratios(rig, style, usual(), |word| word as u8)?;
    first.extend(ratios(rig, style, usual(), |word| f16::from_f32(unit(word)))?);
    first.extend(ratios(rig, style, usual(), unit)?);
    results.worst("show_vs_copy", &first, Target::AtLeast(0.8));

    let frames = ["NV12", "4:2:0", "4:4:4", "YUYV"].map(video);
    let mut rest = ratios(rig, style, reordered().into_iter().chain(frames), |word| word as u8)?;
    rest.extend(ratios(rig, style, reordered(), unit)?);
    rest.extend(ratios(rig, style, usual().into_iter().chain(["P010", "4:4:4"].map(video)), |word| word as u16)?);
    rest.extend(ratios(rig, style, usual(), |word| word as i16)?);
    rest.extend(ratios(rig, style, usual(), |word| word << 9)?);
    rest.extend(ratios(rig, style, usual(), |word| (word << 9) as i32)?);
    rest.extend(ratios(rig, style, usual(), |word| bf16::from_f32(unit(word)))?);
    rest.extend(ratios(rig, style, usual(), |word| f64::from(unit(word)))?);
    rest.extend(ratios(rig, style, usual(), |word| word as i8)?);
    rest.extend(ratios(rig, style, usual(), |word| u64::from(word) << 41)?);
    rest.extend(ratios(rig, style, usual(), |word| i64::from(word) << 41)?);
    rest.extend(separate_planes(rig, style)?);
    results.worst("show_any_layout_vs_copy", &rest, Target::AtLeast(0.6));

    // With only 64 levels, the first row has the same range as the whole picture. The CPU's check of that row needs
    // that.
    let found = style.clone().auto_range();
    let levels = |word| (word % 64) as f32;
    results.worst(
        "show_auto_range_vs_copy",
        &ratios(rig, &found, [array(1, false), array(3, false)], levels)?,
        Target::AtLeast(0.4),
    );
    Ok(())
}

/// As [`ratios`], for frames whose planes are arrays of their own. Each must look as it does from one array.
fn separate_planes(rig: &Rig, style: &Style) -> Result<Vec<(String, f64)>> {
    let stream = rig.cuda.stream();
    let size = [WIDTH, HEIGHT];
    let len = WIDTH * HEIGHT;
    let samples = Vec::from_iter((0..4 * len).map(|index| random_word(index) as u8));
    let mut all = array_of(&rig.cuda, &samples)?;
    let mut spare = rig.cuda.array::<u8>(4 * len)?;
    let mut arrays = samples.chunks(len).map(|plane| array_of(&rig.cuda, plane)).collect::<Result<Vec<_>>>()?;
    let views = Vec::from_iter(arrays.iter_mut().map(|array| array.view()));
    let mut picture = rig.cuda.texture::<Texture2d>(Format::Rgba8, UHD)?;
    let mut mapped = picture.map(ReadWrite)?;
    let mut target = mapped.view();
    let layouts = |apart: usize| {
        let planes @ [luma, chroma, _] = [0, 1, 2].map(|index| Plane { offset: index * apart, pitch: WIDTH });
        [ArrayLayout::nv12(size, luma, chroma, YCbCr::Bt709), ArrayLayout::yuv444(size, planes, YCbCr::Bt709)]
    };
    let measure = |(index, (name, samples)): (usize, (&str, usize))| {
        let (layout, bytes) = (layouts(0)[index], len * (samples + 8) / 4);
        let mut show = || match index {
            0 => Ok(show_planes(&[&views[0], &views[1]], layout, &mut target, style)?),
            _ => Ok(show_planes(&[&views[0], &views[1], &views[2]], layout, &mut target, style)?),
        };
        // SAFETY: both arrays have that many bytes.
        let mut copy = || unsafe { by_hand::copy(stream, spare.view().address(), all.view().address(), bytes) };
        let [copy, ours] =
            alternate(5, [&mut || gpu_time(stream, 20, &mut copy), &mut || gpu_time(stream, 20, &mut show)])?;
        let apart = target.to_vec::<[u8; 4]>()?;
        all.view().show(layouts(len)[index], &mut target, style)?;
        ensure!(apart == target.to_vec::<[u8; 4]>()?, "{name} looks different with its planes apart");
        Ok((format!("u8 {name} apart"), copy / ours))
    };
    [("NV12", 3), ("4:4:4", 6)].into_iter().enumerate().map(measure).collect()
}

/// For each case, the time of a copy that reads and writes as many bytes in all, over that of `show`.
fn ratios<T: Showable>(
    rig: &Rig,
    style: &Style,
    cases: impl IntoIterator<Item = Case>,
    sample: impl Fn(u32) -> T,
) -> Result<Vec<(String, f64)>> {
    let stream = rig.cuda.stream();
    let mut plain = rig.cuda.array::<u8>(320 * MIB)?;
    let from = plain.view().address();
    // SAFETY: here and below, the ranges are within `plain`, and a copy's are apart.
    unsafe { rig.randomise(stream, from, 160 * MIB) }?;
    // SAFETY: as above.
    let copy = |bytes| gpu_time(stream, 20, || unsafe { by_hand::copy(stream, from + 160 * MIB as u64, from, bytes) });

    let samples: Vec<T> = (0..WIDTH * HEIGHT * 4).map(|index| sample(random_word(index))).collect();
    let mut source = rig.cuda.buffer_from_slice(&samples)?;
    let mut picture = rig.cuda.texture::<Texture2d>(Format::Rgba8, UHD)?;
    let mut mapped = rig.cuda.map((source.with(ReadWrite), picture.with(ReadWrite)))?;
    let (source, mut target) = mapped.view();

    let cpu = Cpu::new(&rig.gl)?;
    let mut cpu_source = cpu.buffer_from_slice(&samples)?;
    let mut cpu_row = cpu.texture::<Texture2d>(Format::Rgba8, (UHD.0, 1))?;
    let mut cpu_mapped = cpu.map((cpu_source.with(ReadOnly), cpu_row.with(ReadWrite)))?;
    let (cpu_source, mut cpu_row) = cpu_mapped.view();

    let measure = |(name, layout, samples): Case| {
        let mut ours = || gpu_time(stream, 20, || Ok(source.show(layout(HEIGHT), &mut target, style)?));
        let [copy, ours] =
            alternate(5, [&mut || copy(WIDTH * HEIGHT * (samples * size_of::<T>() + 8) / 4), &mut ours])?;

        cpu_source.show(layout(1), &mut cpu_row, style)?;
        let mut pairs = target.to_vec::<[u8; 4]>()?.into_iter().zip(cpu_row.to_vec::<[u8; 4]>()?).enumerate();
        let difference = pairs.find(|(_, (ours, cpu_mapped))| ours != cpu_mapped);
        ensure!(difference.is_none(), "`show` differs from the CPU backend in {:?}: {difference:?}", layout(HEIGHT));
        Ok((format!("{}{name}", std::any::type_name::<T>().rsplit(':').next().unwrap_or_default()), copy / ours))
    };
    cases.into_iter().map(measure).collect()
}
