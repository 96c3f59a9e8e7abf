//! The numbers that the host computes for each launch, so that a check on the GPU can be a single comparison.

use std::sync::Arc;

use crate::fault::Geometry;

/// The most 64-bit words in the parameter that a guarded kernel gains.
pub const MAX_WORDS: usize = 256;

/// The words that come before the bounds: the address of the failure record, and the kernel's token.
pub(super) const LEADING_WORDS: usize = 2;

/// What a guard needs to know of one argument.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// The size of the memory, which is 0 for a null pointer or an image.
    pub bytes: u64,
    /// Whether the kernel may write the memory or the image.
    pub is_writable: bool,
    /// The image, if the argument is a surface or a texture.
    pub image: Option<ImageExtent>,
}

/// What a guard needs to know of a surface or a texture.
#[derive(Clone, Copy, Debug)]
pub struct ImageExtent {
    /// [`Geometry::Line`] stands for linear memory that can be read only with `tex1Dfetch`.
    pub geometry: Geometry,
    /// Whether it is a texture rather than a surface.
    pub is_texture: bool,
    /// The bytes in a row, the height, and the depth or the number of layers.
    pub size: [u32; 3],
}

/// Bits that each say that an image allows one kind of instruction.
pub(super) mod uses {
    use super::Geometry;

    pub const WRITE: u32 = 1 << 8;
    pub const FETCH: u32 = 1 << 9;

    pub fn query(is_texture: bool) -> u32 {
        1 << (10 + u32::from(is_texture))
    }

    pub fn access(geometry: Geometry, is_texture: bool) -> u32 {
        1 << (geometry as u32 + 4 * u32::from(is_texture))
    }

    /// All the bits of an image that is read-only.
    pub fn reads(geometry: Geometry, is_texture: bool) -> u32 {
        let accesses = match geometry {
            Geometry::Line => FETCH,
            // A 1-D lookup reads the first row.
            Geometry::Flat => access(geometry, is_texture) | access(Geometry::Line, is_texture),
            _ => access(geometry, is_texture),
        };
        accesses | query(is_texture)
    }
}

/// The positions at which a run of accesses fits in some memory: 0, `stride`, twice `stride`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fit {
    pub stride: u64,
    /// The bytes that the accesses need when they are at position 0.
    pub end: u64,
    /// The count is clamped to this.
    pub max: u64,
}

impl Fit {
    /// Counts the offsets at which this many bytes fit. For one byte, that is the size of the memory.
    pub fn bytes(end: u64) -> Self {
        Self { stride: 1, end, max: u64::MAX }
    }

    /// The number of positions that fit in this many bytes.
    #[inline]
    pub fn count(self, bytes: u64) -> u64 {
        bytes.checked_sub(self.end).map_or(0, |spare| (spare / self.stride + 1).min(self.max))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Quantity {
    /// How many positions fit in the memory. It is 0 for a write to a read-only view.
    Positions { fit: Fit, writes: bool },
    /// The image's [`uses`].
    Uses,
    /// The image's size along this axis.
    Side(usize),
}

/// One number about one argument, or about dynamic shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Bound {
    /// The argument's index and the byte offset of the pointer or handle in it, or `None` for dynamic shared memory.
    pub pointer: Option<(u32, u32)>,
    pub quantity: Quantity,
}

/// The numbers that one guarded kernel needs from each launch. A clone is cheap.
#[derive(Clone, Debug)]
pub struct Bounds(pub(super) Arc<[Bound]>);

impl Bounds {
    /// Passes `push` each word of the parameter that follows the kernel's own. There are at most [`MAX_WORDS`].
    ///
    /// `record` is the device address of a [`Record`](super::Record). `token` is a [`token`](super::token), and comes
    /// back as [`Failure::token`](super::Failure::token). `shared_bytes` is the size of dynamic shared memory. `extent`
    /// takes an argument's index and the byte offset of a pointer or handle in it, and describes what that refers to.
    #[inline(always)]
    pub fn words(
        &self,
        record: u64,
        token: u64,
        shared_bytes: u32,
        extent: impl Fn(usize, usize) -> Extent,
        mut push: impl FnMut(u64),
    ) {
        push(record);
        push(token);
        for bound in &*self.0 {
            push(bound.value(&match bound.pointer {
                Some((parameter, offset)) => extent(parameter as usize, offset as usize),
                None => Extent { bytes: shared_bytes.into(), is_writable: true, image: None },
            }));
        }
    }
}

impl Bound {
    #[inline(always)]
    fn value(&self, extent: &Extent) -> u64 {
        match (self.quantity, extent.image) {
            (Quantity::Positions { writes: true, .. }, _) if !extent.is_writable => 0,
            (Quantity::Positions { fit, .. }, _) => fit.count(extent.bytes),
            (_, None) => 0,
            (Quantity::Side(axis), Some(image)) => image.size[axis].into(),
            (Quantity::Uses, Some(ImageExtent { geometry, is_texture, .. })) => {
                (uses::reads(geometry, is_texture) | if extent.is_writable { uses::WRITE } else { 0 }).into()
            }
        }
    }
}
