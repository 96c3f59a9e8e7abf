//! The layout of images in host memory, and surface loads and stores.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use cugl_ptx::fault;

use super::context::{Operand, words_of};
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

    /// Performs a surface load or store for the lanes in `mask`. The sources are three coordinates, and then the values
    /// to store. An error carries its lane.
    pub(super) fn access_surface(
        &self,
        access: SurfaceAccess,
        mask: u32,
        sources: &[Operand],
        results: &mut [Operand],
    ) -> Result<(), (usize, Fault)> {
        match access.bytes {
            1 => self.access_surface_as::<u8, u32>(access, mask, sources, results, |value| value as u8),
            2 => self.access_surface_as::<u16, u32>(access, mask, sources, results, |value| value as u16),
            4 => self.access_surface_as::<u32, u32>(access, mask, sources, results, |value| value),
            _ => self.access_surface_as::<u64, u64>(access, mask, sources, results, |value| value),
        }
    }

    /// `T` is the type of an element in memory, and `R` its type in a register.
    fn access_surface_as<T: Pod + Into<R>, R: Pod>(
        &self,
        SurfaceAccess { geometry, boundary, count, writes, .. }: SurfaceAccess,
        mask: u32,
        sources: &[Operand],
        results: &mut [Operand],
        narrow: impl Fn(R) -> T,
    ) -> Result<(), (usize, Fault)> {
        self.check(geometry, false).map_err(|fault| (mask.trailing_zeros() as usize, fault))?;
        let bytes = (count * size_of::<T>()) as i64;
        let [width, height, depth] = self.size.map(i64::from);
        let row_bytes = width * self.format.bytes as i64;
        // The largest valid coordinates. That of x is negative if a row is narrower than the access.
        let last = [(row_bytes - bytes) & -bytes, height - 1, depth - 1];
        for lane in set_bits(mask) {
            let at: [i64; 3] = std::array::from_fn(|axis| words_of(&sources[axis])[lane] as i32 as i64);
            let [x, y, z] = std::array::from_fn(|axis| at[axis].min(last[axis]).max(0));
            let is_inside = x == at[0] && y == at[1] && z == at[2] && last[0] >= 0;
            let is_misaligned = at[0] & (bytes - 1) != 0;
            if (writes && !self.writes) || is_misaligned || (boundary == BoundaryMode::Trap && !is_inside) {
                let size = [row_bytes as u32, self.size[1], self.size[2]];
                let surface = fault::Surface { name: self.name, size, is_writable: self.writes };
                let problem = surface.problem(fault::Access { bytes: bytes as u64, writes }, at.map(|at| at as i32));
                return Err((lane, Fault::InvalidAccess(self.address, problem)));
            }
            let touches_memory = is_inside || boundary == BoundaryMode::Clamp && last[0] >= 0;
            let first = pointer::<T>(self.address + (x + row_bytes * (y + height * z)) as u64);
            for index in 0..count {
                let element = first.wrapping_add(index);
                // SAFETY: the pointer is used only if `touches_memory`, and the clamped coordinates are then within the
                // image. A store to a read-only image was refused above.
                unsafe {
                    match (writes, touches_memory) {
                        (true, true) => element.write_unaligned(narrow(cast_slice(&sources[3 + index])[lane])),
                        (true, false) => {}
                        (false, true) => cast_slice_mut(&mut results[index])[lane] = element.read_unaligned().into(),
                        (false, false) => cast_slice_mut(&mut results[index])[lane] = R::zeroed(),
                    }
                }
            }
        }
        Ok(())
    }
}
