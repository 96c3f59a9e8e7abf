//! `cvt`: conversions between integer and floating-point types.

use super::evaluator::Evaluator;
use super::round::{FloatFormat, Rounding, relu, saturate_to_unit};
use crate::ir::{F32, Modifier, Opcode, S32, Type, TypeKind, U32};

pub(super) fn find(opcode: &mut Opcode) -> Option<Evaluator> {
    if opcode.take(Modifier::Pack) {
        return pack(opcode);
    }
    let [to, from] = opcode.types[..] else { return None };
    let one = scalar(opcode, to.half(), from.half())?;
    if !to.is_pair && !from.is_pair {
        return Some(one);
    }
    let half = move |bits: u64, index: u32| (one.evaluate(&[bits]) & ((1 << to.bits) - 1)) << (index * to.bits);
    Some(match (to.is_pair, from.is_pair) {
        (true, false) => Evaluator::new(&[from; 2], to, move |[a, b, ..]| half(a, 1) | half(b, 0)),
        (true, true) => Evaluator::new(&[from], to, move |[a, ..]| half(a >> from.bits, 1) | half(a, 0)),
        (false, _) => return None,
    })
}

/// A conversion between types that are not pairs.
fn scalar(opcode: &mut Opcode, to: Type, from: Type) -> Option<Evaluator> {
    if [to, from].iter().any(|ty| ty.kind == TypeKind::Predicate) {
        return None;
    }
    let integral = Rounding::take_integral(opcode);
    let saturates = opcode.take(Modifier::Sat);
    let flushes = opcode.take(Modifier::Ftz);
    let [mut target, mut source] = [to, from].map(FloatFormat::of);
    target.flushes = flushes && to == F32;
    source.flushes = flushes && from == F32;
    target.rounding = Rounding::take(opcode).unwrap_or(Rounding::Nearest);
    target.is_finite = opcode.take(Modifier::Satfinite);
    let limit = if saturates {
        Some(saturate_to_unit as fn(f64) -> f64)
    } else {
        opcode.choose(&[(Modifier::Relu, relu as _)])
    };
    let value = move |bits| integral.map_or(source.value(bits), |rounding| rounding.integral(source.value(bits)));
    // A `.tf32` has its 19 bits at the top of its register.
    let shift = if to.kind == TypeKind::TensorFloat { 13 } else { 0 };
    let bits = move |value| target.bits(limit.map_or(value, |limit| limit(value))) << shift;

    Some(match (to.is_float(), from.is_float()) {
        (false, false) if saturates => Evaluator::new(&[from], to, move |[a, ..]| to.saturate(from.number(a))),
        (false, false) => Evaluator::new(&[from], to, |[a, ..]| a),
        (false, true) => {
            let nan = if to.is_wide() || from.is_wide() { 1 << (to.bits - 1) } else { 0 };
            let convert = move |a| if value(a).is_nan() { nan } else { to.saturate(value(a) as i128) };
            Evaluator::new(&[from], to, move |[a, ..]| convert(a))
        }
        (true, false) => Evaluator::new(&[from], to, move |[a, ..]| bits(target.of_integer(from.number(a)))),
        (true, true) if target.rounding == Rounding::NearestAway => {
            let convert = move |a: u64| if value(a).is_nan() { a >> shift << shift } else { bits(value(a)) };
            Evaluator::new(&[from], to, move |[a, ..]| convert(a))
        }
        (true, true) => Evaluator::new(&[from], to, move |[a, ..]| bits(value(a))),
    })
}

/// `cvt.pack`, which saturates two integers and packs them below a third operand.
fn pack(opcode: &mut Opcode) -> Option<Evaluator> {
    let small = [
        (Modifier::U2, (TypeKind::Unsigned, 2)),
        (Modifier::S2, (TypeKind::Signed, 2)),
        (Modifier::U4, (TypeKind::Unsigned, 4)),
        (Modifier::S4, (TypeKind::Signed, 4)),
    ];
    let to = opcode.choose(&small).map_or(opcode.types[0], |(kind, bits)| Type::new(kind, bits));
    let inputs = if to.bits == 16 { &[S32, S32][..] } else { &[S32, S32, U32] };
    let field = move |bits| to.saturate(S32.number(bits)) & ((1 << to.bits) - 1);
    let evaluate = move |[a, b, c, _]: [u64; 4]| (c << to.bits | field(a)) << to.bits | field(b);
    if !opcode.take(Modifier::Sat) || !to.is_integer() || to.bits > 16 {
        return None;
    }
    Some(Evaluator::new(inputs, U32, evaluate))
}
