//! Lists the `DeviceArray`s of one CPU backend. A kernel may reach them through pointers that are stored in memory, as
//! well as through its arguments.

#![cfg_attr(not(feature = "cpu-kernels"), allow(dead_code))]

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::host::HostMemory;

/// A snapshot of a backend's arrays, by address. It keeps their memory alive.
#[derive(Clone, Default)]
pub(crate) struct ArraySet(BTreeMap<u64, Arc<HostMemory>>);

impl ArraySet {
    /// The addresses of the last array that starts at or before `address`.
    pub fn at_or_before(&self, address: u64) -> Option<Range<u64>> {
        self.0.range(..=address).next_back().map(|(&start, memory)| start..start + memory.len() as u64)
    }

    /// The addresses of the first array that starts after `address`.
    pub fn after(&self, address: u64) -> Option<Range<u64>> {
        self.0.range(address.saturating_add(1)..).next().map(|(&start, memory)| start..start + memory.len() as u64)
    }
}

/// The current arrays of a backend and of its rings' producers. The set is copied only if it changes while a launch
/// holds a snapshot.
#[derive(Clone, Default)]
pub(crate) struct ArrayRegistry(Arc<Mutex<Arc<ArraySet>>>);

fn address_of(memory: &HostMemory) -> u64 {
    memory.as_ptr().expose_provenance() as u64
}

impl ArrayRegistry {
    fn lock(&self) -> MutexGuard<'_, Arc<ArraySet>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn snapshot(&self) -> Arc<ArraySet> {
        self.lock().clone()
    }

    pub(super) fn insert(&self, memory: &Arc<HostMemory>) {
        Arc::make_mut(&mut self.lock()).0.insert(address_of(memory), memory.clone());
    }

    pub(super) fn remove(&self, memory: &HostMemory) {
        Arc::make_mut(&mut self.lock()).0.remove(&address_of(memory));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This is what happens if another thread drops an array after a launch has taken its snapshot.
    #[test]
    fn a_snapshot_keeps_an_array_alive_and_a_later_one_lacks_it() {
        let registry = ArrayRegistry::default();
        let memory = Arc::new(HostMemory::zeroed(16).unwrap());
        let address = address_of(&memory);
        let watcher = Arc::downgrade(&memory);
        registry.insert(&memory);

        let snapshot = registry.snapshot();
        registry.remove(&memory);
        drop(memory);
        assert_eq!(snapshot.at_or_before(address), Some(address..address + 16));
        assert_eq!(registry.snapshot().at_or_before(address), None);
        drop(snapshot);
        assert!(watcher.upgrade().is_none());
    }
}
