//! The video instructions, on whole operands.

use super::{Operation, compare};
use crate::opcode::{Kind, Opcode, Type, U32};

type Formula = fn(i128, i128) -> i128;

pub(super) fn find(opcode: &mut Opcode) -> Option<Operation> {
    let name = opcode.name.trim_end_matches(['2', '4']);
    let count = opcode.name[name.len()..].parse().unwrap_or(1);
    let (to, first, second) = match opcode.types[..] {
        [to, first, second] => (to, first, second),
        [first, second] if name == "vset" => (U32, first, second),
        _ => return None,
    };
    let [to, first, second] = [to, first, second].map(|of| Type::new(of.kind, 32 / count.min(4)));
    let holds = compare::holds(opcode, Type::new(Kind::Signed, 64));
    let formula: Formula = match (name, opcode.one_of(&["clamp", "wrap"])) {
        ("vadd", None) => |a, b| a + b,
        ("vsub", None) => |a, b| a - b,
        ("vavrg", None) => |a, b| (a + b + i128::from(a + b >= 0)) >> 1,
        ("vabsdiff", None) => |a, b| (a - b).abs(),
        ("vmin", None) => i128::min,
        ("vmax", None) => i128::max,
        ("vshl", Some("clamp")) => |a, b| a << b.clamp(0, 32),
        ("vshl", Some(_)) => |a, b| a << (b & 31),
        ("vshr", Some("clamp")) => |a, b| a >> b.clamp(0, 32),
        ("vshr", Some(_)) => |a, b| a >> (b & 31),
        ("vset", None) if holds.is_some() => |_, _| 0,
        _ => return None,
    };
    let joins: [(_, Formula); 3] = [("add", |a, b| a + b), ("min", i128::min), ("max", i128::max)];
    let is_ordered = opcode.has("min") || opcode.has("max");
    let (saturates, join) = (opcode.take("sat"), opcode.choose(&joins));
    // GPUs do not give the sum 33 bits, as PTX says that they do. nvcc never writes these.
    if opcode.name == "vadd" && (is_ordered || saturates && !to.is_signed()) {
        return None;
    }
    let inputs = &[U32; 3][..2 + usize::from(count > 1 || join.is_some())];
    Some(Operation::new(inputs, U32, move |[a, b, c, _]| {
        let results = (0..32).step_by(to.bits as usize).map(|shift| {
            let (a, b) = (first.number(first.extend(a >> shift)), second.number(second.extend(b >> shift)));
            let result = holds.map_or_else(|| formula(a, b), |holds| holds(a as u64, b as u64).into());
            (if saturates { to.number(to.saturate(result)) } else { result }, shift)
        });
        let whole = Type::new(to.kind, 32);
        match join {
            Some(join) => results.map(|(result, _)| result).fold(whole.number(whole.extend(c)), join) as u64,
            None => results.fold(0, |all, (result, shift)| all | (result as u64 & ((1 << to.bits) - 1)) << shift),
        }
    }))
}
