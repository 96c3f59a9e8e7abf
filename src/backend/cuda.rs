//! The [`Cuda`] backend, which runs work on an NVIDIA GPU, and its builder.

use std::{fmt, rc::Rc};

use super::{BackendState, Graphics, HasState};
use crate::cuda::Stream;
#[cfg(doc)]
use crate::error::Error;
use crate::error::Result;
use crate::gl::{Context, GlContext};
use crate::queue::OwnedQueue;
use crate::transport::{self, Gpu, Options};
use crate::types::transport::{DeviceInfo, Reason, Transport, TransportInfo};

/// The backend on an NVIDIA GPU: views are device memory, and work on them is queued on one [`Stream`].
///
/// It loads NVIDIA's driver when it is made, and needs no feature or toolkit. It uses the device's primary context, as
/// cust, cudarc and the runtime API do, and makes that context current. For a program that also runs without an NVIDIA
/// GPU, use [`Auto`](crate::Auto).
///
/// ```no_run
/// let cuda = cugl::Cuda::new(&cugl::Headless::new()?)?;
/// println!("{}, {}", cuda.device(), cuda.transport());
/// # Ok::<(), cugl::Error>(())
/// ```
#[derive(Clone)]
pub struct Cuda {
    gpu: Rc<Gpu>,
    state: Rc<BackendState>,
}

/// Creates a [`Cuda`] backend with a chosen device, transport or storage threshold.
///
/// ```no_run
/// use cugl::{Cuda, Headless, Transport};
///
/// let cuda = Cuda::builder().device(0).transport(Transport::Direct).build(&Headless::new()?)?;
/// # Ok::<(), cugl::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CudaBuilder(pub(super) Options);

impl CudaBuilder {
    /// Uses the CUDA device with this ordinal. If OpenGL runs on a different device, the transport is staged.
    pub fn device(mut self, ordinal: usize) -> Self {
        self.0.device = Some(ordinal);
        self
    }

    /// Requires a transport. If [`Transport::Direct`] is required and cannot work, [`build`](Self::build) fails with
    /// [`Error::DirectUnavailable`].
    pub fn transport(mut self, transport: Transport) -> Self {
        self.0.transport = Some((transport, Reason::Requested));
        self
    }

    /// Sets the size from which directly shared glium buffers are moved into memory that CUDA allocates, where kernels
    /// run faster. The default is 32 MiB, and `usize::MAX` turns the move off. That memory is allocated in multiples of
    /// 2 MiB, and smaller buffers are never moved.
    pub fn storage_threshold(mut self, bytes: usize) -> Self {
        self.0.storage_threshold = bytes;
        self
    }

    /// Creates a backend for this GL context.
    ///
    /// # Errors
    /// - The errors of [`Cuda::new`].
    /// - [`Error::NoSuchDevice`] if the chosen device does not exist.
    /// - [`Error::DirectUnavailable`] if the direct transport was required and cannot work.
    /// - [`Error::InvalidArgument`] if the required transport is [`Transport::None`].
    pub fn build(self, gl: &(impl GlContext + ?Sized)) -> Result<Cuda> {
        self.build_on(gl.open()?)
    }

    /// Creates a backend for computing only, like [`Cuda::without_gl`], on the chosen device. It has no transport, so
    /// the other settings are ignored.
    ///
    /// # Errors
    /// The errors of [`Cuda::without_gl`], and [`Error::NoSuchDevice`] if the chosen device does not exist.
    pub fn build_without_gl(self) -> Result<Cuda> {
        Ok(Cuda::on(transport::open_without_gl(self.0.device)?, None))
    }

    pub(super) fn build_on(self, gl: Rc<Context>) -> Result<Cuda> {
        let (gpu, interop) = transport::open(gl.enter()?, &self.0)?;
        Ok(Cuda::on(gpu, Some(Graphics::new(gl, interop))))
    }
}

impl Cuda {
    /// Creates a backend on the device that this GL context runs on, with the direct transport.
    ///
    /// If the context runs on no CUDA device, it uses device 0 and the staged transport, and logs one warning that says
    /// why.
    ///
    /// # Errors
    /// [`Error::CudaUnavailable`] if NVIDIA's driver is missing or too old, [`Error::Driver`] if it finds no GPU, and
    /// [`Error::UnsupportedGl`] if the context lacks something that cugl needs.
    pub fn new(gl: &(impl GlContext + ?Sized)) -> Result<Self> {
        Self::builder().build(gl)
    }

    /// Creates a backend on device 0 for computing only, as [`Auto::without_gl`](crate::Auto::without_gl) describes.
    ///
    /// # Errors
    /// [`Error::CudaUnavailable`] if NVIDIA's driver is missing or too old, and [`Error::Driver`] if it finds no GPU.
    pub fn without_gl() -> Result<Self> {
        Self::builder().build_without_gl()
    }

    fn on(gpu: Gpu, graphics: Option<Graphics>) -> Self {
        let state = BackendState::new(OwnedQueue::Cuda(gpu.stream.clone()), graphics);
        Self { gpu: Rc::new(gpu), state }
    }

    /// Returns a builder, with which to choose the device or the transport.
    pub fn builder() -> CudaBuilder {
        CudaBuilder(Options { device: None, transport: None, storage_threshold: 32 << 20 })
    }

    /// The device that kernels run on.
    pub fn device(&self) -> &DeviceInfo {
        &self.gpu.device
    }

    /// The transport in use, and why.
    pub fn transport(&self) -> &TransportInfo {
        &self.gpu.transport
    }

    /// The stream on which this backend maps, unmaps and runs its work.
    pub fn stream(&self) -> &Stream {
        &self.gpu.stream
    }
}

impl HasState for Cuda {
    fn state(&self) -> &Rc<BackendState> {
        &self.state
    }
}

impl fmt::Display for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CUDA on {}, {}", self.device().name, self.transport().kind)
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cuda").field("device", self.device()).field("transport", self.transport()).finish()
    }
}
