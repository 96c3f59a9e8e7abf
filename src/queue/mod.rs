//! The [`Queue`]: one interface for running work on either backend. It dispatches to a CUDA stream or to the CPU.

mod cpu;
mod deferred_frees;
mod joined;
mod timers;

use std::sync::Arc;

pub(crate) use cpu::CpuQueue;
pub(crate) use deferred_frees::DeferredFrees;
pub(crate) use joined::QueueJoin;
pub(crate) use timers::Timers;

use crate::copy::CopyEnd;
use crate::cpu::HostStore;
use crate::cuda::{self, ContextRestorer, DeviceStore, Stream};
use crate::error::Result;
use crate::host::{BlockCache, HostMemory};
use crate::steps::Step;
use crate::types::object::Storage;

/// A borrowed queue. It runs work in order, possibly after the call that queued it has returned. Queues compare by
/// identity.
#[derive(Clone, Copy)]
pub(crate) enum Queue<'a> {
    Cpu(&'a CpuQueue),
    Cuda(&'a Stream),
}

/// A [`Queue`] that keeps its stream or CPU queue alive.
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

/// Memory that a backend allocated and that is not a GL object. All work on it must have run before it is dropped.
pub(crate) enum Store {
    Host(HostStore),
    Device(DeviceStore),
}

impl Store {
    /// The address or CUDA array of each subresource.
    pub fn handles(&self) -> &[u64] {
        match self {
            Self::Host(store) => store.handles(),
            Self::Device(store) => store.handles(),
        }
    }
}

/// A point in a queue that can be waited for. It is `None` on the CPU, where work has run by the time its call returns.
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

    fn block_cache(self) -> &'a BlockCache<Event> {
        match self {
            Self::Cpu(queue) => &queue.block_cache,
            Self::Cuda(stream) => &stream.block_cache,
        }
    }

    /// Returns at least `bytes` of host memory that no copy is using, from the cache if possible. Its contents are
    /// arbitrary.
    pub fn take_block(self, bytes: usize) -> Result<Block> {
        let is_reached = |event: &Event| self.is_reached(event).unwrap_or(false);
        self.block_cache().take(bytes, is_reached, |capacity| Ok((self.new_event()?, self.host_memory(capacity)?)))
    }

    /// Returns a block to the cache. A copy may still be using it.
    pub fn return_block(self, block: Block) {
        let _context = self.restore_context_on_drop();
        self.block_cache().put(block, |event| self.is_reached(event).unwrap_or(false));
    }

    /// Returns and clears one deferred error, if work that has already run left one. If there is none, it
    /// does not wait.
    pub fn take_deferred_error(self) -> Result<()> {
        match self {
            Self::Cpu(queue) => queue.workspace.deferred_errors.take(),
            Self::Cuda(stream) => {
                stream.take_failure()?;
                stream.deferred_errors.take()
            }
        }
    }

    /// The size of the scratch memory that the queue keeps for the algorithms.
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

    /// Whether both queues are on the same GPU, or both on the CPU.
    #[inline]
    pub fn shares_device_with(self, other: Queue<'_>) -> bool {
        match (self, other) {
            (Self::Cpu(_), Queue::Cpu(_)) => true,
            (Self::Cuda(ours), Queue::Cuda(theirs)) => ours.context == theirs.context,
            _ => false,
        }
    }

    /// Fails if the queue is being recorded or captured. Call it before an operation that a replay could not repeat.
    /// `action` completes "cannot ..." in the message.
    pub fn check_uncaptured(self, action: &str) -> Result<()> {
        match self {
            Self::Cpu(queue) => queue.check_unrecorded(action),
            Self::Cuda(stream) => {
                stream.bind()?;
                stream.check_uncaptured(action)
            }
        }
    }

    /// Returns a guard that restores the thread's current CUDA context. `Drop` implementations hold one, so that
    /// dropping something never changes the context.
    pub fn restore_context_on_drop(self) -> Option<ContextRestorer> {
        match self {
            Self::Cpu(_) => None,
            Self::Cuda(_) => Some(ContextRestorer::new()),
        }
    }

    /// Creates another queue on the same device.
    pub fn fork(self) -> Result<OwnedQueue> {
        match self {
            Self::Cpu(queue) => Ok(OwnedQueue::Cpu(queue.fork())),
            Self::Cuda(stream) => stream.fork().map(OwnedQueue::Cuda),
        }
    }

    /// Allocates memory in the shape of `storage`, which must not be empty. Its contents are arbitrary, but safe to
    /// read.
    pub fn allocate(self, storage: &Storage) -> Result<Store> {
        match self {
            Self::Cpu(_) => HostStore::new(storage).map(Store::Host),
            Self::Cuda(stream) => DeviceStore::new(stream, storage).map(Store::Device),
        }
    }

    /// Allocates zeroed host memory, which is page-locked if the queue is on a GPU.
    pub fn host_memory(self, bytes: usize) -> Result<HostMemory> {
        match self {
            Self::Cpu(_) => HostMemory::zeroed(bytes),
            Self::Cuda(stream) => cuda::page_locked(stream, bytes),
        }
    }

    /// Queues a copy. `extent` is the bytes in a row, the number of rows and the number of slices.
    ///
    /// # Safety
    /// Both ends are valid for the extent and do not overlap, until the copy has run.
    pub unsafe fn copy(self, to: CopyEnd, from: CopyEnd, extent: [usize; 3]) -> Result<()> {
        let _timer = self.time_step("copy");
        // SAFETY: the caller guarantees that both ends are valid.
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

    /// Queues a fill, which writes `count` copies of `element` from `address` on.
    ///
    /// # Safety
    /// The linear memory at `address` is valid for `count` elements until the fill has run.
    pub unsafe fn fill(self, address: u64, element: &[u8], count: usize) -> Result<()> {
        let _timer = self.time_step("fill");
        // SAFETY: the caller guarantees that the memory is valid.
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

    /// Blocks until all the queued work has run.
    pub fn finish(self) -> Result<()> {
        match self {
            Self::Cpu(queue) => queue.check_unrecorded("wait"),
            Self::Cuda(stream) => stream.synchronize(),
        }
    }

    /// Creates an event, which counts as reached until it is first recorded.
    pub fn new_event(self) -> Result<Event> {
        match self {
            Self::Cpu(_) => Ok(None),
            Self::Cuda(stream) => stream.new_event().map(Some),
        }
    }

    /// Records `event` after the work that is queued so far.
    pub fn record(self, event: &Event) -> Result<()> {
        match (self, event) {
            (Self::Cuda(stream), Some(event)) => stream.record(event),
            _ => Ok(()),
        }
    }

    /// Makes later work in this queue wait for `event`, without blocking the thread.
    pub fn wait_for(self, event: &Event) -> Result<()> {
        match (self, event) {
            (Self::Cuda(stream), Some(event)) => stream.wait_for(event),
            _ => Ok(()),
        }
    }

    /// Whether the work before `event` has run.
    pub fn is_reached(self, event: &Event) -> Result<bool> {
        match (self, event) {
            (Self::Cuda(stream), Some(event)) => stream.is_reached(event),
            _ => Ok(true),
        }
    }

    /// Blocks the thread until `event` is reached. The CUDA context is left current, for the user's own calls.
    pub fn block_until(self, event: &Event) -> Result<()> {
        match (self, event) {
            (Self::Cuda(stream), Some(event)) => stream.block_until(event),
            _ => Ok(()),
        }
    }
}
