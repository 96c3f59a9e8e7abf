//! Links the PTX of several source files into one module.
//!
//! Guards and the CPU backend need every function that a kernel calls, so cugl links PTX itself and not machine code.
//! The result has the kernels and the variables of one file, the *main unit*, and whatever those reach in the others.
//! Everything else is left out, including the kernels that only CUB's and Thrust's host code can launch.

mod print;
mod resolve;
mod symbols;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};

use crate::description::Description;
use crate::description::symbol::{Symbol, is_library_kernel, is_users, without_static_prefix};
use crate::read;
use resolve::{Id, Resolver};
use symbols::{Kind, Linkage, Symbols};

/// The option with which nvcc and NVRTC write PTX that can be linked.
pub const RELOCATABLE_FLAG: &str = "--relocatable-device-code=true";

/// One source file, compiled with [`RELOCATABLE_FLAG`] unless it is linked alone.
#[derive(Clone, Copy, Debug)]
pub struct Unit<'a> {
    /// The file's path, for messages.
    pub name: &'a str,
    /// The PTX with its description, or the compiler's error. That is reported only if a symbol is missing.
    pub ptx: Result<&'a str, &'a str>,
}

/// The result of [`link`].
#[derive(Debug)]
pub struct Linked {
    /// The module. Its description includes the variables that came from other units.
    pub ptx: String,
    /// The indices of the units, apart from the main one, that the module has something of.
    pub used: BTreeSet<usize>,
    /// A line for each variable whose value another file's kernels will not see.
    pub warnings: String,
}

/// Whether a module refers to a function or a variable that neither it nor the driver defines.
pub fn has_undefined_symbols(ptx: &str) -> bool {
    ptx.contains(".extern") && Symbols::read("", ptx).is_ok_and(|symbols| symbols.has_undefined())
}

/// Whether a file must be compiled again with [`RELOCATABLE_FLAG`], given the flags, PTX and log of a plain compilation.
pub fn may_need_linking(flags: &[impl AsRef<std::ffi::OsStr>], ptx: &str, log: &str) -> bool {
    // A plain compilation turns an `extern` variable into a definition, and only its warning 20044 reveals that.
    let hides_warnings = |flag: &str| {
        matches!(flag, "-w" | "--disable-warnings")
            || ["isystem", "system-include", "suppress"].iter().any(|it| flag.contains(it))
    };
    let is_silent = flags.iter().any(|flag| hides_warnings(&flag.as_ref().to_string_lossy()));
    is_silent || log.contains("#20044") || has_undefined_symbols(ptx)
}

/// Whether the first of `units` lacks only variables that no unit defines. A plain compilation makes those its own.
pub fn stands_alone(units: &[Unit]) -> bool {
    let tables =
        Vec::from_iter(units.iter().map(|it| Symbols::read(it.name, it.ptx.ok()?).ok()).map(Option::unwrap_or_default));
    let is_defined = |name| {
        let mut namesakes = tables.iter().filter_map(|table| Some(&table.entries[table.index_of(name)?]));
        namesakes.any(|entry| matches!(entry.linkage, Linkage::Visible | Linkage::Weak))
    };
    let mut missing = tables[0].entries.iter().filter(|entry| entry.linkage == Linkage::Undefined);
    missing.all(|entry| entry.is_stored_variable() && !is_defined(entry.name))
}

/// Whether a module has kernels that [`link`] would leave out.
pub fn has_library_kernels(ptx: &str) -> bool {
    read(ptx).is_ok_and(|ptx| ptx.entries.iter().any(|entry| is_library_kernel(entry.name)))
}

