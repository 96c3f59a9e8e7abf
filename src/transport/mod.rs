//! How a GL object's bytes get to a queue and back: directly, staged through host memory, or as the CPU's copy.

mod choice;
mod direct;
mod host;
mod interface;
mod staged;

use std::sync::Arc;

pub(crate) use host::HostCopies;
pub(crate) use interface::{BindingId, Interop, MapBatch, MapPlan, Preserve};

use crate::cuda::{self, PrimaryContext, Stream};
use crate::error::Result;
use crate::gl::CurrentContext;
use crate::types::transport::{DeviceInfo, Reason, Transport, TransportInfo};

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub device: Option<usize>,
    /// The transport that is required, and who requires it.
    pub transport: Option<(Transport, Reason)>,
    /// The size from which buffers get storage from CUDA.
    pub storage_threshold: usize,
}

/// Where a backend's kernels run.
pub(crate) struct Gpu {
    pub stream: Arc<Stream>,
    pub device: DeviceInfo,
    pub transport: TransportInfo,
}

/// Chooses among the devices, and makes a stream on that one.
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
pub(crate) fn open(gl: CurrentContext<'_>, options: &Options) -> Result<(Gpu, Box<dyn Interop>)> {
    let devices = cuda::devices(Some(gl))?;
    let (device, stream) = open_device(&devices, options.device)?;
    let transport = choice::transport(options.transport.clone(), || {
        choice::obstacle(&devices, device, gl.is_nvidia(), &gl.renderer).or_else(|| {
            let cause = cuda::trial(gl).err()?.to_string();
            Some(Reason::Refused { renderer: gl.renderer.clone(), cause })
        })
    })?;
    if transport.kind == Transport::Staged && options.transport.is_none() {
        log::warn!("copying through host memory at each hand-over, because {}", transport.reason);
    }
    let interop: Box<dyn Interop> = if transport.kind == Transport::Direct {
        Box::new(direct::Direct::new(stream.clone(), options.storage_threshold))
    } else {
        Box::new(staged::Staged::new(stream.clone()))
    };
    Ok((Gpu { stream, device: device.clone(), transport }, interop))
}
