//! [`HostBlock`], a typed array in host memory, and its comparisons.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

use bytemuck::Pod;
use half::f16;

use super::{HostMemory, assert_element};
use crate::bounds::{bytes_of, rows, same_extent};
use crate::error::Result;
use crate::types::region::Region;

/// Allocates a [`HostBlock`]'s memory. Every backend implements it.
pub(crate) trait HostAllocator {
    fn host_memory(&self, bytes: usize) -> Result<HostMemory>;
}

/// A number type for which [`HostBlock::counting`] can generate 0, 1, 2 and so on.
pub trait Countable: Pod {
    /// Converts `index` to this type.
    fn from_index(index: usize) -> Self;
}

macro_rules! countable {
    ($($number:ty),+) => {$(
        impl Countable for $number {
            fn from_index(index: usize) -> Self {
                index as Self
            }
        }
    )+};
}

countable!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);

impl Countable for f16 {
    fn from_index(index: usize) -> Self {
        Self::from_f32(index as f32)
    }
}

/// A fixed-length array in host memory. On a GPU backend the memory is page-locked, so the GPU copies it at the full
/// speed of the bus.
///
/// It derefs to `[T]`, which gives it `fill`, `copy_from_slice` and the rest. Its constructors take any
/// [`Backend`](crate::Backend); the block may outlive the backend and move to other threads.
///
/// ```
/// use cugl::{Cpu, Headless, HostBlock, Region};
///
/// let device = Cpu::new(&Headless::new()?)?;
/// let ramp = HostBlock::<u32>::counting(&device, 12)?;
/// let mut copy = HostBlock::from_slice(&device, &ramp)?;
/// copy[6] = 0;
///
/// let block = Region::new([1, 1, 0], [2, 2, 1]).with_pitches(4, 0);
/// assert_eq!(ramp.first_difference_in(block, &copy, block)?, Some([1, 0, 0]));
/// # Ok::<(), cugl::Error>(())
/// ```
pub struct HostBlock<T> {
    memory: HostMemory,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> HostBlock<T> {
    /// Creates a block of `len` zeroes.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the allocation fails, and
    /// [`Error::InvalidLayout`](crate::Error::InvalidLayout) if the size in bytes overflows.
    pub fn zeroed(backend: &(impl HostAllocator + ?Sized), len: usize) -> Result<Self> {
        assert_element::<T>();
        Ok(Self { memory: backend.host_memory(bytes_of::<T>(len)?)?, len, element: PhantomData })
    }

    /// Creates a block of `len` copies of `value`.
    ///
    /// # Errors
    /// As for [`zeroed`](Self::zeroed).
    pub fn filled(backend: &(impl HostAllocator + ?Sized), len: usize, value: T) -> Result<Self> {
        let mut block = Self::zeroed(backend, len)?;
        block.fill(value);
        Ok(block)
    }

    /// Creates a block that holds 0, 1, 2 and so on. Each index is converted as by `as`, so narrow integers wrap and
    /// floats round.
    ///
    /// # Errors
    /// As for [`zeroed`](Self::zeroed).
    pub fn counting(backend: &(impl HostAllocator + ?Sized), len: usize) -> Result<Self>
    where
        T: Countable,
    {
        let mut block = Self::zeroed(backend, len)?;
        block.fill_counting();
        Ok(block)
    }

    /// Creates a block that holds a copy of `values`.
    ///
    /// # Errors
    /// As for [`zeroed`](Self::zeroed).
    pub fn from_slice(backend: &(impl HostAllocator + ?Sized), values: &[T]) -> Result<Self> {
        let mut block = Self::zeroed(backend, values.len())?;
        block.copy_from_slice(values);
        Ok(block)
    }

    /// Refills the block as [`counting`](Self::counting) does.
    pub fn fill_counting(&mut self)
    where
        T: Countable,
    {
        for (index, element) in self.iter_mut().enumerate() {
            *element = T::from_index(index);
        }
    }

    /// Whether the memory is page-locked.
    pub fn is_page_locked(&self) -> bool {
        self.memory.is_page_locked()
    }
}

/// These methods compare with `==`, so a NaN equals nothing.
impl<T: Pod + PartialEq> HostBlock<T> {
    /// How many elements equal `value`.
    pub fn count(&self, value: T) -> usize {
        self.iter().filter(|&&element| element == value).count()
    }

    /// Whether every element equals `value`.
    pub fn all_equal(&self, value: T) -> bool {
        self.iter().all(|&element| element == value)
    }

    /// Compares `region` of this block with `other_region` of `other`. Returns the first coordinate at which they
    /// differ, relative to the regions' origins, or `None` if they are equal.
    ///
    /// Pass one region twice to compare the same box in both, or [`region.at_origin()`](Region::at_origin) to compare
    /// it with the start of `other`.
    ///
    /// # Errors
    /// [`Error::SizeMismatch`](crate::Error::SizeMismatch) if the extents differ,
    /// [`Error::OutOfBounds`](crate::Error::OutOfBounds) if a region reaches outside its memory, and
    /// [`Error::InvalidLayout`](crate::Error::InvalidLayout) if a pitch is too small or a size overflows.
    pub fn first_difference_in(&self, region: Region, other: &[T], other_region: Region) -> Result<Option<[usize; 3]>> {
        same_extent(&"the block's region", region.extent, other_region.extent)?;
        let ours = region.within(self.len)?;
        let theirs = other_region.within(other.len())?;
        Ok(rows(region.extent).find_map(|(y, z)| {
            let x = self[ours.row(y, z)].iter().zip(&other[theirs.row(y, z)]).position(|(a, b)| a != b)?;
            Some([x, y, z])
        }))
    }
}

impl<T: Pod> Deref for HostBlock<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory holds `len` aligned, initialised elements, and any bytes are a valid `Pod`.
        unsafe { slice::from_raw_parts(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T: Pod> DerefMut for HostBlock<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the block is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.memory.as_ptr().cast(), self.len) }
    }
}

impl<T: Pod> AsRef<[T]> for HostBlock<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

/// Compares with another block, a slice, an array or a `Vec`.
impl<T: Pod + PartialEq, Other: AsRef<[T]> + ?Sized> PartialEq<Other> for HostBlock<T> {
    fn eq(&self, other: &Other) -> bool {
        **self == *other.as_ref()
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for HostBlock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
