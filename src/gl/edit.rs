//! Changes ranges of a buffer with OpenGL's own commands, so that the buffer does not have to be mapped.

use std::{ops::Range, ptr};

use super::{CurrentContext, sys};
use crate::error::Result;

/// One change to a buffer. Offsets and sizes are in bytes.
#[derive(Clone, Copy)]
pub(crate) enum Edit<'a> {
    /// Within one buffer, the two ranges must not overlap.
    Copy {
        to: usize,
        from: usize,
        bytes: usize,
    },
    Zero {
        to: usize,
        bytes: usize,
    },
    Write {
        to: usize,
        bytes: &'a [u8],
    },
}

impl Edit<'_> {
    /// The range of bytes that the edit changes.
    pub fn range(&self) -> Range<usize> {
        match *self {
            Self::Copy { to, bytes, .. } | Self::Zero { to, bytes } => to..to + bytes,
            Self::Write { to, bytes } => to..to + bytes.len(),
        }
    }
}

impl CurrentContext<'_> {
    /// Applies the edits to buffer `name`, in order. An [`Edit::Copy`] reads from buffer `source`.
    pub fn edit(self, name: u32, source: u32, edits: &[Edit]) -> Result<()> {
        self.barrier();
        let apply = |edit: &Edit| match *edit {
            _ if edit.range().is_empty() => {}
            Edit::Copy { to, from, bytes } => self.copy_bytes((name, to), (source, from), bytes),
            Edit::Zero { to, bytes } => self.zero_bytes(name, to..to + bytes),
            // SAFETY: the pointer and the length are those of one slice.
            Edit::Write { to, bytes } => unsafe { self.write_buffer((name, to), bytes.as_ptr(), bytes.len()) },
        };
        let total_bytes = edits.iter().map(|edit| edit.range().len()).sum();
        self.checked("change a buffer", total_bytes, || edits.iter().for_each(apply))
    }

    pub(super) fn zero_bytes(self, name: u32, range: Range<usize>) {
        let start = range.start as isize;
        let len = range.len() as isize;
        // SAFETY: the context is current, and null data means zeroes.
        unsafe {
            self.api.ClearNamedBufferSubData(name, sys::R8, start, len, sys::RED, sys::UNSIGNED_BYTE, ptr::null())
        };
    }
}
