//! Replaces the `kernels` module when the `cpu-kernels` feature is off. Launching a kernel or using a variable fails.

use std::ops::Range;
use std::sync::Arc;

use super::Workspace;
use crate::error::{Error, Result};
use crate::types::launch::{Attributes, LaunchConfig, LaunchLimits, PackedArgument};

fn refuse<T>() -> Result<T> {
    Err(Error::NeedsGpu {
        problem: "the backend is on the CPU, and cugl was built without its `cpu-kernels` feature".into(),
        remedy: "enable that feature, or use kernels only if `backend.cuda()` is `Some`",
    })
}

pub(crate) struct CpuModule;

impl CpuModule {
    pub fn new(_: &str) -> Arc<Self> {
        Arc::new(Self)
    }

    pub fn variable(&self, _: &str) -> Result<(u64, usize)> {
        refuse()
    }
}

pub(crate) struct CpuFunction;

impl CpuFunction {
    pub fn new(_: &Arc<CpuModule>, _: &'static str, _: &str, _: bool, _: bool, _: bool) -> Arc<Self> {
        Arc::new(Self)
    }

    pub fn is_checked(&self) -> bool {
        false
    }

    pub fn limits(&self) -> Result<&LaunchLimits> {
        refuse()
    }

    pub fn attributes(&self, _: &LaunchConfig) -> Result<Attributes> {
        refuse()
    }

    pub unsafe fn run(
        &self,
        _: &LaunchConfig,
        _: &[PackedArgument],
        _: &Workspace,
        _: &mut Vec<Range<u64>>,
    ) -> Result<()> {
        refuse()
    }
}
