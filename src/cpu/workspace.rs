//! The state that kernels and algorithms need from a CPU queue: scratch memory, deferred errors and the backend's
//! arrays.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::arrays::ArrayRegistry;
use crate::error::Result;
use crate::host::{DeferredErrors, HostMemory, with_headroom};

#[derive(Default)]
pub(crate) struct Workspace {
    scratch: Mutex<Option<HostMemory>>,
    pub deferred_errors: DeferredErrors,
    pub arrays: ArrayRegistry,
}

impl Workspace {
    /// Creates the workspace for another queue of the same backend. Only the arrays are shared.
    pub fn fork(&self) -> Self {
        Self { arrays: self.arrays.clone(), ..Self::default() }
    }

    fn scratch(&self) -> MutexGuard<'_, Option<HostMemory>> {
        self.scratch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Calls `work` with `bytes` of aligned scratch memory. The memory keeps its contents from the last call, unless it
    /// had to grow.
    pub fn with_scratch<T>(&self, bytes: usize, work: impl FnOnce(&mut [u8]) -> T) -> Result<T> {
        if bytes == 0 {
            return Ok(work(&mut []));
        }
        // The lock is not held during `work`, because a rayon thread runs other jobs while it waits.
        let kept = self.scratch().take().filter(|memory| memory.len() >= bytes);
        let mut memory = match kept {
            Some(memory) => memory,
            None => HostMemory::zeroed(with_headroom(bytes))?,
        };
        let outcome = work(&mut memory.as_mut_slice()[..bytes]);
        *self.scratch() = Some(memory);
        Ok(outcome)
    }

    pub fn scratch_bytes(&self) -> usize {
        self.scratch().as_ref().map_or(0, HostMemory::len)
    }
}
