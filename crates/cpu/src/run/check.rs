//! The slow path of the machine code's checks, which finds the memory of accesses that miss their cache.

use super::area::MemoryArea;
use super::context::{CodeContext, MAX_LANES, lane_of};
use super::host::{load_element, store_element};
use super::memory::{Thread, WorkerMemory};
use super::strand::set_bits;
use crate::analysis::Uniformity;
use crate::error::ThreadFault;
use crate::ir::MemoryAccess;

/// Accesses of one size and state space, at constant offsets from one address, which share a check.
#[derive(Clone)]
pub struct AccessGroup {
    /// Each access with the offset of its instruction in the PTX, in the order of the code.
    pub accesses: Vec<(MemoryAccess, usize)>,
    /// The access with the lowest offset.
    pub lowest: MemoryAccess,
    highest_offset: i64,
    /// The index of the group's [`AccessCache`](super::AccessCache).
    pub cache: usize,
    /// The distance from the first lane's address to the last lane's, if they are evenly spaced.
    pub lanes_span: usize,
    /// Set if the code loads at evenly spaced addresses for all lanes, though those of inactive lanes may be invalid.
    /// The runtime then copies what the active lanes load to this offset in the context, with the lanes this far apart.
    pub copy: Option<(usize, usize)>,
}

impl AccessGroup {
    pub fn new(access: MemoryAccess, ptx_offset: usize) -> Self {
        let accesses = vec![(access, ptx_offset)];
        Self { accesses, lowest: access, highest_offset: access.offset, cache: 0, lanes_span: 0, copy: None }
    }

    pub fn add(&mut self, access: MemoryAccess, ptx_offset: usize) {
        self.accesses.push((access, ptx_offset));
        self.highest_offset = self.highest_offset.max(access.offset);
        if access.offset < self.lowest.offset {
            self.lowest = access;
        }
    }

    /// The distance from the first byte that a lane accesses to just past the last, if it also accessed this offset.
    pub fn bytes_with(&self, offset: i64) -> usize {
        self.highest_offset.max(offset).abs_diff(self.lowest.offset.min(offset)) as usize + self.lowest.bytes()
    }

    /// The distance from the first byte that a lane accesses to just past the last.
    pub fn bytes(&self) -> usize {
        self.bytes_with(self.highest_offset)
    }

    /// Checks the accesses of the lanes in `mask`, and refills the cache. Each lane's host address for the lowest
    /// access is left in the first result, and an inactive lane gets that of the first active one.
    pub(super) fn check(
        &self,
        context: &mut CodeContext,
        address: Uniformity,
        (memory, first_thread): (&WorkerMemory, usize),
        mask: u32,
    ) -> Result<(), ThreadFault> {
        let operands: [u64; MAX_LANES] = std::array::from_fn(|lane| address_operand(context, address, lane));
        let mut area = MemoryArea::empty();
        let mut hosts = [0; MAX_LANES];
        for (access, ptx_offset) in &self.accesses {
            let distance = (access.offset - self.lowest.offset) as usize;
            for lane in set_bits(mask) {
                let thread = Thread { memory, number: first_thread + lane };
                let address = access.generic_address(operands[lane]);
                if !area.allows(address, access.bytes(), access.writes) {
                    let fail = |fault| ThreadFault { fault, thread: thread.number, ptx_offset: *ptx_offset };
                    area = thread.area_of(access, operands[lane]).map_err(fail)?;
                }
                let host = area.host_pointer(thread.number, address);
                hosts[lane] = host.addr().wrapping_sub(distance) as u64;
                if let Some((start, stride)) = self.copy {
                    let copy = &mut context.scratch_at(start)[lane * stride + distance..][..access.bytes()];
                    for (index, chunk) in copy.chunks_mut(8).enumerate() {
                        // SAFETY: the area allows the whole access, so each part of it is aligned and in bounds.
                        let bits = unsafe { load_element(host.add(8 * index), chunk.len()) };
                        // SAFETY: the scratch memory is aligned to 16 bytes, and the offset is a multiple of the size.
                        unsafe { store_element(chunk.as_mut_ptr(), chunk.len(), bits) };
                    }
                }
            }
        }
        let leader = hosts[mask.trailing_zeros() as usize];
        context.results[0] = std::array::from_fn(|lane| if mask >> lane & 1 == 1 { hosts[lane] } else { leader });
        // SAFETY: `Worker::begin` allocated as many caches as the program has.
        unsafe { context.caches.add(self.cache).write(area.cache_entry(self)) };
        Ok(())
    }
}

/// One lane's address operand. The code passes the parts of an address with this uniformity: a scalar base in the first
/// operand, and the rest in the second.
#[inline(always)]
fn address_operand(context: &CodeContext, uniformity: Uniformity, lane: usize) -> u64 {
    let [[base, ..], rest, ..] = &context.operands;
    let Uniformity::Indexed { scale, is_signed, step } = uniformity else {
        return if uniformity == Uniformity::Varying { rest[lane] } else { *base };
    };
    let index = match step {
        Some(step) => (lane_of(rest, false, 0) as i32).wrapping_add(step.wrapping_mul(lane as i32)),
        None => lane_of(rest, false, lane) as i32,
    };
    let index = if is_signed { i64::from(index) } else { i64::from(index as u32) };
    base.wrapping_add_signed(index.wrapping_mul(scale))
}
