//! Compares declarations with PTX. It needs no GPU.

use super::declaration::{Form, Item, Parameter, Signature};
use super::fields::{Parts, RustType};
use super::layouts::has_pointer;
use super::textures::RowLookups;
use super::{described, undescribed};
use crate::error::{Error, Result};
use cugl_ptx::description::number::DataModel;
use cugl_ptx::description::symbol::{Symbol, arguments, scope_and_name};
use cugl_ptx::description::{Description, Role, Type};
use cugl_ptx::{self as ptx, Function, Ptx, Required, Value};

/// How the kernel takes one parameter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passing {
    pub declared: Parameter,
    /// How many bytes of the argument it takes. For an image, 8 are the bare surface or texture object.
    pub bytes: usize,
    /// The alignment that its memory needs.
    pub align: usize,
    /// Those of its kernel, if it is a texture.
    pub lookups: RowLookups,
    /// The size of the kernel's texel, if it is a `cugl::Surface` of a struct. A texel of numbers is checked in full.
    pub texel_bytes: Option<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Match {
    /// The name in the PTX.
    pub symbol: String,
    pub parameters: Vec<Passing>,
    pub required: Required,
    /// Whether it may follow a pointer that is stored in memory.
    pub follows_pointers: bool,
}

/// Finds each item in the PTX.
pub(super) fn check(items: &[Item], text: &str) -> Result<Vec<Match>> {
    let ptx = ptx::read(text)?;
    let description = Description::of(text).transpose().map_err(|damage| Error::MalformedPtx {
        line: text.lines().position(|line| line.starts_with("//@")).unwrap_or(0) + 1,
        problem: format!("the description of its kernels is damaged: {damage}"),
    })?;
    let description = &description.unwrap_or_default();
    let kernels: Vec<_> = ptx.entries.iter().map(|entry| (Symbol::new(entry.name), entry)).collect();
    let variables = ptx.variables.iter().filter(|variable| variable.is_stored()).map(|variable| &variable.value);
    let variables = variables.filter(|variable| !variable.name.starts_with('$'));
    let variables: Vec<_> = variables.map(|variable| (Symbol::new(variable.name), variable)).collect();
    let models = undescribed::data_models(&kernels);
    let find = |item: &Item| match item.signature {
        Signature::Kernel(ref parameters) => choose(item, "kernel", &kernels, |symbol, entry| {
            kernel(parameters, symbol, entry, &ptx, description, models)
        }),
        Signature::Variable { element, is_slice } => choose(item, "variable", &variables, |symbol, value| {
            variable(element, is_slice, symbol, value, description)
        }),
    };
    items.iter().map(find).collect()
}

/// Takes the one candidate that has the item's name and fits it, among overloads and template instances.
fn choose<T>(
    item: &Item,
    what: &'static str,
    all: &[(Symbol, &T)],
    fit: impl Fn(&Symbol, &T) -> Result<Match, String>,
) -> Result<Match> {
    // A name that is written out in full means that one.
    let is_full = |symbol: &Symbol| symbol.name == item.symbol || symbol.signature() == item.symbol;
    let has_full = all.iter().any(|(symbol, _)| is_full(symbol));
    let named =
        all.iter().filter(|(symbol, _)| if has_full { is_full(symbol) } else { symbol.answers_to(item.symbol) });
    let (mut fitting, mut problems) = (Vec::new(), Vec::new());
    for (symbol, candidate) in named {
        match fit(symbol, candidate) {
            Ok(found) => fitting.push((symbol, found)),
            Err(problem) if symbol.name == item.name => problems.push(problem),
            Err(problem) => problems.push(format!("as `{}`, {problem}", symbol.name)),
        }
    }
    let mismatch = |problem| Error::KernelMismatch { name: item.name.into(), problem };
    match fitting.len() {
        1 => Ok(fitting.remove(0).1),
        0 if problems.is_empty() => {
            let available = nearest(item.symbol, all.iter().map(|(symbol, _)| &*symbol.name));
            Err(Error::NotInPtx { what, name: item.symbol.into(), available })
        }
        0 => Err(mismatch(problems.join("; "))),
        _ => {
            let is_overloaded = fitting[0].0.name == fitting[1].0.name;
            let names = Vec::from_iter(
                fitting.iter().map(|(it, _)| if is_overloaded { it.signature() } else { it.name.clone() }),
            );
            Err(mismatch(format!("it could be any of {names:?}, so name one with `= \"{}\"`", names[0])))
        }
    }
}

/// The few names that are most like `wanted`. A library's, with its long list of template arguments, is cut short.
fn nearest<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let bare = |name: &str| {
        let name = scope_and_name(name).1;
        arguments(name, ['<', '>']).map_or(name, |(name, _)| name).to_lowercase()
    };
    let mut all =
        Vec::from_iter(names.map(|name| (strsim::normalized_damerau_levenshtein(&bare(wanted), &bare(name)), name)));
    all.sort_by(|first, second| second.0.total_cmp(&first.0).then(first.1.len().cmp(&second.1.len())));
    all.dedup();
    let short = |name: &str| {
        if name.len() > 60 {
            format!("…{}", scope_and_name(name).1.split('<').next().unwrap_or(name))
        } else {
            name.into()
        }
    };
    all.into_iter().take(3).map(|(_, name)| short(name)).collect()
}

