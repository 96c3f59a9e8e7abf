//! Makes a description, by compiling the source with probes until no new probe is needed.
//!
//! Each compilation is a *pass*. The first probes the types of the kernels' parameters and of the variables. A pass may
//! reveal the fields of more structs, and the next one probes the types of those fields.

use std::collections::HashMap;
use std::ffi::OsStr;

use gimli::constants::DW_TAG_formal_parameter;

use super::dwarf::{Dwarf, Entry, EntryId};
use super::identity::Identities;
use super::number::Scalar;
use super::probes::{CONSTANT_PREFIX, Probe, ProbeId, Probes, conflicting_declarations, find_qualified_name};
use super::symbol::{Symbol, is_users};
use super::translate::Translator;
use super::{Constant, Constexpr, Description, Item, REVISION, Type};
use crate::code::{InitialValue, Literal};
use crate::{Ptx, read};

/// Each pass follows the structs' fields through one more pointer, and a template can make an endless chain of those.
const MAX_PASSES: usize = 32;

/// Returns the flags to add to a compiler's `flags` for the compilations that [`describe`] asks for.
///
/// They turn on debug information, and undefine the macro that comes with it so that the source sees the same macros.
pub fn debug_flags(flags: &[impl AsRef<OsStr>]) -> impl Iterator<Item = &'static str> {
    let is_debug = flags.iter().any(|flag| flag.as_ref() == "-G" || flag.as_ref() == "--device-debug");
    ["-G", "-U__CUDACC_DEBUG__"].into_iter().filter(move |_| !is_debug)
}

/// Describes the kernels and variables in `ptx`, which must be as nvcc or NVRTC wrote it.
///
/// - `constexpr` has the variables to evaluate. Those that are numbers become the description's constants.
/// - `compile(code)` must compile the same source again, with the [`debug_flags`] and with `code` appended. It returns
///   the PTX, or the compiler's messages if that fails.
/// - `user_file(path)` returns the name to record for a file if it is the user's, and `None` if it is a library's.
///
/// # Errors
///
/// Returns the compiler's messages if `compile` fails even with every probe disabled, or a message of its own if the
/// debug information cannot be read.
pub fn describe(
    ptx: &str,
    constexpr: &[Constexpr],
    compile: impl Fn(&str) -> Result<String, String>,
    user_file: impl Fn(&str) -> Option<String>,
) -> Result<Description, String> {
    let mut globals = find_globals(ptx);
    if globals.is_empty() && constexpr.is_empty() {
        return Ok(Description { revision: REVISION, ..Description::default() });
    }
    let mut probes = first_probes(&mut globals);
    let constexpr = Vec::from_iter(constexpr.iter().map(|it| (it, probes.add(Probe::Constant(it.name.clone())))));
    let mut passes = 0;
    let mut has_probed_c_linkage = false;
    loop {
        let debug_ptx = match compile(&probes.code()) {
            Ok(ptx) => ptx,
            Err(messages) if probes.disable_failed(&messages) => continue,
            Err(messages) => return Err(messages),
        };
        let mut dwarf =
            Dwarf::read(&debug_ptx).map_err(|error| format!("its debugging information cannot be read: {error}"))?;
        let user_files: HashMap<_, _> =
            dwarf.files.iter().filter_map(|(&number, path)| Some((number, user_file(path)?))).collect();
        let compiled_count = probes.count();
        let entries = with_entries(&globals, &dwarf);
        let mut identities = Identities::read(&dwarf, &debug_ptx);
        link_globals(&entries, &dwarf, &mut identities);
        identities.follow_fields(&dwarf, &user_files, &mut probes);
        dwarf.redirect(&identities.duplicates);

        let mut translator = Translator::new(&dwarf, &identities.results, user_files);
        let items = translate_globals(&entries, &dwarf, &mut translator);
        let constants = translate_constants(&constexpr, &debug_ptx, &dwarf, &mut translator)?;
        let (description, unprobed) = translator.finish(items);

        // Once the fields lead to no new probe, two fallbacks try to reach the types that have been missed.
        let has_missed_any = probes.has_disabled_any() || !unprobed.is_empty();
        if probes.count() == compiled_count && has_missed_any && !has_probed_c_linkage {
            probe_c_linkage(&mut globals, &compile, &mut probes);
            has_probed_c_linkage = true;
        }
        // A kernel that no probe can name may still take a struct that is in the global namespace.
        if probes.count() == compiled_count {
            for name in unprobed {
                probes.add(Probe::GlobalType(name));
            }
        }
        passes += 1;
        if probes.count() == compiled_count || passes == MAX_PASSES {
            return Ok(Description { constants, ..description });
        }
    }
}

