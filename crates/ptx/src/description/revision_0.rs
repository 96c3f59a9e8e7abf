//! Finds the two faults that a description from cugl-build 0.2.0 may have. Such PTX is checked in, so it is still read.
//!
//! That release merged types that are nested in instances of one template, such as `Tree<float>::Node` and
//! `Tree<int>::Node`, if their own fields looked alike. And it lost the fields of bases with an nvcc that writes
//! `DW_TAG_inheritance`, such as 13.5.

use std::collections::BTreeSet;

use super::symbol::{Symbol, arguments, scope_and_name};
use super::{Body, Definition, Description, Field, Item, Type};

const REMEDY: &str = "Write the PTX again with nvcc and CUGL_WRITE_PTX=1";

/// A name up to its first template argument.
fn template_of(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

/// The type that a parameter in a demangled signature is, holds or points to.
fn element_of(parameter: &str) -> &str {
    let bare = parameter.trim_end_matches(['*', '&', ' ']);
    if let Some(rest) = [" const", " volatile", " restrict"].iter().find_map(|word| bare.strip_suffix(word)) {
        return element_of(rest);
    }
    match arguments(bare, ['<', '>']) {
        Some(("cugl::Slice" | "cugl::List", types)) if types.len() == 1 => element_of(types[0]),
        _ => bare,
    }
}

impl Description {
    /// Gives the bytes before a struct's first field a field of their own, so that they do not pass for padding.
    pub(super) fn mark_lost_bases(&mut self) {
        if self.revision > 0 {
            return;
        }
        for definition in self.definitions.iter_mut().filter(|it| it.place.is_some()) {
            let Body::Struct(fields) = &mut definition.body else { continue };
            let lost = fields.first().map_or(definition.bytes, |first| first.offset);
            let is_empty_struct = fields.is_empty() && definition.bytes == 1;
            if lost > 0 && !is_empty_struct {
                let of = Type::Bits(lost);
                fields.insert(0, Field { name: "base".into(), offset: 0, of, place: None, bit_fields: Vec::new() });
                definition.defect = Some(format!(
                    "has its first {lost} bytes in a field `base`, as cugl-build 0.2.0 did not describe them. {REMEDY}."
                ));
            }
        }
    }

    /// Why the item must not be used, if it leads to a definition that stands for several C++ types that may differ.
    pub(super) fn merged_type_in(&self, item: &Item) -> Option<String> {
        if self.revision > 0 {
            return None;
        }
        let merged = self.merged_definitions();
        let index = self.reached_by(item).into_iter().find(|index| merged.contains(index))?;
        let name = &self.definitions[index].name;
        Some(format!("cugl-build 0.2.0 described several C++ types called `{name}` as one. {REMEDY}"))
    }

    fn merged_definitions(&self) -> BTreeSet<usize> {
        let mut merged = BTreeSet::new();
        // A kernel's mangled name has the true types of its parameters.
        for item in &self.items {
            let symbol = Symbol::of_signature(&item.signature);
            for (parameter, of) in symbol.parameters.iter().flatten().zip(item.types()) {
                let Some(index) = of.definition() else { continue };
                let described = self.definitions[index].qualified_name();
                let actual = element_of(parameter);
                let is_namesake = scope_and_name(actual).1 == self.definitions[index].name;
                // A template kernel's signature may have an alias in place of the type itself.
                let is_comparable = !symbol.name.contains('<') || template_of(actual) == template_of(&described);
                if is_namesake && is_comparable && actual != described && self.definitions[index].is_align_known {
                    merged.insert(index);
                }
            }
        }
        // One instance of a template seems to hold a type that is nested in another.
        for owner in &self.definitions {
            let name = owner.qualified_name();
            for index in owner.fields().iter().filter_map(|field| field.of.definition()) {
                let scope = &self.definitions[index].scope;
                let is_same_instance = name.starts_with(scope)
                    || scope.starts_with(&name)
                    || scope.starts_with(&format!("{}::", owner.scope));
                if scope.contains('<') && template_of(scope) == template_of(&name) && !is_same_instance {
                    merged.insert(index);
                }
            }
        }
        merged.retain(|&index| self.has_nested_struct(&self.definitions[index]));
        merged
    }

    /// Types were merged only if their fields' types had the same names. Those can differ only if they are nested too.
    fn has_nested_struct(&self, owner: &Definition) -> bool {
        let mut held = owner.fields().iter().filter_map(|field| Some(&self.definitions[field.of.definition()?]));
        held.any(|it| {
            let is_nested =
                !it.is_align_known || !it.scope.is_empty() && template_of(&it.scope) == template_of(&owner.scope);
            is_nested && it.place.is_some() && !it.fields().is_empty() && !std::ptr::eq(it, owner)
        })
    }
}
