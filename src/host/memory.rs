//! Allocates untyped, zeroed host memory.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::error::{Error, Result};

/// The alignment of every allocation that cugl makes, and therefore the largest that an element type may have.
pub(crate) const ALIGN: usize = 256;

/// Fails to compile if `T` is zero-sized, or needs more alignment than cugl's allocations have.
pub(crate) const fn assert_element<T>() {
    const {
        assert!(size_of::<T>() > 0, "elements must not be zero-sized");
        assert!(align_of::<T>() <= ALIGN, "elements must not be aligned to more than 256 bytes");
    }
}

pub(crate) fn zeroed_vec<T: bytemuck::Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { memory: "host", bytes: len * size_of::<T>() })
}

/// Adds a margin to the size of scratch memory, so that data which grows a little each frame seldom needs a new
/// allocation.
pub(crate) fn with_headroom(bytes: usize) -> usize {
    bytes.saturating_add(bytes / 32)
}

/// Frees page-locked memory, given its address.
pub(crate) type FreePageLocked = Box<dyn FnOnce(NonNull<u8>) + Send + Sync>;

/// Owned, initialised bytes, aligned to [`ALIGN`].
pub(crate) struct HostMemory {
    start: NonNull<u8>,
    layout: Layout,
    /// It is `None` for memory from Rust's global allocator.
    free: Option<FreePageLocked>,
}

// SAFETY: the memory is plain bytes with one owner, and either allocator frees from any thread.
unsafe impl Send for HostMemory {}
// SAFETY: `&self` yields only a raw pointer, and code that uses that pointer is responsible for its own accesses.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn zeroed(bytes: usize) -> Result<Self> {
        let layout = Self::layout(bytes)?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        Ok(Self { start: start.ok_or(Error::OutOfMemory { memory: "host", bytes })?, layout, free: None })
    }

    /// Takes ownership of page-locked memory, and zeroes it.
    ///
    /// # Safety
    /// `start` is aligned to [`ALIGN`], and valid for `layout` until `free` is called.
    pub unsafe fn page_locked(start: NonNull<u8>, layout: Layout, free: FreePageLocked) -> Self {
        // SAFETY: the caller guarantees that the range is valid.
        unsafe { start.write_bytes(0, layout.size()) };
        Self { start, layout, free: Some(free) }
    }

    /// The layout for `bytes`. It has at least one byte, so that empty memory needs no special case.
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
        self.free.is_some()
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        match self.free.take() {
            Some(free) => free(self.start),
            // SAFETY: `zeroed` allocated it with this layout.
            None => unsafe { alloc::dealloc(self.as_ptr(), self.layout) },
        }
    }
}
