//! The number types that can be sorted and summed, and the mapping from their bits to radix sort keys.

use std::num::Wrapping;
use std::ops::{BitAnd, BitXor, Not};

use bytemuck::Pod;

use super::summation::Summed;

/// A type that can be sorted, summed and compared: `u32`, `i32`, `u64`, `i64`, `f32` or `f64`, or one of those integers
/// in [`Wrapping`].
#[diagnostic::on_unimplemented(message = "`{Self}` is not a 32- or 64-bit integer or float")]
pub trait Number: Pod + Ordered + Summed {}

/// A 32- or 64-bit integer: `u32`, `i32`, `u64` or `i64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a 32- or 64-bit integer")]
pub trait Integer: Number {}

impl Integer for u32 {}
impl Integer for i32 {}
impl Integer for u64 {}
impl Integer for i64 {}

/// A type that has a sum, a minimum and a maximum: a [`Number`], or a vector of 1 to 16 of them, such as `[f32; 3]`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a 32- or 64-bit integer or float, or an array of those")]
pub trait Reducible: Pod + Components {}

/// A number or a vector, seen as an array of numbers.
pub(crate) trait Components {
    type Component: Number;
    const COMPONENTS: usize;
}

impl<T: Number> Reducible for T {}

impl<T: Number> Components for T {
    type Component = T;
    const COMPONENTS: usize = 1;
}

impl<T: Number, const N: usize> Reducible for [T; N] {}

impl<T: Number, const N: usize> Components for [T; N] {
    type Component = T;
    const COMPONENTS: usize = {
        assert!(N >= 1 && N <= 16, "a vector must have 1 to 16 components");
        N
    };
}

/// The facts about a number type from which its [`Order`] is built.
pub(crate) trait Ordered: Pod + Send + Sync {
    /// The unsigned integer of the same size.
    type Bits: Bits;
    const IS_SIGNED: bool;
    /// The number of bit patterns that are NaNs with the sign bit clear. It is zero for an integer.
    const NANS: u64;
    const IS_FLOAT: bool = Self::NANS > 0;
}

/// A number's bits, or its sort key: `u32` or `u64`.
pub(crate) trait Bits:
    Pod + Ord + Send + Sync + Not<Output = Self> + BitAnd<Output = Self> + BitXor<Output = Self>
{
    fn truncated(wide: u64) -> Self;
    fn widened(self) -> u64;
    /// All ones if the top bit is set, and otherwise zero.
    fn sign_mask(self) -> Self;
    fn wrapping_sub(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($bits:ident $signed:ident $float:ident),+) => {$(
        numbers!(@ $bits, $bits, false, 0);
        numbers!(@ $signed, $bits, true, 0);
        numbers!(@ Wrapping<$bits>, $bits, false, 0);
        numbers!(@ Wrapping<$signed>, $bits, true, 0);
        numbers!(@ $float, $bits, true, (1 << ($float::MANTISSA_DIGITS - 1)) - 1);

        impl Bits for $bits {
            #[inline(always)]
            fn truncated(wide: u64) -> Self {
                wide as Self
            }

            #[inline(always)]
            fn widened(self) -> u64 {
                self as u64
            }

            #[inline(always)]
            fn sign_mask(self) -> Self {
                (self as $signed >> (Self::BITS - 1)) as Self
            }

            #[inline(always)]
            fn wrapping_sub(self, other: Self) -> Self {
                $bits::wrapping_sub(self, other)
            }
        }
    )+};
    (@ $type:ty, $bits:ident, $is_signed:expr, $nans:expr) => {
        impl Number for $type {}

        impl Ordered for $type {
            type Bits = $bits;
            const IS_SIGNED: bool = $is_signed;
            const NANS: u64 = $nans;
        }
    };
}

numbers!(u32 i32 f32, u64 i64 f64);

/// Maps a number's bits to an unsigned key that compares as the number should, and back, like CUB's `TwiddleIn` and
/// `TwiddleOut`. `Order` in `kernels/algorithms/common.cuh` is the GPU's version.
///
/// The first number in the order has key 0, and every NaN has a greater key than any number.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct Order {
    /// The bits to invert in every number.
    flip: u64,
    /// The bits to invert, in addition, in a number whose sign bit is set.
    flip_if_negative: u64,
    /// The inversions leave this many NaNs at each end of the keys. Subtracting it wraps those at the bottom round to
    /// the top.
    nans: u64,
}

impl Order {
    #[inline(always)]
    pub const fn of<T: Number>(is_descending: bool) -> Self {
        let sign = 1 << (8 * size_of::<T>() - 1);
        let to_unsigned = if T::IS_SIGNED { sign } else { 0 };
        let to_descending = if is_descending { sign | (sign - 1) } else { 0 };
        let flip = to_unsigned ^ to_descending;
        Self { flip, flip_if_negative: if T::IS_FLOAT { sign - 1 } else { 0 }, nans: T::NANS }
    }

    /// The key of the number with these bits, or `nan_key` if it is a NaN.
    #[inline(always)]
    pub fn key_or<B: Bits>(self, bits: B, nan_key: B) -> B {
        let flipped = bits ^ (bits.sign_mask() & B::truncated(self.flip_if_negative)) ^ B::truncated(self.flip);
        let key = flipped.wrapping_sub(B::truncated(self.nans));
        if key > !B::truncated(2 * self.nans) { nan_key } else { key }
    }

    /// An integer's key is its bits XOR a mask. Returns that mask, or `None` for floats, whose keys need more steps.
    pub fn integer_flip<B: Bits>(self) -> Option<B> {
        (self.flip_if_negative == 0).then(|| B::truncated(self.flip))
    }

    /// The bits of the number that has this key.
    #[inline(always)]
    pub fn bits<B: Bits>(self, key: B) -> B {
        let bits = B::truncated(key.widened().wrapping_add(self.nans) ^ self.flip);
        bits ^ (bits.sign_mask() & B::truncated(self.flip_if_negative))
    }
}
