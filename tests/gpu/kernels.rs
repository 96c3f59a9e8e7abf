//! Checks the built-in kernel at full size, kernels launched through cust, and device memory that OpenGL does not own.

use cugl::cust::launch;
use cugl::cust::memory::{CopyDestination, DeviceBuffer};
use cugl::{Backend, Cuda, Error, Format, MapFlags, ReadOnly, ReadWrite, Region, View, double_exponent};
use glow::HasContext;

use super::{kernels, stamp_slowly};
use crate::rig::{self, Rig};

on_both_transports!(a_users_kernel_runs_on_a_view, device_buffers_copy_both_ways, pitched_memory_copies_to_images);

/// Checks every word against the GPU's own multiplier, with the doubled range misaligned at both ends.
#[test]
#[ignore = "needs an NVIDIA GPU with 17 GiB free"]
fn soak_all_bit_patterns_double_past_32_bit_indices() {
    let cuda = rig::direct().device;
    let module = kernels(&cuda);
    let stream = cuda.stream();
    let len = (1usize << 32) + 4099;
    let values = DeviceBuffer::<u32>::zeroed(len).unwrap();
    let counts = DeviceBuffer::<u64>::zeroed(2).unwrap();
    let start = values.as_device_ptr();
    let first = 3usize;
    let last = len - 2;
    // SAFETY: the kernels stay within `len`, and the buffers outlive the read that waits for them.
    unsafe {
        launch!(module.every_pattern<<<2048, 256, 0, stream>>>(start, len)).unwrap();
        double_exponent(
            View::from_raw_parts(stream, start.as_raw(), len, ReadWrite).unwrap().slice(first..last).unwrap(),
        )
        .unwrap();
        let counts = counts.as_device_ptr();
        launch!(module.count_wrongly_doubled<<<2048, 256, 0, stream>>>(start, len, first, last, counts)).unwrap();
    }
    assert_eq!(counts.as_host_vec().unwrap(), [0, len as u64]);
}

fn a_users_kernel_runs_on_a_view(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let mut buffer = rig.device.buffer_from_slice(&[1u32, 2, 3]).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let cugl::Natives::Cuda(mut view) = cugl::native(mapped.view().slice(1..).unwrap()).unwrap() else {
        panic!("not on CUDA")
    };
    let stream = view.stream();
    // SAFETY: the kernel stays within the length.
    unsafe { launch!(module.add<<<1, 32, 0, stream>>>(view.as_mut_ptr().unwrap(), view.len(), 10u32)) }.unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [1, 12, 13]);

    assert_fails!(buffer.map(MapFlags::ReadOnly).unwrap().view().as_mut_ptr(), Error::Access { .. });
    assert_fails!(buffer.map(MapFlags::WriteDiscard).unwrap().view().as_ptr(), Error::Access { .. });
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn custs_errors_pass_through_a_question_mark() {
    fn launch_nothing(cuda: &Cuda) -> cugl::Result<()> {
        let (module, stream) = (kernels(cuda), cuda.stream());
        // SAFETY: the driver refuses an empty grid.
        unsafe { launch!(module.add<<<0, 1, 0, stream>>>(0u64, 0usize, 0u32)) }?;
        Ok(())
    }
    assert_fails!(launch_nothing(&rig::direct().device), Error::Driver { code: 1, .. }, "CUDA_ERROR_INVALID_VALUE");
}

/// For a read-only mapping, the driver keeps OpenGL's host copy of the buffer. So a write that OpenGL misses proves
/// that the flag arrived.
#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_flags_reach_the_driver() {
    let cuda = rig::direct().device;
    let module = kernels(&cuda);
    let mut buffer = cuda.buffer_from_slice(&[1u32; 256]).unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [1; 256]);
    for (flags, expected) in [(MapFlags::ReadOnly, 1), (MapFlags::None, 2)] {
        stamp_slowly(&module, &buffer.map(flags).unwrap().view(), 2, 0);
        assert_eq!(buffer.gl().read().unwrap(), [expected; 256], "{flags}");
    }
}

