//! Benchmarks kernels and algorithms on the CPU backend, against two OpenCL runtimes, NVIDIA Warp's CPU device and
//! plain Rust loops. docs/performance.md explains the main figures.
//!
//! The sides of a ratio take turns within one run on the same numbers, and their results are compared.

mod algorithms;
mod launches;
mod loops;
mod opencl;
mod peer;
#[allow(dead_code)]
#[path = "../common/results.rs"]
mod results;
mod surfaces;
#[path = "../common/turns.rs"]
mod turns;
mod workloads;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use cugl::{Cpu, Headless};
use launches::Launches;
use loops::{CASES, Case};
use peer::Peer;
use rayon::ThreadPoolBuilder;
use results::{Results, Target};
use surfaces::Stencils;
use turns::alternate;
use workloads::Workloads;

const ROUNDS: usize = 9;

/// The cases whose ratios to Warp make up `cpu_vs_warp`. The other cases that Warp runs are from the examples.
const JUDGED: [&str; 4] = ["saxpy", "julia", "stencil", "nbody"];

#[derive(Parser)]
struct Arguments {
    /// A Python that has warp-lang. Without it, nothing is compared with Warp.
    #[arg(long)]
    warp: Option<PathBuf>,
    /// A Python that has pyopencl and PoCL. Without it, nothing is compared with OpenCL.
    #[arg(long, requires = "intel")]
    pocl: Option<PathBuf>,
    /// A Python that has pyopencl and Intel's runtime.
    #[arg(long, requires = "pocl")]
    intel: Option<PathBuf>,
    /// Fail if a target is missed.
    #[arg(long)]
    check: bool,
    /// Run only the kernels and algorithms whose names contain this, or one group: `opencl`, `surface`, `scaling`,
    /// `algorithms` or `sanitizer`.
    #[arg(default_value = "")]
    filter: String,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    ratios.iter().product::<f64>().powf(1.0 / ratios.len() as f64)
}

/// The input: pseudo-random numbers from 0 to 1. by_warp.py generates the same ones.
fn numbers() -> Vec<f32> {
    (0..4 << 20).map(|index: u32| (index.wrapping_mul(2_654_435_761) >> 8) as f32 / (1 << 24) as f32).collect()
}

/// Runs `work` in a thread pool of its own, so that the launches which it makes use `count` threads.
fn on_threads<T: Send>(count: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    ThreadPoolBuilder::new().num_threads(count).build()?.install(work)
}

fn main() -> Result<()> {
    let (arguments, input) = (Arguments::parse(), numbers());
    let mut results = Results::new("CPU", None, "");
    let mut warp = arguments.warp.as_deref().map(Peer::warp).transpose()?;
    let cases = || CASES.iter().filter(|case| case.name.contains(&arguments.filter));
    on_threads(1, || {
        // Images exist only as OpenGL textures, so the kernels that take them need a context.
        let needs_gl = cases().any(|case| launches::ON_IMAGES.contains(&case.name));
        let cpu = if needs_gl { Cpu::new(&Headless::new()?)? } else { Cpu::without_gl()? };
        one_core(&cpu, cases(), &input, warp.as_mut(), &mut results)
    })?;
    let has_group = |name: &str| ["", name].contains(&arguments.filter.as_str());
    if let Some((pocl, intel)) = arguments.pocl.as_ref().zip(arguments.intel.as_ref()).filter(|_| has_group("opencl")) {
        on_threads(1, || opencl::measure([pocl, intel], &mut results))?;
    }
    if has_group("surface") {
        on_threads(1, || surface(&mut results))?;
    }
    for case in CASES.iter().filter(|case| has_group("scaling") && ["julia", "nbody", "reduce"].contains(&case.name)) {
        scaling(case, &input, &mut results)?;
    }
    let cpu = Cpu::without_gl()?;
    let [small] = alternate(ROUNDS, [&mut Launches::new(&cpu, &input)?.small(1000)])?;
    results.figure("cpu_small_launch", small * 1e6, Target::AtMost(5.0), "us for 1,024 threads of saxpy".into());
    algorithms::measure(&cpu, &arguments.filter, &mut results)?;
    if has_group("sanitizer") {
        on_threads(1, || sanitizer(&mut results))?;
    }
    print!("{}", results.table);
    if warp.is_none() {
        println!("Not measured: the ratios to Warp, which need --warp.");
    }
    if arguments.pocl.is_none() {
        println!("Not measured: the ratios to OpenCL, which need --pocl and --intel.");
    }
    ensure!(!arguments.check || results.missed.is_empty(), "missed: {}", results.missed.join(", "));
    Ok(())
}

