//! Checks and performs the surface loads and stores of a checked launch.

use std::ops::Range;

use super::access::{Place, is_unchanged};
use super::report::Misuse;
use super::{GangCall, Watcher};
use crate::address::pointer;
use crate::error::Fault;
use crate::ir::{SurfaceAccess, Type, TypeKind};
use crate::run::host::{load_unaligned, store_unaligned};
use crate::sanitizer::{Instruction, Taint};

/// The values to store follow the handle and three coordinates.
const FIRST_VALUE: usize = 4;

impl Watcher {
    /// Checks and performs one thread's surface load or store.
    pub(super) fn surface(
        &mut self,
        instruction: &Instruction,
        access: SurfaceAccess,
        gang: &mut GangCall,
        lane: usize,
    ) -> Result<(), Fault> {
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
