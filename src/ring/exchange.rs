//! The slots that the two ends of a ring share, and who has which.
//!
//! A slot is free, being written, ready or being read. Only the producer's last published slot is ever used by both ends
//! at once, and then both only read it. On the device, each use waits for the event of the use before.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::error::Result;
use crate::queue::{Event, Queue, Store};
use crate::types::access::Access;
use crate::types::object::{Part, Storage};
use crate::view::{Dirty, RawView, Source, UntypedView};

/// A slot's memory for one of the frame's resources.
pub(super) struct SlotPart {
    pub storage: Storage,
    /// `None` for an empty resource.
    store: Option<Store>,
    /// Whether the producer has written a later mip level. Until then those are left to the resource.
    has_mipmaps: AtomicBool,
}

pub(super) struct SlotMemory {
    pub parts: Vec<SlotPart>,
    /// Follows the producer's work on the slot.
    pub written: Event,
    /// Follows the GL thread's copy out of it.
    pub read: Event,
}

impl SlotPart {
    /// How many subresources, from the first, make the frame.
    pub fn delivered(&self) -> usize {
        match self.storage {
            Storage::Image(image) if !self.has_mipmaps.load(Relaxed) => image.faces() as usize,
            _ => usize::MAX,
        }
    }

    /// # Safety
    /// As for [`RawView::new`].
    pub unsafe fn whole<'a, A: Access, B>(&'a self, queue: Queue<'a>, access: A) -> UntypedView<'a, A, B> {
        // SAFETY: the caller vouches for the access.
        UntypedView { raw: unsafe { RawView::new(queue, self, access) }, storage: self.storage }
    }
}

impl Source for SlotPart {
    fn watched_storage(&self) -> Option<Storage> {
        Some(self.storage).filter(|storage| matches!(storage, Storage::Image(image) if image.levels > 1))
    }

    fn note_written(&self, part: Part, _: Dirty) {
        if part.of.index >= self.storage.image().faces() as usize && part.bytes() > 0 {
            self.has_mipmaps.store(true, Relaxed);
        }
    }

    fn handle(&self, subresource: usize) -> Option<u64> {
        self.store.as_ref().map(|store| store.handles()[subresource])
    }
}

impl fmt::Display for SlotPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a ring's slot")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Delivery {
    Newest,
    InOrder,
}

pub(super) struct State<V> {
    /// The longest free first.
    pub free: VecDeque<usize>,
    /// Published and not yet taken, oldest first.
    pub ready: VecDeque<(usize, V)>,
    /// Whether either end has been dropped.
    pub closed: bool,
}

pub(super) struct Exchange<V> {
    pub delivery: Delivery,
    pub slots: Vec<SlotMemory>,
    state: Mutex<State<V>>,
    pub changed: Condvar,
}

impl<V> Exchange<V> {
    pub fn new(queue: Queue<'_>, storages: &[Storage], delivery: Delivery, count: usize) -> Result<Self> {
        let part = |&storage: &Storage| {
            let store = (storage.bytes() > 0).then(|| queue.allocate(&storage)).transpose()?;
            Ok(SlotPart { storage, store, has_mipmaps: AtomicBool::new(false) })
        };
        let slot = |_| {
            let parts = storages.iter().map(part).collect::<Result<_>>()?;
            Ok(SlotMemory { parts, written: queue.new_event()?, read: queue.new_event()? })
        };
        let state = State { free: (0..count).collect(), ready: VecDeque::with_capacity(count), closed: false };
        Ok(Self {
            delivery,
            slots: (0..count).map(slot).collect::<Result<_>>()?,
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    /// The state is never half changed while code that can panic runs, so poisoning is ignored.
    pub fn lock(&self) -> MutexGuard<'_, State<V>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Marks the ring closed, once `queue`, the closing end's, is done with the slots.
    pub fn close(&self, queue: Queue<'_>) {
        let _context = queue.keep_context();
        // The queue may outlive the slots, and its surface objects must not.
        let stores = self.slots.iter().flat_map(|slot| &slot.parts).filter_map(|part| part.store.as_ref());
        let handles = Vec::from_iter(stores.flat_map(Store::handles).copied());
        if let Some(Err(error)) = queue.stream().map(|stream| stream.drain(&handles)) {
            error.log("closing a ring");
        }
        self.lock().closed = true;
        self.changed.notify_all();
    }
}
