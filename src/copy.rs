//! Describes the source or the destination of a copy, in a form that both backends take.

use crate::bounds::CheckedRegion;
use crate::types::object::{Storage, Subresource};

/// The kind of memory at one end of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Host,
    /// The backend's linear memory.
    Linear,
    /// One subresource of one of the backend's images.
    Image,
}

/// The source or the destination of a copy. The pitches and the first number of `origin` count bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CopyEnd {
    pub space: Space,
    /// An address, or an image subresource's handle.
    pub base: u64,
    pub origin: [usize; 3],
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl CopyEnd {
    /// The start of tightly packed memory of this extent.
    pub fn packed(space: Space, base: u64, [row, rows, _]: [usize; 3]) -> Self {
        Self { space, base, origin: [0; 3], row_pitch: row, slice_pitch: row * rows }
    }

    /// The start of one of a resource's subresources.
    pub fn subresource(storage: &Storage, subresource: &Subresource, handle: u64) -> Self {
        let space = if matches!(storage, Storage::Buffer { .. }) { Space::Linear } else { Space::Image };
        Self::packed(space, handle, subresource.extent)
    }

    /// The start of a region of `T`s in the memory at `base`.
    pub fn region<T>(space: Space, base: u64, region: &CheckedRegion) -> Self {
        let [start, row_pitch, slice_pitch] =
            [region.start, region.row_pitch, region.slice_pitch].map(|elements| elements * size_of::<T>());
        Self { space, base, origin: [start, 0, 0], row_pitch, slice_pitch }
    }

    /// Moves the origin by this many rows and slices.
    pub fn advanced(self, rows: usize, slices: usize) -> Self {
        let [x, y, z] = self.origin;
        Self { origin: [x, y + rows, z + slices], ..self }
    }

    /// The address of the origin. It has a meaning only if `base` is an address, not a CUDA array.
    pub fn address(&self) -> u64 {
        let [x, y, z] = self.origin;
        self.base + (x + y * self.row_pitch + z * self.slice_pitch) as u64
    }
}
