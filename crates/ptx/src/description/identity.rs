//! Works out which C++ type each DWARF entry stands for.
//!
//! The entries alone do not say. Those of `Tree<float>::Node` and `Tree<int>::Node` have the same name and line, while
//! a single struct with `alignas` may have two entries. So entries are not matched by their contents. Instead, a probe
//! names the type of a parameter, a variable or a field, and the entry that this use refers to is then known to be the
//! type that the probe found.
//!
//! If a type has several entries, the one that its first probe found is *canonical*, and the others are *duplicates*.

use std::collections::{HashMap, HashSet};

use gimli::constants::DW_TAG_formal_parameter;

use super::dwarf::{Dwarf, Entry, EntryId};
use super::number::{DataModel, numbers};
use super::probes::{CodeLayout, Probe, ProbeId, ProbeResult, Probes};
use super::symbol::template_name;

/// The types that the probes of one compilation have identified.
pub(super) struct Identities {
    /// The canonical entry of the type that each compiled probe found.
    canonical: HashMap<ProbeId, EntryId>,
    /// The result of the first probe of each canonical entry.
    pub results: HashMap<EntryId, ProbeResult>,
    /// The canonical entry of each duplicate.
    pub duplicates: HashMap<EntryId, EntryId>,
    /// The entries whose probes will first be compiled in the next pass.
    awaited: HashSet<EntryId>,
    /// The records whose fields [`Self::follow_fields`] visits, each with the probe that names it.
    worklist: Vec<(ProbeId, EntryId)>,
    /// The offset that the generated code uses for each compiled [`Probe::Offset`].
    offsets_in_code: HashMap<ProbeId, usize>,
    model: DataModel,
}

/// A data member of a record, or of one of its bases or anonymous members.
struct Member<'a> {
    entry: &'a Entry,
    /// The class that declares the member: either the record or one of its bases.
    class: &'a Entry,
    /// The offset in bytes from the start of the record, if it is known.
    offset: Option<usize>,
}

/// Lists the data members of `part`, with those of its bases and anonymous members.
///
/// `part` starts at byte `start` of the outermost record. It is `class` itself, or an anonymous member of `class`.
fn flatten_members<'a>(dwarf: &'a Dwarf, part: &'a Entry, class: &'a Entry, start: Option<usize>) -> Vec<Member<'a>> {
    let mut members = Vec::new();
    for entry in dwarf.members(part) {
        let offset = start.zip(entry.first_bit()).map(|(start, bit)| start + bit / 8);
        match dwarf.strip_aliases(entry.ty) {
            Some((_, base)) if entry.is_base() => members.extend(flatten_members(dwarf, base, base, offset)),
            Some((_, part)) if entry.is_flattened() => members.extend(flatten_members(dwarf, part, class, offset)),
            _ => members.push(Member { entry, class, offset }),
        }
    }
    members
}

impl Member<'_> {
    /// Returns the C++ that names this member among `all` the members of `record`.
    ///
    /// A base's member is qualified with its class if another member has the same name.
    fn cpp_name(&self, record: &Entry, all: &[Member]) -> String {
        let name = &self.entry.name;
        let is_ambiguous = all.iter().filter(|other| other.entry.name == *name).count() > 1;
        if !is_ambiguous || std::ptr::eq(self.class, record) {
            return name.clone();
        }
        // DWARF's template arguments lack their namespaces and may not compile, so they are left out where possible.
        let template = template_name(&self.class.name);
        let mut classes = all.iter().map(|other| other.class).chain([record]);
        let is_unique = classes.all(|other| std::ptr::eq(other, self.class) || template_name(&other.name) != template);
        format!("{}::{name}", if is_unique { template } else { &self.class.name })
    }
}

/// If `function` is an instance of `cugl_probe_found`, returns the entry of the probed type and the probe's result.
fn read_probe(dwarf: &Dwarf, function: &Entry, layout: &CodeLayout) -> Option<(EntryId, ProbeResult)> {
    let mut result = ProbeResult::from_symbol(&function.linkage_name)?;
    // The function's only parameter points to the probed type.
    let parameter = dwarf.children(function, DW_TAG_formal_parameter).next()?;
    let (_, pointer) = dwarf.strip_aliases(parameter.ty)?;
    let (id, &Entry { bytes, .. }) = dwarf.strip_aliases(pointer.ty)?;
    if let Some(&stride) = layout.strides.get(&*function.linkage_name)
        && stride != bytes
    {
        result.contradiction = Some(format!("it has {bytes} bytes for `sizeof`, and {stride} in the code"));
    }
    Some((id, result))
}

