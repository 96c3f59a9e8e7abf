//! Checks texture and surface instructions against a GPU's stored answers: textures with each format, shape, filter and
//! addressing mode, and surfaces with each boundary mode that does not trap.

use std::rc::Rc;

use cugl::half::f16;
use cugl::kernel::{Addressing, Filter, Sampling};
use cugl::resource::Kind;
use cugl::{Auto, Backend, Error, Format, ImageView, Launch, ReadOnly, ReadWrite};

use crate::HEADER;
use crate::answers::{Outcome, are_close, assert_matches_stored, check_or_store, single};
use crate::builds::{BOTH, Build};
use crate::raw_gl::Picture;
use crate::rig::{self, Rig};

const STORED: &[u8] = include_bytes!("answers/images.gz");
const THREADS: usize = 128;

const SHAPES: [(Kind, &str, [u32; 3]); 3] = [
    (Kind::Texture2d, "2d", [12, 5, 1]),
    (Kind::Texture2dArray, "a2d", [12, 5, 3]),
    (Kind::Texture3d, "3d", [12, 5, 4]),
];

fn one_block() -> Launch {
    Launch::grid([1], [THREADS as u32])
}

/// Builds a kernel in which each thread loads `x`, `y`, `z` and `w`, runs `code`, and stores `r`, `g`, `b` and `a`.
fn kernel(code: &str) -> String {
    format!(
        "{HEADER}.visible .entry run(.param .u64 image, .param .u64 words) {{
        .reg .b32 x, y, z, w, r, g, b, a, zero; .reg .b64 it, at; mov.b32 zero, 0;
        ld.param.u64 it, [image]; ld.param.u64 at, [words]; cvta.to.global.u64 at, at;
        mov.u32 x, %tid.x; mad.wide.u32 at, x, 16, at; ld.global.v4.b32 {{x, y, z, w}}, [at];
        mov.b32 r, w; not.b32 g, w; mul.lo.u32 b, w, 3; mul.lo.u32 a, w, 5;
        {code}; st.global.v4.b32 [at], {{r, g, b, a}}; ret; }}"
    )
}

/// Defines a function that launches a kernel with whichever texel type and shape fit the image, and returns its
/// results.
macro_rules! launcher {
    ($name:ident, $access:ty, $borrow:tt, $form:ident: $($texel:ty),+) => {
        fn $name(
            build: Build,
            device: &Auto,
            code: &str,
            mut image: ImageView<$access>,
            cases: &[[u32; 4]],
        ) -> Vec<u64> {
            let (mut words, image) = (device.array(THREADS).unwrap(), &mut image);
            words.view().copy_from_slice(cases).unwrap();
            let outcome = None$(.or_else(|| launcher!(@ $borrow $form $texel, build, device, code, image, words)))+;
            outcome.expect("one type fits").unwrap();
            words.view().to_vec().unwrap().as_flattened().iter().map(|&word| word.into()).collect()
        }
    };
    (@ [$($borrow:tt)+] $form:ident $texel:ty,
        $build:ident, $device:ident, $code:ident, $image:ident, $words:ident) => {{
        cugl::kernels! {
            struct Kernels {
                fn flat(image: $($borrow)+ $form<$texel>, words: *mut [u32; 4]) = "run";
                fn layered(image: $($borrow)+ $form<$texel, Layered>, words: *mut [u32; 4]) = "run";
                fn volume(image: $($borrow)+ $form<$texel, Volume>, words: *mut [u32; 4]) = "run";
            }
        }
        let kernels: Kernels = $build.load($device, &kernel($code)).unwrap();
        let words = &mut $words.view();
        let outcome = match $image.kind() {
            Kind::Texture2dArray => unsafe { kernels.layered(one_block(), $image, words) },
            Kind::Texture3d => unsafe { kernels.volume(one_block(), $image, words) },
            _ => unsafe { kernels.flat(one_block(), $image, words) },
        };
        Some(outcome).filter(|outcome| !matches!(outcome, Err(Error::TypeMismatch { .. })))
    }};
}

launcher!(sample, ReadOnly, [&], Texture: [f32; 4], [f32; 2], f32, [u32; 4], [u32; 2], u32, [i32; 4], [i32; 2], i32);
launcher!(access_surface, ReadWrite, [&mut], Surface: u8, [u8; 2], [u8; 4], [u16; 4], [u32; 4]);

fn with_picture<T>(
    rig: &Rig<Auto>,
    (kind, size): (Kind, [u32; 3]),
    format: Format,
    levels: u32,
    work: impl FnOnce(&mut cugl::Shared<cugl::RawImage>) -> T,
) -> T {
    let picture = Picture::new(&rig.raw, kind, format, size, levels);
    let rng = &mut fastrand::Rng::with_seed(21);
    for level in 0..levels {
        let channel = |_| match format.to_string() {
            name if name.ends_with("32F") => (2.0 * rng.f32() - 1.0).to_le_bytes().to_vec(),
            name if name.ends_with("16F") => f16::from_f32(2.0 * rng.f32() - 1.0).to_le_bytes().to_vec(),
            _ => vec![rng.u8(..)],
        };
        picture.write(&rig.raw, level, &Vec::from_iter((0..).flat_map(channel).take(picture.bytes_at(level))));
    }
    let outcome = work(&mut rig.device.share(picture.raw()).unwrap());
    picture.delete(&rig.raw);
    outcome
}

