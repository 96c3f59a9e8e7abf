//! Times whole frames of four examples, with guards in their kernels and with none.

#![allow(dead_code, reason = "the examples' `main` functions are not called")]

#[path = "../examples/fluid/main.rs"]
mod fluid;
#[path = "../examples/isosurface/main.rs"]
mod isosurface;
#[path = "../examples/nbody/main.rs"]
mod nbody;
#[path = "../examples/postprocess/main.rs"]
mod postprocess;
#[path = "common/results.rs"]
mod results;
#[path = "common/turns.rs"]
mod turns;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use common::{Gl, Scene};
use cugl::{Auto, Headless};
use glium::backend::Facade;
use glium::texture::{RawImage2d, Texture2d};
use results::{Output, Results, Target};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    output: Output,
}

/// Returns the seconds per frame at 1080p of a scene that `unguard` has changed, and of the scene as it is.
fn time<S: Scene>(gl: &Gl, device: &Auto, unguard: impl FnOnce(&mut S)) -> Result<[f64; 2]> {
    const FRAMES: u32 = 10;
    let (mut plain, mut guarded) = (S::new(gl, device)?, S::new(gl, device)?);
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
    let times =
        turns::alternate(21, [&mut || frames(&mut plain, &canvases[0]), &mut || frames(&mut guarded, &canvases[1])])?;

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
    let mut ratios = Vec::new();
    macro_rules! compare {
        ($scene:ty, $kernels:ty, $($field:ident).+) => {
            // SAFETY: the examples' kernels stay within their views, as their tests show with guards.
            let unguarded = unsafe { <$kernels>::load_unguarded(device) }?;
            let times = time(gl, device, |scene: &mut $scene| scene.$($field).+ = unguarded)?;
            results.speedup(&format!("guarded_{}_frame", <$scene>::NAME), times, Target::None);
            ratios.push((<$scene>::NAME.into(), times[0] / times[1]));
        };
    }
    compare!(nbody::Nbody, nbody::gravity::Kernels, kernels);
    compare!(postprocess::Postprocess, postprocess::lens::Kernels, kernels);
    compare!(fluid::Fluid, fluid::water::Kernels, water.kernels);
    compare!(isosurface::Isosurface, isosurface::Kernels, kernels);
    results.worst("guarded_frames", &ratios, Target::AtLeast(0.97));
    results.print(&arguments.output)
}
