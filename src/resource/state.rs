//! The state of one shared GL object: its binding, whether it is mapped, and which parts each side has changed.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use super::binding::Binding;
use super::changes::{Changes, PossibleWrites};
use super::unwritten::ByteRanges;
use crate::backend::{BackendState, Graphics, TrackedResource};
use crate::error::Result;
use crate::gl::TwinTexture;
use crate::types::access::MapFlags;
use crate::types::info::{MirrorInfo, ResourceId, ResourceInfo};
use crate::types::object::{Object, Part, Storage};
use crate::view::{Dirty, Source};

/// The part of a `Shared` that does not depend on the type of its GL object.
pub(crate) struct Resource {
    pub state: Rc<BackendState>,
    pub id: ResourceId,
    pub object: Cell<Object>,
    /// The binding, or `None` while the object is empty or unregistered.
    pub(super) binding: RefCell<Option<Binding>>,
    /// Whether other code owns the object, as with a raw GL name, and so may have changed its storage.
    pub(super) is_foreign: bool,
    /// For a foreign object, the handle of the context in which cugl last used it.
    pub(super) last_context: Cell<usize>,
    /// The flags that the resource is mapped with, or `None` while it is unmapped.
    pub(super) mapped: Cell<Option<MapFlags>>,
    /// The parts that the next unmap certainly sends to OpenGL.
    pub(super) written: RefCell<Changes>,
    /// The parts that the present mapping may also have written.
    pub(super) possible_writes: RefCell<PossibleWrites>,
    /// The bytes that nothing has written since the resource was mapped `WriteDiscard`, once a checked launch has
    /// asked.
    pub(super) unwritten: RefCell<Option<ByteRanges>>,
    /// Whether glium regenerates the mipmaps when it writes level 0.
    pub(super) has_automatic_mipmaps: bool,
    /// Whether the app may write the object through OpenGL, so that each map must fetch all of it.
    pub(super) gl_writes: Cell<bool>,
    /// The parts in which the backend's copy is known to differ from the object. The app's own writes through OpenGL
    /// are not included.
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

    /// Calls `copy` with the resource's twin, if it has one.
    pub(super) fn with_twin(&self, copy: impl FnOnce(&TwinTexture) -> Result<()>) -> Result<()> {
        match &*self.binding.borrow() {
            Some(Binding { twin: Some(twin), .. }) => copy(twin),
            _ => Ok(()),
        }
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
            self.possible_writes.borrow_mut().note(&mut self.written.borrow_mut(), part, dirty);
            if let Some(unwritten) = &mut *self.unwritten.borrow_mut() {
                unwritten.remove_part(part);
            }
        }
    }

    fn unwritten(&self, list: &mut Vec<Range<u64>>) {
        self.list_unwritten(list);
    }

    fn set_unwritten(&self, list: &[Range<u64>]) {
        self.keep_unwritten(list);
    }

    fn tracked_storage(&self) -> Option<Storage> {
        // A buffer that CUDA maps directly needs no tracking: it has no copy to send back, no twin and no mipmaps.
        let storage = self.storage();
        if self.graphics().keeps_copies || matches!(storage, Storage::Image(_)) { Some(storage) } else { None }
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
