//! Checks that work on a mapping is ordered with OpenGL, and with the caller's streams and events. The kernels are
//! slow, so that missing ordering always shows.

use cugl::cust::event::{Event, EventFlags, EventStatus};
use cugl::cust::memory::DeviceBuffer;
use cugl::cust::stream::{Stream, StreamFlags};
use cugl::{Backend, Cuda, ReadOnly, Ring, View, WriteDiscard};

use super::{MILLISECOND, kernels, stamp_at, stamp_slowly};
use crate::rig::{self, Rig};

mod gl_never_reads_an_old_stamp {
    on_gpu!(gl_never_reads_an_old_stamp: direct, cuda_storage, staged);
}

mod a_gl_write_comes_after_a_slow_kernel {
    on_gpu!(a_gl_write_comes_after_a_slow_kernel: direct, cuda_storage, staged);
}

on_both_transports!(
    the_callers_stream_waits_for_a_mapping,
    a_mapping_waits_for_the_callers_work,
    a_ring_skips_a_frame_that_is_still_running
);

/// A slow kernel stamps frame numbers, and OpenGL reads them straight after the unmap.
fn gl_never_reads_an_old_stamp(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let mut buffer = rig.device.buffer_zeroed::<u32>(4096 + rig.padding).unwrap();
    for frame in 1..=1000 {
        stamp_slowly(&module, &buffer.map(WriteDiscard).unwrap().view(), frame, MILLISECOND / 2);
        assert!(buffer.gl().slice(rig.padding..).unwrap().read().unwrap() == [frame; 4096], "frame {frame}");
    }
}

fn a_gl_write_comes_after_a_slow_kernel(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    for len in [1, 1 << 14, 1 << 15, 1 << 18].map(|len| len + rig.padding) {
        let mut buffer = rig.device.buffer_zeroed::<u32>(len).unwrap();
        for stamp in 1..=10 {
            let values = vec![stamp; len];
            stamp_slowly(&module, &buffer.map(WriteDiscard).unwrap().view(), 0, 3 * MILLISECOND);
            buffer.gl().write(&values);
            assert!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap() == values, "{len} words, stamp {stamp}");
        }
    }
}

fn the_callers_stream_waits_for_a_mapping(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    let theirs = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    let view = mapped.view();
    stamp_slowly(&module, &view, 1, 20 * MILLISECOND);
    // SAFETY: the stream is live, and the mapping waits for its work.
    unsafe {
        view.stream().make_raw_stream_wait(theirs.as_inner().cast()).unwrap();
        stamp_at(&module, &theirs, view.address(), 2, 2, 0);
        view.stream().wait_for_raw_stream(theirs.as_inner().cast()).unwrap();
    }
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [2, 2, 1, 1]);
}

fn a_mapping_waits_for_the_callers_work(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    let theirs = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let memory = DeviceBuffer::<u32>::zeroed(4).unwrap();
    let address = memory.as_device_ptr().as_raw();
    for stamp in [1, 2] {
        let mut mapped = buffer.map(WriteDiscard).unwrap();
        // SAFETY: the memory outlives the work, which the read at the end waits for.
        unsafe { stamp_at(&module, &theirs, address, 4, stamp, 20 * MILLISECOND) };
        if stamp == 1 {
            mapped.stream().wait_for_stream(&theirs).unwrap();
        } else {
            let event = Event::new(EventFlags::DEFAULT).unwrap();
            event.record(&theirs).unwrap();
            mapped.stream().wait_for_event(&event).unwrap();
        }
        // SAFETY: as above.
        let source = unsafe { View::from_raw_parts(rig.device.stream(), address, 4, ReadOnly) }.unwrap();
        mapped.view().copy_from(&source).unwrap();
        mapped.unmap().unwrap();
        assert_eq!(buffer.gl().read().unwrap(), [stamp; 4]);
    }
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn the_unmaps_event_completes_with_its_work() {
    let cuda = rig::direct().device;
    let module = kernels(&cuda);
    let mut buffer = cuda.buffer_zeroed::<u32>(4).unwrap();
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    stamp_slowly(&module, &mapped.view(), 1, 50 * MILLISECOND);
    let inside = mapped.stream().record_event().unwrap();
    mapped.unmap_with_event().unwrap().synchronize().unwrap();
    assert_eq!(inside.query().unwrap(), EventStatus::Ready);

    let primary = cugl::cust::context::Context::new(
        cugl::cust::device::Device::get_device(cuda.device().ordinal as u32).unwrap(),
    );
    assert_eq!(cuda.stream().raw_context(), primary.unwrap().as_raw());
}

fn a_ring_skips_a_frame_that_is_still_running(rig: &Rig<Cuda>) {
    let module = kernels(&rig.device);
    let (mut producer, mut ring) = Ring::newest(rig.device.buffer_zeroed::<u32>(4).unwrap()).unwrap();
    let mut publish = |step, cycles| {
        let mut slot = producer.begin().unwrap();
        stamp_slowly(&module, &slot.view(), step, cycles);
        let done = slot.view().stream().record_event().unwrap();
        slot.publish(step).map(|()| done).unwrap()
    };
    publish(1, 0);
    assert_eq!(ring.wait(1, std::time::Duration::MAX).unwrap(), 1);
    let slow = publish(2, 500 * MILLISECOND);
    let (buffer, &step) = ring.take().unwrap().next().unwrap();
    assert_eq!(buffer.read().unwrap(), [step; 4]);
    // The slow frame may be taken only if it has finished, as it has under a tool that makes launches synchronous.
    assert!(step == 1 || slow.query().unwrap() == EventStatus::Ready);

    drop(producer);
    ring.take().unwrap().for_each(drop);
    assert_eq!(ring.current().unwrap().0.read().unwrap(), [2; 4]);
}
