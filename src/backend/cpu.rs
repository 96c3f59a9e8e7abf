//! The [`Cpu`] backend, which runs everything on the host.

use std::{fmt, rc::Rc};

use super::{BackendState, Graphics, HasState};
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
    /// Creates a backend for this GL context.
    ///
    /// # Errors
    /// [`Error::UnsupportedGl`](crate::Error::UnsupportedGl) if the context lacks something that cugl needs.
    pub fn new(gl: &(impl GlContext + ?Sized)) -> Result<Self> {
        Ok(Self::on(Some(gl.open()?)))
    }

    /// Creates a backend for computing only, as [`Auto::without_gl`](crate::Auto::without_gl) describes. Use it in unit
    /// tests of kernels, because it needs neither a GPU nor OpenGL.
    ///
    /// It cannot fail, and returns a `Result` so that it can take the place of the other backends' constructors.
    pub fn without_gl() -> Result<Self> {
        Ok(Self::on(None))
    }

    pub(super) fn on(gl: Option<Rc<Context>>) -> Self {
        let graphics = gl.map(|context| Graphics::new(context, Box::<HostCopies>::default()));
        Self(BackendState::new(OwnedQueue::Cpu(CpuQueue::new()), graphics))
    }
}

impl HasState for Cpu {
    fn state(&self) -> &Rc<BackendState> {
        &self.0
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad("CPU")
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cpu").field(&self.0.gl().map_or("without OpenGL", |gl| &gl.renderer)).finish()
    }
}
