//! Memory that belongs to a backend or to a ring's producer and is not a GL object: an array's or an image's.

use std::{fmt, rc::Rc, sync::Arc};

use crate::backend::BackendState;
use crate::error::Result;
use crate::queue::{OwnedQueue, Queue, Store};
use crate::resource::{Kind, ResourceId, ResourceInfo};
use crate::view::Source;

/// The owner of the queue that the work on some memory runs on.
pub(crate) enum Owner {
    Backend(Rc<BackendState>),
    /// A ring's producer. It uses the reference count to find out whether any of its memory is alive.
    Producer(Arc<OwnedQueue>),
}

/// An allocation, and what errors and [`ResourceInfo`] say of it.
pub(super) struct Memory {
    /// The allocation, or `None` if it would be empty.
    pub store: Option<Store>,
    pub info: ResourceInfo,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an {}", self.info.kind)?;
        self.info.label.as_ref().map_or(Ok(()), |label| write!(f, " {label:?}"))
    }
}

impl Source for Memory {
    fn handle(&self, subresource: usize) -> Option<u64> {
        self.store.as_ref()?.handles().get(subresource).copied()
    }
}

/// Memory that its backend lists, and that is freed only after its queue's work has run.
pub(super) struct OwnedMemory {
    pub memory: Memory,
    owner: Owner,
}

impl OwnedMemory {
    /// Starts with no allocation. `kind` is that of an array or of an image.
    pub fn empty(owner: Owner, kind: Kind) -> Self {
        let info = ResourceInfo::without_gl(ResourceId::next(), kind, 0, None);
        let owned = Self { memory: Memory { store: None, info }, owner };
        owned.update_backend_list();
        owned
    }

    #[inline]
    pub fn queue(&self) -> Queue<'_> {
        match &self.owner {
            Owner::Backend(state) => state.queue(),
            Owner::Producer(queue) => queue.get(),
        }
    }

    fn backend(&self) -> Option<&BackendState> {
        if let Owner::Backend(state) = &self.owner { Some(state) } else { None }
    }

    /// Updates the entry in the list that `Backend::resources` returns.
    fn update_backend_list(&self) {
        if let Some(state) = self.backend() {
            state.arrays.borrow_mut().insert(self.memory.info.id, self.memory.info.clone());
        }
    }

    pub fn set_label(&mut self, label: String) {
        self.memory.info.label = Some(label);
        self.update_backend_list();
    }

    /// Waits for the queue, before an allocation. That fails during a recording, which would otherwise record the work
    /// that initialises the new memory.
    pub fn prepare_to_allocate(&self) -> Result<()> {
        if let Some(backend) = self.backend() {
            backend.take_unmap_error()?;
        }
        self.queue().finish()
    }

    /// Frees the allocation, on which no work may be queued, and takes another.
    pub fn replace(&mut self, memory: Memory) {
        self.memory = memory;
        self.update_backend_list();
    }
}

impl Drop for OwnedMemory {
    fn drop(&mut self) {
        let _context = self.queue().restore_context_on_drop();
        let waited = match (self.queue(), &self.memory.store) {
            // An image's surface and texture objects must not outlive it.
            (Queue::Cuda(stream), Some(store)) if self.memory.info.kind == Kind::DeviceImage => {
                stream.drain(store.handles())
            }
            (queue, _) => queue.finish(),
        };
        if let Err(error) = waited {
            error.log("dropping an array or an image");
        }
        if let Some(state) = self.backend() {
            state.arrays.borrow_mut().remove(&self.memory.info.id);
        }
    }
}
