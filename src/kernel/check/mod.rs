//! Type checking: compares the Rust declarations of kernels and variables with their PTX. It needs no GPU.
//!
//! PTX from cugl-build or NVRTC carries a *description*: a comment that lists the C++ types of its kernels and
//! variables. `described` compares declarations with that. For other PTX, `undescribed` uses what the parameters' sizes
//! and the mangled names reveal.
//!
//! Throughout this module, `ours` is the Rust side of a comparison and `theirs` is the C++ side.

mod described;
mod layouts;
mod lookups;
mod mangled;
mod undescribed;

pub(crate) use lookups::LinearLookups;

use super::declare::{Form, Item, Parameter, Parts, RustType, Signature};
use crate::error::{Error, Result};
use cugl_ptx::description::number::DataModel;
use cugl_ptx::description::symbol::{Symbol, arguments, scope_and_name};
use cugl_ptx::description::{Description, PointerMember, Role, Type};
use cugl_ptx::guard::{self, Guarded};
use cugl_ptx::{self as ptx, Function, Ptx, RequiredDimensions, Value, cooperative};

/// A declared parameter, with what the PTX says about how to pass it.
#[derive(Clone, Debug)]
pub(crate) struct CheckedParameter {
    pub declared: Parameter,
    /// The parameter's size in the PTX. For an image, 8 bytes mean a bare surface or texture object.
    pub bytes: usize,
    /// The alignment that the kernel assumes of the memory that the parameter points to.
    pub align: usize,
    /// The 1-D texture lookups in the kernel. They are collected only if the kernel takes a texture.
    pub lookups: LinearLookups,
    /// The size of the kernel's texel, for a `cugl::Surface` of a struct. Numeric texels are checked by type instead.
    pub texel_bytes: Option<usize>,
    /// The pointers in a struct that is declared as `Lent`.
    pub members: Vec<PointerMember>,
}

impl CheckedParameter {
    /// What the parameter refers to, as the guards need to know it.
    pub fn kind(&self) -> guard::Parameter {
        match self.declared.form {
            Form::Value if self.declared.is_lent => guard::Parameter::Struct(self.members.clone()),
            Form::Value => guard::Parameter::Value,
            Form::Pointer | Form::Slice => guard::Parameter::Memory { align: self.align },
            Form::List => guard::Parameter::List { align: self.align },
            Form::Surface(shape) => guard::Parameter::Image { is_texture: false, geometry: shape.map(Into::into) },
            // A kernel that calls `tex1Dfetch` may be given a buffer for a flat texture, and that allows no other lookup.
            Form::Texture(shape) => {
                let geometry = shape.filter(|_| !self.lookups.fetches).map(Into::into);
                guard::Parameter::Image { is_texture: true, geometry }
            }
        }
    }
}

/// A declared kernel or variable that has been found in the PTX. A variable has only a `symbol`.
#[derive(Debug, Default)]
pub(crate) struct ResolvedItem {
    /// The name in the PTX.
    pub symbol: String,
    pub parameters: Vec<CheckedParameter>,
    /// The block and cluster sizes that the kernel requires.
    pub required: RequiredDimensions,
    /// Whether the kernel may follow a pointer that is stored in memory.
    pub follows_pointers: bool,
    /// Whether the kernel synchronises its whole grid.
    pub is_cooperative: bool,
    /// The kernel with its guards, if it is declared as safe.
    pub guarded: Option<Guarded>,
}

