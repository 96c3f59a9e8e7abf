//! Translates the members of a record (a struct, class or union) in DWARF into the fields of a description.

use gimli::constants::*;

use super::dwarf::Entry;
use super::translate::Translator;
use super::{BitField, Body, Field, Type};

/// The tags of a record's children that take no space in it. Any other that is not a member makes the record opaque.
const TAKE_NO_SPACE: [DwTag; 13] = [
    DW_TAG_structure_type,
    DW_TAG_class_type,
    DW_TAG_union_type,
    DW_TAG_enumeration_type,
    DW_TAG_typedef,
    DW_TAG_subprogram,
    DW_TAG_variable,
    DW_TAG_friend,
    DW_TAG_imported_declaration,
    DW_TAG_template_type_parameter,
    DW_TAG_template_value_parameter,
    DW_TAG_GNU_template_parameter_pack,
    DW_TAG_GNU_template_template_param,
];

/// Why a record is described as [`Body::Opaque`].
///
/// Leaving out only the member in question is not an option, because its bytes would then be taken for padding.
pub(super) enum WhyOpaque {
    /// The record's members overlap, or it has virtual functions or bases.
    NotPlain,
    /// The debug information has something that this module does not support. The text says what.
    NotUnderstood(String),
}

fn field(name: &str, offset: usize, of: Type) -> Field {
    Field { name: name.into(), offset, of, place: None, bit_fields: Vec::new() }
}

fn is_bits(field: &Field) -> bool {
    matches!(field.of, Type::Bits(_))
}

