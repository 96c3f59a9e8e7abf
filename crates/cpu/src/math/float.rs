//! Arithmetic on floats.

use super::Operation;
use super::round::{Format, Rounding, rectified, unit};
use crate::opcode::{Opcode, Type};

type Formula = fn(Format, [f64; 3]) -> f64;

pub(super) fn find(opcode: &mut Opcode) -> Option<Operation> {
    let [whole] = opcode.types[..] else { return None };
    let (of, rounding) = (whole.half(), Rounding::take(opcode).unwrap_or(Rounding::Nearest));
    let mut format = Format::of(of);
    (format.rounding, format.flushes) = (rounding, opcode.take("ftz"));
    let is_approximate = opcode.take("approx");
    let (count, formula): (usize, Formula) = match opcode.name {
        "copysign" => return Some(Operation::new(&[of; 2], of, move |[a, b, ..]| b ^ (a ^ b) & format.sign())),
        "min" | "max" => return Some(extreme(opcode, of, format).over(whole)),
        "add" => (2, |format, [a, b, _]| format.add(a, b)),
        "sub" => (2, |format, [a, b, _]| format.add(a, -b)),
        "mul" => (2, |format, [a, b, _]| format.multiply(a, b)),
        "fma" | "mad" => (3, |format, [a, b, c]| format.multiply_add(a, b, c)),
        // It multiplies by a reciprocal, which is zero for the largest divisors.
        "div" if is_approximate => {
            (2, |_, [a, b, _]| if b.abs() > 2f64.powi(126) { a * (0.0 / b.signum()) } else { a / b })
        }
        "div" => {
            opcode.take("full");
            (2, |format, [a, b, _]| format.divide(a, b))
        }
        "rcp" => (1, |format, [a, ..]| format.divide(1.0, a)),
        "sqrt" => (1, |format, [a, ..]| format.root(a)),
        "rsqrt" => (1, |_, [a, ..]| 1.0 / a.sqrt()),
        "abs" => (1, |_, [a, ..]| a.abs()),
        "neg" => (1, |_, [a, ..]| -a),
        "sin" => (1, |_, [a, ..]| (a as f32).sin().into()),
        "cos" => (1, |_, [a, ..]| (a as f32).cos().into()),
        "lg2" => (1, |_, [a, ..]| (a as f32).log2().into()),
        "ex2" => (1, |_, [a, ..]| (a as f32).exp2().into()),
        "tanh" => (1, |_, [a, ..]| (a as f32).tanh().into()),
        _ => return None,
    };
    let limit = opcode.choose(&[("sat", unit as fn(f64) -> f64), ("relu", rectified)]);
    // The quick approximations of doubles look at the upper word, and give one.
    let kept = if of.is_wide() && format.flushes { u64::MAX << 32 } else { u64::MAX };
    let evaluate = move |[a, b, c, _]: [u64; 4]| {
        let result = formula(format, [a, b, c].map(|bits| format.value(bits & kept)));
        format.bits(limit.map_or(result, |limit| limit(result))) & kept
    };
    Some(Operation::new(&vec![of; count], of, evaluate).over(whole))
}

/// Minus zero is less than zero, and a NaN loses unless `.NaN` says that it wins.
fn extreme(opcode: &mut Opcode, of: Type, format: Format) -> Operation {
    let (is_least, nan_wins) = (opcode.name == "min", opcode.take("NaN"));
    let mixes_signs = opcode.take("xorsign") && opcode.take("abs");
    Operation::new(&[of; 2], of, move |[first, second, ..]| {
        let [a, b] = [first, second].map(|bits| format.value(if mixes_signs { bits & !format.sign() } else { bits }));
        let result = match (a.is_nan(), b.is_nan()) {
            (false, false) if a.total_cmp(&b).is_lt() == is_least => a,
            (false, true) if !nan_wins => a,
            (true, false) if nan_wins => a,
            _ => b,
        };
        format.bits(result) | if mixes_signs && !result.is_nan() { (first ^ second) & format.sign() } else { 0 }
    })
}
