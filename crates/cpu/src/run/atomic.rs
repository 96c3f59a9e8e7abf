//! `atom` and `red`.

use super::memory::{is_shared, pack, unpack, update};
use super::{Fault, Thread};
use crate::ir::Access;
use crate::math::Operation;
use crate::opcode::{F32, Opcode};

pub enum Atomic {
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
    /// On each element.
    Apply(Operation),
    /// An addition of singles, which flushes subnormals to zero in global memory and keeps them in shared memory.
    AddSingles {
        in_global: Operation,
        in_shared: Operation,
    },
}

impl Atomic {
    /// `operands` counts those after the address.
    pub fn find(opcode: &mut Opcode, access: &Access, operands: usize) -> Option<Self> {
        opcode.take("noftz");
        let atomic = match opcode.one_of(&["exch", "cas", "inc", "dec", "add", "min", "max", "and", "or", "xor"])? {
            "exch" => Self::Exchange,
            "cas" => Self::CompareAndSwap,
            "inc" => Self::Increment,
            "dec" => Self::Decrement,
            "add" if access.element == F32 => Self::AddSingles {
                in_global: Operation::find(&Opcode::new("add.ftz.f32"), 2)?,
                in_shared: Operation::find(&Opcode::new("add.f32"), 2)?,
            },
            name => Self::Apply(Operation::find(&Opcode::new(name).on(&[access.element]), 2)?),
        };
        let expected = if matches!(atomic, Self::CompareAndSwap) { 2 } else { 1 };
        (operands == expected && operands * access.count <= 8).then_some(atomic)
    }

    /// The sources are the address and then the operands' elements.
    pub fn apply(&self, thread: &Thread, access: &Access, sources: &[u64], results: &mut [u64]) -> Result<(), Fault> {
        let (place, size) = (thread.reach(access, sources[0])?, access.element.bytes());
        let (values, rest) = sources[1..].split_at(access.count);
        let value = pack(values, size);
        let combine = |operation: &Operation, old| {
            let elements = &mut [0; 8][..access.count];
            unpack(old, size, elements);
            elements.iter_mut().zip(values).for_each(|(old, &value)| *old = operation.evaluate(&[*old, value]));
            pack(elements, size)
        };
        let change = |old| match self {
            Self::Exchange => value,
            Self::CompareAndSwap if old == value => pack(rest, size),
            Self::CompareAndSwap => old,
            Self::Increment if old >= value => 0,
            Self::Increment => old + 1,
            Self::Decrement if old == 0 || old > value => value,
            Self::Decrement => old - 1,
            Self::Apply(operation) => combine(operation, old),
            Self::AddSingles { in_shared, .. } if is_shared(access, sources[0]) => combine(in_shared, old),
            Self::AddSingles { in_global, .. } => combine(in_global, old),
        };
        // SAFETY: the place is aligned and within memory that the launch may write.
        unpack(unsafe { update(place, access.bytes(), change) }, size, results);
        Ok(())
    }
}
