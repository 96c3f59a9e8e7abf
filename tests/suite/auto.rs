//! Checks how `Auto` chooses a backend at run time, and what generic code can do with any backend.

use cugl::{
    Auto, Backend, Cpu, Cuda, Error, Format, Headless, Natives, ReadOnly, ReadWrite, Reason, Report, Transport,
};

use crate::isolated::isolated;
use crate::rig::{Contents, Rig, logged};

on_every_backend!(views_turn_native_together);

fn views_turn_native_together(rig: &Rig<impl Backend>) {
    let (device, other) = (&rig.device, (rig.open)(&rig.gl));
    let mut first = device.buffer_from_slice(&[1u8]).unwrap();
    let mut second = device.buffer_zeroed::<u8>(1).unwrap();
    let mut texture = device.texture::<glium::Texture2d>(Format::R8, (1, 1)).unwrap();
    let mut mapped =
        device.map((first.with(ReadOnly), vec![second.with(ReadWrite)], [texture.with(ReadWrite)])).unwrap();
    match cugl::native(mapped.view()).unwrap() {
        Natives::Cpu((from, mut to, [mut image])) => {
            assert!(device.cuda().is_none());
            to[0].as_mut_slice().unwrap()[0] = from.as_slice().unwrap()[0];
            image.copy_from(&from).unwrap();
        }
        Natives::Cuda((from, mut to, [mut image])) => {
            assert_eq!(from.stream().raw_handle(), device.cuda().unwrap().stream().raw_handle());
            to[0].copy_from(&from).unwrap();
            image.copy_from(&from).unwrap();
        }
    }
    device.synchronize().unwrap();

    let mut stranger = other.buffer_zeroed::<u8>(1).unwrap();
    let mut also_mapped = stranger.map(ReadOnly).unwrap();
    assert_fails!(cugl::native((mapped.view(), also_mapped.view())), Error::DifferentBackends { .. });
    assert_eq!(mapped.view().2[0].to_vec::<u8>().unwrap(), [1]);
    mapped.unmap().unwrap();
    assert_eq!(second.gl().contents(), [1]);
}

fn doubles(device: &Auto) -> bool {
    let mut buffer = device.buffer_from_slice(&[1f32]).unwrap();
    (0..3).for_each(|_| cugl::double_exponent(buffer.map(ReadWrite).unwrap().view()).unwrap());
    buffer.gl().contents() == [8.0]
}

/// Either there is no driver, or it sees no GPU.
#[test]
fn isolated_without_cuda_it_takes_the_cpu_and_says_why_once() {
    let variables = [("CUDA_VISIBLE_DEVICES", "-1"), ("CUGL_BACKEND", "")];
    isolated("auto::isolated_without_cuda_it_takes_the_cpu_and_says_why_once", &variables, || {
        let gl = Headless::new().unwrap();
        let why = Cuda::new(&gl).unwrap_err();
        assert!(matches!(why, Error::CudaUnavailable { .. } | Error::Driver { code: 34 | 100, .. }), "{why}");
        let warnings = logged(|| {
            let device = Auto::new(&gl).unwrap();
            assert!(device.cuda().is_none() && doubles(&device));
            assert_eq!((device.to_string(), device.why_cpu().unwrap().to_string()), ("CPU".into(), why.to_string()));
            let report = Report::of(&device).unwrap();
            assert_eq!((report.round_trip.unwrap(), &report.advice[0]), ("CPU".into(), &why.to_string()));
        });
        assert!(warnings.len() == 1 && warnings[0].contains(&why.to_string()), "{warnings:?}");
    });
}

#[test]
fn isolated_the_user_can_force_the_cpu() {
    isolated("auto::isolated_the_user_can_force_the_cpu", &[("CUGL_BACKEND", "CPU")], || {
        let device = Auto::new(&Headless::new().unwrap()).unwrap();
        assert!(device.why_cpu().unwrap().to_string().contains("CUGL_BACKEND=cpu") && doubles(&device));
    });
}

#[test]
fn isolated_an_unknown_backend_is_refused() {
    isolated("auto::isolated_an_unknown_backend_is_refused", &[("CUGL_BACKEND", "vulkan")], || {
        let gl = Headless::new().unwrap();
        assert_fails!(Auto::new(&gl), Error::Environment { .. }, "\"vulkan\"", "auto, staged or cpu");
        assert!(doubles(&Cpu::new(&gl).unwrap().into()));
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn isolated_the_user_can_force_the_staged_transport() {
    isolated("auto::isolated_the_user_can_force_the_staged_transport", &[("CUGL_BACKEND", "staged")], || {
        let device = Auto::new(&Headless::new().unwrap()).unwrap();
        let transport = device.cuda().unwrap().transport();
        assert!((transport.kind, &transport.reason) == (Transport::Staged, &Reason::Environment) && doubles(&device));
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn with_a_gpu_it_is_the_same_backend_as_its_cuda() {
    let gl = Headless::new().unwrap();
    let warnings = logged(|| {
        let device = Auto::new(&gl).unwrap();
        let cuda = device.cuda().unwrap();
        assert!(device.why_cpu().is_none() && cuda.transport().kind == Transport::Direct && doubles(&device));
        let buffer = cuda.buffer_zeroed::<u8>(1).unwrap();
        assert_eq!((device.resources(), device.to_string()), (vec![buffer.info()], cuda.to_string()));
        assert_eq!(Report::of(&device).unwrap().advice, [""; 0]);
    });
    assert_eq!(warnings, [""; 0]);
}
