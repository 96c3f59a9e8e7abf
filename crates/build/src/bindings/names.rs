//! Rust's names for C++'s.

use cugl_ptx::description::Definition;
use cugl_ptx::description::number::DataModel;
use cugl_ptx::description::symbol::{Symbol, arguments, scope_and_name};

const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum extern false final fn for \
    gen if impl in let loop macro match mod move mut override priv pub ref return static struct trait true try type typeof \
    unsafe unsized use virtual where while yield";

/// These cannot be raw.
const PATHS: [&str; 5] = ["_", "crate", "self", "Self", "super"];

/// The longest first.
const NUMBERS: [(&str, &str); 15] = [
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

/// Makes any text an identifier that is none of the reserved ones.
pub fn identifier(name: &str, reserved: &[&str]) -> String {
    let name: String = name.chars().map(|c| if unicode_ident::is_xid_continue(c) { c } else { '_' }).collect();
    match name {
        _ if !name.starts_with(|c| c == '_' || unicode_ident::is_xid_start(c)) => {
            identifier(&format!("_{name}"), reserved)
        }
        _ if PATHS.contains(&&*name) || reserved.contains(&&*name) => identifier(&(name + "_"), reserved),
        _ if KEYWORDS.split(' ').any(|keyword| keyword == name) => format!("r#{name}"),
        _ => name,
    }
}

/// The words of some types, with no scopes and with Rust's names for numbers: `_f32_3` for `float, 3`.
fn suffix(types: &[&str], model: DataModel) -> String {
    let text = types.join(" , ").replace("cugl::Slice", "").replace('-', " minus ");
    let words = text.split(|c: char| !unicode_ident::is_xid_continue(c) && c != ':').filter(|word| !word.is_empty());
    let words = words.map(|word| format!(" {} ", word.rsplit(':').next().unwrap_or_default()));
    let text = NUMBERS.iter().fold(words.collect(), |text: String, (cpp, rust)| {
        text.replace(&format!(" {} ", cpp.replace(' ', "  ")), &format!(" {rust} "))
    });
    let long_bits = 8 * model.long_bytes();
    let word = |word: &str| match word {
        "long" => format!("_i{long_bits}"),
        "ulong" => format!("_u{long_bits}"),
        _ => format!("_{word}"),
    };
    text.split_whitespace().map(word).collect()
}

/// The ways to name something, from the shortest.
pub struct Candidate(Vec<String>);

impl Candidate {
    pub fn plain(name: &str) -> Self {
        Self(vec![name.into()])
    }

    /// Its name with any template arguments; then with its scope too; then with the types that tell overloads apart.
    fn new(scope: &str, name: &str, overload: &[&str], model: DataModel) -> Self {
        let (name, types) = arguments(name.trim(), ['<', '>']).unwrap_or((name, Vec::new()));
        let name = name.to_owned() + &types.iter().map(|it| suffix(&[it], model)).collect::<String>();
        let scope = suffix(&[&scope.replace("::", " ")], model);
        let scoped = if scope.is_empty() { name.clone() } else { format!("{}_{name}", &scope[1..]) };
        let overload = overload.iter().map(|it| suffix(&[it], model)).collect::<String>();
        Self(vec![name + &overload, scoped + &overload])
    }

    pub fn of_type(definition: &Definition, model: DataModel) -> Self {
        Self::new(&definition.scope, &definition.name, &[], model)
    }

    pub fn of_item(symbol: &Symbol, all: &[Symbol], model: DataModel) -> Self {
        let parameter =
            |symbol: &Symbol, place: usize| symbol.parameters.as_ref().and_then(|all| all.get(place).cloned());
        let overloads = || all.iter().filter(|other| other.name == symbol.name);
        let types = symbol.parameters.iter().flatten().enumerate();
        let differing =
            types.filter(|&(place, own)| overloads().any(|other| parameter(other, place).as_ref() != Some(own)));
        let (scope, name) = scope_and_name(&symbol.name);
        Self::new(scope, name, &Vec::from_iter(differing.map(|(_, own)| &**own)), model)
    }
}

/// Gives each the shortest of its names that no other has, or else a number after the longest.
pub fn choose(all: Vec<Candidate>, reserved: &[&str]) -> Vec<String> {
    let mut chosen: Vec<String> = Vec::new();
    for (index, Candidate(names)) in all.iter().enumerate() {
        let is_own = |name: &&String| all.iter().enumerate().all(|(other, it)| other == index || !it.0.contains(name));
        let name = names.iter().find(is_own).or(names.last()).map_or("", |name| name);
        let mut numbered = [name.into()].into_iter().chain((2..).map(|number| format!("{name}_{number}")));
        let free = numbered.find_map(|name| Some(identifier(&name, reserved)).filter(|name| !chosen.contains(name)));
        chosen.extend(free);
    }
    chosen
}
