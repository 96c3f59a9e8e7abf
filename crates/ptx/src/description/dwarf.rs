//! Reads the DWARF debug information that `-G` puts into PTX.
//!
//! An *entry* is one of DWARF's debugging information entries, and is identified by its offset in `.debug_info`. A
//! *record* is a struct, a class or a union.

use std::collections::HashMap;

use gimli::constants::*;
use gimli::{Attribute, AttributeValue, DebugAbbrev, DebugInfo, Encoding, EndianSlice, LittleEndian, Operation};

use super::number::DataModel;
use super::symbol::{Symbol, scope_and_name};

/// The offset of an entry, which identifies it within one compilation.
pub(super) type EntryId = usize;

/// The attributes of an entry that descriptions need.
pub(super) struct Entry {
    pub tag: DwTag,
    pub name: String,
    /// The mangled name, or empty if there is none.
    pub linkage_name: String,
    /// The type that this entry has, renames, qualifies or points to. `None` is `void`.
    pub ty: Option<EntryId>,
    pub bytes: usize,
    pub encoding: DwAte,
    /// The key in [`Dwarf::files`] of the file that declares it.
    pub file: u64,
    pub line: usize,
    /// A member's offset, an enumerator's value or an array's length.
    pub value: Option<i128>,
    /// A bit-field's width.
    pub bit_size: Option<usize>,
    /// How many bits of a bit-field's storage unit lie above it. This is negative if a packed one overruns that unit.
    bit_offset: Option<i64>,
    /// How many bits of the record lie below a bit-field. DWARF 4 has this in place of `bit_offset`.
    data_bit_offset: Option<usize>,
    /// Whether it is a static member, which takes no space in its record.
    is_static: bool,
    /// Whether it is a virtual base, which has no fixed offset.
    pub is_virtual: bool,
    /// Whether its name, type or offset is in a form that this module does not support.
    pub is_unreadable: bool,
    pub children: Vec<EntryId>,
}

/// The debug information of one compilation.
#[derive(Default)]
pub(super) struct Dwarf {
    pub entries: HashMap<EntryId, Entry>,
    /// The functions and variables at namespace scope.
    pub globals: Vec<EntryId>,
    /// The path of each source file, by its number in the PTX's `.file` directives.
    pub files: HashMap<u64, String>,
}

/// Assembles the bytes of a `.section` from its `.b8`, `.b32` and similar lines.
///
/// Labels count as zero, because no address is needed.
fn section_bytes(ptx: &str, name: &str) -> Vec<u8> {
    let is_start = |line: &&str| line.trim_start().strip_prefix(".section").is_some_and(|rest| rest.trim() == name);
    let mut bytes = Vec::new();
    for line in ptx.lines().skip_while(|line| !is_start(line)).take_while(|line| line.trim() != "}") {
        let Some((bits, values)) = line.trim().strip_prefix(".b").and_then(|rest| rest.split_once([' ', '\t'])) else {
            continue;
        };
        let size = bits.parse::<usize>().unwrap_or(0) / 8;
        for value in values.split("//").next().unwrap_or_default().split(',') {
            // A value is a number, a label, or `label+number`.
            let value: i128 = value.rsplit('+').next().unwrap_or_default().trim().parse().unwrap_or(0);
            bytes.extend(value.to_le_bytes().into_iter().take(size));
        }
    }
    bytes
}

