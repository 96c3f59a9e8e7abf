//! The scalar and SIMD video instructions, such as `vadd` and `vabsdiff4`. Selectors such as `.b0` are not supported.

use super::compare;
use super::evaluator::Evaluator;
use crate::ir::{Modifier, Op, Opcode, Type, TypeKind, U32};

type Formula = fn(i128, i128) -> i128;

pub(super) fn is_video(name: Op) -> bool {
    name.word().starts_with('v')
}

pub(super) fn find(opcode: &mut Opcode) -> Option<Evaluator> {
    use Op::*;
    // The number of elements in each operand.
    let count = match opcode.name {
        Vadd2 | Vsub2 | Vavrg2 | Vabsdiff2 | Vmin2 | Vmax2 | Vset2 => 2,
        Vadd4 | Vsub4 | Vavrg4 | Vabsdiff4 | Vmin4 | Vmax4 | Vset4 => 4,
        _ => 1,
    };
    let (to, first, second) = match opcode.types[..] {
        [to, first, second] => (to, first, second),
        [first, second] if matches!(opcode.name, Vset | Vset2 | Vset4) => (U32, first, second),
        _ => return None,
    };
    let [to, first, second] = [to, first, second].map(|ty| Type::new(ty.kind, 32 / count));
    let comparison = compare::comparison(opcode, Type::new(TypeKind::Signed, 64));
    let formula: Formula = match (opcode.name, opcode.one_of(&[Modifier::Clamp, Modifier::Wrap])) {
        (Vadd | Vadd2 | Vadd4, None) => |a, b| a + b,
        (Vsub | Vsub2 | Vsub4, None) => |a, b| a - b,
        (Vavrg2 | Vavrg4, None) => |a, b| (a + b + i128::from(a + b >= 0)) >> 1,
        (Vabsdiff | Vabsdiff2 | Vabsdiff4, None) => |a, b| (a - b).abs(),
        (Vmin | Vmin2 | Vmin4, None) => i128::min,
        (Vmax | Vmax2 | Vmax4, None) => i128::max,
        (Vshl, Some(Modifier::Clamp)) => |a, b| a << b.clamp(0, 32),
        (Vshl, Some(_)) => |a, b| a << (b & 31),
        (Vshr, Some(Modifier::Clamp)) => |a, b| a >> b.clamp(0, 32),
        (Vshr, Some(_)) => |a, b| a >> (b & 31),
        // The comparison takes the place of the formula.
        (Vset | Vset2 | Vset4, None) if comparison.is_some() => |_, _| 0,
        _ => return None,
    };
    let secondaries: [(_, Formula); 3] =
        [(Modifier::Add, |a, b| a + b), (Modifier::Min, i128::min), (Modifier::Max, i128::max)];
    let is_ordered = opcode.has(Modifier::Min) || opcode.has(Modifier::Max);
    let saturates = opcode.take(Modifier::Sat);
    let secondary = opcode.choose(&secondaries);
    // PTX says that the sum has 33 bits, but on a GPU it does not. nvcc never emits the forms in which that shows.
    if opcode.name == Vadd && (is_ordered || saturates && !to.is_signed()) {
        return None;
    }
    let inputs = &[U32; 3][..2 + usize::from(count > 1 || secondary.is_some())];
    Some(Evaluator::new(inputs, U32, move |[a, b, c, _]| {
        let results = (0..32).step_by(to.bits as usize).map(|shift| {
            let a = first.number(first.extend(a >> shift));
            let b = second.number(second.extend(b >> shift));
            let result = comparison.map_or_else(|| formula(a, b), |holds| holds(a as u64, b as u64).into());
            (if saturates { to.number(to.saturate(result)) } else { result }, shift)
        });
        let whole = Type::new(to.kind, 32);
        match secondary {
            Some(secondary) => results.map(|(result, _)| result).fold(whole.number(whole.extend(c)), secondary) as u64,
            None => results.fold(0, |all, (result, shift)| all | (result as u64 & ((1 << to.bits) - 1)) << shift),
        }
    }))
}
