//! Orders work on one queue with the other queues whose memory it uses.

use smallvec::SmallVec;

use super::{CpuQueue, Queue};
use crate::cuda::{Stream, is_recording};
use crate::error::{Error, Result};

/// A guard. Work that is queued on `queue` while it lives runs after the other queues' earlier work, and before their
/// later work.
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

    /// Orders the work with `other`, which is the queue of `resource`.
    ///
    /// It fails with [`Error::DifferentBackends`] if `other` is on another device, or is a second queue in a recording.
    #[inline]
    pub fn add(&mut self, other: Queue<'a>, resource: &dyn std::fmt::Display) -> Result<()> {
        if other == self.queue { Ok(()) } else { self.add_another(other, resource) }
    }

    #[cold]
    fn add_another(&mut self, other: Queue<'a>, resource: &dyn std::fmt::Display) -> Result<()> {
        // A replay runs on a single queue, so a recording cannot involve a second.
        if !self.queue.shares_device_with(other) || is_recording() || CpuQueue::is_recording() {
            return Err(Error::DifferentBackends { resource: resource.to_string() });
        }
        if let (Queue::Cuda(ours), Queue::Cuda(theirs)) = (self.queue, other)
            && !self.others.iter().any(|known| std::ptr::eq(*known, theirs))
        {
            self.queue.check_uncaptured("use another backend's view")?;
            ours.follow(theirs)?;
            self.others.push(theirs);
        }
        Ok(())
    }
}

impl Drop for QueueJoin<'_> {
    #[inline]
    fn drop(&mut self) {
        let Queue::Cuda(ours) = self.queue else { return };
        for theirs in &self.others {
            // The other backend frees its memory once its own stream is idle. So if that stream cannot wait for this
            // work, the host must.
            if let Err(error) = theirs.follow(ours).or_else(|_| ours.synchronize()) {
                error.log("ordering one backend's work after another's");
            }
        }
    }
}
