//! Registers a resource's GL object with its backend, replaces it at a resize, and releases it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::binding::{Binding, KeptContents};
use super::state::Resource;
use crate::backend::BackendState;
use crate::error::{Error, Result};
use crate::gl::Release;
use crate::transport::Preserve;
use crate::types::access::MapFlags;
use crate::types::info::ResourceId;
use crate::types::object::Object;

impl BackendState {
    /// Binds an object that belongs to no resource yet, or returns `None` if it is empty. See [`Binding::new`].
    fn bind(
        &self,
        object: &Object,
        preserve: Preserve,
        old: Option<(&Object, KeptContents)>,
    ) -> Result<Option<Binding>> {
        self.take_unmap_error()?;
        let graphics = self.graphics()?;
        let gl = graphics.context.enter()?;
        if object.storage.bytes() == 0 {
            return Ok(None);
        }
        Binding::new(&mut **graphics.interop.borrow_mut(), gl, object, preserve, old).map(Some)
    }
}

impl Resource {
    /// Registers an object as a new resource. With `Preserve::Nothing`, the object is zeroed.
    pub fn new(
        state: &Rc<BackendState>,
        object: Object,
        preserve: Preserve,
        has_automatic_mipmaps: bool,
    ) -> Result<Rc<Self>> {
        state.check_unshared(&object)?;
        let binding = state.bind(&object, preserve, None)?;
        let resource = Rc::new(Self {
            state: state.clone(),
            id: ResourceId::next(),
            object: Cell::new(object),
            binding: RefCell::default(),
            is_foreign: preserve == Preserve::Storage,
            last_context: Cell::new(0),
            mapped: Cell::new(None),
            gl_writes: Cell::new(true),
            stale: RefCell::default(),
            written: RefCell::default(),
            possible_writes: RefCell::default(),
            unwritten: RefCell::default(),
            has_automatic_mipmaps,
            default_flags: Cell::default(),
            label: RefCell::default(),
            mirror: Cell::new(None),
        });
        resource.install(object, binding);
        Ok(resource)
    }

    /// Unmaps and unbinds the object. If the GL context is unavailable or the resource stays mapped, this fails and
    /// leaves the binding in place.
    fn release(&self) -> Result<()> {
        let unmapped = self.unmap_if_forgotten();
        if self.mapped.get().is_some() {
            return unmapped;
        }
        let gl = self.graphics().context.enter()?;
        let released = match self.binding.take() {
            Some(binding) => binding.release(&mut **self.graphics().interop.borrow_mut(), Release::Now(gl), false),
            None => Ok(()),
        };
        unmapped?;
        released
    }

    /// Switches to a new, uninitialised object, and copies `kept` from the old one. After an error the resource is
    /// unchanged.
    pub fn replace(self: &Rc<Self>, new: Object, kept: KeptContents) -> Result<()> {
        self.state.check_unshared(&new)?;
        let binding = self.state.bind(&new, Preserve::Nothing, Some((&self.object.get(), kept)))?;
        if let Err(error) = self.release() {
            error.log("unregistering a resized resource");
        }
        self.install(new, binding);
        Ok(())
    }

    /// Releases a foreign object, and removes its name from the registry because OpenGL may reuse it.
    pub fn unregister(&self) -> Result<()> {
        let outcome = self.release();
        if self.binding.borrow().is_none() {
            self.remove_from_registry();
        }
        outcome
    }

    /// Binds a foreign object again after `unregister`, with the storage that it has now.
    pub fn rebind(self: &Rc<Self>, new: Object) -> Result<()> {
        self.state.check_unshared(&new)?;
        self.install(new, self.state.bind(&new, Preserve::Storage, None)?);
        Ok(())
    }

    /// Makes `object` the resource's object, and enters its name in the backend's registry.
    fn install(self: &Rc<Self>, object: Object, binding: Option<Binding>) {
        self.remove_from_registry();
        self.object.set(object);
        self.state.registry.borrow_mut().insert(object.key(), Rc::<Self>::downgrade(self));
        self.binding.replace(binding);
        self.stale.borrow_mut().reset(true);
    }

    /// Removes the object's name from the backend's registry, unless another resource has taken the name.
    fn remove_from_registry(&self) {
        let mut registry = self.state.registry.borrow_mut();
        let key = self.object.get().key();
        if registry.get(&key).is_some_and(|listed| std::ptr::addr_eq(listed.as_ptr(), self)) {
            registry.remove(&key);
        }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let _context = self.state.queue().restore_context_on_drop();
        let mut outcome = self.release();
        // No later use can retry a failed unmap, so it gets its second try here.
        if outcome.is_err() && self.mapped.get().is_some() {
            outcome = self.release();
        }
        match outcome {
            Ok(()) => {}
            // The writes cannot be sent later, because by then the owner may have changed or deleted the object.
            Err(Error::WrongContext { .. }) if self.mapped.get().is_some_and(MapFlags::writes) => {
                let problem = format!(
                    "{self} was dropped while it was mapped and no context of its share group was current, \
                     so OpenGL may not have its last writes"
                );
                self.state.defer(Error::invalid(problem, "make one current for the unmap"), "dropping a resource");
            }
            Err(Error::WrongContext { .. }) => {}
            Err(error) => error.log(&format!("dropping {self}")),
        }
        if let Some(binding) = self.binding.take() {
            let later = Release::Later(&self.graphics().context);
            binding.abandon(&mut **self.graphics().interop.borrow_mut(), later, self.mapped.get().is_some());
        }
        self.remove_from_registry();
    }
}
