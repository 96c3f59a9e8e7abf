//! Logic, shifts and fields of bits.

use super::Operation;
use crate::opcode::{Kind, Opcode, S32, Type, U32};

/// So many ones, from the lowest bit.
fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count.min(64) as u32)
}

pub(super) fn find(opcode: &mut Opcode) -> Option<Operation> {
    let [of] = opcode.types[..] else { return None };
    let (width, field) = (u64::from(of.bits), if of.is_wide() { u64::MAX } else { 0xff });
    Some(match opcode.name {
        "and" => Operation::new(&[of; 2], of, |[a, b, ..]| a & b),
        "or" => Operation::new(&[of; 2], of, |[a, b, ..]| a | b),
        "xor" => Operation::new(&[of; 2], of, |[a, b, ..]| a ^ b),
        "not" => Operation::new(&[of], of, |[a, ..]| !a),
        "cnot" => Operation::new(&[of], of, |[a, ..]| (a == 0).into()),
        "lop3" => Operation::new(&[of; 4], of, |[a, b, c, table]| {
            let side = |bits: u64, is_set| if is_set != 0 { bits } else { !bits };
            let rows = (0..8).filter(|row| table >> row & 1 == 1);
            rows.fold(0, |all, row| all | side(a, row & 4) & side(b, row & 2) & side(c, row & 1))
        }),
        "shl" => Operation::new(&[of, U32], of, |[a, b, ..]| a.unbounded_shl(b as u32)),
        "shr" => Operation::new(&[of, U32], of, move |[a, b, ..]| (of.number(a) >> b.min(64)) as u64),
        "shf" => {
            let (is_left, limit) = (opcode.choose(&[("l", true), ("r", false)])?, limit(opcode)?);
            let shift = move |count| if is_left { 32 - limit(count) } else { limit(count) };
            Operation::new(&[U32; 3], U32, move |[a, b, c, _]| (b << 32 | a) >> shift(c))
        }
        "popc" => Operation::new(&[of], U32, |[a, ..]| a.count_ones().into()),
        "clz" => Operation::new(&[of], U32, move |[a, ..]| (u64::from(a.leading_zeros()) + width).wrapping_sub(64)),
        "brev" => Operation::new(&[of], of, move |[a, ..]| a.reverse_bits() >> (64 - width)),
        "bfind" => {
            let is_shift = opcode.take("shiftamt");
            Operation::new(&[of], U32, move |[a, ..]| {
                let highest = if of.number(a) < 0 { !a } else { a }.checked_ilog2();
                highest.map_or(u32::MAX, |place| if is_shift { of.bits - 1 - place } else { place }).into()
            })
        }
        "fns" => Operation::new(&[U32, U32, S32], U32, |[mask, base, offset, _]| {
            let (mut places, skipped) =
                ((0..32).filter(|place| mask >> place & 1 == 1), (offset as i64).unsigned_abs());
            let found = match offset as i64 {
                0 => places.find(|&place| place == base),
                1.. => places.filter(|&place| place >= base).nth(skipped as usize - 1),
                _ => places.rev().filter(|&place| place <= base).nth(skipped as usize - 1),
            };
            found.unwrap_or(u64::MAX)
        }),
        "bfe" => Operation::new(&[of, U32, U32], of, move |[a, start, len, _]| match len & field {
            0 => 0,
            len => Type::new(of.kind, len.min(64) as u32).extend((of.number(a) >> (start & field).min(64)) as u64),
        }),
        "bfi" => Operation::new(&[of, of, U32, U32], of, move |[a, b, start, len]| {
            let place = |bits: u64| bits.unbounded_shl((start & field) as u32);
            b & !place(ones(len & field)) | place(a & ones(len & field))
        }),
        "bmsk" => {
            let limit = limit(opcode)?;
            Operation::new(&[U32; 2], U32, move |[start, len, ..]| ones(limit(len)) << limit(start))
        }
        "szext" => {
            let limit = limit(opcode)?;
            Operation::new(&[of, U32], of, move |[a, len, ..]| match limit(len) {
                0 => 0,
                len => Type::new(of.kind, len as u32).extend(a),
            })
        }
        "prmt" => permute(opcode),
        _ => return None,
    })
}

fn limit(opcode: &mut Opcode) -> Option<fn(u64) -> u64> {
    opcode.choose::<fn(u64) -> u64>(&[("clamp", |count| count.min(32)), ("wrap", |count| count & 31)])
}

fn permute(opcode: &mut Opcode) -> Operation {
    // The selectors that each mode stands for, by the lowest two bits of the third operand.
    let modes = [
        ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ];
    let mode = opcode.choose(&modes);
    Operation::new(&[U32; 3], U32, move |[a, b, c, _]| {
        let selectors = mode.map_or(c, |mode| mode[c as usize & 3]);
        (0..4).fold(0, |all, place| {
            let selector = selectors >> (4 * place);
            let byte = Type::new(Kind::Signed, 8).extend((b << 32 | a) >> (8 * (selector & 7)));
            all | (if selector & 8 == 0 { byte } else { byte >> 8 } & 0xff) << (8 * place)
        })
    })
}
