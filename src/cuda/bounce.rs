//! The host memory that a staged resource's bytes cross through.

use super::memory::page_locked;
use super::{Stream, sys};
use crate::error::Result;
use crate::gl::{Bytes, CurrentContext, Release, StagingBuffer};
use crate::host::HostMemory;

/// The host memory that both sides copy to and from.
pub(crate) enum BounceBuffer {
    /// A mapped GL buffer that CUDA has locked. NVIDIA's OpenGL copies from it at the speed of the bus, and from any
    /// other host memory ten times slower.
    Gl(StagingBuffer),
    /// CUDA's own, for other vendors' OpenGL, whose mappings are no faster and may be impossible to lock.
    Host(HostMemory),
}

impl BounceBuffer {
    pub fn new(gl: CurrentContext<'_>, stream: &Stream, bytes: usize) -> Result<Self> {
        if gl.is_nvidia() {
            let buffer = StagingBuffer::new(gl, bytes)?;
            let (start, len) = buffer.pages();
            // SAFETY: the pages are the buffer's alone, and stay mapped until `release` has unregistered them.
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

    /// Lets OpenGL copy to or from the memory. It is done by the time [`wait`](Self::wait) returns.
    pub fn lend(&mut self, gl: CurrentContext<'_>, copy: impl FnOnce(Bytes) -> Result<()>) -> Result<()> {
        match self {
            Self::Gl(buffer) => buffer.queue(gl, copy),
            Self::Host(memory) => copy(Bytes::Host(memory.as_ptr())),
        }
    }

    pub fn wait(&mut self, gl: CurrentContext<'_>) -> Result<()> {
        match self {
            Self::Gl(buffer) => buffer.wait(gl),
            Self::Host(_) => Ok(()),
        }
    }

    /// Called with the stream idle. A GL buffer's pages are unlocked even if it is deleted later: they may go with its
    /// context, and CUDA would send copies for whatever is next at that address to the old ones.
    pub fn release(self, release: Release<'_>) -> Result<()> {
        let Self::Gl(buffer) = self else { return Ok(()) };
        // SAFETY: these pages were registered, and no copy is using them.
        let unlocked = unsafe { sys::cuMemHostUnregister(buffer.pages().0) };
        release.run(move |gl| {
            buffer.delete(gl);
            Ok(())
        })?;
        unlocked
    }
}
