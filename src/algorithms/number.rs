//! The types that can be sorted and summed, and their order.

use std::ops::{BitAnd, BitXor, Not};

use bytemuck::Pod;

/// A type that can be sorted, summed and compared: `u32`, `i32`, `u64`, `i64`, `f32` or `f64`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a 32- or 64-bit integer or float")]
pub trait Number: Pod + Arithmetic {}

pub(crate) trait Arithmetic: Pod + Send + Sync {
    /// The unsigned integer of its size.
    type Bits: Bits;
    const IS_SIGNED: bool;
    /// The bits of infinity, if it is a float.
    const INFINITY: Option<u64>;
    /// Which of [`SUMMED`] adds as it does.
    const SUMMED: usize = size_of::<Self>() / 8 + 2 * Self::INFINITY.is_some() as usize;

    /// Integers wrap.
    fn plus(self, other: Self) -> Self;
}

pub(crate) trait Bits:
    Pod + Ord + Send + Sync + Not<Output = Self> + BitAnd<Output = Self> + BitXor<Output = Self>
{
    fn truncated(wide: u64) -> Self;
    fn widened(self) -> u64;
    /// The top bit, in every place.
    fn signs(self) -> Self;
}

macro_rules! numbers {
    ($($bits:ident $signed:ident $float:ident),+) => {$(
        numbers!(@ $bits, $bits, false, None, $bits::wrapping_add);
        numbers!(@ $signed, $bits, true, None, $signed::wrapping_add);
        numbers!(@ $float, $bits, true, Some($float::INFINITY.to_bits() as u64), std::ops::Add::add);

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
            fn signs(self) -> Self {
                (self as $signed >> (Self::BITS - 1)) as Self
            }
        }
    )+};
    (@ $type:ident, $bits:ident, $is_signed:expr, $infinity:expr, $plus:expr) => {
        impl Number for $type {}

        impl Arithmetic for $type {
            type Bits = $bits;
            const IS_SIGNED: bool = $is_signed;
            const INFINITY: Option<u64> = $infinity;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    };
}

numbers!(u32 i32 f32, u64 i64 f64);

/// The kernels that add `u32`s, `u64`s, `f32`s and `f64`s.
pub(super) const SUMMED: [&str; 4] = ["sum_u32", "sum_u64", "sum_f32", "sum_f64"];

/// Makes unsigned integers that compare as numbers are to, as `Order` in `kernels/algorithms/common.cuh` does.
#[derive(Clone, Copy, bytemuck::NoUninit)]
#[repr(C)]
pub(super) struct Order {
    flip: u64,
    flip_if_negative: u64,
}

impl Order {
    #[inline(always)]
    pub const fn of<T: Number>(is_descending: bool) -> Self {
        let sign = 1 << (8 * size_of::<T>() - 1);
        let flip = if T::IS_SIGNED { sign } else { 0 } ^ if is_descending { sign | (sign - 1) } else { 0 };
        Self { flip, flip_if_negative: if T::INFINITY.is_some() { sign - 1 } else { 0 } }
    }

    #[inline(always)]
    pub fn key<B: Bits>(self, bits: B) -> B {
        bits ^ (bits.signs() & B::truncated(self.flip_if_negative)) ^ B::truncated(self.flip)
    }

    #[inline(always)]
    pub fn bits<B: Bits>(self, key: B) -> B {
        let bits = key ^ B::truncated(self.flip);
        bits ^ (bits.signs() & B::truncated(self.flip_if_negative))
    }
}
