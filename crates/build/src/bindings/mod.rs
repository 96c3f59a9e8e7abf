//! Generates the Rust code that `include_kernels!` includes, from the description in each file's PTX.
//!
//! The code goes into `OUT_DIR/cugl-bindings`:
//!
//! | File | Included by | Contents |
//! |---|---|---|
//! | `alone/NAME.rs` | `include_kernels!("NAME")` | The file's kernels, its constants and all its types |
//! | `shared.rs` | `include_kernels!("NAME", "OTHER")` | The types that two or more files have in common |
//! | `module/NAME.rs` | The same | A module with the file's kernels, its constants and its other types |

mod constants;
mod docs;
mod guards;
mod items;
mod names;
mod records;
mod types;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use cugl_nvcc::build_script::cargo::warn;
use cugl_nvcc::build_script::{self, PtxFile};
use cugl_ptx::description::{Description, Item};

use guards::Refusals;
use names::identifier;
use types::Types;

const FIRST_LINE: &str = "// Written by cugl-build.\n";

/// A file's description and its kernels that cannot have guards, or the reason why it has no bindings.
type Analysis = Result<(Description, Refusals), String>;

/// Each file that this run of the build script has compiled.
///
/// A script may compile several folders, and their files can share types.
static FILES: Mutex<BTreeMap<String, Analysis>> = Mutex::new(BTreeMap::new());

/// Adds newly compiled files, and rewrites the bindings of every file so far.
pub fn write(compiled: Vec<PtxFile>) -> build_script::Result<()> {
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    for PtxFile { source, ptx } in compiled {
        let description = read_description(&source, &ptx).and_then(|description| {
            warn_of_defects(&source, &description);
            let refusals = guards::refusals(&ptx, &description);
            Ok((description, refusals.map_err(|error| format!("{} has no bindings: {error}", source.display()))?))
        });
        files.insert(source.file_stem().unwrap_or_default().to_string_lossy().into(), description);
    }
    let out = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("cugl-bindings");
    _ = fs::remove_dir_all(&out);
    fs::create_dir_all(out.join("alone"))?;
    fs::create_dir_all(out.join("module"))?;

    let files: Vec<_> = files
        .iter()
        .map(|(name, file)| (name, file.as_ref().map(|(it, refusals)| (Types::new(it), refusals))))
        .collect();
    let shared = SharedTypes::new(files.iter().filter_map(|(_, file)| Some(&file.as_ref().ok()?.0)));
    fs::write(out.join("shared.rs"), format!("{FIRST_LINE}\nmod cugl_shared {{{}}}\n", indented(&shared.code)))?;
    for (name, file) in &files {
        let (alone, module_body) = match file {
            Ok((types, refusals)) => {
                (file_code(name, types, refusals, &BTreeMap::new()), file_code(name, types, refusals, &shared.names))
            }
            // The error appears only if the program asks for this file's bindings.
            Err(reason) => {
                let error = format!("\n::std::compile_error!({reason:?});\n");
                (error.clone(), error)
            }
        };
        fs::write(out.join(format!("alone/{name}.rs")), format!("{FIRST_LINE}{alone}"))?;
        fs::write(out.join(format!("module/{name}.rs")), format!("{FIRST_LINE}{}", module_code(name, &module_body)))?;
    }
    Ok(())
}

fn read_description(source: &Path, ptx: &str) -> Result<Description, String> {
    let cause = match Description::from_ptx(ptx) {
        Some(Ok(description)) => return Ok(description),
        Some(Err(damage)) => format!("the description in its PTX is damaged: {damage}"),
        None => "its PTX has no description, because it is of format 1 or nvcc failed with -G".into(),
    };
    let remedy = "Build it on a machine that has nvcc, with CUGL_WRITE_PTX=1 if the PTX is checked in";
    Err(format!("{} has no bindings: {cause}. {remedy}, or declare its kernels with `kernels!`.", source.display()))
}

fn warn_of_defects(source: &Path, description: &Description) {
    for definition in description.definitions.iter().filter(|definition| definition.place.is_some()) {
        if let Some(defect) = &definition.defect {
            warn(&format!("{}: `{}` {defect}", source.display(), definition.qualified_name()));
        }
    }
}

/// Whether a kernel takes a lambda. Only a lambda's type is demangled with braces.
fn takes_lambda(item: &Item) -> bool {
    item.signature.contains('{')
}

/// The types that two or more files have in common.
struct SharedTypes {
    /// The Rust name of each type, by its [key](Types::keys).
    names: BTreeMap<String, String>,
    /// The types' definitions.
    code: String,
}

impl SharedTypes {
    fn new<'a>(files: impl Iterator<Item = &'a Types<'a>>) -> Self {
        // For each key: every file that has the type, with the type's index in that file.
        let mut users: BTreeMap<&str, Vec<(&Types, usize)>> = BTreeMap::new();
        for types in files {
            for (index, key) in types.keys() {
                users.entry(key).or_default().push((types, index));
            }
        }
        users.retain(|_, users| users.len() > 1);

        // A shared type is generated from the first file that has it.
        let first_users = || users.values().map(|users| users[0]);
        let candidates = first_users().map(|(types, index)| types.candidates(index)).collect();
        let names = names::choose(candidates, types::RESERVED);
        let names: BTreeMap<_, _> = users.keys().map(|&key| key.to_owned()).zip(names).collect();
        let code = first_users().map(|(types, index)| types.renamed(&names).definition(index)).collect();
        Self { names, code }
    }
}

/// Returns a file's types and its `Kernels`.
fn types_and_kernels(file: &str, types: &Types, refusals: &Refusals, shared: &BTreeMap<String, String>) -> String {
    let mut code = String::new();
    for (index, key) in types.keys() {
        let name = types.name(index);
        code += &match shared.get(key) {
            Some(shared) => format!("\npub use super::super::cugl_shared::{shared} as {name};\n"),
            None => types.definition(index),
        };
    }
    code + &items::kernels(file, types, refusals)
}

/// Wraps a file's bindings in a public module that is named after the file.
fn module_code(file: &str, body: &str) -> String {
    let module = identifier(file, &["cugl_shared"]);
    let source = docs::escape(&format!("{file}.cu"));
    let body = indented(body);
    format!("\n/// Rust bindings for {source}.\n#[allow(non_snake_case)]\npub mod {module} {{{body}}}\n")
}

/// Returns a file's bindings. A type whose key is in `shared` is re-exported instead of defined.
///
/// The kernels are in a private module, so that no constant is in scope. Otherwise a `const N` would turn a parameter
/// `N` into a pattern. The constants are exported by a glob, so an item of the application's may have the same name.
fn file_code(file: &str, types: &Types, refusals: &Refusals, shared: &BTreeMap<String, String>) -> String {
    let module = identifier(&format!("cugl_bindings_{file}"), &[]);
    let names: String = types.keys().flat_map(|(index, _)| [", ", types.name(index)]).collect();
    let body = indented(&types_and_kernels(file, types, refusals, shared));
    let constants = indented(&constants::constants(types));
    format!(
        "
#[allow(unused_imports)]
pub use self::{{{module}::{{Kernels{names}}}, {module}_constants::*}};

#[allow(non_snake_case)]
mod {module} {{{body}}}

#[allow(dead_code, non_snake_case, clippy::approx_constant)]
mod {module}_constants {{{constants}}}
"
    )
}

fn indented(code: &str) -> String {
    code.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("    {line}\n") }).collect()
}
