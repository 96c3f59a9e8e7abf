//! Compiles real CUDA kernels with several versions and options of nvcc, and checks their results on the CPU.

use std::process::Command;

use cugl::{Backend, Cpu, Cuda, DeviceArray, Error, Launch};

use crate::answers::{Outcome, are_close, assert_matches_stored, check_or_store, single};
use crate::builds::{BOTH, Build};

const STORED: &[u8] = include_bytes!("answers/kernels.gz");
pub const SOURCE: &str = include_str!("kernels.cu");

cugl::kernels! {
    struct Kernels {
        fn run(input: *const u32, output: *mut u32);
    }

    struct Guarded {
        safe fn run(input: *const u32, output: *mut u32);
    }
}

/// A command for the nvcc that this environment variable names.
pub fn nvcc(variable: &str) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable} to an nvcc")))
}

pub fn compile(mut nvcc: Command, source: &str, flags: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("it.cu"), source).unwrap();
    let output = nvcc.args(["-ptx", "-std=c++17", "it.cu"]).args(flags).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read_to_string(folder.path().join("it.ptx")).unwrap()
}

fn run(device: &impl Backend, ptx: &str, name: &str) -> cugl::Result<Vec<u32>> {
    run_in(Build::Checked, device, ptx, name)
}

pub fn names() -> impl Iterator<Item = &'static str> {
    SOURCE.lines().filter_map(|line| Some(line.strip_prefix("KERNEL(")?.split_once(')')?.0))
}

pub fn input() -> Vec<u32> {
    let rng = &mut fastrand::Rng::with_seed(24);
    Vec::from_iter((0..8192).map(|_| rng.u32(..)))
}

/// Calls `launch` with PTX in which the kernel `name` is called `run`, and with its arguments. Returns the output.
fn output_of<B: Backend>(
    device: &B,
    ptx: &str,
    name: &str,
    launch: impl FnOnce(&str, Launch, &DeviceArray<u32, B>, &mut DeviceArray<u32, B>) -> cugl::Result<()>,
) -> cugl::Result<Vec<u32>> {
    let (mut from, mut to) = (device.array(8192)?, device.array(4096)?);
    from.view().copy_from_slice(&input())?;
    let ptx = ptx.replace(&format!(".entry {name}("), ".entry run(");
    launch(&ptx, Launch::grid([4], [128]).shared_memory(512), &from, &mut to)?;
    to.view().to_vec()
}

fn run_in(build: Build, device: &impl Backend, ptx: &str, name: &str) -> cugl::Result<Vec<u32>> {
    output_of(device, ptx, name, |ptx, size, from, to| unsafe {
        build.load::<Kernels>(device, ptx)?.run(size, from, to)
    })
}

fn values_of(name: &str, words: Vec<u32>) -> Vec<u64> {
    if name.starts_with("closer_") {
        bytemuck::pod_collect_to_vec(&words)
    } else {
        words.into_iter().map(u64::from).collect()
    }
}

/// Runs every kernel. CUDA's maths library uses approximate instructions, so kernels named `close_*` (floats) and
/// `closer_*` (doubles) are compared with a tolerance.
fn outcomes(build: Build, device: &impl Backend, ptx: &str) -> Vec<Outcome> {
    let outcome = |name: &'static str| {
        let words = run_in(build, device, ptx, name).unwrap_or_else(|error| panic!("{name}: {error}"));
        let values = values_of(name, words);
        let judge = move |_, ours, theirs| match name.split_once('_') {
            Some(("close", _)) => are_close(single(ours), single(theirs), 4e-6, 4e-6),
            Some(("closer", _)) => are_close(f64::from_bits(ours), f64::from_bits(theirs), 2e-15, 2e-15),
            _ => false,
        };
        Outcome {
            name: name.into(),
            values,
            judge: Box::new(judge),
            case: Box::new(|at| format!("result {} of thread {}", at % 8, at / 8)),
        }
    };
    names().filter(|&name| name != "asserts").map(outcome).collect()
}

