//! Work on one queue that uses the memory of others, in order with theirs.

use smallvec::SmallVec;

use super::{CpuQueue, Queue};
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};

/// What is queued while this lives comes after the other queues' earlier work, and before their later work.
#[must_use]
pub(crate) struct QueueJoin<'a> {
    queue: Queue<'a>,
    others: SmallVec<[&'a Stream; 2]>,
}

impl<'a> QueueJoin<'a> {
    #[inline]
    pub fn new(queue: Queue<'a>) -> Self {
        Self { queue, others: SmallVec::new() }
    }

    /// `resource` is on `other`.
    #[inline]
    pub fn add(&mut self, other: Queue<'a>, resource: &dyn std::fmt::Display) -> Result<()> {
        if other == self.queue { Ok(()) } else { self.add_another(other, resource) }
    }

    #[cold]
    fn add_another(&mut self, other: Queue<'a>, resource: &dyn std::fmt::Display) -> Result<()> {
        // A replay has one queue.
        if !self.queue.shares_device_with(other) || is_recording() || CpuQueue::is_recording() {
            return Err(Error::DifferentBackends { resource: resource.to_string() });
        }
        if let (Queue::Cuda(ours), Queue::Cuda(theirs)) = (self.queue, other)
            && !self.others.iter().any(|known| std::ptr::eq(*known, theirs))
        {
            self.queue.check_uncaptured("use another backend's view").and_then(|()| ours.follow(theirs))?;
            self.others.push(theirs);
        }
        Ok(())
    }
}

impl Drop for QueueJoin<'_> {
    #[inline]
    fn drop(&mut self) {
        for (theirs, ours) in self.others.iter().zip(self.queue.stream().into_iter().cycle()) {
            // Their memory is freed on the strength of this order, so it must hold one way or the other.
            if let Err(error) = theirs.follow(ours).or_else(|_| ours.synchronize()) {
                error.log("ordering one backend's work after another's");
            }
        }
    }
}
