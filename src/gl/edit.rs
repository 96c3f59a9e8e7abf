//! Changes parts of a buffer through OpenGL.

use std::{ops::Range, ptr};

use super::{CurrentContext, sys};
use crate::error::Result;

/// Offsets and sizes count bytes.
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
    /// What it changes.
    pub fn range(&self) -> Range<usize> {
        match *self {
            Self::Copy { to, bytes, .. } | Self::Zero { to, bytes } => to..to + bytes,
            Self::Write { to, bytes } => to..to + bytes.len(),
        }
    }
}

impl CurrentContext<'_> {
    /// Makes the edits to buffer `name`, in order. Copies are from buffer `source`.
    pub fn edit(self, name: u32, source: u32, edits: &[Edit]) -> Result<()> {
        self.barrier();
        let apply = |edit: &Edit| match *edit {
            _ if edit.range().is_empty() => {}
            Edit::Copy { to, from, bytes } => self.copy_bytes((name, to), (source, from), bytes),
            Edit::Zero { to, bytes } => self.zero_bytes(name, to..to + bytes),
            // SAFETY: the slice has that many bytes.
            Edit::Write { to, bytes } => unsafe { self.write_buffer((name, to), bytes.as_ptr(), bytes.len()) },
        };
        self.checked("change a buffer", edits.iter().map(|edit| edit.range().len()).sum(), || {
            edits.iter().for_each(apply)
        })
    }

    pub(super) fn zero_bytes(self, name: u32, range: Range<usize>) {
        let (start, len) = (range.start as isize, range.len() as isize);
        // SAFETY: the context is current, and null data means zeroes.
        unsafe {
            self.api.ClearNamedBufferSubData(name, sys::R8, start, len, sys::RED, sys::UNSIGNED_BYTE, ptr::null())
        };
    }
}
