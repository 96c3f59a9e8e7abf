//! Detects the two faults that a description of revision 0 may have.
//!
//! cugl-build 0.2.0 wrote that revision, and users have such PTX checked in.
//!
//! - Types that are nested in different instances of a template, such as `Tree<float>::Node` and `Tree<int>::Node`,
//!   were merged into one definition if their own fields looked alike.
//! - The fields of bases are missing if nvcc described them with `DW_TAG_inheritance`, as 13.5 does.

use std::collections::BTreeSet;

use super::symbol::{Symbol, arguments, scope_and_name, template_name};
use super::{Body, Definition, Description, Field, Item, Type};

const REMEDY: &str = "Write the PTX again with nvcc and CUGL_WRITE_PTX=1";

/// Returns a demangled parameter type without its qualifiers, pointers, slices and lists.
fn core_type(parameter: &str) -> &str {
    let bare = parameter.trim_end_matches(['*', '&', ' ']);
    if let Some(rest) = [" const", " volatile", " restrict"].iter().find_map(|word| bare.strip_suffix(word)) {
        return core_type(rest);
    }
    match arguments(bare, ['<', '>']) {
        Some(("cugl::Slice" | "cugl::List", types)) if types.len() == 1 => core_type(types[0]),
        _ => bare,
    }
}

impl Description {
    /// Adds a field `base` for any bytes before a struct's first field, so that they are not taken for padding.
    pub(super) fn mark_lost_bases(&mut self) {
        if self.revision > 0 {
            return;
        }
        for definition in self.definitions.iter_mut().filter(|definition| definition.place.is_some()) {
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

    /// Returns the reason why an item must not be used, if it uses a definition that merges C++ types that may differ.
    pub(super) fn merged_type_refusal(&self, item: &Item) -> Option<String> {
        if self.revision > 0 {
            return None;
        }
        let merged = self.merged_definitions();
        let index = self.reached_by(item).into_iter().find(|index| merged.contains(index))?;
        let name = &self.definitions[index].name;
        Some(format!("cugl-build 0.2.0 described several C++ types called `{name}` as one. {REMEDY}"))
    }

    /// Returns the indices of the definitions that show signs of merging several different types.
    fn merged_definitions(&self) -> BTreeSet<usize> {
        let mut merged = BTreeSet::new();
        // The first sign: a parameter's type in a kernel's mangled name, which is reliable, is not the described type.
        for item in &self.items {
            let symbol = Symbol::from_signature(&item.signature);
            for (parameter, ty) in symbol.parameters.iter().flatten().zip(item.types()) {
                let Some(index) = ty.definition() else { continue };
                let described = self.definitions[index].qualified_name();
                let actual = core_type(parameter);
                let has_same_name = scope_and_name(actual).1 == self.definitions[index].name;
                // A template kernel's signature may have an alias in place of the type itself.
                let is_comparable = !symbol.name.contains('<') || template_name(actual) == template_name(&described);
                if has_same_name && is_comparable && actual != described && self.definitions[index].is_align_known {
                    merged.insert(index);
                }
            }
        }
        // The second sign: one instance of a template seems to use a type that is nested in another instance.
        for owner in &self.definitions {
            let name = owner.qualified_name();
            for index in owner.fields().iter().filter_map(|field| field.of.definition()) {
                let scope = &self.definitions[index].scope;
                let is_same_instance = name.starts_with(scope)
                    || scope.starts_with(&name)
                    || scope.starts_with(&format!("{}::", owner.scope));
                if scope.contains('<') && template_name(scope) == template_name(&name) && !is_same_instance {
                    merged.insert(index);
                }
            }
        }
        merged.retain(|&index| self.has_nested_struct(&self.definitions[index]));
        merged
    }

    /// Whether a field of `owner` uses a struct that is, or may be, nested in the same template.
    ///
    /// Types were merged only if their fields' types had the same names, so they can differ only through such a struct.
    fn has_nested_struct(&self, owner: &Definition) -> bool {
        owner.fields().iter().filter_map(|field| field.of.definition()).any(|index| {
            let used = &self.definitions[index];
            // The alignment and the scope both come from a probe, so with no alignment the scope is unknown too.
            let may_be_nested = !used.is_align_known
                || !used.scope.is_empty() && template_name(&used.scope) == template_name(&owner.scope);
            may_be_nested && used.place.is_some() && !used.fields().is_empty() && !std::ptr::eq(used, owner)
        })
    }
}
