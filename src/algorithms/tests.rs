//! Runs the GPU's kernels on the CPU, which checks each access and cannot hang a GPU.

#[path = "../../tests/suite/algorithms/answers.rs"]
mod answers;

use super::call::AS_KERNELS;
use crate::{Auto, Cpu, Headless};

fn as_kernels(check: answers::Check, lengths: impl IntoIterator<Item = usize>) {
    let device = Auto::from(Cpu::new(&Headless::new().unwrap()).unwrap());
    AS_KERNELS.set(true);
    lengths.into_iter().for_each(|len| check(&device, len));
}

macro_rules! kernels {
    ($($check:ident $longest:expr),+) => {$(
        #[test]
        fn $check() {
            as_kernels(answers::$check, [0, 1, 4096, 8193, $longest]);
        }
    )+

        #[test]
        #[ignore = "takes minutes without optimisation"]
        fn exhaustively() {
            $(as_kernels(answers::$check, answers::SMALL.into_iter().chain([300_000, 9 << 20]));)+
            as_kernels(answers::plain_arrays, [(1 << 28) + 9000]);
        }
    };
}

kernels!(
    narrow_sorts 30_000, wide_sorts 9000, sums 270_000, float_sums_repeat 20_000, extremes 20_000, histograms 20_000,
    selections 270_000, gathers 1025, runs 257, commands 5
);
