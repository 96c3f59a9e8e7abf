//! The runtime's own loads and stores of a kernel's memory.
//!
//! A kernel may have a data race, and that must not be undefined behaviour in Rust. So all of them are atomic.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use portable_atomic::AtomicU128;

/// Loads one element of a weak access. The result is zero-extended.
///
/// # Safety
/// `bytes` is 1, 2, 4 or 8. `at` is valid for reading that many bytes, and aligned to that size.
#[inline(always)]
pub unsafe fn load_element(at: *mut u8, bytes: usize) -> u64 {
    // SAFETY: the caller guarantees that the pointer is valid for this size, and aligned to it.
    unsafe {
        match bytes {
            4 => AtomicU32::from_ptr(at.cast()).load(Relaxed).into(),
            8 => AtomicU64::from_ptr(at.cast()).load(Relaxed),
            2 => AtomicU16::from_ptr(at.cast()).load(Relaxed).into(),
            _ => AtomicU8::from_ptr(at).load(Relaxed).into(),
        }
    }
}

/// Stores the lowest bytes of `value`, as one element of a weak access.
///
/// # Safety
/// The same as for [`load_element`], and `at` is valid for writing too.
#[inline(always)]
pub unsafe fn store_element(at: *mut u8, bytes: usize, value: u64) {
    // SAFETY: the caller guarantees that the pointer is valid for this size, and aligned to it.
    unsafe {
        match bytes {
            4 => AtomicU32::from_ptr(at.cast()).store(value as u32, Relaxed),
            8 => AtomicU64::from_ptr(at.cast()).store(value, Relaxed),
            2 => AtomicU16::from_ptr(at.cast()).store(value as u16, Relaxed),
            _ => AtomicU8::from_ptr(at).store(value as u8, Relaxed),
        }
    }
}

/// Does what [`load_element`] does at any alignment. A surface's rows need not be aligned for a wider access.
///
/// # Safety
/// `bytes` is 1, 2, 4 or 8, and `at` is valid for reading that many bytes.
#[inline(always)]
pub unsafe fn load_unaligned(at: *mut u8, bytes: usize) -> u64 {
    // SAFETY: the caller guarantees that the bytes are valid, and each load is aligned.
    unsafe {
        if at.addr() & (bytes - 1) == 0 {
            return load_element(at, bytes);
        }
        (0..bytes).map(|index| load_element(at.add(index), 1) << (8 * index)).sum()
    }
}

/// Does what [`store_element`] does at any alignment.
///
/// # Safety
/// `bytes` is 1, 2, 4 or 8, and `at` is valid for writing that many bytes.
#[inline(always)]
pub unsafe fn store_unaligned(at: *mut u8, bytes: usize, value: u64) {
    // SAFETY: the caller guarantees that the bytes are valid, and each store is aligned.
    unsafe {
        if at.addr() & (bytes - 1) == 0 {
            return store_element(at, bytes, value);
        }
        (0..bytes).for_each(|index| store_element(at.add(index), 1, value >> (8 * index)));
    }
}

/// Packs elements of `bytes` bytes each into one integer, with the first in the lowest bits.
pub fn pack(values: &[u64], bytes: usize) -> u128 {
    values.iter().rev().fold(0, |all, &value| all << (8 * bytes) | u128::from(value) & ((1 << (8 * bytes)) - 1))
}

/// The inverse of [`pack`].
pub fn unpack(all: u128, bytes: usize, values: &mut [u64]) {
    for (index, value) in values.iter_mut().enumerate() {
        *value = (all >> (8 * bytes * index) & ((1 << (8 * bytes)) - 1)) as u64;
    }
}

/// Binds `$cell` to the atomic integer of `$bytes` bytes at `$at`, and evaluates `$use` as a `u128`.
macro_rules! with_atomic {
    ($at:ident, $bytes:ident, |$cell:ident| $use:expr) => {
        with_atomic!($at, $bytes, $cell, $use, 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, 8 AtomicU64, _ AtomicU128)
    };
    ($at:ident, $bytes:ident, $cell:ident, $use:expr, $($size:tt $atomic:ident),+) => {
        match $bytes {
            $($size => {
                // SAFETY: the caller guarantees that the pointer is valid for this size, and aligned to it.
                let $cell = unsafe { $atomic::from_ptr($at.cast()) };
                $use as u128
            })+
        }
    };
}

/// Loads `bytes` bytes atomically.
///
/// # Safety
/// `bytes` is 1, 2, 4, 8 or 16. `at` is valid for reading that many bytes, and aligned to that size.
#[allow(clippy::unnecessary_cast)]
pub unsafe fn atomic_load(at: *mut u8, bytes: usize) -> u128 {
    with_atomic!(at, bytes, |cell| cell.load(SeqCst))
}

/// Replaces `bytes` bytes atomically with what `change` makes of them, and returns the old value.
///
/// # Safety
/// The same as for [`atomic_load`], and `at` is valid for writing too.
#[allow(clippy::unnecessary_cast, clippy::useless_conversion)]
pub unsafe fn atomic_update(at: *mut u8, bytes: usize, change: impl Fn(u128) -> u128) -> u128 {
    with_atomic!(at, bytes, |cell| cell
        .fetch_update(SeqCst, SeqCst, |old| Some(change(old.into()) as _))
        .unwrap_or_else(|old| old))
}
