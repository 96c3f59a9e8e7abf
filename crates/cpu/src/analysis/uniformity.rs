//! Uniformity: what the compiler can prove about how a value differs among the lanes of a gang.
//!
//! A uniform or affine value needs only a scalar. An access at an affine address needs one bounds check and one vector
//! load or store for the whole gang.

use cugl_ptx::Space;

use crate::gang::Gang;
use crate::ir::{Action, Modifier, Op, Operation, Source, Special, Statement, Watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Uniformity {
    /// The value is the same in all lanes.
    Uniform,
    /// A 32-bit value that grows by this step from each lane to the next, as `threadIdx.x` does by 1.
    Affine(i32),
    /// A 64-bit value, usually an address: a uniform base, plus `scale` times a 32-bit index that has been
    /// sign-extended or zero-extended. The index is affine with this `step`, or varying if there is none.
    Indexed { scale: i64, is_signed: bool, step: Option<i32> },
    /// Nothing is known, so each lane has a value of its own.
    Varying,
}

/// An integer operation whose result can stay affine or indexed.
#[derive(Clone, Copy, Debug)]
pub(crate) enum AffineOp {
    Add,
    Subtract,
    /// Multiplies the source at this index by a constant.
    Scale(usize, i64),
    /// Extends the first source from 32 bits to 64, and multiplies it by a constant.
    Extend {
        scale: i64,
        is_signed: bool,
    },
    /// Truncates 64 bits to 32.
    Truncate,
    /// Clears the upper 32 bits of the first source, as nvcc does to convert a `size_t` to `unsigned` and back.
    KeepLowerHalf,
}

impl AffineOp {
    /// Classifies an operation, or returns `None` if it is not affine.
    pub fn of(operation: &Operation, sources: &[Source]) -> Option<Self> {
        let opcode = &operation.opcode;
        let input = operation.inputs[0];
        let output = operation.output;
        if ![input, output].iter().all(|ty| ty.is_integer() && ty.bits >= 32) || opcode.has(Modifier::Sat) {
            return None;
        }
        let extend = |scale| Self::Extend { scale, is_signed: input.is_signed() };
        Some(match (opcode.name, sources) {
            (Op::Add, _) => Self::Add,
            (Op::Sub, _) => Self::Subtract,
            (Op::Neg, _) => Self::Scale(0, -1),
            (Op::Shl, &[_, Source::Constant(count @ ..32)]) => Self::Scale(0, 1 << count),
            (Op::Mul, &[_, Source::Constant(factor)]) if opcode.has(Modifier::Lo) => Self::Scale(0, factor as i64),
            (Op::Mul, &[Source::Constant(factor), _]) if opcode.has(Modifier::Lo) => Self::Scale(1, factor as i64),
            (Op::Mul, &[_, Source::Constant(factor)]) if opcode.has(Modifier::Wide) => {
                extend(input.extend(factor) as i64)
            }
            (Op::And, &[_, Source::Constant(0xffff_ffff)]) if output.is_wide() => Self::KeepLowerHalf,
            (Op::Cvt, _) if input.bits == output.bits => Self::Scale(0, 1),
            (Op::Cvt, _) if output.is_wide() => extend(1),
            (Op::Cvt, _) => Self::Truncate,
            _ => return None,
        })
    }

    /// The uniformity of the result, or `None` if it is varying. At least one source must not be uniform.
    fn apply(self, sources: &[Uniformity]) -> Option<Uniformity> {
        use Uniformity::*;
        Some(match (self, sources) {
            (Self::Add, &[Affine(a), Affine(b)]) => Affine(a.wrapping_add(b)),
            (Self::Subtract, &[Affine(a), Affine(b)]) => Affine(a.wrapping_sub(b)),
            (Self::Add | Self::Subtract, &[other, Uniform]) | (Self::Add, &[Uniform, other]) if other != Varying => {
                other
            }
            (Self::Subtract, &[Uniform, uniformity]) => return Self::Scale(0, -1).apply(&[uniformity]),
            (Self::Scale(index, factor), _) => match sources[index] {
                Affine(step) => Affine(step.wrapping_mul(factor as i32)),
                Indexed { scale, is_signed, step } => Indexed { scale: scale.wrapping_mul(factor), is_signed, step },
                _ => return None,
            },
            (Self::Extend { scale, is_signed }, &[Affine(step), ..]) => Indexed { scale, is_signed, step: Some(step) },
            (Self::Extend { scale, is_signed }, _) => Indexed { scale, is_signed, step: None },
            (Self::Truncate, &[Indexed { scale, step: Some(step), .. }]) => Affine(step.wrapping_mul(scale as i32)),
            (Self::KeepLowerHalf, &[whole, _]) => {
                return Self::Extend { scale: 1, is_signed: false }.apply(&[Self::Truncate.apply(&[whole])?]);
            }
            _ => return None,
        })
    }
}

impl Uniformity {
    /// The uniformity of a statement's results, given that of its sources.
    pub fn of(statement: &Statement, sources: &[Self], gang: Gang) -> Self {
        let is_uniform = sources.iter().all(|&source| source == Self::Uniform);
        match statement.action.unwatched() {
            Action::Move => sources[0],
            Action::Special(Special::Thread(_)) if !gang.is_row => Self::Varying,
            Action::Special(Special::Thread(0) | Special::Lane) => Self::Affine(1),
            Action::Special(_) | Action::Parameter(..) => Self::Uniform,
            Action::Compute(_) if is_uniform => Self::Uniform,
            Action::Compute(operation) => {
                AffineOp::of(operation, &statement.sources).and_then(|op| op.apply(sources)).unwrap_or(Self::Varying)
            }
            // The same local address is different memory for each thread, and a generic address may be a local one.
            Action::Access(access) if is_uniform && !matches!(access.space, Space::Local | Space::Generic) => {
                Self::Uniform
            }
            Action::Watch(Watch::Propagate(_) | Watch::Use(_)) if is_uniform => Self::Uniform,
            Action::Access(_) | Action::Effect(_) | Action::Image(_) | Action::Watch(_) => Self::Varying,
        }
    }
}
