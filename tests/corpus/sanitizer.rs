//! Runs the wrong and the corrected kernels of sanitizer.cu under the sanitizer, as several compilers build them.
//!
//! The wrong kernels could hang or fault a GPU. Never run them on one.

use cugl::{Backend, Cpu, Error, Launch};

use crate::builds::Build;
use crate::kernels::{compile, nvcc};
use crate::snippet::Kernels;

const SOURCE: &str = include_str!("sanitizer.cu");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Report {
    Race,
    Unwritten,
    Barrier,
    Mask,
    Trap,
    Overrun,
}

/// Each mistake, with the kind of its report and some words of that.
const MISTAKES: &[(&str, Report, &[&str])] = &[
    (
        "broadcast",
        Report::Race,
        &["on `scale`: this thread reads it, and thread [0, 0, 0] of block [0, 0, 0] writes it"],
    ),
    ("reversal", Report::Race, &["of `tile`"]),
    ("tree", Report::Race, &["of `part`"]),
    ("refill", Report::Race, &["of `tile`"]),
    ("within_warp", Report::Race, &["index 1 of `tile`", "`__syncwarp()`"]),
    ("half_warp", Report::Race, &["of `tile`"]),
    ("across_warps", Report::Race, &["index 32 of `tile`", "put `__syncthreads()`"]),
    ("named_barrier", Report::Race, &["of `tile`"]),
    ("bytes", Report::Race, &["index 0 of `marks`"]),
    ("total", Report::Race, &["index 0 of `to`"]),
    ("between_blocks", Report::Race, &["index 5 of `to`", "of block [0, 0, 0] writes it", "block [1, 0, 0], thread"]),
    ("peek", Report::Race, &["on `greatest`", "updates it atomically"]),
    ("narrow_atomic", Report::Race, &["index 3 of `to`", "whose scope is the device"]),
    ("no_release", Report::Race, &["index 8 of `to`", "`__threadfence()` in each thread"]),
    ("narrow_release", Report::Race, &["index 8 of `to`"]),
    ("early_release", Report::Race, &["index 8 of `to`"]),
    ("no_acquire", Report::Race, &["index 8 of `to`", "`__threadfence()` after this thread's read"]),
    ("narrow_acquire", Report::Race, &["index 8 of `to`", "`__threadfence()` after this thread's read"]),
    ("lock", Report::Race, &["index 0 of `to`"]),
    ("last_block", Report::Race, &["index 8 of `to`", "block [3, 0, 0], thread"]),
    ("release_and_acquire", Report::Race, &["index 0 of `to`", "whose scope is the device"]),
    ("flag", Report::Race, &["index 0 of `to`: this thread writes it"]),
    ("counters", Report::Unwritten, &["stored in index 0 of `to`", "index 0 of `counts`"]),
    ("too_many_slots", Report::Unwritten, &["stored in index 0 of `to`", "of `part`"]),
    ("halo", Report::Unwritten, &["stored in index 127 of `to`", "index 128 of `tile`", "thread [127, 0, 0]"]),
    ("other_blocks_value", Report::Unwritten, &["a branch", "index 0 of `limit`", "block [1, 0, 0]"]),
    ("local_index", Report::Unwritten, &["an address", "local memory", "thread [6, 0, 0]"]),
    ("through_call_and_shuffle", Report::Unwritten, &["index 77 of `tile`", "thread [64, 0, 0]"]),
    ("barrier_in_branch", Report::Barrier, &[]),
    ("barrier_in_loop", Report::Barrier, &[]),
    ("masks_disagree", Report::Mask, &["passes 0xffffffff", "passes 0x0000ffff"]),
    ("not_in_mask", Report::Trap, &["not in the member mask", "thread [16, 0, 0]"]),
    ("absent_lane", Report::Mask, &["from lane 20", "thread [19, 0, 0]"]),
    ("shared_neighbour", Report::Overrun, &["out of bounds for `first`", "thread [127, 0, 0]"]),
    ("local_neighbour", Report::Overrun, &["out of bounds for a local array, which has 16 bytes", "thread [4, 0, 0]"]),
];

/// The names of the kernels that a macro defines in the source.
fn defined_by(name: &str) -> impl Iterator<Item = &'static str> {
    SOURCE.lines().filter_map(move |line| Some(line.strip_prefix(name)?.strip_prefix('(')?.split_once(')')?.0))
}

