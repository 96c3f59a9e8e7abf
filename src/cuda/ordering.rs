//! Orders a stream with other streams and events, without joining a stream capture that other code has begun.

use std::ffi::c_void;

use super::Stream;
use super::sys::{self, Handle, out};
use crate::error::{Error, Result};

/// # Safety
/// The stream is live.
pub(super) unsafe fn is_capturing(stream: Handle) -> Result<bool> {
    // SAFETY: the caller guarantees that the stream is live, and the pointer is an out-parameter.
    Ok(out(|status| unsafe { sys::cuStreamIsCapturing(stream, status) })? != 0)
}

/// Calls `work`, which may query events without invalidating a capture of some other stream.
pub(crate) fn beside_captures(work: impl FnOnce()) -> Result<()> {
    let mut mode = sys::STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the pointer is to a valid mode, and receives the thread's earlier one.
    let mut exchange = || unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    exchange()?;
    work();
    exchange()
}

impl Stream {
    /// Fails if the stream is being recorded or captured. Call it before an operation, such as a map, that would
    /// invalidate the capture. `action` completes "cannot ..." in the message. The context must be current.
    pub(crate) fn check_uncaptured(&self, action: &str) -> Result<()> {
        self.check_unrecorded(action)?;
        // A failed query is ignored, because the caller's next driver call fails too and reports the cause.
        // SAFETY: the stream is live.
        match unsafe { is_capturing(*self.handle()) } {
            Ok(true) => Err(Error::Capturing { action: action.into() }),
            _ => Ok(()),
        }
    }

    /// Makes later work on this stream wait for the work that is queued on `other`, which is on the same device.
    pub(crate) fn follow(&self, other: &Self) -> Result<()> {
        // A stream that is being recorded is idle, because it was synchronised when the recording began.
        if other.is_recorded() || std::ptr::eq(self, other) {
            return Ok(());
        }
        let event = self.new_event()?;
        other.check_uncaptured("order other work with the captured stream")?;
        other.record(&event)?;
        self.wait_for(&event)
    }

    /// Fails if `other` is being captured and this stream is not, because ordering the two would add this stream to the
    /// capture.
    ///
    /// # Safety
    /// `other` is a live stream.
    pub(crate) unsafe fn check_not_joining_capture(&self, other: Handle) -> Result<()> {
        self.check_unrecorded("order the stream with another")?;
        // SAFETY: this stream is live, and the caller guarantees that `other` is.
        if unsafe { !is_capturing(self.bound()?)? && is_capturing(other)? } {
            return Err(Error::Capturing { action: "order a mapping with the captured stream".into() });
        }
        Ok(())
    }

    /// Makes later work on `second` wait for the work that is queued on `first`.
    ///
    /// # Safety
    /// Both are live streams.
    pub(crate) unsafe fn order(&self, first: Handle, second: Handle) -> Result<()> {
        self.bind()?;
        // SAFETY: the caller guarantees that the streams are live. An event may be destroyed while a stream waits for
        // it.
        unsafe {
            // An event can be recorded only on a stream of its own context, but a stream of any context can wait for
            // it.
            let event = {
                let _context = super::ContextRestorer::new();
                sys::cuCtxSetCurrent(out(|context| sys::cuStreamGetCtx(first, context))?)?;
                let event = super::Event::new(sys::EVENT_DISABLE_TIMING)?;
                sys::cuEventRecord(*event.handle(), first)?;
                event
            };
            sys::cuStreamWaitEvent(second, *event.handle(), 0)
        }
    }
}

/// Ordering with C code or with any crate. These methods take a `CUstream`, `cudaStream_t`, `CUevent` or `cudaEvent_t`
/// of any context, and do not block the thread.
impl Stream {
    /// Makes later work on this stream wait for the work that is queued on `other` so far.
    ///
    /// # Errors
    /// [`Error::Capturing`] if `other` is being captured and this stream is not, and [`Error::NotRecordable`] inside a
    /// [`Recording`](crate::Recording).
    ///
    /// # Safety
    /// `other` is a live stream, or one of the default streams.
    pub unsafe fn wait_for_raw_stream(&self, other: *mut c_void) -> Result<()> {
        // SAFETY: this stream is live, and the caller guarantees that `other` is.
        unsafe {
            self.check_not_joining_capture(other.addr())?;
            self.order(other.addr(), *self.handle())
        }
    }

    /// Makes later work on `other` wait for the work that is queued on this stream so far.
    ///
    /// # Errors
    /// [`Error::Capturing`] if either stream is being captured.
    ///
    /// # Safety
    /// `other` is a live stream, or one of the default streams.
    pub unsafe fn make_raw_stream_wait(&self, other: *mut c_void) -> Result<()> {
        // A stream that is being recorded is idle, because it was synchronised when the recording began.
        if self.is_recorded() {
            return Ok(());
        }
        self.bind()?;
        self.check_uncaptured("make another stream wait")?;
        // SAFETY: this stream is live, and the caller guarantees that `other` is.
        unsafe {
            self.check_not_joining_capture(other.addr())?;
            self.order(*self.handle(), other.addr())
        }
    }

    /// Makes later work on this stream wait for `event`.
    ///
    /// # Errors
    /// [`Error::Capturing`] if the event was recorded in a capture that is still in progress and this stream is not
    /// being captured, and [`Error::NotRecordable`] inside a [`Recording`](crate::Recording).
    ///
    /// # Safety
    /// `event` is a live event.
    pub unsafe fn wait_for_raw_event(&self, event: *mut c_void) -> Result<()> {
        self.check_unrecorded("wait for an event")?;
        let stream = self.bound()?;
        let event = event.addr();
        // SAFETY: this stream is live, and the caller guarantees that the event is.
        unsafe {
            if !is_capturing(stream)? && self.is_captured(event)? {
                return Err(Error::Capturing { action: "wait for an event that was recorded".into() });
            }
            sys::cuStreamWaitEvent(stream, event, 0)
        }
    }

    /// Whether an event was recorded in a capture that is still in progress.
    ///
    /// Querying such an event invalidates the capture, and a stream that waits for it stays in the capture until that
    /// ends. So a probe stream waits for the event and is then asked whether it is being captured. That is harmless,
    /// because a probe never has work.
    ///
    /// # Safety
    /// The event is live, and the context is current.
    unsafe fn is_captured(&self, event: Handle) -> Result<bool> {
        let mut capture_probes = self.capture_probes.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // SAFETY: the probes are live, and the caller guarantees that the event is.
        unsafe {
            let free = capture_probes.iter().position(|probe| matches!(is_capturing(*probe.handle()), Ok(false)));
            let index = free.unwrap_or(capture_probes.len());
            if free.is_none() {
                capture_probes.push(super::handles::RawStream::new(sys::STREAM_NON_BLOCKING)?);
            }
            let probe = *capture_probes[index].handle();
            sys::cuStreamWaitEvent(probe, event, 0)?;
            is_capturing(probe)
        }
    }
}
