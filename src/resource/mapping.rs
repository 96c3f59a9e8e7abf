//! The guard of a hand-over.

use std::fmt;

use super::batch::{Batch, IsMapped};
use crate::backend::{Auto, Backend};
use crate::error::Result;

/// Keeps the resources of batch `L` with backend `B`. While it lives, OpenGL cannot be given them.
///
/// One use escapes the compiler: glium leaves things bound after a draw, so a later draw that omits a uniform uses the
/// last one again. If that resource is mapped, its contents and the draw's result are unspecified.
///
/// [`unmap`](Self::unmap) hands them back; dropping the guard does the same, and the backend's next map, change or
/// wait returns any error. If the guard is forgotten, the next use of each resource unmaps it.
#[must_use = "dropping the guard unmaps at once"]
pub struct Mapped<L: Batch<B>, B: Backend = Auto> {
    batch: L,
    pub(crate) backend: B,
    is_back: bool,
}

impl<L: Batch<B>, B: Backend> Mapped<L, B> {
    pub(crate) fn new(backend: &B, batch: L) -> Result<Self> {
        backend.state().queue().take_report()?;
        backend.state().map(batch.members())?;
        Ok(Self { batch, backend: backend.clone(), is_back: false })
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
            self.backend.state().unmap(self.batch.members().map(|member| member.resource))?;
            self.is_back = true;
        }
        Ok(())
    }
}

impl<L: Batch<B>, B: Backend> Drop for Mapped<L, B> {
    fn drop(&mut self) {
        let _context = self.backend.state().queue().keep_context();
        if let Err(error) = self.hand_back() {
            self.backend.state().defer(error, "unmapping");
        }
    }
}

impl<L: Batch<B>, B: Backend> fmt::Debug for Mapped<L, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mapped ")?;
        f.debug_map().entries(self.batch.members().map(|member| (member.resource.to_string(), member.flags))).finish()
    }
}
