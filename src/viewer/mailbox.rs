//! The state that the caller's thread and the render thread share. Arrays pass through it in one direction, and input
//! events and errors in the other.
//!
//! A *snapshot* is a copy of one array. It is stored in a *slot*, which is reused for later snapshots.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::input::Samples;
use crate::backend::Auto;
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::host::reusable_size;
use crate::queue::{CpuQueue, Event, OwnedQueue, Queue, Store};
use crate::show::{ArrayLayout, SampleType};
use crate::types::access::ReadWrite;
use crate::types::object::Storage;
use crate::view::View;

/// The number of unused slots to keep. It is enough for a caller that alternates between host and GPU arrays.
const MAX_SPARES: usize = 4;

const MAX_EVENTS: usize = 4096;

/// The most pixels in a picture. A mip level that is copied must be under 2 GiB, and a pixel has 4 bytes.
const MAX_PIXELS: usize = i32::MAX as usize / 4;

/// Memory for a snapshot. It is on the same device as the array, so that the caller can fill it without waiting.
struct Slot {
    store: Store,
    capacity: usize,
    /// Recorded after the copy into the slot.
    filled: Event,
    queue: OwnedQueue,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _context = self.queue.get().restore_context_on_drop();
        if let Err(error) = self.queue.get().block_until(&self.filled) {
            error.log("freeing a viewer's copy of an array");
        }
    }
}

pub(super) struct Snapshot {
    slot: Slot,
    pub bytes: usize,
    pub sample: SampleType,
    pub layout: ArrayLayout,
}

impl Snapshot {
    /// Whether the copy into the snapshot has run.
    pub fn is_ready(&self) -> Result<bool> {
        self.slot.queue.get().is_reached(&self.slot.filled)
    }

    /// Waits for the snapshot, and copies it to `target`, which has the same length and may be on any backend.
    pub fn copy_to(&self, target: &mut View<'_, u8, ReadWrite, Auto>) -> Result<()> {
        let queue = self.slot.queue.get();
        let extent = [self.bytes, 1, 1];
        queue.block_until(&self.slot.filled)?;
        let from = CopyEnd::packed(Space::Linear, self.slot.store.handles()[0], extent);
        match (queue, target.raw.queue) {
            (Queue::Cpu(_), _) => {
                // SAFETY: the slot is host memory with at least `self.bytes` filled bytes. The snapshot owns it, so
                // nothing writes it during the borrow.
                let bytes = unsafe { std::slice::from_raw_parts(crate::cpu::pointer(from.base), self.bytes) };
                target.copy_from_slice(bytes)
            }
            (Queue::Cuda(source_stream), Queue::Cuda(target_stream))
                if source_stream.context == target_stream.context =>
            {
                // SAFETY: the slot and the target both have `self.bytes` bytes in this context, and `finished` waits
                // for the copy while both are still borrowed.
                let queued = unsafe { target.raw.queue.copy(CopyEnd { base: target.address, ..from }, from, extent) };
                target.raw.wait_for_copy(queued)
            }
            // The target is on another device, so the bytes go through the host. A separate stream keeps the copy from
            // waiting behind the caller's work.
            (Queue::Cuda(_), _) => {
                let mut bytes = crate::host::zeroed_vec::<u8>(self.bytes)?;
                let forked = queue.fork()?;
                let host = CopyEnd::packed(Space::Host, bytes.as_mut_ptr().expose_provenance() as u64, extent);
                // SAFETY: the slot and `bytes` both have `self.bytes` bytes, and the next line waits for the copy even
                // if queueing it failed.
                let queued = unsafe { forked.get().copy(host, from, extent) };
                let finished = forked.get().finish();
                queued?;
                finished?;
                target.copy_from_slice(&bytes)
            }
        }
    }
}

/// The result of [`Mailbox::status`].
pub(super) struct Status {
    /// Whether [`Mailbox::is_open`] would return anything but `Ok(true)`.
    pub is_closed_or_failed: bool,
    /// Whether the render thread has taken the last snapshot.
    pub is_empty: bool,
}

