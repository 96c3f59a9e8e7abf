//! [`Region`], which describes a box inside pitched memory.

/// A box inside memory that is laid out in rows and slices, as in OpenCL's `clEnqueueCopyBufferRect`. All its numbers
/// count elements, not bytes.
///
/// Element `[x, y, z]` of the box is at index
/// `(origin[0] + x) + (origin[1] + y) * row_pitch + (origin[2] + z) * slice_pitch`.
/// A region is checked where it is used. One with a zero in its extent is empty and touches nothing.
///
/// ```
/// use cugl::Region;
///
/// // The 2 x 2 block at (1, 1) of a picture that is 4 wide.
/// let block = Region::new([1, 1, 0], [2, 2, 1]).with_pitches(4, 0);
/// assert_eq!(block.required_len()?, 11);
/// # Ok::<(), cugl::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    /// The first element's column, row and slice.
    pub origin: [usize; 3],
    /// Width, height and depth.
    pub extent: [usize; 3],
    /// The distance between rows. 0 means the width.
    pub row_pitch: usize,
    /// The distance between slices. 0 means the height times the row pitch.
    pub slice_pitch: usize,
}

impl Region {
    /// A region with both pitches 0.
    pub const fn new(origin: [usize; 3], extent: [usize; 3]) -> Self {
        Self { origin, extent, row_pitch: 0, slice_pitch: 0 }
    }

    /// Returns the same box with these pitches.
    #[must_use]
    pub const fn with_pitches(self, row_pitch: usize, slice_pitch: usize) -> Self {
        Self { row_pitch, slice_pitch, ..self }
    }

    /// Returns a region with the same extent and pitches, whose origin is `[0, 0, 0]`.
    #[must_use]
    pub const fn at_origin(self) -> Self {
        Self { origin: [0; 3], ..self }
    }
}
