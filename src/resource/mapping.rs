//! The guard of a hand-over.

use std::{fmt, marker::PhantomData, rc::Rc};

use super::batch::{Batch, IsMapped};
use crate::backend::{Auto, BackendState, Cuda};
use crate::cuda::Stream;
use crate::error::Result;

/// Keeps the resources of batch `L` with backend `B`. While it lives, OpenGL cannot be given them.
///
/// One use escapes the compiler: glium leaves things bound after a draw, so a later draw that omits a uniform uses the
/// last one again. If that resource is mapped, its contents and the draw's result are unspecified.
///
/// [`unmap`](Self::unmap) hands them back; dropping the guard does the same, and the backend's next map, change or
/// wait returns any error. If the guard is forgotten, the next use of each resource unmaps it.
#[must_use = "dropping the guard unmaps at once"]
pub struct Mapped<L: Batch<B>, B = Auto> {
    batch: L,
    state: Rc<BackendState>,
    backend: PhantomData<B>,
    is_back: bool,
}

impl<L: Batch<B>, B> Mapped<L, B> {
    /// `state` is that of a backend of type `B`.
    pub(crate) fn new(state: &Rc<BackendState>, batch: L) -> Result<Self> {
        state.queue().take_report()?;
        state.map(batch.members())?;
        Ok(Self { batch, state: state.clone(), backend: PhantomData, is_back: false })
    }

    /// The view of one resource, or the views of a batch in its shape.
    pub fn view(&mut self) -> L::Views<'_> {
        self.batch.views(IsMapped::assumed())
    }

    /// Hands the resources back. Later OpenGL commands come after all work queued on the views.
    ///
    /// On the direct transport this does not wait for that work, so a kernel's fault is reported here only if it has
    /// already happened, and otherwise by a later call.
    pub fn unmap(mut self) -> Result<()> {
        self.hand_back()
    }

    pub(crate) fn hand_back(&mut self) -> Result<()> {
        if !self.is_back {
            self.state.unmap(self.batch.members().map(|member| member.resource))?;
            self.is_back = true;
        }
        Ok(())
    }
}

impl<L: Batch<Cuda>> Mapped<L, Cuda> {
    /// The mapping's stream, to make it wait for other CUDA work.
    pub fn stream(&self) -> &Stream {
        self.state.queue().stream().expect("a `Cuda` backend has a stream")
    }
}

impl<L: Batch<B>, B> Drop for Mapped<L, B> {
    fn drop(&mut self) {
        let _context = self.state.queue().keep_context();
        if let Err(error) = self.hand_back() {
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
