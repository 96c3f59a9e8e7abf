//! Stands for a stream on the CPU, where work is done before the call returns unless it is being recorded.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use super::Event;
use crate::cpu::{Work, Workspace};
use crate::error::Result;
use crate::host::BlockCache;
use crate::steps::{Step, outside_recording, refused_in_recording};

type Recorded = Vec<Step<Work>>;

thread_local! {
    /// What this thread is recording.
    static RECORDING: RefCell<Option<(Arc<CpuQueue>, Recorded)>> = const { RefCell::new(None) };
}

pub(crate) struct CpuQueue {
    this: Weak<Self>,
    pub(super) spares: BlockCache<Event>,
    pub workspace: Workspace,
}

impl CpuQueue {
    pub fn new() -> Arc<Self> {
        Self::with(Workspace::default())
    }

    /// Another queue of the same backend.
    pub fn fork(&self) -> Arc<Self> {
        Self::with(self.workspace.fork())
    }

    fn with(workspace: Workspace) -> Arc<Self> {
        Arc::new_cyclic(|this| Self { this: this.clone(), spares: BlockCache::default(), workspace })
    }

    pub fn shared(&self) -> Arc<Self> {
        self.this.upgrade().expect("a borrow of it keeps its `Arc` alive")
    }

    /// Whether this thread is recording it.
    pub fn is_recorded(&self) -> bool {
        let is_ours = |recording: &RefCell<Option<(Arc<Self>, _)>>| {
            recording.borrow().as_ref().is_some_and(|it| std::ptr::eq(&*it.0, self))
        };
        RECORDING.try_with(is_ours).unwrap_or(false)
    }

    pub fn check_unrecorded(&self, action: &str) -> Result<()> {
        match self.is_recorded() {
            true => Err(refused_in_recording(action)),
            false => Ok(()),
        }
    }

    /// Whether this thread is recording any queue's work, so that steps are to be [pushed](Self::push).
    pub fn is_recording() -> bool {
        RECORDING.try_with(|recording| recording.borrow().is_some()).unwrap_or(false)
    }

    /// Adds to this thread's recording, which must be of this queue unless the step is a launch with no views.
    pub fn push(&self, step: Step<Work>) -> Result<()> {
        step.check_recordable()?;
        RECORDING.with_borrow_mut(|recording| match recording {
            Some((queue, steps)) if std::ptr::eq(&**queue, self) || step.has_no_views() => {
                steps.push(step);
                Ok(())
            }
            _ => Err(outside_recording()),
        })
    }

    /// Gives what `work` queues, none of which is done.
    pub fn record_steps(&self, work: impl FnOnce() -> Result<()>) -> Result<Recorded> {
        /// Stops after a panic too.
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
        RECORDING.set(Some((self.shared(), Vec::new())));
        work().map(|()| RECORDING.take().map(|(_, steps)| steps).unwrap_or_default())
    }
}
