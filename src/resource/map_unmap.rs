//! Maps and unmaps resources. This is the only state machine for that, whatever the backend and the transport.
//!
//! Where the backend works on a copy of a GL object, a map *fetches* the stale parts from OpenGL, and an unmap *sends*
//! the written parts back.
//!
//! The resource records whether it is mapped, rather than the guard. If a guard is forgotten, the next use of the
//! resource can therefore still unmap it.

use std::cell::RefCell;

use super::binding::Binding;
use super::changes::Changes;
use super::state::Resource;
use crate::backend::BackendState;
use crate::error::{Error, Result};
use crate::gl::{CurrentContext, Edit, TwinTexture, without_twin};
use crate::queue::Queue;
use crate::transport::{MapBatch, TransportOps};
use crate::types::access::MapFlags;
use crate::types::object::{Object, Part, Storage};

/// One resource of a batch, with the flags to map it with.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    pub resource: &'a Resource,
    pub flags: MapFlags,
    pub is_pool: bool,
}

impl Resource {
    /// Changes an unmapped buffer through OpenGL, and marks the changed ranges for the next map to fetch.
    pub fn edit(&self, edits: &[Edit]) -> Result<()> {
        self.state.take_unmap_error()?;
        self.unmap_if_forgotten()?;
        let Object { name, storage, .. } = self.object.get();
        for edit in edits {
            self.stale.borrow_mut().add(Part::range(&storage, edit.range()));
        }
        self.graphics().context.enter()?.edit(name, name, edits)
    }

    /// Unmaps the resource if it is still mapped, because its guard was forgotten or failed to unmap it.
    pub fn unmap_if_forgotten(&self) -> Result<()> {
        self.state.unmap(std::iter::once(self))
    }

    /// Binds the object and its twin again if cugl last used them in another context of the share group. OpenGL
    /// requires that before this context sees the other's writes. CUDA must not have them mapped.
    fn rebind_if_context_changed(&self, gl: CurrentContext<'_>) {
        if !self.is_foreign || self.last_context.replace(gl.handle()) == gl.handle() {
            return;
        }
        let (kind, name) = self.object.get().key();
        gl.rebind(kind.into(), name);
        if let Some(Binding { twin: Some(twin), .. }) = &*self.binding.borrow() {
            twin.rebind(gl);
        }
    }

    /// After an unmap, copies a twin's written parts to its original, and regenerates automatic mipmaps.
    fn propagate_writes(&self, gl: CurrentContext<'_>) -> Result<()> {
        let object = self.object.get();
        let written = self.written.borrow();
        let is_whole = written.covers(object.storage);
        if is_whole {
            self.stale.borrow_mut().reset(false);
        }
        let Storage::Image(image) = object.storage else { return Ok(()) };
        self.rebind_if_context_changed(gl);
        let parts = if is_whole { None } else { written.parts() };
        self.with_twin(|twin| twin.send(gl, parts))?;
        if image.levels > 1
            && written.are_within(image.faces() as usize)
            && (self.has_automatic_mipmaps || gl.asks_for_mipmaps(&object))
        {
            self.stale.borrow_mut().reset(true);
            gl.generate_mipmaps(&object)?;
        }
        Ok(())
    }

