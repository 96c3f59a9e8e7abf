//! Checks which device and transport are chosen under real drivers and their environment variables.

use cugl::{Auto, Backend, Cuda, Error, Headless, ReadWrite, Reason, Report, Transport};

use crate::isolated::isolated;
use crate::rig::logged;

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn nvidias_gl_is_shared_directly() {
    let gl = Headless::new().unwrap();
    let warnings = logged(|| {
        let cuda = Cuda::new(&gl).unwrap();
        assert_eq!((cuda.transport().kind, &cuda.transport().reason), (Transport::Direct, &Reason::SameDevice));
        assert!(cuda.device().drives_gl && cuda.to_string().contains(&cuda.device().name));
        let forced = Cuda::builder().transport(Transport::Staged).build(&gl).unwrap();
        assert_eq!(forced.transport().reason, Reason::Requested);
    });
    assert_eq!(warnings, [""; 0]);
    assert_fails!(Cuda::builder().device(99).build(&gl), Error::NoSuchDevice { api: "CUDA", index: 99, .. });

    let report = Report::of(&Auto::new(&gl).unwrap()).unwrap();
    assert!(report.round_trip.is_ok() && report.advice.is_empty(), "{report}");
    assert_eq!(report.devices.iter().filter(|device| device.drives_gl).count(), 1);
}

/// OpenGL is on another driver than NVIDIA's, as on a hybrid laptop or under WSL2.
#[test]
#[ignore = "needs an NVIDIA GPU, with EGL pointed at Mesa"]
fn foreign_gl_falls_back_with_one_warning() {
    let gl = Headless::new().unwrap();
    let report = Report::of(&Auto::new(&gl).unwrap()).unwrap();
    assert!(!report.gl_vendor.contains("NVIDIA"), "this test needs OpenGL on Mesa");
    assert!(report.round_trip.is_ok() && report.to_string().contains("does not drive"), "{report}");

    let warnings = logged(|| {
        let cuda = Cuda::new(&gl).unwrap();
        assert!(
            cuda.transport().kind == Transport::Staged && matches!(cuda.transport().reason, Reason::ForeignGl { .. })
        );
        let mut buffer = cuda.buffer_from_slice(&[1f32]).unwrap();
        (0..3).for_each(|_| cugl::double_exponent(buffer.map(ReadWrite).unwrap().view()).unwrap());
        assert_eq!(buffer.gl().read().unwrap(), [8.0]);
    });
    let remedy = "__NV_PRIME_RENDER_OFFLOAD=1";
    assert!(
        warnings.len() == 1 && warnings[0].contains(&report.gl_renderer) && warnings[0].contains(remedy),
        "{warnings:?}"
    );
    let required = Cuda::builder().transport(Transport::Direct).build(&gl);
    assert_fails!(required, Error::DirectUnavailable { .. }, &report.gl_renderer, remedy);
}

/// `CUDA_VISIBLE_DEVICES` hides OpenGL's device, as far as one GPU can show it.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn isolated_hiding_every_device_is_explained() {
    isolated("hosts::isolated_hiding_every_device_is_explained", &[("CUDA_VISIBLE_DEVICES", "")], || {
        let gl = Headless::new().unwrap();
        assert_fails!(Cuda::new(&gl), Error::Driver { call: "cuInit", code: 100, .. }, "CUDA_VISIBLE_DEVICES");
        assert!(Report::of(&Auto::new(&gl).unwrap()).unwrap().advice[0].contains("CUDA_VISIBLE_DEVICES"));
    });
}

/// With this variable, driver 580's CUDA cannot see the GL context, so the transport is staged.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn isolated_threaded_gl_still_works() {
    isolated("hosts::isolated_threaded_gl_still_works", &[("__GL_THREADED_OPTIMIZATIONS", "1")], || {
        let cuda = Cuda::new(&Headless::new().unwrap()).unwrap();
        let mut buffer = cuda.buffer_from_slice(&[1f32; 1 << 16]).unwrap();
        for _ in 0..10 {
            cugl::double_exponent(buffer.map(cugl::ReadWrite).unwrap().view()).unwrap();
        }
        assert!(buffer.gl().read().unwrap() == [1024.0; 1 << 16]);
    });
}

#[test]
#[ignore = "needs NVIDIA's kernel driver"]
fn isolated_offload_is_requested_once() {
    isolated("hosts::isolated_offload_is_requested_once", &[], || {
        // SAFETY: the process's other thread only waits for this one.
        unsafe {
            ["__NV_PRIME_RENDER_OFFLOAD", "__GLX_VENDOR_LIBRARY_NAME"]
                .iter()
                .for_each(|name| std::env::remove_var(name));
            assert!(cugl::prefer_nvidia_gpu() && !cugl::prefer_nvidia_gpu());
        }
        assert_eq!(std::env::var("__GLX_VENDOR_LIBRARY_NAME").unwrap(), "nvidia");
        assert_eq!(Cuda::new(&Headless::new().unwrap()).unwrap().transport().kind, Transport::Direct);
    });
}