/// Random coordinates inside and outside the image, each with a mip level. Half of them lie on a grid of half texels.
fn places(geometry: &str, size: [u32; 3], is_normalized: bool) -> Vec<[u32; 4]> {
    let rng = &mut fastrand::Rng::with_seed(22);
    let mut place = |index: usize| {
        let mut all = size.map(|side| {
            let side = side as f32;
            let texels =
                side * (rng.f32() * if index % 4 < 2 { 1.0 } else { 5.0 } - if index % 4 < 2 { 0.0 } else { 2.0 });
            let texels = if index.is_multiple_of(2) { texels } else { (2.0 * texels).round() / 2.0 };
            if is_normalized { texels / side } else { texels }.to_bits()
        });
        all[2] = if geometry == "a2d" { rng.u32(..5) } else { all[2] };
        [
            all[0],
            all[1],
            all[2],
            (if index.is_multiple_of(2) { 4.0 * rng.f32() - 0.5 } else { (index % 7) as f32 / 2.0 }).to_bits(),
        ]
    };
    (0..THREADS).map(&mut place).collect()
}

fn coordinates(geometry: &str) -> &str {
    match geometry {
        "2d" => "[it, {x, y}]",
        "a2d" => "[it, {z, x, y, y}]",
        _ => "[it, {x, y, z, z}]",
    }
}

/// `error` is the absolute tolerance for `f32` results.
fn outcome(name: String, values: Vec<u64>, cases: Vec<[u32; 4]>, error: f64) -> Outcome {
    let judge = move |_, ours, theirs| error > 0.0 && are_close(single(ours), single(theirs), 0.0, error);
    let cases = Rc::new(cases);
    let case =
        move |at: usize| format!("channel {} at {:?}", at % 4, cases.get(at / 4).map(|case| case.map(f32::from_bits)));
    Outcome { name, values, judge: Box::new(judge), case: Box::new(case) }
}

/// The tolerance for linear filtering. A GPU's weights have eight fractional bits, and these texels differ by at most
/// 2.
const BLENDED: f64 = 4.0 / 256.0;
/// The tolerance for sRGB, which a GPU decodes with a short table.
const DECODED: f64 = 1.0 / 256.0;

fn textures(rig: &Rig<Auto>, all: &mut Vec<Outcome>) {
    let mut look_up =
        |shape: usize, format: Format, samplings: &[(Sampling, bool)], opcode: &str, rest: &str, error: f64| {
            let (kind, geometry, size) = SHAPES[shape];
            with_picture(rig, (kind, size), format, if rest.is_empty() { 1 } else { 4 }, |shared| {
                let mut mapped = shared.map(ReadOnly).unwrap();
                for (number, &(sampling, is_normalized)) in samplings.iter().enumerate() {
                    let code =
                        format!("{} {{r, g, b, a}}, {}{rest}", opcode.replace('G', geometry), coordinates(geometry));
                    let mut cases = places(geometry, size, is_normalized);
                    if opcode.ends_with("s32") {
                        cases.iter_mut().for_each(|case| {
                            (0..2 + shape / 2).for_each(|at| case[at] = f32::from_bits(case[at]) as i32 as u32)
                        });
                    }
                    let values = sample(Build::Unchecked, &rig.device, &code, mapped.view().sampled(sampling), &cases);
                    all.push(outcome(
                        format!("{code} of {format} with sampling {number} within {error}"),
                        values,
                        cases,
                        error,
                    ));
                }
            });
        };
    let plain = Sampling::new();
    for &format in Format::ALL {
        let name = format.to_string();
        let error = if format == Format::Srgb8Alpha8 { DECODED } else { 0.0 };
        let result = if name.ends_with("UI") {
            "u32"
        } else if name.ends_with('I') {
            "s32"
        } else {
            "f32"
        };
        look_up(
            0,
            format,
            &[(plain, false), (plain.addressing(Addressing::Border), false)],
            &format!("tex.G.v4.{result}.f32"),
            "",
            error,
        );
        if !name.ends_with(['F', 'I']) {
            look_up(0, format, &[(plain.raw(true), false)], "tex.G.v4.u32.f32", "", 0.0);
        }
    }
    let modes = [
        Addressing::Clamp,
        Addressing::Border,
        Addressing::Clamp,
        Addressing::Border,
        Addressing::Wrap,
        Addressing::Mirror,
    ];
    let each = |filter| {
        Vec::from_iter(
            modes
                .into_iter()
                .zip(0..)
                .map(|(mode, at)| (plain.filter(filter).addressing(mode).normalized(at > 1), at > 1)),
        )
    };
    for shape in 0..3 {
        look_up(shape, Format::Rgba32F, &each(Filter::Nearest), "tex.G.v4.f32.f32", "", 0.0);
        look_up(shape, Format::Rgba32F, &each(Filter::Nearest)[..2], "tex.G.v4.f32.s32", "", 0.0);
        for format in [Format::Rgba32F, Format::Rgba8, Format::Srgb8Alpha8, Format::Rg16F, Format::R16] {
            look_up(shape, format, &each(Filter::Linear), "tex.G.v4.f32.f32", "", BLENDED);
        }
        look_up(
            shape,
            Format::Rgba32F,
            &[(plain.mipmaps(Filter::Nearest), true)],
            "tex.level.G.v4.f32.f32",
            ", w",
            0.0,
        );
        let blended = [
            plain.mipmaps(Filter::Linear),
            plain.mipmaps(Filter::Linear).filter(Filter::Linear).addressing(Addressing::Wrap),
        ];
        look_up(shape, Format::Rgba32F, &blended.map(|it| (it, true)), "tex.level.G.v4.f32.f32", ", w", BLENDED);
    }
    for gradients in [", {0.01, zero}, {zero, 0.01}", ", {0.1666, zero}, {zero, 0.01}", ", {zero, 0.01}, {zero, 0.8}"] {
        look_up(0, Format::Rgba32F, &[(plain.mipmaps(Filter::Nearest), true)], "tex.grad.G.v4.f32.f32", gradients, 0.0);
    }
    for opcode in ["tld4.r.G.v4.f32.f32", "tld4.b.G.v4.f32.f32"] {
        look_up(0, Format::Rgba32F, &each(Filter::Nearest)[..2], opcode, "", 0.0);
    }
}

