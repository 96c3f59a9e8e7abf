//! Remembers the accesses to one page of memory, and finds data races among them.
//!
//! The page is divided into *cells* of the size of its smallest access. For weak reads, weak writes, strong reads and
//! strong writes, a cell keeps two accesses each: the last one, and of the earlier ones that no barrier separates from
//! it, the one whose thread is furthest away. If a barrier orders those two before a later access, it orders all the
//! others too. Each of these eight *planes* is allocated only when the page first needs it.

use std::ops::Range;

use super::PAGE_BYTES;
use super::order::{Known, Order, Stamp};
use crate::error::{Result, zeroed_vec};
use crate::ir::{AccessKind, Scope, Site};

// The first plane of each pair.
const WEAK_READS: usize = 0;
const WEAK_WRITES: usize = 2;
const STRONG_READS: usize = 4;
const STRONG_WRITES: usize = 6;

/// One thread's access. It is aligned to its size, which is a power of two.
#[derive(Clone, Copy)]
pub struct ThreadAccess {
    pub thread: usize,
    /// The generic address.
    pub address: u64,
    pub bytes: usize,
}

/// What all the lanes of one instruction have in common.
pub struct Instruction<'a> {
    pub sites: &'a [Site],
    site: u32,
    /// The first of the planes in which its accesses are recorded.
    plane: usize,
    /// A bit for each plane whose accesses it can race with.
    conflicts: u8,
}

impl<'a> Instruction<'a> {
    /// `has_narrow_scopes` says whether any site is strong only within its block.
    pub fn new(sites: &'a [Site], site: u32, has_narrow_scopes: bool) -> Self {
        let Site { kind, order, .. } = sites[site as usize];
        let writes = kind != AccessKind::Load;
        let plane = 4 * usize::from(order.is_atomic()) + 2 * usize::from(writes);
        let of_both_strengths = if writes { 0b1111_1111 } else { 0b1100_1100 };
        let conflicts =
            if order.is_atomic() && !has_narrow_scopes { of_both_strengths & 0xf } else { of_both_strengths };
        Self { sites, site, plane, conflicts }
    }

    pub fn site(&self) -> Site {
        self.sites[self.site as usize]
    }
}

/// Why an access is not recorded.
pub enum Refusal {
    /// It races with this earlier access, at this address.
    Race(Stamp, u64, Cause),
    OutOfMemory(crate::error::Error),
}

/// What two accesses that race are missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    SameWarp,
    SameBlock,
    OtherBlock,
    /// The later thread has read a flag that the earlier one released, and has had no fence since.
    NoAcquire,
    /// Both are strong, but one only within its own block.
    NarrowScope,
}

pub struct History {
    /// The base-2 logarithm of a cell's size.
    shift: u32,
    /// A bit for each plane that has been allocated.
    present: u8,
    is_shared: bool,
    planes: [Box<[Stamp]>; 8],
}

impl History {
    pub fn new(is_shared: bool) -> Self {
        Self { shift: PAGE_BYTES.ilog2(), present: 0, is_shared, planes: Default::default() }
    }

    /// Splits the cells into smaller ones, each of which inherits its accesses.
    #[cold]
    fn refine(&mut self, shift: u32) -> Result<()> {
        for plane in self.planes.iter_mut().filter(|plane| !plane.is_empty()) {
            let mut finer = zeroed_vec(PAGE_BYTES >> shift)?;
            finer.chunks_mut(1 << (self.shift - shift)).zip(&**plane).for_each(|(cells, &stamp)| cells.fill(stamp));
            *plane = finer.into();
        }
        self.shift = shift;
        Ok(())
    }

    #[cold]
    fn allocate(&mut self, plane: usize) -> Result<()> {
        self.planes[plane] = zeroed_vec(PAGE_BYTES >> self.shift)?.into();
        self.present |= 1 << plane;
        Ok(())
    }

    #[inline(always)]
    fn get(&self, plane: usize, cell: usize) -> Stamp {
        if cell < self.planes[plane].len() { self.planes[plane][cell] } else { Stamp::NONE }
    }

    #[inline(always)]
    fn set(&mut self, plane: usize, cell: usize, stamp: Stamp) -> Result<(), Refusal> {
        if self.present >> plane & 1 == 0 {
            if stamp == Stamp::NONE {
                return Ok(());
            }
            self.allocate(plane).map_err(Refusal::OutOfMemory)?;
        }
        self.planes[plane][cell] = stamp;
        Ok(())
    }

    /// Whether the byte at an address has a strong write that no barrier orders before this thread.
    pub fn has_foreign_strong_write(&self, order: &Order, thread: usize, address: u64) -> bool {
        let cell = (address as usize % PAGE_BYTES) >> self.shift;
        let is_foreign = |plane| order.distance(self.get(plane, cell), thread, self.is_shared) != 0;
        is_foreign(STRONG_WRITES) || is_foreign(STRONG_WRITES + 1)
    }

