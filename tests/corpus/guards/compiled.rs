//! Adds guards to the corpus of real CUDA kernels, which must then give the same bits as they do with none.

use super::oracle::Setup;
use crate::kernels::{SOURCE, compile, input, names, nvcc};

/// These kernels have barriers with counts, recursion, a stored pointer, and `%s`.
const ALWAYS_REFUSED: [&str; 4] = ["barriers", "calls", "spaces", "prints"];

fn check(flags: &[&str], also_refused: &[&str]) {
    let ptx = compile(nvcc("NVCC"), SOURCE, flags);
    let setup =
        Setup { blocks: 4, threads: 128, shared_bytes: 512, words: [input(), vec![0; 4096]], ..Setup::default() };
    for name in names() {
        if ALWAYS_REFUSED.contains(&name) || also_refused.contains(&name) {
            assert!(setup.guard(&ptx, name).is_err(), "{name} can have guards");
            continue;
        }
        let outcome = setup.run_guarded(&ptx, name);
        assert_eq!(outcome.is_err(), name == "asserts", "{name}: {outcome:?}");
        assert!(outcome == setup.run_plain(&ptx, name), "{name}");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn nvcc_with_guards() {
    check(&["-arch=compute_75", "-lineinfo"], &[]);
}

/// In a debug build every access is generic, and pointers pass through the stack.
#[test]
#[ignore = "needs nvcc, and takes minutes unless it is optimised"]
fn other_builds_exhaustively() {
    // From `compute_80` on, large tiles of cooperative groups use the shared memory that the driver reserves. With `-G`,
    // libcu++'s atomics take a function's address.
    check(&["-arch=compute_80", "-G"], &["groups", "atomics"]);
    check(&["-arch=compute_90"], &["groups"]);
    check(&["-arch=compute_120", "-use_fast_math"], &["groups"]);
}

/// The CPU accepts some PTX that the driver would not.
#[test]
#[ignore = "needs nvcc"]
fn nvcc_assembles_guarded_kernels() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..10 {
        let (_, module) = Setup::default().guard(&super::random::kernel(seed), "run").unwrap();
        std::fs::write(folder.path().join("it.ptx"), &module).unwrap();

        let output = nvcc("NVCC").args(["-cubin", "-arch=sm_90", "it.ptx"]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{}\n{module}", String::from_utf8_lossy(&output.stderr));
    }
}
