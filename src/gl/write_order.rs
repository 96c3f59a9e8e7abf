//! Keeps NVIDIA's OpenGL from reordering writes to a buffer. See "The order of writes" in docs/architecture.md.

use std::collections::HashSet;

use super::platform::WindowSystem;
use super::{Current, sys};
use crate::error::Result;
use crate::host::zeroed_vec;
use crate::types::object::{Object, Storage};

/// Names are given out from 1, so there is taken to be no buffer after this many names that are none.
const LONGEST_GAP: u32 = 1 << 16;

/// How much of a buffer is in host memory at once while it is written again.
const CHUNK: usize = 16 << 20;

/// Keeps the writes in order from now on, in the whole process. One of NVIDIA's contexts is current.
pub(super) fn order_buffer_writes() {
    if let Some((system, _)) = WindowSystem::current()
        && let Err(error) = system.query_from_another_thread()
    {
        log::warn!("OpenGL may reorder writes to buffers, because a thread could not be started: {error}");
    }
}

impl Current<'_> {
    /// The names of the buffers that there are.
    pub(super) fn buffers(self) -> HashSet<u32> {
        // SAFETY: the context is current, and the function takes any name.
        let exists = |name: &u32| unsafe { self.api.IsBuffer(*name) } == sys::TRUE;
        let after = |&last: &u32| (last.saturating_add(1)..last.saturating_add(LONGEST_GAP)).find(exists);
        std::iter::successors(after(&0), after).collect()
    }

    /// Gives the GPU what OpenGL reads from a buffer, if that is from before the writes were kept in order.
    pub fn settle_early_writes(self, object: &Object) -> Result<()> {
        let (Storage::Buffer { bytes }, name) = (object.storage, object.name) else { return Ok(()) };
        if !self.early_buffers.borrow().contains(&name) {
            return Ok(());
        }
        let mut chunk = zeroed_vec::<u8>(bytes.min(CHUNK))?;
        self.barrier();
        self.checked("write a buffer again", chunk.len(), || {
            for (start, len) in (0..bytes).step_by(CHUNK).map(|start| (start, CHUNK.min(bytes - start))) {
                // SAFETY: the context is current, and the vector has `len` bytes.
                unsafe {
                    self.api.GetNamedBufferSubData(name, start as isize, len as isize, chunk.as_mut_ptr().cast());
                    self.write_buffer((name, start), chunk.as_ptr(), len);
                }
            }
        })?;
        self.early_buffers.borrow_mut().remove(&name);
        Ok(())
    }
}
