//! Taints, which follow unwritten values through registers, bit by bit.
//!
//! Loading or copying an unwritten value is not an error, because a struct's padding and a tile's unused slots are
//! moved about in correct code. So the value is only marked, and is reported if it is later used.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::ir::{Modifier, Op, Operation, PATTERN_BITS};
use crate::math::Evaluator;

/// The mark of a value, as [`ir`](crate::ir::Watch) describes it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Taint(pub u32);

impl Taint {
    pub const NONE: Self = Self(0);

    fn pattern(self) -> u32 {
        self.0 & ((1 << PATTERN_BITS) - 1)
    }

    /// The taint of a value that is computed from this one.
    pub fn computed(self) -> Self {
        Self(self.0 - self.pattern())
    }
}

/// The instruction at which an undefined value first entered a register.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TaintOrigin {
    pub ptx_offset: usize,
    pub source: TaintSource,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TaintSource {
    /// An element of this size at this generic address. `is_whole` says that none of its bits had been written.
    Memory { address: u64, element_bytes: usize, is_whole: bool },
    /// A lane that did not take part in a shuffle.
    Lane(usize),
}

/// Which bits of a value are unwritten.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pattern {
    pub bits: u64,
    /// Whether the bits come from arithmetic on an unwritten value. If they were only copied, they may be padding.
    pub is_computed: bool,
}

/// Numbers distinct values from 1.
struct Numbering<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Copy + Eq + Hash> Numbering<T> {
    fn new() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }

    /// Returns a value's number, or `None` if it is new and all numbers below `end` are taken.
    fn number(&mut self, value: T, end: u32) -> Option<u32> {
        if let Some(&number) = self.numbers.get(&value) {
            return Some(number);
        }
        let number = Some(self.values.len() as u32 + 1).filter(|&number| number < end)?;
        self.values.push(value);
        self.numbers.insert(value, number);
        Some(number)
    }

    fn value(&self, number: u32) -> Option<T> {
        self.values.get(number.checked_sub(1)? as usize).copied()
    }
}

/// The origins and patterns that a launch's taints refer to.
pub struct Taints {
    origins: Numbering<TaintOrigin>,
    patterns: Numbering<Pattern>,
}

impl Taints {
    pub fn new() -> Self {
        Self { origins: Numbering::new(), patterns: Numbering::new() }
    }

    /// Returns the taint of a value that is undefined in all its bits. After about a million origins, further ones
    /// share a number that stands for none.
    pub fn introduce(&mut self, origin: TaintOrigin) -> Taint {
        let unknown = u32::MAX >> PATTERN_BITS;
        Taint(self.origins.number(origin, unknown).unwrap_or(unknown) << PATTERN_BITS)
    }

    pub fn origin(&self, taint: Taint) -> Option<TaintOrigin> {
        self.origins.value(taint.0 >> PATTERN_BITS)
    }

    /// Whether the instruction at this offset has read unwritten memory.
    pub fn has_origin_at(&self, ptx_offset: usize) -> bool {
        self.origins.values.iter().any(|origin| origin.ptx_offset == ptx_offset)
    }

    pub fn pattern(&self, taint: Taint) -> Pattern {
        let is_computed = taint != Taint::NONE;
        let whole = Pattern { bits: if is_computed { u64::MAX } else { 0 }, is_computed };
        self.patterns.value(taint.pattern()).unwrap_or(whole)
    }

    /// Returns a taint with the origin of `taint`, and this pattern. Once all patterns are taken, a value with a new
    /// one counts as written, so that it cannot cause a false report.
    pub fn with_pattern(&mut self, taint: Taint, pattern: Pattern) -> Taint {
        if pattern.bits == 0 {
            return Taint::NONE;
        }
        let number = self.patterns.number(pattern, 1 << PATTERN_BITS);
        number.map_or(Taint::NONE, |number| Taint(taint.computed().0 | number))
    }

    /// Returns the taint of the result of an operation, which `evaluator` computes.
    pub fn propagate(&mut self, op: BitwiseOp, evaluator: &Evaluator, values: &[u64], taints: &[Taint]) -> Taint {
        let mut masks = [0; 4];
        let mut origin = Taint::NONE;
        let mut is_computed = op == BitwiseOp::Xor;
        for ((mask, ty), &taint) in masks.iter_mut().zip(&evaluator.inputs).zip(taints) {
            let pattern = self.pattern(taint);
            *mask = ty.extend(pattern.bits);
            if *mask != 0 {
                origin = origin.max(taint);
                is_computed |= pattern.is_computed;
            }
        }
        if origin == Taint::NONE {
            return Taint::NONE;
        }
        let [a, b, ..] = masks;
        let bits = match op {
            // A written 0 decides a bit of an `and`, and a written 1 a bit of an `or`.
            BitwiseOp::And => a & b | a & values[1] | b & values[0],
            BitwiseOp::Or => a & b | a & !values[1] | b & !values[0],
            BitwiseOp::Xor => a | b,
            BitwiseOp::Shift if b == 0 => {
                // Padding is moved only by whole bytes. Any other shift multiplies or divides.
                is_computed |= !values[1].is_multiple_of(8);
                evaluator.evaluate(&[a, values[1]])
            }
            BitwiseOp::Rearrange(data) if masks[data..].iter().all(|&mask| mask == 0) => {
                masks[data..values.len()].copy_from_slice(&values[data..]);
                evaluator.evaluate(&masks)
            }
            BitwiseOp::Shift | BitwiseOp::Rearrange(_) => return origin.computed(),
        };
        self.with_pattern(origin, Pattern { bits: evaluator.output.extend(bits), is_computed })
    }
}

/// An operation whose result can be sound even though an operand has unwritten bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BitwiseOp {
    And,
    Or,
    Xor,
    Shift,
    /// Moves the bits of this many operands, as the others direct. If there are none, it ignores some bits of an
    /// operand and computes with the rest.
    Rearrange(usize),
}

impl BitwiseOp {
    /// Classifies an operation, or returns `None` if any unwritten bit spoils its whole result.
    pub fn of(operation: &Operation) -> Option<Self> {
        let opcode = &operation.opcode;
        let input = operation.inputs[0];
        let is_resize = input.is_integer() && operation.output.is_integer() && !opcode.has(Modifier::Sat);
        Some(match opcode.name {
            Op::And => Self::And,
            Op::Or => Self::Or,
            Op::Xor => Self::Xor,
            Op::Shl | Op::Shr => Self::Shift,
            Op::Bfe | Op::Brev => Self::Rearrange(1),
            Op::Cvt if is_resize => Self::Rearrange(1),
            Op::Cvt if input.all_bits() < 32 => Self::Rearrange(0),
            Op::Bfi | Op::Prmt | Op::Shf => Self::Rearrange(2),
            _ => return None,
        })
    }
}
