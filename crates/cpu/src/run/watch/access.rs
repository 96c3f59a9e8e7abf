//! Checks and performs the accesses to memory of a checked launch.

use std::ops::Range;

use super::report::{self, Misuse};
use super::{GangCall, MemoryTask, Watcher};
use crate::address::{LOCAL_WINDOW, SHARED_WINDOW, pointer, window_of};
use crate::error::Fault;
use crate::ir::{
    AccessKind, AtomicOp, Effect, MbarrierOp, MemoryAccess, Op, Scope, SurfaceAccess, Type, TypeKind, Use,
    WatchedAccess,
};
use crate::run::area::MemoryArea;
use crate::run::context::MAX_OPERANDS;
use crate::run::effects::EffectClosure;
use crate::run::host::{load_element, load_unaligned, store_element, store_unaligned};
use crate::run::memory::Thread;
use crate::run::strand::set_bits;
use crate::sanitizer::{Instruction, Pattern, Refusal, Taint, TaintOrigin, TaintSource, ThreadAccess};

/// Where one thread's access is.
#[derive(Clone, Copy)]
struct Place {
    lane: usize,
    /// The generic address.
    address: u64,
    /// The address in shadow memory, which for local memory differs from thread to thread.
    shadow: u64,
    host: *mut u8,
}

impl Place {
    /// The place of the access that has this address and has been found to lie in `area`.
    #[inline(always)]
    fn in_area(area: &MemoryArea, gang: &GangCall, lane: usize, address: u64) -> Self {
        let thread = gang.first_thread + lane;
        Self {
            lane,
            address,
            shadow: address + (thread * area.stride) as u64,
            host: area.host_pointer(thread, address),
        }
    }

    #[inline(always)]
    fn advanced(self, bytes: usize) -> Self {
        let Self { lane, address, shadow, host } = self;
        Self { lane, address: address + bytes as u64, shadow: shadow + bytes as u64, host: host.wrapping_add(bytes) }
    }

    fn is_global(self) -> bool {
        !matches!(window_of(self.address), SHARED_WINDOW | LOCAL_WINDOW)
    }
}

/// Whether a store leaves some of its bytes as they are. Its elements are the sources from `first_value` on.
fn is_unchanged(gang: &GangCall, place: Place, first_value: usize, element_bytes: usize, bytes: Range<usize>) -> bool {
    bytes.into_iter().all(|byte| {
        let stored = gang.source(first_value + byte / element_bytes, place.lane) >> (8 * (byte % element_bytes));
        // SAFETY: the byte is a part of an access that has been checked.
        stored & 0xff == unsafe { load_element(place.host.add(byte), 1) }
    })
}

impl Watcher {
    pub(super) fn access(
        &mut self,
        task: &MemoryTask,
        watched: &WatchedAccess,
        gang: &mut GangCall,
    ) -> Result<(), (usize, Fault)> {
        let instruction = Instruction::new(&gang.worker.job.program.sites, watched.site, self.has_narrow_scopes);
        if let MemoryTask::LoadOrStore(access) = task {
            return self.load_or_store(&instruction, access, watched, gang);
        }
        set_bits(gang.mask).try_for_each(|lane| {
            let outcome = match task {
                MemoryTask::Effect(effect, access, perform) => {
                    self.effect(&instruction, (*effect, access, perform), watched, gang, lane)
                }
                MemoryTask::Surface(access) => self.surface(&instruction, *access, gang, lane),
                MemoryTask::LoadOrStore(_) => Ok(()),
            };
            outcome.map_err(|fault| (lane, fault))
        })
    }

