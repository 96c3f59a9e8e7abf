//! Decides what must be checked before each access to memory, and in what form.
//!
//! Every form is exact: a check fails only if one of its accesses is invalid. So the code after a failed check never
//! has to rejoin the kernel, which would keep ptxas from reconverging a warp where it otherwise would.

use super::allowed::{Kind, MemoryUse};
use super::expressions::{NodeId, Op};
use super::ir::{Instruction, Operand, RegionId, ValueId};
use super::origins::{Origins, Source, can_access};
use super::ranges::Ranges;
use super::strings::{argument_sizes, literal_at};
use super::{Analysed, Refusal, Result};
use crate::fault::Access;
use crate::{Ptx, Space};

/// Larger constants and strides are not folded into a check, so that no arithmetic on a check's bounds overflows.
const MAX_CONSTANT: i64 = 1 << 28;

/// How many operations of an address are searched for an index.
const MAX_STEPS: usize = 32;

/// The part of an address that is not constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// The address is the start of the region.
    Start,
    /// The address is the start of the region, plus a 32-bit index times a stride.
    Index { index: ValueId, is_signed: bool, stride: u64 },
    /// The address is the start of the region, plus this value.
    Offset(ValueId),
    /// The address is this value.
    Address(ValueId),
}

impl Form {
    pub fn value(self) -> Option<ValueId> {
        match self {
            Self::Start => None,
            Self::Index { index: value, .. } | Self::Offset(value) | Self::Address(value) => Some(value),
        }
    }
}

/// What the accesses that can share a check have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Subject {
    pub form: Form,
    /// The state space and the size of the address.
    pub space: Space,
    pub bits: u32,
    /// The regions that the accesses may be in. Every form but `Address` has exactly one.
    pub candidates: Vec<RegionId>,
}

/// One access of a check.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    /// The bytes from the subject's address to the access.
    pub constant: i64,
    pub access: Access,
    /// Whether the access is known to be aligned.
    pub is_aligned: bool,
    /// The offset of the statement in the PTX.
    pub offset: usize,
}

impl Member {
    pub fn end(&self) -> i64 {
        self.constant + self.access.bytes as i64
    }
}

/// An address as a sum of a region's start, a multiple of a 32-bit index, and a constant.
#[derive(Default)]
struct Sum {
    start: Option<(RegionId, Space)>,
    /// The index, whether it is signed, and its factor.
    index: Option<(ValueId, bool, i64)>,
    constant: i64,
}

pub(super) struct Planner<'k, 'a> {
    ptx: &'k Ptx<'a>,
    kernel: &'k Analysed<'a>,
    pub origins: Origins,
    pub ranges: Ranges<'k>,
    /// An address that comes from here, or from any later kind of source, is a stored pointer.
    least_refused: Source,
    /// Whether the kernel takes the generic address of a parameter, which old targets cannot do.
    has_generic_parameters: bool,
}

impl<'k, 'a> Planner<'k, 'a> {
    pub fn new(ptx: &'k Ptx<'a>, kernel: &'k Analysed<'a>, least_refused: Source) -> Self {
        let casts_parameter = |it: &Instruction| matches!(it.kind, Kind::Cast { space: Space::Parameter, .. });
        Self {
            ptx,
            kernel,
            origins: Origins::new(kernel),
            ranges: Ranges::new(&kernel.body, &kernel.graph, &kernel.expressions),
            least_refused,
            has_generic_parameters: kernel.instructions().any(casts_parameter),
        }
    }

    /// Whether an address or a handle is one that was stored, and so may lead outside the launch's arguments.
    pub fn is_stored(&self, value: ValueId) -> bool {
        self.origins.source(value) >= self.least_refused
    }

    /// Returns the accesses of an instruction in `block` that are not known to be valid.
    pub fn unproven(&self, instruction: &Instruction, block: usize) -> Result<Vec<(Subject, Member)>> {
        let mut unproven = Vec::new();
        for (address, constant, memory) in self.accesses(instruction)? {
            unproven.extend(self.plan(address, constant, memory, instruction.offset, block)?);
        }
        Ok(unproven)
    }

    /// Returns each access that an instruction makes, with its address as a value and a constant.
    fn accesses(&self, instruction: &Instruction) -> Result<Vec<(ValueId, i64, MemoryUse)>> {
        use Operand::{Address, Value};
        let refusal = |what| Refusal { what, offset: instruction.offset };
        Ok(match (instruction.kind, &instruction.sources[..]) {
            (Kind::Memory(memory), &[Address(address, constant), ..]) => vec![(address, constant, memory)],
            (Kind::AsyncCopy(bytes), &[Address(to, to_constant), Address(from, from_constant), ..]) => vec![
                (from, from_constant, MemoryUse::plain(Space::Global, bytes, false)),
                (to, to_constant, MemoryUse::plain(Space::Shared, bytes, true)),
            ],
            (Kind::Printf, &[Value(format), Value(arguments)]) => {
                let format = literal_at(self.ptx, self.kernel, format);
                let format =
                    format.ok_or_else(|| refusal("calls `printf` with a format that is not a literal".into()))?;
                let sizes = argument_sizes(&format).map_err(|it| refusal(format!("calls `printf` with `{it}`")))?;
                // The arguments are packed, each aligned to its size.
                let mut end = 0u64;
                let mut next = |bytes| {
                    end = end.next_multiple_of(bytes) + bytes;
                    (arguments, (end - bytes) as i64, MemoryUse::plain(Space::Generic, bytes, false))
                };
                sizes.into_iter().map(&mut next).collect()
            }
            (Kind::Memory(_) | Kind::AsyncCopy(_) | Kind::Printf, _) => unreachable!("`flatten` checked the operands"),
            _ => Vec::new(),
        })
    }

