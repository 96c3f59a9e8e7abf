//! Finds out which C++ type each of DWARF's entries is.
//!
//! The entries do not say. Those of `Tree<float>::Node` and `Tree<int>::Node` have one name and one line, while a struct
//! with `alignas` may have two entries. So entries are never compared. A probe names the type of a parameter, a variable
//! or a field, and the entry of that use is then known to be the type that the probe found.

use std::collections::{HashMap, HashSet};

use gimli::constants::DW_TAG_formal_parameter;

use super::dwarf::{Dwarf, Entry};
use super::number::{DataModel, numbers};
use super::probes::{Probe, Probed, Probes, Steps};

/// The outcome of one compilation's probes.
pub struct Identities {
    /// For each probe that has compiled, by its number, the one entry that stands for its type.
    entries: HashMap<usize, usize>,
    /// What the first probe of each of those entries has found.
    pub probed: HashMap<usize, Probed>,
    /// For each other entry of a probed type, the one that stands for it.
    pub merged: HashMap<usize, usize>,
    /// The entries whose probes have yet to be compiled.
    awaited: HashSet<usize>,
    /// The records whose fields are still to be followed, each with the number of its probe.
    pending: Vec<(usize, usize)>,
    /// For each [`Probe::Offset`] that has compiled, the offset in its code.
    offsets: HashMap<usize, usize>,
    model: DataModel,
}

/// A data member of a record, or of one of its bases or anonymous members.
struct Member<'a> {
    entry: &'a Entry,
    /// The record, or the base that declares it.
    class: &'a Entry,
    /// In bytes from the start of the record.
    offset: Option<usize>,
}

fn members<'a>(dwarf: &'a Dwarf, part: &'a Entry, class: &'a Entry, start: Option<usize>) -> Vec<Member<'a>> {
    let mut all = Vec::new();
    for entry in dwarf.members(part) {
        let offset = start.zip(entry.first_bit()).map(|(start, bit)| start + bit / 8);
        match dwarf.plain(entry.of) {
            Some((_, base)) if entry.is_base() => all.extend(members(dwarf, base, base, offset)),
            Some((_, part)) if entry.is_part() => all.extend(members(dwarf, part, class, offset)),
            _ => all.push(Member { entry, class, offset }),
        }
    }
    all
}

impl Member<'_> {
    /// How C++ names it among `all` the members of `record`. A base's member needs its class if another has its name.
    fn name(&self, record: &Entry, all: &[Member]) -> String {
        let name = &self.entry.name;
        let has_namesake = all.iter().filter(|other| other.entry.name == *name).count() > 1;
        if !has_namesake || std::ptr::eq(self.class, record) {
            return name.clone();
        }
        // DWARF's template arguments lack their namespaces, so they are left out where the base is clear without.
        let template = |class: &Entry| class.name.split('<').next().unwrap_or_default().to_owned();
        let mut classes = all.iter().map(|other| other.class).chain([record]);
        let is_clear = classes.all(|other| std::ptr::eq(other, self.class) || template(other) != template(self.class));
        format!("{}::{name}", if is_clear { template(self.class) } else { self.class.name.clone() })
    }
}

impl Identities {
    pub fn read(dwarf: &Dwarf, ptx: &str) -> Self {
        let steps = Steps::read(ptx);
        let result = |function: &Entry| {
            let mut probed = Probed::by(&function.symbol)?;
            let parameter = dwarf.children(function, DW_TAG_formal_parameter).next()?;
            let (_, pointer) = dwarf.plain(parameter.of)?;
            let (offset, Entry { bytes, .. }) = dwarf.plain(pointer.of)?;
            let stride = steps.strides.get(&*function.symbol).filter(|&stride| stride != bytes);
            probed.contradiction =
                stride.map(|stride| format!("it has {bytes} bytes for `sizeof`, and {stride} in the code"));
            Some((offset, probed))
        };
        let mut results = Vec::from_iter(dwarf.top.iter().filter_map(|function| result(&dwarf.entries[function])));
        // A type keeps its first probe from pass to pass.
        results.sort_by_key(|(_, probed)| probed.probe);

        let mut identities = Self {
            entries: HashMap::new(),
            probed: HashMap::new(),
            merged: HashMap::new(),
            awaited: HashSet::new(),
            pending: Vec::new(),
            offsets: steps.offsets,
            model: dwarf.data_model(),
        };
        let mut by_name = HashMap::new();
        for (offset, probed) in results {
            // The names lack anonymous namespaces, so the place counts too.
            let entry = &dwarf.entries[&offset];
            let first = *by_name.entry((probed.name.clone(), entry.file, entry.line)).or_insert(offset);
            identities.entries.insert(probed.probe, first);
            if first != offset {
                identities.merged.insert(offset, first);
            } else if !identities.probed.contains_key(&first) {
                identities.pending.push((probed.probe, first));
                identities.probed.insert(first, probed);
            }
        }
        identities
    }

