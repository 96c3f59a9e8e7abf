//! Untyped, zeroed host memory.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::error::{Error, Result};

/// The alignment of every allocation that the crate makes, and so the most that an element type may ask for.
pub(crate) const ALIGN: usize = 256;

/// Refuses, at compile time, element types that have no size or that the crate's memory is not aligned for.
pub(crate) const fn assert_element<T>() {
    const {
        assert!(size_of::<T>() > 0, "elements must not be zero-sized");
        assert!(align_of::<T>() <= ALIGN, "elements must not be aligned to more than 256 bytes");
    }
}

pub(crate) fn zeroed_vec<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { memory: "host", bytes: len * size_of::<T>() })
}

/// How much scratch memory to allocate, so that data which grows a little each frame seldom needs more.
pub(crate) fn with_headroom(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 32)
}

/// Frees page-locked memory, given its address.
pub(crate) type Unlock = Box<dyn FnOnce(NonNull<u8>) + Send + Sync>;

/// Owned, initialised bytes, aligned to [`ALIGN`].
pub(crate) struct HostMemory {
    start: NonNull<u8>,
    layout: Layout,
    unlock: Option<Unlock>,
}

// SAFETY: the memory is plain bytes with one owner, and either allocator frees from any thread.
unsafe impl Send for HostMemory {}
// SAFETY: `&self` yields only a raw pointer, whose users answer for their own accesses.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn zeroed(bytes: usize) -> Result<Self> {
        let layout = Self::layout(bytes)?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        Ok(Self { start: start.ok_or(Error::OutOfMemory { memory: "host", bytes })?, layout, unlock: None })
    }

    /// Takes over page-locked memory and zeroes it.
    ///
    /// # Safety
    /// `start` is aligned to [`ALIGN`], and valid for `layout` until `unlock` runs.
    pub unsafe fn page_locked(start: NonNull<u8>, layout: Layout, unlock: Unlock) -> Self {
        // SAFETY: the caller vouches for the range.
        unsafe { start.write_bytes(0, layout.size()) };
        Self { start, layout, unlock: Some(unlock) }
    }

    /// At least one byte, so that empty memory needs no special case.
    pub fn layout(bytes: usize) -> Result<Layout> {
        Layout::from_size_align(bytes.max(1), ALIGN).map_err(|_| Error::OutOfMemory { memory: "host", bytes })
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialised, and borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.as_ptr(), self.len()) }
    }

    pub fn len(&self) -> usize {
        self.layout.size()
    }

    pub fn is_page_locked(&self) -> bool {
        self.unlock.is_some()
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        match self.unlock.take() {
            Some(unlock) => unlock(self.start),
            // SAFETY: `zeroed` allocated it with this layout.
            None => unsafe { alloc::dealloc(self.as_ptr(), self.layout) },
        }
    }
}
