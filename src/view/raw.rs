//! What every view has: its queue, its access, and the memory that it is of.

use std::{fmt::Display, marker::PhantomData};

use crate::backend::{Auto, Backend};
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::types::access::{Access, MapFlags, ReadOnly};
use crate::types::object::{Part, Storage};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dirty {
    /// This was written, and whatever else is written will be marked too.
    Exactly,
    /// This was written, which says nothing of the rest.
    AtLeast,
}

/// The memory behind a view, and its name in errors.
pub(crate) trait Source: Display {
    /// The handle of a subresource, or `None` if the memory is empty.
    fn handle(&self, subresource: usize) -> Option<u64>;

    /// What it holds, if it is a resource. Only then does the method below matter.
    fn shared_storage(&self) -> Option<Storage> {
        None
    }

    /// Adds to what goes back to OpenGL. Until the first [`Dirty::Exactly`] in a mapping, that is usually everything.
    fn note_written(&self, _: Part, _: Dirty) {}
}

/// The right to use a source through a queue for `'m`.
pub(crate) struct RawView<'m, A, B: Backend> {
    pub(crate) queue: Queue<'m>,
    pub(crate) source: &'m dyn Source,
    pub(crate) access: A,
    /// Which kinds of queue this may be. Only `Auto` has more than one.
    backend: PhantomData<fn() -> B>,
}

impl<'m, A: Access, B: Backend> RawView<'m, A, B> {
    /// # Safety
    /// For `'m`, and for the work queued by then, the source's handles are valid on `queue` and nothing else writes
    /// their memory. Unless `access` is read-only, nothing else reads it either. The queue is one that a `B` can have.
    pub(crate) unsafe fn new(queue: Queue<'m>, source: &'m dyn Source, access: A) -> Self {
        Self { queue, source, access, backend: PhantomData }
    }

    /// A second handle on the same right. The view that calls it lends itself out for as long as the copy lives.
    pub(crate) fn again(&self) -> Self {
        Self { ..*self }
    }

    /// # Safety
    /// The queue is one that a `C` can have.
    pub(crate) unsafe fn on<C: Backend>(self) -> RawView<'m, A, C> {
        RawView { queue: self.queue, source: self.source, access: self.access, backend: PhantomData }
    }

    pub(super) fn read_only(&self) -> Result<RawView<'m, ReadOnly, B>> {
        self.check_read().map(|()| RawView {
            queue: self.queue,
            source: self.source,
            access: ReadOnly,
            backend: PhantomData,
        })
    }

    /// The same right, with the access and the backend left to run time.
    pub(super) fn erased(&self) -> RawView<'m, MapFlags, Auto> {
        RawView { queue: self.queue, source: self.source, access: self.access.into(), backend: PhantomData }
    }

    pub(crate) fn resource(&self) -> String {
        self.source.to_string()
    }

    fn check(&self, allows: fn(MapFlags) -> bool, verb: &'static str) -> Result<()> {
        let flags = self.access.into();
        if allows(flags) { Ok(()) } else { Err(Error::Access { resource: self.resource(), flags, verb }) }
    }

    pub(crate) fn check_read(&self) -> Result<()> {
        self.check(MapFlags::reads, "read")
    }

    pub(crate) fn check_write(&self) -> Result<()> {
        self.check(MapFlags::writes, "written")
    }

    /// Checks that this may be written from `from`, in one queue's order.
    pub(crate) fn check_copy_from(&self, from: &RawView<'_, impl Access, B>) -> Result<()> {
        self.check_write()?;
        from.check_read()?;
        if self.queue == from.queue { Ok(()) } else { Err(Error::DifferentBackends { resource: from.resource() }) }
    }

    /// Waits for a copy that borrows the caller's memory, even if queueing it failed part of the way.
    pub(crate) fn finished(&self, queued: Result<()>) -> Result<()> {
        queued.and(self.queue.finish())
    }
}
