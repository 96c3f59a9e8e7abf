//! A stream's working memory for the built-in kernels: scratch memory on the device, and the words of host memory to
//! which they write deferred errors.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::Stream;
use super::memory::{DeviceStore, page_locked};
use crate::error::Result;
use crate::host::with_headroom;
use crate::types::launch::DeferredErrorKind;
use crate::types::object::Storage;

/// Requests of up to this size use an allocation that never moves, so they may be part of a graph that other code
/// captures.
const FIXED_BYTES: usize = 32;

#[derive(Default)]
pub(super) struct Scratch {
    fixed: OnceLock<DeviceStore>,
    /// The allocation for larger requests, and its size in bytes.
    growing: Mutex<Option<(DeviceStore, usize)>>,
}

impl Stream {
    fn growing(&self) -> MutexGuard<'_, Option<(DeviceStore, usize)>> {
        self.scratch.growing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the address of at least `bytes` of scratch memory. If the memory has to grow, this synchronises the
    /// stream and the contents are lost.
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

    /// Returns the address of the word to which kernels write a deferred error of this kind.
    pub(crate) fn report(&self, kind: DeferredErrorKind) -> Result<u64> {
        self.deferred_errors.address(kind, |bytes| {
            self.check_uncaptured("launch on a list, or sum integers, for the first time")?;
            page_locked(self, bytes)
        })
    }
}
