//! Chooses Rust identifiers for C++ names.
//!
//! The bindings have no namespaces, templates or overloads, so each name is flattened, and lengthened only as far as it
//! must be to differ from the others. Users' code depends on the results.

use cugl_ptx::description::Definition;
use cugl_ptx::description::number::DataModel;
use cugl_ptx::description::symbol::{Symbol, arguments, scope_and_name};
use unicode_ident::{is_xid_continue, is_xid_start};

/// The keywords that can be used as raw identifiers, separated by spaces.
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final \
    fn for gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait true try \
    type typeof unsafe unsized use virtual where while yield";

/// The keywords that cannot be used as raw identifiers.
const NON_RAW_KEYWORDS: [&str; 5] = ["_", "crate", "self", "Self", "super"];

/// The replacement for each C++ type name in an identifier. A name comes before any shorter one that is part of it.
///
/// `long` and `ulong` are replaced afterwards, because their sizes depend on the data model.
const TYPE_WORDS: [(&str, &str); 15] = [
    ("unsigned long long", "u64"),
    ("unsigned short", "u16"),
    ("unsigned char", "u8"),
    ("unsigned int", "u32"),
    ("signed char", "i8"),
    ("long long", "i64"),
    ("unsigned long", "ulong"),
    ("unsigned", "u32"),
    ("__nv_bfloat16", "bf16"),
    ("__half", "f16"),
    ("double", "f64"),
    ("float", "f32"),
    ("short", "i16"),
    ("int", "i32"),
    ("const", ""),
];

/// Turns any text into a valid identifier that is not in `reserved`.
pub fn identifier(name: &str, reserved: &[&str]) -> String {
    let mut name = name.replace(|c| !is_xid_continue(c), "_");
    if !name.starts_with(|c| c == '_' || is_xid_start(c)) {
        name.insert(0, '_');
    }
    while NON_RAW_KEYWORDS.contains(&&*name) || reserved.contains(&&*name) {
        name.push('_');
    }
    if KEYWORDS.split(' ').any(|keyword| keyword == name) { format!("r#{name}") } else { name }
}

/// Flattens a C++ type into a suffix for an identifier, with no scopes and with Rust's names for numbers.
///
/// For example, `math::Vec<float, 3>` becomes `_Vec_f32_3`.
fn suffix(cpp_type: &str, model: DataModel) -> String {
    let cpp_type = cpp_type.replace("cugl::Slice", "").replace('-', " minus ");
    // Each word gets a space of its own on both sides, so that the replacements match only whole words.
    let mut text = String::new();
    for word in cpp_type.split(|c: char| !is_xid_continue(c) && c != ':').filter(|word| !word.is_empty()) {
        text += &format!(" {} ", word.rsplit(':').next().unwrap_or_default());
    }
    for (cpp, rust) in TYPE_WORDS {
        text = text.replace(&format!(" {} ", cpp.replace(' ', "  ")), &format!(" {rust} "));
    }
    let long_bits = 8 * model.long_bytes();
    let with_underscore = |word: &str| match word {
        "long" => format!("_i{long_bits}"),
        "ulong" => format!("_u{long_bits}"),
        _ => format!("_{word}"),
    };
    text.split_whitespace().map(with_underscore).collect()
}

/// Turns `tileSize` or `tile_size` into `TILE_SIZE`.
fn upper_snake_case(name: &str) -> String {
    let mut upper = String::new();
    let mut follows_lower_case = false;
    for c in name.chars() {
        if follows_lower_case && c.is_uppercase() {
            upper.push('_');
        }
        upper.extend(c.to_uppercase());
        follows_lower_case = c.is_lowercase();
    }
    upper
}

/// The possible Rust names for one C++ name, from the shortest to the longest.
pub struct Candidates(Vec<String>);

impl Candidates {
    pub fn single(name: &str) -> Self {
        Self(vec![name.into()])
    }

    /// Returns two candidates: the name alone, and the name after its scope.
    ///
    /// Both end with the template arguments, and then with `overload`, the parameter types that tell overloads apart.
    fn new(scope: &str, name: &str, overload: &[&str], model: DataModel) -> Self {
        let (name, template_arguments) = arguments(name.trim(), ['<', '>']).unwrap_or((name, Vec::new()));
        let mut short = name.to_owned();
        for cpp_type in template_arguments.iter().chain(overload) {
            short += &suffix(cpp_type, model);
        }
        let long = match suffix(&scope.replace("::", " "), model).strip_prefix('_') {
            Some(scope) => format!("{scope}_{short}"),
            None => short.clone(),
        };
        Self(vec![short, long])
    }

    pub fn for_type(definition: &Definition, model: DataModel) -> Self {
        Self::new(&definition.scope, &definition.name, &[], model)
    }

    /// Returns the candidates for a constant. They are in upper case, because a constant `dt` would turn each `let dt`
    /// of the application's into a pattern.
    pub fn for_constant(qualified_name: &str, model: DataModel) -> Self {
        let (scope, name) = scope_and_name(qualified_name);
        Self(Self::new(scope, name, &[], model).0.iter().map(|name| upper_snake_case(name)).collect())
    }

    /// Returns the candidates for a kernel or a variable. `all` has every symbol of the file, including this one.
    pub fn for_item(symbol: &Symbol, all: &[Symbol], model: DataModel) -> Self {
        let overloads: Vec<_> = all.iter().filter(|other| other.name == symbol.name).collect();
        let mut differing = Vec::new();
        for (index, parameter) in symbol.parameters.iter().flatten().enumerate() {
            let agrees = |other: &&Symbol| other.parameters.iter().flatten().nth(index) == Some(parameter);
            if !overloads.iter().all(agrees) {
                differing.push(parameter.as_str());
            }
        }
        let (scope, name) = scope_and_name(&symbol.name);
        Self::new(scope, name, &differing, model)
    }
}

/// Returns a distinct identifier for each element of `all`, in the same order.
///
/// Each gets its shortest candidate that no other has, or else its longest. If that is taken, a number is appended.
pub fn choose(all: Vec<Candidates>, reserved: &[&str]) -> Vec<String> {
    let mut chosen = Vec::new();
    for (index, Candidates(names)) in all.iter().enumerate() {
        let others = || all[..index].iter().chain(&all[index + 1..]);
        let unique = names.iter().find(|name| others().all(|other| !other.0.contains(name)));
        let stem = unique.or(names.last()).map_or("", String::as_str);

        let mut name = identifier(stem, reserved);
        let mut number = 1;
        while chosen.contains(&name) {
            number += 1;
            name = identifier(&format!("{stem}_{number}"), reserved);
        }
        chosen.push(name);
    }
    chosen
}
