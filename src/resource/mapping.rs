//! [`Mapped`], the guard that keeps a batch of resources mapped.

use std::{fmt, marker::PhantomData, rc::Rc};

use super::batch::{Batch, IsMapped};
use crate::backend::{Auto, BackendState, Cuda};
use crate::cuda::Stream;
use crate::error::Result;

/// A guard that keeps resources mapped for a backend, and gives access to their views.
///
/// [`Shared::map`](crate::Shared::map) returns one for a single resource, and [`Backend::map`](crate::Backend::map) for
/// a [`Batch`] `L`. The guard borrows the resources exclusively, so code that draws with them does not compile while it
/// is alive.
///
/// [`unmap`](Self::unmap) returns the resources to OpenGL. Dropping the guard does the same, and any error is then
/// returned by the backend's next map, change of a resource or wait. If the guard is forgotten, the next use of each
/// resource unmaps it.
///
/// The compiler cannot catch one misuse. glium leaves objects bound after a draw, so a later draw that omits a uniform
/// uses the previous object again. If that resource is mapped, its contents and the draw's result are unspecified.
#[must_use = "dropping the guard unmaps at once"]
pub struct Mapped<L: Batch<B>, B = Auto> {
    batch: L,
    state: Rc<BackendState>,
    backend: PhantomData<B>,
    is_unmapped: bool,
}

impl<L: Batch<B>, B> Mapped<L, B> {
    /// Maps the batch. `state` must belong to a backend of type `B`.
    pub(crate) fn new(state: &Rc<BackendState>, batch: L) -> Result<Self> {
        state.queue().take_deferred_error()?;
        state.map(batch.members())?;
        Ok(Self { batch, state: state.clone(), backend: PhantomData, is_unmapped: false })
    }

    /// Returns the view of a single resource, or the views of a batch nested in the same way as its loans.
    pub fn view(&mut self) -> L::Views<'_> {
        self.batch.views(IsMapped::assumed())
    }

    /// Unmaps the resources. Later OpenGL commands run after all the work that was queued on the views.
    ///
    /// On the direct transport this does not wait for that work.
    ///
    /// # Errors
    /// - [`KernelFault`](crate::Error::KernelFault) if a kernel has faulted. On the direct transport, a fault that has
    ///   not happened yet is reported by a later call.
    /// - [`Capturing`](crate::Error::Capturing) during a CUDA stream capture, or
    ///   [`WrongContext`](crate::Error::WrongContext) if a raw context is not current. The resources then stay mapped
    ///   until their next use.
    /// - [`Gl`](crate::Error::Gl) if OpenGL fails to copy the writes back.
    pub fn unmap(mut self) -> Result<()> {
        self.unmap_once()
    }

    /// Unmaps the resources, unless that has already succeeded.
    pub(crate) fn unmap_once(&mut self) -> Result<()> {
        if !self.is_unmapped {
            self.state.unmap(self.batch.members().map(|member| member.resource))?;
            self.is_unmapped = true;
        }
        Ok(())
    }
}

impl<L: Batch<Cuda>> Mapped<L, Cuda> {
    /// Returns the mapping's stream, for ordering it with other CUDA work.
    pub fn stream(&self) -> &Stream {
        self.state.queue().stream().expect("a `Cuda` backend has a stream")
    }
}

impl<L: Batch<B>, B> Drop for Mapped<L, B> {
    fn drop(&mut self) {
        let _context = self.state.queue().restore_context_on_drop();
        if let Err(error) = self.unmap_once() {
            self.state.defer(error, "unmapping");
        }
    }
}

impl<L: Batch<B>, B> fmt::Debug for Mapped<L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mapped ")?;
        f.debug_map().entries(self.batch.members().map(|member| (member.resource.to_string(), member.flags))).finish()
    }
}
