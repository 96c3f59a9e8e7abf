//! Words of host memory in which queued work says what went wrong, so that the host learns of it without waiting.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::HostMemory;
use crate::error::{Error, Result};
use crate::types::launch::DeferredErrorKind;

/// A word is zero, or this with a value above it and a limit below. `write_report` in `kernels/algorithms/common.cuh` writes it.
const IS_SET: u64 = 1 << 31;

/// One queue's. Its work is over before they are dropped.
#[derive(Default)]
pub(crate) struct DeferredErrors(Mutex<Vec<(DeferredErrorKind, HostMemory)>>);

fn word(memory: &HostMemory) -> &AtomicU64 {
    // SAFETY: the memory is aligned and has eight bytes, which everything reads and writes whole.
    unsafe { AtomicU64::from_ptr(memory.as_ptr().cast()) }
}

impl DeferredErrors {
    fn all(&self) -> MutexGuard<'_, Vec<(DeferredErrorKind, HostMemory)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The address of the subject's word. `allocate` gives so many zeroes, where the queue's kernels can reach them.
    pub fn address(
        &self,
        subject: DeferredErrorKind,
        allocate: impl FnOnce(usize) -> Result<HostMemory>,
    ) -> Result<u64> {
        let mut all = self.all();
        let place = all.iter().position(|(known, _)| *known == subject).unwrap_or(all.len());
        if place == all.len() {
            all.push((subject, allocate(size_of::<u64>())?));
        }
        Ok(all[place].1.as_ptr().expose_provenance() as u64)
    }

    /// Reports from the host's own code. Of the reports that have not been taken, that with the greatest value stays.
    pub fn write(&self, subject: DeferredErrorKind, value: u32, limit: usize) -> Result<()> {
        self.address(subject, HostMemory::zeroed)?;
        let report = u64::from(value) << 32 | IS_SET | limit as u64;
        if let Some((_, memory)) = self.all().iter().find(|(known, _)| *known == subject) {
            word(memory).fetch_max(report, Relaxed);
        }
        Ok(())
    }

    /// Gives one report that has arrived, once.
    pub fn take(&self) -> Result<()> {
        let all = self.all();
        let Some((subject, memory)) = all.iter().find(|(_, it)| word(it).load(Relaxed) != 0) else { return Ok(()) };
        let report = word(memory).swap(0, Relaxed);
        let (value, limit) = ((report >> 32) as usize, (report % IS_SET) as usize);
        Err(match *subject {
            DeferredErrorKind::Overflow { kernel, list } => {
                Error::Overflow { kernel: kernel.into(), list: list.into(), wanted: value, capacity: limit }
            }
            DeferredErrorKind::SumOverflow { algorithm, integer } => Error::SumOverflow { algorithm, integer },
            DeferredErrorKind::Index(name) => {
                Error::IndexOutOfRange { kernel: name.into(), index: value as i64, len: limit }
            }
            DeferredErrorKind::Unsorted => Error::invalid(
                format!(
                    "of the {limit} keys that `run_starts` was given, number {value} is less than the one before it"
                ),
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
