//! Checks a description that was read from PTX, which may be damaged.
//!
//! Code that uses a description indexes its definitions and recurses through its types without further checks.

use super::{BitField, Body, Description, Field, Item, Type};

impl Description {
    /// Whether every index is in bounds, every field fits in its struct, and no type contains itself.
    pub(super) fn is_consistent(&self) -> bool {
        let count = self.definitions.len();
        (0..count).all(|index| self.is_valid_definition(index))
            && self.items.iter().flat_map(Item::types).all(|ty| self.has_valid_indices(ty, count))
            && self.constants.iter().all(|constant| matches!(constant.of, Type::Number(_) | Type::Char | Type::Size))
    }

    fn is_valid_definition(&self, index: usize) -> bool {
        let definition = &self.definitions[index];
        if !definition.align.is_power_of_two() {
            return false;
        }
        let fits = |offset: usize, ty: &Type| {
            self.has_valid_indices(ty, index)
                && offset.checked_add(self.bytes(ty)).is_some_and(|end| end <= definition.bytes)
        };
        match &definition.body {
            Body::Struct(fields) => fields.iter().all(|field| {
                fits(field.offset, &field.of)
                    && field.bit_fields.iter().all(|bits| self.is_valid_bit_field(bits, field, index))
            }),
            Body::Numbers(ty) => fits(0, ty),
            Body::Enum(..) | Body::Opaque => true,
        }
    }

    /// Whether `bits` lies within `field`, which belongs to the definition at index `owner`.
    fn is_valid_bit_field(&self, bits: &BitField, field: &Field, owner: usize) -> bool {
        self.has_valid_indices(&bits.of, owner)
            && (1..=64).contains(&bits.width)
            && bits.start / 8 >= field.offset
            && bits.start.saturating_add(bits.width).div_ceil(8) <= field.offset + self.bytes(&field.of)
    }

    /// Whether a definition that `ty` contains by value has an index below `limit`, and one that it points to exists.
    fn has_valid_indices(&self, ty: &Type, limit: usize) -> bool {
        match ty {
            Type::Array(element, _) => self.has_valid_indices(element, limit),
            Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => {
                self.has_valid_indices(of, self.definitions.len())
            }
            Type::Defined(index) => *index < limit,
            _ => true,
        }
    }
}
