//! Splits a large function into *sections*: runs of basic blocks that Cranelift compiles as separate functions.
//!
//! Cranelift's time and memory grow faster than the size of the function that it compiles. With a limit on a section's
//! size, the time is proportional to the PTX, and each section reuses the memory of the last.

use std::collections::BTreeSet;
use std::ops::Range;

use super::divergence::{Divergence, leaves_code};
use crate::ir::{Action, BasicBlock, Effect, F16, IrFunction, Statement, Terminator};

/// The greatest [`weight`] of a section. Most kernels are smaller, and so are not cut.
const MAX_SECTION_WEIGHT: usize = 8192;

pub(crate) struct Sections {
    /// The blocks of each section.
    pub ranges: Vec<Range<usize>>,
    /// The blocks that another section can jump to, in increasing order.
    pub entrances: Vec<usize>,
    /// The blocks at which lanes may be pending while control passes between sections, in increasing order.
    pub occupied: Vec<usize>,
}

/// Estimates how much code a block needs. An access to memory counts for more, because it has a check and a slow path,
/// and so does arithmetic on halves, which has to convert each operand.
fn weight(block: &BasicBlock) -> usize {
    let of_statement = |statement: &Statement| match &statement.action {
        Action::Access(_) | Action::Image(_) | Action::Effect(Effect::Atomic(..)) => 16,
        Action::Compute(operation) if operation.output.half() == F16 => 16 * operation.inputs.len(),
        _ => 1,
    };
    2 + block.statements.iter().map(of_statement).sum::<usize>()
}

/// For each block, how many backward and how many forward edges a cut just before it would cross.
fn crossed_edges(function: &IrFunction) -> Vec<[isize; 2]> {
    let mut counts = vec![[0; 2]; function.blocks.len() + 1];
    for (index, block) in function.blocks.iter().enumerate() {
        for &target in block.terminator.targets() {
            let direction = usize::from(target > index);
            counts[index.min(target) + 1][direction] += 1;
            counts[index.max(target) + 1][direction] -= 1;
        }
    }
    for index in 1..counts.len() {
        counts[index] = [0, 1].map(|direction| counts[index][direction] + counts[index - 1][direction]);
    }
    counts
}

/// Chooses the sections. Passing to another section takes time, so each cut is made inside as few loops as possible.
fn cut(function: &IrFunction) -> Vec<Range<usize>> {
    let crossed = crossed_edges(function);
    // `totals[n]` is the weight of the first `n` blocks.
    let mut totals = vec![0];
    for block in &function.blocks {
        totals.push(totals[totals.len() - 1] + weight(block));
    }
    let mut ranges = Vec::new();
    let mut start = 0;
    while start < function.blocks.len() {
        let end_within =
            |weight: usize| (totals.partition_point(|&total| total <= totals[start] + weight) - 1).max(start + 1);
        let latest = end_within(MAX_SECTION_WEIGHT);
        let ends = end_within(MAX_SECTION_WEIGHT / 2)..=latest;
        let end = ends.rev().min_by_key(|&end| crossed[end]).unwrap_or(latest);
        ranges.push(start..end);
        start = end;
    }
    ranges
}

impl Sections {
    pub fn of(function: &IrFunction, divergence: &Divergence) -> Self {
        let ranges = cut(function);
        let mut entrances = BTreeSet::new();
        for range in &ranges {
            for index in range.clone() {
                let targets = match &function.blocks[index].terminator {
                    Terminator::Pause(..) => &[],
                    terminator => terminator.targets(),
                };
                let next = targets.iter().chain(&divergence.waiting[index]).copied();
                entrances.extend(next.filter(|block| !range.contains(block) && !leaves_code(function, *block)));
            }
        }
        let mut occupied = entrances.clone();
        occupied.extend(entrances.iter().flat_map(|&entrance| &divergence.waiting[entrance]));
        Self { ranges, entrances: entrances.into_iter().collect(), occupied: occupied.into_iter().collect() }
    }

    /// The index of the section that contains a block.
    pub fn containing(&self, block: usize) -> usize {
        self.ranges.partition_point(|range| range.end <= block)
    }
}