/// Returns the number and the path in a `.file` directive. The path has C's backslash escapes, including octal ones.
fn parse_file_directive(line: &str) -> Option<(u64, String)> {
    let (number, quoted) = line.trim_start().strip_prefix(".file")?.split_once('"')?;
    let mut rest = quoted.as_bytes();
    let mut path = Vec::new();
    loop {
        let (byte, len) = match *rest {
            [] | [b'"', ..] => return Some((number.trim().parse().ok()?, String::from_utf8_lossy(&path).into())),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        path.push(byte);
        rest = &rest[len..];
    }
}

impl Dwarf {
    pub fn read(ptx: &str) -> gimli::Result<Self> {
        let info = section_bytes(ptx, ".debug_info");
        let abbreviations = section_bytes(ptx, ".debug_abbrev");
        let mut dwarf = Self { files: ptx.lines().filter_map(parse_file_directive).collect(), ..Self::default() };
        let Some(unit) = DebugInfo::new(&info, LittleEndian).units().next()? else { return Ok(dwarf) };
        let abbreviations = unit.abbreviations(&DebugAbbrev::new(&abbreviations, LittleEndian))?;
        let mut reader = unit.entries_raw(&abbreviations, None)?;
        let mut parents = Vec::new();
        while !reader.is_empty() {
            let id = reader.next_offset().0;
            let depth = reader.next_depth();
            let Some(abbreviation) = reader.read_abbreviation()? else { continue };
            let tag = abbreviation.tag();
            let mut entry = Entry::new(tag);
            for specification in abbreviation.attributes() {
                entry.set_attribute(reader.read_attribute(*specification)?, unit.encoding());
            }
            // nvcc 12 mangles the names of types and enumerators, and nvcc 13 still mangles those of enumerators.
            if entry.name.starts_with("_Z") && entry.linkage_name.is_empty() && tag != DW_TAG_variable {
                entry.name = scope_and_name(&Symbol::new(&entry.name).name).1.into();
            }
            parents.truncate(depth as usize);
            match parents.last().and_then(|parent| dwarf.entries.get_mut(parent)) {
                Some(parent) if !matches!(parent.tag, DW_TAG_compile_unit | DW_TAG_namespace) => {
                    parent.children.push(id)
                }
                _ if matches!(tag, DW_TAG_subprogram | DW_TAG_variable) => dwarf.globals.push(id),
                _ => {}
            }
            parents.push(id);
            dwarf.entries.insert(id, entry);
        }
        Ok(dwarf)
    }

    /// Replaces each reference to a type that is a key of `duplicates` with a reference to that key's value.
    pub fn redirect(&mut self, duplicates: &HashMap<EntryId, EntryId>) {
        for entry in self.entries.values_mut() {
            entry.ty = entry.ty.map(|ty| duplicates.get(&ty).copied().unwrap_or(ty));
        }
    }

    /// Returns a type, then the type that it renames, qualifies, points to or is an array of, and so on.
    pub fn type_chain(&self, ty: Option<EntryId>) -> impl Iterator<Item = (EntryId, &Entry)> {
        let find = |ty: Option<EntryId>| Some((ty?, self.entries.get(&ty?)?));
        std::iter::successors(find(ty), move |(_, entry)| find(entry.ty))
    }

    /// Returns a type with its typedefs and qualifiers removed.
    pub fn strip_aliases(&self, ty: Option<EntryId>) -> Option<(EntryId, &Entry)> {
        self.type_chain(ty).find(|(_, entry)| !entry.is_alias())
    }

    /// Returns the record or enum that is left of a type without its aliases, pointers, arrays, slices and lists.
    pub fn core_type(&self, ty: Option<EntryId>) -> Option<(EntryId, &Entry)> {
        let (id, entry) = self.type_chain(ty).find(|(_, entry)| entry.is_record_or_enum())?;
        let has_elements = entry.name.starts_with("Slice<") || entry.name.starts_with("List<");
        if has_elements && self.is_in_cugl_header(entry) {
            // The first member points to the elements.
            return self.core_type(self.members(entry).next()?.ty);
        }
        Some((id, entry))
    }

    pub fn is_in_cugl_header(&self, entry: &Entry) -> bool {
        self.files.get(&entry.file).is_some_and(|path| path.ends_with("cugl.cuh"))
    }

    /// Infers the data model from the size of `long`. The probes use that type, so it always has an entry.
    pub fn data_model(&self) -> DataModel {
        let is_32_bit_long = |entry: &Entry| entry.tag == DW_TAG_base_type && entry.name == "long" && entry.bytes == 4;
        if self.entries.values().any(is_32_bit_long) { DataModel::Llp64 } else { DataModel::Lp64 }
    }

    /// Returns the bases and the non-static data members of a record, in the order of their declarations.
    pub fn members<'a>(&'a self, record: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        let children = record.children.iter().map(|child| &self.entries[child]);
        children.filter(|child| matches!(child.tag, DW_TAG_member | DW_TAG_inheritance) && !child.is_static)
    }

    /// Returns the children of `entry` that have this tag.
    pub fn children<'a>(&'a self, entry: &'a Entry, tag: DwTag) -> impl Iterator<Item = &'a Entry> {
        entry.children.iter().map(|child| &self.entries[child]).filter(move |child| child.tag == tag)
    }
}

