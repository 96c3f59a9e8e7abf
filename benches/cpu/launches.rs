//! Runs each benchmark case as a kernel launch on the CPU backend.

use anyhow::{Result, bail};
use cugl::half::f16;
use cugl::{Backend, Cpu, DeviceArray, Format, ImageView, Launch, ReadWrite, Shared, view::Texel};
use glium::Texture2d;

use crate::loops::{BODIES, Case, MIST, SIDE};
use crate::timed;

cugl::kernels! {
    struct Plain {
        fn saxpy(y: *mut f32, x: *const f32, n: i32);
        fn julia(y: *mut f32, x: *const f32, n: i32);
        fn stencil(y: *mut f32, x: *const f32, n: i32);
        fn nbody(y: *mut f32, x: *const f32, n: i32);
        fn reduce(y: *mut f32, x: *const f32, n: i32);
    }

    struct Demo {
        fn swirl(points: &mut [[f32; 4]], tangent: f32, sine: f32, reach: f32);
    }

    struct Nbody {
        fn attract(before: &[[f32; 4]], after: &mut [[f32; 4]], velocities: &mut [[f32; 4]], softening: f32, dt: f32);
    }

    struct Egui {
        fn add_sample(means: &mut [[f32; 3]], size: [u32; 2], samples: u32, jitter: [f32; 2], pixel: f32, c: [f32; 2]);
    }

    struct Simulation {
        fn react(before: &Texture<[f32; 2]>, after: &mut Surface<[f32; 2]>, phase: f32);
    }

    struct Postprocess {
        fn disc_means(sharp: &Texture<[f32; 4]>, blurred: &mut Surface<[f16; 4]>, blur: f32);
    }

    struct Composite {
        fn march(depths: &Texture<f32>, mist: &mut Surface<[f32; 4]>, view: [f32; 7]);
    }
}

/// The cases whose kernels read and write images.
pub const ON_IMAGES: [&str; 3] = ["react", "disc_means", "march"];

pub struct Launches<'a> {
    cpu: &'a Cpu,
    input: &'a [f32],
    x: DeviceArray<f32, Cpu>,
    y: DeviceArray<f32, Cpu>,
    plain: Plain,
    examples: (Demo, Nbody, Egui, Simulation, Postprocess, Composite),
}

impl<'a> Launches<'a> {
    pub fn new(cpu: &'a Cpu, input: &'a [f32]) -> Result<Self> {
        let (mut x, y) = (cpu.array(input.len())?, cpu.array(input.len())?);
        x.view().copy_from_slice(input)?;
        let examples = (
            Demo::load(cpu, include_str!("../../examples/demo/kernels/portable/demo.ptx"))?,
            Nbody::load(cpu, include_str!("../../examples/kernels/portable/nbody.ptx"))?,
            Egui::load(cpu, include_str!("../../examples/egui_viewer/kernels/portable/egui_viewer.ptx"))?,
            Simulation::load(cpu, include_str!("../../examples/kernels/portable/simulation.ptx"))?,
            Postprocess::load(cpu, include_str!("../../examples/kernels/portable/postprocess.ptx"))?,
            Composite::load(cpu, include_str!("../../examples/kernels/portable/composite.ptx"))?,
        );
        Ok(Self { cpu, input, x, y, plain: Plain::load(cpu, dev_kernels::BENCHMARK)?, examples })
    }

    pub fn output(&mut self, case: &Case) -> Result<Vec<f32>> {
        Ok(self.y.view().slice(..case.len)?.to_vec()?)
    }

    /// Returns a closure that makes `count` small launches, and returns the time per launch.
    pub fn small(mut self, count: usize) -> impl FnMut() -> Result<f64> {
        move || {
            let (x, mut y) = (self.x.view(), self.y.view());
            // SAFETY: the kernel stays within the length.
            timed(|| Ok((0..count).try_for_each(|_| unsafe { self.plain.saxpy(1024, &mut y, &x, 1024) })?))
                .map(|all| all / count as f64)
        }
    }