    /// Checks one thread's access to shared or global memory for races, and records it.
    #[inline(always)]
    fn record(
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

    /// Does what [`record`](Self::record) does for a strong access, which may also pass on what fences have released.
    /// `update` is the operation of an atomic whose result is used.
    fn record_strong(
        &mut self,
        instruction: &Instruction,
        gang: &GangCall,
        place: Place,
        access: &MemoryAccess,
        update: Option<AtomicOp>,
    ) -> Result<(), Fault> {
        let thread = gang.first_thread + place.lane;
        let kind = instruction.site().kind;
        let order = access.order;
        let scope = if place.is_global() { order.scope() } else { Scope::Block };
        // CUDA's own example of a last block that sums the others' results has no fence after it takes its ticket. And
        // within a block, the GPU has no cache that such a fence would be needed for.
        let acquires = match update {
            _ if order.acquires() => Some(scope),
            Some(AtomicOp::Increment | AtomicOp::Decrement) => Some(scope),
            Some(AtomicOp::Elementwise(Op::Add)) if gang.source(1, place.lane) != 0 => Some(scope),
            Some(_) => Some(Scope::Block),
            None => None,
        };
        let reads = kind == AccessKind::Load || acquires.is_some();
        let word_bytes = access.bytes().min(4);
        for offset in (0..access.bytes()).step_by(word_bytes) {
            let word = place.advanced(offset);
            if reads {
                if self.shadow.page(word.shadow).history.has_foreign_strong_write(&self.order, thread, word.address) {
                    self.order.observe(thread, word.address);
                }
                self.order.read_flag(thread, word.address, scope, acquires);
            }
        }
        let is_unchanged = |bytes| is_unchanged(gang, place, 1, access.element.bytes(), bytes);
        self.record(instruction, gang, place, access.bytes(), &is_unchanged)?;
        if kind != AccessKind::Load {
            for address in (place.address..).step_by(word_bytes).take(access.bytes() / word_bytes) {
                self.order.write_flag(thread, address, scope, order.releases(), kind == AccessKind::Update);
            }
        }
        Ok(())
    }

    fn load_or_store(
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

    fn load_taint(&mut self, gang: &GangCall, element: Place, ty: Type) -> Taint {
        let source = TaintSource::Memory { address: element.address, element_bytes: ty.bytes() };
        let origin = TaintOrigin { ptx_offset: gang.call.ptx_offset, source };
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
    fn store_taint(&mut self, gang: &GangCall, element: Place, bytes: usize, taint: Taint) -> Result<Taint, Fault> {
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
    /// fill a whole element.
    #[cold]
    fn check_copy(
        &mut self,
        access: &MemoryAccess,
        area: &MemoryArea,
        gang: &GangCall,
        place: Place,
        taint: Taint,
    ) -> Result<(), Fault> {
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

    /// Checks and performs one thread's atomic, operation on an `mbarrier`, or load of a prefix.
    fn effect(
        &mut self,
        instruction: &Instruction,
        (effect, access, perform): (Effect, &MemoryAccess, &EffectClosure),
        watched: &WatchedAccess,
        gang: &mut GangCall,
        lane: usize,
    ) -> Result<(), Fault> {
        let thread = gang.thread(lane);
        let sources = &mut [0; MAX_OPERANDS][..watched.sources];
        sources.iter_mut().enumerate().for_each(|(index, source)| *source = gang.source(index, lane));
        let address = access.generic_address(sources[0]);
        let mut taint = Taint::NONE;
        if let Effect::LoadPrefix(_) = effect {
            let byte = MemoryAccess { element: Type::new(TypeKind::Bits, 8), count: 1, ..*access };
            for offset in 0..sources[1].min(access.bytes() as u64) {
                let area = thread.area_of(&byte, sources[0].wrapping_add(offset))?;
                if !area.can_race() {
                    break;
                }
                self.record(instruction, gang, Place::in_area(&area, gang, lane, address + offset), 1, &|_| false)?;
            }
        } else {
            let area = thread.area_of(access, sources[0])?;
            let place = Place::in_area(&area, gang, lane, address);
            let update = match effect {
                Effect::Atomic(op, _) if watched.results > 0 => Some(op),
                _ => None,
            };
            match area.can_race() {
                true if access.order.is_atomic() => self.record_strong(instruction, gang, place, access, update)?,
                true => self.record(instruction, gang, place, access.bytes(), &|_| false)?,
                false => {}
            }
            taint = self.update_taints(effect, access, watched, gang, place)?;
        }
        let results = &mut [0; MAX_OPERANDS][..watched.results];
        perform(&thread, sources, results)?;
        for (index, &result) in results.iter().enumerate() {
            gang.set_result(index, lane, result);
            gang.set_result(watched.results + index, lane, taint.0.into());
        }
        Ok(())
    }

    /// Updates the taints in memory for an atomic or an operation on an `mbarrier`. Returns the old value's taint.
    fn update_taints(
        &mut self,
        effect: Effect,
        access: &MemoryAccess,
        watched: &WatchedAccess,
        gang: &GangCall,
        place: Place,
    ) -> Result<Taint, Fault> {
        let size = access.element.bytes();
        let elements = || (0..access.count).map(|index| place.advanced(index * size));
        let old = elements().map(|element| self.load_taint(gang, element, access.element)).max().unwrap_or_default();
        let operands = (watched.sources..gang.call.wide_sources.len()).map(|index| gang.taint(index, place.lane));
        let operand = operands.max().unwrap_or_default();
        let new = match effect {
            Effect::Atomic(AtomicOp::Exchange, _) | Effect::Mbarrier(MbarrierOp::Initialise, _) => operand,
            Effect::Mbarrier(..) if old != Taint::NONE => {
                self.misuse(gang, place.lane, old, Misuse::Use(Use::Operand))?;
                Taint::NONE
            }
            _ => old.max(operand).computed(),
        };
        if old != Taint::NONE || new != Taint::NONE {
            for element in elements() {
                self.store_taint(gang, element, size, new)?;
            }
        }
        Ok(old.computed())
    }

    /// Checks and performs one thread's surface load or store.
    fn surface(
        &mut self,
        instruction: &Instruction,
        access: SurfaceAccess,
        gang: &mut GangCall,
        lane: usize,
    ) -> Result<(), Fault> {
        /// The values to store follow the handle and three coordinates.
        const FIRST_VALUE: usize = 4;
        let SurfaceAccess { bytes: size, count, writes, .. } = access;
        let image = gang.thread(lane).image(gang.source(0, lane))?;
        image.check(access.geometry, false)?;
        let Some(address) = image.locate(access, [1, 2, 3].map(|index| gang.source(index, lane) as i32))? else {
            (0..2 * count).for_each(|index| gang.set_result(index, lane, 0));
            return Ok(());
        };
        let place = Place { lane, address, shadow: address, host: pointer(address) };
        // A row need not be aligned for an access that is wider than a texel.
        let aligned = |bytes: usize| 1 << (address | bytes as u64).trailing_zeros();
        let piece: usize = aligned(size * count);
        for offset in (0..size * count).step_by(piece).filter(|_| image.writes) {
            let is_unchanged = |bytes: Range<usize>| {
                is_unchanged(gang, place, FIRST_VALUE, size, offset + bytes.start..offset + bytes.end)
            };
            self.record(instruction, gang, place.advanced(offset), piece, &is_unchanged)?;
        }
        let piece: usize = aligned(size);
        for index in 0..count {
            let element = place.advanced(index * size);
            let pieces = (0..size).step_by(piece).map(|offset| element.advanced(offset));
            if writes {
                // SAFETY: `locate` found the access to be within the image, and the image to be writable.
                unsafe { store_unaligned(element.host, size, gang.source(FIRST_VALUE + index, lane)) };
                pieces.for_each(|part| self.shadow.page(part.shadow).mark_written(part.shadow, piece));
                // A texel has no padding.
                let taint = gang.taint(FIRST_VALUE + count + index, lane);
                if taint != Taint::NONE && self.taints.pattern(taint).bits << (64 - 8 * size) != 0 {
                    self.misuse(gang, lane, taint, Misuse::Result(element.address, size))?;
                }
            } else {
                let ty = Type::new(TypeKind::Bits, 8 * piece as u32);
                let taint = pieces.filter(|_| image.writes).map(|part| self.load_taint(gang, part, ty)).max();
                let taint = taint.map_or(Taint::NONE, |taint| if piece == size { taint } else { taint.computed() });
                // SAFETY: `locate` found the access to be within the image.
                let value = unsafe { load_unaligned(element.host, size) };
                gang.set_result(index, lane, value & !self.taints.pattern(taint).bits);
                gang.set_result(count + index, lane, taint.0.into());
            }
        }
        Ok(())
    }
}

impl<'a> GangCall<'a> {
    fn thread(&self, lane: usize) -> Thread<'a> {
        Thread { memory: &self.worker.memory, number: self.first_thread + lane }
    }
}
