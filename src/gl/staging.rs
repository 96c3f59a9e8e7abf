//! A persistently mapped GL buffer in host memory, which both OpenGL and CUDA can copy to and from. The staged
//! transport uses it on NVIDIA's driver.

use std::ptr;

use super::{CurrentContext, PackedBytes, sys};
use crate::error::{Error, Result};

/// The page size. CUDA page-locks whole pages, so the data must not share a page with a neighbouring buffer.
const PAGE_BYTES: usize = 4096;

pub(crate) struct StagingBuffer {
    name: u32,
    /// The address of the first whole page of the mapping.
    start: *mut u8,
    /// The offset of `start` in the buffer.
    offset: usize,
    /// The size of the data in bytes, rounded up to whole pages.
    len: usize,
    /// A fence after the last GL command that used the buffer. It is null once that command is known to have finished.
    fence: sys::types::GLsync,
}

impl StagingBuffer {
    pub fn new(gl: CurrentContext<'_>, bytes: usize) -> Result<Self> {
        let len = bytes.next_multiple_of(PAGE_BYTES);
        let access = sys::MAP_READ_BIT | sys::MAP_WRITE_BIT | sys::MAP_PERSISTENT_BIT | sys::MAP_COHERENT_BIT;
        let mut name = 0;
        // SAFETY: the context is current, no data is passed, and the range is the whole buffer.
        let mapping = gl.checked("create a staging buffer", bytes, || unsafe {
            name = gl.create_buffer(len + PAGE_BYTES, ptr::null(), access | sys::CLIENT_STORAGE_BIT);
            gl.api.MapNamedBufferRange(name, 0, (len + PAGE_BYTES) as isize, access).cast::<u8>()
        });
        match mapping {
            Ok(mapping) if !mapping.is_null() => {
                let offset = mapping.addr().next_multiple_of(PAGE_BYTES) - mapping.addr();
                Ok(Self { name, start: mapping.wrapping_add(offset), offset, len, fence: ptr::null() })
            }
            failed => {
                gl.delete_buffer(name);
                Err(failed.err().unwrap_or(Error::OutOfMemory { memory: "host", bytes }))
            }
        }
    }

    /// The address and the size in bytes of the whole pages that hold the data.
    pub fn pages(&self) -> (*mut u8, usize) {
        (self.start, self.len)
    }

    /// Runs `commands`, which queues OpenGL copies to or from the buffer, and puts a fence after them for
    /// [`wait`](Self::wait).
    pub fn queue(&mut self, gl: CurrentContext<'_>, commands: impl FnOnce(PackedBytes) -> Result<()>) -> Result<()> {
        let queued = commands(PackedBytes::Buffer(self.name, self.offset));
        // SAFETY: the context is current, and the old fence is null or ours.
        unsafe {
            gl.api.DeleteSync(self.fence);
            self.fence = gl.api.FenceSync(sys::SYNC_GPU_COMMANDS_COMPLETE, 0);
            gl.api.Flush();
        }
        queued
    }

    /// Blocks until the copies from [`queue`](Self::queue) have finished.
    pub fn wait(&mut self, gl: CurrentContext<'_>) -> Result<()> {
        const SECOND: u64 = 1_000_000_000;
        while !self.fence.is_null() {
            // SAFETY: the context is current, and the fence is ours.
            match unsafe { gl.api.ClientWaitSync(self.fence, sys::SYNC_FLUSH_COMMANDS_BIT, SECOND) } {
                sys::TIMEOUT_EXPIRED => {}
                sys::WAIT_FAILED => return Err(Error::Gl { action: "wait for a copy", code: sys::WAIT_FAILED }),
                // SAFETY: the context is current, and the fence is ours. The field is cleared, so it is deleted only
                // once.
                _ => unsafe { gl.api.DeleteSync(std::mem::replace(&mut self.fence, ptr::null())) },
            }
        }
        Ok(())
    }

    pub fn delete(self, gl: CurrentContext<'_>) {
        // SAFETY: the context is current, and the fence is null or ours.
        unsafe { gl.api.DeleteSync(self.fence) };
        gl.delete_buffer(self.name);
    }
}
