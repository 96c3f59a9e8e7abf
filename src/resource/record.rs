//! What is kept of one shared object: its binding, whether it is mapped, and what each side has changed.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use super::binding::Binding;
use super::changes::{Changes, Writes};
use crate::backend::{BackendState, Graphics, TrackedResource};
use crate::error::Result;
use crate::gl::TwinTexture;
use crate::types::access::MapFlags;
use crate::types::info::{MirrorInfo, ResourceId, ResourceInfo};
use crate::types::object::{Object, Part, Storage};
use crate::view::{Dirty, Source};

pub(crate) struct Resource {
    pub state: Rc<BackendState>,
    pub id: ResourceId,
    pub object: Cell<Object>,
    /// `None` while the object is empty.
    pub(super) binding: RefCell<Option<Binding>>,
    /// Whether somebody else owns the object, and so may have changed it.
    pub(super) foreign: bool,
    /// For a foreign object, the handle of the context in which cugl used it last.
    pub(super) last_context: Cell<usize>,
    pub(super) mapped: Cell<Option<MapFlags>>,
    /// What goes back to OpenGL at the unmap in any case, and what else may.
    pub(super) written: RefCell<Changes>,
    pub(super) writes: RefCell<Writes>,
    /// Whether glium regenerates the mipmaps when it writes level 0.
    pub(super) has_automatic_mipmaps: bool,
    pub(super) gl_writes: Cell<bool>,
    /// Where a backend's copy differs from the object, apart from the app's own writes through OpenGL.
    pub(super) stale: RefCell<Changes>,
    pub default_flags: Cell<MapFlags>,
    pub label: RefCell<Option<String>>,
    pub mirror: Cell<Option<MirrorInfo>>,
}

impl Resource {
    pub fn graphics(&self) -> &Graphics {
        self.state.graphics().expect("only a backend with OpenGL makes resources")
    }

    pub fn storage(&self) -> Storage {
        self.object.get().storage
    }

    pub(super) fn with_twin(&self, copy: impl FnOnce(&TwinTexture) -> Result<()>) -> Result<()> {
        self.binding.borrow().as_ref().and_then(|binding| binding.twin.as_deref()).map_or(Ok(()), copy)
    }

    pub fn set_gl_writes(&self, gl_writes: bool) {
        self.gl_writes.set(gl_writes);
        self.stale.borrow_mut().reset(true);
    }
}

impl TrackedResource for Resource {
    fn info(&self) -> ResourceInfo {
        let Object { name, storage, .. } = self.object.get();
        ResourceInfo {
            id: self.id,
            name,
            kind: storage.kind(),
            bytes: storage.bytes(),
            default_flags: self.default_flags.get(),
            mapped: self.mapped.get().is_some(),
            label: self.label.borrow().clone(),
            mirror: self.mirror.get(),
        }
    }
}

impl Source for Resource {
    fn note_written(&self, part: Part, dirty: Dirty) {
        if self.mapped.get().is_some_and(MapFlags::writes) {
            self.writes.borrow_mut().note(&mut self.written.borrow_mut(), part, dirty);
        }
    }

    fn watched_storage(&self) -> Option<Storage> {
        // A buffer that CUDA maps has nothing to send, and no twin or mipmaps.
        Some(self.storage()).filter(|storage| self.graphics().keeps_copies || matches!(storage, Storage::Image(_)))
    }

    fn handle(&self, subresource: usize) -> Option<u64> {
        self.binding.borrow().as_ref().map(|binding| self.graphics().interop.borrow().handles(binding.id)[subresource])
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.object.get().key();
        write!(f, "{kind} {name}")?;
        self.label.borrow().as_ref().map_or(Ok(()), |label| write!(f, " {label:?}"))
    }
}
