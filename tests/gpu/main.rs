//! Tests of behaviour that only CUDA can show, checked through cust. This program needs NVIDIA's driver to start.
//!
//! Tests are named as in `tests/suite`. The `disruptive` tests fault a kernel or fill the GPU's memory, and the `soak`
//! tests measure its free memory, so `scripts/bundled/run` runs each of those alone.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

use cugl::view::Access;
use cugl::{Cuda, View, cust};

#[cfg(feature = "cudarc")]
mod cudarc;
mod failures;
mod imported;
mod kernels;
mod neighbours;
mod ordering;
mod soak;
mod surfaces;

use support::{contexts, isolated, raw_gl, rig};

/// About a millisecond of a GPU's clock.
const MILLISECOND: i64 = 2_000_000;

fn kernels(cuda: &Cuda) -> cust::module::Module {
    cuda.load_ptx(dev_kernels::TESTING).unwrap()
}

/// Queues a kernel that idles for `cycles` and then writes `stamp` to the `len` words at `address`.
///
/// # Safety
/// The words must stay valid until the kernel has run.
unsafe fn stamp_at(
    module: &cust::module::Module,
    stream: &cust::stream::Stream,
    address: u64,
    len: usize,
    stamp: u32,
    cycles: i64,
) {
    use cust::launch;
    // SAFETY: these are the kernel's parameters, and the caller vouches for the words.
    unsafe { launch!(module.slow_stamp<<<8, 128, 0, stream>>>(address, len, stamp, cycles)) }.unwrap();
}

fn stamp_slowly(module: &cust::module::Module, view: &View<u32, impl Access, Cuda>, stamp: u32, cycles: i64) {
    // SAFETY: the view is valid for work on its stream.
    unsafe { stamp_at(module, view.stream(), view.address(), view.len(), stamp, cycles) }
}
