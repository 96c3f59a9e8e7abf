//! The arithmetic that reductions and prefix sums share.
//!
//! The CPU accumulates a sum in a wider type, so integer sums are exact and float sums are rounded to their own type
//! only once.

use std::any::type_name;
use std::num::Wrapping;
use std::ops::Add;

use bytemuck::{Pod, Zeroable};

use super::number::Number;
use crate::cpu::Workspace;
use crate::error::Result;
use crate::kernel::expansion::Argument;
use crate::types::launch::DeferredErrorKind;

/// A number type and the wider type in which the CPU sums it.
pub(crate) trait Summed: Pod {
    /// The accumulator, which can hold the sum of 2³¹ values.
    type Sum: Pod + Send + Sync + Add<Output = Self::Sum>;
    /// Whether a sum that does not fit is an error.
    const IS_CHECKED: bool = false;

    fn widen(self) -> Self::Sum;
    /// Converts a sum back to this type. Integers wrap, and floats are rounded.
    fn narrow(sum: Self::Sum) -> Self;

    /// Returns nonzero if [`narrow`](Self::narrow) would wrap this sum and that is an error. It is an integer so that a
    /// loop can accumulate it with one OR for each element.
    #[inline(always)]
    fn excess(_: Self::Sum) -> u64 {
        0
    }
}

macro_rules! integers {
    ($($integer:ident $sum:ident),+) => {$(
        impl Summed for $integer {
            type Sum = $sum;
            const IS_CHECKED: bool = true;

            #[inline(always)]
            fn widen(self) -> $sum {
                self.into()
            }

            #[inline(always)]
            fn narrow(sum: $sum) -> Self {
                sum as Self
            }

            #[inline(always)]
            fn excess(sum: $sum) -> u64 {
                ((sum - Self::MIN.widen()) >> Self::BITS) as u64
            }
        }

        impl Summed for Wrapping<$integer> {
            type Sum = Self;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(sum: Self) -> Self {
                sum
            }
        }
    )+};
}

integers!(u32 i64, i32 i64, u64 i128, i64 i128);

impl Summed for f32 {
    type Sum = f64;

    #[inline(always)]
    fn widen(self) -> f64 {
        self.into()
    }

    #[inline(always)]
    fn narrow(sum: f64) -> Self {
        sum as Self
    }
}

/// A sum of `f64`s, with the total of its additions' rounding errors beside it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Compensated {
    sum: f64,
    error: f64,
}

impl Add for Compensated {
    type Output = Self;

    /// This is Knuth's TwoSum, which finds the rounding error of an addition exactly.
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = self.sum + other.sum;
        let added = sum - self.sum;
        let error = (self.sum - (sum - added)) + (other.sum - added);
        Self { sum, error: self.error + (other.error + error) }
    }
}

impl Summed for f64 {
    type Sum = Compensated;

    #[inline(always)]
    fn widen(self) -> Compensated {
        // Adding −0 changes nothing, so the compiler leaves that addition out.
        Compensated { sum: self, error: -0.0 }
    }

    #[inline(always)]
    fn narrow(Compensated { sum, error }: Compensated) -> Self {
        // The error of an infinite sum is NaN.
        if error.is_finite() { sum + error } else { sum }
    }
}

/// The sum of the values. Floats get an explicit accumulator for each vector lane, because the compiler may not reorder
/// their additions to vectorise the loop.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(super) fn total<T: Number>(values: &[T]) -> T::Sum {
    if !T::IS_FLOAT {
        return values.iter().fold(T::Sum::zeroed(), |sum, value| sum + value.widen());
    }
    let mut lanes = [T::Sum::zeroed(); 16];
    let (lines, rest) = values.as_chunks::<16>();
    for line in lines {
        lanes.iter_mut().zip(line).for_each(|(lane, value)| *lane = *lane + value.widen());
    }
    lanes.into_iter().chain(rest.iter().map(|value| value.widen())).fold(T::Sum::zeroed(), Add::add)
}

/// The index of the kernel that adds `T`s, in the order 32-bit integers, 64-bit integers, `f32`, `f64`.
pub(super) fn kernel_index<T: Number>() -> usize {
    size_of::<T>() / 8 + 2 * usize::from(T::IS_FLOAT)
}

fn sum_overflow<T>(algorithm: &'static str) -> DeferredErrorKind {
    DeferredErrorKind::SumOverflow { algorithm, integer: type_name::<T>() }
}

/// The argument through which a kernel reports that a sum of `T`s has wrapped. It is null if that is not an error.
pub(super) fn wrapped_argument<'a, T: Number>(algorithm: &'static str) -> Argument<'a> {
    if T::IS_CHECKED { Argument::report(sum_overflow::<T>(algorithm)) } else { Argument::null() }
}

/// Reports a wrapped sum from the CPU's code, if [`excess`](Summed::excess) is nonzero.
pub(super) fn report_excess<T>(algorithm: &'static str, excess: u64, workspace: &Workspace) -> Result<()> {
    if excess == 0 { Ok(()) } else { workspace.deferred_errors.write(sum_overflow::<T>(algorithm), 0, 0) }
}
