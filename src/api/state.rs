//! The one mapped/unmapped state machine, and each backend's list of its resources.
//!
//! Whether a resource is mapped is recorded on the resource, not in the guard, so a forgotten guard is made up for by
//! whatever touches the resource next.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::BTreeMap;
use std::fmt;
use std::rc::{Rc, Weak};

use super::content::Source;
use super::info::{MirrorInfo, ResourceId, ResourceInfo};
use crate::access::MapFlags;
use crate::driver::{Contents, Driver, Links, Pieces, Terms};
use crate::error::{Error, Result};
use crate::gl::{Context, Current};
use crate::object::{Kind, Object, Storage};

type Registry<D> = BTreeMap<(Kind, u32), Weak<Resource<D>>>;

/// What the clones of one backend, and all its resources, have in common.
pub(crate) struct Hub<D: Driver> {
    // Dropped before the GL context.
    pub driver: D,
    pub gl: Rc<Context>,
    registry: RefCell<Registry<D>>,
}

pub(crate) struct Resource<D: Driver> {
    pub hub: Rc<Hub<D>>,
    pub id: ResourceId,
    pub object: Cell<Object>,
    /// `None` while the object is empty.
    link: RefCell<Option<D::Link>>,
    /// Whether somebody else owns the object, and so may have changed it.
    foreign: bool,
    mapped: Cell<Option<Terms>>,
    gl_writes: Cell<bool>,
    /// Whether a backend's copy equals the object, were OpenGL not to write it.
    copy_is_current: Cell<bool>,
    pub default_flags: Cell<MapFlags>,
    pub label: RefCell<Option<String>>,
    pub mirror: Cell<Option<MirrorInfo>>,
}

fn links<'a, D: Driver>(members: impl Iterator<Item = (&'a Resource<D>, Terms)> + Clone) -> impl Links<'a, D::Link> {
    members.filter_map(|(resource, terms)| {
        Some((RefMut::filter_map(resource.link.borrow_mut(), Option::as_mut).ok()?, terms))
    })
}

impl<D: Driver> Hub<D> {
    pub fn new(driver: D, gl: Rc<Context>) -> Rc<Self> {
        Rc::new(Self { driver, gl, registry: RefCell::default() })
    }

    pub fn find(&self, key: (Kind, u32)) -> Option<Rc<Resource<D>>> {
        self.registry.borrow().get(&key)?.upgrade()
    }

    /// The live resources, oldest first.
    pub fn resources(&self) -> Vec<ResourceInfo> {
        let mut all: Vec<_> = self.registry.borrow().values().filter_map(|weak| Some(weak.upgrade()?.info())).collect();
        all.sort_by_key(|info| info.id);
        all
    }

    /// Links an object that no resource has yet. A blank one is filled from `old` and with zeroes.
    fn link(&self, object: &Object, contents: Contents, old: Option<&Object>) -> Result<Option<D::Link>> {
        let (gl, bytes) = (self.gl.enter()?, object.storage.bytes());
        if bytes == 0 {
            return Ok(None);
        }
        let link = self.driver.link(gl, object, contents)?;
        if contents == Contents::Blank
            && let Err(error) = gl.checked("initialise a new object", bytes, || gl.initialise(object, old))
        {
            self.unlink(Some(gl), link);
            return Err(error);
        }
        // Registering may queue a move into GPU memory. Waiting costs little here, and keeps the user's first write safe
        // from that and from the zeroes even where `order_buffer_writes` has no effect.
        gl.finish();
        Ok(Some(link))
    }

    fn unlink(&self, gl: Option<Current<'_>>, link: D::Link) {
        if let Err(error) = self.driver.unlink(gl, link) {
            error.log("unregistering a resource");
        }
    }

    fn check_unshared(&self, object: &Object) -> Result<()> {
        self.find(object.key()).map_or(Ok(()), |holder| Err(Error::AlreadyShared { resource: holder.to_string() }))
    }

    /// Makes a resource of an object. A blank one is zeroed.
    pub fn adopt(self: &Rc<Self>, object: Object, contents: Contents) -> Result<Rc<Resource<D>>> {
        self.check_unshared(&object)?;
        let resource = Rc::new(Resource {
            link: RefCell::new(self.link(&object, contents, None)?),
            hub: self.clone(),
            id: ResourceId::next(),
            object: Cell::new(object),
            foreign: contents == Contents::Foreign,
            mapped: Cell::new(None),
            gl_writes: Cell::new(true),
            copy_is_current: Cell::new(false),
            default_flags: Cell::default(),
            label: RefCell::default(),
            mirror: Cell::new(None),
        });
        self.registry.borrow_mut().insert(object.key(), Rc::downgrade(&resource));
        Ok(resource)
    }

