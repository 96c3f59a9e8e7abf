//! Finds out which C++ type each of DWARF's entries is.
//!
//! The entries do not say. Those of `Tree<float>::Node` and `Tree<int>::Node` have one name and one line, while a struct
//! with `alignas` may have two entries. So entries are never compared. A probe names the type of a parameter, a variable
//! or a field, and the entry of that use is then known to be the type that the probe found.

use std::collections::{HashMap, HashSet};

use gimli::constants::DW_TAG_formal_parameter;

use super::dwarf::{Dwarf, Entry};
use super::number::{DataModel, numbers};
use super::probes::{Probe, Probed, Probes};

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
    model: DataModel,
}

/// The data members of a record, with those of its bases and anonymous members, and the class that declares each.
fn flattened<'a>(dwarf: &'a Dwarf, record: &'a Entry, class: &'a Entry) -> Vec<(&'a Entry, &'a Entry)> {
    let mut all = Vec::new();
    for member in dwarf.members(record) {
        match dwarf.plain(member.of) {
            Some((_, base)) if member.is_base() => all.extend(flattened(dwarf, base, base)),
            Some((_, part)) if member.is_part() => all.extend(flattened(dwarf, part, class)),
            _ => all.push((member, class)),
        }
    }
    all
}

/// How C++ names one of the [`flattened`] members of a record. A base's needs its class if another has its name.
fn member_name(record: &Entry, all: &[(&Entry, &Entry)], member: &Entry, class: &Entry) -> String {
    let has_namesake = all.iter().any(|&(other, _)| other.name == member.name && !std::ptr::eq(other, member));
    if !has_namesake || std::ptr::eq(class, record) {
        return member.name.clone();
    }
    // DWARF's template arguments lack their namespaces, so they are left out where the base is clear without.
    let template = |class: &Entry| class.name.split('<').next().unwrap_or_default().to_owned();
    let mut classes = all.iter().map(|&(_, other)| other).chain([record]);
    let is_clear = classes.all(|other| std::ptr::eq(other, class) || template(other) != template(class));
    format!("{}::{}", if is_clear { template(class) } else { class.name.clone() }, member.name)
}

impl Identities {
    pub fn read(dwarf: &Dwarf) -> Self {
        let result = |function: &Entry| {
            let probed = Probed::by(&function.symbol)?;
            let parameter = dwarf.children(function, DW_TAG_formal_parameter).next()?;
            let (_, pointer) = dwarf.plain(parameter.of)?;
            Some((dwarf.plain(pointer.of)?.0, probed))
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

    /// Links the fields of the user's structs to their probes, and adds the probes that are missing.
    pub fn follow_fields(&mut self, dwarf: &Dwarf, own_files: &HashMap<u64, String>, probes: &mut Probes) {
        let compiled = probes.count();
        let mut next = 0;
        while let Some(&(owner, record)) = self.pending.get(next) {
            next += 1;
            let record = &dwarf.entries[&record];
            if !own_files.contains_key(&record.file) {
                continue;
            }
            let members = flattened(dwarf, record, record);
            for &(member, class) in &members {
                let Some((offset, core)) = dwarf.core(member.of) else { continue };
                let is_vector = !own_files.contains_key(&core.file) && !numbers(&core.name, self.model).is_empty();
                if self.is_known(offset) || is_vector {
                    continue;
                }
                let probe = probes.add(Probe::Field(owner, member_name(record, &members, member, class)));
                if probe < compiled {
                    self.link(dwarf, member.of, probe);
                } else {
                    // The fields of a struct that is held by value are known already, so those need no further pass.
                    self.awaited.insert(offset);
                    self.pending.push((probe, offset));
                }
            }
        }
    }
}