/// A kernel or a variable that is to be described.
struct Global {
    symbol: Symbol,
    /// The number of a kernel's parameters, or `None` for a variable.
    parameter_count: Option<usize>,
    /// The probe of each parameter, or the one probe of a variable.
    probes: Vec<ProbeId>,
}

impl Global {
    /// Adds the probes. A variable's uses its qualified `name`, and a kernel's use the type of a pointer to it.
    fn add_probes(&mut self, name: &str, kernel_type: &str, probes: &mut Probes) {
        let parameter = |index| Probe::Parameter { kernel_type: kernel_type.into(), index };
        self.probes = match self.parameter_count {
            Some(count) => (0..count).map(|index| probes.add(parameter(index))).collect(),
            None => vec![probes.add(Probe::Variable(name.into()))],
        };
    }

    /// Whether the symbol is unmangled, as it is for `extern "C"`.
    fn has_c_linkage(&self) -> bool {
        self.symbol.parameters.is_none() && !self.symbol.name.contains([':', '<'])
    }
}

/// Lists the kernels and variables in `ptx`. This relies on the compiler writing each parameter on a line of its own.
fn find_globals(ptx: &str) -> Vec<Global> {
    let mut globals = Vec::new();
    let mut lines = ptx.lines();
    while let Some(line) = lines.next() {
        let line = line.trim_start_matches(".visible ").trim_start_matches(".weak ");
        let (name, parameter_count) = if let Some(rest) = line.strip_prefix(".entry ") {
            let count = lines.clone().take_while(|line| line.trim_start().starts_with(".param")).count();
            (rest.split('(').next(), Some(count))
        } else if line.starts_with(".global ") || line.starts_with(".const ") {
            (line.split(['[', '=', ';']).next().and_then(|start| start.split_whitespace().next_back()), None)
        } else {
            continue;
        };
        if let Some(name) = name.map(str::trim).filter(|name| is_users(name)) {
            globals.push(Global { symbol: Symbol::new(name), parameter_count, probes: Vec::new() });
        }
    }
    globals
}

fn first_probes(globals: &mut [Global]) -> Probes {
    let mut probes = Probes::default();
    let names: Vec<_> = globals.iter().map(|global| global.symbol.name.clone()).collect();
    for (global, name) in globals.iter_mut().zip(&names) {
        // A lambda's type is demangled with braces, and source code cannot name it.
        if global.symbol.signature().contains('{') {
            continue;
        }
        let is_overloaded = names.iter().filter(|&other| other == name).count() > 1;
        let kernel_type = match &global.symbol.parameters {
            Some(types) if is_overloaded || name.contains('<') => format!("void (*)({})", types.join(", ")),
            _ => format!("decltype(&::{name})"),
        };
        global.add_probes(name, &kernel_type, &mut probes);
    }
    probes
}

/// Replaces the probes of `extern "C"` kernels and variables that are in namespaces, which their symbols do not show.
fn probe_c_linkage(globals: &mut [Global], compile: impl Fn(&str) -> Result<String, String>, probes: &mut Probes) {
    let unmangled: Vec<_> = globals.iter_mut().filter(|global| global.has_c_linkage()).collect();
    if unmangled.is_empty() {
        return;
    }
    let names = unmangled.iter().map(|global| (&*global.symbol.name, global.parameter_count.is_some()));
    let Err(messages) = compile(&conflicting_declarations(names)) else { return };
    for global in unmangled {
        if let Some(name) = find_qualified_name(&messages, &global.symbol.name) {
            global.add_probes(&name, &format!("decltype(&::{name})"), probes);
        }
    }
}

