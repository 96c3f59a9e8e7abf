//! Keeps a multiplication beside the additions that ptxas would fuse it with.
//!
//! ptxas turns a `mul` and an `add` that have no rounding modifiers into one `fma`, which rounds once, if nothing else
//! needs the product. It does not do so across a branch, so a check between the two would change the result. The `mul`
//! is then printed again after the check.

use std::collections::{HashMap, HashSet};

use super::Emitter;
use crate::guard::ir::{Body, Instruction, Operand, ValueId};

/// A `mul`, or the `neg` of one, that only additions in its own basic block use.
pub(super) struct Product<'k, 'a> {
    instruction: &'k Instruction<'a>,
    /// The size of the cold blocks when it was last printed. Each check adds to that.
    printed_at: usize,
}

/// Returns the name of an instruction on floats that leaves its rounding to ptxas.
fn unrounded_name<'i>(instruction: &'i Instruction) -> Option<&'i str> {
    let (name, modifiers) = instruction.opcode.split_once('.')?;
    let is_unrounded = |word: &str| word.starts_with('f') || word.starts_with("bf") || word == "sat";
    modifiers.split('.').all(is_unrounded).then_some(name)
}

/// Finds the products that ptxas may fuse.
pub(super) fn products<'k, 'a>(body: &'k Body<'a>) -> HashMap<ValueId, Product<'k, 'a>> {
    let mut products = HashMap::new();
    let mut needed = HashSet::new();
    for block in &body.blocks {
        needed.extend(block.phis.iter().flat_map(|phi| &phi.inputs).map(|&(_, input)| input));
        // For each product of this block, the result of its `mul`.
        let mut own = HashMap::new();
        for instruction in &block.instructions {
            let name = unrounded_name(instruction);
            let mut negated = None;
            instruction.for_each_source(|value| match (name, own.get(&value)) {
                (Some("add" | "sub"), Some(_)) => {}
                (Some("neg"), Some(&mul)) if mul == value => negated = Some(mul),
                _ => _ = needed.insert(value),
            });
            if let Some(Operand::Value(result)) = instruction.result
                && let Some(mul) = negated.or((name == Some("mul")).then_some(result))
            {
                own.insert(result, mul);
                products.insert(result, (mul, instruction));
            }
        }
    }
    let unfused: HashSet<_> = products.iter().filter(|(it, _)| needed.contains(it)).map(|(_, &(mul, _))| mul).collect();
    let fused = products.into_iter().filter(|(_, (mul, _))| !unfused.contains(mul));
    fused.map(|(value, (_, instruction))| (value, Product { instruction, printed_at: 0 })).collect()
}

impl<'a> Emitter<'_, 'a> {
    /// Prints an instruction as it is, after any product that a check has separated from it.
    pub(super) fn print_fusible(&mut self, instruction: &Instruction<'a>) {
        let now = self.cold_blocks.len();
        instruction.for_each_source(|value| {
            if let Some(product) = self.products.get(&value).filter(|product| product.printed_at != now) {
                self.print_fusible(product.instruction);
            }
        });
        self.out.instruction(&instruction.opcode, instruction);
        instruction.for_each_result(|value| _ = self.products.entry(value).and_modify(|it| it.printed_at = now));
    }
}
