//! Comparisons, selections and moves.

use std::cmp::Ordering;

use super::evaluator::Evaluator;
use super::round::FloatFormat;
use crate::ir::{Modifier, Op, Opcode, PREDICATE, Type};

/// The truth table of each comparison. From the lowest, its bits say whether it holds when the first operand is less,
/// equal or greater, and when the operands are unordered.
const COMPARISONS: [(Modifier, u8); 18] = [
    (Modifier::Lt, 0b0001),
    (Modifier::Lo, 0b0001),
    (Modifier::Eq, 0b0010),
    (Modifier::Le, 0b0011),
    (Modifier::Ls, 0b0011),
    (Modifier::Gt, 0b0100),
    (Modifier::Hi, 0b0100),
    (Modifier::Ne, 0b0101),
    (Modifier::Ge, 0b0110),
    (Modifier::Hs, 0b0110),
    (Modifier::Num, 0b0111),
    (Modifier::Nan, 0b1000),
    (Modifier::Ltu, 0b1001),
    (Modifier::Equ, 0b1010),
    (Modifier::Leu, 0b1011),
    (Modifier::Gtu, 0b1100),
    (Modifier::Neu, 0b1101),
    (Modifier::Geu, 0b1110),
];

/// Takes a comparison such as `.lt` out of the opcode, and returns a function that applies it to two values of type
/// `ty`.
pub(super) fn comparison(opcode: &mut Opcode, ty: Type) -> Option<impl Fn(u64, u64) -> bool + Copy + use<>> {
    let outcomes = opcode.choose(&COMPARISONS)?;
    let mut format = FloatFormat::of(ty);
    format.flushes = opcode.take(Modifier::Ftz);
    Some(move |a, b| {
        let order = match ty.is_float() {
            true => format.value(a).partial_cmp(&format.value(b)),
            false => Some(ty.number(a).cmp(&ty.number(b))),
        };
        outcomes >> order.map_or(3, |order: Ordering| order as i8 + 1) & 1 == 1
    })
}

pub(super) fn find(opcode: &mut Opcode) -> Option<Evaluator> {
    Some(match (opcode.name, &*opcode.types.clone()) {
        (Op::Mov, &[ty]) => Evaluator::new(&[ty], ty, |[a, ..]| a),
        (Op::Selp, &[ty]) => Evaluator::new(&[ty, ty, PREDICATE], ty, |[a, b, c, _]| if c != 0 { a } else { b }),
        (Op::Slct, &[ty, by]) => {
            let mut format = FloatFormat::of(by);
            format.flushes = opcode.take(Modifier::Ftz);
            let is_first = move |c| if by.is_float() { format.value(c) >= 0.0 } else { by.number(c) >= 0 };
            Evaluator::new(&[ty, ty, by], ty, move |[a, b, c, _]| if is_first(c) { a } else { b })
        }
        (Op::Testp, &[ty]) => {
            type Test = fn(f64, bool) -> bool;
            let tests: [(_, Test); 6] = [
                (Modifier::Finite, |value, _| value.is_finite()),
                (Modifier::Infinite, |value, _| value.is_infinite()),
                (Modifier::Number, |value, _| !value.is_nan()),
                (Modifier::Notanumber, |value, _| value.is_nan()),
                (Modifier::Normal, |value, is_subnormal| value.is_finite() && !is_subnormal),
                (Modifier::Subnormal, |_, is_subnormal| is_subnormal),
            ];
            let test = opcode.choose(&tests)?;
            let format = FloatFormat::of(ty);
            Evaluator::new(&[ty], PREDICATE, move |[a, ..]| test(format.value(a), format.is_subnormal(a)).into())
        }
        (Op::Setp, &[ty]) if !ty.is_pair => {
            let comparison = comparison(opcode, ty)?;
            Evaluator::new(&[ty; 2], PREDICATE, move |[a, b, ..]| comparison(a, b).into())
        }
        (Op::Set, &[to, ty]) => set(opcode, to, ty)?,
        _ => return None,
    })
}

/// `set`, which writes a comparison's result as a number of type `to`.
fn set(opcode: &mut Opcode, to: Type, ty: Type) -> Option<Evaluator> {
    let comparison = comparison(opcode, ty.half())?;
    type Join = fn(bool, bool) -> bool;
    let joins: [(_, Join); 3] =
        [(Modifier::And, |a, b| a & b), (Modifier::Or, |a, b| a | b), (Modifier::Xor, |a, b| a ^ b)];
    let join = opcode.choose(&joins);
    let true_bits = if to.is_float() { FloatFormat::of(to.half()).bits(1.0) } else { u64::MAX };
    let compare_one = move |a, b, c: u64| {
        if join.map_or(comparison(a, b), |join| join(comparison(a, b), c != 0)) { true_bits } else { 0 }
    };
    let inputs = &[ty, ty, PREDICATE][..2 + usize::from(join.is_some())];
    Some(Evaluator::new(inputs, to, move |[a, b, c, _]| match ty.is_pair {
        true => compare_one(a & 0xffff, b & 0xffff, c) & 0xffff | compare_one(a >> 16, b >> 16, c) << 16,
        false => compare_one(a, b, c),
    }))
}
