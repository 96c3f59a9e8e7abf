//! Keeps memory that another library owns, such as a DLPack tensor's, alive until the work that uses it has run.

use std::cell::RefCell;

use super::{Event, Queue};
use crate::error::Result;

#[cfg_attr(not(feature = "dlpack"), allow(dead_code))]
struct PendingFree {
    /// An event after the last work on the memory. Without one, the memory is kept until later work is known to have
    /// run.
    event: Option<Event>,
    /// Dropping this frees the memory.
    _owner: Box<dyn Send>,
}

/// The memory that is waiting to be freed, oldest first.
#[derive(Default)]
pub(crate) struct DeferredFrees(RefCell<Vec<PendingFree>>);

impl DeferredFrees {
    /// Keeps `owner` until the work that is now on the queue has run.
    #[cfg(feature = "dlpack")]
    pub fn keep(&self, queue: Queue<'_>, owner: Box<dyn Send>) {
        let record_event = || -> Result<Event> {
            // An event that is recorded during a capture says nothing about the work before it.
            queue.check_uncaptured("")?;
            let event = queue.new_event()?;
            queue.record(&event)?;
            Ok(event)
        };
        let event = record_event().ok();
        self.0.borrow_mut().push(PendingFree { event, _owner: owner });
        self.release_finished(queue);
    }

    /// Drops the owners whose work has run. It does not wait.
    #[cfg(feature = "dlpack")]
    pub fn release_finished(&self, queue: Queue<'_>) {
        let is_finished = |pending: &PendingFree| {
            pending.event.as_ref().is_some_and(|event| queue.is_reached(event).unwrap_or(false))
        };
        let count = self.0.borrow().iter().rposition(is_finished).map_or(0, |last| last + 1);
        // An owner's deleter may call back into cugl, so none runs while the list is borrowed.
        let finished: Vec<_> = self.0.borrow_mut().drain(..count).collect();
        drop(finished);
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Waits for the queue, and then drops all the owners.
    pub fn release_all(&self, queue: Queue<'_>) -> Result<()> {
        queue.finish()?;
        drop(self.0.take());
        Ok(())
    }
}
