//! Decodes texture and surface instructions.

use cugl_ptx::code::Operand;

use super::Decoder;
use super::opcode_text::OpcodeText;
use crate::error::Result;
use crate::ir::{
    Action, BoundaryMode, Effect, F32, Geometry, ImageAccess, MipLevel, PREDICATE, S32, Source, SurfaceAccess,
    TextureLookup, Type, U32, U64,
};

impl<'a> Decoder<'a, '_> {
    pub(super) fn image(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        let geometries =
            [("1d", Geometry::Line), ("2d", Geometry::Flat), ("a2d", Geometry::Layered), ("3d", Geometry::Volume)];
        let count = opcode.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        match (opcode.name, opcode.choose(&geometries), &*opcode.types.clone(), operands) {
            ("txq" | "suq", None, _, [to, Operand::Address(object)]) if object.len() == 1 => {
                let axis = opcode.choose(&[("width", 0), ("height", 1), ("depth", 2), ("array_size", 2)]);
                let object = self.read(&object[0], U64)?;
                let Some(axis) = axis else { return self.unsupported() };
                let size = self.result(Action::Effect(Effect::ImageSize(axis)), U32, &[object]);
                self.write(to, U32, &[size])
            }
            ("tex" | "tld4", Some(geometry), &[ty, coordinate_type], [to, location, rest @ ..])
                if count == 4 && ty.bits <= 32 =>
            {
                let texel = self.sample(opcode, geometry, [ty, coordinate_type], location, rest)?;
                self.write_pair(to, ty, &texel, Source::Constant(PREDICATE.extend(1)))
            }
            ("suld", Some(geometry), &[ty], [values, location])
            | ("sust", Some(geometry), &[ty], [location, values]) => {
                opcode.ignore(|modifier| ["ca", "cg", "cs", "cv", "wb", "wt"].contains(&modifier));
                let boundary = opcode.choose(&[
                    ("trap", BoundaryMode::Trap),
                    ("clamp", BoundaryMode::Clamp),
                    ("zero", BoundaryMode::Zero),
                ]);
                // Only `.b`, which moves raw bytes, is supported. `.p` would convert formats.
                let is_raw = opcode.take("b") && ty.bits <= 64 && (1..=16).contains(&(count * ty.bytes()));
                let Some(boundary) = boundary.filter(|_| is_raw) else { return self.unsupported() };
                let mut sources = self.image_and_coordinates(location, geometry, S32)?;
                let writes = opcode.name == "sust";
                if writes {
                    sources.extend(self.read_all(values, ty, count)?);
                }
                let access = SurfaceAccess { geometry, boundary, bytes: ty.bytes(), count, writes };
                let result_count = if writes { 0 } else { count };
                let texel = self.results(Action::Image(ImageAccess::Surface(access)), ty, result_count, sources);
                if writes { Ok(()) } else { self.write(values, ty, &texel) }
            }
            _ => self.unsupported(),
        }
    }

    /// Reads the first `axes` elements of a vector, and pads them to three with zeros.
    fn vector(&mut self, operand: &Operand<'a>, ty: Type, axes: usize) -> Result<Vec<Source>> {
        let all = if let Operand::List(all) = operand { all } else { std::slice::from_ref(operand) };
        let element = |axis| match all.get(axis) {
            _ if axis >= axes => Ok(Source::Constant(0)),
            Some(operand) => self.read(operand, ty),
            None => self.wrong_operands(),
        };
        (0..3).map(element).collect()
    }

    /// Reads an operand such as `[image, {x, y}]`, and returns the image's handle followed by x, y and z. A layer is
    /// returned as z. In PTX it comes first, and is always an integer.
    fn image_and_coordinates(&mut self, operand: &Operand<'a>, geometry: Geometry, ty: Type) -> Result<Vec<Source>> {
        let Operand::Address(parts) = operand else { return self.wrong_operands() };
        if ty.is_wide() {
            return self.wrong_operands();
        }
        let [object, coordinates] = &parts[..] else { return self.unsupported() };
        let mut position =
            self.vector(coordinates, ty, geometry.axes() + usize::from(geometry == Geometry::Layered))?;
        if let (Geometry::Layered, Operand::List(all)) = (geometry, coordinates) {
            position = vec![position[1], position[2], self.read(&all[0], U32)?];
        }
        Ok([vec![self.read(object, U64)?], position].concat())
    }

    /// Decodes a `tex` or a `tld4`, and returns its four results.
    fn sample(
        &mut self,
        opcode: &mut OpcodeText,
        geometry: Geometry,
        [ty, coordinate_type]: [Type; 2],
        location: &Operand<'a>,
        rest: &[Operand<'a>],
    ) -> Result<Vec<Source>> {
        let mut sources = self.image_and_coordinates(location, geometry, coordinate_type)?;
        let level = match (opcode.one_of(&["base", "level", "grad"]), rest) {
            (None | Some("base"), []) => MipLevel::Base,
            (Some("level"), [level]) if coordinate_type == F32 => {
                sources.push(self.read(level, F32)?);
                MipLevel::Explicit
            }
            (Some("grad"), [x_gradient, y_gradient]) => {
                sources.extend(self.vector(x_gradient, F32, geometry.axes())?);
                sources.extend(self.vector(y_gradient, F32, geometry.axes())?);
                MipLevel::Gradients
            }
            _ => return self.unsupported(),
        };
        let gathered = opcode.choose(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)]);
        if gathered.is_some() && !matches!(geometry, Geometry::Flat | Geometry::Layered) {
            return self.unsupported();
        }
        let lookup =
            TextureLookup { geometry, level, gathered, is_fetch: coordinate_type.is_integer(), is_half: ty.bits == 16 };
        Ok(self.results(Action::Image(ImageAccess::Sample(lookup)), ty, 4, sources))
    }
}