    /// Checks that the object can be mapped with `flags`, and that a foreign object still has the storage that it was
    /// shared with.
    fn check_mappable(&self, gl: CurrentContext<'_>, flags: MapFlags) -> Result<()> {
        let was = self.object.get();
        if flags.writes()
            && let Some(why) = TwinTexture::why_read_only(&was)
        {
            return Err(Error::UnsupportedImage {
                problem: format!("{self} is {why}, so its twin cannot be copied back"),
                remedy: "map it `ReadOnly`",
            });
        }
        if !self.is_foreign {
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
    /// Collects the members that are not empty into a batch, each with the parts to copy, and passes it to `call`.
    fn map_or_unmap<'a>(
        &self,
        members: impl Iterator<Item = (&'a Resource, MapFlags, Option<&'a RefCell<Changes>>)>,
        call: impl FnOnce(&mut dyn TransportOps, &MapBatch) -> Result<()>,
    ) -> Result<()> {
        let graphics = self.graphics()?;
        let mut batch = graphics.batch.borrow_mut();
        batch.clear();
        for (resource, flags, changes) in members {
            if let Some(binding) = &*resource.binding.borrow() {
                batch.push(binding.id, flags, |parts: &mut _| {
                    if let Some(changes) = changes {
                        changes.borrow_mut().append_to(resource.storage(), parts);
                    }
                });
            }
        }
        call(&mut **graphics.interop.borrow_mut(), &batch)
    }

    /// Maps all the members, or none of them. The caller must have borrowed each one exclusively.
    pub fn map<'a>(&self, members: impl Iterator<Item = Member<'a>> + Clone) -> Result<()> {
        self.take_unmap_error()?;
        // CUDA's transports make this check on their streams, where it also detects a capture by other code.
        if let Queue::Cpu(queue) = self.queue() {
            queue.check_unrecorded("map")?;
        }
        let gl = self.gl()?.enter()?;
        let _timer = self.queue().time_step("map");
        // A successful map has waited for its own OpenGL commands. A failed one may leave a twin's copy queued, which
        // the other contexts of the share group must wait for.
        self.map_members(gl, members).inspect_err(|_| gl.order_across_contexts())
    }

    /// Does the part of [`map`](Self::map) that needs the GL context.
    fn map_members<'a>(&self, gl: CurrentContext<'_>, members: impl Iterator<Item = Member<'a>> + Clone) -> Result<()> {
        // Each pass over a large batch misses the cache for every member, so the work is done in few passes.
        for Member { resource, flags, .. } in members.clone() {
            if !std::ptr::eq(&*resource.state, self) {
                return Err(Error::DifferentBackends { resource: resource.to_string() });
            }
            resource.unmap_if_forgotten()?;
            resource.check_mappable(gl, flags)?;
            resource.rebind_if_context_changed(gl);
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
            let mut written = resource.written.borrow_mut();
            resource.possible_writes.borrow_mut().begin(&mut written, flags, resource.storage(), is_pool);
        }
        Ok(())
    }

    /// Unmaps those of the resources that are mapped.
    ///
    /// After an error they stay mapped only if the unmap can be tried again: the GL context could not be made current,
    /// a stream capture was in progress, or CUDA was out of memory.
    pub fn unmap<'a>(&self, all: impl Iterator<Item = &'a Resource> + Clone) -> Result<()> {
        let members = all.clone().filter_map(|resource| Some((resource, resource.mapped.get()?)));
        if members.clone().next().is_none() {
            return Ok(());
        }
        let gl = self.gl()?.enter()?;
        let _timer = self.queue().time_step("unmap");
        let sends = members.clone().map(|(resource, flags)| {
            if resource.graphics().keeps_copies {
                resource.rebind_if_context_changed(gl);
            }
            resource.possible_writes.borrow_mut().end(&mut resource.written.borrow_mut());
            (resource, flags, Some(&resource.written))
        });
        let mut outcome = self.map_or_unmap(sends, |interop, batch| interop.unmap(gl, batch));
        if outcome.as_ref().is_err_and(Error::is_retryable) {
            return outcome;
        }
        // If OpenGL failed to copy one resource, the others' writes are still passed on. After any other error, CUDA
        // may still have a twin mapped.
        let was_sent = matches!(outcome, Ok(()) | Err(Error::Gl { .. }));
        for (resource, _) in members {
            if was_sent && !resource.written.borrow().is_empty() {
                let propagated = resource.propagate_writes(gl);
                if outcome.is_ok() {
                    outcome = propagated;
                }
            }
            resource.mapped.set(None);
            resource.unwritten.take();
        }
        gl.order_across_contexts();
        if outcome.is_err() {
            all.for_each(|resource| resource.stale.borrow_mut().reset(true));
        }
        outcome
    }
}
