//! Compares declarations with PTX. It needs no GPU.

use super::cpp::{self, CppType, Symbol};
use super::declaration::{Form, Item, Number, Parameter, RustType, Scalar, Signature};
use crate::error::{Error, Result};
use crate::ptx::{self, Class, Function, Required, Value};

/// How the kernel takes one parameter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Passing {
    pub declared: Parameter,
    /// How many bytes of the argument it takes. For an image, 8 are the bare surface or texture object.
    pub bytes: usize,
    /// The alignment that its memory needs.
    pub align: usize,
}

#[derive(Debug)]
pub(super) struct Match {
    /// The name in the PTX.
    pub symbol: String,
    pub parameters: Vec<Passing>,
    pub required: Required,
}

/// Finds each item in the PTX.
pub(super) fn check(items: &[Item], text: &str) -> Result<Vec<Match>> {
    let ptx = ptx::read(text)?;
    let kernels: Vec<_> = ptx.entries.iter().map(|entry| (Symbol::new(entry.name), entry)).collect();
    let variables = ptx.variables.iter().filter(|variable| variable.is_stored()).map(|variable| &variable.value);
    let variables = variables.filter(|variable| !variable.name.starts_with('$'));
    let variables: Vec<_> = variables.map(|variable| (Symbol::new(variable.name), variable)).collect();
    let find = |item: &Item| match item.signature {
        Signature::Kernel(ref parameters) => {
            choose(item, "kernel", &kernels, |symbol, entry| kernel(parameters, symbol, entry))
        }
        Signature::Variable { element, is_slice } => {
            choose(item, "variable", &variables, |_, value| variable(element, is_slice, value))
        }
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
    let is_full = all.iter().any(|(symbol, _)| symbol.name == item.symbol);
    let named = all
        .iter()
        .filter(|(symbol, _)| if is_full { symbol.name == item.symbol } else { symbol.answers_to(item.symbol) });
    let (mut fitting, mut problems) = (Vec::new(), Vec::new());
    for (symbol, candidate) in named {
        match fit(symbol, candidate) {
            Ok(found) => fitting.push((&*symbol.name, found)),
            Err(problem) if symbol.name == item.name => problems.push(problem),
            Err(problem) => problems.push(format!("as `{}`, {problem}", symbol.name)),
        }
    }
    let mismatch = |problem| Error::KernelMismatch { name: item.name.into(), problem };
    match fitting.len() {
        1 => Ok(fitting.remove(0).1),
        0 if problems.is_empty() => {
            let available = all.iter().map(|(symbol, _)| symbol.name.clone()).collect();
            Err(Error::NotInPtx { what, name: item.symbol.into(), available })
        }
        0 => Err(mismatch(problems.join("; "))),
        _ => {
            let names: Vec<_> = fitting.iter().map(|&(name, _)| name).collect();
            Err(mismatch(format!("it could be any of {names:?}, so name one with `= \"{}\"`", names[0])))
        }
    }
}

fn kernel(parameters: &[Parameter], symbol: &Symbol, entry: &Function) -> Result<Match, String> {
    let place = entry.line.map_or("in the kernel".into(), |line| format!("in the kernel at line {line}"));
    let types = symbol.parameters.as_ref().filter(|types| types.len() == entry.parameters.len());
    let theirs =
        |index: usize| types.map_or_else(|| describe(&entry.parameters[index]), |all| format!("`{}`", all[index]));
    if parameters.len() != entry.parameters.len() {
        let ours: Vec<_> = parameters.iter().map(|parameter| format!("`{parameter}`")).collect();
        let theirs: Vec<_> = (0..entry.parameters.len()).map(theirs).collect();
        let [ours, theirs] = [ours, theirs].map(|all| format!("{} ({})", all.len(), all.join(", ")));
        return Err(format!("the parameters are {ours} in Rust, and {theirs} {place}"));
    }
    let pass = |(index, (&declared, found)): (usize, (&Parameter, &Value))| {
        let align = types.map_or(Some(likely_align(declared.element)), |all| by_type(&declared, &all[index], found));
        let sizes = match declared.form == Form::Value && declared.element.bytes != found.bytes {
            true => format!(" ({} bytes against {})", declared.element.bytes, found.bytes),
            false => String::new(),
        };
        let align = align.filter(|_| by_size(&declared, found)).ok_or_else(|| {
            format!(
                "parameter {}, `{}`, is `{declared}` in Rust, and {} {place}{sizes}",
                index + 1,
                declared.name,
                theirs(index)
            )
        })?;
        Ok(Passing { declared, bytes: found.bytes, align })
    };
    let parameters = parameters.iter().zip(&entry.parameters).enumerate().map(pass).collect::<Result<_, String>>()?;
    Ok(Match { symbol: entry.name.into(), parameters, required: entry.required })
}

fn variable(element: RustType, is_slice: bool, found: &Value) -> Result<Match, String> {
    let count = found.bytes.checked_div(element.bytes).filter(|count| count * element.bytes == found.bytes);
    if count.is_some_and(|count| is_slice || count == 1)
        && (found.class == Class::Aggregate || same_class(element, found))
    {
        return Ok(Match { symbol: found.name.into(), parameters: Vec::new(), required: Required::default() });
    }
    let name = if is_slice { format!("[{}]", element.name) } else { element.name.into() };
    Err(format!("it is `{name}` in Rust, and {} in the PTX", describe(found)))
}

fn describe(value: &Value) -> String {
    let bits = value.bytes.saturating_mul(8);
    match value.class {
        Class::Float => format!("a {bits}-bit float"),
        Class::Integer if bits == 64 => "a 64-bit integer or pointer".into(),
        Class::Integer => format!("a {bits}-bit integer"),
        Class::Pointer => "a pointer".into(),
        Class::Bits => format!("a {bits}-bit scalar"),
        Class::Aggregate => format!("a struct or array of {} bytes", value.bytes),
    }
}

/// Whether a value is a float, an integer or a struct on both sides. A Rust struct may wrap any of them.
fn same_class(element: RustType, found: &Value) -> bool {
    let Some(Number { scalar, lanes }) = element.number else { return found.class != Class::Pointer };
    match (found.class, scalar) {
        // C++'s 16-bit floats are structs.
        (Class::Aggregate, _) => {
            element.name.starts_with('[') || matches!(scalar, Scalar::Float(2) | Scalar::BrainFloat)
        }
        (Class::Pointer, _) => false,
        (Class::Bits, _) => lanes == 1,
        (class, scalar) => {
            lanes == 1 && (class == Class::Float) == matches!(scalar, Scalar::Float(_) | Scalar::BrainFloat)
        }
    }
}

/// What the PTX itself can tell.
fn by_size(declared: &Parameter, found: &Value) -> bool {
    match (declared.form, found.class, found.bytes) {
        (Form::Value, _, bytes) => bytes == declared.element.bytes && same_class(declared.element, found),
        (Form::Pointer, Class::Pointer | Class::Integer | Class::Bits, 8) => true,
        (Form::Surface(_) | Form::Texture(_), Class::Integer | Class::Bits, 8) => true,
        (Form::Slice, Class::Aggregate, 16) | (Form::Surface(_), Class::Aggregate, 24) => true,
        (Form::Texture(_), Class::Aggregate, 40) => true,
        _ => false,
    }
}

/// The most that a C++ type of this size is aligned to without asking, as `float4` is for `[f32; 4]`.
fn likely_align(element: RustType) -> usize {
    element.align.max(1 << element.bytes.trailing_zeros().min(4))
}

/// What a mangled name can tell. If the types agree, gives the alignment that the kernel relies on.
fn by_type(declared: &Parameter, name: &str, found: &Value) -> Option<usize> {
    let (cpp, element) = (CppType::new(name), declared.element);
    if matches!(declared.form, Form::Surface(_) | Form::Texture(_)) && name == "unsigned long long" {
        return Some(1);
    }
    if (cpp.form, cpp.writes) != (declared.form, declared.writes) {
        return None;
    }
    let numbers = cpp::numbers(cpp.element);
    if !numbers.is_empty() {
        // A struct may stand for a vector of its size, as a vertex does for a `float4`.
        let same = |theirs: Number| {
            element.number.map_or(theirs.scalar.bytes() * theirs.lanes == element.bytes, |ours| ours == theirs)
        };
        return numbers.into_iter().find(|&(number, _)| same(number)).map(|(_, align)| align.max(element.align));
    }
    // A number may be an enum, and an array a struct, as C++ can pass no array by value. Their sizes are in the PTX.
    let is_by_size = declared.form == Form::Value && (found.class != Class::Aggregate || element.name.starts_with('['));
    let same_name = element.number.is_none() && cpp::is_same_struct(element.name, cpp.element);
    (is_by_size || same_name || cpp.element == "void").then(|| likely_align(element))
}