    /// Whether an instruction can access a region through an address that starts at the region's address in `space`.
    fn reaches(&self, memory: MemoryUse, (region, space): (RegionId, Space)) -> bool {
        let is_same_space = space == memory.space || (space, memory.space) == (Space::Global, Space::Generic);
        is_same_space && can_access(&self.kernel.body, memory, region)
    }

    fn is_in_bounds(&self, address: ValueId, constant: i64, memory: MemoryUse, block: usize) -> bool {
        let range = self.ranges.in_block(address, block);
        let Some(start) = range.start.filter(|&start| self.reaches(memory, start)) else { return false };
        let region = &self.kernel.body.regions[start.0];
        let end = range.high + i128::from(constant) + i128::from(memory.access.bytes);
        let is_inside = range.low + i128::from(constant) >= 0 && region.bytes.is_some_and(|bytes| end <= bytes.into());
        is_inside && !(memory.access.writes && region.is_constant())
    }

    fn plan(
        &self,
        address: ValueId,
        constant: i64,
        memory: MemoryUse,
        offset: usize,
        block: usize,
    ) -> Result<Option<(Subject, Member)>> {
        let Analysed { body, expressions, .. } = self.kernel;
        let MemoryUse { space, access, .. } = memory;
        let bits = expressions.nodes[address].bits;
        let is_wide_space = matches!(space, Space::Global | Space::Generic);
        if bits != 64 && (bits != 32 || is_wide_space) {
            return Err(Refusal { what: format!("has an address of {bits} bits"), offset });
        }
        let (root, within) = expressions.split_constant(address);
        let total = within.wrapping_add(constant);
        let is_aligned =
            self.ranges.is_multiple(root, access.bytes) && total.cast_unsigned().is_multiple_of(access.bytes);
        if is_aligned && self.is_in_bounds(address, constant, memory, block) {
            return Ok(None);
        }
        if is_wide_space && self.is_stored(address) {
            return Err(Refusal { what: "follows a pointer that is stored in memory or in a value".into(), offset });
        }

        let fits = |region: RegionId| {
            let is_parameter = body.regions[region].space == Space::Parameter;
            can_access(body, memory, region)
                && (space != Space::Generic || !is_parameter || self.has_generic_parameters)
        };
        let mut candidates = self.origins.candidates(address, fits);
        if candidates.is_empty() {
            candidates = (0..body.regions.len()).filter(|&region| fits(region)).collect();
        }
        let is_small = |(_, constant): &(Form, i64)| constant.unsigned_abs() < MAX_CONSTANT as u64;
        let relative =
            self.relative_form(root).filter(|&(start, ..)| self.reaches(memory, start) && candidates == [start.0]);
        let relative = relative.map(|(_, form, own)| (form, own.wrapping_add(total)));
        let from_root = expressions.is_value(root).then_some((Form::Address(root), total));
        let (form, constant) =
            relative.filter(is_small).or(from_root.filter(is_small)).unwrap_or((Form::Address(address), constant));
        Ok(Some((Subject { form, space, bits, candidates }, Member { constant, access, is_aligned, offset })))
    }

    /// Expresses an address relative to the start of a region. Returns the start, the form and a constant.
    fn relative_form(&self, address: NodeId) -> Option<((RegionId, Space), Form, i64)> {
        let expressions = &self.kernel.expressions;
        match self.as_sum(address) {
            Some(Sum { start: Some(start), index: None, constant }) => return Some((start, Form::Start, constant)),
            Some(Sum { start: Some(start), index: Some((index, is_signed, stride @ 1..MAX_CONSTANT)), constant }) => {
                return Some((start, Form::Index { index, is_signed, stride: stride as u64 }, constant));
            }
            _ => {}
        }
        let &Op::Add([first, second]) = expressions.op(address) else { return None };
        [[first, second], [second, first]].into_iter().find_map(|[start, offset]| {
            let (region, space, start_constant) = expressions.constant_address(start)?;
            let (offset, constant) = expressions.split_constant(offset);
            let form = expressions.is_value(offset).then_some(Form::Offset(offset))?;
            Some(((region, space), form, start_constant.wrapping_add(constant)))
        })
    }

    fn as_sum(&self, address: NodeId) -> Option<Sum> {
        let expressions = &self.kernel.expressions;
        let is_wide = expressions.nodes[address].bits == 64;
        let mut sum = Sum::default();
        let mut pending = vec![(address, 1i64)];
        for _ in 0..MAX_STEPS {
            let Some((node, factor)) = pending.pop() else { return Some(sum) };
            match *expressions.op(node) {
                Op::Constant(constant) => sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(constant)),
                Op::Start(region, space) if factor == 1 && sum.start.is_none() => sum.start = Some((region, space)),
                Op::Add(operands) => pending.extend(operands.map(|operand| (operand, factor))),
                Op::Subtract([first, second]) => pending.extend([(first, factor), (second, factor.wrapping_neg())]),
                Op::Multiply([operand, other]) | Op::Multiply([other, operand])
                    if let Some(constant) = expressions.constant(other) =>
                {
                    pending.push((operand, factor.wrapping_mul(constant)))
                }
                Op::Convert { from, bits: 32, is_signed }
                    if is_wide && sum.index.is_none() && expressions.is_value(from) =>
                {
                    sum.index = Some((from, is_signed, factor))
                }
                _ => return None,
            }
        }
        None
    }
}
