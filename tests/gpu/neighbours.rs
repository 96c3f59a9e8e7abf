//! Checks that cugl coexists with other CUDA code in the process, which has its own stream captures and contexts.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::panic::AssertUnwindSafe;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cugl::cust::event::{Event, EventFlags};
use cugl::cust::stream::{Stream, StreamFlags};
use cugl::cust::sys::{self, CUcontext, CUresult::CUDA_SUCCESS, CUstream};
use cugl::{Backend, Cuda, Error, Format, HostBlock, ReadOnly, ReadWrite, Ring, View};

use super::{MILLISECOND, stamp_at};
use crate::rig::Rig;

on_both_transports!(
    a_capture_is_refused_and_unharmed,
    a_map_or_unmap_under_capture_loses_nothing,
    a_profiler_leaves_captures_alone,
    another_context_is_respected,
    a_recording_and_other_threads_leave_each_other_alone
);

/// Runs `work` while `stream` is being captured, and says whether the capture survived.
pub fn captured(stream: CUstream, work: impl FnOnce()) -> bool {
    let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;
    assert_eq!(unsafe { sys::cuStreamBeginCapture_v2(stream, mode) }, CUDA_SUCCESS);
    work();
    unsafe { sys::cuStreamEndCapture(stream, &mut null_mut()) == CUDA_SUCCESS }
}

fn a_profiler_leaves_captures_alone(rig: &Rig<Cuda>) {
    let mut words = rig.device.array::<u32>(4).unwrap();
    let other = cugl::cust::stream::Stream::new(cugl::cust::stream::StreamFlags::NON_BLOCKING, None).unwrap();
    let profiler = cugl::Profiler::new(&rig.device);
    let mut calls = 0;
    let mut take = || calls += profiler.take().steps.iter().map(|step| step.calls).sum::<u64>();
    for stream in [other.as_inner(), rig.device.stream().raw_handle().cast()] {
        words.view().fill(0).unwrap();
        assert!(captured(stream, || {
            (0..100).for_each(|value| words.view().fill(value).unwrap());
            take();
        }));
    }
    rig.device.synchronize().unwrap();
    take();
    // The fills that were captured did not run.
    assert_eq!(calls, 102);
}

/// Another thread works on the default stream and waits for the device, as PyTorch does, and drops kernels.
fn a_recording_and_other_threads_leave_each_other_alone(rig: &Rig<Cuda>) {
    cugl::kernels! { struct Kernels { fn set_launches(value: u32); } }
    let [mut ours, mut theirs] = [(); 2].map(|()| rig.device.array::<u32>(1).unwrap());
    let address = theirs.view().address();
    let context = rig.device.stream().raw_context() as usize;
    let work = move || unsafe {
        let calls = [sys::cuCtxSetCurrent(context as _), sys::cuMemsetD32_v2(address, 7, 1), sys::cuCtxSynchronize()];
        assert_eq!(calls, [CUDA_SUCCESS; 3]);
    };
    let kernels = Kernels::load(&rig.device, dev_kernels::TYPED).unwrap();
    let is_over = AtomicBool::new(false);
    unsafe { kernels.set_launches(1, 1) }.unwrap();
    let mut kernels = Some(kernels);
    std::thread::scope(|scope| {
        // This thread also runs while the graphs are being instantiated.
        let busy = scope.spawn(|| std::iter::repeat_with(work).take_while(|()| !is_over.load(Relaxed)).count());
        let recordings = (0..20).map(|_| {
            cugl::Recording::new(ours.view(), |mut view| {
                let kernels = kernels.take();
                let logged = scope.spawn(move || crate::rig::logged(|| (work(), drop(kernels)).0)).join();
                assert!(logged.is_ok_and(|lines| lines.is_empty()));
                (0..50).try_for_each(|_| view.fill(1))
            })
        });
        let recordings = std::panic::catch_unwind(AssertUnwindSafe(|| recordings.collect::<cugl::Result<Vec<_>>>()));
        is_over.store(true, Relaxed);
        busy.join().unwrap();
        recordings.unwrap().unwrap()[0].replay(ours.view()).unwrap();
    });
    assert_eq!([ours.view().to_vec().unwrap(), theirs.view().to_vec().unwrap()], [[1], [7]]);
}

