//! What is kept of one shared object: its binding, whether it is mapped, and what each side has changed.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

use super::binding::{Binding, Carry};
use super::changes::Changes;
use super::info::{MirrorInfo, ResourceId, ResourceInfo};
use super::state::BackendState;
use crate::api::{Claim, Source};
use crate::backend::Preserve;
use crate::error::{Error, Result};
use crate::gl::{Current, Edit, TwinTexture, without_twin};
use crate::types::access::MapFlags;
use crate::types::object::{Object, Part, Storage};

pub(crate) struct Resource {
    pub state: Rc<BackendState>,
    pub id: ResourceId,
    pub object: Cell<Object>,
    /// `None` while the object is empty.
    pub(super) binding: RefCell<Option<Binding>>,
    /// The size of a buffer's elements. An image has none.
    pub element_bytes: Option<usize>,
    /// Whether somebody else owns the object, and so may have changed it.
    pub(super) foreign: bool,
    pub(super) mapped: Cell<Option<MapFlags>>,
    /// What goes back to OpenGL at the unmap, and whether that is only what has been declared.
    pub(super) written: RefCell<Changes>,
    pub(super) is_declared: Cell<bool>,
    /// What the first declaration is to be added to.
    pub(super) assumed: RefCell<Changes>,
    /// The number of the last map that it was in.
    pub(super) last_map: Cell<u64>,
    pub(super) gl_writes: Cell<bool>,
    /// Where a backend's copy differs from the object, apart from the app's own writes through OpenGL.
    pub(super) stale: RefCell<Changes>,
    pub default_flags: Cell<MapFlags>,
    pub label: RefCell<Option<String>>,
    pub mirror: Cell<Option<MirrorInfo>>,
}

impl Resource {
    pub fn storage(&self) -> Storage {
        self.object.get().storage
    }

    pub(super) fn with_twin(&self, copy: impl FnOnce(&TwinTexture) -> Result<()>) -> Result<()> {
        self.binding.borrow().as_ref().and_then(|binding| binding.twin.as_deref()).map_or(Ok(()), copy)
    }

    /// Declares that no more than this start of a mapped buffer was written, whatever was declared before.
    pub fn set_written(&self, bytes: usize) {
        self.is_declared.set(false);
        self.assumed.borrow_mut().reset(false);
        self.note_written(Part::range(&self.storage(), 0..bytes), Claim::Declared);
    }

    /// Changes an unmapped buffer through OpenGL, and has the next map fetch just that.
    pub fn edit(&self, edits: &[Edit]) -> Result<()> {
        self.unmap_if_forgotten()?;
        let Object { name, storage, .. } = self.object.get();
        edits.iter().for_each(|edit| self.stale.borrow_mut().add(Part::range(&storage, edit.range())));
        self.state.gl.enter()?.edit(name, name, edits)
    }

    pub fn set_gl_writes(&self, gl_writes: bool) {
        self.gl_writes.set(gl_writes);
        self.stale.borrow_mut().reset(true);
    }

    /// Finishes the unmap of a guard that was forgotten.
    pub fn unmap_if_forgotten(&self) -> Result<()> {
        self.state.unmap(std::iter::once(self))
    }

    /// Checks that the object can be mapped with `flags`, and that the owner of a foreign one has left it as it was shared.
    pub(super) fn verify(&self, gl: Current<'_>, flags: MapFlags) -> Result<()> {
        let was = self.object.get();
        if flags.writes()
            && let Some(why) = TwinTexture::why_read_only(&was)
        {
            return Err(Error::invalid(
                format!("{self} is {why}, so its twin cannot be copied back"),
                "map it `ReadOnly`",
            ));
        }
        if !self.foreign {
            return Ok(());
        }
        if self.binding.borrow().is_none() {
            return Err(Error::Unregistered { resource: self.to_string() });
        }
        let now = gl.describe(was.storage.kind().into(), was.name)?;
        let now = if was.twinned.is_some() { now } else { without_twin(now)? };
        if now == was {
            return Ok(());
        }
        let [was, now] = [was, now].map(|object| crate::gl::storage_text(&object));
        Err(Error::StorageChanged { resource: self.to_string(), was, now })
    }

    /// Unmaps and unbinds. Without the GL context, or if it stays mapped, it fails and changes nothing.
    fn release(&self) -> Result<()> {
        let settled = self.unmap_if_forgotten();
        if self.mapped.get().is_some() {
            return settled;
        }
        let gl = self.state.gl.enter()?;
        settled.and(
            self.binding
                .take()
                .map_or(Ok(()), |binding| binding.release(&mut **self.state.interop.borrow_mut(), Some(gl))),
        )
    }

    /// Moves on to a new, blank object, which gets what `carry` says of the old one. After an
    /// error the resource is as it was.
    pub fn replace(self: &Rc<Self>, new: Object, carry: Carry) -> Result<()> {
        self.state.check_unshared(&new)?;
        let binding = self.state.bind(&new, Preserve::Nothing, Some((&self.object.get(), carry)))?;
        if let Err(error) = self.release() {
            error.log("unregistering a resized resource");
        }
        self.install(new, binding);
        Ok(())
    }

    /// Releases a foreign object, and frees its name for whatever OpenGL gives it to next.
    pub fn unregister(&self) -> Result<()> {
        let outcome = self.release();
        if self.binding.borrow().is_none() {
            self.delist();
        }
        outcome
    }

    /// Binds a foreign object that was unregistered, as it is now.
    pub fn rebind(self: &Rc<Self>, new: Object) -> Result<()> {
        self.state.check_unshared(&new)?;
        self.install(new, self.state.bind(&new, Preserve::Storage, None)?);
        Ok(())
    }

    fn install(self: &Rc<Self>, object: Object, binding: Option<Binding>) {
        self.delist();
        self.object.set(object);
        self.state.registry.borrow_mut().insert(object.key(), Rc::downgrade(self));
        self.binding.replace(binding);
        self.stale.borrow_mut().reset(true);
    }

    fn delist(&self) {
        let (mut registry, key) = (self.state.registry.borrow_mut(), self.object.get().key());
        if registry.get(&key).is_some_and(|listed| std::ptr::eq(listed.as_ptr(), self)) {
            registry.remove(&key);
        }
    }

    pub fn info(&self) -> ResourceInfo {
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
    fn note_written(&self, part: Part, claim: Claim) {
        if self.mapped.get().is_some_and(MapFlags::writes) {
            if claim == Claim::Declared && !self.is_declared.replace(true) {
                self.written.swap(&self.assumed);
            }
            if self.is_declared.get() { &self.written } else { &self.assumed }.borrow_mut().add(part);
        }
    }

    fn shared_storage(&self) -> Option<Storage> {
        Some(self.storage())
    }

    fn handle(&self, subresource: usize) -> Option<u64> {
        self.binding.borrow().as_ref().map(|binding| self.state.interop.borrow().handles(binding.id)[subresource])
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.object.get().key();
        write!(f, "{kind} {name}")?;
        self.label.borrow().as_ref().map_or(Ok(()), |label| write!(f, " {label:?}"))
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let _context = self.state.queue().keep_context();
        // There is no later use that could finish an unmap, so one that fails gets its second try now.
        if let Err(error) =
            self.release().or_else(|error| if self.mapped.get().is_some() { self.release() } else { Err(error) })
        {
            error.log(&format!("dropping {self}"));
        }
        if let Some(binding) = self.binding.take() {
            binding.abandon(&mut **self.state.interop.borrow_mut(), None);
        }
        self.delist();
        self.state.by_id.borrow_mut().remove(&self.id);
    }
}
