//! The [`Auto`] backend, which chooses between CUDA and the CPU at run time.

use std::{env, fmt, rc::Rc};

use super::{Cpu, Cuda, HasState};
use crate::backend::BackendState;
use crate::error::{Error, Result};
use crate::gl::{Context, GlContext};
use crate::types::transport::{Reason, Transport};

/// The backend for apps: [`Cuda`] where that works, and [`Cpu`] elsewhere.
///
/// ```
/// use cugl::{Auto, Backend, Headless};
///
/// let device = Auto::new(&Headless::new()?)?;
/// match device.why_cpu() {
///     None => println!("{device}"),
///     Some(why) => println!("on the CPU: {why}"),
/// }
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// The app's user can override the choice with the environment variable `CUGL_BACKEND`, which `Cuda` and `Cpu` ignore:
///
/// | Value | Backend |
/// |---|---|
/// | unset, empty or `auto` | As [`Cuda::new`] chooses, or else the CPU |
/// | `staged` | CUDA with the staged transport, or else the CPU |
/// | `cpu` | The CPU. NVIDIA's CUDA library is not loaded. |
///
/// To make the choice yourself, convert a `Cuda` or a `Cpu` with `into`.
#[derive(Clone)]
pub struct Auto(Chosen);

#[derive(Clone, Debug)]
enum Chosen {
    Cuda(Cuda),
    /// The error is the reason why CUDA is not in use.
    Cpu(Cpu, Rc<Error>),
}

impl Auto {
    /// Creates a backend for this GL context. If CUDA cannot be used, it logs one warning that says why, and uses the
    /// CPU.
    ///
    /// # Errors
    /// [`Error::UnsupportedGl`] if the context lacks something that cugl needs, and [`Error::Environment`] if
    /// `CUGL_BACKEND` has a value that cugl does not know.
    pub fn new(gl: &(impl GlContext + ?Sized)) -> Result<Self> {
        Self::choose(Some(gl.open()?))
    }

    /// Creates a backend for computing only, which needs no OpenGL context and no OpenGL library. It chooses between
    /// CUDA and the CPU as [`new`](Self::new) does.
    ///
    /// Arrays, kernels, algorithms and recordings work on it. Whatever needs OpenGL fails with [`Error::NeedsGl`].
    ///
    /// ```
    /// use cugl::{Auto, Backend, algorithms::sort};
    ///
    /// let mut numbers = Auto::without_gl()?.array::<u32>(3)?;
    /// numbers.view().copy_from_slice(&[3, 1, 2])?;
    /// sort(&mut numbers)?;
    /// assert_eq!(numbers.view().to_vec()?, [1, 2, 3]);
    /// # Ok::<(), cugl::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Environment`] if `CUGL_BACKEND` has a value that cugl does not know.
    pub fn without_gl() -> Result<Self> {
        Self::choose(None)
    }

    fn choose(gl: Option<Rc<Context>>) -> Result<Self> {
        let mut builder = Cuda::builder();
        match &*env::var_os("CUGL_BACKEND").unwrap_or_default().to_string_lossy().trim().to_lowercase() {
            "" | "auto" => {}
            "staged" => builder.0.transport = Some((Transport::Staged, Reason::Environment)),
            "cpu" => return Ok(Self::cpu_by_request(Cpu::on(gl), "CUGL_BACKEND=cpu is set", "unset it to use a GPU")),
            other => {
                return Err(Error::Environment {
                    variable: "CUGL_BACKEND",
                    value: other.into(),
                    allowed: "auto, staged or cpu",
                });
            }
        }
        let cuda = match &gl {
            Some(gl) => builder.build_on(gl.clone()),
            None => builder.build_without_gl(),
        };
        match cuda {
            Ok(cuda) => Ok(cuda.into()),
            Err(why) => {
                log::warn!("running on the CPU. {why}");
                Ok(Self(Chosen::Cpu(Cpu::on(gl), Rc::new(why))))
            }
        }
    }

    pub(crate) fn as_cuda(&self) -> Option<&Cuda> {
        match &self.0 {
            Chosen::Cuda(cuda) => Some(cuda),
            Chosen::Cpu(..) => None,
        }
    }

    fn cpu_by_request(cpu: Cpu, problem: &str, remedy: &'static str) -> Self {
        Self(Chosen::Cpu(cpu, Rc::new(Error::CudaUnavailable { problem: problem.into(), remedy, source: None })))
    }

    /// Returns the reason why work runs on the CPU, with the remedy, or `None` if it runs on a GPU. For a GPU, see
    /// [`Cuda::transport`].
    pub fn why_cpu(&self) -> Option<&Error> {
        match &self.0 {
            Chosen::Cuda(_) => None,
            Chosen::Cpu(_, why) => Some(why),
        }
    }
}

impl From<Cuda> for Auto {
    fn from(cuda: Cuda) -> Self {
        Self(Chosen::Cuda(cuda))
    }
}

impl From<Cpu> for Auto {
    fn from(cpu: Cpu) -> Self {
        Self::cpu_by_request(cpu, "the program chose the CPU", "make the backend with `Auto::new` to use a GPU")
    }
}

impl HasState for Auto {
    fn state(&self) -> &Rc<BackendState> {
        match &self.0 {
            Chosen::Cuda(cuda) => cuda.state(),
            Chosen::Cpu(cpu, _) => cpu.state(),
        }
    }
}

impl fmt::Display for Auto {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Chosen::Cuda(cuda) => fmt::Display::fmt(cuda, f),
            Chosen::Cpu(cpu, _) => fmt::Display::fmt(cpu, f),
        }
    }
}

impl fmt::Debug for Auto {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Auto").field(&self.0).finish()
    }
}
