//! The [`Stream`] type: a CUDA stream, with the state that cugl keeps for it. Sibling modules add its other methods.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, ThreadId};
use std::{ffi::c_void, fmt, time::Duration};

use super::device::{ContextRestorer, PrimaryContext};
use super::failures::Failures;
use super::graph::DecoyStream;
use super::handles::{Event, RawStream};
use super::objects::ImageObjects;
use super::scratch::Scratch;
use super::sys::{self, Handle};
use crate::error::{Error, Result};
use crate::host::{BlockCache, DeferredErrors};
use crate::types::info::BackendId;

/// The CUDA stream on which work on a view must be queued. A map and an unmap are ordered with this stream only.
///
/// It is a blocking stream in the device's primary context, so it is also ordered with the legacy default stream. With
/// the `cust` feature it derefs to cust's stream, so `cust::launch!` takes it.
///
/// ```no_run
/// # use cugl::{Backend, Cuda, Headless, ReadWrite};
/// # unsafe fn sort(stream: *mut std::ffi::c_void, keys: u64, len: usize) {}
/// # let cuda = Cuda::new(&Headless::new()?)?;
/// let mut keys = cuda.buffer_from_slice(&[3u32, 1, 2])?;
/// let mut mapped = keys.map(ReadWrite)?;
/// let view = mapped.view();
/// // SAFETY: `sort`, from a C library, queues its work on the stream and stays within the length.
/// unsafe { sort(view.stream().raw_handle(), view.address(), view.len()) };
/// mapped.unmap()?;
/// # Ok::<(), cugl::Error>(())
/// ```
pub struct Stream {
    pub(crate) context: PrimaryContext,
    pub(crate) backend: BackendId,
    raw: RawStream,
    this: Weak<Self>,
    objects: Mutex<ImageObjects>,
    pub(super) decoy: DecoyStream,
    /// The thread that created the stream. No other thread queues work on a backend's own stream.
    pub(crate) thread: ThreadId,
    pub(crate) block_cache: BlockCache<Option<Event>>,
    pub(super) scratch: Scratch,
    pub(crate) deferred_errors: DeferredErrors,
    pub(super) failures: Failures,
    /// Streams that never run anything. `is_captured` uses them to find out whether an event belongs to a capture.
    pub(super) capture_probes: Mutex<Vec<RawStream>>,
}

impl Stream {
    pub(crate) fn new(context: PrimaryContext) -> Result<Arc<Self>> {
        Self::for_backend(context, BackendId::next())
    }

    fn for_backend(context: PrimaryContext, backend: BackendId) -> Result<Arc<Self>> {
        context.bind()?;
        let raw = RawStream::new(sys::STREAM_DEFAULT)?;
        Ok(Arc::new_cyclic(|this| Self {
            context,
            backend,
            raw,
            this: this.clone(),
            objects: Mutex::default(),
            decoy: DecoyStream::default(),
            thread: thread::current().id(),
            block_cache: BlockCache::default(),
            scratch: Scratch::default(),
            deferred_errors: DeferredErrors::default(),
            failures: Failures::default(),
            capture_probes: Mutex::default(),
        }))
    }

    /// Creates another stream of the same backend.
    pub(crate) fn fork(&self) -> Result<Arc<Self>> {
        Self::for_backend(self.context, self.backend)
    }

    pub(crate) fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("every stream is in an `Arc`, which a borrow of it keeps alive")
    }

    /// The device's compute capability, such as 90 for 9.0.
    pub(crate) fn capability(&self) -> Result<u32> {
        let major = self.context.attribute(sys::DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok(10 * major + self.context.attribute(sys::DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?)
    }

    /// [`Backend::time`](crate::Backend::time) for this stream.
    pub(crate) fn time<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        self.bind()?;
        self.check_uncaptured("time work")?;
        let start = self.new_timing_event()?;
        let end = self.new_timing_event()?;
        self.record(&start)?;
        work()?;
        self.record(&end)?;
        self.block_until(&end)?;
        Ok(end.time_since(&start)?)
    }

    /// The `CUstream` or `cudaStream_t`, for cuFFT, Thrust and other C code.
    pub fn raw_handle(&self) -> *mut c_void {
        *self.foreign_handle() as *mut c_void
    }

    /// Blocks until all the work that is queued on the stream has run.
    ///
    /// # Errors
    /// [`Error::KernelFault`] if a kernel has faulted, [`Error::Capturing`] if the stream is being captured, and
    /// [`Error::NotRecordable`] inside a [`Recording`](crate::Recording). Deferred errors are not returned here, but by
    /// [`Backend::synchronize`](crate::Backend::synchronize).
    pub fn synchronize(&self) -> Result<()> {
        self.check_unrecorded("wait")?;
        // Callers free memory after this wait, so it is attempted even if binding the context fails.
        self.context.bind_for_release();
        // SAFETY: the stream is live.
        unsafe { sys::cuStreamSynchronize(*self.handle()) }
    }

    #[inline]
    pub(crate) fn handle(&self) -> &Handle {
        self.raw.handle()
    }

    #[cfg(any(feature = "cust", feature = "cudarc"))]
    pub(crate) fn context_handle(&self) -> Handle {
        self.context.handle
    }

    pub(crate) fn bind(&self) -> Result<()> {
        self.context.bind()
    }

    /// Makes the context current, and returns the stream's handle for the driver call that follows.
    pub(super) fn bound(&self) -> Result<Handle> {
        self.context.bind()?;
        Ok(*self.handle())
    }

    pub(super) fn objects(&self) -> MutexGuard<'_, ImageObjects> {
        self.objects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn new_event(&self) -> Result<Event> {
        self.bind()?;
        Event::new(sys::EVENT_DISABLE_TIMING)
    }

    pub(crate) fn new_timing_event(&self) -> Result<Event> {
        self.bind()?;
        Event::new(sys::EVENT_DEFAULT)
    }

    pub(crate) fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { sys::cuEventRecord(*event.handle(), self.bound()?) }
    }

    pub(crate) fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: the event and the stream are live.
        unsafe { sys::cuStreamWaitEvent(self.bound()?, *event.handle(), 0) }
    }

    pub(crate) fn is_reached(&self, event: &Event) -> Result<bool> {
        self.bind()?;
        // SAFETY: the event is live.
        unsafe { sys::cuEventQuery(*event.handle()) }
    }

    pub(crate) fn block_until(&self, event: &Event) -> Result<()> {
        self.bind()?;
        // SAFETY: the event is live.
        unsafe { sys::cuEventSynchronize(*event.handle()) }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let _context = ContextRestorer::new();
        let arrays = self.objects().arrays();
        if let Err(error) = self.drain(&arrays).and_then(|()| self.take_failure()) {
            error.log("closing a stream");
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stream").field(&(*self.handle() as *mut c_void)).finish()
    }
}
