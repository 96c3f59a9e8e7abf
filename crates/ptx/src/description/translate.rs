//! Translates DWARF entries into the types and definitions of a description.

use std::collections::{BTreeSet, HashMap};

use gimli::constants::*;

use super::dwarf::{Dwarf, Entry, EntryId};
use super::number::{Scalar, Shape, numbers};
use super::probes::ProbeResult;
use super::records::WhyOpaque;
use super::symbol::{arguments, scope_and_name};
use super::{Body, Definition, Description, Item, Location, REVISION, Role, Type};

/// Builds the description from the debug information of one pass.
pub(super) struct Translator<'a> {
    pub dwarf: &'a Dwarf,
    probe_results: &'a HashMap<EntryId, ProbeResult>,
    /// The name of each of the user's files, by its number in DWARF.
    user_files: HashMap<u64, String>,
    /// The description so far.
    ///
    /// A struct that is pointed to may not have an index yet. So until [`Self::finish`], a [`Type::Defined`] behind a
    /// pointer holds an [`EntryId`] instead.
    pub description: Description,
    /// The index of the definition of each entry that has one.
    indices: HashMap<EntryId, usize>,
    /// The types that were met behind pointers, with their names. [`Self::finish`] defines them.
    pointees: Vec<(EntryId, String)>,
    /// The names of the user's structs and enums that no probe has reached.
    unprobed: BTreeSet<String>,
}

/// Whether a type has no name in the source. The compiler makes up a name for some such types.
fn is_unnamed(name: &str) -> bool {
    name.is_empty() || name.starts_with("__C") || name.starts_with("_Z") || name.starts_with('{')
}

fn base_type(entry: &Entry) -> Type {
    let bytes = entry.bytes as u8;
    match entry.encoding {
        _ if entry.name == "char" => Type::Char,
        DW_ATE_boolean => Type::Number(Scalar::Bool),
        DW_ATE_float if bytes > 8 => Type::Unknown,
        DW_ATE_float => Type::Number(Scalar::Float(bytes)),
        DW_ATE_signed | DW_ATE_signed_char => Type::Number(Scalar::Signed(bytes)),
        _ => Type::Number(Scalar::Unsigned(bytes)),
    }
}

impl<'a> Translator<'a> {
    pub fn new(
        dwarf: &'a Dwarf,
        probe_results: &'a HashMap<EntryId, ProbeResult>,
        user_files: HashMap<u64, String>,
    ) -> Self {
        Self {
            dwarf,
            probe_results,
            user_files,
            description: Description { revision: REVISION, data_model: dwarf.data_model(), ..Description::default() },
            indices: HashMap::new(),
            pointees: Vec::new(),
            unprobed: BTreeSet::new(),
        }
    }

    /// Returns where an entry is declared, or `None` if that is not in one of the user's files.
    pub fn location(&self, entry: &Entry) -> Option<Location> {
        Some(Location { file: self.user_files.get(&entry.file)?.clone(), line: entry.line })
    }

    fn is_users(&self, entry: &Entry) -> bool {
        self.user_files.contains_key(&entry.file)
    }

    /// Translates a kernel whose PTX has `parameter_count` parameters, or a variable if that is `None`.
    pub fn role(&mut self, entry: &Entry, parameter_count: Option<usize>) -> Role {
        let Some(count) = parameter_count else { return Role::Variable(self.value_type(entry.ty, &entry.name)) };
        let mut parameters = Vec::new();
        for parameter in self.dwarf.children(entry, DW_TAG_formal_parameter) {
            parameters.push((parameter.name.clone(), self.parameter_type(parameter)));
        }
        if parameters.len() == count { Role::Kernel(parameters) } else { Role::Unknown(count) }
    }

    /// Translates the type of a kernel's parameter. Slices, lists and images are recognised only as parameters.
    fn parameter_type(&mut self, parameter: &Entry) -> Type {
        let dwarf = self.dwarf;
        // CUDA's texture and surface objects are integers, which only their typedefs distinguish.
        let has_typedef = |names: [&str; 2]| {
            let mut aliases = dwarf.type_chain(parameter.ty).take_while(|(_, entry)| entry.is_alias());
            aliases.any(|(_, alias)| names.contains(&&*alias.name))
        };
        let is_texture = has_typedef(["cudaTextureObject_t", "CUtexObject"]);
        if is_texture || has_typedef(["cudaSurfaceObject_t", "CUsurfObject"]) {
            return Type::Image { is_texture, writes: !is_texture, shape: None, texel: None, texel_bytes: None };
        }
        match self.cugl_class(parameter) {
            Some(ty) => ty,
            None => self.value_type(parameter.ty, &parameter.name),
        }
    }

