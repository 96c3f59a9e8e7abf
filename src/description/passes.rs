//! Has the compiler describe a source's kernels.

use std::collections::HashMap;

use gimli::constants::{DW_TAG_formal_parameter, DW_TAG_member};

use super::dwarf::{Dwarf, Entry};
use super::number::numbers;
use super::probes::{Probe, Probed, Probes};
use super::symbol::Symbol;
use super::translate::Translator;
use super::{Description, Item};

/// The kernels of these are their libraries' own business.
const LIBRARIES: [&str; 7] = ["cub::", "thrust::", "cuda::std::", "cugl::", "cugl_index_error", "__unnamed", "__nv"];

/// Each pass follows the structs' fields one pointer further.
const MOST_PASSES: usize = 12;

/// A kernel with its count of parameters, or a variable.
struct Wanted {
    symbol: Symbol,
    parameters: Option<usize>,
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
        all.extend(name.map(|name| Wanted { symbol: Symbol::new(name.trim()), parameters }));
    }
    all.retain(|it| !LIBRARIES.iter().any(|library| it.symbol.name.starts_with(library)));
    all
}

fn first_probes(all: &[Wanted]) -> Probes {
    let mut probes = Probes::default();
    // A lambda has no name to write.
    for Wanted { symbol, parameters } in all.iter().filter(|it| !it.symbol.signature().contains('{')) {
        let is_overloaded = all.iter().filter(|other| other.symbol.name == symbol.name).count() > 1;
        let kernel = match &symbol.parameters {
            Some(types) if is_overloaded || symbol.name.contains('<') => format!("void (*)({})", types.join(", ")),
            _ => format!("decltype(&::{})", symbol.name),
        };
        match *parameters {
            Some(count) => (0..count).for_each(|place| _ = probes.add(Probe::Parameter(kernel.clone(), place))),
            None => _ = probes.add(Probe::Variable(symbol.name.clone())),
        }
    }
    probes
}

/// What the probes have found, for the entry of each type.
fn results(dwarf: &Dwarf) -> HashMap<usize, Probed> {
    let result = |function: &Entry| {
        let (probed, pointer) =
            (Probed::by(&function.symbol)?, dwarf.children(function, DW_TAG_formal_parameter).next()?);
        Some((dwarf.plain(dwarf.plain(pointer.of)?.1.of)?.0, probed))
    };
    let mut all = Vec::from_iter(dwarf.top.iter().filter_map(|function| result(&dwarf.entries[function])));
    // A type keeps its first probe from pass to pass.
    all.sort_by_key(|(_, it)| std::cmp::Reverse(it.probe));
    all.into_iter().collect()
}

/// Adds a probe for each struct or enum in a field of this one that has had none, and says whether there was any.
fn probe_fields(dwarf: &Dwarf, record: &Entry, probe: usize, found: &HashMap<usize, Probed>, to: &mut Probes) -> bool {
    dwarf.children(record, DW_TAG_member).fold(false, |any, member| {
        let Some((of, core)) = dwarf.chain(member.of).find(|(_, entry)| entry.is_defined()) else { return any };
        any | if member.is_part() {
            probe_fields(dwarf, core, probe, found, to)
        } else {
            let is_known = found.contains_key(&of) || !numbers(&core.name).is_empty() || member.name.starts_with("__");
            !is_known && to.add(Probe::Field(probe, member.name.clone()))
        }
    })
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
    let wanted = wanted(ptx);
    if wanted.is_empty() {
        return Ok(Description::default());
    }
    let (mut probes, mut passes) = (first_probes(&wanted), 0);
    loop {
        let dwarf = match compile(&probes.code()) {
            Ok(ptx) => {
                Dwarf::read(&ptx).map_err(|error| format!("its debugging information cannot be read: {error}"))?
            }
            Err(messages) if probes.give_up(&messages) => continue,
            Err(messages) => return Err(messages),
        };
        let files = dwarf.files.iter().filter_map(|(&number, path)| Some((number, own(path)?)));
        let (found, files, mut has_more) = (results(&dwarf), HashMap::from_iter(files), false);
        let mut in_order = Vec::from_iter(found.iter().map(|(of, it)| (it.probe, &dwarf.entries[of])));
        in_order.sort_by_key(|&(probe, _)| probe);
        for (probe, record) in in_order.into_iter().filter(|(_, record)| files.contains_key(&record.file)) {
            has_more |= probe_fields(&dwarf, record, probe, &found, &mut probes);
        }
        let mut translator = Translator::new(&dwarf, &found, files);
        let items = items(&wanted, &dwarf, &mut translator);
        let (description, unprobed) = translator.finish(items);
        // What is behind a private field, or an `extern "C"` kernel in a namespace, may still have a global name.
        has_more = has_more || unprobed.into_iter().fold(false, |any, name| probes.add(Probe::Global(name)) | any);
        passes += 1;
        if !has_more || passes == MOST_PASSES {
            return Ok(description);
        }
    }
}

fn items(wanted: &[Wanted], dwarf: &Dwarf, translator: &mut Translator) -> Vec<Item> {
    let entries = dwarf.top.iter().map(|entry| &dwarf.entries[entry]);
    let symbol_of = |entry: &Entry| Symbol::new(if entry.symbol.is_empty() { &entry.name } else { &entry.symbol });
    let entries: HashMap<_, _> = entries.map(|entry| (symbol_of(entry).signature(), entry)).collect();
    let item = |Wanted { symbol, parameters }: &Wanted| {
        let entry = *entries.get(&symbol.signature())?;
        Some(Item {
            signature: symbol.signature(),
            place: translator.place(entry),
            role: translator.role(entry, *parameters),
        })
    };
    let mut items = Vec::from_iter(wanted.iter().filter_map(item));
    items.sort_by_cached_key(|item| item.place.as_ref().map(|place| (place.file.clone(), place.line)));
    items
}
