//! Compares the kernels of workloads.cu with the same kernels on PoCL and on Intel's OpenCL runtime, on one core each.

use std::path::Path;

use anyhow::{Result, ensure};
use bytemuck::pod_collect_to_vec;
use cpu_time::ThreadTime;
use cugl::{Cpu, Headless};

use crate::peer::Peer;
use crate::results::{Results, Target};
use crate::turns::alternate;
use crate::workloads::{self, Workloads};
use crate::{ROUNDS, geometric_mean};

/// Each turn of a side is the quickest of this many launches. The first of them refills the caches that the other sides
/// have used.
const LAUNCHES: usize = 3;

fn quickest(mut launch: impl FnMut() -> Result<f64>) -> Result<f64> {
    (0..LAUNCHES).try_fold(f64::INFINITY, |least, _| Ok(least.min(launch()?)))
}

/// Times a launch that runs on the calling thread. Like the peers' times, this leaves out what other programs take.
fn processor_time(launch: &mut dyn FnMut() -> cugl::Result<()>) -> Result<f64> {
    let start = ThreadTime::now();
    launch()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Whether two runtimes' outputs of a kernel agree, allowing for how each rounds and filters.
fn agree(name: &str, ours: &[u8], theirs: &[u8]) -> bool {
    let [our_floats, their_floats] = [ours, theirs].map(pod_collect_to_vec::<u8, f32>);
    let largest = our_floats.iter().fold(0f32, |largest, value| largest.max(value.abs()));
    let tolerance = largest * if name == "volume" { 1e-3 } else { 1e-4 };
    ours.len() == theirs.len()
        && match name {
            "histogram" => ours == theirs,
            // CUDA filters with weights of 8 bits, and the kernel truncates where OpenCL rounds.
            "zoom" => ours.iter().zip(theirs).all(|(ours, theirs)| ours.abs_diff(*theirs) <= 2),
            _ => our_floats.iter().zip(&their_floats).all(|(ours, theirs)| (ours - theirs).abs() <= tolerance),
        }
}

pub fn measure([pocl, intel]: [&Path; 2], results: &mut Results) -> Result<()> {
    let cpu = Cpu::new(&Headless::new()?)?;
    let kernels = workloads::load(&cpu, false)?;
    let mut workloads = Workloads::new(&cpu, 1024)?;
    let mut pocl = Peer::opencl("PoCL", pocl, "Portable")?;
    let mut intel = Peer::opencl("Intel's runtime", intel, "Intel")?;
    let mut ratios = Vec::new();
    for name in workloads::NAMES {
        let mut output = Vec::new();
        let mut by_cugl = || {
            let (seconds, bytes) = workloads.run(&kernels, name, processor_time)?;
            output = bytes;
            seconds
        };
        // OpenCL C has no warps.
        if name == "warp_sums" {
            let [ours] = alternate(ROUNDS, [&mut || quickest(&mut by_cugl)])?;
            results.figure("cpu_warp_sums", ours * 1e3, Target::None, "ms".into());
            continue;
        }
        let [ours, by_pocl, by_intel] = alternate(
            ROUNDS,
            [&mut || quickest(&mut by_cugl), &mut || quickest(|| pocl.run(name)), &mut || quickest(|| intel.run(name))],
        )?;
        for peer in [&pocl, &intel] {
            ensure!(agree(name, &output, &peer.output()?), "the results of {name} differ from those of {}", peer.name);
        }
        let ratio = by_pocl.min(by_intel) / ours;
        let target = Target::AtLeast(if ["zoom", "volume"].contains(&name) { 2.0 } else { 0.25 });
        let [ours, by_pocl, by_intel] = [ours, by_pocl, by_intel].map(|seconds| seconds * 1e3);
        let detail = format!("{ours:.2} ms against PoCL's {by_pocl:.2} and Intel's {by_intel:.2}");
        results.figure(&format!("cpu_{name}_vs_opencl"), ratio, target, detail);
        ratios.push(ratio);
    }
    results.figure("cpu_vs_opencl", geometric_mean(&ratios), Target::AtLeast(1.0), "the geometric mean".into());
    Ok(())
}
