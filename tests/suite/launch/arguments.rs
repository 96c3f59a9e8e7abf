//! Checks how values, views and launch sizes are validated and passed to a kernel.

use cugl::{Auto, Backend, Error, Format, Launch, MapFlags, ReadOnly, ReadWrite, Ring, View, half::f16};

use super::{Body, Checked, MILLISECOND, typed};
use crate::rig::{self, Rig};

on_cpu_and!(both: every_kind_of_value_arrives, a_view_is_checked_before_the_launch);

on_cpu_and!(
    direct:
    variables_keep_their_order_with_launches_on_a_slot,
    a_checked_build_reports_an_index_and_touches_nothing,
);

without_gl!(
    a_launch_is_sized_within_the_limits,
    variables_are_views,
    work_is_timed_on_the_gpu_and_outlives_its_kernels,
    a_queued_read_comes_after_a_slow_kernel,
);

fn every_kind_of_value_arrives(rig: &Rig<Auto>) {
    let device = rig.device.clone();
    let kernels = typed(&device);
    let mut seen = device.buffer_zeroed::<f64>(3).unwrap();
    // Unsuffixed numbers take the declared types.
    kernels.echo(1, &mut seen.map(ReadWrite).unwrap().view(), 3, -7, 3.0).unwrap();
    assert_eq!(seen.gl().read().unwrap(), [3.0, -7.0, 3.0]);

    let mut bodies = device.array::<Body>(300).unwrap();
    let body = Body { position: [1.0, 2.0, 3.0], id: 4 };
    let mut most = bodies.view().slice(1..).unwrap();
    kernels.mixed(299, &mut most, true, -100, body, 1, [0.0, 0.0, 0.0, 10.0], f16::from_f32(0.5)).unwrap();
    let bodies = bodies.view().to_vec().unwrap();
    assert!(bodies[0].id == 0 && bodies[1..] == [Body { position: [-88.5, -2.0, 3.0], id: 4 }; 299]);

    let mut x = device.buffer_from_slice(&[1u32, 2]).unwrap();
    let mut y = device.array::<u32>(2).unwrap();
    kernels.axpy_u32(2, 3, &x.map(ReadOnly).unwrap().view(), &mut y.view()).unwrap();
    kernels.advance_by_2(2, &mut y.view()).unwrap();
    assert_eq!(y.view().to_vec().unwrap(), [5, 8]);
}

