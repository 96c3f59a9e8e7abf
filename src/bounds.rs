//! Checked size arithmetic, and the bounds checks that the other modules share.

use std::{fmt::Display, ops::Range};

use crate::error::{Error, Result};
use crate::types::object::Storage;
use crate::types::region::Region;

/// The size in bytes of `len` elements. It fails if that is more than a Rust allocation can have.
pub(crate) fn bytes_of<T>(len: usize) -> Result<usize> {
    len.checked_mul(size_of::<T>())
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| Error::overflow(format_args!("{len} elements of {} bytes", size_of::<T>())))
}

pub(crate) fn check_len(resource: &dyn Display, expected: usize, found: usize) -> Result<()> {
    same_extent(resource, [expected, 1, 1], [found, 1, 1])
}

pub(crate) fn check_range(resource: &dyn Display, what: &'static str, range: Range<usize>, len: usize) -> Result<()> {
    let Range { start, end } = range;
    if start <= end && end <= len {
        Ok(())
    } else {
        Err(Error::OutOfBounds { resource: resource.to_string(), what, start, end, len })
    }
}

/// Returns the number of `T`s in the `bytes` at `address`, and fails unless they are whole and aligned. `offset` is
/// their position in the resource, for the message.
pub(crate) fn whole_elements<T>(resource: &dyn Display, address: u64, offset: usize, bytes: usize) -> Result<usize> {
    let size = size_of::<T>();
    let align = align_of::<T>();
    if bytes.is_multiple_of(size) && address.is_multiple_of(align as u64) {
        Ok(bytes / size)
    } else {
        let problem = format!(
            "{bytes} bytes of {resource} at offset {offset} are not whole, aligned elements of size {size} and \
             alignment {align}"
        );
        Err(Error::InvalidLayout { problem, remedy: "choose another range or type" })
    }
}

impl Storage {
    /// Refuses an object of 4 GiB or more. CUDA takes an object's size modulo 2^32, and the GPU may misbehave
    /// afterwards.
    pub fn check_size(&self, samples: u32) -> Result<()> {
        let asked = self.bytes().saturating_mul(samples.max(1) as usize);
        let limit = u32::MAX as usize;
        if asked > limit { Err(Error::TooLarge { what: "a GL object's size in bytes", asked, limit }) } else { Ok(()) }
    }
}

impl Region {
    /// The number of elements that memory must have to contain the region.
    ///
    /// # Errors
    /// [`Error::InvalidLayout`] if a pitch is too small or a size overflows.
    pub fn required_len(self) -> Result<usize> {
        Ok(self.measure()?.1)
    }

    /// Checks the region against memory of `len` elements.
    pub(crate) fn within(self, len: usize) -> Result<CheckedRegion> {
        let (region, end) = self.measure()?;
        check_range(&format_args!("the memory of {self:?}"), "elements", region.start..end, len)?;
        Ok(region)
    }

    /// Resolves the pitches, and also returns the index after the region's last element.
    fn measure(self) -> Result<(CheckedRegion, usize)> {
        let overflow = || Error::overflow(format_args!("{self:?}"));
        let pitch = |which, pitch, min| match pitch {
            0 => Ok(min),
            _ if pitch < min => Err(Error::InvalidLayout {
                problem: format!("a {which} pitch of {pitch} is too small: it must be at least {min} elements"),
                remedy: "pass a larger pitch, or 0 for tightly packed memory",
            }),
            _ => Ok(pitch),
        };
        let [width, height, depth] = self.extent;
        let row_pitch = pitch("row", self.row_pitch, width)?;
        let slice_pitch = pitch("slice", self.slice_pitch, height.checked_mul(row_pitch).ok_or_else(overflow)?)?;
        if self.extent.contains(&0) {
            return Ok((CheckedRegion { start: 0, extent: self.extent, row_pitch: 0, slice_pitch: 0 }, 0));
        }

        let index =
            |[x, y, z]: [usize; 3]| x.checked_add(y.checked_mul(row_pitch)?)?.checked_add(z.checked_mul(slice_pitch)?);
        let start = index(self.origin).ok_or_else(overflow)?;
        let end = index([width, height - 1, depth - 1]).and_then(|len| len.checked_add(start)).ok_or_else(overflow)?;

        // The pitch of an axis with one row or slice is never used, so it may be any size. It is replaced by one that
        // cannot overflow when converted to bytes.
        let row_pitch = match (height, depth) {
            (1, 1) => width,
            (1, _) => slice_pitch,
            _ => row_pitch,
        };
        let slice_pitch = if depth == 1 { row_pitch * height } else { slice_pitch };
        Ok((CheckedRegion { start, extent: self.extent, row_pitch, slice_pitch }, end))
    }
}