    /// Resets the output to a copy of the input, launches the case's kernel, and returns its time in seconds.
    pub fn run(&mut self, case: &Case) -> Result<f64> {
        let x = self.x.view();
        let mut y = self.y.view().slice(..case.len)?;
        let plain = &self.plain;
        y.copy_from_slice(&self.input[..case.len])?;
        let n = case.len as i32;
        let (demo, nbody, egui, simulation, postprocess, composite) = &self.examples;
        let size = [SIDE as u32; 2];
        // SAFETY: the input is long enough for every case, each has the output that it writes, and blocks have 256
        // threads.
        unsafe {
            match case.name {
                "saxpy" => timed(|| Ok(plain.saxpy(case.len, &mut y, &x, n)?)),
                "julia" => timed(|| Ok(plain.julia(case.len, &mut y, &x, n)?)),
                "stencil" => timed(|| Ok(plain.stencil(case.len, &mut y, &x, n)?)),
                "nbody" => timed(|| Ok(plain.nbody(case.len, &mut y, &x, n)?)),
                "reduce" => timed(|| Ok(plain.reduce(256 * case.len, &mut y, &x, 256 * n)?)),
                "swirl" => timed(|| Ok(demo.swirl(case.len / 4, &mut y.reinterpret()?, 0.01, 0.02, 1.3)?)),
                "attract" => {
                    let before = x.reinterpret()?.slice(..BODIES)?;
                    let (mut after, mut velocities) = y.reinterpret()?.split_at(BODIES)?;
                    timed(|| {
                        Ok(nbody.attract(
                            Launch::from(BODIES).block([256]),
                            &before,
                            &mut after,
                            &mut velocities,
                            0.15,
                            1e-3,
                        )?)
                    })
                }
                "add_sample" => timed(|| {
                    Ok(egui.add_sample(size, &mut y.reinterpret()?, size, 1, [0.5; 2], 0.006, [-0.12, 0.75])?)
                }),
                "react" => {
                    on_images::<[f32; 2], [f32; 2]>(self.cpu, [Format::Rg32F; 2], SIDE, self.input, y, |from, to| {
                        simulation.react(to.size(), from, to, 0.5)
                    })
                }
                "disc_means" => on_images::<[f32; 4], [f16; 4]>(
                    self.cpu,
                    [Format::Rgba32F, Format::Rgba16F],
                    SIDE,
                    self.input,
                    y,
                    |from, to| postprocess.disc_means(to.size(), from, to, 4.0),
                ),
                "march" => on_images::<f32, [f32; 4]>(
                    self.cpu,
                    [Format::R32F, Format::Rgba32F],
                    MIST,
                    &[1.0; MIST * MIST],
                    y,
                    |from, to| composite.march(to.size(), from, to, [4.0, 1.0, 10.0, 2.4, 1.2, 0.06, 0.5]),
                ),
                name => bail!("{name} has no launch"),
            }
        }
    }
}

type Image<'m> = ImageView<'m, ReadWrite, Cpu>;

/// Times a launch from one square image to another, and leaves its channels in `output`.
fn on_images<From: Texel, To: Texel>(
    cpu: &Cpu,
    formats: [Format; 2],
    side: usize,
    input: &[f32],
    mut output: cugl::View<f32, ReadWrite, Cpu>,
    launch: impl FnOnce(&Image, &mut Image) -> cugl::Result<()>,
) -> Result<f64> {
    let [from, to] = formats.map(|format| cpu.texture::<Texture2d>(format, (side as u32, side as u32)));
    let (mut from, mut to): (Shared<_, Cpu>, Shared<_, Cpu>) = (from?, to?);
    let mut mapped = cpu.map((from.with(ReadWrite), to.with(ReadWrite)))?;
    let (mut from, mut to) = mapped.view();
    from.copy_from_slice(&bytemuck::cast_slice::<_, From>(input)[..side * side])?;
    let seconds = timed(|| Ok(launch(&from, &mut to)?))?;
    let texels = to.as_slice::<To>()?;
    match formats[1] {
        Format::Rgba16F => output.fill_with(|index| bytemuck::cast_slice::<_, f16>(texels)[index].to_f32()),
        _ => output.copy_from_slice(bytemuck::cast_slice(texels)),
    }?;
    Ok(seconds)
}
