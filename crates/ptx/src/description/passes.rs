//! Has the compiler describe a source's kernels.

use std::collections::HashMap;

use gimli::constants::DW_TAG_formal_parameter;

use super::dwarf::{Dwarf, Entry};
use super::identity::Identities;
use super::probes::{Probe, Probes, conflicts, qualified_in};
use super::symbol::Symbol;
use super::translate::Translator;
use super::{Description, Item, REVISION};

/// The kernels of these are their libraries' own business.
const LIBRARIES: [&str; 7] = ["cub::", "thrust::", "cuda::std::", "cugl::", "cugl_index_error", "__unnamed", "__nv"];

/// Each pass follows the structs' fields one pointer further. A template can make a chain of pointers that never ends.
const MAX_PASSES: usize = 32;

/// A kernel with its count of parameters, or a variable.
struct Wanted {
    symbol: Symbol,
    parameters: Option<usize>,
    /// The numbers of the probes for its parameters, or of the one for its type.
    probes: Vec<usize>,
}

impl Wanted {
    /// `name` is the variable's, and `kernel_type` the type of a pointer to the kernel.
    fn add_probes(&mut self, name: &str, kernel_type: &str, probes: &mut Probes) {
        self.probes = match self.parameters {
            Some(count) => (0..count).map(|place| probes.add(Probe::Parameter(kernel_type.into(), place))).collect(),
            None => vec![probes.add(Probe::Variable(name.into()))],
        };
    }

    fn has_c_linkage(&self) -> bool {
        self.symbol.parameters.is_none() && !self.symbol.name.contains([':', '<'])
    }
}

/// It relies on the compiler's way of laying out its lines.
fn wanted(ptx: &str) -> Vec<Wanted> {
    let (mut all, mut lines) = (Vec::new(), ptx.lines());
    while let Some(line) = lines.next() {
        let line = line.trim_start_matches(".visible ").trim_start_matches(".weak ");
        let (name, parameters) = if let Some(rest) = line.strip_prefix(".entry ") {
            let count = lines.clone().take_while(|line| line.trim_start().starts_with(".param")).count();
            (rest.split('(').next(), Some(count))
        } else if line.starts_with(".global ") || line.starts_with(".const ") {
            (line.split(['[', '=', ';']).next().and_then(|start| start.split_whitespace().next_back()), None)
        } else {
            continue;
        };
        // A function's static variables start with `_ZZ`, and virtual tables with `_ZT`.
        let name = name.filter(|name| !["$", "_ZZ", "_ZT"].iter().any(|start| name.starts_with(start)));
        all.extend(name.map(|name| Wanted { symbol: Symbol::new(name.trim()), parameters, probes: Vec::new() }));
    }
    all.retain(|it| !LIBRARIES.iter().any(|library| it.symbol.name.starts_with(library)));
    all
}

fn first_probes(all: &mut [Wanted]) -> Probes {
    let mut probes = Probes::default();
    let names = Vec::from_iter(all.iter().map(|it| it.symbol.name.clone()));
    for (wanted, name) in all.iter_mut().zip(&names) {
        // A lambda has no name to write.
        if wanted.symbol.signature().contains('{') {
            continue;
        }
        let is_overloaded = names.iter().filter(|&other| other == name).count() > 1;
        let kernel_type = match &wanted.symbol.parameters {
            Some(types) if is_overloaded || name.contains('<') => format!("void (*)({})", types.join(", ")),
            _ => format!("decltype(&::{name})"),
        };
        wanted.add_probes(name, &kernel_type, &mut probes);
    }
    probes
}

/// Replaces the probes of `extern "C"` kernels and variables that are in namespaces.
fn probe_c_linkage(all: &mut [Wanted], compile: impl Fn(&str) -> Result<String, String>, probes: &mut Probes) {
    let unmangled = Vec::from_iter(all.iter_mut().filter(|it| it.has_c_linkage()));
    if unmangled.is_empty() {
        return;
    }
    let code = conflicts(unmangled.iter().map(|it| (&*it.symbol.name, it.parameters.is_some())));
    let Err(messages) = compile(&code) else { return };
    for wanted in unmangled {
        if let Some(name) = qualified_in(&messages, &wanted.symbol.name) {
            wanted.add_probes(&name, &format!("decltype(&::{name})"), probes);
        }
    }
}