fn device_buffers_copy_both_ways(rig: &Rig<Cuda>) {
    let mut plain = DeviceBuffer::from_slice(&[1f32, 2.0]).unwrap();
    let mut buffer = rig.device.buffer_zeroed(2).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    mapped.view().copy_from_device(&plain).unwrap();
    double_exponent(mapped.view()).unwrap();
    mapped.view().copy_to_device(&mut plain).unwrap();
    assert_eq!(plain.as_host_vec().unwrap(), [2.0, 4.0]);
    assert_fails!(mapped.view().slice(1..).unwrap().copy_from_device(&plain), Error::SizeMismatch { .. });
    mapped.view().slice(..0).unwrap().copy_to_device(&mut DeviceBuffer::zeroed(0).unwrap()).unwrap();
    // SAFETY: it is refused before any use.
    let misaligned = unsafe { View::<f32, _, _>::from_raw_parts(rig.device.stream(), 258, 1, ReadOnly) };
    assert_fails!(misaligned, Error::InvalidLayout { .. });
}

fn pitched_memory_copies_to_images(rig: &Rig<Cuda>) {
    let mut texture = rig.device.texture::<glium::Texture2d>(Format::R8, (3, 2)).unwrap();
    // The second pitch is more than the driver's own pitched copies take.
    for pitch in [512, 1 << 31] {
        let memory = DeviceBuffer::<u8>::zeroed(pitch + 3).unwrap();
        let rows = Region::new([0; 3], [3, 2, 1]).with_pitches(pitch, 0);
        // SAFETY: the memory outlives the copies, since the last one waits.
        let view = unsafe {
            View::<u8, _, _>::from_raw_parts(
                rig.device.stream(),
                memory.as_device_ptr().as_raw(),
                memory.len(),
                ReadWrite,
            )
        };
        let mut view = view.unwrap();
        let mut mapped = texture.map(ReadWrite).unwrap();
        mapped.view().copy_from_slice(&[1u8, 2, 3, 4, 5, 6]).unwrap();
        mapped.view().copy_region_to([0; 3], &mut view, rows).unwrap();
        let mut second_row = [0; 3];
        memory.index(pitch..).copy_to(&mut second_row).unwrap();
        assert_eq!(second_row, [4, 5, 6]);

        view.reborrow().slice(..3).unwrap().fill(9).unwrap();
        mapped.view().copy_region_from([0; 3], &view, rows).unwrap();
        assert_eq!(mapped.view().to_vec::<u8>().unwrap(), [9, 9, 9, 4, 5, 6]);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn large_buffers_get_storage_from_cuda_and_small_ones_do_not() {
    const ATTACHED_MEMORY_OBJECT_NV: u32 = 0x95a4;
    let Rig { device, raw, gl, .. } = &rig::direct();
    // SAFETY: the context is current, and glium binds nothing to this target.
    let is_attached = |name| unsafe {
        raw.bind_buffer(glow::QUERY_BUFFER, std::num::NonZeroU32::new(name).map(glow::NativeBuffer));
        let object = raw.get_buffer_parameter_i32(glow::QUERY_BUFFER, ATTACHED_MEMORY_OBJECT_NV);
        raw.bind_buffer(glow::QUERY_BUFFER, None);
        object != 0
    };
    let mut growing = device.buffer_from_slice(&[7u32]).unwrap();
    assert!(!is_attached(growing.info().name));
    growing.resize(8 << 20).unwrap();
    assert!(is_attached(growing.info().name));
    assert_eq!(growing.into_gl().slice(..2).unwrap().read().unwrap(), [7, 0]);

    let values: Vec<u32> = (0..9_000_001).collect();
    let shared =
        device.share(glium::IndexBuffer::new(gl, glium::index::PrimitiveType::Points, &values).unwrap()).unwrap();
    assert!(is_attached(shared.info().name) && shared.into_gl().read().unwrap() == values);

    let eager = Cuda::builder().storage_threshold(0).build(gl).unwrap();
    for (bytes, expected) in [((2 << 20) - 1, false), (2 << 20, true)] {
        let buffer = eager.buffer_zeroed::<u8>(bytes).unwrap();
        assert_eq!(is_attached(buffer.info().name), expected);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_launch_through_cust_cannot_be_recorded() {
    let cuda = crate::rig::direct().device;
    let module = kernels(&cuda);
    let mut array = cuda.array::<u32>(2).unwrap();
    let recording = cugl::Recording::new(array.view(), |view| {
        let stream = view.stream();
        // SAFETY: the kernel stays within the length.
        Ok(unsafe { launch!(module.add<<<1, 2, 0, stream>>>(view.address(), view.len(), 1u32)) }?)
    });
    assert_fails!(recording, Error::NotRecordable { .. }, "code other than cugl's");
    assert_eq!(array.view().to_vec().unwrap(), [0; 2]);
}