/// A region that is known to lie inside its memory, with explicit pitches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CheckedRegion {
    pub start: usize,
    pub extent: [usize; 3],
    pub row_pitch: usize,
    pub slice_pitch: usize,
}

impl CheckedRegion {
    /// The indices of row `y` of slice `z`.
    pub fn row(&self, y: usize, z: usize) -> Range<usize> {
        let start = self.start + y * self.row_pitch + z * self.slice_pitch;
        start..start + self.extent[0]
    }
}

/// The `(y, z)` of every row of an extent, in memory order.
pub(crate) fn rows(extent: [usize; 3]) -> impl Iterator<Item = (usize, usize)> {
    let [_, height, depth] = if extent.contains(&0) { [0; 3] } else { extent };
    (0..depth).flat_map(move |z| (0..height).map(move |y| (y, z)))
}

/// Checks the length of an argument whose role fixes it. `remedy` tells the user about that rule.
pub(crate) fn require_len(resource: &dyn Display, len: usize, needed: usize, remedy: &'static str) -> Result<()> {
    require_extent(resource, [len, 1, 1], [needed, 1, 1], remedy)
}

/// Checks that the two sides of a copy or a comparison have the same extent.
pub(crate) fn same_extent(resource: &dyn Display, expected: [usize; 3], found: [usize; 3]) -> Result<()> {
    require_extent(resource, expected, found, "make the two sizes equal")
}

fn require_extent(resource: &dyn Display, expected: [usize; 3], found: [usize; 3], remedy: &'static str) -> Result<()> {
    if expected == found {
        Ok(())
    } else {
        Err(Error::SizeMismatch { resource: resource.to_string(), expected, found, remedy })
    }
}

