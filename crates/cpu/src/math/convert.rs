//! `cvt`.

use super::Operation;
use super::round::{Format, Rounding, rectified, unit};
use crate::opcode::{F32, Kind, Opcode, S32, Type, U32};

pub(super) fn find(opcode: &mut Opcode) -> Option<Operation> {
    if opcode.take("pack") {
        return pack(opcode);
    }
    let [to, from] = opcode.types[..] else { return None };
    let one = scalar(opcode, to.half(), from.half())?;
    if !to.is_pair && !from.is_pair {
        return Some(one);
    }
    let half = move |bits: u64, place: u32| (one.evaluate(&[bits]) & ((1 << to.bits) - 1)) << (place * to.bits);
    Some(match (to.is_pair, from.is_pair) {
        (true, false) => Operation::new(&[from; 2], to, move |[a, b, ..]| half(a, 1) | half(b, 0)),
        (true, true) => Operation::new(&[from], to, move |[a, ..]| half(a >> from.bits, 1) | half(a, 0)),
        (false, _) => return None,
    })
}

fn scalar(opcode: &mut Opcode, to: Type, from: Type) -> Option<Operation> {
    if [to, from].iter().any(|of| of.kind == Kind::Predicate) {
        return None;
    }
    let (integral, saturates, flushes) = (Rounding::take_integral(opcode), opcode.take("sat"), opcode.take("ftz"));
    let [mut target, mut source] = [to, from].map(Format::of);
    (target.flushes, source.flushes) = (flushes && to == F32, flushes && from == F32);
    (target.rounding, target.is_finite) =
        (Rounding::take(opcode).unwrap_or(Rounding::Nearest), opcode.take("satfinite"));
    let limit = if saturates { Some(unit as fn(f64) -> f64) } else { opcode.choose(&[("relu", rectified as _)]) };
    let value = move |bits| integral.map_or(source.value(bits), |rounding| rounding.integral(source.value(bits)));
    let shift = if to.kind == Kind::Tensor { 13 } else { 0 };
    let bits = move |value| target.bits(limit.map_or(value, |limit| limit(value))) << shift;

    Some(match (to.is_float(), from.is_float()) {
        (false, false) if saturates => Operation::new(&[from], to, move |[a, ..]| to.saturate(from.number(a))),
        (false, false) => Operation::new(&[from], to, |[a, ..]| a),
        (false, true) => {
            let nan = if to.is_wide() || from.is_wide() { 1 << (to.bits - 1) } else { 0 };
            Operation::new(
                &[from],
                to,
                move |[a, ..]| if value(a).is_nan() { nan } else { to.saturate(value(a) as i128) },
            )
        }
        (true, false) => Operation::new(&[from], to, move |[a, ..]| bits(target.of_integer(from.number(a)))),
        (true, true) if target.rounding == Rounding::NearestAway => {
            Operation::new(
                &[from],
                to,
                move |[a, ..]| if value(a).is_nan() { a >> shift << shift } else { bits(value(a)) },
            )
        }
        (true, true) => Operation::new(&[from], to, move |[a, ..]| bits(value(a))),
    })
}

/// Saturates two integers and packs them below a third operand.
fn pack(opcode: &mut Opcode) -> Option<Operation> {
    let small = [
        ("u2", (Kind::Unsigned, 2)),
        ("s2", (Kind::Signed, 2)),
        ("u4", (Kind::Unsigned, 4)),
        ("s4", (Kind::Signed, 4)),
    ];
    let to = opcode.choose(&small).map_or(opcode.types[0], |(kind, bits)| Type::new(kind, bits));
    let inputs = if to.bits == 16 { &[S32, S32][..] } else { &[S32, S32, U32] };
    let field = move |bits| to.saturate(S32.number(bits)) & ((1 << to.bits) - 1);
    let evaluate = move |[a, b, c, _]: [u64; 4]| (c << to.bits | field(a)) << to.bits | field(b);
    (opcode.take("sat") && to.is_integer() && to.bits <= 16).then(|| Operation::new(inputs, U32, evaluate))
}
