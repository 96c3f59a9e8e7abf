//! A GL buffer in host memory that stays mapped, so that both OpenGL and CUDA can copy to and from it.

use std::ptr;

use super::{Bytes, CurrentContext, sys};
use crate::error::{Error, Result};

/// CUDA page-locks whole pages, which must not be shared with a neighbouring buffer.
const PAGE: usize = 4096;

pub(crate) struct StagingBuffer {
    name: u32,
    /// The first whole page of the mapping, and its offset in the buffer.
    start: *mut u8,
    offset: usize,
    len: usize,
    /// Follows the last GL command that used the buffer; null once that is known to be over.
    fence: sys::types::GLsync,
}

impl StagingBuffer {
    pub fn new(gl: CurrentContext<'_>, bytes: usize) -> Result<Self> {
        let len = bytes.next_multiple_of(PAGE);
        let access = sys::MAP_READ_BIT | sys::MAP_WRITE_BIT | sys::MAP_PERSISTENT_BIT | sys::MAP_COHERENT_BIT;
        let mut name = 0;
        // SAFETY: the context is current, no data is passed, and the range is the whole buffer.
        let mapping = gl.checked("create a staging buffer", bytes, || unsafe {
            name = gl.create_buffer(len + PAGE, ptr::null(), access | sys::CLIENT_STORAGE_BIT);
            gl.api.MapNamedBufferRange(name, 0, (len + PAGE) as isize, access).cast::<u8>()
        });
        match mapping {
            Ok(mapping) if !mapping.is_null() => {
                let offset = mapping.addr().next_multiple_of(PAGE) - mapping.addr();
                Ok(Self { name, start: mapping.wrapping_add(offset), offset, len, fence: ptr::null() })
            }
            failed => {
                gl.delete_buffer(name);
                Err(failed.err().unwrap_or(Error::OutOfMemory { memory: "host", bytes }))
            }
        }
    }

    /// The whole pages that hold the data.
    pub fn pages(&self) -> (*mut u8, usize) {
        (self.start, self.len)
    }

    /// Lets `commands` queue OpenGL copies to or from the buffer, which [`wait`](Self::wait) then waits for.
    pub fn queue(&mut self, gl: CurrentContext<'_>, commands: impl FnOnce(Bytes) -> Result<()>) -> Result<()> {
        let queued = commands(Bytes::Buffer(self.name, self.offset));
        // SAFETY: the context is current, and the old fence is null or ours.
        unsafe {
            gl.api.DeleteSync(self.fence);
            self.fence = gl.api.FenceSync(sys::SYNC_GPU_COMMANDS_COMPLETE, 0);
            gl.api.Flush();
        }
        queued
    }

    pub fn wait(&mut self, gl: CurrentContext<'_>) -> Result<()> {
        const SECOND: u64 = 1_000_000_000;
        while !self.fence.is_null() {
            // SAFETY: the context is current, and the fence is ours.
            match unsafe { gl.api.ClientWaitSync(self.fence, sys::SYNC_FLUSH_COMMANDS_BIT, SECOND) } {
                sys::TIMEOUT_EXPIRED => {}
                sys::WAIT_FAILED => return Err(Error::Gl { action: "wait for a copy", code: sys::WAIT_FAILED }),
                // SAFETY: as above, and the fence is forgotten as it is deleted.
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
