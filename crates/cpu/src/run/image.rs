//! The layout of images in host memory, and surface loads and stores.

use cugl_ptx::fault;

use super::context::{Operand, SurfaceCache, lane_of, set_lane, words_of};
use super::host::{load_unaligned, store_unaligned};
use super::strand::set_bits;
use crate::address::pointer;
use crate::error::Fault;
use crate::ir::{BoundaryMode, Geometry, SurfaceAccess};
use crate::launch::{Image, ImageKind};

impl Image {
    /// The size of a mip level.
    #[inline]
    pub(super) fn level_size(&self, level: u32) -> [u32; 3] {
        let halved = |side: u32| (side >> level).max(side.min(1));
        let [width, height, depth] = self.size;
        [halved(width), halved(height), if self.kind == ImageKind::Volume { halved(depth) } else { depth }]
    }

    /// The offset in bytes of a mip level from the first.
    pub(super) fn level_offset(&self, level: u32) -> usize {
        let texels = |level| self.level_size(level).map(|side| side as usize).iter().product::<usize>();
        (0..level).map(texels).sum::<usize>() * self.format.bytes
    }

    /// Checks that the image has the geometry that an instruction expects, and is a texture or a surface as it expects.
    #[inline(always)]
    pub(super) fn check(&self, geometry: Geometry, is_texture: bool) -> Result<(), Fault> {
        let actual = match self.kind {
            ImageKind::Layered => Geometry::Layered,
            ImageKind::Volume => Geometry::Volume,
            ImageKind::Flat => Geometry::Flat,
        };
        let is_same_geometry = geometry == actual || (geometry, actual) == (Geometry::Line, Geometry::Flat);
        if is_same_geometry && self.sampling.is_some() == is_texture {
            return Ok(());
        }
        Err(Fault::InvalidAccess(self.address, fault::wrong_image(self.name, geometry, is_texture)))
    }

    /// Checks one thread's surface access, and returns the host address of its first byte. Returns `None` if it is
    /// outside the image and so does nothing.
    #[inline(always)]
    pub(super) fn locate(&self, access: SurfaceAccess, at: [i32; 3]) -> Result<Option<u64>, Fault> {
        let SurfaceAccess { boundary, writes, .. } = access;
        let bytes = (access.count * access.bytes) as i64;
        let [width, height, depth] = self.size.map(i64::from);
        let row_bytes = width * self.format.bytes as i64;
        // The largest valid coordinates. That of x is negative if a row is narrower than the access.
        let last = [(row_bytes - bytes) & -bytes, height - 1, depth - 1];
        let [x, y, z] = std::array::from_fn(|axis| i64::from(at[axis]).min(last[axis]).max(0));
        let is_inside = [x, y, z] == at.map(i64::from) && last[0] >= 0;
        let is_misaligned = i64::from(at[0]) & (bytes - 1) != 0;
        if (writes && !self.writes) || is_misaligned || (boundary == BoundaryMode::Trap && !is_inside) {
            let size = [row_bytes as u32, self.size[1], self.size[2]];
            let surface = fault::Surface { name: self.name, size, is_writable: self.writes };
            let problem = surface.problem(fault::Access { bytes: bytes as u64, writes }, at);
            return Err(Fault::InvalidAccess(self.address, problem));
        }
        let touches_memory = is_inside || boundary == BoundaryMode::Clamp && last[0] >= 0;
        Ok(touches_memory.then(|| self.address + (x + row_bytes * (y + height * z)) as u64))
    }

    /// Makes the cache entry for an access by a gang of this many lanes, which this surface has allowed.
    pub(super) fn cache_entry(&self, handle: u64, access: SurfaceAccess, lanes: usize) -> SurfaceCache {
        let bytes = (access.count * access.bytes) as u64;
        let [width, height, depth] = self.size.map(u64::from);
        let row_bytes = width * self.format.bytes as u64;
        let width = if self.bytes() == 0 { 0 } else { row_bytes / bytes };
        SurfaceCache {
            handle,
            host: self.address,
            width,
            runs: (width + 1).saturating_sub(lanes as u64),
            run_starts: (self.bytes() as u64 + 1).saturating_sub(lanes as u64 * bytes),
            sides: [height, depth],
            pitches: [row_bytes, row_bytes * height],
        }
    }

    /// Performs a surface load or store for the lanes in `mask`. The sources are three coordinates, and then the values
    /// to store. An error carries its lane.
    pub(super) fn access_surface(
        &self,
        access: SurfaceAccess,
        mask: u32,
        sources: &[Operand],
        results: &mut [Operand],
    ) -> Result<(), (usize, Fault)> {
        self.check(access.geometry, false).map_err(|fault| (mask.trailing_zeros() as usize, fault))?;
        let SurfaceAccess { bytes, count, writes, .. } = access;
        for lane in set_bits(mask) {
            let at = std::array::from_fn(|axis| words_of(&sources[axis])[lane] as i32);
            let first = self.locate(access, at).map_err(|fault| (lane, fault))?;
            for index in 0..count {
                let element = first.map(|first| pointer(first + (index * bytes) as u64));
                if !writes {
                    // SAFETY: `locate` found the access to be within the image.
                    let value = element.map_or(0, |element| unsafe { load_unaligned(element, bytes) });
                    set_lane(&mut results[index], bytes == 8, lane, value);
                } else if let Some(element) = element {
                    // SAFETY: `locate` found the access to be within the image, and the image to be writable.
                    unsafe { store_unaligned(element, bytes, lane_of(&sources[3 + index], bytes == 8, lane)) };
                }
            }
        }
        Ok(())
    }
}
