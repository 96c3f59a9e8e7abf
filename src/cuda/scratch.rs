//! The memory that a stream lends to the built-in kernels.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::Stream;
use super::memory::{DeviceStore, page_locked};
use crate::error::Result;
use crate::host::with_headroom;
use crate::types::launch::DeferredErrorKind;
use crate::types::object::Storage;

/// So much never moves, and so may be part of a graph that other code captures.
const FIXED_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Scratch {
    fixed: OnceLock<DeviceStore>,
    growing: Mutex<Option<(DeviceStore, usize)>>,
}

impl Stream {
    fn growing(&self) -> MutexGuard<'_, Option<(DeviceStore, usize)>> {
        self.scratch.growing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The address of at least `bytes`. Asking for more than ever before waits for the stream, and loses what was there.
    pub(crate) fn scratch(&self, bytes: usize) -> Result<u64> {
        let allocate = |bytes| DeviceStore::new(self, &Storage::Buffer { bytes });
        if bytes <= FIXED_BYTES {
            let store = match self.scratch.fixed.get() {
                Some(store) => store,
                None => allocate(FIXED_BYTES).map(|store| self.scratch.fixed.get_or_init(|| store))?,
            };
            return Ok(store.handles()[0]);
        }
        self.check_uncaptured("use scratch memory, which may move,")?;
        let mut growing = self.growing();
        if let Some((store, _)) = growing.as_ref().filter(|(_, size)| *size >= bytes) {
            return Ok(store.handles()[0]);
        }
        self.synchronize()?;
        *growing = None;
        let bytes = with_headroom(bytes);
        Ok(growing.insert((allocate(bytes)?, bytes)).0.handles()[0])
    }

    pub(crate) fn scratch_bytes(&self) -> usize {
        self.growing().as_ref().map_or(0, |&(_, bytes)| bytes)
    }

    /// The address of the word in which kernels tell of `subject`.
    pub(crate) fn report(&self, subject: DeferredErrorKind) -> Result<u64> {
        self.reports.address(subject, |bytes| {
            self.check_uncaptured("launch on a list, or sum integers, for the first time")
                .and_then(|()| page_locked(self, bytes))
        })
    }
}
