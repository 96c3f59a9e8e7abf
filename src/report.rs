//! [`Report`], which diagnoses a host's OpenGL and CUDA setup and suggests what to change.

use std::fmt;

use crate::backend::{Auto, HasState};
use crate::backend_trait::Backend;
use crate::cuda;
use crate::double::double_exponent;
use crate::error::{Error, Result};
use crate::gl::{Context, nvidia_driver_is_loaded};
use crate::interop::RawBuffer;
use crate::types::access::ReadWrite;
use crate::types::transport::{DeviceInfo, Transport, TransportInfo};

/// A diagnosis of this host's OpenGL and CUDA setup. Its `Display` text is meant for bug reports.
///
/// ```
/// let report = cugl::Report::of(&cugl::Auto::new(&cugl::Headless::new()?)?)?;
/// println!("{report}");
/// # Ok::<(), cugl::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// `GL_VENDOR`.
    pub gl_vendor: String,
    /// `GL_RENDERER`.
    pub gl_renderer: String,
    /// `GL_VERSION`.
    pub gl_version: String,
    /// The newest CUDA version that the driver supports, or `None` if the driver could not be queried.
    pub cuda_version: Option<String>,
    /// The CUDA devices, each with whether it drives the GL context.
    pub devices: Vec<DeviceInfo>,
    /// The transport in use, if the backend is on a GPU.
    pub transport: Option<TransportInfo>,
    /// The outcome of a self-test that doubles a GL buffer and reads it back: a description of the backend that passed,
    /// or the error.
    pub round_trip: Result<String>,
    /// Suggested changes to the setup. It is empty if nothing is wrong.
    pub advice: Vec<String>,
}

impl Report {
    /// Examines a backend and its host, and runs the [self-test](Self::round_trip) on the backend.
    ///
    /// # Errors
    /// [`Error::NeedsGl`] or [`Error::WrongContext`] if the backend has no GL context to use. Any other failure is part
    /// of the report.
    pub fn of(device: &Auto) -> Result<Self> {
        let context = device.state().gl()?;
        let devices = cuda::devices(Some(context.enter()?)).unwrap_or_default();
        let cuda_version = cuda::driver_version().ok();
        let transport = device.cuda().map(|cuda| cuda.transport().clone());
        let round_trip = round_trip(context, device).map(|()| device.to_string());

        let mut advice = Vec::from_iter(device.why_cpu().map(Error::to_string));
        if let Some(transport) = &transport
            && transport.kind == Transport::Staged
        {
            advice.push(transport.reason.to_string());
        }
        if let Err(error) = &round_trip {
            advice.push(error.to_string());
        }
        if cfg!(target_os = "linux") && devices.is_empty() && !nvidia_driver_is_loaded() {
            advice.push(
                "No NVIDIA kernel driver was found. If the machine has such a GPU, install its driver".to_owned(),
            );
        }
        Ok(Self {
            gl_vendor: context.vendor.clone(),
            gl_renderer: context.renderer.clone(),
            gl_version: context.version.clone(),
            cuda_version,
            devices,
            transport,
            round_trip,
            advice,
        })
    }
}

/// Doubles a GL buffer on the backend, and reads it back through OpenGL.
fn round_trip(context: &Context, backend: &impl Backend) -> Result<()> {
    let sent: Vec<f32> = (0..=255u8).map(f32::from).collect();
    let received = context.with_trial_buffer(&sent, |name| {
        // SAFETY: no other code has the buffer's name, and the buffer is deleted only after this closure has dropped
        // the resource.
        let mut buffer = backend.share(unsafe { RawBuffer::<f32>::new(name) })?;
        let mut mapped = buffer.map(ReadWrite)?;
        double_exponent(mapped.view())?;
        mapped.unmap()?;
        buffer.unregister()
    })?;
    match sent.iter().zip(&received).find(|&(sent, &received)| sent * 2.0 != received) {
        None => Ok(()),
        Some((sent, &found)) => Err(Error::WrongResult { expected: sent * 2.0, found }),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "GL vendor    {}", self.gl_vendor)?;
        writeln!(f, "GL renderer  {}", self.gl_renderer)?;
        writeln!(f, "GL version   {}", self.gl_version)?;
        writeln!(f, "CUDA driver  {}", self.cuda_version.as_deref().unwrap_or("not in use"))?;
        for DeviceInfo { ordinal, name, drives_gl } in &self.devices {
            let drives = if *drives_gl { "drives" } else { "does not drive" };
            writeln!(f, "Device {ordinal:<5} {name}, which {drives} this GL context")?;
        }
        if let Some(transport) = &self.transport {
            writeln!(f, "Transport    {}", transport.kind)?;
        }
        match &self.round_trip {
            Ok(backend) => write!(f, "Round trip   passed ({backend})")?,
            Err(_) => write!(f, "Round trip   FAILED")?,
        }
        if self.advice.is_empty() {
            write!(f, "\nTo change    nothing")?;
        }
        self.advice.iter().try_for_each(|advice| write!(f, "\nTo change    {advice}."))
    }
}
