//! Turns the members of a struct, class or union in DWARF into a description's fields.

use gimli::constants::*;

use super::dwarf::Entry;
use super::translate::Translator;
use super::{BitField, Body, Field, Type};

/// The entries within a record that take no space in it.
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

/// Why a record is described as a block of bytes. Leaving a member out instead would pass it off as padding.
pub enum NoFields {
    /// Its members overlap, or it has virtual parts.
    NotPlain,
    /// The text names what was found in the debug information.
    NotUnderstood(String),
}

fn field(name: &str, offset: usize, of: Type) -> Field {
    Field { name: name.into(), offset, of, place: None, bit_fields: Vec::new() }
}

fn is_bits(field: &Field) -> bool {
    matches!(field.of, Type::Bits(_))
}

impl Translator<'_> {
    /// `is_own` says whether it is the user's. A library's struct of like numbers is described as an array.
    pub(super) fn record(&mut self, entry: &Entry, name: &str, is_own: bool) -> Result<Body, NoFields> {
        let mut fields = self.fields(entry, 0, name)?;
        self.drop_overlapped_empty_fields(&mut fields);
        fields.sort_by_key(|field| field.offset);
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
            // A run of bit-fields takes all that is free between the fields on either side.
            if is_bits(field) {
                let is_outside = |it: &BitField| it.start < 8 * end || it.start + it.width > 8 * next;
                if field.bit_fields.iter().any(is_outside) {
                    return Err(NoFields::NotUnderstood("a bit-field that overlaps another field".into()));
                }
                field.offset = end;
                field.of = Type::Bits(next.saturating_sub(end));
            }
            if field.offset < end {
                return Err(NoFields::NotPlain);
            }
            end = field.offset + self.made.bytes(&field.of);
        }
        if end > entry.bytes {
            return Err(NoFields::NotPlain);
        }

        let is_uniform = |of: &Type| {
            self.is_numbers(of)
                && fields.iter().all(|it| it.of == *of)
                && self.made.bytes(of) * fields.len() == entry.bytes
        };
        Ok(match &fields[..] {
            [only] if !is_own && is_uniform(&only.of) => Body::Numbers(only.of.clone()),
            [first, ..] if !is_own && is_uniform(&first.of) => {
                Body::Numbers(Type::Array(first.of.clone().into(), fields.len()))
            }
            _ => Body::Struct(fields),
        })
    }

    /// An empty member with `[[no_unique_address]]` may lie within another field, and holds nothing.
    fn drop_overlapped_empty_fields(&self, fields: &mut Vec<Field>) {
        let is_empty = |field: &Field| match field.of {
            Type::Defined(index) => self.made.definitions[index].body == Body::Struct(Vec::new()),
            _ => false,
        };
        let bytes = |field: &Field| field.offset..field.offset + self.made.bytes(&field.of).max(1);
        let taken = Vec::from_iter(fields.iter().filter(|field| !is_empty(field)).map(bytes));
        fields.retain(|field| !is_empty(field) || !taken.iter().any(|bytes| bytes.contains(&field.offset)));
    }

    fn is_numbers(&self, of: &Type) -> bool {
        match of {
            Type::Array(of, _) => self.is_numbers(of),
            Type::Defined(index) => matches!(self.made.definitions[*index].body, Body::Numbers(_)),
            _ => matches!(of, Type::Number(_) | Type::Char | Type::Size),
        }
    }

    /// The fields of a record that starts at byte `start` of the struct `owner`, with those of its bases.
    ///
    /// A union has one field if all its members are of one type, as glm's are.
    fn fields(&mut self, record: &Entry, start: usize, owner: &str) -> Result<Vec<Field>, NoFields> {
        let dwarf = self.dwarf;
        for child in record.children.iter().map(|child| &dwarf.entries[child]) {
            if !matches!(child.tag, DW_TAG_member | DW_TAG_inheritance) && !TAKE_NO_SPACE.contains(&child.tag) {
                return Err(NoFields::NotUnderstood(format!("an entry of the kind {}", child.tag)));
            }
        }
        let is_union = record.tag == DW_TAG_union_type;
        let mut fields = Vec::new();
        for member in dwarf.members(record) {
            if member.is_virtual || member.name.starts_with("__vptr") || member.name.starts_with("__v_") {
                return Err(NoFields::NotPlain);
            }
            // DWARF may leave out the offset of a union's member.
            let first_bit = member.first_bit().or(is_union.then_some(0));
            let Some(first_bit) = first_bit.filter(|_| !member.is_unreadable) else {
                return Err(NoFields::NotUnderstood("a member whose name, type or offset cannot be read".into()));
            };
            fields.extend(self.member(member, 8 * start + first_bit, owner)?);
        }
        if is_union {
            if fields.iter().any(|it| it.offset != start || it.of != fields[0].of || is_bits(it)) {
                return Err(NoFields::NotPlain);
            }
            fields.truncate(1);
        }
        Ok(fields)
    }

    /// The fields that one member or base adds. `first_bit` counts from the start of the struct `owner`.
    fn member(&mut self, member: &Entry, first_bit: usize, owner: &str) -> Result<Vec<Field>, NoFields> {
        let dwarf = self.dwarf;
        let name = &member.name;
        let offset = first_bit / 8;
        let place = self.place(member);
        // The compiler adds these as padding.
        if name.starts_with("__nv_no_debug") || name.starts_with("__dummy") {
            return Ok(Vec::new());
        }
        if let Some(width) = member.bit_size {
            let mut run = field("bits", offset, Type::Bits(0));
            if !name.is_empty() && width <= 64 {
                let of = self.of(member.of, &format!("{owner}_{name}"), false);
                run.bit_fields.push(BitField { name: name.clone(), start: first_bit, width, of, place });
            }
            return Ok(vec![run]);
        }
        if !member.is_part() {
            return match self.of(member.of, &format!("{owner}_{name}"), false) {
                Type::Unknown => Err(NoFields::NotUnderstood(format!("no known type for the field `{name}`"))),
                of => Ok(vec![Field { place, ..field(name, offset, of) }]),
            };
        }
        match dwarf.plain(member.of) {
            Some((of, part)) if part.is_record() && part.bytes > 0 => match self.fields(part, offset, owner) {
                // The union is one field, with the name of its first member.
                Err(NoFields::NotPlain) if part.tag == DW_TAG_union_type => {
                    let name = dwarf.members(part).map(|it| &*it.name).find(|it| !it.is_empty()).unwrap_or("union");
                    let of = Type::Defined(self.define(of, &format!("{owner}_{name}")));
                    Ok(vec![Field { place, ..field(name, offset, of) }])
                }
                fields => fields,
            },
            // An unnamed bit-field that is as wide as its type is padding.
            Some((_, of)) if !member.is_base() && matches!(of.tag, DW_TAG_base_type | DW_TAG_enumeration_type) => {
                Ok(Vec::new())
            }
            _ => Err(NoFields::NotUnderstood("a base or an anonymous member that is not described".into())),
        }
    }
}
