//! The addresses that a kernel sees.
//!
//! A global or constant address is a host address. Shared and local memory have address spaces of their own, as on a
//! GPU. Each of those appears in the generic address space as a window whose upper 16 bits no host address has.
//! Functions and images are named by addresses in two more such windows.

use cugl_ptx::Space;

/// The address at which shared and local memory start in their own spaces, so that a null pointer is in neither.
pub(crate) const FIRST_ADDRESS: usize = 1024;

pub(crate) const SHARED_WINDOW: u64 = 0x7f01 << 48;
pub(crate) const LOCAL_WINDOW: u64 = 0x7f02 << 48;
const FUNCTION_WINDOW: u64 = 0x7f03 << 48;
pub(crate) const IMAGE_WINDOW: u64 = 0x7f04 << 48;

/// The surface or texture object by which a kernel names the image at this index of
/// [`Launch::images`](crate::Launch::images).
pub fn image_handle(index: usize) -> u64 {
    IMAGE_WINDOW + index as u64
}

/// The address of the function at this index in its module. It is even, because C++ takes an odd pointer to a member
/// function to mean a virtual one.
pub(crate) fn function_address(index: usize) -> u64 {
    FUNCTION_WINDOW + 16 * index as u64
}

/// The window that a generic address is in. For a host address it is none of those above.
#[inline(always)]
pub(crate) fn window_of(address: u64) -> u64 {
    address >> 48 << 48
}

/// The number to add to an address in `space` to make it a generic address.
#[inline(always)]
pub(crate) fn generic_offset(space: Space) -> u64 {
    match space {
        Space::Shared => SHARED_WINDOW,
        Space::Local => LOCAL_WINDOW,
        _ => 0,
    }
}

/// Turns a host address, whose provenance has been exposed, back into a pointer.
#[inline(always)]
pub(crate) fn pointer<T>(address: u64) -> *mut T {
    std::ptr::with_exposed_provenance_mut(address as usize)
}
