//! The part that all views have in common: a queue, an access, and a source.
//!
//! A view's *source* owns its memory: a shared resource, an array, a ring's slot or a kernel's variable. Some sources
//! track which parts are written, so that only those are copied back to OpenGL.

use std::{fmt::Display, marker::PhantomData, ops::Range};

use crate::backend::Auto;
use crate::error::{Error, Result};
use crate::host::VariableUses;
use crate::queue::{Queue, QueueJoin};
use crate::types::access::{Access, MapFlags, ReadOnly};
use crate::types::object::{Part, Storage};

/// How certain it is that a part of a resource was written.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dirty {
    /// The part was passed to a kernel or to other code, which may have written it.
    Possibly,
    /// cugl itself wrote the whole part.
    Certainly,
    /// The user declared the write with `wrote`. From then on, parts that were only `Possibly` written are ignored.
    Declared,
}

/// The owner of a view's memory. Errors name it by its `Display` text.
pub(crate) trait Source: Display {
    /// Returns the address or CUDA array of a subresource (a buffer, or one level or face of an image), or `None` if
    /// the memory is empty.
    fn handle(&self, subresource: usize) -> Option<u64>;

    /// Returns the source's storage if it tracks writes.
    fn tracked_storage(&self) -> Option<Storage> {
        None
    }

    /// Marks a part as written.
    fn note_written(&self, _: Part, _: Dirty) {}

    /// If the source is a kernel's variable, returns the users of its module's variables.
    fn variable_uses(&self) -> Option<&VariableUses> {
        None
    }

    /// On the CPU, appends the host addresses of the source's bytes that hold no value yet.
    fn unwritten(&self, _: &mut Vec<Range<u64>>) {}

    /// Replaces those bytes with the source's own among these.
    fn set_unwritten(&self, _: &[Range<u64>]) {}
}

/// Permission to use a source's memory through a queue, for the lifetime `'m`.
pub(crate) struct RawView<'m, A, B> {
    pub(crate) queue: Queue<'m>,
    pub(crate) source: &'m dyn Source,
    pub(crate) access: A,
    /// Whether the source tracks writes. It is cached here to save each launch a dynamic call.
    pub(crate) tracks_writes: bool,
    /// The backend type, which limits the kind of `queue`. Only `Auto` allows both kinds.
    backend: PhantomData<fn() -> B>,
}

impl<'m, A: Access, B> RawView<'m, A, B> {
    /// # Safety
    /// - The source's handles stay valid on `queue` for `'m`, and until the work queued by then has run.
    /// - Nothing else writes their memory in that time. Unless `access` is read-only, nothing else reads it either.
    /// - `queue` is of a kind that `B` can have.
    pub(crate) unsafe fn new(queue: Queue<'m>, source: &'m dyn Source, access: A) -> Self {
        Self { queue, source, access, tracks_writes: source.tracked_storage().is_some(), backend: PhantomData }
    }

    /// Duplicates the permission. The view that calls this must stay borrowed, or be consumed, while the copy lives.
    pub(crate) fn duplicate(&self) -> Self {
        Self { ..*self }
    }

    fn with_access<N, C>(&self, access: N) -> RawView<'m, N, C> {
        RawView {
            queue: self.queue,
            source: self.source,
            access,
            tracks_writes: self.tracks_writes,
            backend: PhantomData,
        }
    }

    /// Changes the backend type.
    ///
    /// # Safety
    /// The queue is of a kind that `C` can have.
    pub(crate) unsafe fn with_backend<C>(self) -> RawView<'m, A, C> {
        self.with_access(self.access)
    }

    pub(super) fn read_only(&self) -> Result<RawView<'m, ReadOnly, B>> {
        self.check_read()?;
        Ok(self.with_access(ReadOnly))
    }

    /// Duplicates the permission, with the access and the backend known only at run time.
    pub(super) fn erased(&self) -> RawView<'m, MapFlags, Auto> {
        self.with_access(self.access.into())
    }

    /// Returns the source's storage if a write through this view must be marked now. A write that is being recorded is
    /// marked at each replay instead.
    #[inline]
    pub(crate) fn storage_to_track(&self) -> Option<Storage> {
        if self.tracks_writes && self.access.into().writes() && !self.queue.is_recorded() {
            self.source.tracked_storage()
        } else {
            None
        }
    }

    /// Returns the source's name, for an error.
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

    /// Checks the access for a copy from `from` to this view, and orders their queues while the result lives.
    pub(crate) fn prepare_copy_from(&self, from: &RawView<'m, impl Access, B>) -> Result<QueueJoin<'m>> {
        self.check_write()?;
        from.check_read()?;
        let mut joined = QueueJoin::new(self.queue);
        joined.add(from.queue, from.source)?;
        Ok(joined)
    }

    /// Waits for a copy that borrows the caller's memory. It waits even if `queued` is an error, because part of the
    /// copy may have been queued.
    pub(crate) fn wait_for_copy(&self, queued: Result<()>) -> Result<()> {
        let waited = self.queue.finish();
        queued?;
        waited
    }
}