/// Finds each item in the PTX, checks its types, and guards it if it is a safe kernel. The results are in the order of
/// `items`.
pub(crate) fn check(items: &[Item], text: &str) -> Result<Vec<ResolvedItem>> {
    let ptx = ptx::read(text)?;
    let description = Description::from_ptx(text).transpose().map_err(|damage| Error::MalformedPtx {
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
        Signature::Kernel(ref parameters) => {
            let found = choose(item, "kernel", &kernels, |symbol, entry| {
                check_kernel(parameters, symbol, entry, &ptx, description, models)
            })?;
            if item.is_safe { with_guards(item, found, &ptx, text) } else { Ok(found) }
        }
        Signature::Variable { element, is_slice } => choose(item, "variable", &variables, |symbol, value| {
            check_variable(element, is_slice, symbol, value, description)
        }),
    };
    items.iter().map(find).collect()
}

/// Adds the guards to a kernel that has been found. It can then follow no stored pointer.
fn with_guards(item: &Item, found: ResolvedItem, ptx: &Ptx, text: &str) -> Result<ResolvedItem> {
    let entry = ptx.entries.iter().find(|entry| entry.name == found.symbol).expect("the kernel was found there");
    let parameters = Vec::from_iter(found.parameters.iter().map(CheckedParameter::kind));
    match Guarded::new(ptx, entry, &parameters, found.follows_pointers) {
        Ok(guarded) => Ok(ResolvedItem { guarded: Some(guarded), follows_pointers: false, ..found }),
        Err(refusal) => Err(Error::Unguardable { kernel: item.name.into(), problem: refusal.describe(text) }),
    }
}

/// Picks the one overload or template instance that has the item's name and its types.
fn choose<T>(
    item: &Item,
    what: &'static str,
    all: &[(Symbol, &T)],
    fit: impl Fn(&Symbol, &T) -> Result<ResolvedItem, String>,
) -> Result<ResolvedItem> {
    // A name that is written out in full selects only that symbol.
    let is_full = |symbol: &Symbol| symbol.name == item.symbol || symbol.signature() == item.symbol;
    let has_full = all.iter().any(|(symbol, _)| is_full(symbol));
    let named =
        all.iter().filter(|(symbol, _)| if has_full { is_full(symbol) } else { symbol.matches_name(item.symbol) });
    let mut fitting = Vec::new();
    let mut problems = Vec::new();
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

/// Returns the three names that are most like `wanted`. Long names, such as a library's templates, are shortened.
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

/// Looks up a kernel or a variable in the description. The error says why its entry cannot be trusted.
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

/// Checks the declared parameters against one kernel of the PTX. The error says how they differ.
fn check_kernel<'a>(
    ours: &[Parameter],
    symbol: &Symbol,
    entry: &Function<'a>,
    ptx: &Ptx<'a>,
    description: &Description,
    models: &[DataModel],
) -> Result<ResolvedItem, String> {
    let count = entry.parameters.len();
    let place = entry.line.map_or("in the kernel".into(), |line| format!("in the kernel at line {line}"));
    let mangled =
        |index: usize| symbol.parameters.as_ref().filter(|types| types.len() == count).map(|types| &*types[index]);
    let described = match role(symbol, description)? {
        Some(Role::Kernel(described)) if described.len() == count => Some(described),
        _ => None,
    };
    let their_type = |index: usize| match (mangled(index), described) {
        (Some(name), _) => format!("`{name}`"),
        (None, Some(described)) => format!("`{}`", description.name(&described[index].1)),
        (None, None) => undescribed::describe(&entry.parameters[index]),
    };
    if ours.len() != count {
        let list = |types: Vec<String>| format!("{} ({})", types.len(), types.join(", "));
        let ours = list(ours.iter().map(|declared| format!("`{declared}`")).collect());
        let theirs = list((0..count).map(their_type).collect());
        return Err(format!("the parameters are {ours} in Rust, and {theirs} {place}"));
    }

    let has_texture = ours.iter().any(|declared| matches!(declared.form, Form::Texture(_)));
    let lookups =
        if has_texture { LinearLookups::among(ptx.reachable_tokens(entry)) } else { LinearLookups::default() };
    let mut parameters = Vec::with_capacity(count);
    for (index, (&declared, found)) in ours.iter().zip(&entry.parameters).enumerate() {
        let is_value = declared.form == Form::Value;
        let described_type = described.map(|described| &described[index].1);
        let outcome = match described_type {
            _ if is_value && declared.element.bytes != found.bytes => {
                Err(format!("{} bytes against {}", declared.element.bytes, found.bytes))
            }
            _ if !is_value && !undescribed::by_size(&declared, found) => Err(String::new()),
            Some(theirs) => described::parameter(declared, theirs, description),
            None if declared.is_lent => Err("only PTX from cugl-build, `compile` or `Live` can take a `Lent`".into()),
            None => match undescribed::parameter(&declared, mangled(index), found, models) {
                Some(align) => Ok((declared, align)),
                None => Err(String::new()),
            },
        };
        let (declared, align) = outcome.map_err(|detail| {
            format!(
                "parameter {}, `{}`, is `{declared}` in Rust, and {} {place}{}",
                index + 1,
                declared.name,
                their_type(index),
                in_brackets(detail)
            )
        })?;
        let texel_bytes = match described_type {
            Some(&Type::Image { texel: None, texel_bytes, .. }) => texel_bytes,
            _ => None,
        };
        let lent_type = described_type.filter(|_| declared.is_lent);
        let members = lent_type.map_or(Vec::new(), |theirs| description.pointer_members(declared.name, theirs));
        parameters.push(CheckedParameter { declared, bytes: found.bytes, align, lookups, texel_bytes, members });
    }
    if let Some(described) = described {
        described::check_order(ours, described)?;
    }

    let kinds = Vec::from_iter(parameters.iter().map(CheckedParameter::kind));
    let follows_pointers = description.reaches_pointer(described.map_or(&[], Vec::as_slice), &kinds, ptx, entry)
        || ours.iter().any(|declared| matches!(declared.element.parts, Parts::Pointer(_)));
    Ok(ResolvedItem {
        symbol: entry.name.into(),
        parameters,
        required: entry.required,
        follows_pointers,
        is_cooperative: cooperative::syncs_grid(ptx, entry),
        guarded: None,
    })
}

/// Checks a declared variable against one variable of the PTX. The error says how they differ.
fn check_variable(
    element: RustType,
    is_slice: bool,
    symbol: &Symbol,
    found: &Value,
    description: &Description,
) -> Result<ResolvedItem, String> {
    let name = if is_slice { format!("[{}]", element.name) } else { element.name.into() };
    match role(symbol, description)? {
        Some(Role::Variable(theirs)) if description.bytes(theirs) == found.bytes => {
            described::variable(element, is_slice, theirs, description).map_err(|detail| {
                format!("it is `{name}` in Rust, and `{}` in C++{}", description.name(theirs), in_brackets(detail))
            })?
        }
        _ if undescribed::variable(element, is_slice, found) => {}
        _ => return Err(format!("it is `{name}` in Rust, and {} in the PTX", undescribed::describe(found))),
    }
    Ok(ResolvedItem { symbol: found.name.into(), ..ResolvedItem::default() })
}
