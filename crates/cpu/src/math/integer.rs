//! Integer arithmetic. It is done in `i128`, where nothing overflows.

use super::evaluator::Evaluator;
use crate::ir::{Modifier, Op, Opcode, PREDICATE, S32, Type, TypeKind, U32};

pub(super) fn find(opcode: &mut Opcode) -> Option<Evaluator> {
    let whole = *opcode.types.first().filter(|ty| ty.is_integer())?;
    let ty = whole.half();
    let formula: fn(i128, i128, i128) -> i128 = match opcode.name {
        Op::Dp4a | Op::Dp2a => return dot(opcode),
        Op::Addc | Op::Subc => return Some(with_carry(opcode, ty)),
        Op::Mul | Op::Mad | Op::Mul24 | Op::Mad24 => return product(opcode, ty),
        Op::Add => |a, b, _| a + b,
        Op::Sub => |a, b, _| a - b,
        Op::Sad => |a, b, c| (a - b).abs() + c,
        Op::Div => |a, b, _| a.checked_div(b).unwrap_or(-1),
        Op::Rem => |a, b, _| a.checked_rem(b).unwrap_or(-1),
        Op::Abs => |a, _, _| a.abs(),
        Op::Neg => |a, _, _| -a,
        Op::Min => |a, b, _| a.min(b),
        Op::Max => |a, b, _| a.max(b),
        _ => return None,
    };
    let count = if matches!(opcode.name, Op::Abs | Op::Neg) { 1 } else { 2 + usize::from(opcode.name == Op::Sad) };
    let saturates = opcode.take(Modifier::Sat);
    let min = if opcode.take(Modifier::Relu) { 0 } else { i128::MIN };
    let evaluate = move |[a, b, c, _]: [u64; 4]| {
        let result = formula(ty.number(a), ty.number(b), ty.number(c)).max(min);
        if saturates { ty.saturate(result) } else { result as u64 }
    };
    Some(Evaluator::new(&[ty; 3][..count], ty, evaluate).on_each_half(whole))
}

/// `addc` or `subc`, with the carry as a third operand. With `.cc`, the result is the carry out instead of the sum.
///
/// A subtraction adds the complement, so its carry is set when nothing was borrowed. nvcc's 128-bit division relies on
/// that.
fn with_carry(opcode: &mut Opcode, ty: Type) -> Evaluator {
    let ty = Type::new(TypeKind::Unsigned, ty.bits);
    let flipped = if opcode.name == Op::Addc { 0 } else { u64::MAX };
    let exact = move |[a, b, c, _]: [u64; 4]| ty.number(a) + ty.number(ty.extend(b ^ flipped)) + i128::from(c & 1);
    match opcode.take(Modifier::Cc) {
        true => Evaluator::new(&[ty, ty, PREDICATE], PREDICATE, move |all| (exact(all) >> ty.bits) as u64),
        false => Evaluator::new(&[ty, ty, PREDICATE], ty, move |all| exact(all) as u64),
    }
}

/// `mul`, `mad`, `mul24` or `mad24`.
fn product(opcode: &mut Opcode, ty: Type) -> Option<Evaluator> {
    let factor = if matches!(opcode.name, Op::Mul24 | Op::Mad24) { Type::new(ty.kind, 24) } else { ty };
    let (to, shift) = match opcode.one_of(&[Modifier::Lo, Modifier::Hi, Modifier::Wide])? {
        Modifier::Lo => (ty, 0),
        Modifier::Hi => (ty, if factor == ty { ty.bits } else { 16 }),
        _ if ty.is_wide() => return None,
        _ => (Type::new(ty.kind, 2 * ty.bits), 0),
    };
    let inputs = &[ty, ty, to][..2 + usize::from(matches!(opcode.name, Op::Mad | Op::Mad24))];
    let saturates = opcode.take(Modifier::Sat);
    Some(Evaluator::new(inputs, to, move |[a, b, c, _]| {
        let [a, b] = [a, b].map(|bits| factor.number(factor.extend(bits)));
        let sum = to.number(to.extend((a.wrapping_mul(b) >> shift) as u64)) + to.number(c);
        if saturates { to.saturate(sum) } else { sum as u64 }
    }))
}

/// `dp4a` or `dp2a`.
fn dot(opcode: &mut Opcode) -> Option<Evaluator> {
    let [first, second] = opcode.types[..] else { return None };
    let (count, skipped) =
        if opcode.name == Op::Dp4a { (4, 0) } else { (2, opcode.choose(&[(Modifier::Lo, 0), (Modifier::Hi, 2)])?) };
    let [first, second] = [Type::new(first.kind, 32 / count), Type::new(second.kind, 8)];
    Some(Evaluator::new(&[U32, U32, S32], S32, move |[a, b, c, _]| {
        let product = |at| first.extend(a >> (at * first.bits)).wrapping_mul(second.extend(b >> (8 * (at + skipped))));
        (0..count).map(product).fold(c, u64::wrapping_add)
    }))
}