fn a_capture_is_refused_and_unharmed(rig: &Rig<Cuda>) {
    let mut buffer = rig.device.buffer_zeroed::<u32>(2).unwrap();
    let theirs = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let event = Event::new(EventFlags::DEFAULT).unwrap();
    let earlier = rig.device.stream().record_event().unwrap();
    for value in [1, 2] {
        let mut mapped = buffer.map(ReadWrite).unwrap();
        assert!(captured(theirs.as_inner(), || {
            event.record(&theirs).unwrap();
            assert_fails!(mapped.stream().wait_for_stream(&theirs), Error::Capturing { .. }, "capture");
            assert_fails!(mapped.stream().wait_for_event(&event), Error::Capturing { .. }, "capture");
            mapped.stream().wait_for_event(&earlier).unwrap();
            mapped.view().fill(value).unwrap();
        }));
        mapped.unmap().unwrap();
        assert_eq!(buffer.gl().read().unwrap(), [value; 2]);
    }
}

fn a_map_or_unmap_under_capture_loses_nothing(rig: &Rig<Cuda>) {
    let ours = rig.device.stream().as_inner();
    let theirs = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let mut buffer = rig.device.buffer_zeroed::<u32>(2).unwrap();
    for (value, stream) in [(1, ours), (2, theirs.as_inner())] {
        // cugl cannot detect another stream's capture until the driver has invalidated it.
        let survived = captured(stream, || match buffer.map(ReadWrite) {
            // A staged map makes no call that another stream's capture forbids.
            Ok(mapped) if rig.copies && stream != ours => std::mem::forget(mapped),
            outcome => assert_fails!(outcome, Error::Capturing { .. }, "end the capture"),
        });
        assert!(survived || stream != ours);

        let mut mapped = buffer.map(ReadWrite).unwrap();
        mapped.view().fill(value).unwrap();
        let survived = captured(stream, || assert_fails!(mapped.unmap(), Error::Capturing { .. }));
        assert!((survived || stream != ours) && buffer.info().mapped);
        assert_eq!(buffer.gl().read().unwrap(), [value; 2]);
    }
}

fn current() -> CUcontext {
    let mut context = null_mut();
    assert_eq!(unsafe { sys::cuCtxGetCurrent(&mut context) }, CUDA_SUCCESS);
    context
}

cugl::kernels!(struct Typed { fn add_to_slice(values: &mut [u32], amount: u32); });

/// Another CUDA context is current, as in an app with a video decoder.
fn another_context_is_respected(rig: &Rig<Cuda>) {
    let cuda = (rig.open)(&rig.gl);
    let block = HostBlock::<u8>::zeroed(&cuda, 1).unwrap();
    let mut buffer = cuda.buffer_zeroed::<u32>(4).unwrap();
    let texture = cuda.texture::<glium::Texture2d>(Format::R8, (1, 1)).unwrap();
    let (producer, ring) = Ring::<_, (), _>::newest(cuda.buffer_zeroed::<u8>(1).unwrap()).unwrap();

    let kernels = Typed::load(&cuda, dev_kernels::TYPED).unwrap();
    let mut theirs = null_mut();
    assert_eq!(unsafe { sys::cuCtxCreate_v2(&mut theirs, 0, cuda.device().ordinal as i32) }, CUDA_SUCCESS);
    let module = cugl::cust::module::Module::from_ptx(dev_kernels::PORTABLE_TESTING, &[]).unwrap();
    let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    let memory = cugl::cust::memory::DeviceBuffer::<u32>::zeroed(4).unwrap();
    let address = memory.as_device_ptr().as_raw();
    let enter = || assert_eq!(unsafe { sys::cuCtxSetCurrent(theirs) }, CUDA_SUCCESS);

    let mut mapped = buffer.map(ReadWrite).unwrap();
    enter();
    unsafe { stamp_at(&module, &stream, address, 4, 7, 20 * MILLISECOND) };
    mapped.stream().wait_for_stream(&stream).unwrap();
    mapped.view().copy_from(&unsafe { View::from_raw_parts(cuda.stream(), address, 4, ReadOnly) }.unwrap()).unwrap();
    enter();
    // SAFETY: the kernel stays within its slice.
    unsafe { kernels.add_to_slice(4, &mut mapped.view(), 1) }.unwrap();
    enter();
    drop((mapped, kernels));
    assert_eq!((current(), buffer.gl().read().unwrap()), (theirs, vec![8; 4]));

    let things: [Box<dyn std::any::Any>; 6] =
        [Box::new(block), Box::new(producer), Box::new(ring), Box::new(texture), Box::new(buffer), Box::new(cuda)];
    for (index, thing) in things.into_iter().enumerate() {
        drop(thing);
        assert_eq!(current(), theirs, "thing {index}");
    }
    drop((module, stream, memory));
    assert_eq!(unsafe { sys::cuCtxDestroy_v2(theirs) }, CUDA_SUCCESS);
}
