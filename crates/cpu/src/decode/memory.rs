//! Decodes loads, stores, atomics, fences and address conversions.

use cugl_ptx::Space;
use cugl_ptx::code::{Literal, Operand};

use super::opcode_text::OpcodeText;
use super::{Decoder, Symbol};
use crate::address::generic_offset;
use crate::error::Result;
use crate::ir::{
    Action, AtomicOp, Effect, MemoryAccess, MemoryOrder, Op, Opcode, PREDICATE, PauseReason, S32, Scope, Source, U64,
};
use crate::math;

/// The size of the widest load or store, which `compute_100` and later have.
const MAX_ACCESS_BYTES: usize = 32;

/// Takes the state space out of an opcode. One that names none is generic.
pub(super) fn take_space(opcode: &mut OpcodeText) -> Space {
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

/// Takes the memory order and the scope out of an opcode, or returns `None` if it names no order.
fn take_order(opcode: &mut OpcodeText, scope: Scope) -> Option<MemoryOrder> {
    opcode.choose(&[
        ("volatile", MemoryOrder::Volatile),
        ("relaxed", MemoryOrder::Relaxed(scope)),
        ("acquire", MemoryOrder::Acquire(scope)),
        ("release", MemoryOrder::Release(scope)),
        ("acq_rel", MemoryOrder::AcquireRelease(scope)),
        ("sc", MemoryOrder::SequentiallyConsistent(scope)),
    ])
}

/// Takes the operation out of an `atom` or a `red` that has `operand_count` operands after its address. Returns `None`
/// if it is not supported.
fn take_atomic_op(opcode: &mut OpcodeText, access: &MemoryAccess, operand_count: usize) -> Option<AtomicOp> {
    opcode.take("noftz");
    let op = match opcode.one_of(&["exch", "cas", "inc", "dec", "add", "min", "max", "and", "or", "xor"])? {
        "exch" => AtomicOp::Exchange,
        "cas" => AtomicOp::CompareAndSwap,
        "inc" => AtomicOp::Increment,
        "dec" => AtomicOp::Decrement,
        name => {
            let operation = math::operation(Opcode::new(Op::named(name)?, &[access.element]), 2)?;
            AtomicOp::Elementwise(operation.opcode.name)
        }
    };
    let expected = if op == AtomicOp::CompareAndSwap { 2 } else { 1 };
    (operand_count == expected && operand_count * access.count <= 8).then_some(op)
}

/// Whether a modifier only says what a GPU should keep in which cache, or names the default `.weak` order.
pub(super) fn is_hint(modifier: &str) -> bool {
    ["weak", "nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"].contains(&modifier)
        || modifier.starts_with("L1::")
        || modifier.starts_with("L2::")
}

/// Drops the last operand if it is a cache policy.
pub(super) fn without_cache_policy<'o, 'a>(opcode: &OpcodeText, operands: &'o [Operand<'a>]) -> &'o [Operand<'a>] {
    match operands {
        [rest @ .., _] if opcode.has("L2::cache_hint") => rest,
        _ => operands,
    }
}

