//! Runs the GPU's kernels on the CPU backend, where every access is checked and a mistake cannot hang a GPU.

#[path = "../../tests/suite/algorithms/answers.rs"]
mod answers;

use super::call::USE_GPU_KERNELS;
use crate::{Auto, Cpu};

fn check_gpu_kernels(check: answers::Check, lengths: impl IntoIterator<Item = usize>) {
    let device = Auto::from(Cpu::without_gl().unwrap());
    USE_GPU_KERNELS.set(true);
    lengths.into_iter().for_each(|len| check(&device, len));
}

/// Defines a quick test for each check, on arrays of up to the given length, and one slow test of them all.
macro_rules! kernels {
    ($($check:ident $longest:expr),+) => {$(
        #[test]
        fn $check() {
            check_gpu_kernels(answers::$check, [0, 1, 4096, 8193, $longest]);
        }
    )+

        #[test]
        #[ignore = "takes minutes without optimisation"]
        fn exhaustively() {
            $(check_gpu_kernels(answers::$check, answers::SMALL.into_iter().chain([300_000, 9 << 20]));)+
            check_gpu_kernels(answers::plain_arrays, [(1 << 28) + 9000]);
        }
    };
}

kernels!(
    narrow_sorts 30_000, wide_sorts 9000, sums 270_000, float_sums_repeat 20_000, extremes 20_000, histograms 20_002,
    selections 270_000, gathers 1025, runs 257, wide_runs 257, vector_reductions 9000, commands 5,
    float_sums_do_not_drift 20_000, sums_that_do_not_fit 16_384, counts_above_the_capacity 4
);

/// A GeForce runs double-precision instructions at 1/64 of the rate of the others.
#[test]
fn only_the_kernels_for_doubles_use_doubles() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels/algorithms/portable");
    let mut with_doubles = Vec::new();
    for file in std::fs::read_dir(folder).unwrap() {
        let ptx = std::fs::read_to_string(file.unwrap().path()).unwrap();
        let kernels = ptx.split(".entry ").skip(1).filter(|kernel| kernel.contains(".f64"));
        let symbols = kernels.map(|kernel| cpp_demangle::Symbol::new(kernel.split('(').next().unwrap()).unwrap());
        with_doubles.extend(symbols.map(|symbol| symbol.demangle().unwrap()));
    }
    assert!(!with_doubles.is_empty());
    assert!(with_doubles.iter().all(|name| name.contains("double") || name.contains("Float64")), "{with_doubles:?}");
}
