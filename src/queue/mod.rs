//! Sends work on a backend's memory to the CPU or to a CUDA stream, whichever the backend turns out to have.

mod cpu;
mod deferred_frees;
mod joined;

use std::sync::Arc;

pub(crate) use cpu::CpuQueue;
pub(crate) use deferred_frees::DeferredFrees;
pub(crate) use joined::QueueJoin;

use crate::copy::CopyEnd;
use crate::cpu::HostStore;
use crate::cuda::{self, ContextRestorer, DeviceStore, Stream};
use crate::error::Result;
use crate::host::{BlockCache, HostMemory};
use crate::steps::Step;
use crate::types::object::Storage;

/// Runs work in order, and perhaps after the call returns. Queues compare by identity.
#[derive(Clone, Copy)]
pub(crate) enum Queue<'a> {
    Cpu(&'a CpuQueue),
    Cuda(&'a Stream),
}

#[derive(Clone)]
pub(crate) enum OwnedQueue {
    Cpu(Arc<CpuQueue>),
    Cuda(Arc<Stream>),
}

impl OwnedQueue {
    #[inline]
    pub fn get(&self) -> Queue<'_> {
        match self {
            Self::Cpu(queue) => Queue::Cpu(queue),
            Self::Cuda(stream) => Queue::Cuda(stream),
        }
    }
}

/// Memory of the backend's own, which OpenGL knows nothing of. Work on it must be over before it is dropped.
pub(crate) enum Store {
    Host(HostStore),
    Device(DeviceStore),
}

impl Store {
    /// One handle for each subresource.
    pub fn handles(&self) -> &[u64] {
        match self {
            Self::Host(store) => store.handles(),
            Self::Device(store) => store.handles(),
        }
    }
}

/// A point in a queue that others can wait for. The CPU needs none, as its work is over when the call returns.
pub(crate) type Event = Option<cuda::Event>;

pub(crate) type Block = crate::host::Block<Event>;

impl PartialEq for Queue<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Cpu(ours), Self::Cpu(theirs)) => std::ptr::eq(ours, theirs),
            (Self::Cuda(ours), Self::Cuda(theirs)) => std::ptr::eq(ours, theirs),
            _ => false,
        }
    }
}

