//! Puts a body into static single assignment (SSA) form, in which one instruction or phi writes each register.
//!
//! A register that is read before it is written becomes zero. ptxas could otherwise give it one value in a check, and
//! another in the access that follows.

use std::collections::HashMap;

use super::allowed::Kind;
use super::graph::Graph;
use super::ir::{Body, Instruction, Operand, Phi, Terminator, Value, ValueId};
use super::{Refusal, Result};
use crate::code::Literal;

/// For each register that is not in SSA form already, the blocks whose writes of it may reach another block.
fn registers_to_rename(body: &Body, graph: &Graph) -> Vec<Option<Vec<usize>>> {
    let mut writers = vec![Vec::new(); body.values.len()];
    let mut needs_renaming = vec![false; body.values.len()];
    let mut crosses_blocks = vec![false; body.values.len()];
    // A block comes after its dominators, so a write that dominates a read has been seen by then.
    for &index in &graph.order {
        let block = &body.blocks[index];
        let mut read = |writers: &[Vec<usize>], value: ValueId| {
            crosses_blocks[value] |= writers[value].last() != Some(&index);
            let is_written = writers[value].first().is_some_and(|&writer| graph.dominates(writer, index));
            body.register_bits(value).is_some() && !is_written
        };
        for instruction in &block.instructions {
            instruction.for_each_source(|value| needs_renaming[value] |= read(&writers, value));
            instruction.for_each_result(|value| {
                needs_renaming[value] |= !writers[value].is_empty();
                writers[value].push(index);
            });
        }
        if let Some(value) = block.terminator.condition() {
            needs_renaming[value] |= read(&writers, value);
        }
    }
    let reaching = writers.into_iter().zip(crosses_blocks).map(|(all, crosses)| if crosses { all } else { Vec::new() });
    reaching.zip(needs_renaming).map(|(writers, is_needed)| is_needed.then_some(writers)).collect()
}

/// For each block, the blocks where its dominance ends.
fn dominance_frontiers(graph: &Graph) -> Vec<Vec<usize>> {
    let mut frontiers = vec![Vec::new(); graph.dominator.len()];
    for &block in &graph.order {
        for &(mut runner) in &graph.predecessors[block] {
            while runner != graph.dominator[block] && frontiers[runner].last() != Some(&block) {
                frontiers[runner].push(block);
                runner = graph.dominator[runner];
            }
        }
    }
    frontiers
}

/// Adds a phi wherever two writes of a register meet. Returns the register of each phi of each block.
fn place_phis(body: &mut Body, graph: &Graph, writers: &[Option<Vec<usize>>]) -> Vec<Vec<ValueId>> {
    let frontiers = dominance_frontiers(graph);
    let mut phi_registers = vec![Vec::new(); body.blocks.len()];
    for (register, writers) in writers.iter().enumerate() {
        let mut pending = writers.clone().unwrap_or_default();
        while let Some(writer) = pending.pop() {
            for &block in &frontiers[writer] {
                if phi_registers[block].last() != Some(&register) {
                    phi_registers[block].push(register);
                    let result = body.new_value(body.values[register]);
                    body.blocks[block].phis.push(Phi { result, inputs: Vec::new() });
                    pending.push(block);
                }
            }
        }
    }
    phi_registers
}

/// The newest name of each renamed register, during a walk of the dominator tree.
struct Names<'g> {
    graph: &'g Graph,
    /// For each register that is renamed, its names so far, each with the block that writes it.
    stacks: Vec<Option<Vec<(usize, ValueId)>>>,
    /// The register of each size that stands for an unwritten one.
    zeros: HashMap<u32, ValueId>,
}

