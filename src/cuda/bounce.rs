//! The bounce buffer: the page-locked host memory through which the staged transport copies a resource.

use super::memory::page_locked;
use super::{Stream, sys};
use crate::error::Result;
use crate::gl::{CurrentContext, PackedBytes, Release, StagingBuffer};
use crate::host::HostMemory;

/// Page-locked host memory that both OpenGL and CUDA copy to and from.
pub(crate) enum BounceBuffer {
    /// A mapped GL buffer that is registered with CUDA as host memory. NVIDIA's OpenGL copies from it at the speed of
    /// the bus, and from any other host memory ten times slower.
    Gl(StagingBuffer),
    /// Memory that CUDA allocated. It is used with other vendors' OpenGL, whose mapped buffers are no faster and may be
    /// impossible to page-lock.
    Host(HostMemory),
}

impl BounceBuffer {
    pub fn new(gl: CurrentContext<'_>, stream: &Stream, bytes: usize) -> Result<Self> {
        if gl.is_nvidia() {
            let buffer = StagingBuffer::new(gl, bytes)?;
            let (start, len) = buffer.pages();
            // SAFETY: the pages belong to this buffer alone, and stay mapped until `release` has unregistered them.
            match unsafe { sys::cuMemHostRegister_v2(start, len, sys::MEMHOSTALLOC_PORTABLE) } {
                Ok(()) => return Ok(Self::Gl(buffer)),
                Err(error) => log::debug!("cannot stage through a GL buffer: {error}"),
            }
            buffer.delete(gl);
        }
        page_locked(stream, bytes).map(Self::Host)
    }

    pub fn start(&self) -> *mut u8 {
        match self {
            Self::Gl(buffer) => buffer.pages().0,
            Self::Host(memory) => memory.as_ptr(),
        }
    }

    /// Calls `copy`, which has OpenGL copy to or from the memory. That copy is complete once [`wait`](Self::wait)
    /// returns.
    pub fn copy_with_gl(&mut self, gl: CurrentContext<'_>, copy: impl FnOnce(PackedBytes) -> Result<()>) -> Result<()> {
        match self {
            Self::Gl(buffer) => buffer.queue(gl, copy),
            Self::Host(memory) => copy(PackedBytes::Host(memory.as_ptr())),
        }
    }

    pub fn wait(&mut self, gl: CurrentContext<'_>) -> Result<()> {
        match self {
            Self::Gl(buffer) => buffer.wait(gl),
            Self::Host(_) => Ok(()),
        }
    }

    /// Frees the memory. The stream must be idle.
    ///
    /// A GL buffer's pages are unregistered at once, even if the buffer is deleted later. They may disappear with the
    /// GL context, and CUDA would then direct copies for the next allocation at that address to the old pages.
    pub fn release(self, release: Release<'_>) -> Result<()> {
        let Self::Gl(buffer) = self else { return Ok(()) };
        // SAFETY: these pages were registered, and no copy is using them.
        let unregistered = unsafe { sys::cuMemHostUnregister(buffer.pages().0) };
        release.run(move |gl| {
            buffer.delete(gl);
            Ok(())
        })?;
        unregistered
    }
}