    /// Translates a parameter's type if it is a `Slice`, `List`, `Surface` or `Texture` of `cugl.cuh`.
    fn cugl_class(&mut self, parameter: &Entry) -> Option<Type> {
        let dwarf = self.dwarf;
        let (id, class) = dwarf.strip_aliases(parameter.ty)?;
        if !dwarf.is_in_cugl_header(class) {
            return None;
        }
        let (template, template_arguments) = arguments(&class.name, ['<', '>'])?;
        match (template, &template_arguments[..]) {
            ("Slice" | "List", _) => {
                // The first member points to the elements.
                let data = dwarf.children(class, DW_TAG_member).next();
                Some(match data.map(|data| self.value_type(data.ty, &parameter.name)) {
                    Some(Type::Pointer { to, writes }) if template == "List" => Type::List { of: to, writes },
                    Some(Type::Pointer { to, writes }) => Type::Slice { of: to, writes },
                    _ => Type::Unknown,
                })
            }
            ("Surface" | "Texture", [texel, shape]) => {
                let is_const = texel.split(' ').any(|word| word == "const");
                let texel = texel.trim_start_matches("const ").trim_end_matches(" const");
                Some(Type::Image {
                    is_texture: template == "Texture",
                    writes: template == "Surface" && !is_const,
                    shape: Some(Shape::named(shape)),
                    texel: numbers(texel, self.description.data_model).first().map(|&(number, _)| number),
                    texel_bytes: self.probe_results.get(&id).map(|probe| probe.texel_bytes).filter(|&bytes| bytes > 0),
                })
            }
            _ => None,
        }
    }

    /// Translates a type that is held by value. An unnamed struct or enum is called `fallback_name`.
    pub fn value_type(&mut self, ty: Option<EntryId>, fallback_name: &str) -> Type {
        self.translate(ty, fallback_name, false)
    }

    fn translate(&mut self, ty: Option<EntryId>, fallback_name: &str, is_pointee: bool) -> Type {
        let dwarf = self.dwarf;
        let Some((id, entry)) = dwarf.strip_aliases(ty) else { return Type::Unknown };
        let needs_probe = entry.is_record_or_enum() && self.is_users(entry) && !is_unnamed(&entry.name);
        if needs_probe && !self.probe_results.contains_key(&id) {
            self.unprobed.insert(entry.name.clone());
        }
        let is_size_t = || dwarf.type_chain(ty).any(|(_, alias)| alias.name == "size_t");
        match entry.tag {
            DW_TAG_base_type if entry.bytes == 8 && is_size_t() => Type::Size,
            DW_TAG_base_type if entry.bytes > 0 => base_type(entry),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {
                self.pointer(entry, fallback_name)
            }
            DW_TAG_array_type => {
                let element = self.translate(entry.ty, fallback_name, is_pointee);
                if element == Type::Unknown {
                    return Type::Unknown;
                }
                // The outermost extent comes first.
                let extents: Vec<_> = dwarf.children(entry, DW_TAG_subrange_type).collect();
                let array_of = |inner: Type, len: &Entry| Type::Array(inner.into(), len.value.unwrap_or(0) as usize);
                extents.into_iter().rfold(element, array_of)
            }
            _ if entry.bytes == 0 || !entry.is_record_or_enum() => Type::Unknown,
            _ => {
                let name = self.source_name(ty, entry).unwrap_or(fallback_name);
                if is_pointee {
                    self.pointees.push((id, name.into()));
                    return Type::Defined(id);
                }
                Type::Defined(self.define(id, name))
            }
        }
    }

    fn pointer(&mut self, pointer: &Entry, fallback_name: &str) -> Type {
        let dwarf = self.dwarf;
        // Rust can do nothing with a pointer to a device function but copy it.
        if dwarf.strip_aliases(pointer.ty).is_some_and(|(_, pointee)| pointee.tag == DW_TAG_subroutine_type) {
            return Type::Number(Scalar::Unsigned(8));
        }
        // The `const` of an array is on its elements.
        let mut qualifiers =
            dwarf.type_chain(pointer.ty).take_while(|(_, entry)| entry.is_alias() || entry.tag == DW_TAG_array_type);
        let writes = qualifiers.all(|(_, entry)| entry.tag != DW_TAG_const_type);
        Type::Pointer { to: self.translate(pointer.ty, fallback_name, true).into(), writes }
    }

