//! Textures and surfaces.

use super::Decoder;
use crate::error::Result;
use crate::ir::{Action, Source};
use crate::opcode::{F32, Opcode, PREDICATE, S32, Type, U32, U64};
use crate::run::{Edge, Geometry, ImageUse, Level, Lookup, Transfer};
use cugl_ptx::code::Operand;

impl<'a> Decoder<'a, '_> {
    pub(super) fn image(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        let geometries =
            [("1d", Geometry::Row), ("2d", Geometry::Flat), ("a2d", Geometry::Layered), ("3d", Geometry::Volume)];
        let lanes = opcode.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        match (opcode.name, opcode.choose(&geometries), &*opcode.types.clone(), operands) {
            ("txq" | "suq", None, _, [to, Operand::Address(object)]) if object.len() == 1 => {
                let axis = opcode.choose(&[("width", 0), ("height", 1), ("depth", 2), ("array_size", 2)]);
                let (Some(axis), object) = (axis, self.read(&object[0], U64)?) else { return self.refuse() };
                let side = self.effect((U32, 1), vec![object], move |thread, from, results| {
                    thread.image(from[0]).map(|image| results[0] = image.size[axis].into())
                });
                self.write(to, U32, &side)
            }
            ("tex" | "tld4", Some(geometry), &[of, by], [to, place, rest @ ..]) if lanes == 4 && of.bits <= 32 => {
                let texel = self.sample(opcode, geometry, [of, by], place, rest)?;
                self.write_pair(to, of, &texel, Source::Constant(PREDICATE.extend(1)))
            }
            ("suld", Some(geometry), &[of], [values, place]) | ("sust", Some(geometry), &[of], [place, values]) => {
                opcode.ignore(|modifier| ["ca", "cg", "cs", "cv", "wb", "wt"].contains(&modifier));
                let edge = opcode.choose(&[("trap", Edge::Trap), ("clamp", Edge::Clamp), ("zero", Edge::Zero)]);
                let is_raw = opcode.take("b") && of.bits <= 64 && (1..=16).contains(&(lanes * of.bytes()));
                let (Some(edge), true) = (edge, is_raw) else { return self.refuse() };
                let (mut sources, writes) = (self.place_in_image(place, geometry, S32)?, opcode.name == "sust");
                if writes {
                    sources.extend(self.read_all(values, of, lanes)?);
                }
                let transfer = Transfer { geometry, edge, bytes: of.bytes(), count: lanes, writes };
                let texel = self.results(
                    Action::Image(ImageUse::Surface(transfer)),
                    of,
                    if writes { 0 } else { lanes },
                    sources,
                );
                if writes { Ok(()) } else { self.write(values, of, &texel) }
            }
            _ => self.refuse(),
        }
    }

    /// Three numbers, of which those that the geometry lacks are zero.
    fn vector(&mut self, operand: &Operand<'a>, of: Type, axes: usize) -> Result<Vec<Source>> {
        let all = if let Operand::List(all) = operand { all } else { std::slice::from_ref(operand) };
        let element = |axis| match all.get(axis) {
            _ if axis >= axes => Ok(Source::Constant(0)),
            Some(operand) => self.read(operand, of),
            None => self.misused(),
        };
        (0..3).map(element).collect()
    }

    /// The object, and then x, y and z. A layer comes first in PTX, and is always an integer.
    fn place_in_image(&mut self, operand: &Operand<'a>, geometry: Geometry, of: Type) -> Result<Vec<Source>> {
        let (Operand::Address(parts), false) = (operand, of.is_wide()) else { return self.misused() };
        let [object, coordinates] = &parts[..] else { return self.refuse() };
        let mut at = self.vector(coordinates, of, geometry.axes() + usize::from(geometry == Geometry::Layered))?;
        if let (Geometry::Layered, Operand::List(all)) = (geometry, coordinates) {
            at = vec![at[1], at[2], self.read(&all[0], U32)?];
        }
        Ok([vec![self.read(object, U64)?], at].concat())
    }

    fn sample(
        &mut self,
        opcode: &mut Opcode,
        geometry: Geometry,
        [of, by]: [Type; 2],
        place: &Operand<'a>,
        rest: &[Operand<'a>],
    ) -> Result<Vec<Source>> {
        let mut sources = self.place_in_image(place, geometry, by)?;
        let level = match (opcode.one_of(&["base", "level", "grad"]), rest) {
            (None | Some("base"), []) => Level::Base,
            (Some("level"), [level]) if by == F32 => {
                sources.push(self.read(level, F32)?);
                Level::Given
            }
            (Some("grad"), [across, down]) => {
                sources.extend(
                    [self.vector(across, F32, geometry.axes())?, self.vector(down, F32, geometry.axes())?].concat(),
                );
                Level::Gradients
            }
            _ => return self.refuse(),
        };
        let gathered = opcode.choose(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)]);
        if gathered.is_some() && !matches!(geometry, Geometry::Flat | Geometry::Layered) {
            return self.refuse();
        }
        let lookup = Lookup { geometry, level, gathered, is_fetch: by.is_integer(), is_half: of.bits == 16 };
        Ok(self.results(Action::Image(ImageUse::Sample(lookup)), of, 4, sources))
    }
}