impl<'a> Decoder<'a, '_> {
    pub(super) fn memory(&mut self, opcode: &mut OpcodeText, operands: &[Operand<'a>]) -> Result<()> {
        let operands = without_cache_policy(opcode, operands);
        let bypasses_cache = opcode.has("cv") || opcode.has("cg");
        opcode.ignore(is_hint);
        let scopes = [("cta", Scope::Block), ("gpu", Scope::Device), ("sys", Scope::System)];
        let scope = opcode.choose(&scopes).unwrap_or(Scope::Device);
        let order = take_order(opcode, scope).unwrap_or(match opcode.name {
            "membar" => MemoryOrder::SequentiallyConsistent(scope),
            "fence" => MemoryOrder::AcquireRelease(scope),
            "atom" | "red" => MemoryOrder::Relaxed(scope),
            "ld" | "ldu" if bypasses_cache && self.may_repeat => MemoryOrder::Uncached,
            _ => MemoryOrder::Weak,
        });
        let space = take_space(opcode);
        let vector_len = opcode.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1);
        if let ("membar" | "fence", []) = (opcode.name, operands) {
            // `membar` calls the device's scope `.gl`.
            opcode.take("gl");
            self.yield_if_repeated();
            self.effect(Effect::Fence(order), Vec::new());
            return Ok(());
        }
        let ty = opcode.types.first().copied().unwrap_or(PREDICATE);
        let (element, count) = if ty.bits == 128 { (U64, 2 * vector_len) } else { (ty, vector_len) };
        let writes = matches!(opcode.name, "st" | "atom" | "red");
        let access = MemoryAccess { space, offset: 0, element, count, writes, order, origin: self.origin()? };
        let max_bytes = if matches!(opcode.name, "ld" | "st") { MAX_ACCESS_BYTES } else { 16 };
        match (opcode.name, operands) {
            ("isspacep", [to, address]) => {
                let address = self.read(address, U64)?;
                let is_in_space = self.result(Action::Effect(Effect::IsInSpace(space)), PREDICATE, &[address]);
                self.write(to, PREDICATE, &[is_in_space])
            }
            _ if !(1..=max_bytes).contains(&access.bytes()) || count > 8 => self.unsupported(),
            ("cvta", [to, from]) if ty.is_integer() && count == 1 => {
                let space = if space == Space::Parameter && !self.is_kernel { Space::Local } else { space };
                let offset = generic_offset(space);
                let name = if opcode.take("to") { "sub" } else { "add" };
                let mut address = self.read(from, ty)?;
                if offset != 0 {
                    address = self.compute(name, &[ty], &[address, Source::Constant(offset)])?;
                }
                self.write(to, ty, &[address])
            }
            ("ld" | "ldu", [to, address]) => {
                self.pause_for_order(&access);
                let values = self.load(access, address)?;
                self.write(to, element, &values)
            }
            ("st", [address, values]) => {
                self.pause_for_order(&access);
                let (access, address) = self.address(access, address)?;
                let sources = [vec![address], self.read_all(values, element, count)?].concat();
                self.push(Action::Access(access), Vec::new(), sources);
                Ok(())
            }
            ("atom", [to, address, values @ ..]) => self.atomic(opcode, access, Some(to), address, values),
            ("red", [address, values @ ..]) => self.atomic(opcode, access, None, address, values),
            _ => self.unsupported(),
        }
    }

    /// Adds the pause, if any, that a load or a store needs before it.
    ///
    /// Warp-synchronous code relies on the lanes of a warp making their volatile accesses in lockstep. Any other access
    /// that is not weak may be a part of a spin loop, or of an exchange through shared memory.
    fn pause_for_order(&mut self, access: &MemoryAccess) {
        let may_spin = self.may_repeat && !access.writes;
        if access.order == MemoryOrder::Volatile && access.space != Space::Local {
            self.pause(PauseReason::Converge, &[]);
        } else if access.order.is_atomic() && (may_spin || matches!(access.space, Space::Shared | Space::Generic)) {
            self.pause(PauseReason::Yield, &[]);
        }
    }

    /// Decodes an address operand. Returns the access with its offset and its actual state space filled in, and the
    /// base address.
    pub(super) fn address(&mut self, access: MemoryAccess, operand: &Operand<'a>) -> Result<(MemoryAccess, Source)> {
        let Operand::Address(parts) = operand else { return self.wrong_operands() };
        let (own_space, address, offset) = match parts[..] {
            [Operand::Literal(Literal::Integer(address))] => (None, Source::Constant(address as u64), 0),
            [Operand::Name(name, offset)] => match self.address_of(name)? {
                Some((space, address)) => (Some(space), address, offset),
                None => (None, self.named(name)?.0, offset),
            },
            _ => return self.wrong_operands(),
        };
        let space = own_space.unwrap_or(match access.space {
            Space::Parameter if self.is_kernel => Space::Constant,
            Space::Parameter => Space::Local,
            space => space,
        });
        Ok((MemoryAccess { space, offset, ..access }, address))
    }

    /// Does what [`address`](Self::address) does, and widens the base address to the 64 bits that an [`Effect`] takes.
    pub(super) fn wide_address(
        &mut self,
        access: MemoryAccess,
        operand: &Operand<'a>,
    ) -> Result<(MemoryAccess, Source)> {
        let (access, address) = self.address(access, operand)?;
        let is_narrow = matches!(address, Source::Register(register) if !self.function.is_wide[register]);
        Ok((access, self.resize(address, if is_narrow { S32 } else { U64 }, U64)?))
    }

    /// Appends a load, and returns its results. A load from within a kernel parameter needs no check at run time.
    pub(super) fn load(&mut self, access: MemoryAccess, address: &Operand<'a>) -> Result<Vec<Source>> {
        let MemoryAccess { element, count, .. } = access;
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
        opcode: &mut OpcodeText,
        access: MemoryAccess,
        to: Option<&Operand<'a>>,
        address: &Operand<'a>,
        values: &[Operand<'a>],
    ) -> Result<()> {
        let Some(op) = take_atomic_op(opcode, &access, values.len()) else { return self.unsupported() };
        // An atomic whose result is used may be a part of a spin loop.
        let is_unread = |to: &Operand| matches!(to, Operand::Name(name, _) if *name == "_" || self.mentions[name] == 1);
        let to = to.filter(|to| !is_unread(to));
        if to.is_some() {
            self.yield_if_repeated();
        }
        let (access, address) = self.wide_address(access, address)?;
        let mut sources = vec![address];
        for operand in values {
            sources.extend(self.read_all(operand, access.element, access.count)?);
        }
        let count = if to.is_some() { access.count } else { 0 };
        let old = self.results(Action::Effect(Effect::Atomic(op, access)), access.element, count, sources);
        match to {
            Some(to) => self.write(to, access.element, &old),
            None => Ok(()),
        }
    }
}