    /// Checks an access against the earlier ones, and records it. `is_unchanged` says whether a store leaves a range of
    /// its own bytes as they are.
    #[inline(always)]
    pub fn add(
        &mut self,
        order: &Order,
        instruction: &Instruction,
        access: ThreadAccess,
        is_unchanged: &dyn Fn(Range<usize>) -> bool,
    ) -> Result<(), Refusal> {
        let ThreadAccess { thread, address, bytes } = access;
        if bytes >> self.shift == 0 {
            self.refine(bytes.ilog2()).map_err(Refusal::OutOfMemory)?;
        }
        let stamp = order.stamp(thread, instruction.site);
        let first = (address as usize % PAGE_BYTES) >> self.shift;
        for cell in first..first + (bytes >> self.shift) {
            // An unordered store of the same value, which a later store of another value would still race with.
            let mut twin = Stamp::NONE;
            let mut planes = self.present & instruction.conflicts;
            while planes != 0 {
                let plane = planes.trailing_zeros() as usize;
                planes &= planes - 1;
                let earlier = self.planes[plane][cell];
                if order.distance(earlier, thread, self.is_shared) != 0 {
                    let start = (cell - first) << self.shift;
                    let address = address + start as u64;
                    match self.cause_of_race(order, instruction, thread, earlier, address) {
                        None => {}
                        Some(_)
                            if both_store(instruction, earlier) && is_unchanged(start..start + (1 << self.shift)) =>
                        {
                            twin = earlier
                        }
                        Some(cause) => return Err(Refusal::Race(earlier, address, cause)),
                    }
                }
            }
            if instruction.plane == WEAK_WRITES {
                self.forget_all_but_weak_writes(cell);
                self.set(WEAK_WRITES + 1, cell, twin)?;
            } else {
                self.keep_furthest(order, instruction.plane, cell, thread)?;
            }
            self.set(instruction.plane, cell, stamp)?;
        }
        Ok(())
    }

    /// Forgets the accesses that a weak write has been checked against. Whatever follows the write follows them too.
    #[inline(always)]
    fn forget_all_but_weak_writes(&mut self, cell: usize) {
        let mut planes = self.present & (3 << WEAK_READS | 3 << STRONG_READS | 3 << STRONG_WRITES);
        while planes != 0 {
            self.planes[planes.trailing_zeros() as usize][cell] = Stamp::NONE;
            planes &= planes - 1;
        }
    }

    /// Moves the last access of a pair of planes to the second plane, if it is the further from a thread.
    #[inline(always)]
    fn keep_furthest(&mut self, order: &Order, plane: usize, cell: usize, thread: usize) -> Result<(), Refusal> {
        let last = self.get(plane, cell);
        let distance = order.distance(last, thread, self.is_shared);
        if distance != 0 && distance > order.distance(self.get(plane + 1, cell), thread, self.is_shared) {
            self.set(plane + 1, cell, last)?;
        }
        Ok(())
    }

    /// Decides whether an earlier access races with a thread's, given that no barrier of the whole block or warp lies
    /// between them.
    #[cold]
    fn cause_of_race(
        &self,
        order: &Order,
        instruction: &Instruction,
        thread: usize,
        stamp: Stamp,
        address: u64,
    ) -> Option<Cause> {
        let earlier = instruction.sites[stamp.site()];
        let later = instruction.site();
        let distance = order.distance(stamp, thread, self.is_shared);
        let are_strong = earlier.order.is_atomic() && later.order.is_atomic();
        let is_narrow = earlier.order.scope() == Scope::Block || later.order.scope() == Scope::Block;
        if are_strong && !(is_narrow && distance == 3) {
            return None;
        }
        if earlier.kind == AccessKind::Load {
            // A warp collective does not make writes visible. But a lane that takes part in one has finished its reads.
            if distance == 1 && order.has_met_since(thread, stamp) {
                return None;
            }
        } else if earlier.order.is_atomic() && !are_strong && order.has_observed(thread, stamp, address) {
            return None;
        }
        match order.knows(thread, stamp) {
            Known::Acquired => None,
            // Only a weak read can be served too early, from a cache or a register.
            Known::Seen if instruction.plane == WEAK_READS => Some(Cause::NoAcquire),
            Known::Seen => None,
            Known::No if are_strong => Some(Cause::NarrowScope),
            Known::No => Some([Cause::SameWarp, Cause::SameBlock, Cause::OtherBlock][usize::from(distance) - 1]),
        }
    }
}

fn both_store(instruction: &Instruction, earlier: Stamp) -> bool {
    instruction.site().kind == AccessKind::Store && instruction.sites[earlier.site()].kind == AccessKind::Store
}
