//! Finds out whether a kernel can reach a pointer that is stored in memory.

use super::symbol::Symbol;
use super::{Body, Description, Role, Type};
use crate::{Function, Ptx};

fn contains_pointer(of: &Type, by_definition: &[bool]) -> bool {
    match of {
        Type::Array(of, _) => contains_pointer(of, by_definition),
        Type::Defined(index) => by_definition[*index],
        _ => matches!(of, Type::Pointer { .. }),
    }
}

impl Description {
    /// Returns whether a pointer may be stored in a kernel's arguments, in the memory that they refer to, or in a
    /// variable that the kernel uses. An opaque type counts if it is aligned as a pointer is.
    pub fn reaches_pointer<'a>(&self, parameters: &[(String, Type)], ptx: &Ptx<'a>, entry: &Function<'a>) -> bool {
        // A definition contains only earlier definitions, so one pass is enough.
        let mut by_definition = Vec::<bool>::new();
        for definition in &self.definitions {
            by_definition.push(match &definition.body {
                Body::Struct(fields) => fields.iter().any(|field| contains_pointer(&field.of, &by_definition)),
                body => *body == Body::Opaque && definition.align >= 8,
            });
        }
        let in_argument = |(_, of): &(String, Type)| match of {
            Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => {
                contains_pointer(of, &by_definition)
            }
            _ => contains_pointer(of, &by_definition),
        };
        let has_pointer = |role: &Role| matches!(role, Role::Variable(of) if contains_pointer(of, &by_definition));
        let variables =
            Vec::from_iter(self.items.iter().filter(|item| has_pointer(&item.role)).map(|it| &it.signature));
        let is_among_them = |name| variables.contains(&&Symbol::new(name).signature());
        parameters.iter().any(in_argument)
            || (!variables.is_empty() && ptx.reachable_variables(entry).into_iter().any(is_among_them))
    }
}
