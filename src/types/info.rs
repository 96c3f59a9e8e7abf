//! What a resource says about itself.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::types::access::MapFlags;
use crate::types::object::Kind;

/// The identity of a resource. It survives a resize, which changes the GL name, and is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId(u64);

impl ResourceId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A resource as it was when asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceInfo {
    /// Its identity.
    pub id: ResourceId,
    /// Its GL name.
    pub name: u32,
    /// The kind of GL object.
    pub kind: Kind,
    /// The size of its contents, all mip levels included.
    pub bytes: usize,
    /// The flags that [`map_default`](crate::Shared::map_default) uses.
    pub default_flags: MapFlags,
    /// Whether it is mapped.
    pub mapped: bool,
    /// The label that errors call it by.
    pub label: Option<String>,
    /// The host block attached to it.
    pub mirror: Option<MirrorInfo>,
}

impl ResourceInfo {
    pub(crate) fn of_array(id: ResourceId, bytes: usize, label: Option<String>) -> Self {
        let (kind, default_flags) = (Kind::DeviceArray, MapFlags::None);
        Self { id, name: 0, kind, bytes, default_flags, mapped: false, label, mirror: None }
    }
}

/// A buffer's host mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MirrorInfo {
    /// Its number of elements.
    pub len: usize,
    /// Whether it is page-locked.
    pub page_locked: bool,
}
