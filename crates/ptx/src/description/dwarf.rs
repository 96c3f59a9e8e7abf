//! Reads the DWARF that `-G` puts into PTX.

use std::collections::HashMap;

use gimli::constants::*;
use gimli::{Attribute, AttributeValue, DebugAbbrev, DebugInfo, Encoding, EndianSlice, LittleEndian, Operation};

use super::number::DataModel;
use super::symbol::{Symbol, scope_and_name};

/// One debugging entry. Others are named by their offsets.
pub struct Entry {
    pub tag: DwTag,
    pub name: String,
    pub symbol: String,
    pub of: Option<usize>,
    pub bytes: usize,
    pub encoding: DwAte,
    pub file: u64,
    pub line: usize,
    /// A member's offset, an enumerator's value or an array's length.
    pub value: Option<i128>,
    /// A bit-field's width.
    pub bit_size: Option<usize>,
    /// How many bits of a bit-field's word lie above it. It is negative if a packed one runs past the end of that word.
    bit_offset: Option<i64>,
    /// How many bits of the record lie below a bit-field. DWARF 4 has this in place of `bit_offset`.
    data_bit_offset: Option<usize>,
    /// Whether it is a static member, which takes no space in its record.
    pub is_static: bool,
    /// Whether it is a virtual base, which has no fixed offset.
    pub is_virtual: bool,
    /// Whether its name, type or offset is in a form that is not read here.
    pub is_unreadable: bool,
    pub children: Vec<usize>,
}

#[derive(Default)]
pub struct Dwarf {
    pub entries: HashMap<usize, Entry>,
    /// The entries of the functions and variables.
    pub top: Vec<usize>,
    pub files: HashMap<u64, String>,
}

/// The bytes of a section. An address counts as zero, as none is needed.
fn section(ptx: &str, name: &str) -> Vec<u8> {
    let is_start = |line: &&str| line.trim_start().strip_prefix(".section").is_some_and(|rest| rest.trim() == name);
    let mut bytes = Vec::new();
    for line in ptx.lines().skip_while(|line| !is_start(line)).take_while(|line| line.trim() != "}") {
        let Some((bits, values)) = line.trim().strip_prefix(".b").and_then(|rest| rest.split_once([' ', '\t'])) else {
            continue;
        };
        for value in values.split("//").next().unwrap_or_default().split(',') {
            let value: i128 = value.rsplit('+').next().unwrap_or_default().trim().parse().unwrap_or(0);
            bytes.extend(value.to_le_bytes().into_iter().take(bits.parse::<usize>().unwrap_or(0) / 8));
        }
    }
    bytes
}

