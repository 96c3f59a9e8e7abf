//! The one mapped/unmapped state machine.
//!
//! Whether a resource is mapped is recorded on the resource, not in the guard, so a forgotten guard is made up for by
//! whatever touches the resource next.

use std::cell::RefCell;

use super::binding::Binding;
use super::changes::Changes;
use super::record::Resource;
use crate::backend::BackendState;
use crate::error::{Error, Result};
use crate::gl::{CurrentContext, Edit, TwinTexture, without_twin};
use crate::queue::Queue;
use crate::transport::{Interop, MapBatch};
use crate::types::access::MapFlags;
use crate::types::object::{Object, Part, Storage};

#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub resource: &'a Resource,
    pub flags: MapFlags,
    pub is_pool: bool,
}

impl Resource {
    /// Changes an unmapped buffer through OpenGL, and has the next map fetch just that.
    pub fn edit(&self, edits: &[Edit]) -> Result<()> {
        self.state.take_deferred().and_then(|()| self.unmap_if_forgotten())?;
        let Object { name, storage, .. } = self.object.get();
        edits.iter().for_each(|edit| self.stale.borrow_mut().add(Part::range(&storage, edit.range())));
        self.graphics().context.enter()?.edit(name, name, edits)
    }

    /// Finishes the unmap of a guard that was forgotten.
    pub fn unmap_if_forgotten(&self) -> Result<()> {
        self.state.unmap(std::iter::once(self))
    }

    /// Binds the object and its twin anew if cugl used them last in another context, so that this one sees their
    /// contents. CUDA does not have them mapped.
    fn follow_context(&self, gl: CurrentContext<'_>) {
        if !self.foreign || self.last_context.replace(gl.handle()) == gl.handle() {
            return;
        }
        let (kind, name) = self.object.get().key();
        gl.rebind(kind.into(), name);
        if let Some(Binding { twin: Some(twin), .. }) = &*self.binding.borrow() {
            twin.rebind(gl);
        }
    }

    /// Brings a twin's original and automatic mipmaps up to date with what was sent.
    fn pass_writes_on(&self, gl: CurrentContext<'_>) -> Result<()> {
        let (object, written) = (self.object.get(), self.written.borrow());
        let is_whole = written.covers(object.storage);
        if is_whole {
            self.stale.borrow_mut().reset(false);
        }
        let Storage::Image(image) = object.storage else { return Ok(()) };
        self.follow_context(gl);
        self.with_twin(|twin| twin.send(gl, written.parts().filter(|_| !is_whole)))?;
        if image.levels > 1
            && written.are_within(image.faces() as usize)
            && (self.has_automatic_mipmaps || gl.asks_for_mipmaps(&object))
        {
            self.stale.borrow_mut().reset(true);
            gl.generate_mipmaps(&object)?;
        }
        Ok(())
    }

    /// Checks that the object can be mapped with `flags`, and that the owner of a foreign one has left it as it was shared.
    fn verify(&self, gl: CurrentContext<'_>, flags: MapFlags) -> Result<()> {
        let was = self.object.get();
        if flags.writes()
            && let Some(why) = TwinTexture::why_read_only(&was)
        {
            return Err(Error::UnsupportedImage {
                problem: format!("{self} is {why}, so its twin cannot be copied back"),
                remedy: "map it `ReadOnly`",
            });
        }
        if !self.foreign {
            return Ok(());
        }
        if self.binding.borrow().is_none() {
            return Err(Error::Unregistered { resource: self.to_string() });
        }
        let now = gl.describe_raw(was.storage.kind().into(), was.name)?;
        let now = if was.twinned.is_some() { now } else { without_twin(now)? };
        if now == was {
            return Ok(());
        }
        let [was, now] = [was, now].map(|object| crate::gl::storage_text(&object));
        Err(Error::StorageChanged { resource: self.to_string(), was, now })
    }
}

