//! Checks and performs the loads and stores of a checked launch.

use std::ops::Range;

use super::report::{self, Misuse};
use super::{GangCall, Watcher};
use crate::address::{LOCAL_WINDOW, SHARED_WINDOW, window_of};
use crate::error::Fault;
use crate::ir::{MemoryAccess, Type, WatchedAccess};
use crate::run::area::MemoryArea;
use crate::run::host::{load_element, store_element};
use crate::run::strand::set_bits;
use crate::sanitizer::{Instruction, Pattern, Refusal, Taint, TaintOrigin, TaintSource, ThreadAccess};

/// Where one thread's access is.
#[derive(Clone, Copy)]
pub struct Place {
    pub lane: usize,
    /// The generic address.
    pub address: u64,
    /// The address in shadow memory, which for local memory differs from thread to thread.
    pub shadow: u64,
    pub host: *mut u8,
}

impl Place {
    /// The place of the access that has this address and has been found to lie in `area`.
    #[inline(always)]
    pub fn in_area(area: &MemoryArea, gang: &GangCall, lane: usize, address: u64) -> Self {
        let thread = gang.first_thread + lane;
        Self {
            lane,
            address,
            shadow: address + (thread * area.stride) as u64,
            host: area.host_pointer(thread, address),
        }
    }

    #[inline(always)]
    pub fn advanced(self, bytes: usize) -> Self {
        let Self { lane, address, shadow, host } = self;
        Self { lane, address: address + bytes as u64, shadow: shadow + bytes as u64, host: host.wrapping_add(bytes) }
    }

    pub fn is_global(self) -> bool {
        !matches!(window_of(self.address), SHARED_WINDOW | LOCAL_WINDOW)
    }
}

/// Whether a store leaves some of its bytes as they are. Its elements are the sources from `first_value` on.
pub fn is_unchanged(
    gang: &GangCall,
    place: Place,
    first_value: usize,
    element_bytes: usize,
    bytes: Range<usize>,
) -> bool {
    bytes.into_iter().all(|byte| {
        let stored = gang.source(first_value + byte / element_bytes, place.lane) >> (8 * (byte % element_bytes));
        // SAFETY: the byte is a part of an access that has been checked.
        stored & 0xff == unsafe { load_element(place.host.add(byte), 1) }
    })
}

impl Watcher {
    /// Checks one thread's access to shared or global memory for races, and records it.
    #[inline(always)]
    pub(super) fn record(
        &mut self,
        instruction: &Instruction,
        gang: &GangCall,
        place: Place,
        bytes: usize,
        is_unchanged: &dyn Fn(Range<usize>) -> bool,
    ) -> Result<(), Fault> {
        let access = ThreadAccess { thread: gang.first_thread + place.lane, address: place.address, bytes };
        match self.shadow.page(place.shadow).history.add(&self.order, instruction, access, is_unchanged) {
            Ok(()) => Ok(()),
            Err(refusal) => Err(self.refuse(instruction, gang, refusal)),
        }
    }

    #[cold]
    fn refuse(&mut self, instruction: &Instruction, gang: &GangCall, refusal: Refusal) -> Fault {
        let (stamp, address, cause) = match refusal {
            Refusal::Race(stamp, address, cause) => (stamp, address, cause),
            Refusal::OutOfMemory(error) => return Fault::Failed(error.into()),
        };
        // A read that comes before the write that it was meant to follow finds the memory unwritten.
        if self.taints.has_origin_at(instruction.sites[stamp.site()].ptx_offset) {
            self.first_misuse = None;
        }
        report::race(gang, &self.order, instruction, (stamp, address, cause))
    }

    pub(super) fn load_or_store(
        &mut self,
        instruction: &Instruction,
        access: &MemoryAccess,
        watched: &WatchedAccess,
        gang: &mut GangCall,
    ) -> Result<(), (usize, Fault)> {
        let bytes = access.bytes();
        let size = access.element.bytes();
        let is_strong = access.order.is_atomic();
        // Lanes that only barriers order are alike, so two that read one address stand for any more that do.
        let may_skip = !access.writes && !is_strong && self.order.has_only_barriers();
        let mut recent = [u64::MAX; 2];
        let mut area = MemoryArea::empty();
        for lane in set_bits(gang.mask) {
            let operand = gang.source(0, lane);
            let operand = if gang.call.wide_sources[0] { operand } else { operand as i32 as u64 };
            let address = access.generic_address(operand);
            if !area.allows(address, bytes, access.writes) {
                let found = match &watched.local_array {
                    Some(array) => gang.thread(lane).local_array(gang.frame, array).check(access, operand),
                    None => gang.thread(lane).area_of(access, operand),
                };
                area = found.map_err(|fault| (lane, fault))?;
            }
            let place = Place::in_area(&area, gang, lane, address);
            let is_repeat = may_skip && recent == [address; 2];
            if is_repeat && gang.call.is_uniform {
                break;
            }
            recent = [recent[1], address];
            let recorded = match area.can_race() && !is_repeat {
                true if is_strong => self.record_strong(instruction, gang, place, access, None),
                true => {
                    self.record(instruction, gang, place, bytes, &|bytes| is_unchanged(gang, place, 1, size, bytes))
                }
                false => Ok(()),
            };
            recorded.map_err(|fault| (lane, fault))?;
            if access.writes {
                self.store(access, &area, gang, place).map_err(|fault| (lane, fault))?;
            } else {
                self.load(access, &area, gang, place);
            }
        }
        Ok(())
    }