fn a_view_is_checked_before_the_launch(rig: &Rig<Auto>) {
    let kernels = typed(&rig.device);
    let values = [0f32, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    let mut buffer = rig.device.buffer_from_slice(&values).unwrap();
    let mut swap = |flags: MapFlags, start: usize| {
        let mut mapped = buffer.map(flags).unwrap();
        kernels.swap_ends(1, &mut mapped.view().slice(start..start + 4)?.reinterpret()?, 1)
    };
    assert_fails!(swap(MapFlags::None, 1), Error::InvalidLayout { .. }, "`vectors`", "4 bytes past", "the 16");
    assert_fails!(swap(MapFlags::ReadOnly, 0), Error::Access { verb: "written", .. });
    swap(MapFlags::None, 4).unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [0.0, 1.0, 2.0, 3.0, 7.0, 5.0, 6.0, 4.0]);
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn a_launch_goes_on_the_stream_of_its_views() {
    let cuda = rig::direct().device;
    let kernels = typed(&cuda);
    let mut array = cuda.array::<u32>(4).unwrap();
    let address = array.view().address();
    let mut foreign = unsafe { View::<u32, _, _>::from_raw_parts(cuda.stream(), address, 2, ReadWrite) }.unwrap();
    kernels.add_to_slice(4, &mut foreign, 9).unwrap();
    assert_eq!(array.view().to_vec().unwrap(), [9, 9, 0, 0]);

    // A thread that has never had a CUDA context.
    let stream = cuda.stream();
    let on_new_thread =
        || unsafe { kernels.add_to_slice(1, &mut View::from_raw_parts(stream, address, 1, ReadWrite)?, 1) };
    std::thread::scope(|scope| scope.spawn(on_new_thread).join()).unwrap().unwrap();
    assert_eq!(array.view().to_vec().unwrap(), [10, 9, 0, 0]);

    let (mut producer, mut ring) = Ring::in_order(vec![cuda.buffer_zeroed::<u32>(2).unwrap()]).unwrap();
    let thread = std::thread::spawn(move || {
        let mut slot = producer.begin()?;
        let mut view = slot.view();
        kernels.spin(2, 20 * MILLISECOND, &mut view, 5)?;
        // If this fill were not on the kernel's stream, it would run first.
        view.slice(1..)?.fill(6)?;
        slot.publish(())
    });
    thread.join().unwrap().unwrap();
    assert_eq!(ring.take().unwrap().next().unwrap().0.read().unwrap(), [5, 6]);
}

fn a_launch_is_sized_within_the_limits(device: &Auto) {
    let kernels = typed(device);
    let mut seen = device.array::<u32>(7).unwrap();
    let too_wide = kernels.add_to_slice(Launch::grid([1], [64, 64]), &mut seen.view(), 1);
    assert_fails!(too_wide, Error::LaunchLimit { asked: 4096, limit: 1024, .. }, "`add_to_slice`");

    let mut geometry = |launch: Launch, words| {
        seen.view().fill(0)?;
        kernels.geometry(launch, &mut seen.view(), words)?;
        seen.view().to_vec()
    };
    // The kernel's launch bounds allow 128 threads.
    assert_eq!(geometry(1000.into(), 0).unwrap(), [8, 1, 1, 128, 1, 1, 0]);
    assert_eq!(geometry([33, 9].into(), 0).unwrap(), [3, 2, 1, 16, 8, 1, 0]);
    assert_eq!(geometry([9, 8, 3].into(), 0).unwrap(), [2, 1, 2, 8, 8, 2, 0]);
    assert_eq!(geometry(Launch::grid([2, 3], [4]).shared_memory(64 << 10), 16384).unwrap(), [2, 3, 1, 4, 1, 1, 16384]);
    assert_eq!(geometry(0.into(), 0).unwrap(), [0; 7]);
    assert_eq!(geometry(Launch::grid([4, 0], [1]), 0).unwrap(), [0; 7]);
    assert_fails!(geometry(Launch::from(1).block([256]), 0), Error::LaunchLimit { asked: 256, limit: 128, .. });
    assert_fails!(geometry(Launch::from(1).shared_memory(1 << 20), 0), Error::LaunchLimit { .. }, "shared memory");
    assert_fails!(geometry(Launch::grid([1, 65536], [1]), 0), Error::LaunchLimit { limit: 65535, .. }, "along y");
}

fn variables_are_views(device: &Auto) {
    let mut kernels = typed(device);
    let mut values = device.array::<f32>(4).unwrap();
    assert_eq!(kernels.weights().unwrap().to_vec().unwrap(), [1.0, 2.0, 3.0]);
    kernels.weights().unwrap().slice(..1).unwrap().fill(5.0).unwrap();
    values.view().fill(1.0).unwrap();
    (0..2).for_each(|_| kernels.weigh(4, &mut values.view()).unwrap());
    assert_eq!(values.view().to_vec().unwrap(), [25.0, 4.0, 9.0, 25.0]);
    assert_eq!(kernels.launches().unwrap().to_vec().unwrap(), [2]);
}

fn variables_keep_their_order_with_launches_on_a_slot(rig: &Rig<Auto>) {
    let device = rig.device.clone();
    let mut kernels = typed(&device);
    let mut array = device.array::<u32>(1).unwrap();
    let (mut producer, _ring) = Ring::in_order(vec![device.buffer_zeroed::<u32>(1).unwrap()]).unwrap();
    // This slow kernel delays the next write, which is on the same stream.
    kernels.spin(1, 20 * MILLISECOND, &mut array.view(), 0).unwrap();
    kernels.launches().unwrap().fill(10).unwrap();
    let produce = move || {
        let mut slot = producer.begin()?;
        kernels.count_slowly(1, 0, &mut slot.view())?;
        assert_eq!(slot.view().to_vec()?, [11]);
        kernels.count_slowly(1, 20 * MILLISECOND, &mut slot.view())?;
        assert_eq!(kernels.launches()?.to_vec()?, [12]);
        kernels.count_slowly(1, 20 * MILLISECOND, &mut slot.view())?;
        kernels.set_launches(1, 50)?;
        kernels.count_slowly(1, 0, &mut slot.view())?;
        assert_eq!(slot.view().to_vec()?, [51]);

        let mut recording = cugl::Recording::new(slot.view(), |mut view| {
            kernels.set_launches(1, 70).and_then(|()| kernels.count_slowly(1, 20 * MILLISECOND, &mut view))
        })?;
        for _ in 0..2 {
            kernels.launches()?.fill(0)?;
            recording.replay(slot.view())?;
            assert_eq!(kernels.launches()?.to_vec()?, [71]);
        }
        let refused = cugl::Recording::new(slot.view(), |_| kernels.launches()?.fill(1));
        assert_fails!(refused, Error::NotRecordable { .. }, "none of the recording's views");
        slot.publish(())
    };
    std::thread::spawn(produce).join().unwrap().unwrap();
}

/// The only assertion about the time is a lower bound, for a kernel that spins for 20 million cycles.
fn work_is_timed_on_the_gpu_and_outlives_its_kernels(device: &Auto) {
    let kernels = typed(device);
    let mut array = device.array::<u32>(1).unwrap();
    let time = device.time(|| kernels.spin(1, 10 * MILLISECOND, &mut array.view(), 1)).unwrap();
    assert!(time.as_millis() >= 2, "{time:?}");
    kernels.spin(1, 10 * MILLISECOND, &mut array.view(), 2).unwrap();
    drop(kernels);
    assert_eq!(array.view().to_vec().unwrap(), [2]);
}

/// The indices are outside the view but inside the array, so nothing could fault even if the checks did not work.
fn a_checked_build_reports_an_index_and_touches_nothing(rig: &Rig<Auto>) {
    let device = rig.device.clone();
    let kernels = Checked::load(&device, dev_kernels::CHECKED).unwrap();
    let mut array = device.array::<u32>(4).unwrap();
    array.view().copy_from_slice(&[1, 2, 3, 4]).unwrap();
    let mut move_word = |from, to| kernels.move_word(1, &mut array.view().slice(1..3)?, from, to);
    assert_fails!(move_word(0, 2), Error::InvalidAccess { line: 7, .. }, "`move_word`", "index 2", "`words`");
    assert_fails!(move_word(-1, 0), Error::InvalidAccess { .. }, "index -1");
    move_word(1, 1).unwrap();
    assert_eq!(array.view().to_vec().unwrap(), [1, 2, 103, 4]);

    let mut texture = device.texture::<glium::Texture2d>(Format::R32F, (2, 1)).unwrap();
    let mut mapped = texture.map(ReadWrite).unwrap();
    let mut image = mapped.view();
    assert_fails!(kernels.set_texel(1, &mut image, 0, 3), Error::InvalidAccess { line: 10, .. }, "`image`");
    kernels.set_texel(1, &mut image, 1, 0).unwrap();
    assert_eq!(image.to_vec::<f32>().unwrap(), [0.0, 1.0]);
}

fn a_queued_read_comes_after_a_slow_kernel(device: &Auto) {
    let kernels = typed(device);
    let mut array = device.array::<u32>(1).unwrap();
    kernels.spin(1, 30 * MILLISECOND, &mut array.view(), 1).unwrap();
    let read = array.view().queue_read().unwrap();
    array.view().queue_write(&[2]).unwrap();
    assert!(read.poll().unwrap().is_none_or(|words| words == [1]));
    assert_eq!((read.wait().unwrap(), array.view().to_vec().unwrap()), (&[1][..], vec![2]));
}
