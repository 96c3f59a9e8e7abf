//! Checks copies, launches and stream ordering with cudarc. The kernels are slow, so that missing ordering always
//! shows.

use std::sync::Arc;

use cugl::cudarc::driver::{CudaContext, CudaFunction, CudaStream, CudaViewMut, LaunchConfig, PushKernelArg};
use cugl::{Backend, Cuda, Error, ReadOnly, ReadWrite, WriteDiscard};

use super::{MILLISECOND, kernels, stamp_slowly};
use crate::rig::Rig;

on_both_transports!(
    every_kind_of_stream_is_ordered,
    another_threads_default_stream_is_ordered,
    a_panic_does_not_free_the_view,
    a_captured_stream_is_refused,
);

fn open(rig: &Rig<Cuda>) -> (Arc<CudaContext>, CudaFunction) {
    let context = CudaContext::new(rig.device.device().ordinal).unwrap();
    let module = context.load_module(dev_kernels::PORTABLE_TESTING.into()).unwrap();
    (context, module.load_function("slow_stamp").unwrap())
}

fn their_stamp(stream: &CudaStream, kernel: &CudaFunction, mut view: CudaViewMut<u32>, stamp: u32) {
    let (len, cycles) = (view.len(), 20 * MILLISECOND);
    // SAFETY: these are the kernel's parameters.
    unsafe {
        stream
            .launch_builder(kernel)
            .arg(&mut view)
            .arg(&len)
            .arg(&stamp)
            .arg(&cycles)
            .launch(LaunchConfig::for_num_elems(4))
    }
    .unwrap();
}

fn every_kind_of_stream_is_ordered(rig: &Rig<Cuda>) {
    let (context, kernel) = open(rig);
    let module = kernels(&rig.device);
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    for stream in [context.default_stream(), context.per_thread_stream(), context.new_stream().unwrap()] {
        let mut slice = stream.alloc_zeros::<u32>(4).unwrap();
        their_stamp(&stream, &kernel, slice.as_view_mut(), 1);
        buffer.map(WriteDiscard).unwrap().view().copy_from_cudarc(&slice).unwrap();
        assert_eq!(buffer.gl().read().unwrap(), [1; 4]);

        let mut mapped = buffer.map(ReadWrite).unwrap();
        stamp_slowly(&module, &mapped.view(), 2, 20 * MILLISECOND);
        mapped.view().copy_to_cudarc(&mut slice).unwrap();
        assert_eq!(stream.clone_dtoh(&slice).unwrap(), [2; 4]);
        assert_fails!(mapped.view().copy_from_cudarc(&slice.slice(1..)), Error::SizeMismatch { .. });

        stamp_slowly(&module, &mapped.view(), 3, 20 * MILLISECOND);
        // SAFETY: only `stream` uses the views.
        unsafe {
            assert_eq!(mapped.view().with_cudarc(&stream, |view| stream.clone_dtoh(&view)).unwrap().unwrap(), [3; 4]);
            mapped.view().with_cudarc_mut(&stream, |view| their_stamp(&stream, &kernel, view, 4)).unwrap();
        }
        mapped.unmap().unwrap();
        assert_eq!(buffer.gl().read().unwrap(), [4; 4]);
    }
}

fn another_threads_default_stream_is_ordered(rig: &Rig<Cuda>) {
    let (context, kernel) = open(rig);
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    let mut mapped = buffer.map(WriteDiscard).unwrap();
    let (send, receive) = std::sync::mpsc::channel();
    let (finish, finished) = std::sync::mpsc::channel::<()>();
    let worker = std::thread::spawn(move || {
        let stream = context.per_thread_stream();
        let mut slice = stream.alloc_zeros::<u32>(4).unwrap();
        their_stamp(&stream, &kernel, slice.as_view_mut(), 5);
        send.send(slice).unwrap();
        // The thread must not end, which would destroy its stream, before the copy is queued.
        finished.recv().unwrap();
    });
    mapped.view().copy_from_cudarc(&receive.recv().unwrap()).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [5; 4]);
    finish.send(()).unwrap();
    worker.join().unwrap();
}

fn a_panic_does_not_free_the_view(rig: &Rig<Cuda>) {
    let (context, kernel) = open(rig);
    let stream = context.new_stream().unwrap();
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let work = |view: CudaViewMut<u32>| {
            their_stamp(&stream, &kernel, view, 6);
            std::panic::resume_unwind(Box::new(()))
        };
        // SAFETY: only `stream` uses the view.
        unsafe { buffer.map(WriteDiscard).unwrap().view().with_cudarc_mut::<()>(&stream, work) }
    }));
    assert!(outcome.is_err());
    assert_eq!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap(), [6; 4]);
    context.check_err().unwrap();
}

fn a_captured_stream_is_refused(rig: &Rig<Cuda>) {
    let stream = open(rig).0.new_stream().unwrap();
    let mut buffer = rig.device.buffer_zeroed::<u32>(4).unwrap();
    let mut slice = stream.alloc_zeros::<u32>(4).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    assert!(super::neighbours::captured(stream.cu_stream().cast(), || {
        assert_fails!(mapped.view().copy_from_cudarc(&slice), Error::Capturing { .. });
        assert_fails!(mapped.view().copy_to_cudarc(&mut slice), Error::Capturing { .. });
        // SAFETY: the view is not used.
        assert_fails!(unsafe { mapped.view().with_cudarc(&stream, |_| ()) }, Error::Capturing { .. });
        mapped.view().fill(8).unwrap();
    }));
    mapped.unmap().unwrap();
    assert_eq!(buffer.gl().read().unwrap(), [8; 4]);
}
