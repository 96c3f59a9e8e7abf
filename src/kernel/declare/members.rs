//! Rust types for the members of C++ structs that Rust's own types cannot represent: `bool`s, pointers, packed fields
//! and bit-fields.

use std::{fmt, marker::PhantomData, ops::Range};

use bytemuck::{Pod, Zeroable};

use crate::backend_trait::Backend;
use crate::resource::array::DeviceArray;

/// A C++ `bool` in a struct or an array. Unlike Rust's `bool` it may hold any byte, so it is `Pod`.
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

/// A C++ `T *` in a struct or an array. For example, a `Shape **` parameter takes a view of `Pointer<Shape>`.
///
/// The pointers in a struct that is passed by value can come from a [`Lent`](crate::kernel::Lent), and the launch is then
/// safe. Any other pointer comes from [`DeviceArray::pointer`], or a kernel stores it for a later kernel. The default is
/// null. In an `unsafe` launch, a kernel may follow a pointer into:
///
/// - a [`DeviceArray`], until the array is resized or dropped;
/// - a `__device__` or `__constant__` variable;
/// - a mapped buffer, within the same mapping, if the buffer's view is also passed to the launch. The buffer may have
///   another address at the next map.
///
/// Following a pointer counts as using a view of its target, so no other thread and no Rust slice may use that memory
/// at the same time.
#[repr(transparent)]
pub struct Pointer<T>(u64, PhantomData<fn() -> T>);

impl<T> Pointer<T> {
    pub(crate) fn at(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// Returns whether the pointer is null.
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

// SAFETY: a `Pointer` is a transparent `u64`, for which all zeroes are valid.
unsafe impl<T> Zeroable for Pointer<T> {}
// SAFETY: a `Pointer` is a transparent `u64`, which has no padding and no invalid bit patterns.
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
    /// Returns the address of the first element, to store in a struct for a kernel. It is null if the array is empty.
    pub fn pointer(&self) -> Pointer<T> {
        Pointer::at(if self.is_empty() { 0 } else { self.erased().address })
    }
}

/// A field of a packed C++ struct, at an offset that is misaligned for `T`. It has the size of `T` and an alignment
/// of 1.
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

// SAFETY: the struct consists of one `T`, for which all zeroes are valid.
unsafe impl<T: Zeroable> Zeroable for Unaligned<T> {}
// SAFETY: the struct consists of one `T`, which is `Pod`, and adds no padding.
unsafe impl<T: Pod> Pod for Unaligned<T> {}

/// The position of a bit-field of 1 to 64 bits in its struct.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// The index of the lowest bit, counted from the start of the struct.
    pub start: usize,
    /// The number of bits.
    pub width: usize,
}

impl Bits {
    /// The bytes of the struct that hold the bit-field.
    #[inline]
    fn bytes(self) -> Range<usize> {
        self.start / 8..(self.start + self.width).div_ceil(8)
    }

    /// Reads the bytes that hold the bit-field as one little-endian integer.
    #[inline]
    fn word(self, whole: &impl Pod) -> i128 {
        let mut word = [0; 16];
        word[..self.bytes().len()].copy_from_slice(&bytemuck::bytes_of(whole)[self.bytes()]);
        i128::from_le_bytes(word)
    }

    /// Reads the bit-field from its struct.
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
