//! cudarc's slices and streams.

use std::{mem::ManuallyDrop, sync::Arc};

use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut};

use crate::backend::Cuda;
use crate::bounds::check_len;
use crate::cuda::{ContextRestorer, Stream};
use crate::error::{Error, Result};
use crate::types::access::{Access, ReadOnly, Readable, Writable, WriteDiscard};
use crate::view::{Dirty, View};

/// cudarc's own slices and views. Its pointer traits are safe to implement, so they prove nothing about an address.
trait CudarcMemory {}

impl<T> CudarcMemory for CudaSlice<T> {}
impl<T> CudarcMemory for CudaView<'_, T> {}
impl<T> CudarcMemory for CudaViewMut<'_, T> {}

/// Our stream and one of cudarc's, in the same context.
struct Pair<'a> {
    ours: &'a Stream,
    theirs: usize,
    _keeps_theirs_alive: &'a CudaStream,
}

impl<'a> Pair<'a> {
    fn new(ours: &'a Stream, theirs: &'a CudaStream) -> Result<Self> {
        const LEGACY: usize = 1;
        const PER_THREAD: usize = 2;
        if theirs.context().cu_ctx().addr() != ours.context_handle() {
            let resource = format!("cudarc's stream on device {}", theirs.context().ordinal());
            return Err(Error::DifferentBackends { resource });
        }
        // The per-thread handle means this thread's stream, but the slice may have been used on another thread's. The
        // legacy stream is ordered with all of them.
        let handle = match theirs.cu_stream().addr() {
            PER_THREAD => LEGACY,
            handle => handle,
        };
        for stream in [theirs.cu_stream().addr(), handle] {
            // SAFETY: the stream is live while it is borrowed.
            unsafe { ours.check_apart(stream) }?;
        }
        Ok(Self { ours, theirs: handle, _keeps_theirs_alive: theirs })
    }

    fn ours_first(&self) -> Result<()> {
        // SAFETY: both streams are live.
        unsafe { self.ours.order(*self.ours.handle(), self.theirs) }
    }

    fn theirs_first(&self) -> Result<()> {
        // SAFETY: both streams are live.
        unsafe { self.ours.order(self.theirs, *self.ours.handle()) }
    }

    /// Slots work on our stream into the order of theirs.
    fn on_ours(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.theirs_first()?;
        work().and(self.ours_first())
    }
}

/// A view dressed as a cudarc slice, which would free the memory if it were dropped.
struct Disguise<'a, T> {
    slice: ManuallyDrop<CudaSlice<T>>,
    pair: Pair<'a>,
}

impl<T> Drop for Disguise<'_, T> {
    fn drop(&mut self) {
        let _context = ContextRestorer::new();
        // SAFETY: the slice is not used again.
        unsafe { ManuallyDrop::take(&mut self.slice) }.leak();
        // This is in `drop` so that an unmap waits for cudarc's work after a panic too.
        if let Err(error) = self.pair.theirs_first() {
            error.log("waiting for cudarc's stream");
        }
    }
}

/// cudarc must be on the backend's device: `CudaContext::new(cuda.device().ordinal)`. None of these block the thread.
impl<T: Pod, A: Access> View<'_, T, A, Cuda> {
    /// Copies in a cudarc slice or view of the same length, in the order of both streams.
    pub fn copy_from_cudarc(&mut self, source: &(impl DevicePtr<T> + CudarcMemory)) -> Result<()>
    where
        A: Writable,
    {
        let pair = Pair::new(self.stream(), source.stream())?;
        let (address, _records_the_read) = source.device_ptr(source.stream());
        // SAFETY: cudarc frees and writes the slice in its stream's order, which the copy becomes part of.
        let view = unsafe { View::from_raw_parts(pair.ours, address, source.len(), ReadOnly) }?;
        pair.on_ours(|| self.copy_from(&view))
    }

    /// Copies the elements to a cudarc slice or view of the same length, in the order of both streams.
    pub fn copy_to_cudarc(&self, target: &mut (impl DevicePtrMut<T> + CudarcMemory)) -> Result<()>
    where
        A: Readable,
    {
        let (theirs, len) = (target.stream().clone(), target.len());
        check_len(self.raw.source, self.len(), len)?;
        let pair = Pair::new(self.stream(), &theirs)?;
        let (address, _records_the_write) = target.device_ptr_mut(&theirs);
        // SAFETY: cudarc frees and uses the slice in its stream's order, which the copy becomes part of.
        let mut view = unsafe { View::from_raw_parts(pair.ours, address, len, WriteDiscard) }?;
        pair.on_ours(|| view.copy_from(self))
    }

    /// Lends the elements to `work` as a cudarc view, to read in kernels on `stream`.
    ///
    /// What `work` queues comes after earlier work on this view, and before later work and the unmap.
    ///
    /// # Safety
    /// `work` uses the view only on `stream`.
    pub unsafe fn with_cudarc<R>(&self, stream: &Arc<CudaStream>, work: impl FnOnce(CudaView<'_, T>) -> R) -> Result<R>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        Ok(work(self.disguise(stream)?.slice.as_view()))
    }

    /// [`with_cudarc`](Self::with_cudarc) for kernels that write.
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
    /// # Safety
    /// `work` uses the view only on `stream`.
    pub unsafe fn with_cudarc_mut<R>(
        &mut self,
        stream: &Arc<CudaStream>,
        work: impl FnOnce(CudaViewMut<'_, T>) -> R,
    ) -> Result<R>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let mut disguise = self.disguise(stream)?;
        self.note_written(Dirty::Possibly);
        Ok(work(disguise.slice.as_view_mut()))
    }

    fn disguise<'a>(&'a self, stream: &'a Arc<CudaStream>) -> Result<Disguise<'a, T>> {
        let pair = Pair::new(self.stream(), stream)?;
        pair.ours_first()?;
        // SAFETY: the memory is the view's, and the slice is leaked rather than dropped.
        Ok(Disguise { slice: ManuallyDrop::new(unsafe { stream.upgrade_device_ptr(self.address, self.len()) }), pair })
    }
}
