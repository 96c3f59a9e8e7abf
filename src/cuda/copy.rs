//! Copies and fills on a stream.

use super::graph::Step;
use super::sys::{self, Copy3d, CopySide, Handle};
use super::{Stream, is_recording};
use crate::copy::{CopyEnd, Space};
use crate::error::Result;

/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH` on every GPU so far.
const MAX_PITCH: usize = i32::MAX as usize;

fn is_packed(end: &CopyEnd, [row, rows, slices]: [usize; 3]) -> bool {
    end.space != Space::Image && (rows == 1 || end.row_pitch == row) && (slices == 1 || end.slice_pitch == row * rows)
}

/// Whether the driver can step through `end`: it takes a slice pitch as a number of rows.
fn is_expressible(end: &CopyEnd) -> bool {
    end.space == Space::Image || (end.row_pitch <= MAX_PITCH && end.slice_pitch.is_multiple_of(end.row_pitch))
}

fn side(end: &CopyEnd) -> CopySide {
    let pitched = CopySide { pitch: end.row_pitch, height: end.slice_pitch / end.row_pitch, ..CopySide::default() };
    match end.space {
        Space::Host => CopySide { memory_type: sys::MEMORYTYPE_HOST, host: end.address() as usize, ..pitched },
        Space::Linear => CopySide { memory_type: sys::MEMORYTYPE_DEVICE, device: end.address(), ..pitched },
        Space::Image => CopySide {
            memory_type: sys::MEMORYTYPE_ARRAY,
            array: end.base as Handle,
            origin: end.origin,
            ..CopySide::default()
        },
    }
}

/// # Safety
/// As for [`Queue::copy`](crate::queue::Queue::copy), with `stream` live in the current context.
pub(super) unsafe fn copy(stream: Handle, to: CopyEnd, from: CopyEnd, extent: [usize; 3]) -> Result<()> {
    let [row, rows, slices] = extent;
    if extent.contains(&0) {
        return Ok(());
    }
    if is_packed(&to, extent) && is_packed(&from, extent) {
        let (target, source, bytes) = (to.address(), from.address(), row * rows * slices);
        // SAFETY: the caller vouches for both ranges.
        return unsafe {
            match (to.space, from.space) {
                (Space::Host, _) => sys::cuMemcpyDtoHAsync_v2(target as usize, source, bytes, stream),
                (_, Space::Host) => sys::cuMemcpyHtoDAsync_v2(target, source as usize, bytes, stream),
                _ => sys::cuMemcpyDtoDAsync_v2(target, source, bytes, stream),
            }
        };
    }
    if (rows, slices) == (1, 1) || (is_expressible(&to) && is_expressible(&from)) {
        // SAFETY: the descriptor names what the caller vouches for.
        return unsafe { sys::cuMemcpy3DAsync_v2(&Copy3d { from: side(&from), to: side(&to), extent }, stream) };
    }

    // Go slice by slice, or else row by row, with the pitch that is no longer stepped over made harmless.
    let (count, step, part) = if slices > 1 { (slices, (0, 1), [row, rows, 1]) } else { (rows, (1, 0), [row, 1, 1]) };
    (0..count).try_for_each(|index| {
        let [to, from] = [to, from].map(|end| {
            let end = end.advanced(step.0 * index, step.1 * index);
            let row_pitch = if part[1] == 1 { row } else { end.row_pitch };
            match end.space {
                Space::Image => end,
                space => CopyEnd::packed(space, end.address(), [row_pitch, part[1], 1]),
            }
        });
        // SAFETY: this is a part of what the caller vouches for.
        unsafe { copy(stream, to, from, part) }
    })
}

/// # Safety
/// As for [`Queue::fill`](crate::queue::Queue::fill), with `stream` live in the current context.
pub(super) unsafe fn fill(stream: Handle, address: u64, element: &[u8], count: usize) -> Result<()> {
    let bytes = element.len() * count;
    if bytes == 0 {
        return Ok(());
    }
    let unit = if address.is_multiple_of(4) && element.len().is_multiple_of(4) { 4 } else { 1 };
    // SAFETY: every call below stays within the `bytes` at `address`, and words are aligned.
    let set = |offset: usize, value: &[u8], count: usize| unsafe {
        match *value {
            [a, b, c, d] => {
                sys::cuMemsetD32Async(address + offset as u64, u32::from_ne_bytes([a, b, c, d]), count, stream)
            }
            _ => sys::cuMemsetD8Async(address + offset as u64, value[0], count, stream),
        }
    };
    if element.chunks(unit).all(|part| part == &element[..unit]) {
        return set(0, &element[..unit], bytes / unit);
    }

    // Write the first element by value, so that no host memory has to outlive the call, and then keep doubling it.
    element.chunks(unit).enumerate().try_for_each(|(index, part)| set(index * unit, part, 1))?;
    let mut done = element.len();
    while done < bytes {
        let more = done.min(bytes - done);
        // SAFETY: both ranges are within the `bytes` at `address`, and do not overlap.
        unsafe { sys::cuMemcpyDtoDAsync_v2(address + done as u64, address, more, stream) }?;
        done += more;
    }
    Ok(())
}

impl Stream {
    /// # Safety
    /// As for [`Queue::copy`](crate::queue::Queue::copy).
    pub(crate) unsafe fn copy(&self, to: CopyEnd, from: CopyEnd, extent: [usize; 3]) -> Result<()> {
        if is_recording() && !extent.contains(&0) {
            return self.push(Step::Copy { to, from, extent });
        }
        // SAFETY: the stream is live, and the caller vouches for the rest.
        unsafe { copy(self.bound()?, to, from, extent) }
    }

    /// # Safety
    /// As for [`Queue::fill`](crate::queue::Queue::fill).
    pub(crate) unsafe fn fill(&self, address: u64, element: &[u8], count: usize) -> Result<()> {
        if is_recording() && count > 0 {
            return self.push(Step::Fill { address, element: element.into(), count });
        }
        // SAFETY: as above.
        unsafe { fill(self.bound()?, address, element, count) }
    }
}
