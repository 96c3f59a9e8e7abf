//! The direct transport: CUDA's graphics interoperability API maps the GL object's own memory, and nothing is copied.

use std::sync::Arc;

use slab::Slab;

use super::{BindingId, MapBatch, Preserve, TransportOps};
use crate::cuda::{Handle, MIN_MOVED_BYTES, Registration, Stream, move_to_cuda_storage};
use crate::error::{Error, Result};
use crate::gl::{CurrentContext, Release};
use crate::types::object::{Object, Storage};

pub(super) struct Direct {
    stream: Arc<Stream>,
    /// The size in bytes from which a buffer is moved into memory that CUDA allocates.
    storage_threshold: usize,
    registrations: Slab<Registration>,
    /// The resources of the map or unmap in progress. The vector is reused so that a frame allocates nothing.
    resources: Vec<Handle>,
}

impl Direct {
    pub fn new(stream: Arc<Stream>, storage_threshold: usize) -> Self {
        let storage_threshold = storage_threshold.max(MIN_MOVED_BYTES);
        Self { stream, storage_threshold, registrations: Slab::new(), resources: Vec::new() }
    }

    /// Passes the whole batch to the driver's map or unmap function in one call. The CUDA context must be current.
    fn map_or_unmap(&mut self, batch: &MapBatch, call: unsafe fn(&Stream, &[Handle]) -> Result<()>) -> Result<()> {
        self.resources.clear();
        self.resources.extend(batch.plans().map(|plan| self.registrations[plan.binding].resource));
        if self.resources.is_empty() {
            return Ok(());
        }
        // SAFETY: the resources are registered.
        unsafe { call(&self.stream, &self.resources) }
    }
}

impl TransportOps for Direct {
    fn keeps_copies(&self) -> bool {
        false
    }

    fn bind(&mut self, gl: CurrentContext<'_>, object: &Object, preserve: Preserve) -> Result<BindingId> {
        self.stream.bind()?;
        if let Storage::Buffer { bytes } = object.storage
            && bytes >= self.storage_threshold
            && preserve != Preserve::Storage
        {
            let keep = if preserve == Preserve::Contents { bytes } else { 0 };
            match move_to_cuda_storage(gl, self.stream.context, object.name, keep) {
                // If GPU memory is full, OpenGL would silently put a new buffer in host memory.
                Err(error @ Error::OutOfMemory { .. }) if preserve == Preserve::Nothing => return Err(error),
                Err(error) => log::debug!("buffer {} keeps OpenGL's storage: {error}", object.name),
                Ok(()) => {}
            }
        }
        if preserve != Preserve::Nothing {
            gl.prepare_for_cuda(object)?;
        }
        Ok(self.registrations.insert(Registration::new(gl, object)?))
    }

    fn handles(&self, binding: BindingId) -> &[u64] {
        &self.registrations[binding].handles
    }

    fn unbind(&mut self, release: Release<'_>, binding: BindingId, is_mapped: bool) -> Result<()> {
        let registration = self.registrations.remove(binding);
        let idle = self.stream.drain(&registration.handles);
        match release {
            Release::Now(gl) => {
                // The registration is released even if the stream has failed.
                let released = registration.release(gl);
                idle?;
                released
            }
            Release::Later(context) => {
                registration.release_later(context, &self.stream, is_mapped)?;
                idle
            }
        }
    }

    fn map(&mut self, _: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        self.stream.bind()?;
        self.stream.check_uncaptured("map")?;
        for plan in batch.plans() {
            self.registrations[plan.binding].set_flags(plan.flags)?;
        }
        self.map_or_unmap(batch, Stream::map_resources)?;
        let located = batch.plans().try_for_each(|plan| self.registrations[plan.binding].locate());
        if located.is_err()
            && let Err(error) = self.map_or_unmap(batch, Stream::unmap_resources)
        {
            error.log("undoing a map");
        }
        located
    }

    fn unmap(&mut self, _: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        self.stream.context.bind_for_release();
        self.stream.check_uncaptured("unmap")?;
        let retired = self.stream.retire_objects(batch.plans().flat_map(|plan| self.handles(plan.binding)));
        if retired.as_ref().is_err_and(Error::is_retryable) {
            return retired;
        }
        // After the unmap, the driver may reuse these handles for another resource.
        for plan in batch.plans() {
            self.registrations[plan.binding].handles.fill(0);
        }
        self.map_or_unmap(batch, Stream::unmap_resources)?;
        retired
    }
}
