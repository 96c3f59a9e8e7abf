//! Arithmetic on integers.

use super::Operation;
use crate::opcode::{Kind, Opcode, PREDICATE, S32, Type, U32};

pub(super) fn find(opcode: &mut Opcode) -> Option<Operation> {
    let whole = *opcode.types.first().filter(|of| of.is_integer())?;
    let of = whole.half();
    let formula: fn(i128, i128, i128) -> i128 = match opcode.name {
        "dp4a" | "dp2a" => return dot(opcode),
        "addc" | "subc" => return Some(with_carry(opcode, of)),
        "mul" | "mad" | "mul24" | "mad24" => return product(opcode, of),
        "add" => |a, b, _| a + b,
        "sub" => |a, b, _| a - b,
        "sad" => |a, b, c| (a - b).abs() + c,
        "div" => |a, b, _| a.checked_div(b).unwrap_or(-1),
        "rem" => |a, b, _| a.checked_rem(b).unwrap_or(-1),
        "abs" => |a, _, _| a.abs(),
        "neg" => |a, _, _| -a,
        "min" => |a, b, _| a.min(b),
        "max" => |a, b, _| a.max(b),
        _ => return None,
    };
    let count = if matches!(opcode.name, "abs" | "neg") { 1 } else { 2 + usize::from(opcode.name == "sad") };
    let (saturates, least) = (opcode.take("sat"), if opcode.take("relu") { 0 } else { i128::MIN });
    let evaluate = move |[a, b, c, _]: [u64; 4]| {
        let result = formula(of.number(a), of.number(b), of.number(c)).max(least);
        if saturates { of.saturate(result) } else { result as u64 }
    };
    Some(Operation::new(&vec![of; count], of, evaluate).over(whole))
}

/// The carry is a third operand. With `.cc` this gives the next carry, and not the result.
///
/// A subtraction adds the complement, so its carry says that nothing was borrowed. nvcc's long division counts on that.
fn with_carry(opcode: &mut Opcode, of: Type) -> Operation {
    let (of, flipped) = (Type::new(Kind::Unsigned, of.bits), if opcode.name == "addc" { 0 } else { u64::MAX });
    let exact = move |[a, b, c, _]: [u64; 4]| of.number(a) + of.number(of.extend(b ^ flipped)) + i128::from(c & 1);
    match opcode.take("cc") {
        true => Operation::new(&[of, of, PREDICATE], PREDICATE, move |all| (exact(all) >> of.bits) as u64),
        false => Operation::new(&[of, of, PREDICATE], of, move |all| exact(all) as u64),
    }
}

fn product(opcode: &mut Opcode, of: Type) -> Option<Operation> {
    let factor = if opcode.name.ends_with("24") { Type::new(of.kind, 24) } else { of };
    let (to, shift) = match opcode.one_of(&["lo", "hi", "wide"])? {
        "lo" => (of, 0),
        "hi" => (of, if factor == of { of.bits } else { 16 }),
        _ if of.is_wide() => return None,
        _ => (Type::new(of.kind, 2 * of.bits), 0),
    };
    let (inputs, saturates) = (&[of, of, to][..2 + usize::from(opcode.name.starts_with("mad"))], opcode.take("sat"));
    Some(Operation::new(inputs, to, move |[a, b, c, _]| {
        let [a, b] = [a, b].map(|bits| factor.number(factor.extend(bits)));
        let sum = to.number(to.extend((a.wrapping_mul(b) >> shift) as u64)) + to.number(c);
        if saturates { to.saturate(sum) } else { sum as u64 }
    }))
}

fn dot(opcode: &mut Opcode) -> Option<Operation> {
    let [first, second] = opcode.types[..] else { return None };
    let (count, skipped) = if opcode.name == "dp4a" { (4, 0) } else { (2, opcode.choose(&[("lo", 0), ("hi", 2)])?) };
    let [first, second] = [Type::new(first.kind, 32 / count), Type::new(second.kind, 8)];
    Some(Operation::new(&[U32, U32, S32], S32, move |[a, b, c, _]| {
        let product = |at| first.extend(a >> (at * first.bits)).wrapping_mul(second.extend(b >> (8 * (at + skipped))));
        (0..count).map(product).fold(c, u64::wrapping_add)
    }))
}