impl BackendState {
    /// Gives `call` the members that are not empty, each with the changes to copy, if any.
    fn map_or_unmap<'a>(
        &self,
        members: impl Iterator<Item = (&'a Resource, MapFlags, Option<&'a RefCell<Changes>>)>,
        call: impl FnOnce(&mut dyn Interop, &MapBatch) -> Result<()>,
    ) -> Result<()> {
        let graphics = self.graphics()?;
        let mut batch = graphics.batch.borrow_mut();
        batch.clear();
        for (resource, flags, changes) in members {
            if let Some(binding) = &*resource.binding.borrow() {
                let list = |parts: &mut _| {
                    changes.into_iter().for_each(|changes| changes.borrow_mut().list(resource.storage(), parts))
                };
                batch.push(binding.id, flags, list);
            }
        }
        call(&mut **graphics.interop.borrow_mut(), &batch)
    }

    /// Maps all the members, or none. The caller has each borrowed exclusively.
    pub fn map<'a>(&self, members: impl Iterator<Item = Member<'a>> + Clone) -> Result<()> {
        self.take_deferred()?;
        // CUDA's transports ask their streams, which other code may be capturing too.
        if let Queue::Cpu(queue) = self.queue() {
            queue.check_unrecorded("map")?;
        }
        let gl = self.gl()?.enter()?;
        // A map that works has waited for its own OpenGL commands. One that fails may leave a twin's copy queued.
        self.take_over(gl, members).inspect_err(|_| gl.order_across_contexts())
    }

    /// The part of [`map`](Self::map) that uses OpenGL.
    fn take_over<'a>(&self, gl: CurrentContext<'_>, members: impl Iterator<Item = Member<'a>> + Clone) -> Result<()> {
        // Each pass over a large batch misses the cache for every member, so there are as few as can be.
        for Member { resource, flags, .. } in members.clone() {
            if !std::ptr::eq(&*resource.state, self) {
                return Err(Error::DifferentBackends { resource: resource.to_string() });
            }
            resource.unmap_if_forgotten().and_then(|()| resource.verify(gl, flags))?;
            resource.follow_context(gl);
            if flags.reads() && resource.gl_writes.get() {
                resource.stale.borrow_mut().reset(true);
            }
            if flags.reads() && !resource.stale.borrow().is_empty() {
                resource.with_twin(|twin| twin.fetch(gl))?;
            }
        }
        let fetches = members
            .clone()
            .map(|Member { resource, flags, .. }| (resource, flags, flags.reads().then_some(&resource.stale)));
        self.map_or_unmap(fetches, |interop, batch| interop.map(gl, batch))?;
        for Member { resource, flags, is_pool } in members {
            resource.mapped.set(Some(flags));
            if flags.reads() {
                resource.stale.borrow_mut().reset(false);
            }
            resource.writes.borrow_mut().begin(&mut resource.written.borrow_mut(), flags, resource.storage(), is_pool);
        }
        Ok(())
    }

    /// Unmaps those of them that are mapped. They stay mapped only if the GL context cannot be had, a stream
    /// capture is in the way or CUDA is out of memory, since those can be put right.
    pub fn unmap<'a>(&self, all: impl Iterator<Item = &'a Resource> + Clone) -> Result<()> {
        let members = all.clone().filter_map(|resource| Some((resource, resource.mapped.get()?)));
        if members.clone().next().is_none() {
            return Ok(());
        }
        let gl = self.gl()?.enter()?;
        let sends = members.clone().map(|(resource, flags)| {
            if resource.graphics().keeps_copies {
                resource.follow_context(gl);
            }
            resource.writes.borrow_mut().end(&mut resource.written.borrow_mut());
            (resource, flags, Some(&resource.written))
        });
        let mut outcome = self.map_or_unmap(sends, |interop, batch| interop.unmap(gl, batch));
        if outcome.as_ref().is_err_and(Error::is_retryable) {
            return outcome;
        }
        // OpenGL failing one resource's copy is no reason to lose the others'. After any other error a twin may be mapped.
        let was_sent = matches!(outcome, Ok(()) | Err(Error::Gl { .. }));
        for (resource, _) in members {
            if was_sent && !resource.written.borrow().is_empty() {
                outcome = outcome.and(resource.pass_writes_on(gl));
            }
            resource.mapped.set(None);
        }
        gl.order_across_contexts();
        if outcome.is_err() {
            all.for_each(|resource| resource.stale.borrow_mut().reset(true));
        }
        outcome
    }
}
