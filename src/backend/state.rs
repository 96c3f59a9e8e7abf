//! What a backend consists of, and its list of its resources.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::rc::{Rc, Weak};

use crate::error::{Error, Result};
use crate::gl::Context;
use crate::queue::{OwnedQueue, Queue, Retired};
use crate::transport::{HandOver, Interop};
use crate::types::info::{ResourceId, ResourceInfo};
use crate::types::object::{Kind, Object};

/// A resource, as its backend knows it.
pub(crate) trait Listed: Display {
    fn info(&self) -> ResourceInfo;
}

type Registry = BTreeMap<(Kind, u32), Weak<dyn Listed>>;

/// What the clones of one backend, and all its resources, have in common.
pub(crate) struct BackendState {
    // These two are dropped before the GL context.
    pub interop: RefCell<Box<dyn Interop>>,
    pub owned_queue: OwnedQueue,
    pub retired: Retired,
    pub gl: Rc<Context>,
    pub registry: RefCell<Registry>,
    /// The live `DeviceArray`s, which keep this up to date.
    pub arrays: RefCell<HashMap<ResourceId, ResourceInfo>>,
    /// The hand-over in progress.
    pub batch: RefCell<HandOver>,
    pub keeps_copies: bool,
    /// An error that lost a mapping's writes and had no caller to go to.
    deferred: Cell<Option<Error>>,
    scratch_id: OnceCell<ResourceId>,
}

impl BackendState {
    pub fn new(interop: Box<dyn Interop>, owned_queue: OwnedQueue, gl: Rc<Context>) -> Rc<Self> {
        let (registry, arrays, batch) = Default::default();
        Rc::new(Self {
            keeps_copies: interop.keeps_copies(),
            deferred: Cell::new(None),
            scratch_id: OnceCell::new(),
            interop: RefCell::new(interop),
            owned_queue,
            retired: Retired::default(),
            gl,
            registry,
            arrays,
            batch,
        })
    }

    pub fn queue(&self) -> Queue<'_> {
        self.owned_queue.get()
    }

    /// Logs the error of an unmap and, unless the next use will make that again, keeps it for the next call that can fail.
    pub fn defer(&self, error: Error, doing: &str) {
        log::error!("while {doing}: {error}");
        if !error.is_retryable() && !matches!(error, Error::WrongContext { .. }) {
            self.deferred.set(self.deferred.take().or(Some(error)));
        }
    }

    pub fn take_deferred(&self) -> Result<()> {
        self.deferred.take().map_or(Ok(()), Err)
    }

    pub fn find(&self, key: (Kind, u32)) -> Option<Rc<dyn Listed>> {
        self.registry.borrow().get(&key)?.upgrade()
    }

    /// The live resources, oldest first.
    pub fn resources(&self) -> Vec<ResourceInfo> {
        let mut all: Vec<_> = self.registry.borrow().values().filter_map(|weak| Some(weak.upgrade()?.info())).collect();
        all.extend(self.arrays.borrow().values().cloned());
        if let bytes @ 1.. = self.queue().scratch_bytes() {
            let id = *self.scratch_id.get_or_init(ResourceId::next);
            all.push(ResourceInfo::of_array(id, bytes, Some("scratch".into())));
        }
        all.sort_by_key(|info| info.id);
        all
    }

    pub fn check_unshared(&self, object: &Object) -> Result<()> {
        self.find(object.key()).map_or(Ok(()), |holder| Err(Error::AlreadyShared { resource: holder.to_string() }))
    }
}

impl Drop for BackendState {
    fn drop(&mut self) {
        if !self.retired.is_empty() {
            let _context = self.queue().keep_context();
            self.retired.release_all(self.queue()).unwrap_or_else(|error| error.log("waiting for work on tensors"));
        }
    }
}
