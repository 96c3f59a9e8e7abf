//! Loads kernels as a checked or an unchecked build does, whichever of the two the tests themselves are. The CPU
//! compiles different code for each.

use cugl::Backend;
use cugl::kernel::KernelSet;
use cugl::kernel::expansion::LoadedKernels;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    Checked,
    Unchecked,
}

pub const BOTH: [Build; 2] = [Build::Checked, Build::Unchecked];

impl Build {
    pub fn load<K: KernelSet>(self, device: &impl Backend, ptx: &str) -> cugl::Result<K> {
        LoadedKernels::from_ptx(device, ptx, self == Self::Checked)
    }
}
