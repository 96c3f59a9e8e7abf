//! The staged transport: CUDA keeps a copy, and bytes cross through a GL buffer in page-locked host memory.

use super::Stream;
use super::ffi;
use super::memory::{DeviceStore, PORTABLE};
use crate::driver::{Pieces, Place, Queue, Space};
use crate::error::Result;
use crate::gl::{Current, StagingBuffer, check_transferable};
use crate::object::{Object, Storage};

pub(crate) struct Staging {
    object: Object,
    pub(super) store: DeviceStore,
    buffer: StagingBuffer,
    page_locked: bool,
}

/// A fetch is `begin_fetch` and `end_fetch`, a send is `begin_send` and `end_send`. The halves are apart so that a
/// batch waits once and not once for each resource.
impl Staging {
    pub(super) fn new(gl: Current<'_>, stream: &Stream, object: &Object) -> Result<Self> {
        check_transferable(&object.storage)?;
        let store = stream.allocate(&object.storage)?;
        let buffer = StagingBuffer::new(gl, object.storage.bytes())?;
        let (start, len) = buffer.pages();
        // SAFETY: the pages are the buffer's alone, and stay mapped until `release` has unregistered them.
        let locked = unsafe { ffi::cuMemHostRegister_v2(start, len, PORTABLE) };
        // Another vendor's mapping may be impossible to lock. Copies then take longer and are otherwise the same.
        let page_locked = locked.inspect_err(|error| log::debug!("staging through pageable memory: {error}")).is_ok();
        Ok(Self { object: *object, store, buffer, page_locked })
    }

    pub(super) fn begin_fetch(&mut self, gl: Current<'_>, stream: &Stream) -> Result<()> {
        // The last fetch may still be reading the buffer.
        stream.finish()?;
        // SAFETY: the buffer has the object's size, which `new` checked.
        self.buffer.queue(gl, |to| unsafe { gl.read(&self.object, to) });
        Ok(())
    }

    pub(super) fn end_fetch(&mut self, gl: Current<'_>, stream: &Stream) -> Result<()> {
        self.buffer.wait(gl)?;
        // SAFETY: OpenGL is done with the buffer, and neither it nor the store is touched before the stream is.
        self.each_piece(self.object.storage.bytes(), |host, device, extent| unsafe {
            stream.copy(device, host, extent)
        })
    }

    pub(super) fn begin_send(&mut self, gl: Current<'_>, stream: &Stream, bytes: usize) -> Result<()> {
        // The last send may still be reading the buffer.
        self.buffer.wait(gl)?;
        // SAFETY: as in `end_fetch`.
        self.each_piece(bytes, |host, device, extent| unsafe { stream.copy(host, device, extent) })
    }

    /// Called once the stream has finished `begin_send`'s copies.
    pub(super) fn end_send(&mut self, gl: Current<'_>, bytes: usize) {
        // SAFETY: the buffer has the object's size, and `bytes` is no more than that.
        self.buffer.queue(gl, |from| unsafe { gl.write(&self.object, from, bytes) });
    }

    /// Visits the first `bytes` of a buffer, or every piece of an image.
    fn each_piece(&self, bytes: usize, copy: impl Fn(Place, Place, [usize; 3]) -> Result<()>) -> Result<()> {
        let storage = match self.object.storage {
            Storage::Buffer { .. } => Storage::Buffer { bytes },
            image => image,
        };
        let start = self.buffer.pages().0.expose_provenance();
        storage.pieces().zip(self.store.handles()).try_for_each(|(piece, &handle)| {
            let host = Place::packed(Space::Host, (start + piece.offset) as u64, piece.extent);
            copy(host, Place::piece(&storage, &piece, handle), piece.extent)
        })
    }

    /// Called with the stream idle.
    pub(super) fn release(self, gl: Current<'_>) -> Result<()> {
        // SAFETY: `new` registered these pages, and no copy is using them.
        let unlock = || unsafe { ffi::cuMemHostUnregister(self.buffer.pages().0) };
        let unlocked = if self.page_locked { unlock() } else { Ok(()) };
        self.buffer.delete(gl);
        unlocked
    }
}
