//! The `Cpu` backend.

use std::{fmt, rc::Rc};

use super::{Backend, HasState};
use crate::backend::BackendState;
use crate::error::Result;
use crate::gl::{Context, GlContext};
use crate::queue::{CpuQueue, OwnedQueue};
use crate::transport::HostCopies;

/// The backend that needs no CUDA: views are slices of host memory, copied from and to real GL objects.
///
/// With the `cpu-kernels` feature it runs the PTX of [`kernels!`](crate::kernels!) too.
///
/// ```
/// use cugl::{Backend, Cpu, Headless, ReadWrite};
///
/// let cpu = Cpu::new(&Headless::new()?)?;
/// let mut numbers = cpu.buffer_from_slice(&[3, 1, 2])?;
/// numbers.map(ReadWrite)?.view().as_mut_slice()?.sort();
/// assert_eq!(numbers.gl().read()?, [1, 2, 3]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Cpu(Rc<BackendState>);

impl Cpu {
    /// A backend for this GL context.
    pub fn new(gl: &(impl GlContext + ?Sized)) -> Result<Self> {
        gl.open().map(Self::on)
    }

    pub(super) fn on(gl: Rc<Context>) -> Self {
        Self(BackendState::new(Box::<HostCopies>::default(), OwnedQueue::Cpu(CpuQueue::new()), gl))
    }
}

impl HasState for Cpu {
    fn state(&self) -> &Rc<BackendState> {
        &self.0
    }
}

impl Backend for Cpu {}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("CPU")
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cpu").field(&self.0.gl.renderer).finish()
    }
}