/// Safe on a GPU: every x is aligned, no boundary mode traps, and no two threads write the same texel.
fn surfaces(build: Build, rig: &Rig<Auto>, all: &mut Vec<Outcome>) {
    let formats = [(Format::R8, "b8", "{r}"), (Format::Rg8, "b16", "{r}"), (Format::Rgba8, "b32", "{r}")];
    let formats =
        formats.into_iter().chain([(Format::Rgba16, "v2.b32", "{r, g}"), (Format::Rgba32Ui, "v4.b32", "{r, g, b, a}")]);
    for ((format, of, values), (kind, geometry, size)) in formats.flat_map(|format| SHAPES.map(|shape| (format, shape)))
    {
        let rng = &mut fastrand::Rng::with_seed(23);
        let bytes = format.texel_bytes() as i32;
        let place = coordinates(geometry);
        let [width, height, depth] = size.map(|side| side as i32);
        let mut around = Vec::from_iter((0..(width + 4) * (height + 4) * depth).map(|at| {
            [
                (at % (width + 4) - 2) * bytes,
                at / (width + 4) % (height + 4) - 2,
                at / (width + 4) / (height + 4),
                rng.i32(..),
            ]
            .map(|it| it as u32)
        }));
        rng.shuffle(&mut around);
        around.truncate(THREADS);
        with_picture(rig, (kind, size), format, 1, |shared| {
            let mut mapped = shared.map(ReadWrite).unwrap();
            let mut run = |name: &str, code: String| {
                let values = access_surface(build, &rig.device, &code, mapped.view(), &around);
                all.push(outcome(format!("{code}{name} of {format}"), values, around.clone(), 0.0));
            };
            // A narrow load leaves the upper bits of the register undefined, so they are masked off.
            let kept = format!("and.b32 r, r, {}", u32::MAX >> (32 - 8 * bytes.min(4)));
            let load = |edge| format!("suld.b.{geometry}.{of}.{edge} {values}, {place}; {kept}");
            run("", load("zero"));
            run("", load("clamp"));
            run("", format!("sust.b.{geometry}.{of}.zero {place}, {values}"));
            run(" afterwards", load("clamp"));
        });
    }
}

fn outcomes(build: Build, rig: &Rig<Auto>) -> Vec<Outcome> {
    let mut all = Vec::new();
    textures(rig, &mut all);
    surfaces(build, rig, &mut all);
    all
}

#[test]
fn cpu() {
    assert_matches_stored(STORED, &outcomes(Build::Unchecked, &rig::cpu().auto()));
}

/// The sanitizer makes surface accesses itself.
#[test]
fn surfaces_give_the_same_in_both_builds() {
    let rig = rig::cpu().auto();
    let [checked, unchecked] = BOTH.map(|build| {
        let mut all = Vec::new();
        surfaces(build, &rig, &mut all);
        Vec::from_iter(all.into_iter().map(|outcome| (outcome.name, outcome.values)))
    });
    assert_eq!(checked, unchecked);
}

#[test]
#[ignore = "needs an NVIDIA GPU of compute capability 9.0 or more"]
fn gpu() {
    check_or_store("images.gz", STORED, &outcomes(Build::Unchecked, &rig::direct().auto()));
}
