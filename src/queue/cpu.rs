//! The CPU backend's counterpart of a stream. Its work runs before the call returns, unless it is being recorded.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::Event;
use crate::cpu::{Work, Workspace};
use crate::error::Result;
use crate::host::{BlockCache, VariableUses};
use crate::steps::{Step, outside_recording, refused_in_recording};
use crate::types::info::BackendId;

/// The work that has been recorded on the CPU.
#[derive(Default)]
pub(crate) struct Recorded {
    pub steps: Vec<Step<Work>>,
    /// The variables of the recorded kernels' modules.
    pub variables: Vec<Arc<VariableUses>>,
}

struct ActiveRecording {
    queue: Arc<CpuQueue>,
    recorded: Recorded,
}

thread_local! {
    /// The recording that is in progress on this thread.
    static RECORDING: RefCell<Option<ActiveRecording>> = const { RefCell::new(None) };
}

pub(crate) struct CpuQueue {
    this: Weak<Self>,
    pub(super) backend: BackendId,
    pub(super) block_cache: BlockCache<Event>,
    pub workspace: Workspace,
}

impl CpuQueue {
    pub fn new() -> Arc<Self> {
        Self::for_backend(BackendId::next(), Workspace::default())
    }

    /// Creates another queue of the same backend.
    pub fn fork(&self) -> Arc<Self> {
        Self::for_backend(self.backend, self.workspace.fork())
    }

    fn for_backend(backend: BackendId, workspace: Workspace) -> Arc<Self> {
        Arc::new_cyclic(|this| Self { this: this.clone(), backend, block_cache: BlockCache::default(), workspace })
    }

    pub fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("every queue is in an `Arc`, which a borrow of it keeps alive")
    }

    /// Whether this thread is recording this queue.
    pub fn is_recorded(&self) -> bool {
        let is_ours = |recording: &RefCell<Option<ActiveRecording>>| {
            recording.borrow().as_ref().is_some_and(|recording| std::ptr::eq(&*recording.queue, self))
        };
        RECORDING.try_with(is_ours).unwrap_or(false)
    }

    /// Fails if this thread is recording the queue. `action` completes "cannot ..." in the message.
    pub fn check_unrecorded(&self, action: &str) -> Result<()> {
        if self.is_recorded() { Err(refused_in_recording(action)) } else { Ok(()) }
    }

    /// Whether this thread is recording any CPU queue, so that work must be [pushed](Self::push) instead of run.
    pub fn is_recording() -> bool {
        RECORDING.try_with(|recording| recording.borrow().is_some()).unwrap_or(false)
    }

    /// Adds a step to this thread's recording. The recording must be of this queue, unless the step is a launch with no
    /// views.
    pub fn push(&self, step: Step<Work>) -> Result<()> {
        step.check_recordable()?;
        RECORDING.with_borrow_mut(|recording| match recording {
            Some(ActiveRecording { queue, recorded }) if std::ptr::eq(&**queue, self) || step.has_no_views() => {
                recorded.steps.push(step);
                Ok(())
            }
            _ => Err(outside_recording()),
        })
    }

    /// If this thread is recording, notes that the work may use these variables.
    #[cold]
    pub fn note_variables(uses: &Arc<VariableUses>) {
        _ = RECORDING.try_with(|recording| {
            if let Some(ActiveRecording { recorded, .. }) = &mut *recording.borrow_mut()
                && !recorded.variables.iter().any(|known| Arc::ptr_eq(known, uses))
            {
                recorded.variables.push(uses.clone());
            }
        });
    }

    /// Calls `work`, and returns the steps that it queued. None of them runs.
    pub fn record_steps(&self, work: impl FnOnce() -> Result<()>) -> Result<Recorded> {
        /// Ends the recording when dropped, so that a panic ends it too.
        struct Stop;
        impl Drop for Stop {
            fn drop(&mut self) {
                RECORDING.take();
            }
        }

        if Self::is_recording() {
            return Err(refused_in_recording("begin a recording"));
        }
        let _stop = Stop;
        RECORDING.set(Some(ActiveRecording { queue: self.shared(), recorded: Recorded::default() }));
        work()?;
        Ok(RECORDING.take().map(|recording| recording.recorded).unwrap_or_default())
    }
}
