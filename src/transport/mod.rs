//! Transports, which make the contents of a GL object available to kernels from a map until the unmap.
//!
//! | Transport | Backend | Kernels work on |
//! |---|---|---|
//! | [`direct`] | CUDA, on the GPU that runs OpenGL | the GL object's own memory |
//! | [`staged`] | CUDA, on any GPU | a copy in device memory, which is exchanged through host memory |
//! | [`host`] | CPU | a copy in host memory |
//!
//! A transport knows a GL object only by its name and the shape of its storage. Validation, and the record of what is
//! mapped, are in the `resource` module.

mod choice;
mod direct;
mod host;
mod interface;
mod staged;

use std::sync::Arc;

pub(crate) use host::HostCopies;
pub(crate) use interface::{BindingId, MapBatch, MapPlan, Preserve, TransportOps};

use crate::cuda::{self, PrimaryContext, Stream};
use crate::error::Result;
use crate::gl::CurrentContext;
use crate::types::transport::{DeviceInfo, Reason, Transport, TransportInfo};

/// The user's choices for a CUDA backend.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// The ordinal of the required device, if any.
    pub device: Option<usize>,
    /// The required transport, if any, and whether the program or the environment requires it.
    pub transport: Option<(Transport, Reason)>,
    /// The size in bytes from which the direct transport moves a buffer into memory that CUDA allocates.
    pub storage_threshold: usize,
}

/// The device that a CUDA backend has opened, with its stream and the transport that was chosen.
pub(crate) struct Gpu {
    pub stream: Arc<Stream>,
    pub device: DeviceInfo,
    pub transport: TransportInfo,
}

/// Chooses one of the devices, and creates a stream on it.
fn open_device(devices: &[DeviceInfo], ordinal: Option<usize>) -> Result<(&DeviceInfo, Arc<Stream>)> {
    cuda::check_driver_version()?;
    let device = choice::device(devices, ordinal)?;
    Ok((device, Stream::new(PrimaryContext::retain(device.ordinal)?)?))
}

/// Starts the driver, and opens the device with this ordinal, or else device 0.
pub(crate) fn open_without_gl(ordinal: Option<usize>) -> Result<Gpu> {
    let devices = cuda::devices(None)?;
    let (device, stream) = open_device(&devices, ordinal)?;
    let transport = TransportInfo { kind: Transport::None, reason: Reason::WithoutGl };
    Ok(Gpu { stream, device: device.clone(), transport })
}

/// Starts the driver, and chooses the device and the transport for a GL context.
pub(crate) fn open(gl: CurrentContext<'_>, options: &Options) -> Result<(Gpu, Box<dyn TransportOps>)> {
    let devices = cuda::devices(Some(gl))?;
    let (device, stream) = open_device(&devices, options.device)?;
    let transport = choice::transport(options.transport.clone(), || {
        choice::obstacle(&devices, device, gl.is_nvidia(), &gl.renderer).or_else(|| {
            let cause = cuda::try_sharing(gl).err()?.to_string();
            Some(Reason::Refused { renderer: gl.renderer.clone(), cause })
        })
    })?;
    if transport.kind == Transport::Staged && options.transport.is_none() {
        log::warn!("copying through host memory at each map and unmap, because {}", transport.reason);
    }
    let interop: Box<dyn TransportOps> = if transport.kind == Transport::Direct {
        Box::new(direct::Direct::new(stream.clone(), options.storage_threshold))
    } else {
        Box::new(staged::Staged::new(stream.clone()))
    };
    Ok((Gpu { stream, device: device.clone(), transport }, interop))
}