/// Whether a line is in a mistake's kernel or the function before it, and its comment has `mark`.
fn is_marked(name: &str, line: usize, mark: &str) -> bool {
    let lines = Vec::from_iter(SOURCE.lines());
    let start = lines.iter().position(|text| text.starts_with(&format!("MISTAKE({name})"))).unwrap();
    let end = start + lines[start..].iter().position(|text| text.ends_with('}') && !text.starts_with(' ')).unwrap();
    let is_near = (start..=end).contains(&line) || lines[start].contains("send<");
    is_near && lines[line - 1].split_once("// ").is_some_and(|(_, marks)| marks.split(", ").any(|word| word == mark))
}

fn run(build: Build, ptx: &str, name: &str) -> cugl::Result<Vec<u32>> {
    let device = Cpu::without_gl()?;
    let mut input = device.array(1024)?;
    let mut output = device.array(1024)?;
    input.view().fill_with(|index| index as u32 * 37 % 1024)?;
    let kernels: Kernels = build.load(&device, &ptx.replace(&format!(".entry {name}("), ".entry run("))?;
    unsafe { kernels.run(Launch::grid([4], [128]), &input.view(), &mut output.view()) }?;
    output.view().to_vec()
}

fn check_report(ptx: &str, (name, expected, words): (&str, Report, &[&str]), has_users_lines: bool) {
    let error = run(Build::Checked, ptx, &format!("wrong_{name}")).expect_err(name);
    let message = error.to_string();
    let (report, file, line) = match &error {
        Error::DataRace { file, line, other, .. } => {
            assert!(message.contains(&format!("thread {:?} of block {:?}", other.thread, other.block)), "{message}");
            assert!(message.contains(&format!("it.cu:{};", other.line)) || !has_users_lines, "{message}");
            (Report::Race, file, line)
        }
        Error::UnwrittenMemory { file, line, .. } => (Report::Unwritten, file, line),
        Error::DivergentBarrier { file, line, .. } => (Report::Barrier, file, line),
        Error::WarpMask { file, line, .. } => (Report::Mask, file, line),
        Error::KernelTrap { file, line, .. } => (Report::Trap, file, line),
        Error::InvalidAccess { file, line, .. } => (Report::Overrun, file, line),
        _ => panic!("{name}: {message}"),
    };
    assert_eq!(report, expected, "{name}: {message}");
    assert!(words.iter().all(|words| message.contains(words)), "{name}: {words:?} are not all in: {message}");
    if has_users_lines {
        assert!(file.as_ref().is_some_and(|file| file.ends_with("it.cu")), "{name}: {message}");
        // The report's own line comes first, and any other follows. Which of two accesses comes first may vary.
        let number = |text: &str| text[..text.find(|c: char| !c.is_ascii_digit()).unwrap()].parse().unwrap();
        let other = message.split("it.cu:").nth(2).map(number);
        let are_marked = |here, there: Option<usize>| {
            is_marked(name, here, "here") && there.is_none_or(|there| is_marked(name, there, "there"))
        };
        let are_swapped = report == Report::Race && other.is_some_and(|other| are_marked(other, Some(*line)));
        assert!(are_marked(*line, other) || are_swapped, "{name}: {message}");
    }
}

/// `-G` calls the toolkit's functions instead of inlining them, so some reports then name a line of its headers.
fn check_all(variable: &str, flags: &[&str]) {
    let ptx = compile(nvcc(variable), SOURCE, flags);
    assert!(defined_by("MISTAKE").eq(MISTAKES.iter().map(|mistake| mistake.0)));
    for &mistake in MISTAKES {
        check_report(&ptx, mistake, !flags.contains(&"-G"));
    }
    let corrected = defined_by("MISTAKE").map(|name| format!("right_{name}"));
    for name in corrected.chain(defined_by("KERNEL").map(String::from)) {
        let mut outputs = [Build::Checked, Build::Unchecked]
            .map(|build| run(build, &ptx, &name).unwrap_or_else(|error| panic!("{name}: {error}")));
        if name == "padding" {
            // The first word of each struct has the padding, whose value is unspecified.
            outputs.iter_mut().for_each(|words| words.iter_mut().step_by(2).for_each(|word| *word &= 0xff));
        }
        assert!(outputs[0].iter().any(|&word| word != 0) || name == "right_peek", "{name}");
        assert_eq!(outputs[0], outputs[1], "{name}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_mistakes_are_reported_and_corrections_pass() {
    check_all("NVCC", &["-arch=compute_75", "-lineinfo"]);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_mistakes_for_compute_120() {
    check_all("NVCC", &["-arch=compute_120", "-lineinfo"]);
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_mistakes_in_a_debug_build() {
    check_all("NVCC", &["-arch=compute_90", "-G"]);
}

#[test]
#[ignore = "needs the nvcc of CUDA 12"]
fn nvcc_12_mistakes() {
    check_all("NVCC_12", &["-arch=compute_86", "-lineinfo"]);
}
