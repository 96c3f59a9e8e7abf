//! The reference implementation of every instruction that only computes, for one thread at a time.
//!
//! It decides which opcodes are supported and what their operands' types are. `emit` has vector code for the common
//! instructions, and the rest run through an [`Evaluator`].
//!
//! Each submodule has a function `find`, which builds the evaluator for an opcode and takes out the modifiers that it
//! implements. In these modules, a *single* is an `f32` and a *double* is an `f64`.

mod bits;
mod compare;
mod convert;
mod evaluator;
mod float;
mod integer;
mod round;
mod video;

pub(crate) use evaluator::Evaluator;
pub(crate) use round::{FloatFormat, Rounding};

use crate::ir::{Op, Opcode, Operation};

/// Checks that an opcode is supported with this number of operands, and finds the types of its operands and result.
pub(crate) fn operation(opcode: Opcode, operand_count: usize) -> Option<Operation> {
    let Evaluator { inputs, output, .. } = evaluator(&opcode)?;
    if inputs.len() != operand_count {
        return None;
    }
    Some(Operation { opcode, inputs, output })
}

/// Builds the function that computes an opcode, or returns `None` if the opcode is not supported.
pub(crate) fn evaluator(opcode: &Opcode) -> Option<Evaluator> {
    let opcode = &mut opcode.clone();
    if opcode.types.iter().any(|ty| ty.bits > 64) {
        return None;
    }
    let found = match (opcode.name, opcode.types.first()?) {
        (Op::Cvt, _) => convert::find(opcode),
        (Op::Set | Op::Setp | Op::Testp | Op::Selp | Op::Slct | Op::Mov, _) => compare::find(opcode),
        (name, _) if video::is_video(name) => video::find(opcode),
        (_, first) if first.is_float() => float::find(opcode),
        _ => integer::find(opcode).or_else(|| bits::find(opcode)),
    };
    found.filter(|_| opcode.has_no_modifiers())
}