    /// Loads one thread's values, and their taints if the call has results for those.
    #[inline(always)]
    fn load(&mut self, access: &MemoryAccess, area: &MemoryArea, gang: &mut GangCall, place: Place) {
        let ty = access.element;
        let has_taints = gang.call.wide_results.len() > access.count;
        for index in 0..access.count {
            let element = place.advanced(index * ty.bytes());
            // SAFETY: the area allows the whole access, so each element of it is aligned and in bounds.
            let mut value = unsafe { load_element(element.host, ty.bytes()) };
            if has_taints {
                let unwritten = if area.writes {
                    self.shadow.page(element.shadow).unwritten_bits(element.shadow, ty.bytes())
                } else {
                    0
                };
                let taint = if unwritten == 0 { Taint::NONE } else { self.load_taint(gang, element, ty) };
                // What an earlier launch left in the memory must not affect the verdict.
                value &= !unwritten;
                gang.set_result(access.count + index, place.lane, taint.0.into());
            }
            gang.set_result(index, place.lane, if ty.bits < 32 { ty.extend(value) } else { value });
        }
    }

    pub(super) fn load_taint(&mut self, gang: &GangCall, element: Place, ty: Type) -> Taint {
        let origin = |is_whole| {
            let source = TaintSource::Memory { address: element.address, element_bytes: ty.bytes(), is_whole };
            TaintOrigin { ptx_offset: gang.call.ptx_offset, source }
        };
        self.shadow.page(element.shadow).load_taint(&mut self.taints, element.shadow, ty, origin)
    }

    /// Stores one thread's values and their taints.
    #[inline(always)]
    fn store(&mut self, access: &MemoryAccess, area: &MemoryArea, gang: &GangCall, place: Place) -> Result<(), Fault> {
        let size = access.element.bytes();
        let mut copied = Taint::NONE;
        for index in 0..access.count {
            let element = place.advanced(index * size);
            // SAFETY: the area allows the whole access, so each element of it is aligned, in bounds and writable.
            unsafe { store_element(element.host, size, gang.source(1 + index, place.lane)) };
            match gang.taint(1 + access.count + index, place.lane) {
                Taint::NONE => self.shadow.page(element.shadow).mark_written(element.shadow, size),
                taint => copied = copied.max(self.store_taint(gang, element, size, taint)?),
            }
        }
        if copied == Taint::NONE { Ok(()) } else { self.check_copy(access, area, gang, place, copied) }
    }

    /// Stores an element's taint. Returns the taint if the element is a copy of unwritten bits in global memory.
    #[cold]
    pub(super) fn store_taint(
        &mut self,
        gang: &GangCall,
        element: Place,
        bytes: usize,
        taint: Taint,
    ) -> Result<Taint, Fault> {
        let Pattern { bits, is_computed } = self.taints.pattern(taint);
        let page = self.shadow.page(element.shadow);
        page.store_taint(element.shadow, bytes, bits, taint);
        if !element.is_global() || page.unwritten_bits(element.shadow, bytes) == 0 {
            return Ok(Taint::NONE);
        }
        if is_computed {
            self.misuse(gang, element.lane, taint, Misuse::Result(element.address, bytes))?;
        }
        Ok(taint)
    }

    /// Checks a store that has copied unwritten bits to global memory. They may be a struct's padding, unless they now
    /// fill a whole element, or the element is one number that was made from a wholly unwritten one elsewhere.
    #[cold]
    fn check_copy(
        &mut self,
        access: &MemoryAccess,
        area: &MemoryArea,
        gang: &GangCall,
        place: Place,
        taint: Taint,
    ) -> Result<(), Fault> {
        if (access.count, access.bytes()) == (1, area.element_bytes)
            && let Some(TaintOrigin { source: TaintSource::Memory { address, is_whole: true, .. }, .. }) =
                self.taints.origin(taint)
            && address != place.address
        {
            return self.misuse(gang, place.lane, taint, Misuse::Result(place.address, access.bytes()));
        }
        let element_bytes = match area.element_bytes {
            // Memory of no known type may hold structs, whose padding is shorter than their alignment.
            0 => area.bytes.min(16),
            1 => access.bytes(),
            known => known,
        } as u64;
        let first = place.address - (place.address - area.start) % element_bytes;
        for element in (first..place.address + access.bytes() as u64).step_by(element_bytes as usize) {
            if (element..element + element_bytes).all(|byte| self.shadow.page(byte).holds_unwritten_copy(byte)) {
                return self.misuse(gang, place.lane, taint, Misuse::Result(element, access.element.bytes()));
            }
        }
        Ok(())
    }
}
