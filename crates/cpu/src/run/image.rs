//! Images in host memory, and their use as surfaces.

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::context::{Operand, row_of};
use super::{Fault, Lookup, lanes};
use crate::pointer;
use crate::{Image, ImageKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Geometry {
    Row,
    Flat,
    Layered,
    Volume,
}

impl Geometry {
    /// How many coordinates are filtered.
    pub fn axes(self) -> usize {
        match self {
            Self::Row => 1,
            Self::Flat | Self::Layered => 2,
            Self::Volume => 3,
        }
    }
}

/// What happens outside a surface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    Trap,
    Clamp,
    Zero,
}

/// A surface's load or store, of `count` elements of so many bytes. Its x counts bytes.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub geometry: Geometry,
    pub edge: Edge,
    pub bytes: usize,
    pub count: usize,
    pub writes: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum ImageUse {
    Sample(Lookup),
    Surface(Transfer),
}

impl Image {
    /// The size of a mip level.
    #[inline]
    pub(super) fn level_size(&self, level: u32) -> [u32; 3] {
        let halved = |side: u32| (side >> level).max(side.min(1));
        let [width, height, depth] = self.size;
        [halved(width), halved(height), if self.kind == ImageKind::Volume { halved(depth) } else { depth }]
    }

    /// How far a mip level is from the first, in bytes.
    pub(super) fn level_offset(&self, level: u32) -> usize {
        let texels = |level| self.level_size(level).map(|side| side as usize).iter().product::<usize>();
        (0..level).map(texels).sum::<usize>() * self.format.bytes
    }

    #[cold]
    fn misuse(&self, what: String) -> Fault {
        Fault::Access(self.address, format!("{what} `{}`", self.name))
    }

    pub(super) fn check(&self, geometry: Geometry, is_texture: bool) -> Result<(), Fault> {
        let own = match self.kind {
            ImageKind::Layered => Geometry::Layered,
            ImageKind::Volume => Geometry::Volume,
            ImageKind::Flat => Geometry::Flat,
        };
        let what = |is_texture| if is_texture { "texture" } else { "surface" };
        match (geometry == own || (geometry, own) == (Geometry::Row, Geometry::Flat), self.sampling.is_some()) {
            (true, has_sampling) if has_sampling == is_texture => Ok(()),
            (_, is) => Err(self.misuse(format!(
                "needs a `{geometry:?}` {}, and was given the `{own:?}` {}",
                what(is_texture),
                what(is)
            ))),
        }
    }

    /// The sources are three coordinates, and then what is stored. An error has its lane.
    pub(crate) fn transfer(
        &self,
        transfer: Transfer,
        mask: u32,
        sources: &[Operand],
        results: &mut [Operand],
    ) -> Result<(), (usize, Fault)> {
        match transfer.bytes {
            1 => self.transfer_as::<u8, u32>(transfer, mask, sources, results, |it| it as u8),
            2 => self.transfer_as::<u16, u32>(transfer, mask, sources, results, |it| it as u16),
            4 => self.transfer_as::<u32, u32>(transfer, mask, sources, results, |it| it),
            _ => self.transfer_as::<u64, u64>(transfer, mask, sources, results, |it| it),
        }
    }

    /// Each `T` in memory is an `R` in a register.
    fn transfer_as<T: Pod + Into<R>, R: Pod>(
        &self,
        Transfer { geometry, edge, count, writes, .. }: Transfer,
        mask: u32,
        sources: &[Operand],
        results: &mut [Operand],
        narrow: impl Fn(R) -> T,
    ) -> Result<(), (usize, Fault)> {
        self.check(geometry, false).map_err(|fault| (mask.trailing_zeros() as usize, fault))?;
        let (bytes, [width, height, depth]) = ((count * size_of::<T>()) as i64, self.size.map(i64::from));
        let row = width * self.format.bytes as i64;
        let last = [(row - bytes) & -bytes, height - 1, depth - 1];
        for lane in lanes(mask) {
            let at: [i64; 3] = std::array::from_fn(|axis| row_of(&sources[axis])[lane] as i32 as i64);
            let [x, y, z] = std::array::from_fn(|axis| at[axis].min(last[axis]).max(0));
            let is_inside = x == at[0] && y == at[1] && z == at[2] && last[0] >= 0;
            let refusal = match edge {
                _ if writes && !self.writes => "in the read-only",
                _ if at[0] & (bytes - 1) != 0 => "which is misaligned, in",
                Edge::Trap if !is_inside => "outside",
                _ => {
                    let is_made = is_inside || edge == Edge::Clamp && last[0] >= 0;
                    for index in 0..count {
                        let place =
                            pointer::<T>(self.address + (x + row * (y + height * z)) as u64).wrapping_add(index);
                        // SAFETY: a place that is used is within the image, which the launch may use in this way.
                        unsafe {
                            match (writes, is_made) {
                                (true, true) => place.write_unaligned(narrow(cast_slice(&sources[3 + index])[lane])),
                                (true, false) => {}
                                (false, true) => {
                                    cast_slice_mut(&mut results[index])[lane] = place.read_unaligned().into()
                                }
                                (false, false) => cast_slice_mut(&mut results[index])[lane] = R::zeroed(),
                            }
                        }
                    }
                    continue;
                }
            };
            let (verb, [x, y, z]) = (if writes { "wrote" } else { "read" }, at);
            return Err((
                lane,
                self.misuse(format!("{verb} {bytes} bytes at byte {x} of row {y} of slice {z}, {refusal}")),
            ));
        }
        Ok(())
    }
}
