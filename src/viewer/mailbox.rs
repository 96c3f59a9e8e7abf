//! Copies of arrays, on their way from the caller's thread to the one that draws, and the user's input on its way back.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use super::input::Lent;
use crate::backend::Auto;
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::host::reusable_size;
use crate::queue::{CpuQueue, Event, OwnedQueue, Queue, Store};
use crate::show::{ArrayLayout, SampleType};
use crate::types::access::ReadWrite;
use crate::types::object::Storage;
use crate::view::View;

/// Enough for a caller that takes turns with arrays on the host and on the GPU.
const MAX_SPARES: usize = 4;

const MAX_EVENTS: usize = 4096;

/// A copied mip level is under 2 GiB.
const MAX_PIXELS: usize = i32::MAX as usize / 4;

/// Memory on the array's own side, so that filling it waits for nothing.
struct Slot {
    store: Store,
    capacity: usize,
    filled: Event,
    queue: OwnedQueue,
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _context = self.queue.get().keep_context();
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
    pub fn is_ready(&self) -> Result<bool> {
        self.slot.queue.get().is_reached(&self.slot.filled)
    }

    /// Waits for the snapshot, and copies it to a view of as many bytes on any backend.
    pub fn copy_to(&self, target: &mut View<'_, u8, ReadWrite, Auto>) -> Result<()> {
        let (queue, extent) = (self.slot.queue.get(), [self.bytes, 1, 1]);
        queue.block_until(&self.slot.filled)?;
        let from = CopyEnd::packed(Space::Linear, self.slot.store.handles()[0], extent);
        // SAFETY: the slot has that many bytes, and nothing else uses it. Both ends outlive each copy, which is waited for.
        unsafe {
            match (queue.stream(), target.raw.queue.stream()) {
                (None, _) => {
                    target.copy_from_slice(std::slice::from_raw_parts(crate::cpu::pointer(from.base), self.bytes))
                }
                (Some(theirs), Some(ours)) if theirs.context == ours.context => {
                    target.raw.finished(target.raw.queue.copy(CopyEnd { base: target.address, ..from }, from, extent))
                }
                // Another device's. A stream of its own keeps this from waiting behind the caller's work.
                (Some(_), _) => {
                    let (mut bytes, own) = (crate::host::zeroed_vec::<u8>(self.bytes)?, queue.fork()?);
                    let host = CopyEnd::packed(Space::Host, bytes.as_mut_ptr().expose_provenance() as u64, extent);
                    own.get().copy(host, from, extent).and(own.get().finish())?;
                    target.copy_from_slice(&bytes)
                }
            }
        }
    }
}

#[derive(Default)]
struct State {
    newest: Option<Snapshot>,
    /// The longest unused first.
    spares: Vec<Slot>,
    error: Option<Error>,
    is_closed: bool,
    cursor: Option<[usize; 2]>,
    events: VecDeque<super::Event>,
}

#[derive(Default)]
pub(super) struct Mailbox {
    state: Mutex<State>,
    closed: Condvar,
    /// The longest side of a texture.
    pub widest: AtomicUsize,
    /// Whether the wheel alone does not zoom.
    pub leaves_wheel: AtomicBool,
}

impl Mailbox {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An error from the other thread is given once.
    pub fn is_open(&self) -> Result<bool> {
        let mut state = self.lock();
        state.error.take().map_or(Ok(!state.is_closed), Err)
    }

    /// Whether [`is_open`](Self::is_open) has anything but yes to say, and whether the last snapshot has been taken.
    pub fn status(&self) -> (bool, bool) {
        let state = self.lock();
        (state.is_closed || state.error.is_some(), state.newest.is_none())
    }

    /// Refuses a picture that the other thread's OpenGL can make no texture for.
    pub fn check_size(&self, layout: &ArrayLayout) -> Result<()> {
        let ([width, height, _], limit) = (layout.extent, self.widest.load(Relaxed));
        let limits = [("a width", width, limit), ("a height", height, limit)];
        let limits =
            limits.into_iter().chain([("a picture's size in pixels", width.saturating_mul(height), MAX_PIXELS)]);
        let mut beyond = limits.filter(|(_, asked, limit)| asked > limit);
        beyond.next().map_or(Ok(()), |(what, asked, limit)| Err(Error::TooLarge { what, asked, limit }))
    }

    /// Makes the first `bytes` of the array, which has that many, the newest snapshot. Says whether the other thread has to
    /// be told.
    pub fn post(
        &self,
        &Lent { bytes: ref source, sample, .. }: &Lent,
        bytes: usize,
        layout: ArrayLayout,
    ) -> Result<bool> {
        let on_gpu = source.on_gpu();
        on_gpu.map_or(Ok(()), |queue| queue.check_uncaptured("show an array in a viewer"))?;
        let fits = |slot: &Slot| bytes <= slot.capacity && on_gpu == slot.queue.get().stream().map(Queue::Cuda);
        let mut state = self.lock();
        let spare = state.spares.iter().rposition(fits).map(|index| state.spares.remove(index));
        drop(state);
        let slot = match spare {
            Some(slot) => slot,
            None => {
                let capacity = reusable_size(bytes);
                let queue = on_gpu.map_or_else(|| OwnedQueue::Cpu(CpuQueue::new()), Queue::to_owned);
                let (store, filled) =
                    (queue.get().allocate(&Storage::Buffer { bytes: capacity })?, queue.get().new_event()?);
                Slot { store, capacity, filled, queue }
            }
        };
        let queue = slot.queue.get();
        // SAFETY: the slot has room for them on this kind of queue. On a GPU it is the source's own, and the slot waits for
        // the copy before it is freed. On the CPU the copy is over when this returns.
        unsafe { source.copy_to(queue, slot.store.handles()[0], bytes) }.and_then(|()| queue.record(&slot.filled))?;

        let mut state = self.lock();
        let replaced = state.newest.replace(Snapshot { slot, bytes, sample, layout });
        let is_news = replaced.is_none();
        state.spares.extend(replaced.map(|replaced| replaced.slot));
        Ok(is_news || state.spares.len() > MAX_SPARES)
    }

    /// Frees the slots that have been unused the longest. That waits for the GPU, so it is for the other thread.
    pub fn free_unfit(&self) {
        let mut state = self.lock();
        let count = state.spares.len().saturating_sub(MAX_SPARES);
        let unfit = Vec::from_iter(state.spares.drain(..count));
        drop(state);
        drop(unfit);
    }

    pub fn take(&self) -> Option<Snapshot> {
        self.lock().newest.take()
    }

    pub fn give_back(&self, snapshot: Snapshot) {
        self.lock().spares.push(snapshot.slot);
    }

    pub fn cursor(&self) -> Option<[usize; 2]> {
        self.lock().cursor
    }

    pub fn set_cursor(&self, cursor: Option<[usize; 2]>) {
        self.lock().cursor = cursor;
    }

    pub fn tell(&self, event: super::Event) {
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

    pub fn close(&self) {
        self.set_cursor(None);
        self.lock().is_closed = true;
        self.closed.notify_all();
    }

    pub fn wait_until_closed(&self) {
        drop(self.closed.wait_while(self.lock(), |state| !state.is_closed));
    }
}
