//! Orders a stream against other CUDA code, without being drawn into its captures.

use std::ffi::c_void;

use super::Stream;
use super::sys::{self, Handle, out};
use crate::error::{Error, Result};

/// # Safety
/// The stream is live.
pub(super) unsafe fn is_capturing(stream: Handle) -> Result<bool> {
    // SAFETY: the caller vouches for the stream, and the pointer is an out-parameter.
    Ok(out(|status| unsafe { sys::cuStreamIsCapturing(stream, status) })? != 0)
}

impl Stream {
    /// Refuses a hand-over while this stream is being recorded or captured, before the driver can ruin the capture over it. The
    /// context is bound.
    pub(crate) fn check_uncaptured(&self, action: &str) -> Result<()> {
        self.check_unrecorded(action)?;
        // SAFETY: the stream is live. If the query fails, so will the hand-over, with the cause.
        match unsafe { is_capturing(*self.handle()) } {
            Ok(true) => Err(Error::Capturing { action: action.into() }),
            _ => Ok(()),
        }
    }

    /// Makes later work wait for what `other`, on the same device, has queued.
    pub(crate) fn follow(&self, other: &Self) -> Result<()> {
        // A stream that is being recorded has run all that it was given.
        if other.is_recorded() || std::ptr::eq(self, other) {
            return Ok(());
        }
        let event = self.new_event()?;
        other.check_uncaptured("order other work with the captured stream")?;
        other.record(&event).and_then(|()| self.wait_for(&event))
    }

    /// Refuses another stream whose capture this one would be drawn into.
    ///
    /// # Safety
    /// `other` is a live stream.
    pub(crate) unsafe fn check_apart(&self, other: Handle) -> Result<()> {
        self.check_unrecorded("order the stream with another")?;
        // SAFETY: our stream is live, and the caller vouches for the other.
        if unsafe { !is_capturing(self.bound()?)? && is_capturing(other)? } {
            return Err(Error::Capturing { action: "order a mapping with the captured stream".into() });
        }
        Ok(())
    }

    /// Makes later work on `second` wait for what `first` has queued.
    ///
    /// # Safety
    /// Both are live streams.
    pub(crate) unsafe fn order(&self, first: Handle, second: Handle) -> Result<()> {
        self.bind()?;
        // SAFETY: the caller vouches for the streams, and an event may be destroyed while it is waited for.
        unsafe {
            // An event is recorded only in its own context, but can be waited for in any.
            let event = {
                let _context = super::ContextRestorer::new();
                sys::cuCtxSetCurrent(out(|context| sys::cuStreamGetCtx(first, context))?)?;
                let event = super::Event::new(sys::EVENT_DISABLE_TIMING)?;
                sys::cuEventRecord(*event.handle(), first).map(|()| event)?
            };
            sys::cuStreamWaitEvent(second, *event.handle(), 0)
        }
    }
}

/// With the handles of C code or of any crate: a `CUstream`, `cudaStream_t`, `CUevent` or `cudaEvent_t`, of any context.
/// None of these blocks the thread. One that would join a captured stream to one that is not fails with
/// [`Error::Capturing`].
impl Stream {
    /// Makes later work wait for what `other` has queued so far.
    ///
    /// # Safety
    /// `other` is a live stream, or one of the default streams.
    pub unsafe fn wait_for_raw_stream(&self, other: *mut c_void) -> Result<()> {
        // SAFETY: our stream is live, and the caller vouches for the other.
        unsafe { self.check_apart(other.addr()).and_then(|()| self.order(other.addr(), *self.handle())) }
    }

    /// Makes later work on `other` wait for what this stream has queued so far.
    ///
    /// # Safety
    /// `other` is a live stream, or one of the default streams.
    pub unsafe fn make_raw_stream_wait(&self, other: *mut c_void) -> Result<()> {
        // A stream that is being recorded has run all that it was given.
        if self.is_recorded() {
            return Ok(());
        }
        self.bind()?;
        self.check_uncaptured("make another stream wait")?;
        // SAFETY: our stream is live, and the caller vouches for the other.
        unsafe { self.check_apart(other.addr()).and_then(|()| self.order(*self.handle(), other.addr())) }
    }

    /// Makes later work wait for `event`.
    ///
    /// # Safety
    /// `event` is a live event.
    pub unsafe fn wait_for_raw_event(&self, event: *mut c_void) -> Result<()> {
        self.check_unrecorded("wait for an event")?;
        let (ours, event) = (self.bound()?, event.addr());
        // SAFETY: our stream is live, and the caller vouches for the event.
        unsafe {
            if !is_capturing(ours)? && self.is_captured(event)? {
                return Err(Error::Capturing { action: "wait for an event that was recorded".into() });
            }
            sys::cuStreamWaitEvent(ours, event, 0)
        }
    }

    /// Whether an event was recorded in a capture that is still going on.
    ///
    /// Querying such an event ruins the capture, and a stream that waits for it joins the capture to the end. So a spare
    /// stream waits first, which does no harm as it never has work.
    ///
    /// # Safety
    /// The event is live, and the context bound.
    unsafe fn is_captured(&self, event: Handle) -> Result<bool> {
        let mut capture_probes = self.capture_probes.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        // SAFETY: the probes are live, and the caller vouches for the event.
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
