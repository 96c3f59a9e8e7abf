//! The CPU backend's memory, with its copies and fills.

use std::sync::Arc;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::arrays::ArrayRegistry;
use crate::bounds::rows;
use crate::copy::CopyEnd;
use crate::error::Result;
use crate::host::HostMemory;
use crate::types::object::Storage;

/// The memory of a buffer or an image on the CPU. Its subresources are packed in one allocation.
pub(crate) struct HostStore {
    memory: Arc<HostMemory>,
    /// The address of each subresource.
    addresses: SmallVec<[u64; 1]>,
    /// The registry that lists this memory, if it belongs to a `DeviceArray`.
    registry: Option<ArrayRegistry>,
}

impl HostStore {
    pub fn new(storage: &Storage) -> Result<Self> {
        let memory = Arc::new(HostMemory::zeroed(storage.bytes())?);
        let start = memory.as_ptr().expose_provenance();
        let addresses = storage.subresources().map(|part| (start + part.offset) as u64).collect();
        Ok(Self { memory, addresses, registry: None })
    }

    /// Adds the memory to `registry`, so that the backend's kernels can reach it through a stored pointer.
    pub fn list_as_array(&mut self, registry: &ArrayRegistry) {
        registry.insert(&self.memory);
        self.registry = Some(registry.clone());
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.as_ptr()
    }

    pub fn handles(&self) -> &[u64] {
        &self.addresses
    }
}

impl Drop for HostStore {
    fn drop(&mut self) {
        if let Some(registry) = &self.registry {
            registry.remove(&self.memory);
        }
    }
}

/// Converts a host address, whose provenance has been exposed, to a pointer.
pub(crate) fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
/// As for [`Queue::copy`](crate::queue::Queue::copy).
pub(crate) unsafe fn copy(to: CopyEnd, from: CopyEnd, extent: [usize; 3]) {
    for (y, z) in rows(extent) {
        let [to, from] = [to, from].map(|end| pointer::<u8>(end.advanced(y, z).address()));
        // SAFETY: on the CPU every `Space` is host memory, and the caller guarantees that each row is valid and that
        // the ends do not overlap.
        unsafe { ptr::copy_nonoverlapping(from, to, extent[0]) };
    }
}

/// # Safety
/// As for [`Queue::fill`](crate::queue::Queue::fill).
pub(crate) unsafe fn fill(address: u64, element: &[u8], count: usize) {
    // SAFETY: the caller guarantees that the memory is valid for `count` elements.
    let bytes = unsafe { slice::from_raw_parts_mut(pointer::<u8>(address), element.len() * count) };
    let mut done = element.len().min(bytes.len());
    bytes[..done].copy_from_slice(&element[..done]);
    while done < bytes.len() {
        let more = done.min(bytes.len() - done);
        bytes.copy_within(..more, done);
        done += more;
    }
}
