//! A resource's life: its object is registered, replaced and released.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::binding::{Binding, KeptContents};
use super::record::Resource;
use crate::backend::BackendState;
use crate::error::{Error, Result};
use crate::gl::Release;
use crate::transport::Preserve;
use crate::types::access::MapFlags;
use crate::types::info::ResourceId;
use crate::types::object::Object;

impl BackendState {
    /// Binds an object that no resource has yet. A blank one is filled from `old` and with zeroes.
    fn bind(
        &self,
        object: &Object,
        preserve: Preserve,
        old: Option<(&Object, KeptContents)>,
    ) -> Result<Option<Binding>> {
        self.take_deferred()?;
        let graphics = self.graphics()?;
        let gl = graphics.context.enter()?;
        (object.storage.bytes() > 0)
            .then(|| Binding::new(&mut **graphics.interop.borrow_mut(), gl, object, preserve, old))
            .transpose()
    }
}

impl Resource {
    /// Makes a resource of an object. A blank one is zeroed.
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
            foreign: preserve == Preserve::Storage,
            last_context: Cell::new(0),
            mapped: Cell::new(None),
            gl_writes: Cell::new(true),
            stale: RefCell::default(),
            written: RefCell::default(),
            writes: RefCell::default(),
            has_automatic_mipmaps,
            default_flags: Cell::default(),
            label: RefCell::default(),
            mirror: Cell::new(None),
        });
        resource.install(object, binding);
        Ok(resource)
    }

    /// Unmaps and unbinds. Without the GL context, or if it stays mapped, it fails and changes nothing.
    fn release(&self) -> Result<()> {
        let settled = self.unmap_if_forgotten();
        if self.mapped.get().is_some() {
            return settled;
        }
        let gl = self.graphics().context.enter()?;
        settled.and(self.binding.take().map_or(Ok(()), |binding| {
            binding.release(&mut **self.graphics().interop.borrow_mut(), Release::Now(gl), false)
        }))
    }

    /// Moves on to a new, blank object, which gets what `carry` says of the old one. After an
    /// error the resource is as it was.
    pub fn replace(self: &Rc<Self>, new: Object, carry: KeptContents) -> Result<()> {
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
        self.state.registry.borrow_mut().insert(object.key(), Rc::<Self>::downgrade(self));
        self.binding.replace(binding);
        self.stale.borrow_mut().reset(true);
    }

    fn delist(&self) {
        let (mut registry, key) = (self.state.registry.borrow_mut(), self.object.get().key());
        if registry.get(&key).is_some_and(|listed| std::ptr::addr_eq(listed.as_ptr(), self)) {
            registry.remove(&key);
        }
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let _context = self.state.queue().keep_context();
        // There is no later use that could finish an unmap, so one that fails gets its second try now.
        match self.release().or_else(|error| if self.mapped.get().is_some() { self.release() } else { Err(error) }) {
            Ok(()) => {}
            // The writes cannot be sent later, for by then the owner may have changed the object or given its name
            // away.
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
        self.delist();
    }
}
