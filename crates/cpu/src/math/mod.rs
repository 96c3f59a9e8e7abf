//! What each instruction that only computes gives for one thread. `emit` has faster code for the common ones.

mod bits;
mod compare;
mod convert;
mod float;
mod integer;
pub(super) mod round;
mod video;

use std::sync::Arc;

use super::opcode::{Opcode, Type};

/// Takes its operands extended to 64 bits. What it gives above the result's type is dropped.
type Evaluate = Arc<dyn Fn([u64; 4]) -> u64 + Send + Sync>;

#[derive(Clone)]
pub(super) struct Operation {
    pub inputs: Vec<Type>,
    pub output: Type,
    evaluate: Evaluate,
}

impl Operation {
    fn new(inputs: &[Type], output: Type, evaluate: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static) -> Self {
        Self { inputs: inputs.into(), output, evaluate: Arc::new(evaluate) }
    }

    /// `None` if there is no such instruction with so many operands.
    pub fn find(opcode: &Opcode, operands: usize) -> Option<Self> {
        let opcode = &mut opcode.clone();
        if opcode.types.iter().any(|of| of.bits > 64) {
            return None;
        }
        let found = match (opcode.name, opcode.types.first()?) {
            ("cvt", _) => convert::find(opcode),
            ("set" | "setp" | "testp" | "selp" | "slct" | "mov", _) => compare::find(opcode),
            (name, _) if name.starts_with('v') => video::find(opcode),
            (_, first) if first.is_float() => float::find(opcode),
            _ => integer::find(opcode).or_else(|| bits::find(opcode)),
        };
        found.filter(|found| opcode.is_spent() && found.inputs.len() == operands)
    }

    #[inline]
    pub fn evaluate(&self, operands: &[u64]) -> u64 {
        let mut extended = [0; 4];
        for ((extended, of), &operand) in extended.iter_mut().zip(&self.inputs).zip(operands) {
            *extended = of.extend(operand);
        }
        self.output.extend((self.evaluate)(extended))
    }

    /// The same on each half of a pair, if `of` is one.
    fn over(self, of: Type) -> Self {
        if !of.is_pair {
            return self;
        }
        Self::new(&vec![of; self.inputs.len()], of, move |pairs| {
            let half = |shift: u32| (self.evaluate(&pairs.map(|pair| pair >> shift)) & 0xffff) << shift;
            half(0) | half(16)
        })
    }
}
