//! Adds the variables that a module has from another source file to its description.

use std::collections::HashMap;

use super::{Body, Definition, Description, Item, Role, Type};

impl Type {
    /// Replaces the index of a definition by the element of `indices` that has that index.
    fn renumber(&mut self, indices: &[usize]) {
        match self {
            Self::Array(of, _) | Self::Pointer { to: of, .. } | Self::Slice { of, .. } | Self::List { of, .. } => {
                of.renumber(indices)
            }
            Self::Defined(index) => *index = indices[*index],
            _ => {}
        }
    }
}

impl Definition {
    /// Whether two files have this type from the same declaration.
    fn is_same_as(&self, other: &Self) -> bool {
        self.place == other.place
            && self.qualified_name() == other.qualified_name()
            && (self.bytes, self.align) == (other.bytes, other.align)
    }

    fn renumber(&mut self, indices: &[usize]) {
        match &mut self.body {
            Body::Struct(fields) => {
                for field in fields {
                    field.of.renumber(indices);
                    field.bit_fields.iter_mut().for_each(|bit_field| bit_field.of.renumber(indices));
                }
            }
            Body::Numbers(ty) => ty.renumber(indices),
            Body::Enum(..) | Body::Opaque => {}
        }
    }
}

impl Description {
    /// Adds variables of `other`, with their types. `renames` maps each one's signature there to its signature here.
    pub(crate) fn import_variables(&mut self, other: Self, renames: &HashMap<String, String>) {
        let known = self.definitions.len();
        let mut indices = Vec::new();
        for definition in other.definitions {
            let same = self.definitions[..known].iter().position(|ours| ours.is_same_as(&definition));
            indices.push(same.unwrap_or(self.definitions.len()));
            if same.is_none() {
                self.definitions.push(definition);
            }
        }
        self.definitions[known..].iter_mut().for_each(|definition| definition.renumber(&indices));

        for Item { signature, place, role } in other.items {
            if let (Some(signature), Role::Variable(mut ty)) = (renames.get(&signature), role) {
                ty.renumber(&indices);
                self.items.push(Item { signature: signature.clone(), place, role: Role::Variable(ty) });
            }
        }
    }
}
