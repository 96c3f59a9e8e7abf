//! Reads the string literals that `printf` and `assert` take, and finds the arguments that a format consumes.

use std::ffi::c_long;

use super::Analysed;
use super::ir::{RegionKind, ValueId};
use crate::code::{InitialValue, Literal};
use crate::{Ptx, Space};

/// Returns the text that a generic address points to, if it is in a string literal and ends within that.
pub(super) fn literal_at(ptx: &Ptx, kernel: &Analysed, address: ValueId) -> Option<String> {
    let (region, Space::Global | Space::Generic, offset) = kernel.expressions.constant_address(address)? else {
        return None;
    };
    let region = &kernel.body.regions[region];
    (region.kind == RegionKind::ModuleVariable && region.is_constant()).then_some(())?;
    let variable =
        ptx.variable_named(region.name).filter(|variable| matches!(variable.value.scalar, ".b8" | ".u8" | ".s8"))?;
    let mut bytes = Vec::new();
    let initial = variable.initial?;
    let read = initial.initializer(|scalar| match scalar {
        InitialValue::Literal(Literal::Integer(byte)) => {
            bytes.push(byte as u8);
            Ok(())
        }
        _ => initial.fail("a string has only characters"),
    });
    read.ok()?;
    // The bytes that have no initial value are zero.
    bytes.resize(variable.value.bytes.min(bytes.len() + 1), 0);
    let text = std::ffi::CStr::from_bytes_until_nul(bytes.get(usize::try_from(offset).ok()?..)?).ok()?;
    Some(text.to_string_lossy().into())
}

/// Returns the size of each argument that a format takes, or the first conversion that is not plainly a number's.
pub(super) fn argument_sizes(format: &str) -> Result<Vec<u64>, String> {
    let mut sizes = Vec::new();
    let mut rest = format;
    while let Some((_, conversion)) = rest.split_once('%') {
        let after_field = conversion.trim_start_matches(|character| "-+ #0123456789.*".contains(character));
        let after_length = after_field.trim_start_matches(['h', 'l', 'z']);
        let field = &conversion[..conversion.len() - after_field.len()];
        let length = &after_field[..after_field.len() - after_length.len()];
        let mut characters = after_length.chars();
        let letter = characters.next().unwrap_or_default();
        rest = characters.as_str();
        sizes.extend(field.matches('*').map(|_| 4));
        sizes.push(match (letter, length) {
            ('%', "") if field.is_empty() => continue,
            ('d' | 'i' | 'o' | 'u' | 'x' | 'X', "" | "h" | "hh") | ('c', "") => 4,
            ('d' | 'i' | 'o' | 'u' | 'x' | 'X', "l") => size_of::<c_long>() as u64,
            ('d' | 'i' | 'o' | 'u' | 'x' | 'X', "ll" | "z") | ('p', "") => 8,
            ('a' | 'A' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G', "" | "l") => 8,
            _ => return Err(format!("%{}", &conversion[..conversion.len() - rest.len()])),
        });
    }
    Ok(sizes)
}
