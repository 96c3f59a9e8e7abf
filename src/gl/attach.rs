//! Moves an existing GL buffer into memory that another API allocated.

use std::os::fd::{IntoRawFd, OwnedFd};
use std::ptr;

use super::{Current, api};
use crate::error::Result;

impl Current<'_> {
    /// How much memory buffer `name` needs to be moved into, if it can be moved.
    pub fn attachable_bytes(self, name: u32) -> Option<usize> {
        let possible = self.has("GL_EXT_memory_object_fd")
            && self.has("GL_NV_memory_attachment")
            && self.buffer_parameter(name, api::MEMORY_ATTACHABLE_NV) != 0;
        possible.then(|| self.buffer_parameter(name, api::MEMORY_ATTACHABLE_SIZE_NV) as usize)
    }

    /// Replaces the storage of buffer `name` with the `size` bytes behind `memory`, carrying over its first `keep`
    /// bytes. From then on the buffer owns the memory. After an error it is usable and has its contents.
    pub fn attach(self, name: u32, memory: OwnedFd, size: usize, keep: usize) -> Result<()> {
        // The extension promises to copy the contents, but drivers have been seen not to.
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
            .and_then(|()| {
                self.checked("attach memory to a buffer", size, || {
                    let mut object = 0;
                    // SAFETY: the context is current and has both extensions. The import takes over the descriptor,
                    // and the attached buffer keeps the memory after the object is deleted.
                    unsafe {
                        self.api.CreateMemoryObjectsEXT(1, &mut object);
                        self.api.ImportMemoryFdEXT(
                            object,
                            size as u64,
                            api::HANDLE_TYPE_OPAQUE_FD_EXT,
                            memory.into_raw_fd(),
                        );
                        self.api.NamedBufferAttachMemoryNV(name, object, 0);
                        self.api.DeleteMemoryObjectsEXT(1, &object);
                    }
                    self.copy_bytes((name, 0), (saved, 0), keep);
                })
            });
        self.delete_buffer(saved);
        attached
    }
}
