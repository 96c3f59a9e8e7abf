//! [`TransportOps`], the trait that every transport implements, and the types of its arguments.

use std::ops::Range;

use crate::error::Result;
use crate::gl::{CurrentContext, Release};
use crate::types::access::MapFlags;
use crate::types::object::{Object, Part};

/// The description of one resource in a map or an unmap.
#[derive(Clone, Copy)]
pub(crate) struct MapPlan<'a> {
    pub binding: BindingId,
    pub flags: MapFlags,
    /// For a transport that keeps a copy: the parts to fetch from OpenGL in a map, or to send back in an unmap.
    pub parts: &'a [Part],
}

/// The resources of one map or unmap. A backend reuses one batch, so that a frame allocates nothing.
#[derive(Default)]
pub(crate) struct MapBatch {
    /// Each resource's binding, its flags, and the range of `parts` that belongs to it.
    members: Vec<(BindingId, MapFlags, Range<usize>)>,
    parts: Vec<Part>,
}

impl MapBatch {
    pub fn clear(&mut self) {
        self.members.clear();
        self.parts.clear();
    }

    /// Adds a resource to the batch. `list` appends the resource's parts to the vector that it receives.
    pub fn push(&mut self, binding: BindingId, flags: MapFlags, list: impl FnOnce(&mut Vec<Part>)) {
        let start = self.parts.len();
        list(&mut self.parts);
        self.members.push((binding, flags, start..self.parts.len()));
    }

    pub fn plans(&self) -> impl Iterator<Item = MapPlan<'_>> + Clone {
        self.members.iter().map(|&(binding, flags, ref parts)| MapPlan {
            binding,
            flags,
            parts: &self.parts[parts.clone()],
        })
    }

    /// The plans that have at least one part to copy.
    pub fn copies(&self) -> impl Iterator<Item = MapPlan<'_>> + Clone {
        self.plans().filter(|plan| !plan.parts.is_empty())
    }
}

/// What [`TransportOps::bind`] must preserve of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Preserve {
    /// Nothing, because the object is new.
    Nothing,
    /// The contents. The transport may move them to other storage.
    Contents,
    /// The contents and the storage itself, because the app owns the object.
    Storage,
}

/// Identifies the state that an [`TransportOps`] holds for one GL object, from `bind` to `unbind`.
pub(crate) type BindingId = usize;

/// A transport: one way of making GL objects available to the CPU or to CUDA. A backend keeps the same one for its
/// whole life.
pub(crate) trait TransportOps {
    /// Whether views refer to a copy of the object. If not, [`MapPlan::parts`] is ignored.
    fn keeps_copies(&self) -> bool {
        true
    }

    /// Prepares an object for mapping, by registering it with CUDA or allocating its copy. The object must not be
    /// empty.
    fn bind(&mut self, gl: CurrentContext<'_>, object: &Object, preserve: Preserve) -> Result<BindingId>;

    /// The address or array handle of each subresource. They are valid while the object is mapped.
    fn handles(&self, binding: BindingId) -> &[u64];

    /// Undoes `bind`. The binding is gone even if this returns an error.
    ///
    /// Anything that needs the GL context is freed when `release` says, and the rest at once. `is_mapped` is true only
    /// if the object could not be unmapped, and `release` is then [`Release::Later`].
    fn unbind(&mut self, release: Release<'_>, binding: BindingId, is_mapped: bool) -> Result<()>;

    /// Maps all the objects of the batch. After an error, none of them is mapped.
    fn map(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()>;

    /// Unmaps the objects. After a [retryable](crate::Error::is_retryable) error they are still mapped and keep their
    /// contents. After any other error they are unmapped.
    fn unmap(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()>;
}
