//! All of a resource's or a slot's memory, before it is seen as elements or texels.

use super::{Dirty, RawView};
use crate::copy::CopyEnd;
use crate::error::Result;
use crate::types::access::Access;
use crate::types::object::{Part, Storage};

/// All of a resource or slot, from which its view is made. Dependents can neither name nor make one.
#[allow(missing_debug_implementations)]
pub struct UntypedView<'m, A, B> {
    pub(crate) raw: RawView<'m, A, B>,
    /// What the source holds.
    pub(crate) storage: Storage,
}

impl<A: Access, B> UntypedView<'_, A, B> {
    /// Queues a copy of the first `count` subresources of `source`, which must be alike and on this queue.
    pub(crate) fn copy_from(&mut self, source: &UntypedView<'_, impl Access, B>, count: usize) -> Result<()> {
        let _joined = self.raw.copying_from(&source.raw)?;
        assert_eq!(self.storage, source.storage);
        self.storage.subresources().take(count).try_for_each(|of| {
            let Some(handles) = self.raw.source.handle(of.index).zip(source.raw.source.handle(of.index)) else {
                return Ok(());
            };
            let [to, from] = <[u64; 2]>::from(handles).map(|handle| CopyEnd::subresource(&self.storage, &of, handle));
            // SAFETY: the two are alike, and a writable view overlaps no other.
            unsafe { self.raw.queue.copy(to, from, of.extent) }?;
            self.raw.source.note_written(Part::whole(of), Dirty::Certainly);
            Ok(())
        })
    }
}
