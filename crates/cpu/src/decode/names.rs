//! What the names in a function stand for, and reading and writing operands.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Instant;

use super::{Decoder, MAX_LOCAL_BYTES, MAX_PARAMETER_BYTES, MAX_STATIC_SHARED_BYTES};
use crate::error::Result;
use crate::ir::{Action, Given, Source, Special};
use crate::opcode::{Kind, PREDICATE, Type, U32, U64};
use crate::run::{FIRST_ADDRESS, function_address};
use crate::variables::bits_of;
use cugl_ptx::code::Operand;
use cugl_ptx::{self as ptx, Class, Space, Value};

#[derive(Clone)]
pub(super) enum Symbol<'a> {
    /// One, the elements of a vector, or the halves of 128 bits.
    Registers(Vec<usize>, Type),
    /// Registers with numbers below the count, which are made when they are first used.
    Numbered {
        count: usize,
        of: Type,
        lanes: usize,
    },
    Frame(Range<usize>),
    KernelParameter(Range<usize>),
    Shared(u64),
    Label(usize),
    Targets(Vec<&'a str>),
}

impl<'a> Decoder<'a, '_> {
    fn declare(&mut self, name: &'a str, symbol: Symbol<'a>) {
        self.symbols.insert((self.scopes[self.scopes.len() - 1].0, name), symbol);
    }

    fn new_registers(&mut self, of: Type, lanes: usize) -> Symbol<'a> {
        let (of, count) = if of.bits == 128 { (U64, 2 * lanes) } else { (of, lanes) };
        Symbol::Registers((0..count).map(|_| self.register(of.is_wide())).collect(), of)
    }

    pub(super) fn declare_registers(
        &mut self,
        name: &'a str,
        count: Option<usize>,
        scalar: &str,
        lanes: usize,
    ) -> Result<()> {
        let Some(of) = Type::named(scalar) else { return self.place.fail(format!("`.{scalar}` is no type")) };
        let symbol = count.map_or_else(|| self.new_registers(of, lanes), |count| Symbol::Numbered { count, of, lanes });
        self.declare(name, symbol);
        Ok(())
    }

    fn declare_in_frame(&mut self, value: &Value<'a>) -> Result<Range<usize>> {
        let (range, layout) = (self.allocate(self.frame_bytes, value, MAX_LOCAL_BYTES)?, &mut self.function.layout);
        (self.frame_bytes, layout.bytes, layout.align) =
            (range.end, layout.bytes.max(range.end), layout.align.max(value.align));
        self.declare(value.name, Symbol::Frame(range.clone()));
        Ok(range)
    }

    fn allocate_shared(&mut self, value: &Value) -> Result<u64> {
        let range = self.allocate(self.linker.shared_bytes, value, MAX_STATIC_SHARED_BYTES)?;
        self.linker.shared_bytes = range.end;
        Ok((FIRST_ADDRESS + range.start) as u64)
    }

    /// Only the variables that a kernel uses take room.
    fn module_shared(&mut self, value: &Value<'a>) -> Result<u64> {
        let address =
            self.linker.module_shared.get(value.name).copied().map_or_else(|| self.allocate_shared(value), Ok)?;
        self.linker.module_shared.insert(value.name, address);
        Ok(address)
    }

    pub(super) fn declare_variable(&mut self, space: Space, value: &Value<'a>) -> Result<()> {
        match space {
            Space::Shared => {
                self.allocate_shared(value).map(|address| self.declare(value.name, Symbol::Shared(address)))
            }
            _ => self.declare_in_frame(value).map(drop),
        }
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
        self.function.layout.results =
            function.results.iter().map(|it| self.declare_in_frame(it)).collect::<Result<_>>()?;
        Ok(())
    }

    pub(super) fn symbol(&mut self, name: &'a str) -> Option<Symbol<'a>> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        for index in (0..self.scopes.len()).rev() {
            let scope = self.scopes[index].0;
            match (self.symbols.get(&(scope, name)), self.symbols.get(&(scope, stem))) {
                (Some(Symbol::Numbered { .. }), _) => {}
                (Some(symbol), _) => return Some(symbol.clone()),
                (_, Some(&Symbol::Numbered { count, of, lanes }))
                    if name[stem.len()..].parse().is_ok_and(|n: usize| n < count) =>
                {
                    let symbol = self.new_registers(of, lanes);
                    self.symbols.insert((scope, name), symbol.clone());
                    return Some(symbol);
                }
                _ => {}
            }
        }
        None
    }

    /// A register by its name, or an element of a vector as in `v.x`.
    fn registers(&mut self, name: &'a str) -> Option<(Vec<usize>, Type)> {
        let (whole, element) = name.split_once('.').map_or((name, None), |(whole, element)| (whole, Some(element)));
        let Symbol::Registers(all, of) = self.symbol(whole)? else { return None };
        let Some(element) = element else { return Some((all, of)) };
        let place = ["x", "y", "z", "w", "r", "g", "b", "a"].iter().position(|&known| known == element)?;
        Some((vec![*all.get(place % 4)?], of))
    }

    pub(super) fn label(&mut self, name: &'a str) -> Result<usize> {
        match self.symbol(name) {
            Some(Symbol::Label(block)) => Ok(block),
            _ => self.place.fail(format!("`{name}` is no label")),
        }
    }

    pub(super) fn frame_address(&mut self, offset: usize) -> Result<Source> {
        if self.is_kernel {
            return Ok(Source::Constant((FIRST_ADDRESS + offset) as u64));
        }
        let frame = self.result(Action::Special(Special::Frame), U64, &[]);
        self.compute("add", &[U64], &[frame, Source::Constant(offset as u64)])
    }

    /// The 64-bit address of a variable or a function, in its own space.
    pub(super) fn address_of(&mut self, name: &'a str) -> Result<Option<(Space, Source)>> {
        let ptx = self.linker.ptx;
        Ok(Some(match self.symbol(name) {
            Some(Symbol::Frame(range)) => (Space::Local, self.frame_address(range.start)?),
            Some(Symbol::Shared(address)) => (Space::Shared, Source::Constant(address)),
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
                Some(variable) if variable.space != Space::Shared => return self.refuse_use(name),
                Some(variable) if variable.is_external => {
                    self.allocate(0, &Value { bytes: 0, ..variable.value }, MAX_STATIC_SHARED_BYTES)?;
                    self.linker.dynamic_align = self.linker.dynamic_align.max(variable.value.align);
                    let start = self.result(Action::Special(Special::Given(Given::DynamicStart, 0)), U32, &[]);
                    (Space::Shared, self.resize(start, U32, U64)?)
                }
                Some(variable) => (Space::Shared, Source::Constant(self.module_shared(&variable.value)?)),
            },
        }))
    }

    /// Moves a value between a register of 32 bits and one of 64, if the types ask for that.
    pub(super) fn resize(&mut self, source: Source, from: Type, to: Type) -> Result<Source> {
        let from = Type::new(if from.is_signed() { Kind::Signed } else { Kind::Unsigned }, from.all_bits().max(8));
        match source {
            _ if from.is_wide() == to.is_wide() => Ok(source),
            Source::Constant(bits) => Ok(Source::Constant(from.extend(bits))),
            _ => self.compute("cvt", &[if to.is_wide() { U64 } else { U32 }, from], &[source]),
        }
    }

    fn special(&mut self, name: &'a str) -> Result<(Source, Type)> {
        let (register, axis) = name.split_once('.').unwrap_or((name, "x"));
        let Some(axis) = ["x", "y", "z"].iter().position(|&known| known == axis) else { return self.refuse_use(name) };
        let special = match register {
            "%tid" => Special::Thread(axis),
            "%ntid" => Special::Given(Given::BlockSize, axis),
            "%ctaid" => Special::Given(Given::BlockIndex, axis),
            "%nctaid" => Special::Given(Given::GridSize, axis),
            "%dynamic_smem_size" => Special::Given(Given::DynamicBytes, 0),
            "%total_smem_size" => Special::Given(Given::SharedBytes, 0),
            "%laneid" => Special::Lane,
            "%warpid" => Special::Warp,
            "%nwarpid" => return Ok((Source::Constant(32), U32)),
            "%nsmid" => return Ok((Source::Constant(1), U32)),
            "%smid" | "%gridid" => return Ok((Source::Constant(0), U32)),
            _ if register.starts_with("%envreg") => return Ok((Source::Constant(0), U32)),
            // Cooperative groups keep their scratch there.
            "%reserved_smem_offset_1" => {
                let address =
                    self.module_shared(&Value { name, class: Class::Aggregate, bytes: 1024, align: 16, scalar: "" })?;
                return Ok((Source::Constant(address), U32));
            }
            "%clock" | "%clock64" => return Ok((self.clock(|nanoseconds| 2 * nanoseconds), U64)),
            "%clock_hi" => return Ok((self.clock(|nanoseconds| nanoseconds >> 31), U64)),
            "%globaltimer" | "%globaltimer_lo" => return Ok((self.clock(|nanoseconds| nanoseconds), U64)),
            "%globaltimer_hi" => return Ok((self.clock(|nanoseconds| nanoseconds >> 32), U64)),
            _ if let Some(side) = register.strip_prefix("%lanemask_") => return Ok((self.lane_mask(side)?, U32)),
            _ if register.starts_with('%') && register.contains("cluster") => return self.refuse_use(name),
            _ => return self.place.fail(format!("`{name}` is not declared")),
        };
        Ok((self.result(Action::Special(special), U32, &[]), U32))
    }

    fn clock(&mut self, reading: fn(u64) -> u64) -> Source {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        self.yield_if_repeated();
        self.effect((U64, 1), Vec::new(), move |_, _, results| {
            results[0] = reading(START.elapsed().as_nanos() as u64);
            Ok(())
        })[0]
    }

    fn lane_mask(&mut self, side: &str) -> Result<Source> {
        let (first, is_inverted) = match side {
            "eq" => (1, false),
            "ge" | "lt" => (u32::MAX, side == "lt"),
            "gt" | "le" => (u32::MAX - 1, side == "le"),
            _ => return self.refuse(),
        };
        let lane = self.result(Action::Special(Special::Lane), U32, &[]);
        let mask = self.compute("shl", &[U32], &[Source::Constant(first.into()), lane])?;
        if is_inverted { self.compute("not", &[U32], &[mask]) } else { Ok(mask) }
    }

    /// An operand in a register of its own size, with the type of that.
    pub(super) fn named(&mut self, name: &'a str) -> Result<(Source, Type)> {
        match self.registers(name) {
            Some((all, of)) if all.len() == 1 => Ok((Source::Register(all[0]), of)),
            Some(_) => self.misused(),
            None => self.address_of(name)?.map_or_else(|| self.special(name), |(_, address)| Ok((address, U64))),
        }
    }

    pub(super) fn read(&mut self, operand: &Operand<'a>, of: Type) -> Result<Source> {
        match *operand {
            Operand::Literal(literal) => Ok(Source::Constant(bits_of(literal, of))),
            Operand::Not(name) if of == PREDICATE => {
                let source = self.read(&Operand::Name(name, 0), of)?;
                self.compute("not", &[of], &[source])
            }
            Operand::Name(name, offset) => {
                let (source, own) = self.named(name)?;
                let source = self.resize(source, own, of)?;
                let sum = Type::new(Kind::Unsigned, if of.is_wide() { 64 } else { 32 });
                if offset == 0 {
                    Ok(source)
                } else {
                    self.compute("add", &[sum], &[source, Source::Constant(offset as u64)])
                }
            }
            Operand::List(ref all) if all.len() == 1 => self.read(&all[0], of),
            _ => self.misused(),
        }
    }

    /// The elements of a list or of a vector register, of which there must be so many.
    pub(super) fn read_all(&mut self, operand: &Operand<'a>, of: Type, count: usize) -> Result<Vec<Source>> {
        match *operand {
            _ if count == 1 => self.read(operand, of).map(|source| vec![source]),
            Operand::List(ref all) if all.len() == count => all.iter().map(|operand| self.read(operand, of)).collect(),
            Operand::Name(name, 0)
                if let Some((all, own)) = self.registers(name).filter(|(all, _)| all.len() == count) =>
            {
                all.into_iter().map(|register| self.resize(Source::Register(register), own, of)).collect()
            }
            _ => self.misused(),
        }
    }

    pub(super) fn write(&mut self, operand: &Operand<'a>, of: Type, values: &[Source]) -> Result<()> {
        match *operand {
            Operand::Name("_", 0) => Ok(()),
            Operand::List(ref all) if all.len() == values.len() => {
                all.iter().zip(values).try_for_each(|(operand, &value)| self.write(operand, of, &[value]))
            }
            Operand::Name(name, 0)
                if let Some((all, own)) = self.registers(name).filter(|(all, _)| all.len() == values.len()) =>
            {
                all.into_iter().zip(values).try_for_each(|(register, &value)| {
                    self.resize(value, of, own).map(|value| self.push(Action::Move, vec![register], vec![value]))
                })
            }
            _ => self.misused(),
        }
    }

    /// Writes `value`, and `flag` if the operand is a pair.
    pub(super) fn write_pair(&mut self, operand: &Operand<'a>, of: Type, value: &[Source], flag: Source) -> Result<()> {
        match operand {
            Operand::Pair(pair) => {
                self.write(&pair[0], of, value).and_then(|()| self.write(&pair[1], PREDICATE, &[flag]))
            }
            operand => self.write(operand, of, value),
        }
    }
}
