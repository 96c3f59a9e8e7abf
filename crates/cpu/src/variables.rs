//! A module's `__device__` and `__constant__` variables, in host memory.

use std::collections::HashMap;

use super::math::round::Format;
use super::opcode::{Kind, Type};
use super::run::function_address;
use crate::Region;
use crate::error::{Error, Result, zeroed_vec};
use cugl_ptx::code::{Initial, Literal};
use cugl_ptx::{Ptx, Space, Variable};

/// The least alignment of a variable, and the least gap between two.
const ALIGN: usize = 256;

/// A literal's bits as an operand of this type.
pub(crate) fn bits_of(literal: Literal, of: Type) -> u64 {
    let float = |value| Format::of(of).bits(value);
    of.extend(match (literal, of.kind) {
        (Literal::Integer(value), Kind::Predicate) => (value != 0).into(),
        (Literal::Integer(value), Kind::Float) if of.bits > 16 => float(value as f64),
        (Literal::Integer(value), _) => value as u64,
        (Literal::Single(bits), Kind::Float) if of.bits != 32 => float(f32::from_bits(bits).into()),
        (Literal::Single(bits), _) => bits.into(),
        (Literal::Double(value), _) if of.is_wide() => value.to_bits(),
        (Literal::Double(value), _) => float(value),
    })
}

pub(crate) struct Variables {
    /// In the order of their addresses.
    pub regions: Vec<Region>,
    places: HashMap<String, usize>,
    /// It is reached only through the regions' addresses.
    _memory: Vec<u8>,
}

impl Variables {
    pub fn new(ptx: &Ptx) -> Result<Self> {
        let stored = || ptx.variables.iter().filter(|variable| variable.is_stored());
        // A gap after each keeps a small overrun out of the next.
        let room = |variable: &Variable| variable.value.bytes.checked_add(variable.value.align.max(ALIGN) + ALIGN);
        let bytes = stored().try_fold(0usize, |bytes, variable| bytes.checked_add(room(variable)?));
        let mut memory = zeroed_vec::<u8>(bytes.ok_or(Error::VariablesTooLarge)?)?;

        let (mut end, mut regions) = (memory.as_mut_ptr().expose_provenance(), Vec::new());
        for Variable { value, space, .. } in stored() {
            let start = end.next_multiple_of(value.align.max(ALIGN));
            end = start + value.bytes + ALIGN;
            let name = cpp_demangle::Symbol::new(value.name).ok().and_then(|symbol| symbol.demangle().ok());
            let name = name.filter(|_| value.name.starts_with("_Z")).unwrap_or_else(|| value.name.into()).into();
            regions.push(Region { start: start as u64, bytes: value.bytes, writes: *space == Space::Global, name });
        }
        let places = stored().enumerate().map(|(place, variable)| (variable.value.name.into(), place)).collect();
        let variables = Self { regions, places, _memory: memory };
        stored().zip(&variables.regions).try_for_each(|(variable, region)| variables.fill(ptx, variable, region))?;
        Ok(variables)
    }

    pub fn find(&self, name: &str) -> Option<&Region> {
        self.places.get(name).map(|&place| &self.regions[place])
    }

    fn fill(&self, ptx: &Ptx, variable: &Variable, region: &Region) -> Result<()> {
        let Some(reader) = variable.initial else { return Ok(()) };
        let of = variable.value.scalar.strip_prefix('.').and_then(Type::named).filter(|of| (8..=64).contains(&of.bits));
        let Some(of) = of else { return reader.fail("a variable of this type can have no initial value") };
        // SAFETY: the region is in memory that `new` has just made, and has given to nobody.
        let memory = unsafe { std::slice::from_raw_parts_mut(crate::pointer::<u8>(region.start), region.bytes) };
        let mut scalars = memory.chunks_exact_mut(of.bytes());
        reader.initial(|initial| {
            let bits = match initial {
                Initial::Literal(literal) => bits_of(literal, of),
                Initial::Address(name, offset, shift) => {
                    let function = || ptx.function_named(name).map(function_address);
                    // What is only declared, such as `__cxa_pure_virtual`, fails when it is used.
                    let address = self.find(name).map(|region| region.start).or_else(function).unwrap_or(0);
                    address.wrapping_add_signed(offset) >> shift
                }
            };
            let Some(scalar) = scalars.next() else {
                return reader.fail("the initial value is longer than its variable");
            };
            scalar.copy_from_slice(&bits.to_le_bytes()[..of.bytes()]);
            Ok(())
        })?;
        Ok(())
    }
}
