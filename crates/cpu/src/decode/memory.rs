//! Loads, stores, atomics and addresses.

use std::sync::atomic::{Ordering, fence};

use super::Decoder;
use super::names::Symbol;
use crate::error::Result;
use crate::ir::{Access, Action, Source, Stop};
use crate::opcode::{Opcode, PREDICATE, S32, Type, U32, U64};
use crate::run::{Atomic, window};
use cugl_ptx::Space;
use cugl_ptx::code::{Literal, Operand};

/// The widest load or store, which `compute_100` and later have.
const MAX_ACCESS_BYTES: usize = 32;

pub(super) fn take_space(opcode: &mut Opcode) -> Space {
    let spaces = [
        ("global", Space::Global),
        ("const", Space::Constant),
        ("local", Space::Local),
        ("shared", Space::Shared),
        ("shared::cta", Space::Shared),
        ("param", Space::Parameter),
        ("param::entry", Space::Parameter),
        ("param::func", Space::Parameter),
    ];
    opcode.choose(&spaces).unwrap_or(Space::Generic)
}

/// Scopes, and what to keep in which cache.
pub(super) fn is_hint(modifier: &str) -> bool {
    ["cta", "gpu", "sys", "weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"].contains(&modifier)
        || modifier.starts_with("L1::")
        || modifier.starts_with("L2::")
}

/// Leaves out the last operand, if it is a hint for the cache.
pub(super) fn without_cache_policy<'o, 'a>(opcode: &Opcode, operands: &'o [Operand<'a>]) -> &'o [Operand<'a>] {
    match operands {
        [rest @ .., _] if opcode.has("L2::cache_hint") => rest,
        _ => operands,
    }
}