/// What the description says of a kernel or a variable, if anything, or why that cannot be trusted.
fn role<'a>(symbol: &Symbol, description: &'a Description) -> Result<Option<&'a Role>, String> {
    let signature = symbol.signature();
    let Some(item) = description.items.iter().find(|item| item.signature == signature) else { return Ok(None) };
    match description.refusal(item) {
        Some(why) => Err(why),
        None => Ok(Some(&item.role)),
    }
}

fn in_brackets(detail: String) -> String {
    if detail.is_empty() { detail } else { format!(" ({detail})") }
}

fn kernel(
    ours: &[Parameter],
    symbol: &Symbol,
    entry: &Function,
    ptx: &Ptx,
    all: &Description,
    models: &[DataModel],
) -> Result<Match, String> {
    let count = entry.parameters.len();
    let place = entry.line.map_or("in the kernel".into(), |line| format!("in the kernel at line {line}"));
    let mangled =
        |index: usize| symbol.parameters.as_ref().filter(|types| types.len() == count).map(|types| &*types[index]);
    let known = match role(symbol, all)? {
        Some(Role::Kernel(known)) if known.len() == count => Some(known),
        _ => None,
    };
    let theirs = |index: usize| {
        let name = mangled(index).map(String::from).or_else(|| known.map(|known| all.name(&known[index].1)));
        name.map_or_else(|| undescribed::describe(&entry.parameters[index]), |name| format!("`{name}`"))
    };
    if ours.len() != count {
        let lists = [ours.iter().map(|it| format!("`{it}`")).collect(), Vec::from_iter((0..count).map(theirs))];
        let [ours, theirs] = lists.map(|all| format!("{} ({})", all.len(), all.join(", ")));
        return Err(format!("the parameters are {ours} in Rust, and {theirs} {place}"));
    }
    let has_texture = ours.iter().any(|it| matches!(it.form, Form::Texture(_)));
    let lookups = if has_texture { RowLookups::among(ptx.words_of(entry)) } else { RowLookups::default() };
    let pass = |(index, (&declared, found)): (usize, (&Parameter, &Value))| {
        let is_value = declared.form == Form::Value;
        let outcome = match known {
            _ if is_value && declared.element.bytes != found.bytes => {
                Err(format!("{} bytes against {}", declared.element.bytes, found.bytes))
            }
            _ if !is_value && !undescribed::by_size(&declared, found) => Err(String::new()),
            Some(known) => described::parameter(declared, &known[index].1, all),
            None => undescribed::parameter(&declared, mangled(index), found, models)
                .map(|align| (declared, align))
                .ok_or_else(String::new),
        };
        let (declared, align) = outcome.map_err(|detail| {
            let (number, name, theirs, detail) = (index + 1, declared.name, theirs(index), in_brackets(detail));
            format!("parameter {number}, `{name}`, is `{declared}` in Rust, and {theirs} {place}{detail}")
        })?;
        let texel_bytes = match known.map(|known| &known[index].1) {
            Some(&Type::Image { texel: None, texel_bytes, .. }) => texel_bytes,
            _ => None,
        };
        Ok(Passing { declared, bytes: found.bytes, align, lookups, texel_bytes })
    };
    let parameters = ours.iter().zip(&entry.parameters).enumerate().map(pass).collect::<Result<_, String>>()?;
    known.map_or(Ok(()), |known| described::order(ours, known))?;

    let given = known.into_iter().flatten().map(|(_, of)| match of {
        Type::Pointer { to: of, .. } | Type::Slice { of, .. } | Type::List { of, .. } => &**of,
        _ => of,
    });
    let type_of = |name| match role(&Symbol::new(name), all) {
        Ok(Some(Role::Variable(of))) => Some(of),
        _ => None,
    };
    let has_variables = all.items.iter().any(|it| matches!(it.role, Role::Variable(_)));
    let variables = has_variables.then(|| ptx.variables_of(entry)).into_iter().flatten().filter_map(type_of);
    let follows_pointers =
        has_pointer(all, given.chain(variables)) || ours.iter().any(|it| matches!(it.element.parts, Parts::Pointer(_)));
    Ok(Match { symbol: entry.name.into(), parameters, required: entry.required, follows_pointers })
}

fn variable(
    element: RustType,
    is_slice: bool,
    symbol: &Symbol,
    found: &Value,
    all: &Description,
) -> Result<Match, String> {
    let name = if is_slice { format!("[{}]", element.name) } else { element.name.into() };
    match role(symbol, all)? {
        Some(Role::Variable(theirs)) if all.bytes(theirs) == found.bytes => {
            described::variable(element, is_slice, theirs, all).map_err(|detail| {
                format!("it is `{name}` in Rust, and `{}` in C++{}", all.name(theirs), in_brackets(detail))
            })?
        }
        _ if undescribed::variable(element, is_slice, found) => {}
        _ => return Err(format!("it is `{name}` in Rust, and {} in the PTX", undescribed::describe(found))),
    }
    Ok(Match { symbol: found.name.into(), ..Match::default() })
}