/// Pairs each kernel and variable with its DWARF entry, and leaves out those that have none.
fn with_entries<'a>(globals: &'a [Global], dwarf: &Dwarf) -> Vec<(&'a Global, EntryId)> {
    let signature = |entry: &Entry| {
        let symbol = if entry.linkage_name.is_empty() { &entry.name } else { &entry.linkage_name };
        Symbol::new(symbol).signature()
    };
    let ids: HashMap<_, _> = dwarf.globals.iter().map(|&id| (signature(&dwarf.entries[&id]), id)).collect();
    globals.iter().filter_map(|global| Some((global, *ids.get(&global.symbol.signature())?))).collect()
}

/// Links the types of the parameters and the variables to their probes.
fn link_globals(entries: &[(&Global, EntryId)], dwarf: &Dwarf, identities: &mut Identities) {
    for (global, id) in entries {
        let entry = &dwarf.entries[id];
        let uses = match global.parameter_count {
            Some(_) => dwarf.children(entry, DW_TAG_formal_parameter).collect(),
            None => vec![entry],
        };
        // If DWARF lacks a parameter, the others cannot be matched with their probes.
        if uses.len() != global.probes.len() {
            continue;
        }
        for (used, &probe) in uses.into_iter().zip(&global.probes) {
            identities.link(dwarf, used.ty, probe);
        }
    }
}

fn translate_globals(entries: &[(&Global, EntryId)], dwarf: &Dwarf, translator: &mut Translator) -> Vec<Item> {
    let mut items = Vec::new();
    for (global, id) in entries {
        let entry = &dwarf.entries[id];
        items.push(Item {
            signature: global.symbol.signature(),
            place: translator.location(entry),
            role: translator.role(entry, global.parameter_count),
        });
    }
    items.sort_by_cached_key(|item| item.place.as_ref().map(|place| (place.file.clone(), place.line)));
    items
}

/// Reads the type of each [`Probe::Constant`] from DWARF, and its value from the PTX. Keeps those that are numbers.
fn translate_constants(
    probed: &[(&Constexpr, ProbeId)],
    debug_ptx: &str,
    dwarf: &Dwarf,
    translator: &mut Translator,
) -> Result<Vec<Constant>, String> {
    let mut constants = Vec::new();
    if probed.is_empty() {
        return Ok(constants);
    }
    let ptx = read(debug_ptx).map_err(|error| error.to_string())?;
    let mut types: HashMap<_, _> =
        dwarf.globals.iter().map(|id| &dwarf.entries[id]).map(|entry| (&*entry.name, entry.ty)).collect();
    for (constexpr, probe) in probed {
        let symbol = format!("{CONSTANT_PREFIX}{probe}");
        // A variable that is declared twice has one probe, which only its first declaration finds.
        let Some(ty) = types.remove(&*symbol) else { continue };
        let of = match translator.value_type(ty, "") {
            Type::Number(Scalar::Unsigned(8)) if constexpr.is_size_t => Type::Size,
            of @ (Type::Number(_) | Type::Char) => of,
            _ => continue,
        };
        let Some(bits) = initial_bits(&ptx, &symbol) else { continue };
        constants.push(Constant { name: constexpr.name.clone(), place: constexpr.place.clone(), of, bits });
    }
    Ok(constants)
}

/// Returns the bits of a scalar variable's initial value.
fn initial_bits(ptx: &Ptx, name: &str) -> Option<u64> {
    let Some(initial) = ptx.variable_named(name)?.initial else { return Some(0) };
    let mut bits = None;
    let parsed = initial.initializer(|value| {
        bits = match value {
            InitialValue::Literal(Literal::Integer(integer)) => Some(integer as u64),
            InitialValue::Literal(Literal::Single(single)) => Some(single.into()),
            InitialValue::Literal(Literal::Double(double)) => Some(double.to_bits()),
            InitialValue::Address(..) => None,
        };
        Ok(())
    });
    parsed.ok().and(bits)
}
