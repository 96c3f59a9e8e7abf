//! Demangles symbols, and takes C++ names apart.

/// The demangled symbol of a kernel or a variable.
pub struct Symbol {
    /// The name, with its namespaces and template arguments.
    pub name: String,
    /// The types of a kernel's parameters, or `None` for a variable or an `extern "C"` kernel.
    pub parameters: Option<Vec<String>>,
}

/// The starts of the mangled names of CUB's and Thrust's kernels, which only their own host code can launch.
const LIBRARY_KERNEL_PREFIXES: [&str; 2] = ["_ZN3cub", "_ZN6thrust"];

/// The starts of the symbols of the compiler's own variables, of functions' static variables and of virtual tables.
const COMPILER_PREFIXES: [&str; 3] = ["$", "_ZZ", "_ZT"];

/// The starts of the demangled names of kernels and variables that are internal to a library.
const LIBRARY_PREFIXES: [&str; 7] =
    ["cub::", "thrust::", "cuda::std::", "cugl::", "cugl_index_error", "__unnamed", "__nv"];

/// Whether a kernel with this symbol is CUB's or Thrust's.
pub(crate) fn is_library_kernel(symbol: &str) -> bool {
    LIBRARY_KERNEL_PREFIXES.iter().any(|prefix| without_static_prefix(symbol).starts_with(prefix))
}

/// Whether a kernel or a variable with this symbol may be the user's, so that Rust may refer to it.
pub(crate) fn is_users(symbol: &str) -> bool {
    let symbol = without_static_prefix(symbol);
    let starts_with_any = |text: &str, prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    !is_library_kernel(symbol)
        && !starts_with_any(symbol, &COMPILER_PREFIXES)
        && !starts_with_any(&Symbol::new(symbol).name, &LIBRARY_PREFIXES)
}

/// Removes the prefix that a static kernel or variable has in relocatable code: `__nv_static_`, and then a length and
/// an identifier of that length for the file, each followed by an underscore.
pub(crate) fn without_static_prefix(symbol: &str) -> &str {
    let strip = || {
        let (len, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(len.parse::<usize>().ok()?..)?.strip_prefix('_')
    };
    strip().unwrap_or(symbol)
}

/// Splits `text` at each `separator` that is outside all brackets.
fn split_outside_brackets(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_split = |c| {
        depth += i32::from("<([".contains(c)) - i32::from(">)]".contains(c));
        depth == 0 && c == separator
    };
    text.split(is_split).map(str::trim).collect()
}

/// Splits `name<a, b>` or `name(a, b)` into the name and the arguments in the last pair of brackets.
///
/// Returns `None` if `text` does not end with such a pair.
pub fn arguments(text: &str, [open, close]: [char; 2]) -> Option<(&str, Vec<&str>)> {
    let inner = text.strip_suffix(close)?;
    let mut depth = 1;
    let start = inner.rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    })?;
    let mut arguments = split_outside_brackets(&inner[start + 1..], ',');
    arguments.retain(|argument| !argument.is_empty());
    Some((&inner[..start], arguments))
}

/// Splits a qualified name at its last `::` that is outside all brackets. The scope is empty if there is none.
pub fn scope_and_name(full: &str) -> (&str, &str) {
    let name = split_outside_brackets(full, ':').pop().unwrap_or(full);
    let scope = full.trim_end().strip_suffix(name).unwrap_or_default().trim_end_matches(':');
    (scope, name)
}

/// Returns a name up to its first template argument list.
pub(super) fn template_name(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

/// Removes the namespaces that the compiler invents for names with internal linkage, which differ between its runs.
fn without_hidden_scopes(text: &str) -> String {
    let mut parts = text.split("_INTERNAL_");
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        kept += part.split_once("::").map_or(part, |(_, rest)| rest);
    }
    kept.replace("(anonymous namespace)::", "")
}

fn demangle(mangled: &str) -> Option<String> {
    if !mangled.starts_with("_Z") {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new().no_return_type().hide_expression_literal_types();
    let text = cpp_demangle::Symbol::new(mangled).ok()?.demangle_with_options(&options).ok()?;
    Some(without_hidden_scopes(&text))
}

impl Symbol {
    /// Demangles a symbol. One that is not mangled, or cannot be demangled, is taken as it is.
    pub fn new(mangled: &str) -> Self {
        let mangled = without_static_prefix(mangled);
        Self::from_signature(demangle(mangled).as_deref().unwrap_or(mangled))
    }

    /// Parses the text that [`Self::signature`] returns.
    pub fn from_signature(text: &str) -> Self {
        match arguments(text, ['(', ')']) {
            Some((name, types)) => {
                Self { name: name.into(), parameters: Some(types.into_iter().map(Into::into).collect()) }
            }
            None => Self { name: text.into(), parameters: None },
        }
    }

    /// Returns the name, followed by the parameter list if that is known, as in `fill(int*, float)`.
    pub fn signature(&self) -> String {
        match &self.parameters {
            Some(types) => format!("{}({})", self.name, types.join(", ")),
            None => self.name.clone(),
        }
    }

    /// Whether `wanted` names this symbol. It may leave out the outer namespaces and the template arguments.
    pub fn matches_name(&self, wanted: &str) -> bool {
        let normalize = |name: &str| format!("::{}", name.replace(' ', ""));
        let name = normalize(&self.name);
        let wanted = normalize(wanted);
        name.ends_with(&wanted) || arguments(&name, ['<', '>']).is_some_and(|(name, _)| name.ends_with(&wanted))
    }
}