fn one_core<'a>(
    cpu: &Cpu,
    cases: impl Iterator<Item = &'a Case>,
    input: &[f32],
    mut warp: Option<&mut Peer>,
    results: &mut Results,
) -> Result<()> {
    let mut launches = Launches::new(cpu, input)?;
    let mut ratios = Vec::new();
    let mut firsts = Vec::new();
    for case @ &Case { name, len, .. } in cases {
        let mut expected = vec![0.0; len];
        let mut warp = warp.as_deref_mut().filter(|_| name != "reduce");
        let first = launches.run(case)?;
        let their_first = warp.as_mut().map(|warp| warp.run(name)).transpose()?;
        let mut by_rust = || {
            expected.copy_from_slice(&input[..len]);
            timed(|| {
                (case.plain)(&mut expected, input);
                Ok(())
            })
        };
        let mut by_warp = || warp.as_mut().map_or(Ok(0.0), |warp| warp.run(name));
        // A short case gets more rounds, so that one stall of the host cannot affect all of them.
        let rounds = if launches.run(case)? < 2e-3 { 201 } else { ROUNDS };
        let [ours, plain, theirs] = alternate(rounds, [&mut || launches.run(case), &mut by_rust, &mut by_warp])?;

        // Fused multiply-adds change a few chaotic orbits, so 1% of the results may differ.
        let wrong = launches
            .output(case)?
            .iter()
            .zip(&expected)
            .filter(|(a, b)| (*a - *b).abs() > 2e-3 * b.abs().max(1.0))
            .count();
        ensure!(wrong <= len / 100, "{wrong} results of {name} are wrong");
        results.speedup(&format!("cpu_{name}_vs_rust"), [plain, ours], Target::None);
        let Some((warp, their_first)) = warp.zip(their_first) else { continue };
        let mean_of = |values: &[f32]| values.iter().map(|&value| f64::from(value.abs())).sum::<f64>() / len as f64;
        let mean = mean_of(&expected);
        let their_mean = mean_of(&bytemuck::pod_collect_to_vec(&warp.output()?));
        ensure!((their_mean / mean - 1.0).abs() < 1e-3, "Warp's {name} has a mean of {their_mean}, not {mean}");
        let is_judged = JUDGED.contains(&name);
        results.speedup(
            &format!("cpu_{name}_vs_warp"),
            [theirs, ours],
            Target::AtLeast(if is_judged { 0.5 } else { 1.0 }),
        );
        ratios.extend(is_judged.then_some(theirs / ours));
        firsts.push((format!("{name} ({:.0} ms against {:.0})", first * 1e3, their_first * 1e3), their_first / first));
    }
    if ratios.len() == JUDGED.len() {
        let mean = geometric_mean(&ratios);
        results.figure(
            "cpu_vs_warp",
            mean,
            Target::AtLeast(1.0),
            format!("the geometric mean of {}", JUDGED.join(", ")),
        );
        // Warp compiles its headers with the first kernel of a process.
        results.worst("cpu_first_launch", &firsts[..1], Target::AtLeast(10.0));
        results.worst("cpu_later_first_launch", &firsts[1..], Target::None);
    }
    Ok(())
}

/// Compares checked launches with plain ones. Both have one core, so these are ratios of processor time.
fn sanitizer(results: &mut Results) -> Result<()> {
    let cpu = Cpu::new(&Headless::new()?)?;
    let workloads = RefCell::new(Workloads::new(&cpu, 1024)?);
    let builds = [workloads::load(&cpu, true)?, workloads::load(&cpu, false)?];
    let mut ratios = Vec::new();
    for name in workloads::NAMES {
        let run = |kernels| workloads.borrow_mut().run(kernels, name, |launch| timed(|| Ok(launch()?)));
        ensure!(run(&builds[0])?.1 == run(&builds[1])?.1, "the results of {name} differ under the sanitizer");
        let [checked, plain] = alternate(ROUNDS, [&mut || run(&builds[0])?.0, &mut || run(&builds[1])?.0])?;
        let detail = format!("{:.2} ms against {:.2} ms", checked * 1e3, plain * 1e3);
        results.figure(&format!("sanitizer_slowdown_{name}"), checked / plain, Target::None, detail);
        ratios.push(checked / plain);
    }
    let mean = geometric_mean(&ratios);
    results.figure("sanitizer_slowdown", mean, Target::AtMost(10.0), "the geometric mean".into());
    Ok(())
}

/// Compares a stencil on a `Surface` with the same on a `Slice`.
fn surface(results: &mut Results) -> Result<()> {
    let cpu = Cpu::new(&Headless::new()?)?;
    let stencils = RefCell::new(Stencils::new(&cpu, 64, false)?);
    let run = |is_on_surface| stencils.borrow_mut().run(is_on_surface, |launch| timed(|| Ok(launch()?)));
    ensure!(run(true)?.1 == run(false)?.1, "the stencil's results differ on a surface");
    let [on_surface, on_slice] = alternate(51, [&mut || run(true)?.0, &mut || run(false)?.0])?;
    let detail = format!("{:.2} ms against {:.2} ms", on_surface * 1e3, on_slice * 1e3);
    results.figure("cpu_surface_over_slice", on_surface / on_slice, Target::AtMost(1.5), detail);
    Ok(())
}

fn scaling(case: &Case, input: &[f32], results: &mut Results) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    let median = |count| {
        on_threads(count, || {
            let cpu = Cpu::without_gl()?;
            let mut launches = Launches::new(&cpu, input)?;
            Ok(alternate(ROUNDS, [&mut || launches.run(case)])?[0])
        })
    };
    let [one, all] = alternate(3, [&mut || median(1), &mut || median(cores)])?;
    let detail = format!("{:.2} ms on {cores} cores against {:.2} ms on one", all * 1e3, one * 1e3);
    results.figure(&format!("cpu_scaling_{}", case.name), one / all / cores as f64, Target::AtLeast(0.8), detail);
    Ok(())
}
