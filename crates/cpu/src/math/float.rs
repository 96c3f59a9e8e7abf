//! Floating-point arithmetic.

use super::evaluator::Evaluator;
use super::round::{FloatFormat, Rounding, relu, saturate_to_unit};
use crate::ir::{Modifier, Op, Opcode, Type};

type Formula = fn(FloatFormat, [f64; 3]) -> f64;

pub(super) fn find(opcode: &mut Opcode) -> Option<Evaluator> {
    let [whole] = opcode.types[..] else { return None };
    let ty = whole.half();
    let rounding = Rounding::take(opcode).unwrap_or(Rounding::Nearest);
    let mut format = FloatFormat::of(ty);
    format.rounding = rounding;
    format.flushes = opcode.take(Modifier::Ftz);
    let is_approximate = opcode.take(Modifier::Approx);
    let (count, formula): (usize, Formula) = match opcode.name {
        Op::Copysign => return Some(Evaluator::new(&[ty; 2], ty, move |[a, b, ..]| b ^ (a ^ b) & format.sign())),
        Op::Min | Op::Max => return Some(min_or_max(opcode, ty, format).on_each_half(whole)),
        Op::Add => (2, |format, [a, b, _]| format.add(a, b)),
        Op::Sub => (2, |format, [a, b, _]| format.add(a, -b)),
        Op::Mul => (2, |format, [a, b, _]| format.multiply(a, b)),
        Op::Fma | Op::Mad => (3, |format, [a, b, c]| format.multiply_add(a, b, c)),
        // `div.approx` multiplies by a reciprocal, which is zero for the largest divisors.
        Op::Div if is_approximate => {
            (2, |_, [a, b, _]| if b.abs() > 2f64.powi(126) { a * (0.0 / b.signum()) } else { a / b })
        }
        Op::Div => {
            opcode.take(Modifier::Full);
            (2, |format, [a, b, _]| format.divide(a, b))
        }
        Op::Rcp => (1, |format, [a, ..]| format.divide(1.0, a)),
        Op::Sqrt => (1, |format, [a, ..]| format.root(a)),
        Op::Rsqrt => (1, |_, [a, ..]| 1.0 / a.sqrt()),
        Op::Abs => (1, |_, [a, ..]| a.abs()),
        Op::Neg => (1, |_, [a, ..]| -a),
        Op::Sin => (1, |_, [a, ..]| (a as f32).sin().into()),
        Op::Cos => (1, |_, [a, ..]| (a as f32).cos().into()),
        Op::Lg2 => (1, |_, [a, ..]| (a as f32).log2().into()),
        Op::Ex2 => (1, |_, [a, ..]| (a as f32).exp2().into()),
        Op::Tanh => (1, |_, [a, ..]| (a as f32).tanh().into()),
        _ => return None,
    };
    let limit = opcode.choose(&[(Modifier::Sat, saturate_to_unit as fn(f64) -> f64), (Modifier::Relu, relu)]);
    // `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64` use only the upper 32 bits of their operand and result.
    let kept = if ty.is_wide() && format.flushes { u64::MAX << 32 } else { u64::MAX };
    let evaluate = move |[a, b, c, _]: [u64; 4]| {
        let result = formula(format, [a, b, c].map(|bits| format.value(bits & kept)));
        format.bits(limit.map_or(result, |limit| limit(result))) & kept
    };
    Some(Evaluator::new(&[ty; 3][..count], ty, evaluate).on_each_half(whole))
}

/// `min` or `max`. Minus zero is less than zero. A NaN operand is ignored, unless `.NaN` says to propagate it.
fn min_or_max(opcode: &mut Opcode, ty: Type, format: FloatFormat) -> Evaluator {
    let is_min = opcode.name == Op::Min;
    let nan_wins = opcode.take(Modifier::PropagateNan);
    let mixes_signs = opcode.take(Modifier::Xorsign) && opcode.take(Modifier::Abs);
    Evaluator::new(&[ty; 2], ty, move |[first, second, ..]| {
        let [a, b] = [first, second].map(|bits| format.value(if mixes_signs { bits & !format.sign() } else { bits }));
        let result = match (a.is_nan(), b.is_nan()) {
            (false, false) if a.total_cmp(&b).is_lt() == is_min => a,
            (false, true) if !nan_wins => a,
            (true, false) if nan_wins => a,
            _ => b,
        };
        format.bits(result) | if mixes_signs && !result.is_nan() { (first ^ second) & format.sign() } else { 0 }
    })
}
