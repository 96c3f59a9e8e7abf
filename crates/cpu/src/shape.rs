//! How a value differs among the lanes of a gang, as far as the code shows.

use super::ir::{Action, Source, Special, Statement};
use super::math::Operation;
use super::opcode::Opcode;
use cugl_ptx::Space;

/// Neighbouring threads that run side by side in vector registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gang {
    /// 4, 8 or 16.
    pub lanes: usize,
    /// Whether they differ only in `threadIdx.x`.
    pub is_row: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Uniform,
    /// 32 bits that grow by this much from lane to lane.
    Stepped(i32),
    /// 64 bits: a uniform base, plus `scale` times an index of 32 bits that has this step or else is varying.
    Indexed {
        scale: i64,
        is_signed: bool,
        step: Option<i32>,
    },
    Varying,
}

/// An operation that keeps a shape.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Linear {
    Add,
    Subtract,
    /// The source at this place, times a constant.
    Scale(usize, i64),
    /// The first source, from 32 bits to 64, times a constant.
    Extend {
        scale: i64,
        is_signed: bool,
    },
    Truncate,
}

impl Linear {
    pub fn of(opcode: &Opcode, operation: &Operation, from: &[Source]) -> Option<Self> {
        let (input, output) = (operation.inputs[0], operation.output);
        if ![input, output].iter().all(|of| of.is_integer() && of.bits >= 32) || opcode.has("sat") {
            return None;
        }
        let extend = |scale| Self::Extend { scale, is_signed: input.is_signed() };
        Some(match (opcode.name, from) {
            ("add", _) => Self::Add,
            ("sub", _) => Self::Subtract,
            ("neg", _) => Self::Scale(0, -1),
            ("shl", &[_, Source::Constant(count @ ..32)]) => Self::Scale(0, 1 << count),
            ("mul", &[_, Source::Constant(factor)]) if opcode.has("lo") => Self::Scale(0, factor as i64),
            ("mul", &[Source::Constant(factor), _]) if opcode.has("lo") => Self::Scale(1, factor as i64),
            ("mul", &[_, Source::Constant(factor)]) if opcode.has("wide") => extend(input.extend(factor) as i64),
            ("cvt", _) if input.bits == output.bits => Self::Scale(0, 1),
            ("cvt", _) if output.is_wide() => extend(1),
            ("cvt", _) => Self::Truncate,
            _ => return None,
        })
    }

    /// `None` if it loses the shape. Not all of the sources are uniform.
    pub fn apply(self, from: &[Shape]) -> Option<Shape> {
        use Shape::*;
        Some(match (self, from) {
            (Self::Add, &[Stepped(a), Stepped(b)]) => Stepped(a.wrapping_add(b)),
            (Self::Subtract, &[Stepped(a), Stepped(b)]) => Stepped(a.wrapping_sub(b)),
            (Self::Add | Self::Subtract, &[shape, Uniform]) | (Self::Add, &[Uniform, shape]) if shape != Varying => {
                shape
            }
            (Self::Subtract, &[Uniform, shape]) => return Self::Scale(0, -1).apply(&[shape]),
            (Self::Scale(place, factor), _) => match from[place] {
                Stepped(step) => Stepped(step.wrapping_mul(factor as i32)),
                Indexed { scale, is_signed, step } => Indexed { scale: scale.wrapping_mul(factor), is_signed, step },
                _ => return None,
            },
            (Self::Extend { scale, is_signed }, &[Stepped(step), ..]) => Indexed { scale, is_signed, step: Some(step) },
            (Self::Extend { scale, is_signed }, _) => Indexed { scale, is_signed, step: None },
            (Self::Truncate, &[Indexed { scale, step: Some(step), .. }]) => Stepped(step.wrapping_mul(scale as i32)),
            _ => return None,
        })
    }
}

impl Gang {
    /// The shape of a statement's results, given those of its sources.
    pub fn shape(self, statement: &Statement, from: &[Shape]) -> Shape {
        let is_uniform = from.iter().all(|&shape| shape == Shape::Uniform);
        match &statement.action {
            Action::Move => from[0],
            Action::Special(Special::Thread(_)) if !self.is_row => Shape::Varying,
            Action::Special(Special::Thread(0) | Special::Lane) => Shape::Stepped(1),
            Action::Special(_) | Action::Parameter(..) => Shape::Uniform,
            Action::Compute(..) if is_uniform => Shape::Uniform,
            Action::Compute(opcode, operation) => {
                Linear::of(opcode, operation, &statement.from).and_then(|it| it.apply(from)).unwrap_or(Shape::Varying)
            }
            // One local address is another place for each thread.
            Action::Access(access) if is_uniform && !matches!(access.space, Space::Local | Space::Generic) => {
                Shape::Uniform
            }
            Action::Access(_) | Action::Effect(_) | Action::Image(_) => Shape::Varying,
        }
    }
}