/// Each build takes as long to compile, so most callers test only one.
fn on_cpu(builds: &[Build], variable: &str, flags: &[&str]) {
    let device = Cpu::without_gl().unwrap();
    let ptx = compile(nvcc(variable), SOURCE, flags);
    assert_fails!(
        run(&device, &ptx, "asserts"),
        Error::KernelTrap { block: [1, 0, 0], thread: [72, 0, 0], .. },
        "!= 200` failed"
    );
    for &build in builds {
        assert_matches_stored(STORED, &outcomes(build, &device, &ptx));
    }
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_for_compute_75() {
    on_cpu(&BOTH, "NVCC", &["-arch=compute_75"]);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_for_compute_90() {
    on_cpu(&[Build::Checked], "NVCC", &["-arch=compute_90", "-lineinfo"]);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_for_compute_120() {
    on_cpu(&[Build::Unchecked], "NVCC", &["-arch=compute_120"]);
}

/// For `compute_80` and later, CUDA's libraries copy with `cp.async` and wait with `mbarrier`.
#[test]
#[ignore = "needs nvcc"]
fn nvcc_with_asynchronous_copies() {
    let device = Cpu::without_gl().unwrap();
    for target in ["-arch=compute_80", "-arch=compute_120"] {
        let ptx = compile(nvcc("NVCC"), include_str!("copies.cu"), &[target]);
        assert!(ptx.contains("cp.async") && ptx.contains("mbarrier"));
        let expected = run(&device, &ptx, "plainly").unwrap();
        assert!(expected[..512].iter().all(|&word| word != 0));
        for name in ["by_group", "by_barrier", "by_pipeline"] {
            assert_eq!(run(&device, &ptx, name).unwrap(), expected, "{name}, {target}");
        }
    }
}

/// This is the slowest of these tests, so it has a name that makes it start early.
#[test]
#[ignore = "needs nvcc"]
fn nvcc_debug_build() {
    on_cpu(&[Build::Unchecked], "NVCC", &["-arch=compute_80", "-G"]);
}

#[test]
#[ignore = "needs the nvcc of CUDA 12"]
fn nvcc_12() {
    on_cpu(&[Build::Checked], "NVCC_12", &["-arch=compute_86"]);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_prints_as_c_does() {
    const CHILD: &str = "CUGL_TEST_PRINTS";
    if std::env::var_os(CHILD).is_some() {
        let call = SOURCE.lines().find_map(|line| line.split_once("(ID == 0)")).unwrap().1;
        let source = format!(
            "#include <cstdio>\nextern \"C\" __global__ void prints(int *, int *out) {{ if (threadIdx.x == 0) {call} }}"
        );
        return assert_eq!(
            run(&Cpu::without_gl().unwrap(), &compile(nvcc("NVCC"), &source, &[]), "prints").unwrap()[0],
            8
        );
    }
    let arguments = ["--ignored", "--exact", "kernels::nvcc_prints_as_c_does"];
    let output = Command::new(std::env::current_exe().unwrap()).args(arguments).env(CHILD, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && text.contains("-7| 3.14|ab  |0x10000000000|z|+1.234e+03|00042|1e-05|100%\n"),
        "{text}"
    );
}

#[test]
#[ignore = "needs nvcc and glm"]
fn nvcc_with_glm() {
    let header = include_str!("../../crates/nvcc/include/cugl_math.cuh").replace("#pragma once", "");
    let ptx = compile(nvcc("NVCC"), &(header + include_str!("glm.cu")), &["--expt-relaxed-constexpr"]);
    let words = run(&Cpu::without_gl().unwrap(), &ptx, "there_and_back").unwrap();
    for (index, seen) in words.chunks(8).enumerate() {
        let [x, y, z] = [7, 5, 3].map(|count| (index % count) as f64);
        let (sin, cos) = (0.01 * index as f64).sin_cos();
        let expected = [x * cos - y * sin + 1.0, x * sin + y * cos + 2.0, z + 3.0, 1.0, x, y, z, 1.0];
        assert!(
            seen.iter().zip(expected).all(|(&seen, expected)| are_close(single(seen.into()), expected, 0.0, 2e-5)),
            "point {index}"
        );
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU and nvcc"]
fn soak_gpu() {
    let nvcc = if std::env::var_os("NVCC").is_some() { nvcc("NVCC") } else { Command::new("nvcc") };
    let (device, ptx) = (Cuda::without_gl().unwrap(), compile(nvcc, SOURCE, &["-arch=compute_75"]));
    let plain = outcomes(Build::Unchecked, &device, &ptx);
    check_or_store("kernels.gz", STORED, &plain);

    // `guards::compiled` checks which kernels are refused.
    for Outcome { name, values, .. } in plain {
        match output_of(&device, &ptx, &name, |ptx, size, from, to| Guarded::load(&device, ptx)?.run(size, from, to)) {
            Err(Error::Unguardable { .. }) => {}
            words => assert!(values_of(&name, words.unwrap()) == values, "{name} has other results with guards"),
        }
    }
}
