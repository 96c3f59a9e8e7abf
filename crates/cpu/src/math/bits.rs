//! Bitwise logic, shifts and bit fields.

use super::evaluator::Evaluator;
use crate::ir::{Modifier, Op, Opcode, S32, Type, TypeKind, U32};

/// A mask of the lowest `count` bits.
fn ones(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count.min(64) as u32)
}

pub(super) fn find(opcode: &mut Opcode) -> Option<Evaluator> {
    let [ty] = opcode.types[..] else { return None };
    let width = u64::from(ty.bits);
    let field = if ty.is_wide() { u64::MAX } else { 0xff };
    Some(match opcode.name {
        Op::And => Evaluator::new(&[ty; 2], ty, |[a, b, ..]| a & b),
        Op::Or => Evaluator::new(&[ty; 2], ty, |[a, b, ..]| a | b),
        Op::Xor => Evaluator::new(&[ty; 2], ty, |[a, b, ..]| a ^ b),
        Op::Not => Evaluator::new(&[ty], ty, |[a, ..]| !a),
        Op::Cnot => Evaluator::new(&[ty], ty, |[a, ..]| (a == 0).into()),
        Op::Lop3 => Evaluator::new(&[ty; 4], ty, |[a, b, c, table]| {
            let side = |bits: u64, is_set| if is_set != 0 { bits } else { !bits };
            let rows = (0..8).filter(|row| table >> row & 1 == 1);
            rows.fold(0, |all, row| all | side(a, row & 4) & side(b, row & 2) & side(c, row & 1))
        }),
        Op::Shl => Evaluator::new(&[ty, U32], ty, |[a, b, ..]| a.unbounded_shl(b as u32)),
        Op::Shr => Evaluator::new(&[ty, U32], ty, move |[a, b, ..]| (ty.number(a) >> b.min(64)) as u64),
        Op::Shf => {
            let is_left = opcode.choose(&[(Modifier::Left, true), (Modifier::Right, false)])?;
            let count_limit = count_limit(opcode)?;
            let shift = move |count| if is_left { 32 - count_limit(count) } else { count_limit(count) };
            Evaluator::new(&[U32; 3], U32, move |[a, b, c, _]| (b << 32 | a) >> shift(c))
        }
        Op::Popc => Evaluator::new(&[ty], U32, |[a, ..]| a.count_ones().into()),
        Op::Clz => Evaluator::new(&[ty], U32, move |[a, ..]| (u64::from(a.leading_zeros()) + width).wrapping_sub(64)),
        Op::Brev => Evaluator::new(&[ty], ty, move |[a, ..]| a.reverse_bits() >> (64 - width)),
        Op::Bfind => {
            let is_shift = opcode.take(Modifier::Shiftamt);
            Evaluator::new(&[ty], U32, move |[a, ..]| {
                let highest = if ty.number(a) < 0 { !a } else { a }.checked_ilog2();
                highest.map_or(u32::MAX, |position| if is_shift { ty.bits - 1 - position } else { position }).into()
            })
        }
        Op::Fns => Evaluator::new(&[U32, U32, S32], U32, |[mask, base, offset, _]| {
            let mut positions = (0..32).filter(|position| mask >> position & 1 == 1);
            let skipped = (offset as i64).unsigned_abs();
            let found = match offset as i64 {
                0 => positions.find(|&position| position == base),
                1.. => positions.filter(|&position| position >= base).nth(skipped as usize - 1),
                _ => positions.rev().filter(|&position| position <= base).nth(skipped as usize - 1),
            };
            found.unwrap_or(u64::MAX)
        }),
        Op::Bfe => Evaluator::new(&[ty, U32, U32], ty, move |[a, start, len, _]| match len & field {
            0 => 0,
            len => Type::new(ty.kind, len.min(64) as u32).extend((ty.number(a) >> (start & field).min(64)) as u64),
        }),
        Op::Bfi => Evaluator::new(&[ty, ty, U32, U32], ty, move |[a, b, start, len]| {
            let position = |bits: u64| bits.unbounded_shl((start & field) as u32);
            b & !position(ones(len & field)) | position(a & ones(len & field))
        }),
        Op::Bmsk => {
            let count_limit = count_limit(opcode)?;
            Evaluator::new(&[U32; 2], U32, move |[start, len, ..]| ones(count_limit(len)) << count_limit(start))
        }
        Op::Szext => {
            let count_limit = count_limit(opcode)?;
            Evaluator::new(&[ty, U32], ty, move |[a, len, ..]| match count_limit(len) {
                0 => 0,
                len => Type::new(ty.kind, len as u32).extend(a),
            })
        }
        Op::Prmt => permute(opcode),
        _ => return None,
    })
}

/// Takes `.clamp` or `.wrap` out of the opcode, and returns the function that it applies to a bit count.
fn count_limit(opcode: &mut Opcode) -> Option<fn(u64) -> u64> {
    opcode.choose::<fn(u64) -> u64>(&[(Modifier::Clamp, |count| count.min(32)), (Modifier::Wrap, |count| count & 31)])
}

/// `prmt`, which picks four of the eight bytes of two operands.
fn permute(opcode: &mut Opcode) -> Evaluator {
    // The selectors that each mode stands for, indexed by the lowest two bits of the third operand.
    let modes = [
        (Modifier::F4e, [0x3210, 0x4321, 0x5432, 0x6543]),
        (Modifier::B4e, [0x5670, 0x6701, 0x7012, 0x0123]),
        (Modifier::Rc8, [0x0000, 0x1111, 0x2222, 0x3333]),
        (Modifier::Ecl, [0x3210, 0x3211, 0x3222, 0x3333]),
        (Modifier::Ecr, [0x0000, 0x1110, 0x2210, 0x3210]),
        (Modifier::Rc16, [0x1010, 0x3232, 0x1010, 0x3232]),
    ];
    let mode = opcode.choose(&modes);
    Evaluator::new(&[U32; 3], U32, move |[a, b, c, _]| {
        let selectors = mode.map_or(c, |mode| mode[c as usize & 3]);
        (0..4).fold(0, |all, position| {
            let selector = selectors >> (4 * position);
            let byte = Type::new(TypeKind::Signed, 8).extend((b << 32 | a) >> (8 * (selector & 7)));
            all | (if selector & 8 == 0 { byte } else { byte >> 8 } & 0xff) << (8 * position)
        })
    })
}