    /// Returns the name that source code uses for the record or enum `entry`, which is `ty` without its aliases.
    fn source_name(&self, ty: Option<EntryId>, entry: &'a Entry) -> Option<&'a str> {
        let typedef = self.dwarf.type_chain(ty).map(|(_, alias)| alias).find(|alias| alias.tag == DW_TAG_typedef);
        match typedef {
            Some(typedef) if is_unnamed(&entry.name) => Some(&typedef.name),
            // Users know cuRAND's types by their typedefs: `curandState`, not `curandStateXORWOW`.
            Some(typedef) if !self.is_users(typedef) && !self.is_users(entry) && typedef.name.starts_with("curand") => {
                Some(typedef.name.trim_end_matches("_t"))
            }
            _ if is_unnamed(&entry.name) => None,
            _ => Some(&entry.name),
        }
    }

    /// Adds a definition for a record or an enum unless it has one, and returns the definition's index.
    pub fn define(&mut self, id: EntryId, name: &str) -> usize {
        if let Some(&index) = self.indices.get(&id) {
            return index;
        }
        let entry = &self.dwarf.entries[&id];
        let probe = self.probe_results.get(&id);
        let is_users = self.is_users(entry);
        // CUDA's own vectors and numbers, such as `float4` and `__half`, are recognised by name.
        let builtin = if is_users { None } else { numbers(&entry.name, self.description.data_model).first().copied() };
        let body = match builtin {
            _ if entry.tag == DW_TAG_enumeration_type => Ok(self.enum_body(entry, probe.map(|probe| probe.is_signed))),
            Some((number, _)) if number.lanes == 1 => Ok(Body::Numbers(Type::Number(number.scalar))),
            _ => self.record_body(entry, name, is_users),
        };
        let defect = match &body {
            Err(WhyOpaque::NotUnderstood(what)) => {
                Some(format!("is a block of bytes in Rust, as its debug information has {what}. Try an older nvcc."))
            }
            _ => None,
        };
        let body = body.unwrap_or(Body::Opaque);
        let align = match probe {
            Some(probe) => probe.align,
            None => {
                let likely = builtin.map_or_else(|| self.natural_align(&body, entry), |(_, align)| align);
                // An alignment divides the size.
                likely.min(1 << entry.bytes.trailing_zeros())
            }
        };
        let (scope, probed_name) = probe.map_or(("", name), |probe| scope_and_name(&probe.name));
        // Each nvcc spells template arguments its own way in DWARF, whereas the probe's name comes from the demangler.
        let name = if name.contains('<') { probed_name } else { name };
        self.description.definitions.push(Definition {
            name: name.into(),
            scope: scope.into(),
            place: self.location(entry),
            bytes: entry.bytes,
            align,
            is_align_known: probe.is_some() || builtin.is_some(),
            body,
            defect,
            contradiction: probe.and_then(|probe| probe.contradiction.clone()),
        });
        *self.indices.entry(id).or_insert(self.description.definitions.len() - 1)
    }

    /// Returns the alignment that a type has if it has no `alignas`. For an opaque type, that is a guess.
    fn natural_align(&self, body: &Body, entry: &Entry) -> usize {
        match body {
            Body::Struct(fields) => fields.iter().map(|field| self.description.align(&field.of)).max().unwrap_or(1),
            Body::Numbers(ty) => self.description.align(ty),
            Body::Enum(..) => entry.bytes,
            Body::Opaque => 8,
        }
    }

    /// Translates an enum. DWARF lacks its underlying type, so `is_signed` comes from a probe if there is one.
    fn enum_body(&self, entry: &Entry, is_signed: Option<bool>) -> Body {
        let enumerators = || self.dwarf.children(entry, DW_TAG_enumerator);
        let value_of = |enumerator: &Entry| enumerator.value.unwrap_or(0);
        let half_range = 1i128 << (8 * entry.bytes.min(8) - 1);
        // With no probe, guess as C++ would choose: a signed type if every value fits in it.
        let is_signed = is_signed.unwrap_or_else(|| enumerators().all(|enumerator| value_of(enumerator) < half_range));
        let scalar = if is_signed { Scalar::Signed(entry.bytes as u8) } else { Scalar::Unsigned(entry.bytes as u8) };
        let min = if is_signed { -half_range } else { 0 };

        let mut values = Vec::new();
        for enumerator in enumerators() {
            // DWARF may store a value with the other signedness, so it is wrapped into the type's range.
            let value = min + (value_of(enumerator) - min).rem_euclid(2 * half_range);
            values.push((enumerator.name.clone(), value.to_string()));
        }
        Body::Enum(scalar, values)
    }

    /// Completes the description. Also returns the names of the user's structs and enums that no probe has reached.
    pub fn finish(mut self, mut items: Vec<Item>) -> (Description, BTreeSet<String>) {
        while let Some((id, name)) = self.pointees.pop() {
            self.define(id, &name);
        }
        let resolve = |ty: &mut Type| resolve_pointees(ty, false, &self.indices);
        for definition in &mut self.description.definitions {
            if let Body::Struct(fields) = &mut definition.body {
                fields.iter_mut().for_each(|field| resolve(&mut field.of));
            }
        }
        for item in &mut items {
            match &mut item.role {
                Role::Kernel(parameters) => parameters.iter_mut().for_each(|(_, ty)| resolve(ty)),
                Role::Variable(ty) => resolve(ty),
                Role::Unknown(_) => {}
            }
        }
        (Description { items, ..self.description }, self.unprobed)
    }
}

/// Replaces the [`EntryId`] in each [`Type::Defined`] behind a pointer with the index of its definition.
fn resolve_pointees(ty: &mut Type, is_pointee: bool, indices: &HashMap<EntryId, usize>) {
    match ty {
        Type::Array(element, _) => resolve_pointees(element, is_pointee, indices),
        Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => {
            resolve_pointees(of, true, indices)
        }
        Type::Defined(index) if is_pointee => *index = indices[index],
        _ => {}
    }
}
