//! Copies of arrays, on their way from the caller's thread to the one that draws.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::backend::Auto;
use crate::bounds::check_range;
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::queue::{CpuQueue, Event, OwnedQueue, Queue, Store};
use crate::show::{ArrayLayout, SampleType};
use crate::types::access::{MapFlags, ReadWrite};
use crate::types::object::Storage;
use crate::view::View;

pub(crate) enum Bytes<'a> {
    Host(&'a [u8]),
    /// It may be read.
    View(View<'a, u8, MapFlags, Auto>),
}

impl Bytes<'_> {
    /// Checks that these contain the layout, and gives how many bytes that takes.
    pub fn check(&self, sample: SampleType, layout: &ArrayLayout) -> Result<usize> {
        let (needed, size) = (layout.check(sample)?.len, sample.bytes());
        match self {
            Self::Host(bytes) => check_range(&"the slice", "elements", 0..needed, bytes.len() / size),
            Self::View(view) => check_range(view.raw.source, "elements", 0..needed, view.len() / size),
        }
        .map(|()| needed * size)
    }

    /// The stream that they are on. Host memory has none.
    fn on_gpu(&self) -> Option<Queue<'_>> {
        if let Self::View(view) = self { view.raw.queue.stream().map(Queue::Cuda) } else { None }
    }

    /// A generous guess at how long a GPU takes over a copy of `len` of them: a launch, and 100 GB/s.
    pub fn time_on_gpu(&self, len: usize) -> Duration {
        self.on_gpu().map_or(Duration::ZERO, |_| Duration::from_nanos(10_000 + len as u64 / 100))
    }
}

/// Keeps the time spent on copies to a share of the caller's.
pub(super) struct Budget {
    /// When the copies so far are paid for.
    paid: Instant,
    last: Duration,
}

impl Budget {
    /// How many copies in a row a caller that has been idle gets.
    const BURST: u32 = 8;

    pub fn new() -> Self {
        Self { paid: Instant::now(), last: Duration::ZERO }
    }

    pub fn allows(&self, now: Instant) -> bool {
        self.paid <= now + self.last * Self::BURST
    }

    /// A copy that only replaces one which was never drawn is worth less, so fewer of those are made.
    pub fn spend(&mut self, cost: Duration, overwrites: bool) {
        let price = cost * if overwrites { 100 } else { 20 };
        (self.paid, self.last) = (self.paid.max(Instant::now()) + price, cost * 100);
    }
}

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
    /// Three slots go round: one is drawn from, one is the newest, and one is filled.
    spares: Vec<Slot>,
    error: Option<Error>,
    is_closed: bool,
}

#[derive(Default)]
pub(super) struct Mailbox {
    state: Mutex<State>,
    closed: Condvar,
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

    /// Makes the first `bytes` of `source`, which has that many, the newest snapshot. Says whether it replaced one.
    pub fn post(&self, source: &Bytes, bytes: usize, sample: SampleType, layout: ArrayLayout) -> Result<bool> {
        let on_gpu = source.on_gpu();
        on_gpu.map_or(Ok(()), |queue| queue.check_uncaptured("show an array in a viewer"))?;
        let fits = |slot: &Slot| {
            (bytes..=bytes.max(1) * 4).contains(&slot.capacity) && on_gpu == slot.queue.get().stream().map(Queue::Cuda)
        };
        // One that no longer fits is dropped outside the lock, as that waits for it.
        let spare = self.lock().spares.pop();
        let slot = match spare.filter(fits) {
            Some(slot) => slot,
            None => {
                let (queue, capacity) =
                    (on_gpu.map_or_else(|| OwnedQueue::Cpu(CpuQueue::new()), Queue::to_owned), bytes.max(1));
                let (store, filled) =
                    (queue.get().allocate(&Storage::Buffer { bytes: capacity })?, queue.get().new_event()?);
                Slot { store, capacity, filled, queue }
            }
        };
        let from = match source {
            Bytes::Host(bytes) => bytes.as_ptr().expose_provenance() as u64,
            Bytes::View(view) => view.address,
        };
        let (queue, extent) = (slot.queue.get(), [bytes, 1, 1]);
        let [to, from] = [slot.store.handles()[0], from].map(|address| CopyEnd::packed(Space::Linear, address, extent));
        // SAFETY: both ends have that many bytes on this kind of queue. On a GPU it is the source's own, and the slot waits
        // for the copy before it is freed. On the CPU the copy is over when this returns.
        unsafe { queue.copy(to, from, extent) }.and_then(|()| queue.record(&slot.filled))?;

        let skipped = self.lock().newest.replace(Snapshot { slot, bytes, sample, layout });
        Ok(skipped.map(|skipped| self.give_back(skipped)).is_some())
    }

    pub fn take(&self) -> Option<Snapshot> {
        self.lock().newest.take()
    }

    pub fn give_back(&self, snapshot: Snapshot) {
        self.lock().spares.push(snapshot.slot);
    }

    pub fn fail(&self, error: Error) {
        self.lock().error.get_or_insert(error);
    }

    pub fn close(&self) {
        self.lock().is_closed = true;
        self.closed.notify_all();
    }

    pub fn wait_until_closed(&self) {
        drop(self.closed.wait_while(self.lock(), |state| !state.is_closed));
    }
}
