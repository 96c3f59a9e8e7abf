//! Moves an existing GL buffer into memory that another API allocated.

use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr;

use super::{CurrentContext, sys};
use crate::error::Result;

impl CurrentContext<'_> {
    /// How much memory buffer `name` needs to be moved into, if it can be moved.
    pub fn attachable_bytes(self, name: u32) -> Option<usize> {
        let possible = self.has("GL_EXT_memory_object_fd")
            && self.has("GL_NV_memory_attachment")
            && self.buffer_parameter(name, sys::MEMORY_ATTACHABLE_NV) != 0;
        possible.then(|| self.buffer_parameter(name, sys::MEMORY_ATTACHABLE_SIZE_NV) as usize)
    }

    /// Replaces the storage of buffer `name` with the `size` bytes behind `memory`, carrying over its first `keep`
    /// bytes. From then on the buffer owns the memory. After an error it is usable and has its contents.
    pub fn attach(self, name: u32, memory: OwnedFd, size: usize, keep: usize) -> Result<()> {
        // The extension promises to copy the contents. A copy of our own keeps the user's data from resting on that.
        self.barrier();
        let mut saved = 0;
        let attached = self
            .checked("save a buffer's contents", keep, || {
                if keep > 0 {
                    // SAFETY: no data is passed.
                    saved = unsafe { self.create_buffer(keep, ptr::null(), 0) };
                    self.copy_bytes((saved, 0), (name, 0), keep);
                }
            })
            .and_then(|()| self.import_and_attach(name, memory, size))
            .and_then(|()| {
                self.checked("restore a buffer's contents", keep, || self.copy_bytes((name, 0), (saved, 0), keep))
            });
        self.finish();
        if keep > 0 {
            self.delete_buffer(saved);
            // Failing to save memory is no reason to fail, but must leave no error flag behind.
            _ = self.checked("release pooled memory", 0, || self.release_pooled_memory(name));
        }
        attached
    }

    /// Makes OpenGL give back the storage that a buffer moved out of, which would double what the buffer costs.
    ///
    /// NVIDIA's driver holds freed storage for reuse, and has no call that releases it. Driver 580 lets go of it once
    /// two more blocks have been used and freed, and holds one of those instead. `source` is any buffer.
    fn release_pooled_memory(self, source: u32) {
        /// Anything smaller is carved out of a shared block.
        const SMALLEST_BLOCK: usize = 2 << 20;
        for _ in 0..2 {
            // SAFETY: no data is passed.
            let block = unsafe { self.create_buffer(SMALLEST_BLOCK, ptr::null(), 0) };
            self.copy_bytes((block, 0), (source, 0), 4);
            self.finish();
            self.delete_buffer(block);
            self.finish();
        }
    }

    fn import_and_attach(self, name: u32, memory: OwnedFd, size: usize) -> Result<()> {
        let mut object = 0;
        // SAFETY: the context is current and has both extensions, and the descriptor is open.
        let imported = self.checked("import CUDA's memory", size, || unsafe {
            self.api.CreateMemoryObjectsEXT(1, &mut object);
            self.api.ImportMemoryFdEXT(object, size as u64, sys::HANDLE_TYPE_OPAQUE_FD_EXT, memory.as_raw_fd());
        });
        let attached = imported.and_then(|()| {
            // An import that succeeds takes over the descriptor.
            std::mem::forget(memory);
            // SAFETY: as above.
            self.checked("attach memory to a buffer", size, || unsafe {
                self.api.NamedBufferAttachMemoryNV(name, object, 0)
            })
        });
        // SAFETY: as above. An attached buffer keeps the memory.
        unsafe { self.api.DeleteMemoryObjectsEXT(1, &object) };
        attached
    }
}