impl Translator<'_> {
    /// Translates a record. A library's struct that holds only numbers of one type becomes [`Body::Numbers`].
    pub(super) fn record_body(&mut self, entry: &Entry, name: &str, is_users: bool) -> Result<Body, WhyOpaque> {
        let mut fields = self.fields(entry, 0, name)?;
        self.drop_overlapped_empty_fields(&mut fields);
        fields.sort_by_key(|field| field.offset);
        // Adjacent bit-fields share one field.
        fields.dedup_by(|later, earlier| {
            let is_same_run = is_bits(later) && is_bits(earlier);
            if is_same_run {
                earlier.bit_fields.append(&mut later.bit_fields);
            }
            is_same_run
        });
        let mut end = 0;
        for index in 0..fields.len() {
            let next = fields.get(index + 1).map_or(entry.bytes, |next| next.offset);
            let field = &mut fields[index];
            // A run of bit-fields takes all the bytes between the fields on either side.
            if is_bits(field) {
                let is_outside = |bits: &BitField| bits.start < 8 * end || bits.start + bits.width > 8 * next;
                if field.bit_fields.iter().any(is_outside) {
                    return Err(WhyOpaque::NotUnderstood("a bit-field that overlaps another field".into()));
                }
                field.offset = end;
                field.of = Type::Bits(next.saturating_sub(end));
            }
            if field.offset < end {
                return Err(WhyOpaque::NotPlain);
            }
            end = field.offset + self.description.bytes(&field.of);
        }
        if end > entry.bytes {
            return Err(WhyOpaque::NotPlain);
        }

        let is_uniform = |ty: &Type| {
            self.is_numbers(ty)
                && fields.iter().all(|field| field.of == *ty)
                && self.description.bytes(ty) * fields.len() == entry.bytes
        };
        Ok(match &fields[..] {
            [only] if !is_users && is_uniform(&only.of) => Body::Numbers(only.of.clone()),
            [first, ..] if !is_users && is_uniform(&first.of) => {
                Body::Numbers(Type::Array(first.of.clone().into(), fields.len()))
            }
            _ => Body::Struct(fields),
        })
    }

    /// Removes each empty member that lies within another field, as `[[no_unique_address]]` allows.
    fn drop_overlapped_empty_fields(&self, fields: &mut Vec<Field>) {
        let is_empty = |field: &Field| match field.of {
            Type::Defined(index) => self.description.definitions[index].body == Body::Struct(Vec::new()),
            _ => false,
        };
        let range = |field: &Field| field.offset..field.offset + self.description.bytes(&field.of).max(1);
        let occupied: Vec<_> = fields.iter().filter(|field| !is_empty(field)).map(range).collect();
        fields.retain(|field| !is_empty(field) || !occupied.iter().any(|range| range.contains(&field.offset)));
    }

    /// Whether a type is a number, a library's vector or matrix, or an array of those.
    fn is_numbers(&self, ty: &Type) -> bool {
        match ty {
            Type::Array(element, _) => self.is_numbers(element),
            Type::Defined(index) => matches!(self.description.definitions[*index].body, Body::Numbers(_)),
            _ => matches!(ty, Type::Number(_) | Type::Char | Type::Size),
        }
    }

    /// Returns the fields of a record, and of its bases. The record starts at byte `start` of the struct `owner`.
    ///
    /// A union whose members all have the same type, as glm's unions do, becomes its first member.
    fn fields(&mut self, record: &Entry, start: usize, owner: &str) -> Result<Vec<Field>, WhyOpaque> {
        let dwarf = self.dwarf;
        for child in record.children.iter().map(|child| &dwarf.entries[child]) {
            if !matches!(child.tag, DW_TAG_member | DW_TAG_inheritance) && !TAKE_NO_SPACE.contains(&child.tag) {
                return Err(WhyOpaque::NotUnderstood(format!("an entry of the kind {}", child.tag)));
            }
        }
        let is_union = record.tag == DW_TAG_union_type;
        let mut fields = Vec::new();
        for member in dwarf.members(record) {
            // nvcc describes a virtual table's pointer, and some virtual bases, as members with these names.
            if member.is_virtual || member.name.starts_with("__vptr") || member.name.starts_with("__v_") {
                return Err(WhyOpaque::NotPlain);
            }
            // DWARF may leave out the offset of a union's member.
            let first_bit = match member.first_bit() {
                Some(bit) if !member.is_unreadable => bit,
                None if is_union && !member.is_unreadable => 0,
                _ => return Err(WhyOpaque::NotUnderstood("a member whose name, type or offset cannot be read".into())),
            };
            fields.extend(self.member_fields(member, 8 * start + first_bit, owner)?);
        }
        if is_union {
            if fields.iter().any(|field| field.offset != start || field.of != fields[0].of || is_bits(field)) {
                return Err(WhyOpaque::NotPlain);
            }
            fields.truncate(1);
        }
        Ok(fields)
    }

    /// Returns the fields that one member or base adds. `first_bit` counts from the start of the struct `owner`.
    fn member_fields(&mut self, member: &Entry, first_bit: usize, owner: &str) -> Result<Vec<Field>, WhyOpaque> {
        let dwarf = self.dwarf;
        let name = &member.name;
        let offset = first_bit / 8;
        let place = self.location(member);
        // The compiler adds members with these names as padding.
        if name.starts_with("__nv_no_debug") || name.starts_with("__dummy") {
            return Ok(Vec::new());
        }
        if let Some(width) = member.bit_size {
            let mut run = field("bits", offset, Type::Bits(0));
            if !name.is_empty() && width <= 64 {
                let of = self.value_type(member.ty, &format!("{owner}_{name}"));
                run.bit_fields.push(BitField { name: name.clone(), start: first_bit, width, of, place });
            }
            return Ok(vec![run]);
        }
        if !member.is_flattened() {
            return match self.value_type(member.ty, &format!("{owner}_{name}")) {
                Type::Unknown => Err(WhyOpaque::NotUnderstood(format!("no known type for the field `{name}`"))),
                of => Ok(vec![Field { place, ..field(name, offset, of) }]),
            };
        }
        match dwarf.strip_aliases(member.ty) {
            Some((id, part)) if part.is_record() && part.bytes > 0 => match self.fields(part, offset, owner) {
                // An anonymous union of different types becomes one opaque field, named after its first member.
                Err(WhyOpaque::NotPlain) if part.tag == DW_TAG_union_type => {
                    let mut names = dwarf.members(part).map(|member| &*member.name);
                    let name = names.find(|name| !name.is_empty()).unwrap_or("union");
                    let of = Type::Defined(self.define(id, &format!("{owner}_{name}")));
                    Ok(vec![Field { place, ..field(name, offset, of) }])
                }
                fields => fields,
            },
            // An unnamed bit-field that is as wide as its type is padding.
            Some((_, ty)) if !member.is_base() && matches!(ty.tag, DW_TAG_base_type | DW_TAG_enumeration_type) => {
                Ok(Vec::new())
            }
            _ => Err(WhyOpaque::NotUnderstood("a base or an anonymous member that is not described".into())),
        }
    }
}
