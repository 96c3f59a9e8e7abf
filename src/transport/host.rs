//! The CPU backend's transport. It keeps a copy of each object in host memory, which OpenGL reads and writes.
//!
//! Views point into that copy and never into a GL mapping. A draw with a stale binding could write to a GL mapping
//! while Rust holds a slice of it.

use slab::Slab;

use super::{BindingId, MapBatch, Preserve, TransportOps};
use crate::cpu::HostStore;
use crate::error::Result;
use crate::gl::{CurrentContext, PackedBytes, Release, check_transferable};
use crate::types::object::Object;

#[derive(Default)]
pub(crate) struct HostCopies(Slab<(Object, HostStore)>);

impl TransportOps for HostCopies {
    fn bind(&mut self, _: CurrentContext<'_>, object: &Object, _: Preserve) -> Result<BindingId> {
        check_transferable(&object.storage)?;
        Ok(self.0.insert((*object, HostStore::new(&object.storage)?)))
    }

    fn handles(&self, binding: BindingId) -> &[u64] {
        self.0[binding].1.handles()
    }

    fn unbind(&mut self, _: Release<'_>, binding: BindingId, _: bool) -> Result<()> {
        self.0.remove(binding);
        Ok(())
    }

    fn map(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        batch.copies().try_for_each(|plan| {
            let (object, store) = &self.0[plan.binding];
            // SAFETY: the store has the object's size, which `bind` checked, and no view of it exists yet.
            unsafe { gl.read(object, PackedBytes::Host(store.as_ptr()), plan.parts) }
        })
    }

    fn unmap(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()> {
        // A failure for one resource must not lose the others' contents, so all are written and the first error is
        // returned.
        let mut outcome = Ok(());
        for plan in batch.copies() {
            let (object, store) = &self.0[plan.binding];
            // SAFETY: the store has the object's size.
            let written = unsafe { gl.write(object, PackedBytes::Host(store.as_ptr()), plan.parts) };
            outcome = outcome.and(written);
        }
        outcome
    }
}
