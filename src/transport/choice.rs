//! Chooses the CUDA device and the transport. These functions make no driver calls, so they can be tested on any
//! machine.

use crate::error::{Error, Result};
use crate::types::transport::{DeviceInfo, Reason, Transport, TransportInfo};

/// Chooses the requested device, or else the one that runs OpenGL, or else device 0, which CUDA takes to be the
/// fastest.
pub fn device(devices: &[DeviceInfo], asked: Option<usize>) -> Result<&DeviceInfo> {
    let index = asked.or_else(|| devices.iter().position(|device| device.drives_gl)).unwrap_or(0);
    devices.get(index).ok_or(Error::NoSuchDevice { api: "CUDA", index, count: devices.len() })
}

/// The reason why OpenGL cannot share memory with device `chosen`, if one is known without trying it.
pub fn obstacle(devices: &[DeviceInfo], chosen: &DeviceInfo, nvidia_gl: bool, renderer: &str) -> Option<Reason> {
    let renderer = renderer.to_owned();
    let cuda = Box::new(chosen.clone());
    match devices.iter().find(|device| device.drives_gl) {
        _ if chosen.drives_gl => None,
        Some(gl) => Some(Reason::OtherDevice { gl: Box::new(gl.clone()), cuda }),
        None if nvidia_gl => Some(Reason::HiddenDevice { renderer, cuda }),
        None => Some(Reason::ForeignGl { renderer }),
    }
}

/// Chooses the requested transport, or else the direct one unless `obstacle` returns a reason against it. `obstacle` is
/// called only if the direct transport is a candidate.
pub fn transport(
    asked: Option<(Transport, Reason)>,
    obstacle: impl FnOnce() -> Option<Reason>,
) -> Result<TransportInfo> {
    match asked {
        Some((kind @ Transport::Staged, reason)) => return Ok(TransportInfo { kind, reason }),
        Some((Transport::None, _)) => {
            return Err(Error::invalid("a backend for a GL context needs a transport", "use `build_without_gl`"));
        }
        _ => {}
    }
    match obstacle() {
        None => Ok(TransportInfo { kind: Transport::Direct, reason: Reason::SameDevice }),
        Some(reason) if asked.is_some() => Err(Error::DirectUnavailable { reason }),
        Some(reason) => Ok(TransportInfo { kind: Transport::Staged, reason }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decides for a host with two CUDA devices, of which `gl` drives OpenGL.
    fn decide(
        gl: Option<usize>,
        renderer: &str,
        device: Option<usize>,
        transport: Option<Transport>,
    ) -> Result<(usize, TransportInfo)> {
        let devices = [(0, "Alpha"), (1, "Beta")].map(|(ordinal, name)| DeviceInfo {
            ordinal,
            name: name.into(),
            drives_gl: gl == Some(ordinal),
        });
        let chosen = super::device(&devices, device)?;
        let obstacle = || obstacle(&devices, chosen, renderer.starts_with("NVIDIA"), renderer);
        Ok((chosen.ordinal, super::transport(transport.map(|kind| (kind, Reason::Requested)), obstacle)?))
    }

    #[test]
    fn the_default_is_the_device_that_drives_gl() {
        let (device, transport) = decide(Some(1), "NVIDIA Beta", None, None).unwrap();
        assert_eq!((device, transport.kind, transport.reason), (1, Transport::Direct, Reason::SameDevice));
    }

    #[test]
    fn another_device_is_staged_and_direct_names_both() {
        let (device, transport) = decide(Some(1), "NVIDIA Beta", Some(0), None).unwrap();
        assert_eq!((device, transport.kind), (0, Transport::Staged));
        let error = decide(Some(1), "NVIDIA Beta", Some(0), Some(Transport::Direct)).unwrap_err().to_string();
        assert!(error.contains("OpenGL runs on CUDA device 1 (Beta) and kernels on CUDA device 0 (Alpha)"), "{error}");
    }

    #[test]
    fn a_hidden_gl_device_is_staged_on_device_zero() {
        let (device, transport) = decide(None, "NVIDIA Gamma", None, None).unwrap();
        assert_eq!((device, transport.kind), (0, Transport::Staged));
        let error = decide(None, "NVIDIA Gamma", None, Some(Transport::Direct)).unwrap_err().to_string();
        assert!(["Gamma", "Alpha", "CUDA_VISIBLE_DEVICES"].iter().all(|part| error.contains(part)), "{error}");
    }

    #[test]
    #[cfg(not(windows))]
    fn foreign_gl_is_staged_with_the_remedy_that_fits() {
        let text = |renderer| decide(None, renderer, None, None).unwrap().1.to_string();
        assert!(text("Mesa Intel(R) Xe").contains("__NV_PRIME_RENDER_OFFLOAD=1"));
        assert!(text("D3D12 (NVIDIA GeForce RTX 4070)").contains("WSL2"));
    }

    #[test]
    fn staged_can_be_forced_and_a_missing_device_is_refused() {
        assert_eq!(decide(Some(0), "NVIDIA", None, Some(Transport::Staged)).unwrap().1.reason, Reason::Requested);
        let error = decide(Some(0), "NVIDIA", Some(2), None).unwrap_err();
        assert_eq!(error.to_string(), "there is no CUDA device 2: 2 are visible, numbered from 0");
    }
}
