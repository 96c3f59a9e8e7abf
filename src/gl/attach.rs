//! Moves an existing GL buffer into memory that CUDA allocated, with `GL_EXT_memory_object_fd` and
//! `GL_NV_memory_attachment`. The buffer keeps its name.

use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr;

use super::{CurrentContext, sys};
use crate::error::Result;

impl CurrentContext<'_> {
    /// The size of the memory that [`attach`](Self::attach) needs for buffer `name`, or `None` if the buffer cannot be
    /// moved.
    pub fn attachable_bytes(self, name: u32) -> Option<usize> {
        let possible = self.has("GL_EXT_memory_object_fd")
            && self.has("GL_NV_memory_attachment")
            && self.buffer_parameter(name, sys::MEMORY_ATTACHABLE_NV) != 0;
        possible.then(|| self.buffer_parameter(name, sys::MEMORY_ATTACHABLE_SIZE_NV) as usize)
    }

    /// Replaces the storage of buffer `name` with the `size` bytes that `memory` exports, and keeps the buffer's first
    /// `keep` bytes.
    ///
    /// On success the buffer owns the memory. After an error the buffer is still usable and has its contents.
    pub fn attach(self, name: u32, memory: OwnedFd, size: usize, keep: usize) -> Result<()> {
        // The extension promises to copy the contents. cugl saves them anyway, so that the user's data does not depend
        // on that promise.
        self.barrier();
        let mut saved = 0;
        let attached = self
            .checked("save a buffer's contents", keep, || {
                if keep > 0 {
                    // SAFETY: the data pointer is null.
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
            // Failing to release the old storage does not fail the move. `checked` clears the error flag that it would
            // leave.
            _ = self.checked("release pooled memory", 0, || self.release_pooled_memory(name));
        }
        attached
    }

    /// Makes OpenGL free the storage that a buffer has moved out of. Otherwise the buffer would cost twice its size.
    ///
    /// NVIDIA's driver keeps freed storage for reuse, and has no call that releases it. Driver 580 releases it once two
    /// more blocks have been used and freed, and keeps one of those instead. `source` is any buffer to copy from.
    fn release_pooled_memory(self, source: u32) {
        /// The driver suballocates anything smaller from a shared block.
        const SMALLEST_BLOCK: usize = 2 << 20;
        for _ in 0..2 {
            // SAFETY: the data pointer is null.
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
            // After a successful import, OpenGL owns the descriptor.
            std::mem::forget(memory);
            // SAFETY: the context is current and has both extensions.
            self.checked("attach memory to a buffer", size, || unsafe {
                self.api.NamedBufferAttachMemoryNV(name, object, 0)
            })
        });
        // SAFETY: the context is current, and `object` is one name. A buffer that is attached keeps the memory alive.
        unsafe { self.api.DeleteMemoryObjectsEXT(1, &object) };
        attached
    }
}
