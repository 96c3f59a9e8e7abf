//! The state that the two ends of a ring share. A *slot* is backend memory for one frame.
//!
//! A slot is free, being written, ready or being read. Only the producer's last published slot is ever used by both
//! ends at once, and then both only read it. On the device, each use of a slot waits for the event of the previous use.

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
    /// The allocation, or `None` for an empty resource.
    store: Option<Store>,
    /// Whether the producer has written a mip level above 0. Until it does, only level 0 is delivered.
    has_mipmaps: AtomicBool,
}

pub(super) struct SlotMemory {
    pub parts: Vec<SlotPart>,
    /// This event is recorded after the producer's work on the slot.
    pub written: Event,
    /// This event is recorded after the GL thread's copy out of the slot.
    pub read: Event,
}

impl SlotPart {
    /// Returns how many subresources, counted from the first, are copied to the resource.
    pub fn delivered_subresources(&self) -> usize {
        match self.storage {
            Storage::Image(image) if !self.has_mipmaps.load(Relaxed) => image.faces() as usize,
            _ => usize::MAX,
        }
    }

    /// Returns a view of all the memory.
    ///
    /// # Safety
    /// As for [`RawView::new`].
    pub unsafe fn whole<'a, A: Access, B>(&'a self, queue: Queue<'a>, access: A) -> UntypedView<'a, A, B> {
        // SAFETY: this function has the same contract.
        UntypedView { raw: unsafe { RawView::new(queue, self, access) }, storage: self.storage }
    }
}

impl Source for SlotPart {
    fn tracked_storage(&self) -> Option<Storage> {
        match self.storage {
            Storage::Image(image) if image.levels > 1 => Some(self.storage),
            _ => None,
        }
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

/// The queues of slots, by their indices. A slot that is being written or read is in neither.
pub(super) struct SlotQueues<V> {
    /// The free slots, starting with the one that has been free longest.
    pub free: VecDeque<usize>,
    /// The slots that are published and not yet taken, with their values, oldest first.
    pub ready: VecDeque<(usize, V)>,
    /// Whether either end has been dropped.
    pub closed: bool,
}

pub(super) struct SharedSlots<V> {
    pub delivery: Delivery,
    pub slots: Vec<SlotMemory>,
    state: Mutex<SlotQueues<V>>,
    /// This is notified when a slot is published or delivered, and when the ring closes.
    pub changed: Condvar,
}

impl<V> SharedSlots<V> {
    pub fn new(queue: Queue<'_>, storages: &[Storage], delivery: Delivery, count: usize) -> Result<Self> {
        let part = |&storage: &Storage| {
            let store = if storage.bytes() > 0 { Some(queue.allocate(&storage)?) } else { None };
            Ok(SlotPart { storage, store, has_mipmaps: AtomicBool::new(false) })
        };
        let slot = |_| {
            let parts = storages.iter().map(part).collect::<Result<_>>()?;
            Ok(SlotMemory { parts, written: queue.new_event()?, read: queue.new_event()? })
        };
        let state = SlotQueues { free: (0..count).collect(), ready: VecDeque::with_capacity(count), closed: false };
        Ok(Self {
            delivery,
            slots: (0..count).map(slot).collect::<Result<_>>()?,
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    /// Locks the state. Poisoning is ignored, because no code that can panic runs while the state is inconsistent.
    pub fn lock(&self) -> MutexGuard<'_, SlotQueues<V>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `queue`, which belongs to the closing end, has finished with the slots, then marks the ring closed.
    pub fn close(&self, queue: Queue<'_>) {
        let _context = queue.restore_context_on_drop();
        // The stream may outlive the slots, so its surface and texture objects for them must be destroyed now.
        let stores = self.slots.iter().flat_map(|slot| &slot.parts).filter_map(|part| part.store.as_ref());
        let handles = Vec::from_iter(stores.flat_map(Store::handles).copied());
        if let Queue::Cuda(stream) = queue
            && let Err(error) = stream.drain(&handles)
        {
            error.log("closing a ring");
        }
        self.lock().closed = true;
        self.changed.notify_all();
    }
}
