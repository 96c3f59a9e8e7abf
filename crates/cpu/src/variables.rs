//! A module's `__device__` and `__constant__` variables, in host memory.

use std::collections::HashMap;

use cugl_ptx::code::{InitialValue, Literal};
use cugl_ptx::{Ptx, Space, Variable};

use crate::address::{function_address, pointer};
use crate::error::{Error, Result, zeroed_vec};
use crate::ir::{Type, TypeKind};
use crate::launch::Region;
use crate::math::FloatFormat;

/// The minimum alignment of a variable, and the minimum gap between two.
const ALIGN: usize = 256;

/// Converts a literal to the bits of an operand of type `ty`.
pub(crate) fn literal_bits(literal: Literal, ty: Type) -> u64 {
    let float = |value| FloatFormat::of(ty).bits(value);
    ty.extend(match (literal, ty.kind) {
        (Literal::Integer(value), TypeKind::Predicate) => (value != 0).into(),
        (Literal::Integer(value), TypeKind::Float) if ty.bits > 16 => float(value as f64),
        (Literal::Integer(value), _) => value as u64,
        (Literal::Single(bits), TypeKind::Float) if ty.bits != 32 => float(f32::from_bits(bits).into()),
        (Literal::Single(bits), _) => bits.into(),
        (Literal::Double(value), _) if ty.is_wide() => value.to_bits(),
        (Literal::Double(value), _) => float(value),
    })
}

pub(crate) struct Variables {
    /// The memory of each variable, in the order of their addresses.
    pub regions: Vec<Region>,
    /// Each variable's index in `regions`, by its symbol.
    indices: HashMap<String, usize>,
    /// The allocation that holds the variables. It is accessed only through the regions' addresses.
    _memory: Vec<u8>,
}

impl Variables {
    /// Allocates the variables, and writes their initial values.
    pub fn new(ptx: &Ptx) -> Result<Self> {
        let stored = || ptx.variables.iter().filter(|variable| variable.is_stored());
        // The gap after each variable makes a small overrun a fault, instead of an access to the next variable.
        let padded_size =
            |variable: &Variable| variable.value.bytes.checked_add(variable.value.align.max(ALIGN) + ALIGN);
        let bytes = stored().try_fold(0usize, |bytes, variable| bytes.checked_add(padded_size(variable)?));
        let mut memory = zeroed_vec::<u8>(bytes.ok_or(Error::VariablesTooLarge)?)?;

        let mut end = memory.as_mut_ptr().expose_provenance();
        let mut regions = Vec::new();
        for Variable { value, space, .. } in stored() {
            let start = end.next_multiple_of(value.align.max(ALIGN));
            end = start + value.bytes + ALIGN;
            let name = value.name.to_owned().into();
            let writes = *space == Space::Global;
            regions.push(Region { start: start as u64, bytes: value.bytes, writes, element_bytes: 0, name });
        }
        let indices = stored().enumerate().map(|(index, variable)| (variable.value.name.into(), index)).collect();
        let variables = Self { regions, indices, _memory: memory };
        for (variable, region) in stored().zip(&variables.regions) {
            variables.initialise(ptx, variable, region)?;
        }
        Ok(variables)
    }

    pub fn find(&self, name: &str) -> Option<&Region> {
        self.index_of(name).map(|index| &self.regions[index])
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    fn initialise(&self, ptx: &Ptx, variable: &Variable, region: &Region) -> Result<()> {
        let Some(reader) = variable.initial else { return Ok(()) };
        let ty = variable.value.scalar.strip_prefix('.').and_then(Type::named).filter(|ty| (8..=64).contains(&ty.bits));
        let Some(ty) = ty else { return reader.fail("a variable of this type can have no initial value") };
        // SAFETY: the region lies in the memory that `new` has just allocated, whose address nobody else has yet.
        let memory = unsafe { std::slice::from_raw_parts_mut(pointer::<u8>(region.start), region.bytes) };
        let mut scalars = memory.chunks_exact_mut(ty.bytes());
        reader.initializer(|initial| {
            let bits = match initial {
                InitialValue::Literal(literal) => literal_bits(literal, ty),
                InitialValue::Address(name, offset, shift) => {
                    let function = || ptx.function_named(name).map(function_address);
                    // A function that is only declared, such as `__cxa_pure_virtual`, gets a null address, so calling
                    // it faults.
                    let address = self.find(name).map(|region| region.start).or_else(function).unwrap_or(0);
                    address.wrapping_add_signed(offset) >> shift
                }
            };
            let Some(scalar) = scalars.next() else {
                return reader.fail("the initial value is longer than its variable");
            };
            scalar.copy_from_slice(&bits.to_le_bytes()[..ty.bytes()]);
            Ok(())
        })?;
        Ok(())
    }
}
