//! Texture lookups, and surface loads and stores. Textures and surfaces are together called images.

pub(crate) use cugl_ptx::fault::Geometry;

/// A use of an image. The statement's sources are the image's handle, three coordinates, and then the mip level, the
/// gradients or the values to store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ImageAccess {
    Sample(TextureLookup),
    Surface(SurfaceAccess),
}

/// A `tex` or a `tld4`. It has four results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TextureLookup {
    pub geometry: Geometry,
    pub level: MipLevel,
    /// For `tld4`, the channel to take from each of the four surrounding texels, instead of blending them.
    pub gathered: Option<usize>,
    /// Whether the coordinates are integers.
    pub is_fetch: bool,
    /// Whether the results are `.f16`.
    pub is_half: bool,
}

/// How a lookup chooses its mip level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MipLevel {
    Base,
    /// The level follows the coordinates.
    Explicit,
    /// Two gradients of three components each follow the coordinates.
    Gradients,
}

/// A `suld` or a `sust`. Its x coordinate counts bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SurfaceAccess {
    pub geometry: Geometry,
    pub boundary: BoundaryMode,
    /// The size of one element.
    pub bytes: usize,
    /// The number of elements.
    pub count: usize,
    pub writes: bool,
}

/// What an out-of-bounds surface access does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BoundaryMode {
    Trap,
    Clamp,
    /// A load returns zeros, and a store is dropped.
    Zero,
}
