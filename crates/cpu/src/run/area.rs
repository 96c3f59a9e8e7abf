//! Areas: the ranges of addresses within which accesses are valid.

use std::ops::Range;

use cugl_ptx::fault;

use super::check::AccessGroup;
use super::context::AccessCache;
use crate::address::{generic_offset, pointer};
use crate::error::Fault;
use crate::ir::MemoryAccess;
use crate::launch::Region;

/// What error messages call an area.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AreaName<'a> {
    /// An argument or a variable, by its name in the PTX.
    Symbol(&'a str),
    Parameters,
    /// An array that the kernel reaches through a stored pointer.
    Array,
    Shared,
    Local,
    /// One of several arrays in local memory.
    LocalArray,
}

/// A contiguous range of valid addresses, in any state space.
#[derive(Clone, Copy)]
pub struct MemoryArea<'a> {
    /// The generic address of the first byte.
    pub start: u64,
    pub bytes: usize,
    /// Whether the kernel may write the area.
    pub writes: bool,
    /// The host address of the first byte. For local memory, it is that of thread 0.
    pub host: usize,
    /// For local memory, the distance on the host from one thread's memory to the next. Otherwise it is 0.
    pub stride: usize,
    /// The size of an element, or 0 if that is not known.
    pub element_bytes: usize,
    pub name: AreaName<'a>,
}

impl<'a> MemoryArea<'a> {
    /// An area that allows no access.
    #[inline(always)]
    pub fn empty() -> Self {
        Self::on_host(0, 0, false, AreaName::Array)
    }

    #[inline(always)]
    pub fn on_host(start: u64, bytes: usize, writes: bool, name: AreaName<'a>) -> Self {
        Self { start, bytes, writes, host: start as usize, stride: 0, element_bytes: 0, name }
    }

    pub fn of(region: &'a Region) -> Self {
        let Region { start, bytes, writes, element_bytes, ref name, .. } = *region;
        Self { element_bytes, ..Self::on_host(start, bytes, writes, AreaName::Symbol(name)) }
    }

    pub fn of_array(Range { start, end }: Range<u64>) -> Self {
        Self::on_host(start, (end - start) as usize, true, AreaName::Array)
    }

    /// The part of the area that has these bytes.
    pub fn part(self, bytes: Range<usize>, name: AreaName<'a>) -> Self {
        let end = bytes.end.min(self.bytes);
        let start = bytes.start.min(end);
        Self { start: self.start + start as u64, bytes: end - start, host: self.host + start, name, ..self }
    }

    #[inline(always)]
    pub fn contains(&self, address: u64, bytes: usize) -> bool {
        let offset = address.wrapping_sub(self.start);
        offset <= self.bytes as u64 && bytes as u64 <= self.bytes as u64 - offset
    }

    /// Whether an access at a generic address is in bounds, permitted and aligned. Its size must be a power of two.
    #[inline(always)]
    pub fn allows(&self, address: u64, bytes: usize, writes: bool) -> bool {
        self.contains(address, bytes) && (self.writes || !writes) && address & (bytes as u64 - 1) == 0
    }

    /// Whether two threads can race on the area.
    #[inline(always)]
    pub fn can_race(&self) -> bool {
        self.writes && self.stride == 0
    }

    /// The host pointer for a thread's access at a generic address in the area.
    #[inline(always)]
    pub fn host_pointer(&self, thread: usize, address: u64) -> *mut u8 {
        pointer((self.host + thread * self.stride) as u64 + (address - self.start))
    }

    /// The distance from an address to the nearest byte of the area.
    pub fn distance(&self, address: u64) -> u64 {
        self.start.saturating_sub(address).max(address.saturating_sub(self.start + self.bytes.saturating_sub(1) as u64))
    }

    pub fn name(&self) -> String {
        match self.name {
            AreaName::Symbol(symbol) => fault::variable_name(symbol),
            AreaName::Parameters => "the parameters".into(),
            AreaName::Array => "an array".into(),
            AreaName::Shared => "the block's shared memory".into(),
            AreaName::Local => "the thread's local memory".into(),
            AreaName::LocalArray => "a local array".into(),
        }
    }

    /// Returns the area if it allows an access with this address operand, and otherwise describes what is wrong.
    #[inline]
    pub fn check(self, access: &MemoryAccess, operand: u64) -> Result<Self, Fault> {
        let address = access.generic_address(operand);
        if self.allows(address, access.bytes(), access.writes) { Ok(self) } else { Err(self.fault(access, operand)) }
    }

    /// Describes an access that the area does not allow.
    #[cold]
    pub fn fault(&self, access: &MemoryAccess, operand: u64) -> Fault {
        let memory = fault::Memory {
            name: &self.name(),
            start: self.start,
            bytes: self.bytes as u64,
            element_bytes: self.element_bytes as u64,
            is_writable: self.writes,
        };
        let what = fault::Access { bytes: access.bytes() as u64, writes: access.writes };
        let problem = memory.problem(what, access.generic_address(operand));
        Fault::InvalidAccess(
            operand.wrapping_add_signed(access.offset),
            problem.unwrap_or_else(|| fault::NO_MEMORY.into()),
        )
    }

    /// Makes the cache entry for a group whose accesses were found to lie in this area.
    pub fn cache_entry(&self, group: &AccessGroup) -> AccessCache {
        let access = &group.lowest;
        let size = access.bytes();
        let skipped = (self.start.next_multiple_of(size as u64) - self.start) as usize;
        // The number of aligned addresses at which this many bytes fit.
        let fitting = |bytes| (self.bytes - skipped).checked_sub(bytes).map_or(0, |spare: usize| spare / size + 1);
        AccessCache {
            start: (self.start + skipped as u64)
                .wrapping_sub(generic_offset(access.space))
                .wrapping_sub(access.offset as u64),
            host: self.host + skipped,
            spans: if self.stride == 0 { fitting(group.bytes() + group.lanes_span) as u64 } else { 0 },
            last: (fitting(group.bytes()) as i64 - 1) * size as i64,
            stride: self.stride,
        }
    }
}