    fn is_known(&self, offset: usize) -> bool {
        self.probed.contains_key(&offset) || self.merged.contains_key(&offset) || self.awaited.contains(&offset)
    }

    /// Notes that the probe of this number names the struct or enum that the type `of` leads to.
    pub fn link(&mut self, dwarf: &Dwarf, of: Option<usize>, probe: usize) {
        let Some((offset, used)) = dwarf.core(of).filter(|&(offset, _)| !self.is_known(offset)) else { return };
        let Some(&found) = self.entries.get(&probe) else { return };
        let probed = &dwarf.entries[&found];
        // A name may have led to something else, such as a host function that is called as a kernel is.
        if probed.name == used.name && probed.file == used.file && probed.line == used.line {
            self.merged.insert(offset, found);
        }
    }

    /// Probes the offsets of a record's members, and describes the first that the code and DWARF disagree about.
    fn check_offsets(&self, record: &Entry, members: &[Member], owner: usize, probes: &mut Probes) -> Option<String> {
        let mut contradiction = None;
        // A bit-field has no address, and the compiler's own members have no names in the source.
        for member in members.iter().filter(|it| it.entry.bit_size.is_none() && !it.entry.name.starts_with("__")) {
            let name = member.name(record, members);
            // The name of a hidden member may lead to another, and a good struct must never be refused.
            if name.contains("::") {
                continue;
            }
            let probe = probes.add(Probe::Offset(owner, name.clone()));
            if let (Some(described), Some(&in_code)) = (member.offset, self.offsets.get(&probe))
                && described != in_code
            {
                contradiction.get_or_insert(format!(
                    "`{name}` is at byte {described} for `offsetof`, and {in_code} in the code"
                ));
            }
        }
        contradiction
    }

    /// Links the fields of the user's structs to their probes, and adds the probes that are missing.
    pub fn follow_fields(&mut self, dwarf: &Dwarf, own_files: &HashMap<u64, String>, probes: &mut Probes) {
        let compiled = probes.count();
        let mut next = 0;
        while let Some(&(owner, record_offset)) = self.pending.get(next) {
            next += 1;
            let record = &dwarf.entries[&record_offset];
            if !own_files.contains_key(&record.file) {
                continue;
            }
            let members = members(dwarf, record, record, Some(0));
            if dwarf.members(record).any(Entry::is_base) {
                let contradiction = self.check_offsets(record, &members, owner, probes);
                if let Some(probed) = self.probed.get_mut(&record_offset) {
                    probed.contradiction = probed.contradiction.take().or(contradiction);
                }
            }
            for member in &members {
                let Some((offset, core)) = dwarf.core(member.entry.of) else { continue };
                let is_vector = !own_files.contains_key(&core.file) && !numbers(&core.name, self.model).is_empty();
                if self.is_known(offset) || is_vector {
                    continue;
                }
                let probe = probes.add(Probe::Field(owner, member.name(record, &members)));
                if probe < compiled {
                    self.link(dwarf, member.entry.of, probe);
                } else {
                    // The fields of a struct that is held by value are known already, so those need no further pass.
                    self.awaited.insert(offset);
                    self.pending.push((probe, offset));
                }
            }
        }
    }
}
