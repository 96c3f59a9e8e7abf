//! Compares the layout of a Rust type with that of a C++ type in a description.
//!
//! The comparison walks the C++ type. For each member it finds the part of the Rust type at the same offset, so the two
//! sides may group their fields differently.

use std::any::TypeId;

use crate::kernel::declare::{Bits, Parts, RustType};
use cugl_ptx::description::number::Scalar;
use cugl_ptx::description::{Body, Definition, Description, Field, Type};

/// The result of a comparison. The error says where the types differ, and is empty if they have nothing in common.
type Agreement = Result<(), String>;

/// Structs are followed this deep, through their fields and pointers.
const MAX_DEPTH: usize = 200;

/// Returns the indices of the `names` that equal `name`. If none does, case and underscores are ignored.
pub(super) fn find_name<'a>(name: &str, names: impl Iterator<Item = &'a str> + Clone) -> Vec<usize> {
    let name = name.trim_start_matches("r#");
    let bare = |name: &str| name.replace('_', "").to_lowercase();
    let indices = |is_same: &dyn Fn(&str) -> bool| {
        Vec::from_iter(names.clone().enumerate().filter(|(_, it)| is_same(it)).map(|(index, _)| index))
    };
    let exact = indices(&|it| it == name);
    if exact.is_empty() { indices(&|it| bare(it) == bare(name)) } else { exact }
}

/// Returns the smallest part of `ours` that contains `bytes` bytes at `offset`, and their offset within that part.
///
/// With `prefer_struct`, the search stops at the innermost struct of exactly that size.
fn narrow(ours: RustType, offset: usize, bytes: usize, prefer_struct: bool) -> (RustType, usize) {
    let part = match ours.parts {
        Parts::Array(element) => Some(element()).filter(|it| it.bytes > 0).map(|it| (it, offset % it.bytes)),
        Parts::Struct(fields) => {
            let within = |(_, start, field): (_, usize, RustType)| Some((field, offset.checked_sub(start)?));
            fields().into_iter().filter_map(within).find(|(field, offset)| offset + bytes <= field.bytes)
        }
        _ => None,
    };
    let Some((part, part_offset)) = part.filter(|(part, offset)| offset + bytes <= part.bytes) else {
        return (ours, offset);
    };
    let (inner, inner_offset) = narrow(part, part_offset, bytes, prefer_struct);
    let is_preferred = |it: RustType| prefer_struct && it.bytes == bytes && matches!(it.parts, Parts::Struct(_));
    if is_preferred(ours) && !is_preferred(inner) { (ours, offset) } else { (inner, inner_offset) }
}

pub(super) struct Comparison<'a> {
    description: &'a Description,
    /// The pairs of a C++ definition and a Rust type that have been visited. This ends the walk of a recursive type.
    seen: Vec<(usize, TypeId)>,
    /// The C++ struct, and its fields down to the one that is being compared.
    path: Vec<&'a str>,
}

impl<'a> Comparison<'a> {
    pub fn new(description: &'a Description) -> Self {
        Self { description, seen: Vec::new(), path: Vec::new() }
    }

