//! The state behind every kind of backend: its queue, its OpenGL side and its list of resources.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::rc::{Rc, Weak};

use crate::error::{Error, Result};
use crate::gl::Context;
use crate::host::{HostAllocator, HostMemory};
use crate::queue::{DeferredFrees, OwnedQueue, Queue};
use crate::transport::{MapBatch, TransportOps};
use crate::types::info::{ResourceId, ResourceInfo};
use crate::types::object::{Kind, Object};

/// A resource in its backend's list. Its `Display` text names it in errors.
pub(crate) trait TrackedResource: Display {
    fn info(&self) -> ResourceInfo;
}

type Registry = BTreeMap<(Kind, u32), Weak<dyn TrackedResource>>;

/// Seals [`Backend`](crate::Backend), and gives the rest of the crate access to a backend's state.
pub(crate) trait HasState {
    fn state(&self) -> &Rc<BackendState>;
}

impl<B: HasState> HostAllocator for B {
    fn host_memory(&self, bytes: usize) -> Result<HostMemory> {
        self.state().host_memory(bytes)
    }
}

impl HostAllocator for BackendState {
    fn host_memory(&self, bytes: usize) -> Result<HostMemory> {
        self.queue().host_memory(bytes)
    }
}

/// The part of a backend that has to do with OpenGL.
pub(crate) struct Graphics {
    /// The transport. It is dropped before the context.
    pub interop: RefCell<Box<dyn TransportOps>>,
    pub context: Rc<Context>,
    /// The members of the map or unmap that is in progress.
    pub batch: RefCell<MapBatch>,
    /// Whether views refer to a copy of each GL object, rather than to the object's own memory.
    pub keeps_copies: bool,
}

impl Graphics {
    pub fn new(context: Rc<Context>, interop: Box<dyn TransportOps>) -> Self {
        Self {
            keeps_copies: interop.keeps_copies(),
            interop: RefCell::new(interop),
            context,
            batch: RefCell::default(),
        }
    }
}

/// The state that a backend's clones and all its resources share.
pub(crate) struct BackendState {
    // The first two fields must be dropped before the GL context.
    pub owned_queue: OwnedQueue,
    /// Tensors that have been dropped while work on them was still queued.
    pub deferred_frees: DeferredFrees,
    /// It is `None` in a backend that was made without OpenGL.
    graphics: Option<Graphics>,
    /// The live resources, by their kinds and GL names.
    pub registry: RefCell<Registry>,
    /// The live `DeviceArray`s. Each keeps its own entry up to date.
    pub arrays: RefCell<HashMap<ResourceId, ResourceInfo>>,
    /// An error that lost a mapping's writes where it could not be returned, such as in a guard's `drop`.
    deferred: Cell<Option<Error>>,
    /// The identity under which the algorithms' scratch memory is listed.
    scratch_id: OnceCell<ResourceId>,
}

impl BackendState {
    pub fn new(owned_queue: OwnedQueue, graphics: Option<Graphics>) -> Rc<Self> {
        Rc::new(Self {
            owned_queue,
            deferred_frees: DeferredFrees::default(),
            graphics,
            registry: RefCell::default(),
            arrays: RefCell::default(),
            deferred: Cell::new(None),
            scratch_id: OnceCell::new(),
        })
    }

    pub fn graphics(&self) -> Result<&Graphics> {
        match &self.graphics {
            Some(graphics) => Ok(graphics),
            None => Err(Error::NeedsGl),
        }
    }

    pub fn gl(&self) -> Result<&Context> {
        Ok(&self.graphics()?.context)
    }

    pub fn queue(&self) -> Queue<'_> {
        self.owned_queue.get()
    }

    /// Logs an unmap's error that cannot be returned, and keeps it for the next call that can fail. It is not kept if
    /// the resource is still mapped, because the resource's next use tries the unmap again.
    pub fn defer(&self, error: Error, doing: &str) {
        log::error!("while {doing}: {error}");
        if !error.is_retryable() && !matches!(error, Error::WrongContext { .. }) {
            self.deferred.set(self.deferred.take().or(Some(error)));
        }
    }

    /// Returns and clears the error that [`defer`](Self::defer) kept.
    pub fn take_unmap_error(&self) -> Result<()> {
        self.deferred.take().map_or(Ok(()), Err)
    }

    pub fn find(&self, key: (Kind, u32)) -> Option<Rc<dyn TrackedResource>> {
        self.registry.borrow().get(&key)?.upgrade()
    }

    /// The live resources, oldest first.
    pub fn resources(&self) -> Vec<ResourceInfo> {
        let mut all: Vec<_> = self.registry.borrow().values().filter_map(|weak| Some(weak.upgrade()?.info())).collect();
        all.extend(self.arrays.borrow().values().cloned());
        if let bytes @ 1.. = self.queue().scratch_bytes() {
            let id = *self.scratch_id.get_or_init(ResourceId::next);
            all.push(ResourceInfo::without_gl(id, Kind::DeviceArray, bytes, Some("scratch".into())));
        }
        all.sort_by_key(|info| info.id);
        all
    }

    /// Fails if one of the backend's resources already shares this object.
    pub fn check_unshared(&self, object: &Object) -> Result<()> {
        match self.find(object.key()) {
            Some(holder) => Err(Error::AlreadyShared { resource: holder.to_string() }),
            None => Ok(()),
        }
    }
}

impl Drop for BackendState {
    fn drop(&mut self) {
        if !self.deferred_frees.is_empty() {
            let _context = self.queue().restore_context_on_drop();
            if let Err(error) = self.deferred_frees.release_all(self.queue()) {
                error.log("waiting for work on tensors");
            }
        }
    }
}
