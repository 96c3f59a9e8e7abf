//! Collects what is queued on a stream as steps, instead of running it.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, MutexGuard, PoisonError};

use super::step::{RecordedArgument, Step};
use crate::copy::Space;
use crate::cuda::handles::Graph;
use crate::cuda::sys::{self, Handle, out};
use crate::cuda::{Dimensions, Function, Stream};
use crate::error::{Error, Result};

thread_local! {
    /// The stream that this thread is recording, and its steps so far.
    static RECORDING: RefCell<Option<(Arc<Stream>, Vec<Step>)>> = const { RefCell::new(None) };
    /// Whether there is one. Every launch asks, and this is quicker.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread's work is to be [pushed](Stream::push) and not run.
#[inline]
pub(crate) fn is_recording() -> bool {
    IS_RECORDING.get()
}

pub(super) fn outside_recording() -> Error {
    let problem = "the recorded work uses memory that is in none of the recording's views".into();
    Error::NotRecordable { problem, remedy: "pass every view that it uses to `Recording::new`" }
}

/// A stream that the driver is capturing. Dropping it ends that.
pub(super) struct Capture(Handle);

impl Capture {
    /// # Safety
    /// The stream outlives the result.
    pub unsafe fn begin(stream: Handle) -> Result<Self> {
        // SAFETY: the caller vouches for the stream. This mode forbids other threads nothing.
        unsafe { sys::cuStreamBeginCapture_v2(stream, sys::STREAM_CAPTURE_MODE_RELAXED) }.map(|()| Self(stream))
    }

    pub fn end(self) -> Result<Graph> {
        let stream = std::mem::ManuallyDrop::new(self).0;
        // SAFETY: the stream is live, and the call makes a graph.
        unsafe { Graph::create(|graph| sys::cuStreamEndCapture(stream, graph)) }
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        // Whatever ended the work early has its own error.
        _ = Self(self.0).end();
    }
}

impl Stream {
    /// Whether a thread is recording this stream. None begins to while the guard is held.
    pub(in crate::cuda) fn is_recorded(&self) -> MutexGuard<'_, bool> {
        self.recorded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes later work wait for what `other`, of the same backend, has queued.
    pub(in crate::cuda) fn follow(&self, other: &Self) -> Result<()> {
        let is_recorded = other.is_recorded();
        // A stream that is being recorded has run all that it was given.
        if *is_recorded || std::ptr::eq(self, other) {
            return Ok(());
        }
        let event = self.new_event()?;
        other.check_uncaptured("order a kernel's variables with the captured stream")?;
        other.record(&event).and_then(|()| self.wait_for(&event))
    }

    /// Adds a launch to this thread's recording.
    pub(crate) fn record_launch(
        &self,
        function: &Function,
        dimensions: Dimensions,
        arguments: Vec<RecordedArgument>,
    ) -> Result<()> {
        self.push(Step::Launch { function: function.clone(), dimensions, arguments })
    }

    /// Adds to this thread's recording, which must be of this stream unless the step is a launch with no views.
    pub(in crate::cuda) fn push(&self, step: Step) -> Result<()> {
        if matches!(step, Step::Copy { to, from, .. } if to.space == Space::Host || from.space == Space::Host) {
            return Err(Error::NotRecordable {
                problem: "a copy to or from the host cannot be recorded".into(),
                remedy: "make it between replays",
            });
        }
        let has_no_views = step.has_no_views();
        RECORDING.with_borrow_mut(|recording| match recording {
            Some((stream, steps)) if std::ptr::eq(&**stream, self) || (has_no_views && stream.is_related_to(self)) => {
                steps.push(step);
                Ok(())
            }
            _ => Err(outside_recording()),
        })
    }

    /// Gives what `work` queues through cugl, none of which runs.
    ///
    /// Meanwhile the driver captures the stream, only to catch what other code queues, which could not be replayed.
    pub(super) fn record_steps(&self, work: impl FnOnce() -> Result<()>) -> Result<Vec<Step>> {
        struct Stop<'a>(&'a Stream);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                *self.0.is_recorded() = false;
                IS_RECORDING.set(false);
                RECORDING.take();
            }
        }

        self.bind()?;
        self.check_uncaptured("begin a recording")?;
        if is_recording() {
            return Err(Error::Capturing { action: "begin a recording inside another".into() });
        }
        let (_stop, mut is_recorded) = (Stop(self), self.is_recorded());
        // Memory that is dropped during the recording cannot wait for the stream.
        // SAFETY: the stream is live, and borrowed for longer than the capture.
        let capture =
            unsafe { sys::cuStreamSynchronize(*self.handle()).and_then(|()| Capture::begin(*self.handle())) }?;
        *is_recorded = true;
        drop(is_recorded);
        RECORDING.set(Some((self.shared(), Vec::new())));
        IS_RECORDING.set(true);
        work()?;

        self.bind()?;
        // SAFETY: the graph is live, and with no array the call only counts.
        let count =
            |graph: Graph| out(|count| unsafe { sys::cuGraphGetNodes(*graph.handle(), std::ptr::null_mut(), count) });
        match capture.end().and_then(count) {
            Ok(0) => Ok(RECORDING.take().map(|(_, steps)| steps).unwrap_or_default()),
            Ok(_) | Err(Error::Capturing { .. }) => Err(Error::NotRecordable {
                problem:
                    "code other than cugl's used the stream during a recording, and cugl cannot follow its pointers"
                        .into(),
                remedy: "launch through `kernels!`, or run that code between replays",
            }),
            Err(error) => Err(error),
        }
    }
}