impl Identities {
    /// Collects the results of the probes that were compiled into `ptx`, whose debug information is `dwarf`.
    pub fn read(dwarf: &Dwarf, ptx: &str) -> Self {
        let layout = CodeLayout::read(ptx);
        let globals = dwarf.globals.iter().map(|id| &dwarf.entries[id]);
        let mut results: Vec<_> = globals.filter_map(|function| read_probe(dwarf, function, &layout)).collect();
        // Sorting makes the same probe a type's first in every pass.
        results.sort_by_key(|(_, result)| result.probe);

        let mut identities = Self {
            canonical: HashMap::new(),
            results: HashMap::new(),
            duplicates: HashMap::new(),
            awaited: HashSet::new(),
            worklist: Vec::new(),
            offsets_in_code: layout.offsets,
            model: dwarf.data_model(),
        };
        let mut by_name = HashMap::new();
        for (id, result) in results {
            // The names lack anonymous namespaces, so the file and the line are compared too.
            let entry = &dwarf.entries[&id];
            let canonical = *by_name.entry((result.name.clone(), entry.file, entry.line)).or_insert(id);
            identities.canonical.insert(result.probe, canonical);
            if canonical != id {
                identities.duplicates.insert(id, canonical);
            } else if !identities.results.contains_key(&id) {
                identities.worklist.push((result.probe, id));
                identities.results.insert(id, result);
            }
        }
        identities
    }

    /// Whether an entry is identified already, or will be in the next pass.
    fn is_known(&self, id: EntryId) -> bool {
        self.results.contains_key(&id) || self.duplicates.contains_key(&id) || self.awaited.contains(&id)
    }

    /// Records that the [core type](Dwarf::core_type) of `ty` is the type that `probe` found.
    pub fn link(&mut self, dwarf: &Dwarf, ty: Option<EntryId>, probe: ProbeId) {
        let Some((id, used)) = dwarf.core_type(ty) else { return };
        if self.is_known(id) {
            return;
        }
        let Some(&canonical) = self.canonical.get(&probe) else { return };
        let found = &dwarf.entries[&canonical];
        // The probe's name may have resolved to something else, such as a host function with the kernel's name.
        if found.name == used.name && found.file == used.file && found.line == used.line {
            self.duplicates.insert(id, canonical);
        }
    }

    /// Links the field types of the user's structs to their probes, and adds a probe for each that has none.
    pub fn follow_fields(&mut self, dwarf: &Dwarf, user_files: &HashMap<u64, String>, probes: &mut Probes) {
        let compiled_count = probes.count();
        let mut next = 0;
        while let Some(&(owner, record_id)) = self.worklist.get(next) {
            next += 1;
            let record = &dwarf.entries[&record_id];
            if !user_files.contains_key(&record.file) {
                continue;
            }
            let members = flatten_members(dwarf, record, record, Some(0));
            // nvcc is known to contradict itself only about structs that have bases.
            if dwarf.members(record).any(Entry::is_base) {
                let contradiction = self.check_offsets(record, &members, owner, probes);
                if let Some(result) = self.results.get_mut(&record_id)
                    && result.contradiction.is_none()
                {
                    result.contradiction = contradiction;
                }
            }
            for member in &members {
                let Some((id, core)) = dwarf.core_type(member.entry.ty) else { continue };
                let is_vector = !user_files.contains_key(&core.file) && !numbers(&core.name, self.model).is_empty();
                if self.is_known(id) || is_vector {
                    continue;
                }
                let probe = probes.add(Probe::Field { owner, name: member.cpp_name(record, &members) });
                if probe < compiled_count {
                    self.link(dwarf, member.entry.ty, probe);
                } else {
                    // DWARF already has the fields of a struct that is held by value, so this pass can follow them.
                    self.awaited.insert(id);
                    self.worklist.push((probe, id));
                }
            }
        }
    }

    /// Probes the offsets of a record's members, and describes the first on which the code and DWARF disagree.
    fn check_offsets(&self, record: &Entry, members: &[Member], owner: ProbeId, probes: &mut Probes) -> Option<String> {
        let mut contradiction = None;
        for member in members {
            // A bit-field has no address, and source code cannot name the members that the compiler adds.
            if member.entry.bit_size.is_some() || member.entry.name.starts_with("__") {
                continue;
            }
            let name = member.cpp_name(record, members);
            // The qualified name of a hidden member may resolve to another, and a correct struct must never be refused.
            if name.contains("::") {
                continue;
            }
            let probe = probes.add(Probe::Offset { owner, name: name.clone() });
            if let Some(described) = member.offset
                && let Some(&in_code) = self.offsets_in_code.get(&probe)
                && described != in_code
                && contradiction.is_none()
            {
                contradiction =
                    Some(format!("`{name}` is at byte {described} for `offsetof`, and {in_code} in the code"));
            }
        }
        contradiction
    }
}
