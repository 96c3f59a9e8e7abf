//! Instructions that only compute. Those with several results or steps are taken apart.

use super::Decoder;
use crate::error::Result;
use crate::ir::{Action, Source};
use crate::math::Operation;
use crate::opcode::{Kind, Opcode, PREDICATE, Type, U32, U64};
use cugl_ptx::code::Operand;

impl<'a> Decoder<'a, '_> {
    pub(super) fn arithmetic(&mut self, opcode: &mut Opcode<'a>, operands: &[Operand<'a>]) -> Result<()> {
        let (Some(&of), [to, from @ ..]) = (opcode.types.first(), operands) else { return self.refuse() };
        let (of, result) = match opcode.name {
            "mov" => return self.mov(opcode, of, operands),
            "setp" => return self.compare(opcode, of, to, from),
            "addc" | "subc" | "madc" => (of, self.with_carry(opcode, of, from)?),
            _ if opcode.has("cc") => (of, self.with_carry(opcode, of, from)?),
            "mad" if of.is_integer() && !opcode.has("sat") && from.len() == 3 => {
                opcode.name = "mul";
                let (of, product) = self.operation(opcode, &from[..2])?;
                let addend = self.read(&from[2], of)?;
                (of, self.compute("add", &[of], &[product, addend])?)
            }
            _ => self.operation(opcode, from)?,
        };
        self.write(to, of, &[result])
    }

    fn operation(&mut self, opcode: &Opcode<'a>, from: &[Operand<'a>]) -> Result<(Type, Source)> {
        let Some(operation) = Operation::find(opcode, from.len()) else { return self.refuse() };
        let sources = from.iter().zip(&operation.inputs).map(|(operand, &of)| self.read(operand, of));
        let (sources, output) = (sources.collect::<Result<Vec<_>>>()?, operation.output);
        let result = self.with_shifts(opcode, output, &sources)?;
        Ok((
            output,
            result.unwrap_or_else(|| self.result(Action::Compute(opcode.clone(), operation), output, &sources)),
        ))
    }

    /// Fields of bits at constant places are quicker as shifts and masks.
    fn with_shifts(&mut self, opcode: &Opcode, of: Type, sources: &[Source]) -> Result<Option<Source>> {
        use Source::Constant;
        let (width, plain) = (u64::from(of.bits), Type::new(Kind::Unsigned, of.bits));
        let fits = |start: u64, len: u64| len > 0 && start.saturating_add(len) <= width;
        let mut shift = |name, of, value, count| self.compute(name, &[of], &[value, Constant(count)]);
        let halves = match (opcode.name, sources) {
            ("bfe", &[value, Constant(start), Constant(len)]) if fits(start, len) => {
                let top = shift("shl", plain, value, width - start - len)?;
                return shift("shr", of, top, width - len).map(Some);
            }
            ("bfi", &[field, rest, Constant(start), Constant(len)]) if fits(start, len) => {
                let (mask, field) = (u64::MAX >> (64 - len) << start, shift("shl", plain, field, start)?);
                [shift("and", plain, field, mask)?, shift("and", plain, rest, !mask)?]
            }
            ("shf", &[lower, upper, Constant(count @ ..32)]) => {
                let count = if opcode.has("l") { 32 - count } else { count };
                [shift("shr", U32, lower, count)?, shift("shl", U32, upper, 32 - count)?]
            }
            _ => return Ok(None),
        };
        self.compute("or", &[plain], &halves).map(Some)
    }

    fn mov(&mut self, opcode: &mut Opcode, of: Type, operands: &[Operand<'a>]) -> Result<()> {
        let lanes = opcode.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        let ([to, from], true) = (operands, opcode.is_spent()) else { return self.misused() };
        let (of, lanes) = if of.bits == 128 { (U64, 2) } else { (of, lanes) };
        let whole = if of.is_wide() { U64 } else { U32 };
        let part = |count: usize| Type::new(Kind::Unsigned, of.all_bits() / count as u32);
        let shift = |index: usize, part: Type| Source::Constant(index as u64 * u64::from(part.bits));
        let divides = |parts: &[Operand]| lanes == 1 && matches!(parts.len(), 2 | 4) && part(parts.len()).bits >= 8;
        match (to, from) {
            (Operand::List(parts), _) if divides(parts) => {
                let (source, part) = (self.read(from, of)?, part(parts.len()));
                let field = |index| {
                    let shifted = self.compute("shr", &[whole], &[source, shift(index, part)])?;
                    self.compute("cvt", &[part, whole], &[shifted])
                };
                let fields = (0..parts.len()).map(field).collect::<Result<Vec<_>>>()?;
                self.write(to, part, &fields)
            }
            (_, Operand::List(parts)) if divides(parts) => {
                let (mut all, part) = (Source::Constant(0), part(parts.len()));
                for (index, source) in self.read_all(from, part, parts.len())?.into_iter().enumerate() {
                    let field = self.compute("cvt", &[whole, part], &[source])?;
                    let field = self.compute("shl", &[whole], &[field, shift(index, part)])?;
                    all = self.compute("or", &[whole], &[all, field])?;
                }
                self.write(to, of, &[all])
            }
            _ if lanes == 1 => self.read(from, of).and_then(|source| self.write(to, of, &[source])),
            _ => {
                // The two sides may share registers.
                let sources = self.read_all(from, of, lanes)?;
                let copies = Vec::from_iter(sources.into_iter().map(|source| self.result(Action::Move, of, &[source])));
                self.write(to, of, &copies)
            }
        }
    }

    /// The second of a pair of results is the opposite, or that for the upper halves.
    fn compare(&mut self, opcode: &mut Opcode<'a>, of: Type, to: &Operand<'a>, from: &[Operand<'a>]) -> Result<()> {
        let (join, opcode) = (opcode.one_of(&["and", "or", "xor"]), opcode.clone().on(&[of.half()]));
        let Some(operation) = Operation::find(&opcode, 2) else { return self.refuse() };
        if from.len() != 2 + usize::from(join.is_some()) {
            return self.misused();
        }
        let (a, b) = (self.read(&from[0], of)?, self.read(&from[1], of)?);
        let first = self.result(Action::Compute(opcode.clone(), operation.clone()), PREDICATE, &[a, b]);
        let second = match to {
            Operand::Pair(_) if of.is_pair => {
                let [a, b] = [a, b].map(|pair| self.compute("shr", &[U32], &[pair, Source::Constant(16)]));
                self.result(Action::Compute(opcode, operation), PREDICATE, &[a?, b?])
            }
            Operand::Pair(_) => self.compute("not", &[PREDICATE], &[first])?,
            _ => first,
        };
        let Some(join) = join else { return self.write_pair(to, PREDICATE, &[first], second) };
        let other = self.read(&from[2], PREDICATE)?;
        let [first, second] = [first, second].map(|result| self.compute(join, &[PREDICATE], &[result, other]));
        self.write_pair(to, PREDICATE, &[first?], second?)
    }

    fn with_carry(&mut self, opcode: &mut Opcode<'a>, of: Type, from: &[Operand<'a>]) -> Result<Source> {
        let (name, sets_carry) = (opcode.name, opcode.take("cc"));
        let (a, b) = match (name, from) {
            ("mad" | "madc", [factors @ .., addend]) if !opcode.has("wide") => {
                opcode.name = "mul";
                (self.operation(opcode, factors)?.1, self.read(addend, of)?)
            }
            ("add" | "addc" | "sub" | "subc", [a, b]) if opcode.is_spent() => (self.read(a, of)?, self.read(b, of)?),
            _ => return self.refuse(),
        };
        let none = Source::Constant(PREDICATE.extend((name == "sub").into()));
        let sources = [a, b, if name.ends_with('c') { Source::Register(self.carry) } else { none }];
        let [result, carry] = if name.starts_with("sub") { ["subc", "subc.cc"] } else { ["addc", "addc.cc"] };
        let result = self.compute(result, &[of], &sources)?;
        if sets_carry {
            let carry = self.compute(carry, &[of], &sources)?;
            self.push(Action::Move, vec![self.carry], vec![carry]);
        }
        Ok(result)
    }
}