/// The number and the path in a `.file` line, which escapes bytes as C does.
fn file(line: &str) -> Option<(u64, String)> {
    let (number, rest) = line.trim_start().strip_prefix(".file")?.split_once('"')?;
    let (mut rest, mut path) = (rest.as_bytes(), Vec::new());
    loop {
        let (byte, used) = match *rest {
            [] | [b'"', ..] => return Some((number.trim().parse().ok()?, String::from_utf8_lossy(&path).into())),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        path.push(byte);
        rest = &rest[used..];
    }
}

impl Dwarf {
    pub fn read(ptx: &str) -> gimli::Result<Self> {
        let [info, abbreviations] = [".debug_info", ".debug_abbrev"].map(|name| section(ptx, name));
        let mut dwarf = Self { files: ptx.lines().filter_map(file).collect(), ..Self::default() };
        let Some(unit) = DebugInfo::new(&info, LittleEndian).units().next()? else { return Ok(dwarf) };
        let abbreviations = unit.abbreviations(&DebugAbbrev::new(&abbreviations, LittleEndian))?;
        let (mut reader, mut parents) = (unit.entries_raw(&abbreviations, None)?, Vec::new());
        while !reader.is_empty() {
            let (offset, depth) = (reader.next_offset().0, reader.next_depth());
            let Some(abbreviation) = reader.read_abbreviation()? else { continue };
            let tag = abbreviation.tag();
            let mut entry = Entry::new(tag);
            for specification in abbreviation.attributes() {
                entry.set(reader.read_attribute(*specification)?, unit.encoding());
            }
            // nvcc 12 mangles the names of types, and 13 still those of enumerators.
            if entry.name.starts_with("_Z") && entry.symbol.is_empty() && tag != DW_TAG_variable {
                entry.name = scope_and_name(&Symbol::new(&entry.name).name).1.into();
            }
            parents.truncate(depth as usize);
            match parents.last().and_then(|parent| dwarf.entries.get_mut(parent)) {
                Some(parent) if !matches!(parent.tag, DW_TAG_compile_unit | DW_TAG_namespace) => {
                    parent.children.push(offset)
                }
                _ if matches!(tag, DW_TAG_subprogram | DW_TAG_variable) => dwarf.top.push(offset),
                _ => {}
            }
            parents.push(offset);
            dwarf.entries.insert(offset, entry);
        }
        Ok(dwarf)
    }

    /// Leads every use of a type's entry to the other entry that `merged` gives for it.
    pub fn redirect(&mut self, merged: &HashMap<usize, usize>) {
        for entry in self.entries.values_mut() {
            entry.of = entry.of.map(|of| merged.get(&of).copied().unwrap_or(of));
        }
    }

    /// The struct or enum that a type is, holds or points to. For a slice or a list, that is its element's.
    pub fn core(&self, of: Option<usize>) -> Option<(usize, &Entry)> {
        let (offset, entry) = self.chain(of).find(|(_, entry)| entry.is_defined())?;
        let has_elements = entry.name.starts_with("Slice<") || entry.name.starts_with("List<");
        if has_elements && self.is_in_cugl_header(entry) {
            return self.core(self.members(entry).next()?.of);
        }
        Some((offset, entry))
    }

    pub fn is_in_cugl_header(&self, entry: &Entry) -> bool {
        self.files.get(&entry.file).is_some_and(|path| path.ends_with("cugl.cuh"))
    }

    /// The probes use a `long`, so that type has an entry.
    pub fn data_model(&self) -> DataModel {
        let is_short_long = |entry: &Entry| entry.tag == DW_TAG_base_type && entry.name == "long" && entry.bytes == 4;
        if self.entries.values().any(is_short_long) { DataModel::Llp64 } else { DataModel::Lp64 }
    }

    /// The bases and the data members of a struct, class or union, in the order of their declarations.
    pub fn members<'a>(&'a self, record: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        let children = record.children.iter().map(|child| &self.entries[child]);
        children.filter(|child| matches!(child.tag, DW_TAG_member | DW_TAG_inheritance) && !child.is_static)
    }

    pub fn children<'a>(&'a self, entry: &'a Entry, tag: DwTag) -> impl Iterator<Item = &'a Entry> {
        entry.children.iter().map(|child| &self.entries[child]).filter(move |child| child.tag == tag)
    }

    /// A type, then the one that it renames, qualifies, points to or is an array of, and so on.
    pub fn chain(&self, of: Option<usize>) -> impl Iterator<Item = (usize, &Entry)> {
        let find = |of: Option<usize>| Some((of?, self.entries.get(&of?)?));
        std::iter::successors(find(of), move |(_, entry)| find(entry.of))
    }

    /// A type without its other names and its qualifiers.
    pub fn plain(&self, of: Option<usize>) -> Option<(usize, &Entry)> {
        self.chain(of).find(|(_, entry)| !entry.is_alias())
    }
}

impl Entry {
    fn new(tag: DwTag) -> Self {
        Self {
            tag,
            name: String::new(),
            symbol: String::new(),
            of: None,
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

    fn set(&mut self, attribute: Attribute<EndianSlice<'_, LittleEndian>>, encoding: Encoding) {
        let number = attribute.udata_value().unwrap_or(0);
        match (attribute.name(), attribute.raw_value()) {
            (DW_AT_name, AttributeValue::String(text)) => self.name = text.to_string_lossy().into(),
            (DW_AT_linkage_name | DW_AT_MIPS_linkage_name, AttributeValue::String(text)) => {
                self.symbol = text.to_string_lossy().into()
            }
            (DW_AT_type, AttributeValue::UnitRef(to)) => self.of = Some(to.0),
            (DW_AT_type, AttributeValue::DebugInfoRef(to)) => self.of = Some(to.0),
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

    /// The number of a member's lowest bit, counted from the start of its record.
    pub fn first_bit(&self) -> Option<usize> {
        if self.data_bit_offset.is_some() {
            return self.data_bit_offset;
        }
        let word = 8 * self.value?;
        let Some(width) = self.bit_size else { return word.try_into().ok() };
        (word + 8 * self.bytes as i128 - i128::from(self.bit_offset?) - width as i128).try_into().ok()
    }

    pub fn is_alias(&self) -> bool {
        matches!(self.tag, DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type)
    }

    pub fn is_record(&self) -> bool {
        matches!(self.tag, DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type)
    }

    pub fn is_defined(&self) -> bool {
        self.is_record() || self.tag == DW_TAG_enumeration_type
    }

    /// Whether it is a base class. Before nvcc wrote entries for inheritance, it gave those as members.
    pub fn is_base(&self) -> bool {
        self.tag == DW_TAG_inheritance || self.name.starts_with("__b_")
    }

    /// Whether it is a member whose own members belong to the record: a base class, or an anonymous struct or union.
    pub fn is_part(&self) -> bool {
        self.is_base() || self.name.is_empty()
    }
}