/// Each kernel and variable that has an entry, with the offset of that.
fn with_entries<'a>(all: &'a [Wanted], dwarf: &Dwarf) -> Vec<(&'a Wanted, usize)> {
    let signature =
        |entry: &Entry| Symbol::new(if entry.symbol.is_empty() { &entry.name } else { &entry.symbol }).signature();
    let offsets: HashMap<_, _> = dwarf.top.iter().map(|&offset| (signature(&dwarf.entries[&offset]), offset)).collect();
    all.iter().filter_map(|wanted| Some((wanted, *offsets.get(&wanted.symbol.signature())?))).collect()
}

/// Links the types of the parameters and the variables to their probes.
fn link_items(items: &[(&Wanted, usize)], dwarf: &Dwarf, identities: &mut Identities) {
    for (wanted, offset) in items {
        let entry = &dwarf.entries[offset];
        let uses = match wanted.parameters {
            Some(_) => dwarf.children(entry, DW_TAG_formal_parameter).collect(),
            None => vec![entry],
        };
        if uses.len() != wanted.probes.len() {
            continue;
        }
        for (used, &probe) in uses.into_iter().zip(&wanted.probes) {
            identities.link(dwarf, used.of, probe);
        }
    }
}

/// What to add to a compiler's flags for the passes. The source must see the same macros as without.
pub fn debug_flags(flags: &[impl AsRef<std::ffi::OsStr>]) -> impl Iterator<Item = &'static str> {
    let is_debug = flags.iter().any(|flag| flag.as_ref() == "-G" || flag.as_ref() == "--device-debug");
    ["-G", "-U__CUDACC_DEBUG__"].into_iter().filter(move |_| !is_debug)
}

/// Describes the kernels and variables in `ptx`.
///
/// `compile` gives the PTX, with the [`debug_flags`], of the same source followed by some code, or else the compiler's messages. `own` gives
/// the name of the file at a path, if it is the user's.
pub fn describe(
    ptx: &str,
    compile: impl Fn(&str) -> Result<String, String>,
    own: impl Fn(&str) -> Option<String>,
) -> Result<Description, String> {
    let mut wanted = wanted(ptx);
    if wanted.is_empty() {
        return Ok(Description { revision: REVISION, ..Description::default() });
    }
    let mut probes = first_probes(&mut wanted);
    let mut passes = 0;
    let mut has_probed_c_linkage = false;
    loop {
        let debug_ptx = match compile(&probes.code()) {
            Ok(ptx) => ptx,
            Err(messages) if probes.give_up(&messages) => continue,
            Err(messages) => return Err(messages),
        };
        let mut dwarf =
            Dwarf::read(&debug_ptx).map_err(|error| format!("its debugging information cannot be read: {error}"))?;
        let files = dwarf.files.iter().filter_map(|(&number, path)| Some((number, own(path)?)));
        let files = HashMap::from_iter(files);
        let probes_before = probes.count();
        let entries = with_entries(&wanted, &dwarf);
        let mut identities = Identities::read(&dwarf, &debug_ptx);
        link_items(&entries, &dwarf, &mut identities);
        identities.follow_fields(&dwarf, &files, &mut probes);
        dwarf.redirect(&identities.merged);

        let mut translator = Translator::new(&dwarf, &identities.probed, files);
        let items = items(&entries, &dwarf, &mut translator);
        let (description, unprobed) = translator.finish(items);
        let has_missed_any = probes.has_given_up_any() || !unprobed.is_empty();
        if probes.count() == probes_before && has_missed_any && !has_probed_c_linkage {
            probe_c_linkage(&mut wanted, &compile, &mut probes);
            has_probed_c_linkage = true;
        }
        // A kernel that cannot be named may still take a struct that has a global name.
        if probes.count() == probes_before {
            unprobed.into_iter().for_each(|name| _ = probes.add(Probe::Global(name)));
        }
        passes += 1;
        if probes.count() == probes_before || passes == MAX_PASSES {
            return Ok(description);
        }
    }
}

fn items(entries: &[(&Wanted, usize)], dwarf: &Dwarf, translator: &mut Translator) -> Vec<Item> {
    let item = |(wanted, offset): &(&Wanted, usize)| {
        let entry = &dwarf.entries[offset];
        Item {
            signature: wanted.symbol.signature(),
            place: translator.place(entry),
            role: translator.role(entry, wanted.parameters),
        }
    };
    let mut items = Vec::from_iter(entries.iter().map(item));
    items.sort_by_cached_key(|item| item.place.as_ref().map(|place| (place.file.clone(), place.line)));
    items
}
