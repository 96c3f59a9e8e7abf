//! Deferred errors: errors that queued work finds after the call that queued it has returned, such as a full list.
//!
//! The work writes the error to a 64-bit word of host memory, so the host can check for it with no copy and no wait.
//! There is one word for each [`DeferredErrorKind`].

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::HostMemory;
use crate::error::{Error, Result};
use crate::types::launch::DeferredErrorKind;

/// A word is zero if there is no error. Otherwise it has this bit set, a value in the 32 bits above it, and a limit in
/// the 31 bits below. Kernels write it with `write_report`, in `kernels/algorithms/common.cuh`.
const IS_SET: u64 = 1 << 31;

/// The words of one queue. The queue's work must have run before they are dropped.
#[derive(Default)]
pub(crate) struct DeferredErrors(Mutex<Vec<(DeferredErrorKind, HostMemory)>>);

fn word(memory: &HostMemory) -> &AtomicU64 {
    // SAFETY: the memory is aligned and eight bytes long, and every access to it is of the whole word.
    unsafe { AtomicU64::from_ptr(memory.as_ptr().cast()) }
}

impl DeferredErrors {
    fn words(&self) -> MutexGuard<'_, Vec<(DeferredErrorKind, HostMemory)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the address of the word for `kind`. If there is none yet, it calls `allocate` with a size in bytes, for
    /// zeroed memory that the queue's kernels can write.
    pub fn address(&self, kind: DeferredErrorKind, allocate: impl FnOnce(usize) -> Result<HostMemory>) -> Result<u64> {
        let mut words = self.words();
        let index = words.iter().position(|(known, _)| *known == kind).unwrap_or(words.len());
        if index == words.len() {
            words.push((kind, allocate(size_of::<u64>())?));
        }
        Ok(words[index].1.as_ptr().expose_provenance() as u64)
    }

    /// Reports an error from code that runs on the host. If one of this kind is already pending, the one with the
    /// greater value is kept.
    pub fn write(&self, kind: DeferredErrorKind, value: u32, limit: usize) -> Result<()> {
        self.address(kind, HostMemory::zeroed)?;
        let report = u64::from(value) << 32 | IS_SET | limit as u64;
        if let Some((_, memory)) = self.words().iter().find(|(known, _)| *known == kind) {
            word(memory).fetch_max(report, Relaxed);
        }
        Ok(())
    }

    /// Returns and clears one pending error, if there is any.
    pub fn take(&self) -> Result<()> {
        let words = self.words();
        let pending = words.iter().find(|(_, memory)| word(memory).load(Relaxed) != 0);
        let Some((kind, memory)) = pending else { return Ok(()) };
        let report = word(memory).swap(0, Relaxed);
        let value = (report >> 32) as usize;
        let limit = (report % IS_SET) as usize;
        Err(match *kind {
            DeferredErrorKind::Overflow { kernel, list } => {
                Error::Overflow { kernel: kernel.into(), list: list.into(), wanted: value, capacity: limit }
            }
            DeferredErrorKind::SumOverflow { algorithm, integer } => Error::SumOverflow { algorithm, integer },
            DeferredErrorKind::Index(name) => {
                Error::IndexOutOfRange { kernel: name.into(), index: value as i64, len: limit }
            }
            DeferredErrorKind::Unsorted => Error::invalid(
                format!("of the {limit} keys passed to `run_starts`, number {value} is less than the one before it"),
                "sort them first",
            ),
        })
    }
}

impl Drop for DeferredErrors {
    fn drop(&mut self) {
        while let Err(error) = self.take() {
            error.log("closing a queue");
        }
    }
}
