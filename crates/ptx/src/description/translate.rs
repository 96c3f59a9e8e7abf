//! Turns DWARF's entries into a description's types.

use std::collections::{BTreeSet, HashMap};

use gimli::constants::*;

use super::dwarf::{Dwarf, Entry};
use super::number::{Scalar, Shape, numbers};
use super::probes::Probed;
use super::records::NoFields;
use super::symbol::{arguments, scope_and_name};
use super::{Body, Definition, Description, Item, Place, REVISION, Role, Type};

pub struct Translator<'a> {
    pub(super) dwarf: &'a Dwarf,
    probed: &'a HashMap<usize, Probed>,
    /// The user's own.
    files: HashMap<u64, String>,
    /// Until it is finished, a pointer leads to a `Defined` with the offset of an entry, as the struct may be a later one.
    pub(super) made: Description,
    /// For each entry that has a definition, the place of that.
    places: HashMap<usize, usize>,
    pointed_to: Vec<(usize, String)>,
    /// The names of the user's structs that no probe has reached.
    unprobed: BTreeSet<String>,
}

/// The compiler numbers the types that have no name.
fn is_unnamed(name: &str) -> bool {
    name.is_empty() || name.starts_with("__C") || name.starts_with("_Z") || name.starts_with('{')
}

fn scalar(entry: &Entry) -> Type {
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
    pub fn new(dwarf: &'a Dwarf, probed: &'a HashMap<usize, Probed>, files: HashMap<u64, String>) -> Self {
        Self {
            dwarf,
            probed,
            files,
            made: Description { revision: REVISION, data_model: dwarf.data_model(), ..Description::default() },
            places: HashMap::new(),
            pointed_to: Vec::new(),
            unprobed: BTreeSet::new(),
        }
    }

    pub fn place(&self, entry: &Entry) -> Option<Place> {
        Some(Place { file: self.files.get(&entry.file)?.clone(), line: entry.line })
    }

    /// Of a kernel with so many parameters, or else of a variable.
    pub fn role(&mut self, entry: &Entry, parameters: Option<usize>) -> Role {
        let Some(count) = parameters else { return Role::Variable(self.of(entry.of, &entry.name, false)) };
        let all = self.dwarf.children(entry, DW_TAG_formal_parameter).map(|it| (it.name.clone(), self.parameter(it)));
        Some(Vec::from_iter(all)).filter(|all| all.len() == count).map_or(Role::Unknown(count), Role::Kernel)
    }

    fn parameter(&mut self, parameter: &Entry) -> Type {
        let dwarf = self.dwarf;
        let is_called = |names: [&str; 2]| {
            dwarf.chain(parameter.of).take_while(|(_, it)| it.is_alias()).any(|(_, it)| names.contains(&&*it.name))
        };
        let is_texture = is_called(["cudaTextureObject_t", "CUtexObject"]);
        if is_texture || is_called(["cudaSurfaceObject_t", "CUsurfObject"]) {
            return Type::Image { is_texture, writes: !is_texture, shape: None, texel: None, texel_bytes: None };
        }
        let ours = dwarf.plain(parameter.of).map(|(_, entry)| entry).filter(|entry| dwarf.is_in_cugl_header(entry));
        let probed = dwarf.plain(parameter.of).and_then(|(offset, _)| self.probed.get(&offset));
        match ours.and_then(|entry| Some((entry, arguments(&entry.name, ['<', '>'])?))) {
            Some((slice, (kind @ ("Slice" | "List"), _))) => {
                match dwarf.children(slice, DW_TAG_member).next().map(|data| self.of(data.of, &parameter.name, false)) {
                    Some(Type::Pointer { to, writes }) if kind == "List" => Type::List { of: to, writes },
                    Some(Type::Pointer { to, writes }) => Type::Slice { of: to, writes },
                    _ => Type::Unknown,
                }
            }
            Some((_, (kind @ ("Surface" | "Texture"), types))) if types.len() == 2 => Type::Image {
                is_texture: kind == "Texture",
                writes: kind == "Surface" && !types[0].split(' ').any(|word| word == "const"),
                shape: Some(Shape::named(types[1])),
                texel: numbers(types[0].trim_start_matches("const ").trim_end_matches(" const"), self.made.data_model)
                    .first()
                    .map(|&(number, _)| number),
                texel_bytes: probed.map(|it| it.texel_bytes).filter(|&bytes| bytes > 0),
            },
            _ => self.of(parameter.of, &parameter.name, false),
        }
    }

    /// `hint` names a struct that has no name.
    pub(super) fn of(&mut self, of: Option<usize>, hint: &str, is_pointed_to: bool) -> Type {
        let dwarf = self.dwarf;
        let Some((offset, entry)) = dwarf.plain(of) else { return Type::Unknown };
        let is_own = entry.is_defined() && self.files.contains_key(&entry.file) && !is_unnamed(&entry.name);
        self.unprobed.extend((is_own && !self.probed.contains_key(&offset)).then(|| entry.name.clone()));
        match entry.tag {
            DW_TAG_base_type if entry.bytes == 8 && dwarf.chain(of).any(|(_, it)| it.name == "size_t") => Type::Size,
            DW_TAG_base_type if entry.bytes > 0 => scalar(entry),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => {
                if dwarf.plain(entry.of).is_some_and(|(_, to)| to.tag == DW_TAG_subroutine_type) {
                    return Type::Number(Scalar::Unsigned(8));
                }
                let mut qualifiers =
                    dwarf.chain(entry.of).take_while(|(_, it)| it.is_alias() || it.tag == DW_TAG_array_type);
                let writes = qualifiers.all(|(_, it)| it.tag != DW_TAG_const_type);
                Type::Pointer { to: self.of(entry.of, hint, true).into(), writes }
            }
            DW_TAG_array_type => {
                let sides = Vec::from_iter(dwarf.children(entry, DW_TAG_subrange_type).map(|it| it.value.unwrap_or(0)));
                let element = self.of(entry.of, hint, is_pointed_to);
                if element == Type::Unknown {
                    return Type::Unknown;
                }
                sides.into_iter().rfold(element, |of, count| Type::Array(of.into(), count as usize))
            }
            _ if entry.bytes == 0 || !entry.is_defined() => Type::Unknown,
            _ => {
                // A library's type goes by the name that users write, such as `curandState`.
                let alias = dwarf.chain(of).find(|(_, it)| it.tag == DW_TAG_typedef).map(|(_, it)| it);
                let is_library = |it: &Entry| !self.files.contains_key(&it.file);
                let name = match alias {
                    Some(alias) if is_unnamed(&entry.name) => &alias.name,
                    Some(alias) if is_library(alias) && is_library(entry) && alias.name.starts_with("curand") => {
                        alias.name.trim_end_matches("_t")
                    }
                    _ if is_unnamed(&entry.name) => hint,
                    _ => &entry.name,
                };
                if is_pointed_to {
                    self.pointed_to.push((offset, name.into()));
                    return Type::Defined(offset);
                }
                Type::Defined(self.define(offset, name))
            }
        }
    }

    pub(super) fn define(&mut self, offset: usize, name: &str) -> usize {
        if let Some(&known) = self.places.get(&offset) {
            return known;
        }
        let (entry, probed) = (&self.dwarf.entries[&offset], self.probed.get(&offset));
        let place = self.place(entry);
        let vector = numbers(&entry.name, self.made.data_model).first().copied().filter(|_| place.is_none());
        let body = match vector {
            _ if entry.tag == DW_TAG_enumeration_type => Ok(self.enumerators(entry, probed.map(|it| it.is_signed))),
            Some((number, _)) if number.lanes == 1 => Ok(Body::Numbers(Type::Number(number.scalar))),
            _ => self.record(entry, name, place.is_some()),
        };
        let defect = match &body {
            Err(NoFields::NotUnderstood(what)) => {
                Some(format!("is a block of bytes in Rust, as its debug information has {what}. Try an older nvcc."))
            }
            _ => None,
        };
        let body = body.unwrap_or(Body::Opaque);
        let natural = match &body {
            Body::Struct(fields) => fields.iter().map(|field| self.made.align(&field.of)).max().unwrap_or(1),
            Body::Numbers(of) => self.made.align(of),
            Body::Enum(..) => entry.bytes,
            Body::Opaque => 8,
        };
        let likely = vector.map_or(natural, |(_, align)| align).min(1 << entry.bytes.trailing_zeros());
        self.made.definitions.push(Definition {
            // Each nvcc has its own way to write template arguments.
            name: probed.filter(|_| name.contains('<')).map_or(name, |it| scope_and_name(&it.name).1).into(),
            scope: probed.map_or("", |it| scope_and_name(&it.name).0).into(),
            place,
            bytes: entry.bytes,
            align: probed.map_or(likely, |it| it.align),
            is_align_known: probed.is_some() || vector.is_some(),
            body,
            defect,
            contradiction: probed.and_then(|it| it.contradiction.clone()),
        });
        *self.places.entry(offset).or_insert(self.made.definitions.len() - 1)
    }

    /// DWARF does not have the underlying type, so with no probe it is the one that C++ would most likely have chosen.
    fn enumerators(&self, entry: &Entry, is_signed: Option<bool>) -> Body {
        let all = Vec::from_iter(self.dwarf.children(entry, DW_TAG_enumerator).map(|it| (it, it.value.unwrap_or(0))));
        let half = 1 << (8 * entry.bytes.min(8) - 1);
        let is_signed = is_signed.unwrap_or_else(|| all.iter().all(|&(_, value)| value < half));
        let (scalar, least) = if is_signed {
            (Scalar::Signed(entry.bytes as u8), -half)
        } else {
            (Scalar::Unsigned(entry.bytes as u8), 0)
        };
        let value =
            |(it, value): (&Entry, i128)| (it.name.clone(), (least + (value - least).rem_euclid(2 * half)).to_string());
        Body::Enum(scalar, all.into_iter().map(value).collect())
    }

    /// It also gives the names of the user's structs that no probe has reached.
    pub fn finish(mut self, mut items: Vec<Item>) -> (Description, BTreeSet<String>) {
        while let Some((offset, name)) = self.pointed_to.pop() {
            self.define(offset, &name);
        }
        fn settle(of: &mut Type, is_pointed_to: bool, places: &HashMap<usize, usize>) {
            match of {
                Type::Array(of, _) => settle(of, is_pointed_to, places),
                Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => {
                    settle(of, true, places)
                }
                Type::Defined(index) if is_pointed_to => *index = places[index],
                _ => {}
            }
        }
        for definition in &mut self.made.definitions {
            if let Body::Struct(fields) = &mut definition.body {
                fields.iter_mut().for_each(|field| settle(&mut field.of, false, &self.places));
            }
        }
        for item in &mut items {
            match &mut item.role {
                Role::Kernel(parameters) => parameters.iter_mut().for_each(|(_, of)| settle(of, false, &self.places)),
                Role::Variable(of) => settle(of, false, &self.places),
                Role::Unknown(_) => {}
            }
        }
        (Description { items, ..self.made }, self.unprobed)
    }
}
