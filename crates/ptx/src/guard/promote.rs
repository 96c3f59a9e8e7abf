//! Turns the parameters of inlined calls into registers, so that the analyses can follow a pointer through a call.

use std::collections::{BTreeMap, HashMap};

use super::allowed::{Kind, type_bits};
use super::ir::{Body, Instruction, Operand, RegionId, RegionKind, Value, ValueId};
use crate::Space;

/// A load or a store at a constant offset in a call's parameter, whose elements could each be a `mov`.
struct Transfer {
    region: RegionId,
    bits: u32,
    /// The byte offset of each element in the parameter, and the value that is loaded or stored there.
    elements: Vec<(i64, ValueId)>,
}

fn transfer(body: &Body, instruction: &Instruction) -> Option<Transfer> {
    let Kind::Memory(memory) = instruction.kind else { return None };
    let (address, offset, data) = match (&instruction.sources[..], &instruction.result) {
        _ if !memory.allows_private => return None,
        (&[Operand::Address(address, offset)], Some(data)) => (address, offset, data),
        (&[Operand::Address(address, offset), ref data], None) => (address, offset, data),
        _ => return None,
    };
    let Value::Address(region, 0) = body.values[address] else { return None };
    let bits = type_bits(instruction.opcode.rsplit('.').next()?).filter(|bits| matches!(bits, 16 | 32 | 64))?;
    let bytes = i64::from(bits / 8);
    let end = offset + memory.access.bytes as i64;
    let is_inside = offset >= 0 && body.regions[region].bytes.is_some_and(|size| end as u64 <= size);
    if body.regions[region].kind != RegionKind::CallParameter || memory.space != Space::Local || !is_inside {
        return None;
    }
    let element = |(index, operand): (i64, &Operand)| {
        let value = operand.value().filter(|&value| body.register_bits(value).is_none_or(|own| own == bits))?;
        Some((offset + index * bytes, value))
    };
    Some(Transfer { region, bits, elements: (0..).zip(data.elements()).map(element).collect::<Option<_>>()? })
}

/// Replaces each parameter whose address is not taken, and whose pieces are loaded just as they were stored.
pub(super) fn promote_call_parameters(body: &mut Body) {
    // For each region, the size in bits of the piece at each offset, or `None` if the region must stay in memory.
    let mut pieces = vec![Some(BTreeMap::new()); body.regions.len()];
    for instruction in body.blocks.iter().flat_map(|block| &block.instructions) {
        let transfer = transfer(body, instruction);
        let mut is_address = transfer.is_some();
        instruction.for_each_source(|value| {
            if let (false, Value::Address(region, _)) = (std::mem::take(&mut is_address), body.values[value]) {
                pieces[region] = None;
            }
        });
        let Some(Transfer { region, bits, elements }) = transfer else { continue };
        for (offset, _) in elements {
            if pieces[region].as_mut().is_some_and(|known| *known.entry(offset).or_insert(bits) != bits) {
                pieces[region] = None;
            }
        }
    }
    let are_disjoint = |pieces: &BTreeMap<i64, u32>| {
        pieces.iter().zip(pieces.keys().skip(1)).all(|((offset, bits), next)| offset + i64::from(bits / 8) <= *next)
    };
    let is_promoted = Vec::from_iter(pieces.iter().map(|pieces| pieces.as_ref().is_some_and(are_disjoint)));

    let mut registers = HashMap::new();
    for block in 0..body.blocks.len() {
        for instruction in std::mem::take(&mut body.blocks[block].instructions) {
            let Some(transfer) = transfer(body, &instruction).filter(|transfer| is_promoted[transfer.region]) else {
                body.blocks[block].instructions.push(instruction);
                continue;
            };
            let opcode = format!("mov.{}", instruction.opcode.rsplit('.').next().unwrap_or_default());
            for (offset, value) in transfer.elements {
                let new_register = || body.new_value(Value::Register(transfer.bits));
                let piece = *registers.entry((transfer.region, offset)).or_insert_with(new_register);
                let [to, from] = if instruction.result.is_some() { [value, piece] } else { [piece, value] };
                body.blocks[block].instructions.push(Instruction {
                    opcode: opcode.clone().into(),
                    kind: Kind::Pure,
                    result: Some(Operand::Value(to)),
                    sources: vec![Operand::Value(from)],
                    ..instruction
                });
            }
        }
    }
}