    /// Maps all the members, or none. The caller has each borrowed exclusively.
    pub fn map<'a>(&self, members: impl Iterator<Item = (&'a Resource<D>, MapFlags)> + Clone) -> Result<()> {
        if let Some((stranger, _)) = members.clone().find(|(resource, _)| !std::ptr::eq(&*resource.hub, self)) {
            return Err(Error::DifferentBackends { resource: stranger.to_string() });
        }
        let gl = self.gl.enter()?;
        members.clone().try_for_each(|(resource, _)| resource.settle().and_then(|()| resource.verify(gl)))?;

        let members = members.map(|(resource, flags)| (resource, resource.terms(flags)));
        self.driver.map(gl, links(members.clone()))?;
        for (resource, terms) in members {
            resource.mapped.set(Some(terms));
            resource.copy_is_current.set(terms.flags.reads());
        }
        Ok(())
    }

    /// Unmaps those of the members that are mapped. They stay mapped only if the GL context cannot be had.
    pub fn unmap<'a>(&self, members: impl Iterator<Item = &'a Resource<D>> + Clone) -> Result<()> {
        let members = members.filter_map(|resource| Some((resource, resource.mapped.get()?)));
        if members.clone().next().is_none() {
            return Ok(());
        }
        let outcome = self.driver.unmap(self.gl.enter()?, links(members.clone()));
        for (resource, terms) in members {
            let sent_whole = terms.written == resource.storage().bytes();
            resource.copy_is_current.set(outcome.is_ok() && (sent_whole || resource.copy_is_current.get()));
            resource.mapped.set(None);
        }
        outcome
    }
}

impl<D: Driver> Resource<D> {
    fn terms(&self, flags: MapFlags) -> Terms {
        let fetch = flags.reads() && (self.gl_writes.get() || !self.copy_is_current.get());
        Terms { flags, fetch, written: if flags.writes() { self.storage().bytes() } else { 0 } }
    }

    /// Lowers how much of a mapped buffer goes back to OpenGL.
    pub fn set_written(&self, bytes: usize) {
        let lower = |terms: Terms| Terms { written: if terms.flags.writes() { bytes } else { 0 }, ..terms };
        self.mapped.set(self.mapped.get().map(lower));
    }

    pub fn set_gl_writes(&self, gl_writes: bool) {
        self.gl_writes.set(gl_writes);
        self.copy_is_current.set(false);
    }

    /// Finishes the unmap of a guard that was forgotten.
    pub fn settle(&self) -> Result<()> {
        self.hub.unmap(std::iter::once(self))
    }

    /// Checks that the owner of a foreign object has left it as it was shared.
    fn verify(&self, gl: Current<'_>) -> Result<()> {
        let Object { name, storage: was } = self.object.get();
        if !self.foreign {
            return Ok(());
        }
        if self.link.borrow().is_none() {
            return Err(Error::Unregistered { resource: self.to_string() });
        }
        match gl.describe(was.kind().into(), name)?.storage {
            now if now == was => Ok(()),
            now => {
                Err(Error::StorageChanged { resource: self.to_string(), was: was.to_string(), now: now.to_string() })
            }
        }
    }

    /// Unmaps and unlinks. Without the GL context it fails and changes nothing.
    fn release(&self) -> Result<()> {
        let settled = self.settle();
        let gl = self.hub.gl.enter()?;
        settled.and(self.link.take().map_or(Ok(()), |link| self.hub.driver.unlink(Some(gl), link)))
    }

    /// Moves on to a new, blank object, which gets what it has in common with the old one if `keep` is set. After an
    /// error the resource is as it was.
    pub fn replace(self: &Rc<Self>, new: Object, keep: bool) -> Result<()> {
        self.hub.check_unshared(&new)?;
        let link = self.hub.link(&new, Contents::Blank, keep.then_some(&self.object.get()))?;
        if let Err(error) = self.release() {
            error.log("unregistering a resized resource");
        }
        self.install(new, link);
        Ok(())
    }

    /// Releases a foreign object, and frees its name for whatever OpenGL gives it to next.
    pub fn unregister(&self) -> Result<()> {
        let outcome = self.release();
        if self.link.borrow().is_none() {
            self.delist();
        }
        outcome
    }

    /// Links a foreign object that was unregistered, as it is now.
    pub fn relink(self: &Rc<Self>, new: Object) -> Result<()> {
        self.hub.check_unshared(&new)?;
        self.install(new, self.hub.link(&new, Contents::Foreign, None)?);
        Ok(())
    }

    fn install(self: &Rc<Self>, object: Object, link: Option<D::Link>) {
        self.delist();
        self.object.set(object);
        self.hub.registry.borrow_mut().insert(object.key(), Rc::downgrade(self));
        self.link.replace(link);
        self.copy_is_current.set(false);
    }

    fn delist(&self) {
        let (mut registry, key) = (self.hub.registry.borrow_mut(), self.object.get().key());
        if registry.get(&key).is_some_and(|listed| std::ptr::eq(listed.as_ptr(), self)) {
            registry.remove(&key);
        }
    }

    pub fn info(&self) -> ResourceInfo {
        let Object { name, storage } = self.object.get();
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

impl<D: Driver> Source for Resource<D> {
    fn storage(&self) -> Storage {
        self.object.get().storage
    }

    fn handle(&self, piece: usize) -> Option<u64> {
        self.link.borrow().as_ref().map(|link| link.handles()[piece])
    }
}

impl<D: Driver> fmt::Display for Resource<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = self.object.get().key();
        write!(f, "{kind} {name}")?;
        self.label.borrow().as_ref().map_or(Ok(()), |label| write!(f, " {label:?}"))
    }
}

impl<D: Driver> Drop for Resource<D> {
    fn drop(&mut self) {
        if let Err(error) = self.release() {
            error.log(&format!("dropping {self}"));
        }
        if let Some(link) = self.link.take() {
            self.hub.unlink(None, link);
        }
        self.delist();
    }
}