/// Whether a strided array can be read from memory of this shape without shearing.
///
/// The array starts at index `start`, and has a count and a stride for each axis. It is sheared if an axis runs past
/// the end of a row or a slice into the next, unless that axis covers whole rows or slices.
pub(crate) fn follows_shape([width, height, depth]: [usize; 3], start: i64, axes: &[(usize, i64)]) -> bool {
    let moving_axes = || axes.iter().filter(|&&(count, stride)| count > 1 && stride != 0);
    if [width, height, depth].contains(&0) || height * depth == 1 || moving_axes().count() < 2 {
        return true;
    }
    // The lengths of an element, a row, a slice and the whole memory.
    let units = [1, width, width * height, width * height * depth].map(|unit| unit as i128);
    // For rows and then for slices, check that all the offsets which the axes reach lie within one of them.
    units[1..3].iter().all(|&unit| {
        let mut first = i128::from(start);
        let mut backward = 0;
        let mut forward = 0;
        for &(count, stride) in moving_axes() {
            let count = count as i128;
            let stride = i128::from(stride);
            let covers_whole_units = units.contains(&stride.abs()) && units.contains(&(stride.abs() * count));
            if covers_whole_units {
                // An axis that runs backwards starts at the end of a unit, so it is measured from its other end.
                first += stride.min(0) * (count - 1);
                forward += stride.abs() * (count - 1) % unit;
            } else {
                let reach = stride % unit * (count - 1);
                backward += reach.min(0);
                forward += reach.max(0);
            }
        }
        let first = first.rem_euclid(unit);
        first + backward >= 0 && first + forward < unit
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::format::Format;
    use crate::types::object::{Image, Kind};

    fn message(region: Region, len: usize) -> String {
        region.within(len).unwrap_err().to_string()
    }

    #[test]
    fn a_shape_allows_crops_turns_and_merges_but_no_shear() {
        for (shape, start, axes, expected) in [
            ([64, 48, 1], 0, &[(64, 1), (48, 64)][..], true),
            ([64, 48, 1], 0, &[(48, 64), (64, 1)], true),
            ([64, 48, 1], 63, &[(64, -1), (48, 64)], true),
            ([64, 48, 1], 64 * 47 + 5, &[(20, 2), (40, -64)], true),
            ([64, 48, 1], 0, &[(64 * 48, 1), (1, 0)], true),
            ([192, 48, 1], 0, &[(64, 3), (48, 192), (3, 1)], true),
            ([3, 64, 48], 2, &[(64, 3), (48, 192), (3, -1)], true),
            ([3, 64, 48], 0, &[(192, 1), (48, 192)], true),
            ([64, 48, 5], 0, &[(64, 1), (240, 64)], true),
            ([64, 48, 5], 7, &[(48, 64), (5, 3072)], true),
            ([3072, 1, 1], 0, &[(48, 1), (64, 48)], true),
            ([64, 48, 1], 0, &[(48, 1), (64, 48)], false),
            ([64, 32, 1], 0, &[(32, 1), (64, 32)], false),
            ([64, 32, 1], 0, &[(128, 1), (16, 128)], false),
            ([64, 48, 1], 5, &[(64, 1), (40, 64)], false),
            ([3, 64, 48], 0, &[(48, 3), (64, 144), (3, 1)], false),
        ] {
            assert_eq!(follows_shape(shape, start, axes), expected, "{axes:?} from {start} of {shape:?}");
        }
    }

    #[test]
    fn zero_pitches_are_derived_from_the_extent() {
        assert_eq!(Region::new([0; 3], [3, 4, 5]).required_len().unwrap(), 60);
        assert_eq!(Region::new([0, 0, 1], [3, 4, 1]).with_pitches(10, 0).within(100).unwrap().start, 40);
    }

    #[test]
    fn errors_carry_the_numbers() {
        let region = Region::new([0; 3], [3, 4, 5]);
        assert!(message(region.with_pitches(2, 0), 99).starts_with("a row pitch of 2 is too small"));
        assert!(message(region.with_pitches(5, 19), 99).contains("at least 20 elements"));
        assert!(message(region, 59).contains("elements 0..60 are outside the memory of Region"));
    }

    #[test]
    fn overflow_is_an_error_wherever_it_arises() {
        let max = usize::MAX;
        for region in [
            Region::new([max, 0, 0], [1; 3]),
            Region::new([0, max, 0], [2, 1, 1]),
            Region::new([0, 0, max], [2, 1, 1]),
            Region::new([0; 3], [max, 2, 1]),
            Region::new([0; 3], [1, 1, 3]).with_pitches(0, max),
        ] {
            assert!(matches!(region.required_len(), Err(Error::InvalidLayout { .. })), "{region:?}");
        }
    }

    #[test]
    fn an_empty_region_has_no_rows_however_tall() {
        let region = Region::new([9; 3], [0, usize::MAX, usize::MAX]);
        assert_eq!(rows(region.within(0).unwrap().extent).count(), 0);
    }

    #[test]
    fn sizes_stop_at_what_rust_can_allocate() {
        assert_eq!(bytes_of::<u32>(3).unwrap(), 12);
        assert!(bytes_of::<u32>(usize::MAX / 4).is_err());
        assert!(bytes_of::<u32>(usize::MAX).is_err());
    }

    /// This uses descriptions only, because a real object of this size can leave a GPU misbehaving.
    #[test]
    fn objects_stop_short_of_4_gib() {
        let fits = |storage: Storage, samples| match storage.check_size(samples) {
            Err(Error::TooLarge { asked, .. }) => asked < 1 << 32,
            other => other.is_ok(),
        };
        assert!(fits(Storage::Buffer { bytes: (1 << 32) - 1 }, 0));
        assert!(!fits(Storage::Buffer { bytes: 1 << 32 }, 0) && !fits(Storage::Buffer { bytes: (1 << 32) + 4096 }, 0));

        let image =
            |size, levels| Storage::Image(Image { kind: Kind::Texture2dArray, format: Format::Rgba8, size, levels });
        assert!(fits(image([16384, 16000, 4], 1), 0) && fits(image([16384, 16384, 1], 1), 2));
        assert!(!fits(image([16384, 16384, 4], 1), 0), "exactly 4 GiB");
        assert!(!fits(image([16384, 16000, 4], 2), 0), "with its second level");
        assert!(!fits(image([16384, 16384, 1], 1), 4), "with its samples");
    }
}
