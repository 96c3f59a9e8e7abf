//! Times whole frames of the examples: with and without guards, with and without a profiler, and against a pipeline
//! that is written by hand.

#![allow(dead_code, reason = "the examples' `main` functions are not called")]

mod by_hand;
#[path = "../common/cub.rs"]
mod cub;
#[path = "../../examples/fluid/main.rs"]
mod fluid;
#[path = "../../examples/isosurface/main.rs"]
mod isosurface;
#[path = "../../examples/nbody/main.rs"]
mod nbody;
#[path = "../../examples/splats/tests/plain.rs"]
mod plain_splats;
#[path = "../../examples/postprocess/main.rs"]
mod postprocess;
#[path = "../common/results.rs"]
mod results;
#[path = "../../examples/splats/main.rs"]
mod splats;
#[path = "../common/turns.rs"]
mod turns;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use common::{Gl, Scene};
use cugl::{Auto, Headless, Profiler};
use glium::backend::Facade;
use glium::texture::{RawImage2d, Texture2d};
use results::{Output, Results, Target};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    output: Output,
    /// Run only the splats, on this scene.
    #[arg(long, value_name = "FILE.ply")]
    splats: Option<PathBuf>,
}

/// Returns the seconds per frame at 1080p of a scene that `unguard` has changed, of the scene as it is, and of the scene
/// with a profiler.
fn time<S: Scene>(gl: &Gl, device: &Auto, unguard: impl FnOnce(&mut S)) -> Result<[f64; 3]> {
    const FRAMES: u32 = 10;
    let (mut plain, mut guarded, mut profiled) = (S::new(gl, device)?, S::new(gl, device)?, S::new(gl, device)?);
    unguard(&mut plain);
    let canvases = [Texture2d::empty(gl, 1920, 1080)?, Texture2d::empty(gl, 1920, 1080)?];
    let frames = |scene: &mut S, canvas: &Texture2d| {
        let start = Instant::now();
        for _ in 0..FRAMES {
            scene.advance(1.0 / 60.0)?;
            scene.draw(&mut canvas.as_surface())?;
        }
        gl.finish();
        Ok(start.elapsed().as_secs_f64() / f64::from(FRAMES))
    };
    let mut with_profiler = || {
        let _profiler = Profiler::new(device);
        frames(&mut profiled, &canvases[1])
    };
    let times = turns::alternate(
        21,
        [&mut || frames(&mut plain, &canvases[0]), &mut || frames(&mut guarded, &canvases[1]), &mut with_profiler],
    )?;

    // The order of atomic operations makes the fluid chaotic, so only the pictures' total brightness is compared.
    let [plain, guarded] = canvases
        .map(|canvas| canvas.read::<RawImage2d<u8>>().data.chunks(4).map(|texel| f64::from(texel[1])).sum::<f64>());
    ensure!((guarded / plain - 1.0).abs() < 0.02, "the pictures of {} differ", S::NAME);
    Ok(times)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let gl = &Headless::new()?.get_context().clone();
    let device = &Auto::new(gl)?;
    let mut results = Results::new(&common::require_gpu(device)?.device().name, None, "");
    if arguments.splats.is_none() {
        guards_and_profilers(gl, device, &mut results)?;
    }
    by_hand::measure(gl, device, arguments.splats.as_deref(), &mut results)?;
    results.print(&arguments.output)
}

fn guards_and_profilers(gl: &Gl, device: &Auto, results: &mut Results) -> Result<()> {
    let (mut guarded_ratios, mut profiled_ratios) = (Vec::new(), Vec::new());
    macro_rules! compare {
        ($scene:ty, $kernels:ty, $($field:ident).+) => {
            // SAFETY: the examples' kernels stay within their views, as their tests show with guards.
            let unguarded = unsafe { <$kernels>::load_unguarded(device) }?;
            let [plain, guarded, profiled] = time(gl, device, |scene: &mut $scene| scene.$($field).+ = unguarded)?;
            results.speedup(&format!("guarded_{}_frame", <$scene>::NAME), [plain, guarded], Target::None);
            guarded_ratios.push((<$scene>::NAME.into(), plain / guarded));
            profiled_ratios.push((<$scene>::NAME.into(), guarded / profiled));
        };
    }
    compare!(nbody::Nbody, nbody::gravity::Kernels, kernels);
    compare!(postprocess::Postprocess, postprocess::lens::Kernels, kernels);
    compare!(fluid::Fluid, fluid::water::Kernels, water.kernels);
    compare!(isosurface::Isosurface, isosurface::Kernels, kernels);
    results.worst("guarded_frames", &guarded_ratios, Target::AtLeast(0.97));
    results.worst("profiled_frame", &profiled_ratios, Target::AtLeast(0.97));
    Ok(())
}