    fn definition(&self, of: &Type) -> Option<&'a Definition> {
        if let &Type::Defined(index) = of { Some(&self.description.definitions[index]) } else { None }
    }

    /// Compares two complete types: those of a value, or of the target of a pointer.
    pub fn compare(&mut self, ours: RustType, theirs: &'a Type) -> Agreement {
        let bytes = self.description.bytes(theirs);
        let definition = self.definition(theirs);
        if let &Type::Defined(index) = theirs {
            if self.seen.contains(&(index, ours.id)) {
                return Ok(());
            }
            self.seen.push((index, ours.id));
        }
        let is_struct = matches!(ours.parts, Parts::Struct(_) | Parts::Unknown);
        match definition {
            _ if bytes == 0 => return Ok(()),
            _ if bytes != ours.bytes => return Err(format!("{} bytes against {bytes}", ours.bytes)),
            Some(Definition { align, place: Some(_), body: Body::Struct(_), .. })
                if is_struct && ours.align < *align =>
            {
                return Err(format!("aligned to {} bytes against {align}, so it needs `align({align})`", ours.align));
            }
            _ => {}
        }
        let name = definition.filter(|it| matches!(it.body, Body::Struct(_)) && self.path.is_empty());
        self.within(name.map(|it| &*it.name), |this| this.compare_at(ours, 0, theirs))
    }

    /// Runs `compare` with `name` appended to the path that errors show.
    fn within(&mut self, name: Option<&'a str>, compare: impl FnOnce(&mut Self) -> Agreement) -> Agreement {
        let depth = self.path.len();
        if depth > MAX_DEPTH {
            return Ok(());
        }
        self.path.extend(name);
        let outcome = compare(self);
        self.path.truncate(depth);
        outcome
    }

    /// Compares `theirs` with whatever `outer` has at `offset`.
    fn compare_at(&mut self, outer: RustType, offset: usize, theirs: &'a Type) -> Agreement {
        let bytes = self.description.bytes(theirs);
        let definition = self.definition(theirs);
        let is_struct = matches!(definition, Some(Definition { body: Body::Struct(_), .. }));
        let (ours, offset) = narrow(outer, offset, bytes, is_struct);
        let is_exact = ours.bytes == bytes;
        let is_integer = matches!(ours.parts, Parts::Number(Scalar::Signed(_) | Scalar::Unsigned(_)));
        let agree = match (theirs, definition.map(|it| &it.body), ours.parts) {
            _ if bytes == 0 => true,
            (Type::Bits(_), ..) | (_, Some(Body::Opaque), _) | (.., Parts::Block) => true,
            (_, Some(Body::Struct(fields)), parts) => match (definition.and_then(|it| it.place.as_ref()), parts) {
                // The Rust side has been narrowed to the innermost struct of this size, so unwrap the C++ side too.
                (_, Parts::Struct(_)) if self.is_wrapper(fields, bytes) => return self.fields(ours, offset, fields),
                (_, Parts::Struct(own)) if is_exact => return self.compare_structs(ours, &own(), fields),
                // A library's struct, which has no place in the user's source, is compared by size alone.
                (None, _) => true,
                (Some(_), Parts::Unknown) if fields.len() > 1 => false,
                (Some(_), _) => return self.fields(ours, offset, fields),
            },
            (Type::Array(of, count), ..) => {
                let step = self.description.bytes(of);
                let is_alike =
                    matches!(ours.parts, Parts::Array(element) if element().bytes == step) && offset % step == 0;
                return match ours.parts {
                    Parts::Unknown if is_exact && !self.is_user_struct(of) => Ok(()),
                    _ => (0..if is_alike { 1 } else { *count })
                        .try_for_each(|index| self.compare_at(ours, offset + index * step, of)),
                };
            }
            // A struct that names no fields may stand for a vector of its size, as a vertex does for a `float4`.
            (.., Parts::Unknown) => is_exact,
            (_, Some(Body::Numbers(of)), _) => return self.compare_at(ours, offset, of),
            _ if !is_exact => false,
            (_, Some(Body::Enum(_, values)), Parts::Enum(own)) => return self.enumerators(own, values),
            (Type::Pointer { to, .. }, _, Parts::Pointer(own)) => return self.compare(own(), to),
            (Type::Pointer { .. } | Type::Char, ..) | (_, Some(Body::Enum(..)), _) => is_integer,
            (Type::Size, _, Parts::Number(own)) => own == Scalar::Unsigned(8),
            (&Type::Number(scalar), _, Parts::Number(own)) => {
                own == scalar || (scalar, own) == (Scalar::Bool, Scalar::Unsigned(1))
            }
            _ => false,
        };
        if agree { Ok(()) } else { Err(self.mismatch(ours, offset, theirs)) }
    }

    /// Says how `theirs` differs from what `ours` has at `offset`.
    fn mismatch(&self, ours: RustType, offset: usize, theirs: &Type) -> String {
        let path = self.path.join(".");
        let theirs = self.description.name(theirs);
        match ours.parts {
            Parts::Unknown => {
                let name =
                    ours.name.rsplit("::").next().unwrap_or_default().trim_end_matches(|c| "]; 0123456789".contains(c));
                format!("`{}` does not name its fields, so add `cugl::fields!({name}, …)`", ours.name)
            }
            _ if self.path.is_empty() => String::new(),
            Parts::Struct(_) | Parts::Array(_) => {
                format!("`{path}` has `{theirs}` at byte {offset} of `{}`, which has no such field there", ours.name)
            }
            _ => format!("`{path}` has `{theirs}` where Rust has `{}`", ours.name),
        }
    }

    /// Returns whether a struct of `bytes` bytes holds nothing but another of the user's structs.
    fn is_wrapper(&self, fields: &[Field], bytes: usize) -> bool {
        matches!(fields, [only] if self.is_user_struct(&only.of) && self.description.bytes(&only.of) == bytes)
    }

    /// Returns whether the type is a struct from the user's source, or an array of one.
    fn is_user_struct(&self, of: &Type) -> bool {
        match of {
            Type::Array(of, _) => self.is_user_struct(of),
            _ => matches!(self.definition(of), Some(Definition { place: Some(_), body: Body::Struct(_), .. })),
        }
    }

    fn fields(&mut self, ours: RustType, offset: usize, theirs: &'a [Field]) -> Agreement {
        theirs
            .iter()
            .try_for_each(|it| self.within(Some(&it.name), |this| this.compare_at(ours, offset + it.offset, &it.of)))
    }

    /// Compares two structs of the same size whose fields are known on both sides.
    fn compare_structs(&mut self, ours: RustType, own: &[(&str, usize, RustType)], theirs: &'a [Field]) -> Agreement {
        let path = self.path.join(".");
        for &(name, offset, _) in own {
            let matches = find_name(name, theirs.iter().map(|it| &*it.name));
            if !matches.is_empty() && matches.iter().all(|&index| theirs[index].offset != offset) {
                let theirs = theirs[matches[0]].offset;
                return Err(format!(
                    "field `{name}` of `{path}` is at byte {offset} in Rust, and at byte {theirs} in C++"
                ));
            }
        }
        self.bit_fields(ours, theirs)?;
        self.fields(ours, 0, theirs)?;
        let is_used = |offset: usize, field: RustType| {
            theirs
                .iter()
                .any(|it| it.offset < offset + field.bytes && offset < it.offset + self.description.bytes(&it.of))
        };
        match own.iter().find(|&&(_, offset, field)| field.bytes > 0 && !is_used(offset, field)) {
            Some((name, ..)) => Err(format!("`{path}` has only padding where Rust has the field `{name}`")),
            None => Ok(()),
        }
    }

    fn bit_fields(&self, ours: RustType, theirs: &[Field]) -> Agreement {
        let theirs = Vec::from_iter(theirs.iter().flat_map(|field| &field.bit_fields));
        // A description of revision 0 lists no bit-fields.
        if self.description.revision == 0 {
            return Ok(());
        }
        for &(name, Bits { start, width }) in ours.bit_fields {
            let matches = find_name(name, theirs.iter().map(|it| &*it.name));
            let is_there = |index: usize| theirs[index].start == start && theirs[index].width == width;
            let agree =
                if matches.is_empty() { (0..theirs.len()).any(is_there) } else { matches.into_iter().any(is_there) };
            if !agree {
                let path = self.path.join(".");
                return Err(format!(
                    "bit-field `{name}` of `{path}` has {width} bits from bit {start} in Rust, and not in C++"
                ));
            }
        }
        Ok(())
    }

    /// Checks that enumerators with the same name have the same value.
    fn enumerators(&self, own: &[(&str, i128)], theirs: &[(String, String)]) -> Agreement {
        for &(name, value) in own {
            let matches = find_name(name, theirs.iter().map(|it| &*it.0));
            if let Some(&first) = matches.first()
                && matches.iter().all(|&index| theirs[index].1 != value.to_string())
            {
                return Err(format!("`{name}` is {value} in Rust, and {} in C++", theirs[first].1));
            }
        }
        Ok(())
    }
}