impl<'a> Decoder<'a, '_> {
    pub(super) fn memory(&mut self, opcode: &mut Opcode, operands: &[Operand<'a>]) -> Result<()> {
        let operands = without_cache_policy(opcode, operands);
        // Old code reads past the caches what other blocks have written.
        let is_uncached = opcode.has("cv") || opcode.has("cg");
        opcode.ignore(is_hint);
        let order = opcode.one_of(&["volatile", "relaxed", "acquire", "release", "acq_rel", "sc"]);
        let (space, lanes) = (take_space(opcode), opcode.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1));
        if let ("membar" | "fence", []) = (opcode.name, operands) {
            opcode.take("gl");
            self.yield_if_repeated();
            self.effect((U32, 0), Vec::new(), |_, _, _| {
                fence(Ordering::SeqCst);
                Ok(())
            });
            return Ok(());
        }
        let of = opcode.types.first().copied().unwrap_or(PREDICATE);
        let (element, count) = if of.bits == 128 { (U64, 2 * lanes) } else { (of, lanes) };
        let is_ordered = order.is_some() || is_uncached && self.repeats && opcode.name != "st";
        let access = Access { space, offset: 0, element, count, writes: opcode.name != "ld", is_ordered };
        let is_volatile = order == Some("volatile");
        let max_bytes = if matches!(opcode.name, "ld" | "st") { MAX_ACCESS_BYTES } else { 16 };
        match (opcode.name, operands) {
            ("isspacep", [to, address]) => {
                let address = self.read(address, U64)?;
                let is_in = self.effect((PREDICATE, 1), vec![address], move |thread, from, results| {
                    results[0] = PREDICATE.extend((thread.space_of(from[0]) == space).into());
                    Ok(())
                });
                self.write(to, PREDICATE, &is_in)
            }
            _ if !(1..=max_bytes).contains(&access.bytes()) || count > 8 => self.refuse(),
            ("cvta", [to, from]) if of.is_integer() && count == 1 => {
                let space = if space == Space::Parameter && !self.is_kernel { Space::Local } else { space };
                let sources = [self.read(from, of)?, Source::Constant(window(space))];
                let name = if opcode.take("to") { "sub" } else { "add" };
                let address = if window(space) == 0 { sources[0] } else { self.compute(name, &[of], &sources)? };
                self.write(to, of, &[address])
            }
            ("ld" | "ldu", [to, address]) => {
                let access = Access { writes: false, ..access };
                self.keep_in_step(&access, is_volatile);
                let values = self.load(access, address)?;
                self.write(to, element, &values)
            }
            ("st", [address, values]) => {
                self.keep_in_step(&access, is_volatile);
                let (access, address) = self.address(access, address)?;
                let sources = [vec![address], self.read_all(values, element, count)?].concat();
                self.push(Action::Access(access), Vec::new(), sources);
                Ok(())
            }
            ("atom", [to, address, values @ ..]) => self.atomic(opcode, access, Some(to), address, values),
            ("red", [address, values @ ..]) => self.atomic(opcode, access, None, address, values),
            _ => self.refuse(),
        }
    }

    /// Older code counts on a warp's lanes taking their volatile steps together. Any ordered load may be part of a spin.
    fn keep_in_step(&mut self, access: &Access, is_volatile: bool) {
        let may_spin = self.repeats && !access.writes;
        if is_volatile && access.space != Space::Local {
            self.pause(Stop::Converge, &[]);
        } else if access.is_ordered && (may_spin || matches!(access.space, Space::Shared | Space::Generic)) {
            self.pause(Stop::Yield, &[]);
        }
    }

    /// Gives the access its offset and its real space.
    pub(super) fn address(&mut self, access: Access, operand: &Operand<'a>) -> Result<(Access, Source)> {
        let Operand::Address(parts) = operand else { return self.misused() };
        let (own, address, offset) = match parts[..] {
            [Operand::Literal(Literal::Integer(address))] => (None, Source::Constant(address as u64), 0),
            [Operand::Name(name, offset)] => match self.address_of(name)? {
                Some((space, address)) => (Some(space), address, offset),
                None => (None, self.named(name)?.0, offset),
            },
            _ => return self.misused(),
        };
        let space = own.unwrap_or(match access.space {
            Space::Parameter if self.is_kernel => Space::Constant,
            Space::Parameter => Space::Local,
            space => space,
        });
        Ok((Access { space, offset, ..access }, address))
    }

    /// As [`address`](Self::address), with the address in 64 bits, as an effect takes it.
    pub(super) fn wide_address(&mut self, access: Access, operand: &Operand<'a>) -> Result<(Access, Source)> {
        let (access, address) = self.address(access, operand)?;
        let is_narrow = matches!(address, Source::Register(register) if !self.function.is_wide[register]);
        Ok((access, self.resize(address, if is_narrow { S32 } else { U64 }, U64)?))
    }

    /// A load if there is only an address, and else a store.
    pub(super) fn plain_access(&mut self, space: Space, element: Type, from: Vec<Source>) -> Vec<Source> {
        let access = Access { space, offset: 0, element, count: 1, writes: from.len() > 1, is_ordered: false };
        self.results(Action::Access(access), element, usize::from(!access.writes), from)
    }

    pub(super) fn load(&mut self, access: Access, address: &Operand<'a>) -> Result<Vec<Source>> {
        let Access { element, count, .. } = access;
        if let Operand::Address(parts) = address
            && let [Operand::Name(name, offset)] = parts[..]
            && let Some(Symbol::KernelParameter(range)) = self.symbol(name)
            && let Ok(offset) = usize::try_from(offset)
            && offset + access.bytes() <= range.len()
        {
            let parameter = |index| Action::Parameter(range.start + offset + index * element.bytes(), element);
            return Ok((0..count).map(|index| self.result(parameter(index), element, &[])).collect());
        }
        let (access, address) = self.address(access, address)?;
        Ok(self.results(Action::Access(access), element, count, vec![address]))
    }

    fn atomic(
        &mut self,
        opcode: &mut Opcode,
        access: Access,
        to: Option<&Operand<'a>>,
        address: &Operand<'a>,
        values: &[Operand<'a>],
    ) -> Result<()> {
        let Some(atomic) = Atomic::find(opcode, &access, values.len()) else { return self.refuse() };
        let is_unread = |to: &Operand| matches!(to, Operand::Name(name, _) if *name == "_" || self.mentions[name] == 1);
        if !to.is_none_or(is_unread) {
            self.yield_if_repeated();
        }
        let (access, address) = self.wide_address(access, address)?;
        let mut sources = vec![address];
        for operand in values {
            sources.extend(self.read_all(operand, access.element, access.count)?);
        }
        let old = self.effect((access.element, access.count), sources, move |thread, from, results| {
            atomic.apply(thread, &access, from, results)
        });
        to.map_or(Ok(()), |to| self.write(to, access.element, &old))
    }
}
