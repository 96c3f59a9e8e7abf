//! Comparisons, selections and moves.

use std::cmp::Ordering;

use super::Operation;
use super::round::Format;
use crate::opcode::{Opcode, PREDICATE, Type};

/// Each comparison, and whether it holds for less, equal, greater and unordered operands, from the lowest bit.
const COMPARISONS: [(&str, u8); 18] = [
    ("lt", 0b0001),
    ("lo", 0b0001),
    ("eq", 0b0010),
    ("le", 0b0011),
    ("ls", 0b0011),
    ("gt", 0b0100),
    ("hi", 0b0100),
    ("ne", 0b0101),
    ("ge", 0b0110),
    ("hs", 0b0110),
    ("num", 0b0111),
    ("nan", 0b1000),
    ("ltu", 0b1001),
    ("equ", 0b1010),
    ("leu", 0b1011),
    ("gtu", 0b1100),
    ("neu", 0b1101),
    ("geu", 0b1110),
];

pub(super) fn holds(opcode: &mut Opcode, of: Type) -> Option<impl Fn(u64, u64) -> bool + Copy + use<>> {
    let (outcomes, mut format) = (opcode.choose(&COMPARISONS)?, Format::of(of));
    format.flushes = opcode.take("ftz");
    Some(move |a, b| {
        let order = match of.is_float() {
            true => format.value(a).partial_cmp(&format.value(b)),
            false => Some(of.number(a).cmp(&of.number(b))),
        };
        outcomes >> order.map_or(3, |order: Ordering| order as i8 + 1) & 1 == 1
    })
}

pub(super) fn find(opcode: &mut Opcode) -> Option<Operation> {
    Some(match (opcode.name, &*opcode.types.clone()) {
        ("mov", &[of]) => Operation::new(&[of], of, |[a, ..]| a),
        ("selp", &[of]) => Operation::new(&[of, of, PREDICATE], of, |[a, b, c, _]| if c != 0 { a } else { b }),
        ("slct", &[of, by]) => {
            let mut format = Format::of(by);
            format.flushes = opcode.take("ftz");
            let is_first = move |c| if by.is_float() { format.value(c) >= 0.0 } else { by.number(c) >= 0 };
            Operation::new(&[of, of, by], of, move |[a, b, c, _]| if is_first(c) { a } else { b })
        }
        ("testp", &[of]) => {
            type Test = fn(f64, bool) -> bool;
            let tests: [(_, Test); 6] = [
                ("finite", |value, _| value.is_finite()),
                ("infinite", |value, _| value.is_infinite()),
                ("number", |value, _| !value.is_nan()),
                ("notanumber", |value, _| value.is_nan()),
                ("normal", |value, is_subnormal| value.is_finite() && !is_subnormal),
                ("subnormal", |_, is_subnormal| is_subnormal),
            ];
            let (test, format) = (opcode.choose(&tests)?, Format::of(of));
            Operation::new(&[of], PREDICATE, move |[a, ..]| test(format.value(a), format.is_subnormal(a)).into())
        }
        ("setp", &[of]) if !of.is_pair => {
            let holds = holds(opcode, of)?;
            Operation::new(&[of; 2], PREDICATE, move |[a, b, ..]| holds(a, b).into())
        }
        ("set", &[to, of]) => set(opcode, to, of)?,
        _ => return None,
    })
}

fn set(opcode: &mut Opcode, to: Type, of: Type) -> Option<Operation> {
    let holds = holds(opcode, of.half())?;
    type Join = fn(bool, bool) -> bool;
    let joins: [(_, Join); 3] = [("and", |a, b| a & b), ("or", |a, b| a | b), ("xor", |a, b| a ^ b)];
    let join = opcode.choose(&joins);
    let yes = if to.is_float() { Format::of(to.half()).bits(1.0) } else { u64::MAX };
    let one = move |a, b, c: u64| if join.map_or(holds(a, b), |join| join(holds(a, b), c != 0)) { yes } else { 0 };
    let inputs = &[of, of, PREDICATE][..2 + usize::from(join.is_some())];
    Some(Operation::new(inputs, to, move |[a, b, c, _]| match of.is_pair {
        true => one(a & 0xffff, b & 0xffff, c) & 0xffff | one(a >> 16, b >> 16, c) << 16,
        false => one(a, b, c),
    }))
}
