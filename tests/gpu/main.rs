//! What only CUDA can show, checked through cust. So this program does not start without NVIDIA's driver.
//!
//! Tests are named as in the suite. `disruptive` ones fault a kernel or fill the GPU, and those in `soak` measure its free
//! memory, so `scripts/bundled/run` runs them alone.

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
/// The words stay valid until it has run.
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
