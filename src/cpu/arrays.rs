//! The `DeviceArray`s of one CPU backend, which its kernels can reach through stored pointers.

#![cfg_attr(not(feature = "cpu-kernels"), allow(dead_code))]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::host::HostMemory;

/// The arrays that there were at one moment, by address. It keeps their memory alive.
#[derive(Clone, Default)]
pub(crate) struct ArraySet(BTreeMap<u64, Arc<HostMemory>>);

impl ArraySet {
    /// The last array that starts at or before an address, and then the first that starts after it.
    pub fn around(&self, address: u64) -> impl Iterator<Item = &HostMemory> {
        let before = self.0.range(..=address).next_back();
        let after = std::iter::once_with(move || self.0.range(address.saturating_add(1)..).next()).flatten();
        before.into_iter().chain(after).map(|(_, memory)| &**memory)
    }
}

/// A backend shares it with the producers of its rings. The set is copied only if it changes while a launch is using it.
#[derive(Clone, Default)]
pub(crate) struct ArrayRegistry(Arc<Mutex<Arc<ArraySet>>>);

fn address_of(memory: &HostMemory) -> u64 {
    memory.as_ptr().addr() as u64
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

    /// A launch has taken its snapshot when another thread drops an array.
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
        assert_eq!(snapshot.around(address).map(address_of).next(), Some(address));
        assert_eq!(registry.snapshot().around(address).count(), 0);
        drop(snapshot);
        assert!(watcher.upgrade().is_none());
    }
}
