//! C++'s `bool` and pointers, as they are kept in memory.

use std::{fmt, marker::PhantomData};

use bytemuck::{Pod, Zeroable};

use crate::backend_trait::Backend;
use crate::resource::array::DeviceArray;

/// A C++ `bool` in a struct or an array. Unlike Rust's it may hold any byte, so it is `Pod`.
///
/// ```
/// let flag = cugl::kernel::Bool::from(true);
/// assert!(bool::from(flag));
/// ```
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

impl fmt::Debug for Bool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bool::from(*self).fmt(f)
    }
}

/// A `T *` in a struct or an array, so that `Shape **` is a view of `Pointer<Shape>`. The default is null.
///
/// A kernel stores one for a later kernel, or [`DeviceArray::pointer`] gives one. It may lead into a [`DeviceArray`], until
/// that is resized or dropped, or into a variable. A mapped buffer may be elsewhere at the next map, so a launch that follows
/// a pointer into one must be given its view as well, within the same mapping. What a pointer leads to is used as a view
/// of it would be, so no other thread or slice may have it meanwhile.
#[repr(transparent)]
pub struct Pointer<T>(u64, PhantomData<fn() -> T>);

impl<T> Pointer<T> {
    /// Whether it leads nowhere.
    pub fn is_null(self) -> bool {
        self.0 == 0
    }
}

impl<T> Clone for Pointer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Pointer<T> {}

// SAFETY: it is a `u64`.
unsafe impl<T> Zeroable for Pointer<T> {}
// SAFETY: as above.
unsafe impl<T: 'static> Pod for Pointer<T> {}

impl<T> Default for Pointer<T> {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl<T> fmt::Debug for Pointer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

impl<T: Pod, B: Backend> DeviceArray<T, B> {
    /// The address of the first element, for a struct that a kernel is given. It is null if there is none.
    pub fn pointer(&self) -> Pointer<T> {
        Pointer(if self.is_empty() { 0 } else { self.erased().address }, PhantomData)
    }
}
