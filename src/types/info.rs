//! The descriptions of resources that a backend lists.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::types::access::MapFlags;
use crate::types::object::Kind;

/// The identity of a resource. It stays the same across a resize, which changes the GL name, and is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId(u64);

impl ResourceId {
    pub(crate) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A snapshot of a resource's state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ResourceInfo {
    /// The resource's identity.
    pub id: ResourceId,
    /// The GL name, or 0 for a [`DeviceArray`](crate::DeviceArray) or a [`DeviceImage`](crate::DeviceImage).
    pub name: u32,
    /// The kind of GL object.
    pub kind: Kind,
    /// The size of the contents in bytes, including all mip levels.
    pub bytes: usize,
    /// The flags that [`map_default`](crate::Shared::map_default) uses.
    pub default_flags: MapFlags,
    /// Whether the resource is mapped.
    pub mapped: bool,
    /// The label that error messages use for the resource.
    pub label: Option<String>,
    /// The host block that is attached as its mirror.
    pub mirror: Option<MirrorInfo>,
}

impl ResourceInfo {
    /// Describes memory that is not a GL object.
    pub(crate) fn without_gl(id: ResourceId, kind: Kind, bytes: usize, label: Option<String>) -> Self {
        Self { id, name: 0, kind, bytes, default_flags: MapFlags::None, mapped: false, label, mirror: None }
    }
}

/// A description of a buffer's host mirror.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MirrorInfo {
    /// The number of elements.
    pub len: usize,
    /// Whether the memory is page-locked.
    pub page_locked: bool,
}

/// Identifies a backend. Its own queue and those of its rings' producers have the same one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BackendId(ResourceId);

impl BackendId {
    pub fn next() -> Self {
        Self(ResourceId::next())
    }
}

/// The time that one kind of step took, in a [`Profile`](crate::profile::Profile).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepTime {
    /// The name of a kernel's method or of an algorithm, or `map`, `unmap`, `copy`, `fill`, `show` or `replay`.
    pub name: &'static str,
    /// How many times the step ran, which is at least once.
    pub calls: u64,
    /// The time of all those calls together.
    pub total: Duration,
}
