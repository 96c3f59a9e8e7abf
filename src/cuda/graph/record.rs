//! Collects the work that is queued on a stream as steps, instead of running it.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};

use crate::cuda::handles::{Graph, RawStream};
use crate::cuda::ordering::is_capturing;
use crate::cuda::sys::{self, Handle};
use crate::cuda::{CudaFunction, Stream};
use crate::error::{Error, Result};
use crate::steps::{Step, outside_recording, refused_in_recording};

struct ActiveRecording {
    stream: Arc<Stream>,
    steps: Vec<Step<CudaFunction>>,
    /// Whether code other than cugl's has obtained the stream or an address. The recording then fails.
    has_foreign_use: bool,
}

thread_local! {
    /// The recording that is in progress on this thread.
    static RECORDING: RefCell<Option<ActiveRecording>> = const { RefCell::new(None) };
    /// Whether `RECORDING` is `Some`. Every launch checks this, and a `Cell` with no destructor is quicker to read.
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is recording, so that work must be [pushed](Stream::push) instead of run.
#[inline]
pub(crate) fn is_recording() -> bool {
    IS_RECORDING.get()
}

/// The stream that other code receives in place of one that is being recorded. It is put into capture mode, so nothing
/// that is queued on it runs.
///
/// The real stream is never captured, because that would make other threads' work on the default stream fail.
#[derive(Default)]
pub(in crate::cuda) struct DecoyStream(OnceLock<RawStream>);

impl DecoyStream {
    fn begin_capture(&self) -> Result<&Handle> {
        let stream = match self.0.get() {
            Some(stream) => stream,
            None => RawStream::new(sys::STREAM_NON_BLOCKING).map(|stream| self.0.get_or_init(|| stream))?,
        };
        // SAFETY: the stream is live. The relaxed capture mode puts no restriction on other threads.
        unsafe {
            if !is_capturing(*stream.handle())? {
                sys::cuStreamBeginCapture_v2(*stream.handle(), sys::STREAM_CAPTURE_MODE_RELAXED)?;
            }
        }
        Ok(stream.handle())
    }

    fn end_capture(&self) {
        if let Some(stream) = self.0.get() {
            // The result is ignored, because the recording is already failing with an error of its own.
            // SAFETY: the stream is live, and the call writes a new graph handle.
            _ = unsafe { Graph::create(|graph| sys::cuStreamEndCapture(*stream.handle(), graph)) };
        }
    }
}

impl Stream {
    /// Whether this thread is recording this stream.
    pub(crate) fn is_recorded(&self) -> bool {
        is_recording()
            && RECORDING.with_borrow(|recording| {
                recording.as_ref().is_some_and(|recording| std::ptr::eq(&*recording.stream, self))
            })
    }

    /// Fails if this thread is recording the stream. `action` completes "cannot ..." in the message.
    pub(crate) fn check_unrecorded(&self, action: &str) -> Result<()> {
        if self.is_recorded() { Err(refused_in_recording(action)) } else { Ok(()) }
    }

    /// Notes that other code has obtained the stream or an address in its memory. A recording of the stream then fails.
    pub(crate) fn note_foreign_use(&self) {
        if self.is_recorded() {
            RECORDING.with_borrow_mut(|recording| {
                if let Some(recording) = recording {
                    recording.has_foreign_use = true;
                }
            });
        }
    }

    /// The handle to pass to code other than cugl's. During a recording it is that of the [`DecoyStream`].
    pub(crate) fn foreign_handle(&self) -> &Handle {
        self.note_foreign_use();
        if self.is_recorded()
            && self.bind().is_ok()
            && let Ok(decoy) = self.decoy.begin_capture()
        {
            return decoy;
        }
        self.handle()
    }

    /// Adds a step to this thread's recording. The recording must be of this stream, unless the step is a launch with
    /// no views on the same device.
    pub(crate) fn push(&self, step: Step<CudaFunction>) -> Result<()> {
        step.check_recordable()?;
        let has_no_views = step.has_no_views();
        RECORDING.with_borrow_mut(|recording| match recording {
            Some(ActiveRecording { stream, steps, .. })
                if std::ptr::eq(&**stream, self) || (has_no_views && stream.context == self.context) =>
            {
                steps.push(step);
                Ok(())
            }
            _ => Err(outside_recording()),
        })
    }

    /// Calls `work`, and returns the steps that it queued through cugl. None of them runs.
    pub(super) fn record_steps(&self, work: impl FnOnce() -> Result<()>) -> Result<Vec<Step<CudaFunction>>> {
        /// Ends the recording when dropped, so that a panic ends it too.
        struct Stop;
        impl Drop for Stop {
            fn drop(&mut self) {
                IS_RECORDING.set(false);
                if let Some(recording) = RECORDING.take()
                    && recording.has_foreign_use
                {
                    recording.stream.decoy.end_capture();
                }
            }
        }

        if is_recording() {
            return Err(refused_in_recording("begin a recording"));
        }
        self.bind()?;
        self.check_uncaptured("begin a recording")?;
        // Memory that is dropped during the recording cannot wait for the stream, so the stream must be idle.
        self.synchronize()?;
        let _stop = Stop;
        RECORDING.set(Some(ActiveRecording { stream: self.shared(), steps: Vec::new(), has_foreign_use: false }));
        IS_RECORDING.set(true);
        work()?;
        RECORDING.with_borrow_mut(|recording| match recording {
            Some(recording) if !recording.has_foreign_use => Ok(std::mem::take(&mut recording.steps)),
            _ => Err(Error::NotRecordable {
                problem: "code other than cugl's obtained the stream or an address during a recording, and cugl \
                          cannot track its pointers"
                    .into(),
                remedy: "launch through `kernels!`, or run that code between replays",
            }),
        })
    }
}
