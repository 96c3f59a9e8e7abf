//! C++'s `bool`, pointers, packed fields and bit-fields, as they are kept in memory.

use std::{fmt, marker::PhantomData, ops::Range};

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

/// A field of a packed C++ struct, where Rust cannot place a plain `T`. It has the size of `T`, and an alignment of 1.
///
/// Copy the value out of `.0` or assign to it. Rust allows no reference to it.
///
/// ```
/// let mut color = cugl::kernel::Unaligned([0.5f32; 4]);
/// color.0[3] = 1.0;
/// assert_eq!({ color.0 }, [0.5, 0.5, 0.5, 1.0]);
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed)]
pub struct Unaligned<T>(pub T);

// SAFETY: it is one `T`, with no padding.
unsafe impl<T: Zeroable> Zeroable for Unaligned<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Pod for Unaligned<T> {}

/// Where a bit-field of 1 to 64 bits lies in its struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// The number of its lowest bit, counted from the start of the struct.
    pub start: usize,
    /// How many bits it has.
    pub width: usize,
}

impl Bits {
    /// The bytes of the struct that hold the bit-field.
    #[inline]
    fn bytes(self) -> Range<usize> {
        self.start / 8..(self.start + self.width).div_ceil(8)
    }

    /// Those bytes as one number.
    #[inline]
    fn word(self, whole: &impl Pod) -> i128 {
        let mut word = [0; 16];
        word[..self.bytes().len()].copy_from_slice(&bytemuck::bytes_of(whole)[self.bytes()]);
        i128::from_le_bytes(word)
    }

    /// The bit-field's value.
    #[inline]
    pub fn read(self, whole: &impl Pod, is_signed: bool) -> i128 {
        let unused = 128 - self.width;
        let at_top = self.word(whole) >> (self.start % 8) << unused;
        if is_signed { at_top >> unused } else { (at_top.cast_unsigned() >> unused).cast_signed() }
    }

    /// Stores the low bits of `value`.
    #[inline]
    pub fn write(self, whole: &mut impl Pod, value: i128) {
        let shift = self.start % 8;
        let mask = ((1 << self.width) - 1) << shift;
        let word = (self.word(whole) & !mask) | ((value << shift) & mask);
        bytemuck::bytes_of_mut(whole)[self.bytes()].copy_from_slice(&word.to_le_bytes()[..self.bytes().len()]);
    }
}
