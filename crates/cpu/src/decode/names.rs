//! Declares and resolves names, and reads and writes operands.

use std::ops::Range;

use cugl_ptx::code::Operand;
use cugl_ptx::{self as ptx, Class, Space, Value};

use super::{Decoder, MAX_LOCAL_BYTES, MAX_PARAMETER_BYTES, Symbol};
use crate::address::{FIRST_ADDRESS, function_address};
use crate::error::Result;
use crate::ir::{Action, BlockConstant, Clock, Effect, PREDICATE, Source, Special, Type, TypeKind, U32, U64};
use crate::variables::literal_bits;

impl<'a> Decoder<'a, '_> {
    pub(super) fn declare(&mut self, name: &'a str, symbol: Symbol<'a>) {
        self.symbols.insert((self.scopes[self.scopes.len() - 1].0, name), symbol);
    }

    fn new_registers(&mut self, ty: Type, elements: usize) -> Symbol<'a> {
        let (ty, count) = if ty.bits == 128 { (U64, 2 * elements) } else { (ty, elements) };
        Symbol::Registers((0..count).map(|_| self.register(ty.is_wide())).collect(), ty)
    }

    pub(super) fn declare_registers(
        &mut self,
        name: &'a str,
        count: Option<usize>,
        scalar: &str,
        elements: usize,
    ) -> Result<()> {
        let Some(ty) = Type::named(scalar) else { return self.reader.fail(format!("`.{scalar}` is not a type")) };
        let symbol = match count {
            Some(count) => Symbol::Numbered { count, ty, elements },
            None => self.new_registers(ty, elements),
        };
        self.declare(name, symbol);
        Ok(())
    }

    pub(super) fn declare_in_frame(&mut self, value: &Value<'a>) -> Result<Range<usize>> {
        let range = self.allocate(self.frame_bytes, value, MAX_LOCAL_BYTES)?;
        let layout = &mut self.function.layout;
        self.frame_bytes = range.end;
        layout.bytes = layout.bytes.max(range.end);
        layout.align = layout.align.max(value.align);
        self.declare(value.name, Symbol::Local(range.clone()));
        Ok(range)
    }

    pub(super) fn declare_parameters(&mut self, function: &ptx::Function<'a>) -> Result<()> {
        for value in &function.parameters {
            let range = if self.is_kernel {
                let used = self.function.layout.parameters.last().map_or(0, |last| last.end);
                let range = self.allocate(used, value, MAX_PARAMETER_BYTES)?;
                self.declare(value.name, Symbol::KernelParameter(range.clone()));
                range
            } else {
                self.declare_in_frame(value)?
            };
            self.function.layout.parameters.push(range);
        }
        for value in &function.results {
            let range = self.declare_in_frame(value)?;
            self.function.layout.results.push(range);
        }
        Ok(())
    }

    /// Looks a name up, from the innermost scope outwards.
    pub(super) fn symbol(&mut self, name: &'a str) -> Option<Symbol<'a>> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        for index in (0..self.scopes.len()).rev() {
            let scope = self.scopes[index].0;
            match (self.symbols.get(&(scope, name)), self.symbols.get(&(scope, stem))) {
                (Some(Symbol::Numbered { .. }), _) => {}
                (Some(symbol), _) => return Some(symbol.clone()),
                (_, Some(&Symbol::Numbered { count, ty, elements }))
                    if name[stem.len()..].parse().is_ok_and(|n: usize| n < count) =>
                {
                    let symbol = self.new_registers(ty, elements);
                    self.symbols.insert((scope, name), symbol.clone());
                    return Some(symbol);
                }
                _ => {}
            }
        }
        None
    }

    /// Resolves the name of a register, or of one element of a vector register as in `v.x`.
    fn registers(&mut self, name: &'a str) -> Option<(Vec<usize>, Type)> {
        let (whole, element) = name.split_once('.').map_or((name, None), |(whole, element)| (whole, Some(element)));
        let Symbol::Registers(all, ty) = self.symbol(whole)? else { return None };
        let Some(element) = element else { return Some((all, ty)) };
        let index = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&known| known == element)?;
        Some((vec![*all.get(index % 4)?], ty))
    }

    pub(super) fn label(&mut self, name: &'a str) -> Result<usize> {
        match self.symbol(name) {
            Some(Symbol::Label(block)) => Ok(block),
            _ => self.reader.fail(format!("`{name}` is not a label")),
        }
    }

    /// The local address of a byte of the function's frame. A kernel's frame is always the first in local memory.
    pub(super) fn frame_address(&mut self, offset: usize) -> Result<Source> {
        if self.is_kernel {
            return Ok(Source::Constant((FIRST_ADDRESS + offset) as u64));
        }
        let frame = self.result(Action::Special(Special::FrameAddress), U64, &[]);
        self.compute("add", &[U64], &[frame, Source::Constant(offset as u64)])
    }

    /// The state space of a variable or a function, and its 64-bit address in that space. Any other name gives `None`.
    pub(super) fn address_of(&mut self, name: &'a str) -> Result<Option<(Space, Source)>> {
        let ptx = self.linker.ptx;
        Ok(Some(match self.symbol(name) {
            Some(Symbol::Local(range)) => (Space::Local, self.frame_address(range.start)?),
            Some(Symbol::Shared(index)) => (Space::Shared, self.shared_address(index)?),
            Some(Symbol::KernelParameter(range)) => {
                let start = self.result(Action::Special(Special::Parameters), U64, &[]);
                (Space::Constant, self.compute("add", &[U64], &[start, Source::Constant(range.start as u64)])?)
            }
            Some(_) => return Ok(None),
            None if let Some(region) = self.linker.variables.find(name) => {
                (Space::Global, Source::Constant(region.start))
            }
            None if let Some(index) = ptx.function_named(name) => {
                (Space::Global, Source::Constant(function_address(index)))
            }
            None => match ptx.variable_named(name) {
                None => return Ok(None),
                Some(variable) if variable.space != Space::Shared => return self.unsupported_use(name),
                Some(variable) => {
                    let index = self.module_shared(&variable.value, variable.is_external)?;
                    (Space::Shared, self.shared_address(index)?)
                }
            },
        }))
    }

    /// Moves a value between a 32-bit and a 64-bit register, if the two types need different ones.
    pub(super) fn resize(&mut self, source: Source, from: Type, to: Type) -> Result<Source> {
        let from =
            Type::new(if from.is_signed() { TypeKind::Signed } else { TypeKind::Unsigned }, from.all_bits().max(8));
        match source {
            _ if from.is_wide() == to.is_wide() => Ok(source),
            Source::Constant(bits) => Ok(Source::Constant(from.extend(bits))),
            _ => self.compute("cvt", &[if to.is_wide() { U64 } else { U32 }, from], &[source]),
        }
    }

    /// Reads a special register, such as `%tid.x`.
    fn special(&mut self, name: &'a str) -> Result<(Source, Type)> {
        let (register, axis) = name.split_once('.').unwrap_or((name, "x"));
        let Some(axis) = ["x", "y", "z"].iter().position(|&known| known == axis) else {
            return self.unsupported_use(name);
        };
        let special = match register {
            "%tid" => Special::Thread(axis),
            "%ntid" => Special::BlockConstant(BlockConstant::BlockSize, axis),
            "%ctaid" => Special::BlockConstant(BlockConstant::BlockIndex, axis),
            "%nctaid" => Special::BlockConstant(BlockConstant::GridSize, axis),
            "%dynamic_smem_size" => Special::BlockConstant(BlockConstant::DynamicBytes, 0),
            "%total_smem_size" => Special::BlockConstant(BlockConstant::SharedBytes, 0),
            "%laneid" => Special::Lane,
            "%warpid" => Special::Warp,
            "%nwarpid" => return Ok((Source::Constant(32), U32)),
            "%nsmid" => return Ok((Source::Constant(1), U32)),
            "%smid" | "%gridid" => return Ok((Source::Constant(0), U32)),
            _ if register.starts_with("%envreg") => return Ok((Source::Constant(0), U32)),
            // Cooperative groups use this reserved shared memory as scratch space.
            "%reserved_smem_offset_1" => {
                let scratch = Value { name, class: Class::Aggregate, bytes: 1024, align: 16, scalar: "" };
                let index = self.module_shared(&scratch, false)?;
                return Ok((self.shared_address(index)?, U32));
            }
            "%clock" | "%clock64" => return Ok((self.clock(Clock::Cycles), U64)),
            "%clock_hi" => return Ok((self.clock(Clock::CyclesHigh), U64)),
            "%globaltimer" | "%globaltimer_lo" => return Ok((self.clock(Clock::Nanoseconds), U64)),
            "%globaltimer_hi" => return Ok((self.clock(Clock::NanosecondsHigh), U64)),
            _ if let Some(side) = register.strip_prefix("%lanemask_") => return Ok((self.lane_mask(side)?, U32)),
            _ if register.starts_with('%') && register.contains("cluster") => return self.unsupported_use(name),
            _ => return self.reader.fail(format!("`{name}` is not declared")),
        };
        Ok((self.result(Action::Special(special), U32, &[]), U32))
    }

    fn clock(&mut self, clock: Clock) -> Source {
        self.yield_if_repeated();
        self.result(Action::Effect(Effect::Clock(clock)), U64, &[])
    }

    /// Computes `%lanemask_lt` or the like. `side` is the suffix.
    fn lane_mask(&mut self, side: &str) -> Result<Source> {
        let (first, is_inverted) = match side {
            "eq" => (1, false),
            "ge" | "lt" => (u32::MAX, side == "lt"),
            "gt" | "le" => (u32::MAX - 1, side == "le"),
            _ => return self.unsupported(),
        };
        let lane = self.result(Action::Special(Special::Lane), U32, &[]);
        let mask = self.compute("shl", &[U32], &[Source::Constant(first.into()), lane])?;
        if is_inverted { self.compute("not", &[U32], &[mask]) } else { Ok(mask) }
    }

    /// Reads a register, an address or a special register without resizing it, and returns its declared type too.
    pub(super) fn named(&mut self, name: &'a str) -> Result<(Source, Type)> {
        match self.registers(name) {
            Some((all, ty)) if all.len() == 1 => Ok((Source::Register(all[0]), ty)),
            Some(_) => self.wrong_operands(),
            None => match self.address_of(name)? {
                Some((_, address)) => Ok((address, U64)),
                None => self.special(name),
            },
        }
    }

    /// Reads a scalar operand as type `ty`.
    pub(super) fn read(&mut self, operand: &Operand<'a>, ty: Type) -> Result<Source> {
        match *operand {
            Operand::Literal(literal) => Ok(Source::Constant(literal_bits(literal, ty))),
            Operand::Not(name) if ty == PREDICATE => {
                let source = self.read(&Operand::Name(name, 0), ty)?;
                self.compute("not", &[ty], &[source])
            }
            Operand::Name(name, offset) => {
                let (source, own_type) = self.named(name)?;
                let source = self.resize(source, own_type, ty)?;
                let sum = Type::new(TypeKind::Unsigned, if ty.is_wide() { 64 } else { 32 });
                if offset == 0 {
                    Ok(source)
                } else {
                    self.compute("add", &[sum], &[source, Source::Constant(offset as u64)])
                }
            }
            Operand::List(ref all) if all.len() == 1 => self.read(&all[0], ty),
            _ => self.wrong_operands(),
        }
    }

    /// Reads the elements of a list or of a vector register, which must have `count` of them.
    pub(super) fn read_all(&mut self, operand: &Operand<'a>, ty: Type, count: usize) -> Result<Vec<Source>> {
        match *operand {
            _ if count == 1 => self.read(operand, ty).map(|source| vec![source]),
            Operand::List(ref all) if all.len() == count => all.iter().map(|operand| self.read(operand, ty)).collect(),
            Operand::Name(name, 0)
                if let Some((all, own_type)) = self.registers(name).filter(|(all, _)| all.len() == count) =>
            {
                all.into_iter().map(|register| self.resize(Source::Register(register), own_type, ty)).collect()
            }
            _ => self.wrong_operands(),
        }
    }

    /// Writes values of type `ty` to a register, a vector register or a list. The sink `_` discards them.
    pub(super) fn write(&mut self, operand: &Operand<'a>, ty: Type, values: &[Source]) -> Result<()> {
        match *operand {
            Operand::Name("_", 0) => Ok(()),
            Operand::List(ref all) if all.len() == values.len() => {
                all.iter().zip(values).try_for_each(|(operand, &value)| self.write(operand, ty, &[value]))
            }
            Operand::Name(name, 0)
                if let Some((all, own_type)) = self.registers(name).filter(|(all, _)| all.len() == values.len()) =>
            {
                for (register, &value) in all.into_iter().zip(values) {
                    let value = self.resize(value, ty, own_type)?;
                    self.push(Action::Move, vec![register], vec![value]);
                }
                Ok(())
            }
            _ => self.wrong_operands(),
        }
    }

    /// Writes `value`, and also the predicate `flag` if the operand is a pair such as `%r1|%p1`.
    pub(super) fn write_pair(&mut self, operand: &Operand<'a>, ty: Type, value: &[Source], flag: Source) -> Result<()> {
        match operand {
            Operand::Pair(pair) => {
                self.write(&pair[0], ty, value)?;
                self.write(&pair[1], PREDICATE, &[flag])
            }
            operand => self.write(operand, ty, value),
        }
    }
}
