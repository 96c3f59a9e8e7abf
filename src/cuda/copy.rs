//! Copies and fills on a stream.

use super::sys::{self, Copy3d, CopySide, Handle};
use super::{Stream, is_recording};
use crate::copy::{CopyEnd, Space};
use crate::error::Result;
use crate::steps::Step;

/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH` on every GPU so far.
const MAX_PITCH: usize = i32::MAX as usize;

/// Takes the driver's three kinds of copy: a stream, or a graph. Each is safe if its memory is valid when it runs.
pub(super) trait Copies {
    unsafe fn linear(&mut self, to: CopyEnd, from: CopyEnd, bytes: usize) -> Result<()>;
    unsafe fn boxed(&mut self, copy: &Copy3d) -> Result<()>;
    /// An element has 1 or 4 bytes, and is aligned.
    unsafe fn set(&mut self, address: u64, value: u32, element_bytes: u32, count: usize) -> Result<()>;
}

/// A stream that is live in the current context.
impl Copies for Handle {
    unsafe fn linear(&mut self, to: CopyEnd, from: CopyEnd, bytes: usize) -> Result<()> {
        let (target, source) = (to.address(), from.address());
        // SAFETY: the caller vouches for both ranges.
        unsafe {
            match (to.space, from.space) {
                (Space::Host, _) => sys::cuMemcpyDtoHAsync_v2(target as usize, source, bytes, *self),
                (_, Space::Host) => sys::cuMemcpyHtoDAsync_v2(target, source as usize, bytes, *self),
                _ => sys::cuMemcpyDtoDAsync_v2(target, source, bytes, *self),
            }
        }
    }

    unsafe fn boxed(&mut self, copy: &Copy3d) -> Result<()> {
        // SAFETY: the caller vouches for the memory.
        unsafe { sys::cuMemcpy3DAsync_v2(copy, *self) }
    }

    unsafe fn set(&mut self, address: u64, value: u32, element_bytes: u32, count: usize) -> Result<()> {
        // SAFETY: as above.
        unsafe {
            match element_bytes {
                4 => sys::cuMemsetD32Async(address, value, count, *self),
                _ => sys::cuMemsetD8Async(address, value as u8, count, *self),
            }
        }
    }
}

fn is_packed(end: &CopyEnd, [row, rows, slices]: [usize; 3]) -> bool {
    end.space != Space::Image && (rows == 1 || end.row_pitch == row) && (slices == 1 || end.slice_pitch == row * rows)
}

/// Whether the driver can step through `end`: it takes a slice pitch as a number of rows.
fn is_expressible(end: &CopyEnd) -> bool {
    end.space == Space::Image || (end.row_pitch <= MAX_PITCH && end.slice_pitch.is_multiple_of(end.row_pitch))
}

pub(super) fn side(end: &CopyEnd) -> CopySide {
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
/// As for [`Queue::copy`](crate::queue::Queue::copy).
pub(super) unsafe fn copy(stream: &mut impl Copies, to: CopyEnd, from: CopyEnd, extent: [usize; 3]) -> Result<()> {
    let [row, rows, slices] = extent;
    if extent.contains(&0) {
        return Ok(());
    }
    if is_packed(&to, extent) && is_packed(&from, extent) {
        // SAFETY: the caller vouches for both ranges.
        return unsafe { stream.linear(to, from, row * rows * slices) };
    }
    if (rows, slices) == (1, 1) || (is_expressible(&to) && is_expressible(&from)) {
        // SAFETY: the descriptor names what the caller vouches for.
        return unsafe { stream.boxed(&Copy3d { from: side(&from), to: side(&to), extent }) };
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
/// As for [`Queue::fill`](crate::queue::Queue::fill).
pub(super) unsafe fn fill(stream: &mut impl Copies, address: u64, element: &[u8], count: usize) -> Result<()> {
    let bytes = element.len() * count;
    if bytes == 0 {
        return Ok(());
    }
    let unit = if address.is_multiple_of(4) && element.len().is_multiple_of(4) { 4 } else { 1 };
    // SAFETY: every call below stays within the `bytes` at `address`, and words are aligned.
    let mut set = |offset: usize, value: &[u8], count: usize| unsafe {
        match *value {
            [a, b, c, d] => stream.set(address + offset as u64, u32::from_ne_bytes([a, b, c, d]), 4, count),
            _ => stream.set(address + offset as u64, value[0].into(), 1, count),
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
        let [to, from] = [done as u64, 0].map(|offset| CopyEnd::packed(Space::Linear, address + offset, [more, 1, 1]));
        // SAFETY: both ranges are within the `bytes` at `address`, and do not overlap.
        unsafe { stream.linear(to, from, more) }?;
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
        unsafe { copy(&mut self.bound()?, to, from, extent) }
    }

    /// # Safety
    /// As for [`Queue::fill`](crate::queue::Queue::fill).
    pub(crate) unsafe fn fill(&self, address: u64, element: &[u8], count: usize) -> Result<()> {
        if is_recording() && count > 0 {
            return self.push(Step::Fill { address, element: element.into(), count });
        }
        // SAFETY: as above.
        unsafe { fill(&mut self.bound()?, address, element, count) }
    }
}
