//! Writes the Rust that `include_kernels!` includes.
//!
//! `OUT_DIR/cugl-bindings` has `alone/NAME.rs` for a file by itself. For several together it has `shared.rs`, with the types
//! that any two files have in common, and a module in `module/NAME.rs`.

mod docs;
mod items;
mod names;
mod records;
mod types;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use names::identifier;
use types::Types;

use cugl_nvcc::folder::{Result, warn};
use cugl_ptx::description::{Description, Item};

const START: &str = "// Written by cugl-build.\n";

/// A file's description, or why it has none.
type Described = std::result::Result<Description, String>;

/// Each file that this run of the build script has compiled, by its name.
static FILES: Mutex<BTreeMap<String, Described>> = Mutex::new(BTreeMap::new());

fn described(source: &Path, ptx: &str) -> Described {
    let remedy = "Build it where there is an nvcc, with CUGL_WRITE_PTX=1 if the PTX is checked in";
    let cause = match Description::of(ptx) {
        Some(Ok(description)) => return Ok(description),
        Some(Err(damage)) => format!("the description in its PTX is damaged: {damage}"),
        None => "its PTX has no description, as it is of format 1 or nvcc failed with -G".into(),
    };
    Err(format!("{} has no bindings: {cause}. {remedy}, or declare its kernels with `kernels!`.", source.display()))
}

fn warn_of_defects(source: &Path, description: &Description) {
    for definition in description.definitions.iter().filter(|it| it.place.is_some()) {
        if let Some(defect) = &definition.defect {
            warn(&format!("{}: `{}` {defect}", source.display(), definition.qualified_name()));
        }
    }
}

fn takes_lambda(item: &Item) -> bool {
    item.signature.contains('{')
}

/// The types that several files have, each under its key.
struct Shared {
    names: BTreeMap<String, String>,
    code: String,
}

fn shared<'a>(files: impl Iterator<Item = &'a Types<'a>>) -> Shared {
    let mut owners: BTreeMap<&str, Vec<(&Types, usize)>> = BTreeMap::new();
    for types in files {
        types.named().for_each(|(index, key)| owners.entry(key).or_default().push((types, index)));
    }
    owners.retain(|_, owners| owners.len() > 1);
    let candidates = owners.values().map(|all| all[0].0.candidate(all[0].1));
    let names = names::choose(candidates.collect(), types::RESERVED);
    let names: BTreeMap<_, _> = owners.keys().map(|&key| key.to_owned()).zip(names).collect();
    let code = owners.values().map(|all| all[0].0.renamed(&names).definition(all[0].1)).collect();
    Shared { names, code }
}

/// Adds the sources, each with its PTX, and writes the bindings of all so far.
pub fn write(compiled: Vec<(PathBuf, String)>) -> Result<()> {
    let mut files = FILES.lock().unwrap_or_else(PoisonError::into_inner);
    for (source, ptx) in compiled {
        let described = described(&source, &ptx);
        if let Ok(description) = &described {
            warn_of_defects(&source, description);
        }
        files.insert(source.file_stem().unwrap_or_default().to_string_lossy().into(), described);
    }
    let out = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("cugl-bindings");
    _ = fs::remove_dir_all(&out);
    ["alone", "module"].iter().try_for_each(|folder| fs::create_dir_all(out.join(folder)))?;

    let all = Vec::from_iter(files.iter().map(|(name, described)| (name, described.as_ref().map(Types::new))));
    let shared = shared(all.iter().filter_map(|(_, types)| types.as_ref().ok()));
    fs::write(out.join("shared.rs"), format!("{START}\nmod cugl_shared {{{}}}\n", indented(&shared.code)))?;
    for (name, types) in &all {
        let code = |shared: &BTreeMap<String, String>| match types {
            Err(why) => format!("\n::std::compile_error!({why:?});\n"),
            Ok(types) => {
                let one = |(index, key): (usize, &str)| match shared.get(key) {
                    Some(theirs) => {
                        format!(
                            "\n#[allow(unused_imports)]\npub use super::cugl_shared::{theirs} as {};\n",
                            types.name(index)
                        )
                    }
                    None => types.definition(index),
                };
                types.named().map(one).collect::<String>() + &items::kernels(name, types)
            }
        };
        let (module, about) = (identifier(name, &["cugl_shared"]), docs::escaped(&format!("{name}.cu")));
        let body = indented(&code(&shared.names));
        let module = format!("\n/// The bindings of {about}.\n#[allow(non_snake_case)]\npub mod {module} {{{body}}}\n");
        fs::write(out.join(format!("alone/{name}.rs")), alone(name, types.as_ref().ok(), &code(&BTreeMap::new())))?;
        fs::write(out.join(format!("module/{name}.rs")), format!("{START}{module}"))?;
    }
    Ok(())
}

/// The bindings of a file by itself. A private module keeps the app's names from them: a `const N` that was in scope
/// would turn a parameter `N` into a pattern.
fn alone(file: &str, types: Option<&Types>, code: &str) -> String {
    let Some(types) = types else { return format!("{START}{code}") };
    let module = identifier(&format!("cugl_bindings_{file}"), &[]);
    let names = String::from_iter(types.named().flat_map(|(index, _)| [", ", types.name(index)]));
    format!(
        "{START}
#[allow(unused_imports)]
pub use {module}::{{Kernels{names}}};

#[allow(non_snake_case)]
mod {module} {{{}}}
",
        indented(code)
    )
}

fn indented(code: &str) -> String {
    code.lines().map(|line| if line.is_empty() { "\n".into() } else { format!("    {line}\n") }).collect()
}
