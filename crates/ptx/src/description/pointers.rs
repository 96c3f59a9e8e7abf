//! Finds the pointers in a struct, and whether a kernel can reach a pointer that is stored in memory.

use super::symbol::Symbol;
use super::{Body, Description, Role, Type};
use crate::guard::Parameter;
use crate::{Function, Ptx};

/// A pointer within a kernel's by-value parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerMember {
    /// The pointer as C++ names it, such as `params.levels[2]`.
    pub name: String,
    /// The offset in bytes from the start of the parameter.
    pub offset: usize,
    /// The alignment of the type that it points to.
    pub align: usize,
    /// The size of that type, or 0 for `void`.
    pub element_bytes: usize,
}

fn contains_pointer(of: &Type, by_definition: &[bool]) -> bool {
    match of {
        Type::Array(of, _) => contains_pointer(of, by_definition),
        Type::Defined(index) => by_definition[*index],
        _ => matches!(of, Type::Pointer { .. }),
    }
}

impl Description {
    /// Calls `visit` with the name, the offset and the target type of each pointer that a value contains.
    fn each_pointer(&self, name: &str, offset: usize, of: &Type, visit: &mut impl FnMut(&str, usize, &Type)) {
        match of {
            Type::Pointer { to, .. } => visit(name, offset, to),
            Type::Array(element, len) => {
                for index in 0..*len {
                    self.each_pointer(
                        &format!("{name}[{index}]"),
                        offset + index * self.bytes(element),
                        element,
                        visit,
                    );
                }
            }
            Type::Defined(index) => {
                for field in self.definitions[*index].fields() {
                    self.each_pointer(&format!("{name}.{}", field.name), offset + field.offset, &field.of, visit);
                }
            }
            _ => {}
        }
    }

    /// Returns the pointers in the parameter `name`, if it is a struct.
    pub fn pointer_members(&self, name: &str, of: &Type) -> Vec<PointerMember> {
        let mut members = Vec::new();
        if let Type::Defined(_) = of {
            self.each_pointer(name, 0, of, &mut |name, offset, to| {
                let align = self.align(to).max(1);
                members.push(PointerMember { name: name.into(), offset, align, element_bytes: self.bytes(to) });
            });
        }
        members
    }

    /// Returns whether a pointer may be stored in a kernel's arguments, in the memory that they refer to, or in a
    /// variable that the kernel uses. An opaque type counts if it is aligned as a pointer is.
    ///
    /// `kinds` says what each parameter refers to. The members of a [`Parameter::Struct`] are not stored pointers.
    pub fn reaches_pointer<'a>(
        &self,
        parameters: &[(String, Type)],
        kinds: &[Parameter],
        ptx: &Ptx<'a>,
        entry: &Function<'a>,
    ) -> bool {
        // A definition contains only earlier definitions, so one pass is enough.
        let mut by_definition = Vec::<bool>::new();
        for definition in &self.definitions {
            by_definition.push(match &definition.body {
                Body::Struct(fields) => fields.iter().any(|field| contains_pointer(&field.of, &by_definition)),
                body => *body == Body::Opaque && definition.align >= 8,
            });
        }
        let in_argument = |((_, of), kind): (&(String, Type), &Parameter)| match of {
            _ if matches!(kind, Parameter::Struct(_)) => {
                let mut is_found = false;
                self.each_pointer("", 0, of, &mut |_, _, to| is_found |= contains_pointer(to, &by_definition));
                is_found
            }
            Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => {
                contains_pointer(of, &by_definition)
            }
            _ => contains_pointer(of, &by_definition),
        };
        let has_pointer = |role: &Role| matches!(role, Role::Variable(of) if contains_pointer(of, &by_definition));
        let variables =
            Vec::from_iter(self.items.iter().filter(|item| has_pointer(&item.role)).map(|it| &it.signature));
        let is_among_them = |name| variables.contains(&&Symbol::new(name).signature());
        parameters.iter().zip(kinds).any(in_argument)
            || (!variables.is_empty() && ptx.reachable_variables(entry).into_iter().any(is_among_them))
    }
}
