//! What every view has: its queue, its access, and the memory that it is of.

use std::{fmt::Display, marker::PhantomData};

use crate::backend::Auto;
use crate::error::{Error, Result};
use crate::queue::{Queue, QueueJoin};
use crate::types::access::{Access, MapFlags, ReadOnly};
use crate::types::object::{Part, Storage};

/// How a part of a resource counts as written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dirty {
    /// It was handed to a kernel or to other code.
    Possibly,
    /// cugl wrote all of it.
    Certainly,
    /// The user says so, and will say so of everything else that was only possibly written.
    Declared,
}

/// The memory behind a view, and its name in errors.
pub(crate) trait Source: Display {
    /// The handle of a subresource, or `None` if the memory is empty.
    fn handle(&self, subresource: usize) -> Option<u64>;

    /// What it holds, if it has to hear of writes.
    fn watched_storage(&self) -> Option<Storage> {
        None
    }

    /// Adds to what goes back to OpenGL.
    fn note_written(&self, _: Part, _: Dirty) {}
}

/// The right to use a source through a queue for `'m`.
pub(crate) struct RawView<'m, A, B> {
    pub(crate) queue: Queue<'m>,
    pub(crate) source: &'m dyn Source,
    pub(crate) access: A,
    /// Whether the source has to hear of writes. A launch asks, and this is quicker.
    pub(crate) is_watched: bool,
    /// Which kinds of queue this may be. Only `Auto` has more than one.
    backend: PhantomData<fn() -> B>,
}

impl<'m, A: Access, B> RawView<'m, A, B> {
    /// # Safety
    /// For `'m`, and for the work queued by then, the source's handles are valid on `queue` and nothing else writes
    /// their memory. Unless `access` is read-only, nothing else reads it either. The queue is one that a `B` can have.
    pub(crate) unsafe fn new(queue: Queue<'m>, source: &'m dyn Source, access: A) -> Self {
        Self { queue, source, access, is_watched: source.watched_storage().is_some(), backend: PhantomData }
    }

    /// A second handle on the same right. The view that calls it lends itself out for as long as the copy lives.
    pub(crate) fn again(&self) -> Self {
        Self { ..*self }
    }

    fn with<N, C>(&self, access: N) -> RawView<'m, N, C> {
        RawView { queue: self.queue, source: self.source, access, is_watched: self.is_watched, backend: PhantomData }
    }

    /// # Safety
    /// The queue is one that a `C` can have.
    pub(crate) unsafe fn on<C>(self) -> RawView<'m, A, C> {
        self.with(self.access)
    }

    pub(super) fn read_only(&self) -> Result<RawView<'m, ReadOnly, B>> {
        self.check_read().map(|()| self.with(ReadOnly))
    }

    /// The same right, with the access and the backend left to run time.
    pub(super) fn erased(&self) -> RawView<'m, MapFlags, Auto> {
        self.with(self.access.into())
    }

    /// The source's storage, if a write through this view is made now and has to be noted.
    #[inline]
    pub(crate) fn storage_to_note(&self) -> Option<Storage> {
        let is_made = || self.access.into().writes() && !self.queue.is_recorded();
        if self.is_watched && is_made() { self.source.watched_storage() } else { None }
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

    /// Checks that this may be written from `from`, and orders what this queue is given next with that one's work.
    pub(crate) fn copying_from(&self, from: &RawView<'m, impl Access, B>) -> Result<QueueJoin<'m>> {
        self.check_write()?;
        from.check_read()?;
        let mut joined = QueueJoin::new(self.queue);
        joined.add(from.queue, from.source).map(|()| joined)
    }

    /// Waits for a copy that borrows the caller's memory, even if queueing it failed part of the way.
    pub(crate) fn finished(&self, queued: Result<()>) -> Result<()> {
        queued.and(self.queue.finish())
    }
}
