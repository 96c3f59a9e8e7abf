//! Lists the CUDA devices, and manages their primary contexts.

use std::ffi::{CStr, c_int};

use super::sys::{self, Handle, out};
use crate::error::Result;
use crate::gl::CurrentContext;
use crate::types::transport::DeviceInfo;

/// The newest CUDA version that the driver supports, as a major and a minor number.
pub(super) fn version() -> Result<(u32, u32)> {
    // SAFETY: the argument is an out-parameter.
    let version = out(|version| unsafe { sys::cuDriverGetVersion(version) })? as u32;
    Ok((version / 1000, version % 1000 / 10))
}

/// The driver's CUDA [`version`] as text, such as `13.0`.
pub(crate) fn driver_version() -> Result<String> {
    version().map(|(major, minor)| format!("{major}.{minor}"))
}

/// Refuses a driver that cannot load the built-in kernels, whose checked-in PTX is from CUDA 12.1.
pub(crate) fn check_driver_version() -> Result<()> {
    sys::require(version()?, (12, 1))
}

fn device(ordinal: usize) -> Result<c_int> {
    // SAFETY: the driver checks the ordinal.
    out(|device| unsafe { sys::cuDeviceGet(device, ordinal as c_int) })
}

/// The devices that the current GL context runs on.
fn devices_behind(gl: CurrentContext<'_>) -> Vec<c_int> {
    const GL_DEVICE_LIST_ALL: u32 = 1;
    let mut devices = [0; 8];
    // SAFETY: a GL context is current, and the array has the capacity given.
    let found = out(|found| unsafe { sys::cuGLGetDevices_v2(found, devices.as_mut_ptr(), 8, GL_DEVICE_LIST_ALL) });
    // The call fails with code 100, 304 or 999 if OpenGL runs on no CUDA device.
    let found = found.inspect_err(|error| log::debug!("no CUDA device drives \"{}\": {error}", gl.renderer));
    devices[..found.unwrap_or(0).min(8) as usize].to_vec()
}

/// Initialises the driver and lists its devices.
pub(crate) fn devices(gl: Option<CurrentContext<'_>>) -> Result<Vec<DeviceInfo>> {
    // SAFETY: the call takes no pointer.
    unsafe { sys::cuInit(0) }?;
    // SAFETY: the argument is an out-parameter.
    let count = out(|count| unsafe { sys::cuDeviceGetCount(count) })?;
    let behind_gl = gl.map(devices_behind).unwrap_or_default();

    let describe = |ordinal| {
        let device = device(ordinal)?;
        let mut name = [0u8; 256];
        // SAFETY: the array is longer than the length given.
        unsafe { sys::cuDeviceGetName(name.as_mut_ptr().cast(), 255, device) }?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned();
        Ok(DeviceInfo { ordinal, name, drives_gl: behind_gl.contains(&device) })
    };
    (0..count as usize).map(describe).collect()
}

/// A device's primary context. It is never released: the runtime API, cudarc and the user's modules live in it too,
/// and its last release would destroy them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PrimaryContext {
    pub(super) handle: Handle,
    pub(super) device: c_int,
}

impl PrimaryContext {
    pub fn retain(ordinal: usize) -> Result<Self> {
        let device = device(ordinal)?;
        // SAFETY: the device is the driver's own, and the pointer an out-parameter.
        let handle = out(|handle| unsafe { sys::cuDevicePrimaryCtxRetain(handle, device) })?;
        Ok(Self { handle, device })
    }

    pub fn attribute(self, attribute: c_int) -> Result<u32> {
        // SAFETY: the pointer is an out-parameter.
        out(|value| unsafe { sys::cuDeviceGetAttribute(value, attribute, self.device) })
    }

    /// Makes the context current on this thread. It stays current, so that the user's own cust calls work.
    pub fn bind(self) -> Result<()> {
        // SAFETY: the context lives as long as the process.
        unsafe { sys::cuCtxSetCurrent(self.handle) }
    }

    /// Binds the context before something is released. An error is ignored, because the release is worth trying anyway
    /// and reports its own.
    pub fn bind_for_release(self) {
        _ = self.bind();
    }
}

/// A guard that restores the thread's current CUDA context when it is dropped.
pub(crate) struct ContextRestorer(Option<Handle>);

impl ContextRestorer {
    pub fn new() -> Self {
        // SAFETY: the argument is an out-parameter.
        Self(out(|context| unsafe { sys::cuCtxGetCurrent(context) }).ok())
    }
}

impl Drop for ContextRestorer {
    fn drop(&mut self) {
        let Some(context) = self.0 else { return };
        // SAFETY: the handle is null, or the context that was current on this thread when the guard was made.
        if let Err(error) = unsafe { sys::cuCtxSetCurrent(context) } {
            error.log("restoring the CUDA context");
        }
    }
}