/// Links the first of `units` with the others.
///
/// A unit's own definition of a name comes first, then the main unit's, and then that of the one other unit that has it.
/// So files that need nothing from each other may use the same names.
///
/// # Errors
///
/// Returns a message if the main unit is not PTX, or if something that it reaches is defined nowhere, in two units, or
/// with another type than it is declared with.
pub fn link(units: &[Unit]) -> Result<Linked, String> {
    let mut tables = Vec::new();
    let mut failures = String::new();
    for &Unit { name, ptx } in units {
        match ptx {
            Ok(ptx) => tables.push(Symbols::read(name, ptx).map_err(|error| format!("{name}: {error}"))?),
            Err(failure) if tables.is_empty() => return Err(failure.into()),
            Err(failure) => {
                failures += &format!("\n{name} could not be searched for it:\n{failure}");
                tables.push(Symbols::default());
            }
        }
    }
    let mut resolver = Resolver::new(&tables, &failures);
    let reached = resolver.reach_from_main()?;
    let names = choose_names(&tables, &reached);
    let mut ptx = print::module(&resolver, &reached, &names).map_err(|error| error.to_string())?;
    if let Some(description) = merged_description(&tables, &reached, &names) {
        ptx += &description.comment();
    }
    let used = reached.iter().map(|id| id.unit).filter(|&unit| unit > 0).collect();
    Ok(Linked { ptx, used, warnings: unshared_variables(&tables, &mut resolver, &reached) })
}

/// Gives each symbol a name of its own. The main unit's symbols keep theirs, and so does any other that can.
fn choose_names(tables: &[Symbols], reached: &BTreeSet<Id>) -> HashMap<Id, String> {
    let mut names = HashMap::new();
    let mut taken = BTreeSet::new();
    for &id in reached {
        let symbol = id.symbol(tables);
        let mut name = without_static_prefix(symbol.name).to_owned();
        // Rust finds a variable by its demangled name, which two symbols may have in common.
        let is_visible_to_rust = symbol.is_stored_variable() && is_users(&name);
        let key = |name: &str| if is_visible_to_rust { Symbol::new(name).name } else { name.into() };
        if taken.contains(&key(&name)) && is_visible_to_rust {
            name = identifier(&format!("{}_{}", tables[id.unit].stem(), key(&name)));
        }
        while !taken.insert(key(&name)) {
            name += if is_visible_to_rust { "_" } else { "$" };
        }
        names.insert(id, name);
    }
    names
}

/// Turns any text into a name that is valid in PTX.
fn identifier(text: &str) -> String {
    let name = text.replace("::", "_").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("file_{name}") }
}

/// Returns the main unit's description, with the variables that the module has from other units.
fn merged_description(tables: &[Symbols], reached: &BTreeSet<Id>, names: &HashMap<Id, String>) -> Option<Description> {
    let description_of = |unit: usize| Description::from_ptx(tables[unit].text)?.ok();
    let mut description = description_of(0)?;
    for unit in 1..tables.len() {
        let variables = reached.iter().filter(|id| id.unit == unit && id.symbol(tables).is_stored_variable());
        let signature = |symbol: &str| Symbol::new(symbol).signature();
        let renames =
            HashMap::from_iter(variables.map(|id| (signature(id.symbol(tables).name), signature(&names[id]))));
        if !renames.is_empty()
            && let Some(other) = description_of(unit)
        {
            description.import_variables(other, &renames);
        }
    }
    Some(description)
}

/// Warns of each variable that the kernels of the main unit and of another both use, because each module has a copy.
///
/// A variable whose initial value is not zero is usually a table, whose copies stay equal, so it gets no warning.
fn unshared_variables(tables: &[Symbols], resolver: &mut Resolver, reached: &BTreeSet<Id>) -> String {
    let is_state = |id: &&Id| {
        let symbol = id.symbol(tables);
        matches!(symbol.kind, Kind::Variable { is_initialized: false, .. })
            && symbol.is_stored_variable()
            && is_users(symbol.name)
    };
    let mut warnings = String::new();
    if !reached.iter().any(|id| is_state(&id)) {
        return warnings;
    }
    let ours = resolver.reach_from_kernels(0);
    for other in 1..tables.len() {
        for id in resolver.reach_from_kernels(other).intersection(&ours).filter(is_state) {
            warnings += &format!(
                "The kernels of {} and of {} both use `{}`, but each file's `Kernels` has its own copy of it. To share \
                 its value, put those kernels in one file.\n",
                tables[0].name,
                tables[other].name,
                Symbol::new(id.symbol(tables).name).name
            );
        }
    }
    warnings
}
