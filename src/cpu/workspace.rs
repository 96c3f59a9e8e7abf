//! The memory that a queue on the CPU lends to the library's own code.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::arrays::ArrayRegistry;
use crate::error::Result;
use crate::host::{DeferredErrors, HostMemory, with_headroom};

#[derive(Default)]
pub(crate) struct Workspace {
    scratch: Mutex<Option<HostMemory>>,
    pub reports: DeferredErrors,
    pub arrays: ArrayRegistry,
}

impl Workspace {
    /// The workspace for another queue of the same backend.
    pub fn fork(&self) -> Self {
        Self { arrays: self.arrays.clone(), ..Self::default() }
    }

    fn scratch(&self) -> MutexGuard<'_, Option<HostMemory>> {
        self.scratch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lends `bytes` of aligned memory, which holds what the last call left unless it had to grow.
    pub fn with_scratch<T>(&self, bytes: usize, work: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        if bytes == 0 {
            return Ok(work(&mut []));
        }
        // The lock is not held meanwhile, as a pool's thread takes other jobs while it waits.
        let kept = self.scratch().take().filter(|memory| memory.len() >= bytes);
        let mut memory = kept.map_or_else(|| HostMemory::zeroed(with_headroom(bytes)), Ok)?;
        let outcome = work(&mut memory.as_mut_slice()[..bytes]);
        *self.scratch() = Some(memory);
        Ok(outcome)
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch().as_ref().map_or(0, HostMemory::len)
    }
}
