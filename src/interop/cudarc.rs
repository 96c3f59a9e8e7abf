//! Methods of [`View`] for the cudarc crate: copies to and from its slices, and launches of its kernels on a view.

use std::{mem::ManuallyDrop, sync::Arc};

use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut};

use crate::backend::Cuda;
use crate::bounds::check_len;
use crate::cuda::{ContextRestorer, Stream};
use crate::error::{Error, Result};
use crate::types::access::{Access, ReadOnly, Readable, Writable, WriteDiscard};
use crate::view::{Dirty, View};

/// Restricts an argument to cudarc's own slices and views. cudarc's pointer traits are safe to implement, so they prove
/// nothing about an address.
trait CudarcMemory {}

impl<T> CudarcMemory for CudaSlice<T> {}
impl<T> CudarcMemory for CudaView<'_, T> {}
impl<T> CudarcMemory for CudaViewMut<'_, T> {}

/// The backend's stream and one of cudarc's, in the same CUDA context.
struct StreamPair<'a> {
    ours: &'a Stream,
    theirs: usize,
    _keeps_theirs_alive: &'a CudaStream,
}

impl<'a> StreamPair<'a> {
    fn new(ours: &'a Stream, theirs: &'a CudaStream) -> Result<Self> {
        const LEGACY: usize = 1;
        const PER_THREAD: usize = 2;
        if theirs.context().cu_ctx().addr() != ours.context_handle() {
            let resource = format!("cudarc's stream on device {}", theirs.context().ordinal());
            return Err(Error::DifferentBackends { resource });
        }
        // The per-thread handle means this thread's stream, but the slice may have been used on another thread's. The
        // legacy default stream is ordered with all of them.
        let handle = match theirs.cu_stream().addr() {
            PER_THREAD => LEGACY,
            handle => handle,
        };
        for stream in [theirs.cu_stream().addr(), handle] {
            // SAFETY: the stream is live while it is borrowed.
            unsafe { ours.check_not_joining_capture(stream) }?;
        }
        Ok(Self { ours, theirs: handle, _keeps_theirs_alive: theirs })
    }

    /// Makes cudarc's stream wait for the work that is queued on ours.
    fn ours_first(&self) -> Result<()> {
        // SAFETY: both streams are live.
        unsafe { self.ours.order(*self.ours.handle(), self.theirs) }
    }

    /// Makes our stream wait for the work that is queued on cudarc's.
    fn theirs_first(&self) -> Result<()> {
        // SAFETY: both streams are live.
        unsafe { self.ours.order(self.theirs, *self.ours.handle()) }
    }

    /// Runs `work`, which queues on our stream, so that it is ordered as if it were on cudarc's.
    fn run_in_order(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.theirs_first()?;
        let outcome = work();
        // `work` may have queued something before it failed, so the streams are ordered in either case.
        let ordered = self.ours_first();
        outcome?;
        ordered
    }
}

/// A cudarc slice over a view's memory. The slice must never be dropped, because it would free that memory.
struct BorrowedSlice<'a, T> {
    slice: ManuallyDrop<CudaSlice<T>>,
    streams: StreamPair<'a>,
}

impl<T> Drop for BorrowedSlice<'_, T> {
    fn drop(&mut self) {
        let _context = ContextRestorer::new();
        // SAFETY: the slice is not used again.
        unsafe { ManuallyDrop::take(&mut self.slice) }.leak();
        // This is in `drop` so that an unmap waits for cudarc's work after a panic too.
        if let Err(error) = self.streams.theirs_first() {
            error.log("waiting for cudarc's stream");
        }
    }
}