impl Entry {
    fn new(tag: DwTag) -> Self {
        Self {
            tag,
            name: String::new(),
            linkage_name: String::new(),
            ty: None,
            bytes: 0,
            encoding: DW_ATE_unsigned,
            file: 0,
            line: 0,
            value: None,
            bit_size: None,
            bit_offset: None,
            data_bit_offset: None,
            is_static: false,
            is_virtual: false,
            is_unreadable: false,
            children: Vec::new(),
        }
    }

    fn set_attribute(&mut self, attribute: Attribute<EndianSlice<'_, LittleEndian>>, encoding: Encoding) {
        let number = attribute.udata_value().unwrap_or(0);
        match (attribute.name(), attribute.raw_value()) {
            (DW_AT_name, AttributeValue::String(text)) => self.name = text.to_string_lossy().into(),
            (DW_AT_linkage_name | DW_AT_MIPS_linkage_name, AttributeValue::String(text)) => {
                self.linkage_name = text.to_string_lossy().into()
            }
            (DW_AT_type, AttributeValue::UnitRef(to)) => self.ty = Some(to.0),
            (DW_AT_type, AttributeValue::DebugInfoRef(to)) => self.ty = Some(to.0),
            (DW_AT_name | DW_AT_type, _) => self.is_unreadable = true,
            (DW_AT_byte_size, _) => self.bytes = number as usize,
            (DW_AT_encoding, _) => self.encoding = DwAte(number as u8),
            (DW_AT_decl_file, _) => self.file = number,
            (DW_AT_decl_line, _) => self.line = number as usize,
            (DW_AT_bit_size, _) => self.bit_size = Some(number as usize),
            (DW_AT_bit_offset, AttributeValue::Sdata(value)) => self.bit_offset = Some(value),
            // nvcc writes a negative offset as an unsigned number of 64 bits.
            (DW_AT_bit_offset, _) => self.bit_offset = Some(number as i64),
            (DW_AT_data_bit_offset, _) => self.data_bit_offset = Some(number as usize),
            (DW_AT_declaration | DW_AT_external, AttributeValue::Flag(true)) => self.is_static = true,
            (DW_AT_virtuality, _) => self.is_virtual = number != 0,
            (DW_AT_data_member_location, AttributeValue::Block(mut code)) => {
                match Operation::parse(&mut code, encoding) {
                    Ok(Operation::PlusConstant { value }) if code.is_empty() => self.value = Some(value.into()),
                    _ => self.is_unreadable = true,
                }
            }
            (DW_AT_const_value, AttributeValue::Sdata(value)) => self.value = Some(value.into()),
            (DW_AT_data_member_location | DW_AT_const_value | DW_AT_count | DW_AT_upper_bound, _) => {
                let is_last_index = attribute.name() == DW_AT_upper_bound;
                self.value = attribute.udata_value().map(|value| i128::from(value) + i128::from(is_last_index));
            }
            _ => {}
        }
    }

    /// Returns the position of a member's lowest bit, in bits from the start of its record.
    pub fn first_bit(&self) -> Option<usize> {
        if self.data_bit_offset.is_some() {
            return self.data_bit_offset;
        }
        let unit_start = 8 * self.value?;
        let Some(width) = self.bit_size else { return unit_start.try_into().ok() };
        let unit_end = unit_start + 8 * self.bytes as i128;
        (unit_end - i128::from(self.bit_offset?) - width as i128).try_into().ok()
    }

    /// Whether it is a typedef or a qualifier, such as `const`.
    pub fn is_alias(&self) -> bool {
        matches!(self.tag, DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type)
    }

    pub fn is_record(&self) -> bool {
        matches!(self.tag, DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type)
    }

    pub fn is_record_or_enum(&self) -> bool {
        self.is_record() || self.tag == DW_TAG_enumeration_type
    }

    /// Whether it is a base class. Older versions of nvcc describe a base as a member whose name starts with `__b_`.
    pub fn is_base(&self) -> bool {
        self.tag == DW_TAG_inheritance || self.name.starts_with("__b_")
    }

    /// Whether its own members count as the record's, as those of a base class or an anonymous struct or union do.
    pub fn is_flattened(&self) -> bool {
        self.is_base() || self.name.is_empty()
    }
}
