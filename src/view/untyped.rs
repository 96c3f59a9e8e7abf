//! A view of all the memory of a resource or a ring's slot, from which its typed view is made.

use super::{Dirty, RawView};
use crate::copy::CopyEnd;
use crate::error::Result;
use crate::types::access::Access;
use crate::types::object::{Part, Storage};

/// All the memory of a resource or a slot. Other crates can neither name nor create this type.
#[allow(missing_debug_implementations)]
pub struct UntypedView<'m, A, B> {
    pub(crate) raw: RawView<'m, A, B>,
    /// The size and format of the source.
    pub(crate) storage: Storage,
}

impl<A: Access, B> UntypedView<'_, A, B> {
    /// Queues a copy of the first `count` subresources of `source`, which must have the same storage.
    pub(crate) fn copy_from(&mut self, source: &UntypedView<'_, impl Access, B>, count: usize) -> Result<()> {
        let _joined = self.raw.prepare_copy_from(&source.raw)?;
        assert_eq!(self.storage, source.storage);
        for of in self.storage.subresources().take(count) {
            let (Some(to), Some(from)) = (self.raw.source.handle(of.index), source.raw.source.handle(of.index)) else {
                continue;
            };
            let [to, from] = [to, from].map(|handle| CopyEnd::subresource(&self.storage, &of, handle));
            // SAFETY: both ends have this subresource's extent, and a writable view overlaps no other.
            unsafe { self.raw.queue.copy(to, from, of.extent) }?;
            self.raw.source.note_written(Part::whole(of), Dirty::Certainly);
        }
        Ok(())
    }
}