/// Closes a mailbox when it is dropped, which wakes a caller that is waiting for the viewer to close.
pub(super) struct CloseOnDrop(pub Arc<Mailbox>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

#[derive(Default)]
struct State {
    /// The latest snapshot, until the render thread takes it.
    newest: Option<Snapshot>,
    /// Unused slots, with the least recently used first.
    spares: Vec<Slot>,
    /// The render thread's first error that the caller has not yet received.
    error: Option<Error>,
    is_closed: bool,
    cursor: Option<[usize; 2]>,
    events: VecDeque<super::Event>,
}

#[derive(Default)]
pub(super) struct Mailbox {
    state: Mutex<State>,
    closed: Condvar,
    /// The render thread's `GL_MAX_TEXTURE_SIZE`.
    pub max_texture_size: AtomicUsize,
    /// Whether the wheel zooms only while Ctrl is held.
    pub zoom_needs_ctrl: AtomicBool,
}

impl Mailbox {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns whether the viewer is still open, or an error from the render thread. Each error is returned once.
    pub fn is_open(&self) -> Result<bool> {
        let mut state = self.lock();
        state.error.take().map_or(Ok(!state.is_closed), Err)
    }

    pub fn status(&self) -> Status {
        let state = self.lock();
        Status { is_closed_or_failed: state.is_closed || state.error.is_some(), is_empty: state.newest.is_none() }
    }

    /// Refuses an array that is too large for a texture of the render thread's context.
    pub fn check_size(&self, layout: &ArrayLayout) -> Result<()> {
        let [width, height, _] = layout.extent;
        let max_side = self.max_texture_size.load(Relaxed);
        for (what, asked, limit) in [
            ("a width", width, max_side),
            ("a height", height, max_side),
            ("a picture's size in pixels", width.saturating_mul(height), MAX_PIXELS),
        ] {
            if asked > limit {
                return Err(Error::TooLarge { what, asked, limit });
            }
        }
        Ok(())
    }

    /// Copies the samples into a new snapshot, which replaces any that has not been taken. `bytes` must be what
    /// [`Samples::check`] returned. Returns whether the render thread must be woken, to take the snapshot or to free
    /// slots.
    pub fn post(&self, samples: &Samples, bytes: usize, layout: ArrayLayout) -> Result<bool> {
        let gpu_queue = samples.memory.gpu_queue();
        if let Some(queue) = gpu_queue {
            queue.check_uncaptured("show an array in a viewer")?;
        }
        let slot = self.slot_for(bytes, gpu_queue)?;
        let queue = slot.queue.get();
        // SAFETY: the samples and the slot both have at least `bytes` bytes. On a GPU the slot's queue is that of the
        // samples, and the slot waits for the copy before it is freed. On the CPU the copy is over when this returns.
        unsafe { samples.memory.copy_to(queue, slot.store.handles()[0], bytes) }?;
        queue.record(&slot.filled)?;

        let mut state = self.lock();
        let replaced = state.newest.replace(Snapshot { slot, bytes, sample: samples.sample, layout });
        let was_empty = replaced.is_none();
        state.spares.extend(replaced.map(|replaced| replaced.slot));
        Ok(was_empty || state.spares.len() > MAX_SPARES)
    }

    /// Reuses or allocates a slot of at least `bytes` bytes on `gpu_queue`, or in host memory if that is `None`.
    fn slot_for(&self, bytes: usize, gpu_queue: Option<Queue<'_>>) -> Result<Slot> {
        let fits = |slot: &Slot| {
            let is_on_queue = match slot.queue.get() {
                Queue::Cpu(_) => gpu_queue.is_none(),
                queue @ Queue::Cuda(_) => gpu_queue == Some(queue),
            };
            is_on_queue && bytes <= slot.capacity
        };
        let mut state = self.lock();
        if let Some(index) = state.spares.iter().rposition(fits) {
            return Ok(state.spares.remove(index));
        }
        drop(state);

        let capacity = reusable_size(bytes);
        let queue = gpu_queue.map_or_else(|| OwnedQueue::Cpu(CpuQueue::new()), Queue::to_owned);
        let store = queue.get().allocate(&Storage::Buffer { bytes: capacity })?;
        let filled = queue.get().new_event()?;
        Ok(Slot { store, capacity, filled, queue })
    }

    /// Frees the least recently used slots beyond [`MAX_SPARES`]. Freeing waits for the GPU, so the render thread does
    /// it, outside the lock.
    pub fn trim_spares(&self) {
        let mut state = self.lock();
        let count = state.spares.len().saturating_sub(MAX_SPARES);
        let surplus = Vec::from_iter(state.spares.drain(..count));
        drop(state);
        drop(surplus);
    }

    pub fn take(&self) -> Option<Snapshot> {
        self.lock().newest.take()
    }

    /// Makes the snapshot's slot available for reuse.
    pub fn recycle(&self, snapshot: Snapshot) {
        self.lock().spares.push(snapshot.slot);
    }

    pub fn cursor(&self) -> Option<[usize; 2]> {
        self.lock().cursor
    }

    pub fn set_cursor(&self, cursor: Option<[usize; 2]>) {
        self.lock().cursor = cursor;
    }

    /// Queues an event for the caller, and drops the oldest if there are already [`MAX_EVENTS`].
    pub fn push_event(&self, event: super::Event) {
        let events = &mut self.lock().events;
        events.drain(..(events.len() + 1).saturating_sub(MAX_EVENTS));
        events.push_back(event);
    }

    pub fn take_events(&self) -> VecDeque<super::Event> {
        std::mem::take(&mut self.lock().events)
    }

    pub fn fail(&self, error: Error) {
        self.lock().error.get_or_insert(error);
    }

    fn close(&self) {
        self.set_cursor(None);
        self.lock().is_closed = true;
        self.closed.notify_all();
    }

    pub fn wait_until_closed(&self) {
        drop(self.closed.wait_while(self.lock(), |state| !state.is_closed));
    }
}
