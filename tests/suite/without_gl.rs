//! Checks backends that have no OpenGL context: computing works, and calls that need OpenGL return `Error::NeedsGl`.

use cugl::algorithms::{exclusive_sum, sort};
use cugl::{Auto, Backend, Cpu, Cuda, Error, Format, HostBlock, List, ReadOnly, Recording, Report, Transport};
use glium::index::PrimitiveType;

use crate::isolated::isolated;
use crate::rig::Vertex;

without_gl!(arrays_kernels_algorithms_and_recordings_work, what_needs_a_context_says_so);

fn arrays_kernels_algorithms_and_recordings_work(device: &Auto) {
    let kernels = dev_kernels::lists::Kernels::load(device).unwrap();
    let mut numbers = device.array::<u32>(4).unwrap();
    let mut count = device.array::<u32>(1).unwrap();
    let mut recording = Recording::new((numbers.view(), count.view()), |(numbers, count)| {
        let mut list = List(numbers, count);
        kernels.push_multiples(10, &mut list, 10, 3)?;
        sort(&mut list)
    })
    .unwrap();
    recording.replay((numbers.view(), count.view())).unwrap();
    exclusive_sum(&mut numbers).unwrap();

    let mut block = HostBlock::zeroed(device, 4).unwrap();
    numbers.view().copy_to_slice(&mut block).unwrap();
    assert_eq!(*block, [0, 0, 3, 9]);
    assert!(device.resources().contains(&numbers.info()));
}

fn what_needs_a_context_says_so(device: &Auto) {
    assert_fails!(device.buffer_zeroed::<f32>(3), Error::NeedsGl, "OpenGL context", "`without_gl`");
    assert_fails!(device.buffer_from_slice(&[1u8]), Error::NeedsGl);
    assert_fails!(device.vertex_buffer::<Vertex>(3), Error::NeedsGl);
    assert_fails!(device.index_buffer::<u32>(PrimitiveType::Points, 3), Error::NeedsGl);
    assert_fails!(device.texture::<glium::Texture2d>(Format::Rgba8, (1, 1)), Error::NeedsGl);
    assert_fails!(Report::of(device), Error::NeedsGl);

    let other = crate::rig::cpu().auto();
    let mut buffer = other.device.buffer_from_slice(&[7u8]).unwrap();
    assert_fails!(device.map(buffer.with(ReadOnly)), Error::NeedsGl);
    let (error, object) = device.try_share(buffer.into_gl()).unwrap_err();
    assert!(matches!(error, Error::NeedsGl), "{error}");
    assert_eq!(object.read().unwrap(), [7]);
}

#[test]
#[cfg(target_os = "linux")]
fn isolated_no_opengl_library_is_loaded() {
    isolated("without_gl::isolated_no_opengl_library_is_loaded", &[], || {
        arrays_kernels_algorithms_and_recordings_work(&Auto::without_gl().unwrap());
        let mapped = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(mapped.contains("libc.so"));
        for library in ["libEGL", "libGL", "libOpenGL"] {
            assert!(!mapped.contains(library), "{library} is loaded");
        }
    });
}

#[test]
fn isolated_the_environment_can_choose_the_cpu() {
    isolated("without_gl::isolated_the_environment_can_choose_the_cpu", &[("CUGL_BACKEND", "cpu")], || {
        let why = Auto::without_gl().unwrap().why_cpu().unwrap().to_string();
        assert!(why.contains("CUGL_BACKEND=cpu"), "{why}");
        assert_eq!(format!("{:?}", Cpu::without_gl().unwrap()), r#"Cpu("without OpenGL")"#);
    });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn cuda_has_a_device_and_no_transport() {
    let auto = Auto::without_gl().unwrap();
    let cuda = auto.cuda().expect("there is a GPU");
    assert_eq!((cuda.device().ordinal, cuda.device().drives_gl), (0, false));
    assert_eq!(cuda.transport().kind, Transport::None);
    assert_fails!(Cuda::builder().device(99).build_without_gl(), Error::NoSuchDevice { index: 99, .. });
}
