//! What a transport must do: take GL objects over, and give them back.

use std::ops::Range;

use crate::error::Result;
use crate::gl::{CurrentContext, Release};
use crate::types::access::MapFlags;
use crate::types::object::{Object, Part};

/// What one hand-over of one resource has to do.
#[derive(Clone, Copy)]
pub(crate) struct MapPlan<'a> {
    pub binding: BindingId,
    pub flags: MapFlags,
    /// What a backend that keeps a copy must fetch when mapping, or send back when unmapping.
    pub parts: &'a [Part],
}

/// The resources of one hand-over. It is kept so that a frame allocates nothing.
#[derive(Default)]
pub(crate) struct MapBatch {
    members: Vec<(BindingId, MapFlags, Range<usize>)>,
    parts: Vec<Part>,
}

impl MapBatch {
    pub fn clear(&mut self) {
        self.members.clear();
        self.parts.clear();
    }

    /// `list` adds the member's parts.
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

    /// Those that have something to copy.
    pub fn copies(&self) -> impl Iterator<Item = MapPlan<'_>> + Clone {
        self.plans().filter(|plan| !plan.parts.is_empty())
    }
}

/// What binding must preserve of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Preserve {
    /// Nothing: it is new.
    Nothing,
    /// Its contents.
    Contents,
    /// Its very storage, because somebody else owns it.
    Storage,
}

/// Names what an [`Interop`] holds for one GL object, from `bind` to `unbind`.
pub(crate) type BindingId = usize;

/// One way of lending GL objects to a queue: to the CPU, or to CUDA by either transport. A backend has one for life.
pub(crate) trait Interop {
    /// Whether views are of a copy, so that a hand-over's parts matter.
    fn keeps_copies(&self) -> bool {
        true
    }

    /// Prepares an object, which is not empty, for mapping.
    fn bind(&mut self, gl: CurrentContext<'_>, object: &Object, preserve: Preserve) -> Result<BindingId>;

    /// One handle for each subresource. They are valid while the object is mapped.
    fn handles(&self, binding: BindingId) -> &[u64];

    /// Undoes `bind`, whatever it returns. What needs the GL context is freed when `release` says, and the rest at
    /// once. An object `is_mapped` only if it could not be unmapped, and then `release` is for later.
    fn unbind(&mut self, release: Release<'_>, binding: BindingId, is_mapped: bool) -> Result<()>;

    /// Takes the objects over from OpenGL: all of them or, after an error, none.
    fn map(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()>;

    /// Gives them back. After an error that [is retryable](crate::Error::is_retryable) they are still mapped, with their
    /// contents, and after any other they are not.
    fn unmap(&mut self, gl: CurrentContext<'_>, batch: &MapBatch) -> Result<()>;
}
