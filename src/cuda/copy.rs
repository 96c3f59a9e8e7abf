//! Turns cugl's copies and fills into the driver's memcpy and memset operations, on a stream or in a graph.

use super::sys::{self, Copy3d, CopySide, Handle};
use super::{Stream, is_recording};
use crate::copy::{CopyEnd, Space};
use crate::error::Result;
use crate::steps::Step;

/// `CU_DEVICE_ATTRIBUTE_MAX_PITCH` on every GPU so far.
const MAX_PITCH: usize = i32::MAX as usize;

/// A stream or a graph, to which the driver's memcpy and memset operations can be added.
///
/// Each method is safe to call if the memory that it names is valid when the operation runs.
pub(super) trait CopySink {
    unsafe fn copy_linear(&mut self, to: CopyEnd, from: CopyEnd, bytes: usize) -> Result<()>;
    unsafe fn copy_3d(&mut self, copy: &Copy3d) -> Result<()>;
    /// `element_bytes` is 1 or 4, and `address` is a multiple of it.
    unsafe fn memset(&mut self, address: u64, value: u32, element_bytes: u32, count: usize) -> Result<()>;
}

/// The handle must be that of a live stream in the current context.
impl CopySink for Handle {
    unsafe fn copy_linear(&mut self, to: CopyEnd, from: CopyEnd, bytes: usize) -> Result<()> {
        let target = to.address();
        let source = from.address();
        // SAFETY: the caller guarantees that both ranges are valid.
        unsafe {
            match (to.space, from.space) {
                (Space::Host, _) => sys::cuMemcpyDtoHAsync_v2(target as usize, source, bytes, *self),
                (_, Space::Host) => sys::cuMemcpyHtoDAsync_v2(target, source as usize, bytes, *self),
                _ => sys::cuMemcpyDtoDAsync_v2(target, source, bytes, *self),
            }
        }
    }

    unsafe fn copy_3d(&mut self, copy: &Copy3d) -> Result<()> {
        // SAFETY: the caller guarantees that the memory is valid.
        unsafe { sys::cuMemcpy3DAsync_v2(copy, *self) }
    }

    unsafe fn memset(&mut self, address: u64, value: u32, element_bytes: u32, count: usize) -> Result<()> {
        // SAFETY: the caller guarantees that the memory is valid and aligned.
        unsafe {
            match element_bytes {
                4 => sys::cuMemsetD32Async(address, value, count, *self),
                _ => sys::cuMemsetD8Async(address, value as u8, count, *self),
            }
        }
    }
}

/// Whether the extent is one contiguous range of linear memory at `end`.
fn is_packed(end: &CopyEnd, [row, rows, slices]: [usize; 3]) -> bool {
    end.space != Space::Image && (rows == 1 || end.row_pitch == row) && (slices == 1 || end.slice_pitch == row * rows)
}

/// Whether a `CUDA_MEMCPY3D` can describe the pitches of `end`. It gives the slice pitch as a number of rows.
fn fits_copy_3d(end: &CopyEnd) -> bool {
    end.space == Space::Image || (end.row_pitch <= MAX_PITCH && end.slice_pitch.is_multiple_of(end.row_pitch))
}

pub(super) fn copy_side(end: &CopyEnd) -> CopySide {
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

/// Adds a copy to `sink`, as one operation wherever the driver can describe it.
///
/// # Safety
/// As for [`Queue::copy`](crate::queue::Queue::copy).
pub(super) unsafe fn copy(sink: &mut impl CopySink, to: CopyEnd, from: CopyEnd, extent: [usize; 3]) -> Result<()> {
    let [row, rows, slices] = extent;
    if extent.contains(&0) {
        return Ok(());
    }
    if is_packed(&to, extent) && is_packed(&from, extent) {
        // SAFETY: the caller guarantees that both ranges are valid.
        return unsafe { sink.copy_linear(to, from, row * rows * slices) };
    }
    if (rows, slices) == (1, 1) || (fits_copy_3d(&to) && fits_copy_3d(&from)) {
        // SAFETY: the descriptor names the memory that the caller guarantees to be valid.
        return unsafe { sink.copy_3d(&Copy3d { from: copy_side(&from), to: copy_side(&to), extent }) };
    }

    // The driver cannot describe a pitch, so copy slice by slice, or else row by row. Each part then has no use for
    // that pitch, which is replaced by a packed one.
    let by_slices = slices > 1;
    let count = if by_slices { slices } else { rows };
    let part = if by_slices { [row, rows, 1] } else { [row, 1, 1] };
    for index in 0..count {
        let [to, from] = [to, from].map(|end| {
            let end = if by_slices { end.advanced(0, index) } else { end.advanced(index, 0) };
            let row_pitch = if part[1] == 1 { row } else { end.row_pitch };
            match end.space {
                Space::Image => end,
                space => CopyEnd::packed(space, end.address(), [row_pitch, part[1], 1]),
            }
        });
        // SAFETY: the part lies within the memory that the caller guarantees to be valid.
        unsafe { copy(sink, to, from, part) }?;
    }
    Ok(())
}

/// Adds a fill to `sink`, as one memset if the element is a repeated byte or word.
///
/// # Safety
/// As for [`Queue::fill`](crate::queue::Queue::fill).
pub(super) unsafe fn fill(sink: &mut impl CopySink, address: u64, element: &[u8], count: usize) -> Result<()> {
    let bytes = element.len() * count;
    if bytes == 0 {
        return Ok(());
    }
    let unit = if address.is_multiple_of(4) && element.len().is_multiple_of(4) { 4 } else { 1 };
    // SAFETY: every call below stays within the `bytes` at `address`, and words are aligned.
    let mut set = |offset: usize, value: &[u8], count: usize| unsafe {
        match *value {
            [a, b, c, d] => sink.memset(address + offset as u64, u32::from_ne_bytes([a, b, c, d]), 4, count),
            _ => sink.memset(address + offset as u64, value[0].into(), 1, count),
        }
    };
    if element.chunks(unit).all(|part| part == &element[..unit]) {
        return set(0, &element[..unit], bytes / unit);
    }

    // Write the first element with memsets, so that no host memory has to outlive the call. Then double the filled
    // range with each copy.
    for (index, part) in element.chunks(unit).enumerate() {
        set(index * unit, part, 1)?;
    }
    let mut done = element.len();
    while done < bytes {
        let more = done.min(bytes - done);
        let [to, from] = [done as u64, 0].map(|offset| CopyEnd::packed(Space::Linear, address + offset, [more, 1, 1]));
        // SAFETY: both ranges are within the `bytes` at `address`, and do not overlap.
        unsafe { sink.copy_linear(to, from, more) }?;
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
        // SAFETY: the stream is live, and the caller guarantees that both ends are valid.
        unsafe { copy(&mut self.bound()?, to, from, extent) }
    }

    /// # Safety
    /// As for [`Queue::fill`](crate::queue::Queue::fill).
    pub(crate) unsafe fn fill(&self, address: u64, element: &[u8], count: usize) -> Result<()> {
        if is_recording() && count > 0 {
            return self.push(Step::Fill { address, element: element.into(), count });
        }
        // SAFETY: the stream is live, and the caller guarantees that the memory is valid.
        unsafe { fill(&mut self.bound()?, address, element, count) }
    }
}
