//! The executable form of a computation.

use crate::ir::{Type, Types};

/// A closure that computes one instruction, with the types of its operands and result.
pub(crate) struct Evaluator {
    pub inputs: Types,
    pub output: Type,
    /// Takes the operands extended to 64 bits. The bits of its result above the output type are ignored.
    evaluate: Box<dyn Fn([u64; 4]) -> u64 + Send + Sync>,
}

impl Evaluator {
    pub(super) fn new(
        inputs: &[Type],
        output: Type,
        evaluate: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
    ) -> Self {
        Self { inputs: Types::from_slice(inputs), output, evaluate: Box::new(evaluate) }
    }

    /// Computes the result, extended to 64 bits. The bits of each operand above its type are ignored.
    #[inline]
    pub fn evaluate(&self, operands: &[u64]) -> u64 {
        let mut extended = [0; 4];
        for ((extended, ty), &operand) in extended.iter_mut().zip(&self.inputs).zip(operands) {
            *extended = ty.extend(operand);
        }
        self.output.extend((self.evaluate)(extended))
    }

    /// If `ty` is a pair, returns an evaluator that applies this one to each half.
    pub(super) fn on_each_half(self, ty: Type) -> Self {
        if !ty.is_pair {
            return self;
        }
        Self::new(&[ty; 4][..self.inputs.len()], ty, move |pairs| {
            let half = |shift: u32| (self.evaluate(&pairs.map(|pair| pair >> shift)) & 0xffff) << shift;
            half(0) | half(16)
        })
    }
}
