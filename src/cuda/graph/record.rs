//! Collects what is queued on a stream as steps, instead of running it.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use crate::cuda::handles::{Graph, RawStream};
use crate::cuda::ordering::is_capturing;
use crate::cuda::sys::{self, Handle};
use crate::cuda::{CudaFunction, Stream};
use crate::error::{Error, Result};
use crate::steps::{Step, outside_recording, refused_in_recording};

struct Collected {
    stream: Arc<Stream>,
    steps: Vec<Step<CudaFunction>>,
    has_foreign_use: bool,
}

thread_local! {
    /// What this thread is recording.
    static RECORDING: RefCell<Option<Collected>> = const { RefCell::new(None) };
    /// Whether there is one. Every launch asks, and this is quicker.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread's work is to be [pushed](Stream::push) and not run.
#[inline]
pub(crate) fn is_recording() -> bool {
    IS_RECORDING.get()
}

/// What other code gets for a stream that is being recorded. The driver captures it, so nothing on it runs.
///
/// The real stream is never captured, as that would make other threads' work on the default stream fail.
#[derive(Default)]
pub(in crate::cuda) struct Decoy(OnceLock<RawStream>);

impl Decoy {
    fn begin(&self) -> Result<&Handle> {
        let stream = match self.0.get() {
            Some(stream) => stream,
            None => RawStream::new(sys::STREAM_NON_BLOCKING).map(|stream| self.0.get_or_init(|| stream))?,
        };
        // SAFETY: the stream is live. This mode forbids other threads nothing.
        unsafe {
            if !is_capturing(*stream.handle())? {
                sys::cuStreamBeginCapture_v2(*stream.handle(), sys::STREAM_CAPTURE_MODE_RELAXED)?;
            }
        }
        Ok(stream.handle())
    }

    fn end(&self) {
        if let Some(stream) = self.0.get() {
            // SAFETY: the stream is live, and the call makes a graph. The recording has an error of its own.
            _ = unsafe { Graph::create(|graph| sys::cuStreamEndCapture(*stream.handle(), graph)) };
        }
    }
}

impl Stream {
    /// Whether this thread is recording this stream.
    pub(crate) fn is_recorded(&self) -> bool {
        is_recording() && RECORDING.with_borrow(|it| it.as_ref().is_some_and(|it| std::ptr::eq(&*it.stream, self)))
    }

    pub(crate) fn check_unrecorded(&self, action: &str) -> Result<()> {
        match self.is_recorded() {
            true => Err(refused_in_recording(action)),
            false => Ok(()),
        }
    }

    /// Notes that other code has been given the stream or its memory, which fails a recording of it.
    pub(crate) fn note_foreign_use(&self) {
        if self.is_recorded() {
            RECORDING.with_borrow_mut(|recording| recording.iter_mut().for_each(|it| it.has_foreign_use = true));
        }
    }

    /// The handle for other code.
    pub(crate) fn foreign_handle(&self) -> &Handle {
        self.note_foreign_use();
        let decoy = self.is_recorded().then(|| self.bind().and_then(|()| self.decoy.begin()).ok());
        decoy.flatten().unwrap_or(self.handle())
    }

    /// Adds to this thread's recording, which must be of this stream unless the step is a launch with no views.
    pub(crate) fn push(&self, step: Step<CudaFunction>) -> Result<()> {
        step.check_recordable()?;
        let has_no_views = step.has_no_views();
        RECORDING.with_borrow_mut(|recording| match recording {
            Some(Collected { stream, steps, .. })
                if std::ptr::eq(&**stream, self) || (has_no_views && stream.context == self.context) =>
            {
                steps.push(step);
                Ok(())
            }
            _ => Err(outside_recording()),
        })
    }

    /// Gives what `work` queues through cugl, none of which runs.
    pub(super) fn record_steps(&self, work: impl FnOnce() -> Result<()>) -> Result<Vec<Step<CudaFunction>>> {
        /// Stops after a panic too.
        struct Stop;
        impl Drop for Stop {
            fn drop(&mut self) {
                IS_RECORDING.set(false);
                RECORDING.take().filter(|it| it.has_foreign_use).into_iter().for_each(|it| it.stream.decoy.end());
            }
        }

        if is_recording() {
            return Err(refused_in_recording("begin a recording"));
        }
        self.bind()?;
        self.check_uncaptured("begin a recording")?;
        // Memory that is dropped during the recording cannot wait for the stream.
        self.synchronize()?;
        let _stop = Stop;
        RECORDING.set(Some(Collected { stream: self.shared(), steps: Vec::new(), has_foreign_use: false }));
        IS_RECORDING.set(true);
        work()?;
        let steps = |it: &mut Collected| (!it.has_foreign_use).then(|| std::mem::take(&mut it.steps));
        RECORDING.with_borrow_mut(|recording| recording.as_mut().and_then(steps)).ok_or_else(|| Error::NotRecordable {
            problem: "code other than cugl's was given the stream or an address during a recording, and cugl cannot follow its pointers".into(),
            remedy: "launch through `kernels!`, or run that code between replays",
        })
    }
}
