//! Decodes instructions that only compute. One with several results or steps becomes several statements.

use cugl_ptx::code::{Literal, Operand};

use super::Decoder;
use super::opcode_text::OpcodeText;
use crate::error::Result;
use crate::ir::{Action, PREDICATE, Source, Type, TypeKind, U32, U64};

impl<'a> Decoder<'a, '_> {
    pub(super) fn arithmetic(&mut self, opcode: &mut OpcodeText<'a>, operands: &[Operand<'a>]) -> Result<()> {
        let (Some(&ty), [to, from @ ..]) = (opcode.types.first(), operands) else { return self.unsupported() };
        if let ("add.u64", &[Operand::Name("%SP" | "%SPL", 0), Operand::Literal(Literal::Integer(start @ 0..))]) =
            (self.text, from)
        {
            self.function.local_arrays.starts.insert(self.reader.offset(), start as usize);
        }
        let (ty, result) = match opcode.name {
            "mov" => return self.mov(opcode, ty, operands),
            "setp" => return self.compare(opcode, ty, to, from),
            "addc" | "subc" | "madc" => (ty, self.with_carry(opcode, ty, from)?),
            _ if opcode.has("cc") => (ty, self.with_carry(opcode, ty, from)?),
            "mad" if ty.is_integer() && !opcode.has("sat") && from.len() == 3 => {
                opcode.name = "mul";
                let (ty, product) = self.operation(opcode, &from[..2])?;
                let addend = self.read(&from[2], ty)?;
                (ty, self.compute("add", &[ty], &[product, addend])?)
            }
            _ => self.operation(opcode, from)?,
        };
        self.write(to, ty, &[result])
    }

    /// Reads the operands and appends the computation. Returns the result's type and the result.
    fn operation(&mut self, opcode: &OpcodeText<'a>, from: &[Operand<'a>]) -> Result<(Type, Source)> {
        let Some(operation) = opcode.to_operation(from.len()) else { return self.unsupported() };
        let mut sources = Vec::new();
        for (operand, &ty) in from.iter().zip(&operation.inputs) {
            sources.push(self.read(operand, ty)?);
        }
        let output = operation.output;
        let result = match self.with_shifts(opcode, output, &sources)? {
            Some(result) => result,
            None => self.result(Action::Compute(operation), output, &sources),
        };
        Ok((output, result))
    }

    /// Rewrites a `bfe`, `bfi` or `shf` at a constant position as shifts and masks, which have vector code. Returns
    /// `None` for any other instruction.
    fn with_shifts(&mut self, opcode: &OpcodeText, ty: Type, sources: &[Source]) -> Result<Option<Source>> {
        use Source::Constant;
        let width = u64::from(ty.bits);
        let unsigned = Type::new(TypeKind::Unsigned, ty.bits);
        let fits = |start: u64, len: u64| len > 0 && start.saturating_add(len) <= width;
        let mut shift = |name, ty, value, count| self.compute(name, &[ty], &[value, Constant(count)]);
        let halves = match (opcode.name, sources) {
            ("bfe", &[value, Constant(start), Constant(len)]) if fits(start, len) => {
                let top = shift("shl", unsigned, value, width - start - len)?;
                return shift("shr", ty, top, width - len).map(Some);
            }
            ("bfi", &[field, rest, Constant(start), Constant(len)]) if fits(start, len) => {
                let mask = u64::MAX >> (64 - len) << start;
                let field = shift("shl", unsigned, field, start)?;
                [shift("and", unsigned, field, mask)?, shift("and", unsigned, rest, !mask)?]
            }
            ("shf", &[lower, upper, Constant(count @ ..32)]) => {
                let count = if opcode.has("l") { 32 - count } else { count };
                [shift("shr", U32, lower, count)?, shift("shl", U32, upper, 32 - count)?]
            }
            _ => return Ok(None),
        };
        self.compute("or", &[unsigned], &halves).map(Some)
    }

    /// Decodes a `mov`, which may also pack a list of parts into one register, or unpack one.
    fn mov(&mut self, opcode: &mut OpcodeText, ty: Type, operands: &[Operand<'a>]) -> Result<()> {
        let vector_len = opcode.choose(&[("v2", 2), ("v4", 4)]).unwrap_or(1);
        let [to, from] = operands else { return self.wrong_operands() };
        if !opcode.has_no_modifiers() {
            return self.wrong_operands();
        }
        let (ty, vector_len) = if ty.bits == 128 { (U64, 2) } else { (ty, vector_len) };
        let whole = if ty.is_wide() { U64 } else { U32 };
        let part = |count: usize| Type::new(TypeKind::Unsigned, ty.all_bits() / count as u32);
        let shift = |index: usize, part: Type| Source::Constant(index as u64 * u64::from(part.bits));
        let divides =
            |parts: &[Operand]| vector_len == 1 && matches!(parts.len(), 2 | 4) && part(parts.len()).bits >= 8;
        match (to, from) {
            (Operand::List(parts), _) if divides(parts) => {
                let source = self.read(from, ty)?;
                let part = part(parts.len());
                let field = |index| {
                    let shifted = self.compute("shr", &[whole], &[source, shift(index, part)])?;
                    self.compute("cvt", &[part, whole], &[shifted])
                };
                let fields = (0..parts.len()).map(field).collect::<Result<Vec<_>>>()?;
                self.write(to, part, &fields)
            }
            (_, Operand::List(parts)) if divides(parts) => {
                let mut all = Source::Constant(0);
                let part = part(parts.len());
                for (index, source) in self.read_all(from, part, parts.len())?.into_iter().enumerate() {
                    let field = self.compute("cvt", &[whole, part], &[source])?;
                    let field = self.compute("shl", &[whole], &[field, shift(index, part)])?;
                    all = self.compute("or", &[whole], &[all, field])?;
                }
                self.write(to, ty, &[all])
            }
            _ if vector_len == 1 => {
                let source = self.read(from, ty)?;
                self.write(to, ty, &[source])
            }
            _ => {
                // The source and the destination may share registers, so the elements go through copies.
                let sources = self.read_all(from, ty, vector_len)?;
                let copies = Vec::from_iter(sources.into_iter().map(|source| self.result(Action::Move, ty, &[source])));
                self.write(to, ty, &copies)
            }
        }
    }

    /// Decodes a `setp`. A second destination gets the opposite result, or for a type such as `.f16x2`, the result for
    /// the upper halves.
    fn compare(&mut self, opcode: &mut OpcodeText<'a>, ty: Type, to: &Operand<'a>, from: &[Operand<'a>]) -> Result<()> {
        let join = opcode.one_of(&["and", "or", "xor"]);
        let opcode = opcode.clone().with_types(&[ty.half()]);
        let Some(operation) = opcode.to_operation(2) else { return self.unsupported() };
        if from.len() != 2 + usize::from(join.is_some()) {
            return self.wrong_operands();
        }
        let a = self.read(&from[0], ty)?;
        let b = self.read(&from[1], ty)?;
        let first = self.result(Action::Compute(operation.clone()), PREDICATE, &[a, b]);
        let second = match to {
            Operand::Pair(_) if ty.is_pair => {
                let [a, b] = [a, b].map(|pair| self.compute("shr", &[U32], &[pair, Source::Constant(16)]));
                self.result(Action::Compute(operation), PREDICATE, &[a?, b?])
            }
            Operand::Pair(_) => self.compute("not", &[PREDICATE], &[first])?,
            _ => first,
        };
        let Some(join) = join else { return self.write_pair(to, PREDICATE, &[first], second) };
        let other = self.read(&from[2], PREDICATE)?;
        let [first, second] = [first, second].map(|result| self.compute(join, &[PREDICATE], &[result, other]));
        self.write_pair(to, PREDICATE, &[first?], second?)
    }

    /// Decodes an instruction that reads or writes the carry flag.
    fn with_carry(&mut self, opcode: &mut OpcodeText<'a>, ty: Type, from: &[Operand<'a>]) -> Result<Source> {
        let name = opcode.name;
        let sets_carry = opcode.take("cc");
        let (a, b) = match (name, from) {
            ("mad" | "madc", [factors @ .., addend]) if !opcode.has("wide") => {
                opcode.name = "mul";
                (self.operation(opcode, factors)?.1, self.read(addend, ty)?)
            }
            ("add" | "addc" | "sub" | "subc", [a, b]) if opcode.has_no_modifiers() => {
                (self.read(a, ty)?, self.read(b, ty)?)
            }
            _ => return self.unsupported(),
        };
        // The carry of a subtraction is set when nothing was borrowed.
        let none = Source::Constant(PREDICATE.extend((name == "sub").into()));
        let sources = [a, b, if name.ends_with('c') { Source::Register(self.carry) } else { none }];
        let [result, carry] = if name.starts_with("sub") { ["subc", "subc.cc"] } else { ["addc", "addc.cc"] };
        let result = self.compute(result, &[ty], &sources)?;
        if sets_carry {
            let carry = self.compute(carry, &[ty], &sources)?;
            self.push(Action::Move, vec![self.carry], vec![carry]);
        }
        Ok(result)
    }
}
