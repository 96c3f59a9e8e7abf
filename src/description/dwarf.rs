//! Reads the DWARF that `-G` puts into PTX.

use std::collections::{BTreeMap, HashMap};

use gimli::{AttributeValue, DebugAbbrev, DebugInfo, DwAte, DwTag, LittleEndian, Operation, constants::*};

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
    pub is_bit_field: bool,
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
            let (name, symbol, of, bytes, file, line, value, is_bit_field, children) = Default::default();
            let (tag, encoding) = (abbreviation.tag(), DW_ATE_unsigned);
            let mut entry = Entry { tag, name, symbol, of, bytes, encoding, file, line, value, is_bit_field, children };
            for specification in abbreviation.attributes() {
                let attribute = reader.read_attribute(*specification)?;
                let number = attribute.udata_value().unwrap_or(0);
                match (attribute.name(), attribute.raw_value()) {
                    (DW_AT_name, AttributeValue::String(text)) => entry.name = text.to_string_lossy().into(),
                    (DW_AT_linkage_name | DW_AT_MIPS_linkage_name, AttributeValue::String(text)) => {
                        entry.symbol = text.to_string_lossy().into()
                    }
                    (DW_AT_type, AttributeValue::UnitRef(to)) => entry.of = Some(to.0),
                    (DW_AT_type, AttributeValue::DebugInfoRef(to)) => entry.of = Some(to.0),
                    (DW_AT_byte_size, _) => entry.bytes = number as usize,
                    (DW_AT_encoding, _) => entry.encoding = DwAte(number as u8),
                    (DW_AT_decl_file, _) => entry.file = number,
                    (DW_AT_decl_line, _) => entry.line = number as usize,
                    (DW_AT_bit_size, _) => entry.is_bit_field = true,
                    (DW_AT_data_member_location, AttributeValue::Block(mut code)) => {
                        if let Operation::PlusConstant { value } = Operation::parse(&mut code, unit.encoding())? {
                            entry.value = Some(value.into());
                        }
                    }
                    (DW_AT_const_value, AttributeValue::Sdata(value)) => entry.value = Some(value.into()),
                    (DW_AT_data_member_location | DW_AT_const_value | DW_AT_count, _) => {
                        entry.value = Some(number.into())
                    }
                    (DW_AT_upper_bound, _) => entry.value = attribute.udata_value().map(|last| i128::from(last) + 1),
                    _ => {}
                }
            }
            // nvcc 12 mangles the names of types, and 13 still those of enumerators.
            if entry.name.starts_with("_Z") && entry.symbol.is_empty() && tag != DW_TAG_variable {
                entry.name = scope_and_name(&Symbol::new(&entry.name).name).1.into();
            }
            parents.truncate(depth as usize);
            match parents[..] {
                [_] if matches!(tag, DW_TAG_subprogram | DW_TAG_variable) => dwarf.top.push(offset),
                [_, .., parent] => dwarf.entries.get_mut(&parent).into_iter().for_each(|it| it.children.push(offset)),
                _ => {}
            }
            parents.push(offset);
            dwarf.entries.insert(offset, entry);
        }
        dwarf.merge_types();
        Ok(dwarf)
    }

    /// A struct or an enum may have several entries, such as one for a variable. This leads every use to the first.
    fn merge_types(&mut self) {
        let all = BTreeMap::from_iter(self.entries.iter().filter(|(_, it)| it.is_defined()));
        // Instances of a template may have one name, so the members' types count too.
        let outline = |(_, it): (usize, &Entry)| {
            let sides = Vec::from_iter(self.children(it, DW_TAG_subrange_type).map(|side| side.value));
            (it.tag, it.name.clone(), it.file, it.line, sides)
        };
        let (mut firsts, mut merged) = (HashMap::new(), HashMap::new());
        for (&offset, entry) in all {
            let member = |it: &Entry| Vec::from_iter(self.chain(it.of).filter(|(_, of)| !of.is_alias()).map(outline));
            let members = Vec::from_iter(self.children(entry, DW_TAG_member).map(member));
            merged.insert(offset, *firsts.entry((outline((offset, entry)), entry.bytes, members)).or_insert(offset));
        }
        for entry in self.entries.values_mut() {
            entry.of = entry.of.map(|of| merged.get(&of).copied().unwrap_or(of));
        }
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
    pub fn is_alias(&self) -> bool {
        matches!(self.tag, DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type)
    }

    pub fn is_record(&self) -> bool {
        matches!(self.tag, DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type)
    }

    pub fn is_defined(&self) -> bool {
        self.is_record() || self.tag == DW_TAG_enumeration_type
    }

    /// Whether it is a member whose own members belong to the record: a base class, or an anonymous struct or union.
    pub fn is_part(&self) -> bool {
        self.name.is_empty() || self.name.starts_with("__b_")
    }
}
