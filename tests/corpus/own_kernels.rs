//! Runs under the sanitizer those of this repository's kernels that nothing else runs on the CPU in a checked build,
//! because their examples need a GPU or NVRTC, or because only a benchmark launches them.

#[path = "../../benches/cpu/surfaces.rs"]
mod surfaces;
#[path = "../../benches/cpu/workloads.rs"]
mod workloads;

use cugl::{Backend, Cpu, Format, Launch, WriteDiscard};

use crate::builds::Build;
use crate::rig;
use workloads::Workloads;

cugl::kernels! {
    struct Ocean {
        safe fn spectrum(waves: &[[f32; 2]], slopes: &mut [[f32; 2]], side: u32, metres: f32, time: f32);
    }

    struct Square {
        safe fn square(values: *mut u32, len: u32);
    }

    struct Live {
        safe fn paint(picture: &mut Surface<[f32; 4]>, time: f32);
    }

    struct Benchmark {
        safe fn saxpy(y: *mut f32, x: *const f32, n: i32);
        safe fn julia(y: *mut f32, x: *const f32, n: i32);
        safe fn stencil(y: *mut f32, x: *const f32, n: i32);
        safe fn nbody(y: *mut f32, x: *const f32, n: i32);
        safe fn reduce(y: *mut f32, x: *const f32, n: i32);
    }
}

#[test]
fn the_examples_that_need_a_gpu_or_nvrtc() -> cugl::Result<()> {
    let device = rig::cpu().device;
    let ocean: Ocean = Build::Checked.load(&device, include_str!("../../examples/kernels/portable/ocean.ptx"))?;
    let mut waves = device.array(32 * 32)?;
    let mut slopes = device.array(32 * 32)?;
    waves.view().fill([1.0, 0.5])?;
    ocean.spectrum([32, 32], &waves.view(), &mut slopes.view(), 32, 100.0, 1.0)?;
    assert!(slopes.view().to_vec()?[1..].iter().all(|&slope| slope != [0.0; 2]));

    let square: Square = Build::Checked.load(&device, include_str!("../../examples/kernels/portable/square.ptx"))?;
    let mut values = device.array(1000)?;
    values.view().fill(3)?;
    square.square(1000, &mut values.view(), 1000)?;
    assert_eq!(values.view().to_vec()?, [9; 1000]);

    let live: Live = Build::Checked.load(&device, include_str!("../../examples/kernels/portable/live.ptx"))?;
    let mut picture = device.texture::<glium::Texture2d>(Format::Rgba32F, (40, 30))?;
    live.paint([40, 30], &mut picture.map(WriteDiscard)?.view(), 1.0)?;
    let texels = picture.map(cugl::ReadOnly)?.view().to_vec::<[f32; 4]>()?;
    assert!(texels.iter().all(|&texel| texel != [0.0; 4]));
    Ok(())
}

#[test]
fn the_benchmarks() -> cugl::Result<()> {
    let device = Cpu::without_gl()?;
    let kernels: Benchmark = Build::Checked.load(&device, dev_kernels::BENCHMARK)?;
    let mut input = device.array(4096)?;
    let mut output = device.array(4096)?;
    input.view().fill_with(|index| (index * index % 97) as f32)?;
    let launch = Launch::from(512).block([256]);
    for name in ["saxpy", "julia", "stencil", "nbody", "reduce"] {
        let kernel = match name {
            "saxpy" => Benchmark::saxpy,
            "julia" => Benchmark::julia,
            "stencil" => Benchmark::stencil,
            "nbody" => Benchmark::nbody,
            _ => Benchmark::reduce,
        };
        output.view().fill(-1.0)?;
        kernel(&kernels, launch, &mut output.view(), &input.view(), 512)?;
        assert_ne!(output.view().to_vec()?, [-1.0; 4096], "{name}");
    }
    Ok(())
}

#[test]
fn a_stencil_gives_the_same_on_a_surface_and_on_a_slice() -> cugl::Result<()> {
    let device = rig::cpu().device;
    let mut stencils = surfaces::Stencils::new(&device, 20, true)?;
    let mut outputs = Vec::new();
    for is_on_surface in [true, false] {
        let (outcome, output) = stencils.run(is_on_surface, |launch| launch())?;
        outcome?;
        outputs.push(output);
    }
    assert!(outputs[0] == outputs[1] && outputs[0].iter().any(|&value| value < 0.0));
    Ok(())
}

#[test]
fn the_workloads_give_the_same_in_both_builds() -> cugl::Result<()> {
    let device = rig::cpu().device;
    let mut memory = Workloads::new(&device, 128)?;
    let builds = [workloads::load(&device, true)?, workloads::load(&device, false)?];
    for name in workloads::NAMES {
        let mut outputs = Vec::new();
        for kernels in &builds {
            let (outcome, output) = memory.run(kernels, name, |launch| launch())?;
            outcome?;
            outputs.push(output);
        }
        assert!(outputs[0] == outputs[1] && outputs[0].iter().any(|&byte| byte != 0), "{name}");
    }
    Ok(())
}