/// Methods for the [`cudarc`] crate, with the `cudarc` feature.
///
/// cudarc must use the backend's device, so create its context with `CudaContext::new(cuda.device().ordinal)`. Each
/// method orders the backend's stream and cudarc's stream with each other, and none blocks the thread.
impl<T: Pod, A: Access> View<'_, T, A, Cuda> {
    /// Copies a cudarc slice or view into this view. The copy runs after the earlier work of both streams, and before
    /// their later work.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the lengths differ.
    /// - [`Error::DifferentBackends`] if `source` is in another CUDA context.
    /// - [`Error::Capturing`] if cudarc's stream is being captured and the backend's is not.
    /// - [`Error::Access`] if the view's map flags forbid writing.
    pub fn copy_from_cudarc(&mut self, source: &(impl DevicePtr<T> + CudarcMemory)) -> Result<()>
    where
        A: Writable,
    {
        let streams = StreamPair::new(self.stream(), source.stream())?;
        let (address, _records_the_read) = source.device_ptr(source.stream());
        // SAFETY: cudarc frees and writes the slice in its stream's order, which the copy becomes part of.
        let view = unsafe { View::from_raw_parts(streams.ours, address, source.len(), ReadOnly) }?;
        streams.run_in_order(|| self.copy_from(&view))
    }

    /// Copies this view into a cudarc slice or view. The copy runs after the earlier work of both streams, and before
    /// their later work.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the lengths differ.
    /// - [`Error::DifferentBackends`] if `target` is in another CUDA context.
    /// - [`Error::Capturing`] if cudarc's stream is being captured and the backend's is not.
    /// - [`Error::Access`] if the view's map flags forbid reading.
    pub fn copy_to_cudarc(&self, target: &mut (impl DevicePtrMut<T> + CudarcMemory)) -> Result<()>
    where
        A: Readable,
    {
        let theirs = target.stream().clone();
        let len = target.len();
        check_len(self.raw.source, self.len(), len)?;
        let streams = StreamPair::new(self.stream(), &theirs)?;
        let (address, _records_the_write) = target.device_ptr_mut(&theirs);
        // SAFETY: cudarc frees and uses the slice in its stream's order, which the copy becomes part of.
        let mut view = unsafe { View::from_raw_parts(streams.ours, address, len, WriteDiscard) }?;
        streams.run_in_order(|| view.copy_from(self))
    }

    /// Passes this view's memory to `work` as a `CudaView`, for cudarc kernels on `stream` to read. Nothing is copied.
    ///
    /// Whatever `work` queues on `stream` runs after the earlier work on this view, and before its later work and the
    /// unmap.
    ///
    /// # Errors
    /// - [`Error::DifferentBackends`] if `stream` is in another CUDA context.
    /// - [`Error::Capturing`] if `stream` is being captured and the backend's stream is not.
    /// - [`Error::Access`] if the view's map flags forbid reading.
    ///
    /// # Safety
    /// `work` must use the `CudaView` only on `stream`.
    pub unsafe fn with_cudarc<R>(&self, stream: &Arc<CudaStream>, work: impl FnOnce(CudaView<'_, T>) -> R) -> Result<R>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        Ok(work(self.borrow_as_slice(stream)?.slice.as_view()))
    }

    /// Like [`with_cudarc`](Self::with_cudarc), but passes a `CudaViewMut`, for kernels that write.
    ///
    /// ```no_run
    /// # use cugl::{Backend, Cuda, Headless, WriteDiscard, cudarc};
    /// # let cuda = Cuda::new(&Headless::new()?)?;
    /// # let mut buffer = cuda.buffer_zeroed::<f32>(4)?;
    /// let stream = cudarc::driver::CudaContext::new(cuda.device().ordinal)?.new_stream()?;
    /// let mut mapped = buffer.map(WriteDiscard)?;
    /// // SAFETY: only `stream` uses the view.
    /// unsafe { mapped.view().with_cudarc_mut(&stream, |mut view| stream.memset_zeros(&mut view)) }??;
    /// mapped.unmap()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`with_cudarc`](Self::with_cudarc), but [`Error::Access`] means that the map flags forbid writing.
    ///
    /// # Safety
    /// `work` must use the `CudaViewMut` only on `stream`.
    pub unsafe fn with_cudarc_mut<R>(
        &mut self,
        stream: &Arc<CudaStream>,
        work: impl FnOnce(CudaViewMut<'_, T>) -> R,
    ) -> Result<R>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let mut borrowed = self.borrow_as_slice(stream)?;
        self.note_written(Dirty::Possibly);
        Ok(work(borrowed.slice.as_view_mut()))
    }

    fn borrow_as_slice<'a>(&'a self, stream: &'a Arc<CudaStream>) -> Result<BorrowedSlice<'a, T>> {
        let streams = StreamPair::new(self.stream(), stream)?;
        streams.ours_first()?;
        // SAFETY: the memory is the view's, and the slice is leaked rather than dropped.
        let slice = unsafe { stream.upgrade_device_ptr(self.address, self.len()) };
        Ok(BorrowedSlice { slice: ManuallyDrop::new(slice), streams })
    }
}