impl Names<'_> {
    fn read(&mut self, values: &mut Vec<Value>, block: usize, value: ValueId) -> ValueId {
        let (Some(Some(stack)), Value::Register(bits)) = (self.stacks.get_mut(value), values[value]) else {
            return value;
        };
        while stack.pop_if(|(writer, _)| !self.graph.dominates(*writer, block)).is_some() {}
        let new_zero = || {
            values.push(Value::Register(bits));
            values.len() - 1
        };
        stack.last().map_or_else(|| *self.zeros.entry(bits).or_insert_with(new_zero), |&(_, name)| name)
    }

    fn write(&mut self, values: &mut Vec<Value>, block: usize, register: ValueId) -> ValueId {
        let Some(stack) = &mut self.stacks[register] else { return register };
        values.push(values[register]);
        stack.push((block, values.len() - 1));
        values.len() - 1
    }
}

/// Removes the phis whose results nothing needs, and returns which values are read.
fn prune_phis(body: &mut Body, graph: &Graph) -> Vec<bool> {
    let blocks = || graph.order.iter().map(|&block| &body.blocks[block]);
    let phis: HashMap<_, _> = blocks().flat_map(|block| &block.phis).map(|phi| (phi.result, phi)).collect();
    let mut pending = Vec::new();
    for block in blocks() {
        block.instructions.iter().for_each(|instruction| instruction.for_each_source(|value| pending.push(value)));
        pending.extend(block.terminator.condition());
    }
    let mut is_read = vec![false; body.values.len()];
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut is_read[value], true) {
            pending.extend(phis.get(&value).iter().flat_map(|phi| &phi.inputs).map(|&(_, input)| input));
        }
    }
    body.blocks.iter_mut().for_each(|block| block.phis.retain(|phi| is_read[phi.result]));
    is_read
}

/// Returns the opcode that copies a register of this size, if there is one.
pub(super) fn move_opcode(bits: u32) -> Option<&'static str> {
    Some(match bits {
        1 => "mov.pred",
        16 => "mov.b16",
        32 => "mov.b32",
        64 => "mov.b64",
        _ => return None,
    })
}

/// `offset` is that of the function, for a refusal.
pub(super) fn convert(body: &mut Body, graph: &Graph, offset: usize) -> Result<()> {
    let writers = registers_to_rename(body, graph);
    let phi_registers = place_phis(body, graph, &writers);
    let stacks = writers.into_iter().map(|writers| writers.map(|_| Vec::new())).collect();
    let mut names = Names { graph, stacks, zeros: HashMap::new() };
    let Body { blocks, values, .. } = body;
    for index in graph.dominator_preorder() {
        let block = &mut blocks[index];
        for (phi, &register) in block.phis.iter().zip(&phi_registers[index]) {
            names.stacks[register].get_or_insert_default().push((index, phi.result));
        }
        for instruction in &mut block.instructions {
            for source in &mut instruction.sources {
                source.map_values(&mut |value| names.read(values, index, value));
            }
            if let Some(result) = &mut instruction.result {
                result.map_values(&mut |value| names.write(values, index, value));
            }
        }
        if let Terminator::Branch(value, _) | Terminator::Switch(value, ..) = &mut block.terminator {
            *value = names.read(values, index, *value);
        }
        for target in block.terminator.targets().to_vec() {
            for (phi, &register) in blocks[target].phis.iter_mut().zip(&phi_registers[target]) {
                if phi.inputs.last().is_none_or(|&(from, _)| from != index) {
                    phi.inputs.push((index, names.read(values, index, register)));
                }
            }
        }
    }

    let is_read = prune_phis(body, graph);
    let refusal = || Refusal { what: "carries a register of 8 or 128 bits across a branch".into(), offset };
    for phi in body.blocks.iter().flat_map(|block| &block.phis) {
        body.register_bits(phi.result).and_then(move_opcode).ok_or_else(refusal)?;
    }
    let mut zeros = Vec::from_iter(names.zeros.into_iter().filter(|&(_, zero)| is_read[zero]));
    zeros.sort_unstable();
    for (bits, zero) in zeros {
        let opcode = move_opcode(bits).ok_or_else(refusal)?.into();
        let sources = vec![Operand::Value(body.new_value(Value::Literal(Literal::Integer(0))))];
        let result = Some(Operand::Value(zero));
        let clear = Instruction { opcode, kind: Kind::Pure, result, sources, offset, position: None };
        body.blocks[0].instructions.insert(0, clear);
    }
    Ok(())
}
