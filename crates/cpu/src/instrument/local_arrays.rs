//! Finds which of a function's local arrays each address derives from, so that an overrun into the next one is caught.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::ir::{Action, IrFunction, Op, Source, Statement};

/// What a register may hold, over all the statements that write it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Derivation {
    /// No statement that writes it has been evaluated yet.
    Pending,
    /// A value that is not computed from the address of a local array.
    Number,
    /// An address in the array at this offset of the depot.
    Array(usize),
    Mixed,
}

impl Derivation {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Pending, either) | (either, Self::Pending) => either,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

fn derive(function: &IrFunction, statement: &Statement, known: &[Derivation]) -> Derivation {
    use Derivation::*;
    if let Some(&start) = function.local_arrays.starts.get(&statement.ptx_offset) {
        return Array(start);
    }
    let sources = Vec::from_iter(statement.sources.iter().map(|source| match *source {
        Source::Register(register) => known[register],
        Source::Constant(_) => Number,
    }));
    let op = match &statement.action {
        Action::Move => return sources[0],
        Action::Compute(operation) => operation.opcode.name,
        _ => return Number,
    };
    match (op, &sources[..]) {
        (Op::Selp, &[first, second, _]) => first.or(second),
        (Op::Setp, _) => Number,
        _ if sources.contains(&Pending) => Pending,
        (Op::Add | Op::Sub, &[address, Number]) | (Op::Add, &[Number, address]) => address,
        _ if sources.iter().all(|&source| source == Number) => Number,
        _ => Mixed,
    }
}

/// For each register that only ever points into one local array, returns that array's bytes within the frame.
pub fn arrays_by_register(function: &IrFunction) -> HashMap<usize, Range<usize>> {
    let depot = &function.local_arrays.depot;
    let starts = BTreeSet::from_iter(function.local_arrays.starts.values().copied());
    if starts.last().is_none_or(|&last| last >= depot.len()) {
        return HashMap::new();
    }
    let statements = Vec::from_iter(function.blocks.iter().flat_map(|block| &block.statements));
    let mut readers = vec![Vec::new(); function.is_wide.len()];
    for (index, statement) in statements.iter().enumerate() {
        statement.reads().for_each(|register| readers[register].push(index));
    }
    // The scheduler writes the mailboxes.
    let mut known = vec![Derivation::Pending; function.is_wide.len()];
    known[..crate::ir::MAILBOXES].fill(Derivation::Number);
    let mut worklist = Vec::from_iter((0..statements.len()).rev());
    while let Some(index) = worklist.pop() {
        let derived = derive(function, statements[index], &known);
        for &result in &statements[index].results {
            let joined = known[result].or(derived);
            if std::mem::replace(&mut known[result], joined) != joined {
                worklist.extend(&readers[result]);
            }
        }
    }
    let array = |(register, derivation)| {
        let Derivation::Array(start) = derivation else { return None };
        let end = starts.range(start + 1..).next().map_or(depot.len(), |&next| next);
        Some((register, depot.start + start..depot.start + end))
    };
    known.into_iter().enumerate().filter_map(array).collect()
}
