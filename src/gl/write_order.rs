//! Keeps NVIDIA's OpenGL from reordering writes to a buffer.
//!
//! While only one thread has ever called the driver, `glBufferSubData` can overtake work that is queued for the same
//! buffer. One call from a second thread ends that for the whole process. An *early* buffer is one that existed before
//! that call. It may already have the wrong contents on the GPU, so it is written again when it is shared. See "The
//! order of writes" in docs/architecture.md.

use std::collections::HashSet;

use super::platform::WindowSystem;
use super::{CurrentContext, Namespace};
use crate::error::Result;
use crate::host::zeroed_vec;
use crate::types::object::{Object, Storage};

/// Drivers allocate names upwards from 1, so the search for buffers stops after this many unused names in a row.
const MAX_NAME_GAP: u32 = 1 << 16;

/// The buffers that may have been written before the writes were kept in order.
pub(super) struct EarlyBuffers {
    found: HashSet<u32>,
    /// The first name that the search did not try. A buffer from there on is taken to be early.
    first_untried: u32,
}

impl EarlyBuffers {
    /// Finds the buffers by calling `exists` for one name after another, because OpenGL cannot list them.
    fn find(exists: impl Fn(u32) -> bool) -> Self {
        let mut found = HashSet::new();
        let mut first_untried = MAX_NAME_GAP;
        let mut name = 1;
        while name < first_untried {
            if exists(name) {
                found.insert(name);
                first_untried = name.saturating_add(MAX_NAME_GAP);
            }
            name += 1;
        }
        Self { found, first_untried }
    }

    fn may_include(&self, name: u32) -> bool {
        name >= self.first_untried || self.found.contains(&name)
    }
}

/// How many bytes of an early buffer are in host memory at once while it is written again.
const CHUNK_BYTES: usize = 16 << 20;

/// Makes the driver keep buffer writes in order for the rest of the process. An NVIDIA context must be current.
pub(super) fn order_buffer_writes() {
    if let Some((system, _)) = WindowSystem::current()
        && let Err(error) = system.query_from_another_thread()
    {
        log::warn!("OpenGL may reorder writes to buffers, because a thread could not be started: {error}");
    }
}

impl CurrentContext<'_> {
    pub(super) fn find_early_buffers(self) -> EarlyBuffers {
        EarlyBuffers::find(|name| self.exists(Namespace::Buffer, name))
    }

    /// Reads an early buffer and writes it back, and does nothing for any other object. OpenGL's reads of such a buffer
    /// are right even when the GPU's copy is wrong.
    pub fn rewrite_if_early(self, object: &Object) -> Result<()> {
        let Storage::Buffer { bytes } = object.storage else { return Ok(()) };
        let name = object.name;
        if !self.early_buffers.borrow().as_ref().is_some_and(|early| early.may_include(name)) {
            return Ok(());
        }
        let mut chunk = zeroed_vec::<u8>(bytes.min(CHUNK_BYTES))?;
        self.barrier();
        self.checked("write a buffer again", chunk.len(), || {
            for start in (0..bytes).step_by(CHUNK_BYTES) {
                let len = CHUNK_BYTES.min(bytes - start);
                // SAFETY: the context is current, and the vector has at least `len` bytes.
                unsafe {
                    self.api.GetNamedBufferSubData(name, start as isize, len as isize, chunk.as_mut_ptr().cast());
                    self.write_buffer((name, start), chunk.as_ptr(), len);
                }
            }
        })?;
        if let Some(early) = &mut *self.early_buffers.borrow_mut() {
            early.found.remove(&name);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An app may choose its own names, or have deleted any number of buffers.
    #[test]
    fn no_buffer_is_missed_behind_a_gap() {
        let names = [3, MAX_NAME_GAP + 2, 2 * MAX_NAME_GAP + 2, 1_000_000, u32::MAX];
        let early = EarlyBuffers::find(|name| names.contains(&name));
        assert!(names.iter().all(|&name| early.may_include(name)));
        assert!(!early.may_include(4) && !early.may_include(2 * MAX_NAME_GAP + 1));
    }
}
