//! Owners of other people's memory, kept until the work that reads it has run.

use std::cell::RefCell;

use super::{Event, Queue};

/// An owner, with the event after its work. One with no event is kept until the queue has been waited for.
type Kept = (Option<Event>, Box<dyn Send>);

/// The oldest first.
#[derive(Default)]
pub(crate) struct DeferredFrees(RefCell<Vec<Kept>>);

impl DeferredFrees {
    #[cfg(feature = "dlpack")]
    pub fn keep(&self, queue: Queue<'_>, owner: Box<dyn Send>) {
        // An event that is recorded during a capture says nothing of the work before.
        let event = queue.check_uncaptured("").and_then(|()| queue.new_event());
        let event = event.and_then(|event| queue.record(&event).map(|()| event)).ok();
        self.0.borrow_mut().push((event, owner));
        self.release_finished(queue);
    }

    #[cfg(feature = "dlpack")]
    pub fn release_finished(&self, queue: Queue<'_>) {
        let is_over = |(event, _): &(Option<Event>, _)| {
            event.as_ref().is_some_and(|event| queue.is_reached(event).unwrap_or(false))
        };
        let count = self.0.borrow().iter().rposition(is_over).map_or(0, |last| last + 1);
        // An owner's deleter may call back into cugl, so none runs while the list is borrowed.
        let finished: Vec<_> = self.0.borrow_mut().drain(..count).collect();
        drop(finished);
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Waits for the queue, and lets go of everything.
    pub fn release_all(&self, queue: Queue<'_>) -> crate::error::Result<()> {
        queue.finish().map(|()| drop(self.0.take()))
    }
}