impl<'a> Queue<'a> {
    pub fn stream(self) -> Option<&'a Stream> {
        match self {
            Self::Cpu(_) => None,
            Self::Cuda(stream) => Some(stream),
        }
    }

    pub fn to_owned(self) -> OwnedQueue {
        match self {
            Self::Cpu(queue) => OwnedQueue::Cpu(queue.shared()),
            Self::Cuda(stream) => OwnedQueue::Cuda(stream.shared()),
        }
    }

    fn spares(self) -> &'a BlockCache<Event> {
        match self {
            Self::Cpu(queue) => &queue.spares,
            Self::Cuda(stream) => &stream.spares,
        }
    }

    /// Host memory of at least `bytes`, with arbitrary contents, that no copy is using.
    pub fn take_block(self, bytes: usize) -> Result<Block> {
        let is_reached = |event: &Event| self.is_reached(event).unwrap_or(false);
        self.spares().take(bytes, is_reached, |capacity| Ok((self.new_event()?, self.host_memory(capacity)?)))
    }

    pub fn return_block(self, block: Block) {
        let _context = self.keep_context();
        self.spares().put(block, |event| self.is_reached(event).unwrap_or(false));
    }

    /// Gives an error that queued work has met by now, once. It does not wait.
    pub fn take_report(self) -> Result<()> {
        match self {
            Self::Cpu(queue) => queue.workspace.reports.take(),
            Self::Cuda(stream) => stream.reports.take(),
        }
    }

    /// How much memory the algorithms keep.
    pub fn scratch_bytes(self) -> usize {
        match self {
            Self::Cpu(queue) => queue.workspace.scratch_bytes(),
            Self::Cuda(stream) => stream.scratch_bytes(),
        }
    }

    /// Whether this thread is recording the queue's work instead of running it.
    pub fn is_recorded(self) -> bool {
        match self {
            Self::Cpu(queue) => queue.is_recorded(),
            Self::Cuda(stream) => stream.is_recorded(),
        }
    }

    /// Whether both are on one GPU, or on the CPU.
    #[inline]
    pub fn shares_device_with(self, other: Queue<'_>) -> bool {
        match (self, other) {
            (Self::Cpu(_), Queue::Cpu(_)) => true,
            (Self::Cuda(ours), Queue::Cuda(theirs)) => ours.context == theirs.context,
            _ => false,
        }
    }

    /// Refuses what a recording or a capture could not repeat.
    pub fn check_uncaptured(self, action: &str) -> Result<()> {
        match self {
            Self::Cpu(queue) => queue.check_unrecorded(action),
            Self::Cuda(stream) => stream.bind().and_then(|()| stream.check_uncaptured(action)),
        }
    }

    /// While the result lives the queue may change the thread's CUDA context, which is then put back. It is for drops.
    pub fn keep_context(self) -> Option<ContextRestorer> {
        self.stream().map(|_| ContextRestorer::new())
    }

    /// Another queue on the same device.
    pub fn fork(self) -> Result<OwnedQueue> {
        match self {
            Self::Cpu(queue) => Ok(OwnedQueue::Cpu(queue.fork())),
            Self::Cuda(stream) => stream.fork().map(OwnedQueue::Cuda),
        }
    }

    /// Allocates memory in the shape of `storage`, which is not empty. Its bytes are arbitrary, and safe to read.
    pub fn allocate(self, storage: &Storage) -> Result<Store> {
        match self {
            Self::Cpu(_) => HostStore::new(storage).map(Store::Host),
            Self::Cuda(stream) => DeviceStore::new(stream, storage).map(Store::Device),
        }
    }

    /// Zeroed host memory of the kind that this queue copies fastest.
    pub fn host_memory(self, bytes: usize) -> Result<HostMemory> {
        self.stream().map_or_else(|| HostMemory::zeroed(bytes), |stream| cuda::page_locked(stream, bytes))
    }

    /// Copies `extent`: bytes in a row, rows, and slices.
    ///
    /// # Safety
    /// Both ends are valid for the extent and do not overlap, until the copy has run.
    pub unsafe fn copy(self, to: CopyEnd, from: CopyEnd, extent: [usize; 3]) -> Result<()> {
        // SAFETY: the caller vouches for the ends.
        unsafe {
            match self {
                Self::Cpu(queue) if CpuQueue::is_recording() && !extent.contains(&0) => {
                    queue.push(Step::Copy { to, from, extent })?
                }
                Self::Cpu(_) => crate::cpu::copy(to, from, extent),
                Self::Cuda(stream) => stream.copy(to, from, extent)?,
            }
        }
        Ok(())
    }

    /// Writes `element` `count` times.
    ///
    /// # Safety
    /// The linear memory at `address` is valid for that, until the work has run.
    pub unsafe fn fill(self, address: u64, element: &[u8], count: usize) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe {
            match self {
                Self::Cpu(queue) if CpuQueue::is_recording() && count > 0 => {
                    queue.push(Step::Fill { address, element: element.into(), count })?
                }
                Self::Cpu(_) => crate::cpu::fill(address, element, count),
                Self::Cuda(stream) => stream.fill(address, element, count)?,
            }
        }
        Ok(())
    }

    /// Waits for everything queued.
    pub fn finish(self) -> Result<()> {
        match self {
            Self::Cpu(queue) => queue.check_unrecorded("wait"),
            Self::Cuda(stream) => stream.synchronize(),
        }
    }

    /// An event that counts as reached until it is recorded.
    pub fn new_event(self) -> Result<Event> {
        self.stream().map(Stream::new_event).transpose()
    }

    fn with<T>(self, event: &Event, done: T, call: impl FnOnce(&Stream, &cuda::Event) -> Result<T>) -> Result<T> {
        self.stream().zip(event.as_ref()).map_or(Ok(done), |(stream, event)| call(stream, event))
    }

    /// Moves `event` to the present end of this queue.
    pub fn record(self, event: &Event) -> Result<()> {
        self.with(event, (), Stream::record)
    }

    /// Makes later work in this queue wait for `event`, without blocking the thread.
    pub fn wait_for(self, event: &Event) -> Result<()> {
        self.with(event, (), Stream::wait_for)
    }

    pub fn is_reached(self, event: &Event) -> Result<bool> {
        self.with(event, true, Stream::is_reached)
    }

    /// Blocks the thread until `event` is reached, and leaves it ready for the user's own calls to the device.
    pub fn block_until(self, event: &Event) -> Result<()> {
        self.with(event, (), Stream::block_until)
    }
}
