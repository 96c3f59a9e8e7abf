//! The C++ name in a mangled symbol.

/// A kernel's or a variable's name in the source, with a kernel's parameters unless it is `extern "C"`.
pub struct Symbol {
    /// With its namespaces and template arguments.
    pub name: String,
    pub parameters: Option<Vec<String>>,
}

/// Splits at each `mark` that is outside all brackets.
fn split(text: &str, mark: char) -> Vec<&str> {
    let mut depth = 0;
    let outside = |c| {
        depth += i32::from("<([".contains(c)) - i32::from(">)]".contains(c));
        depth == 0 && c == mark
    };
    text.split(outside).map(str::trim).collect()
}

/// Parts `name<arguments>` or `name(arguments)` at the bracket that the last one closes.
pub fn arguments(text: &str, [open, close]: [char; 2]) -> Option<(&str, Vec<&str>)> {
    let (inner, mut depth) = (text.strip_suffix(close)?, 1);
    let start = inner.rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    })?;
    Some((&inner[..start], split(&inner[start + 1..], ',').into_iter().filter(|part| !part.is_empty()).collect()))
}

/// Parts a name at its last `::` that is outside all brackets.
pub fn scope_and_name(full: &str) -> (&str, &str) {
    let name = split(full, ':').pop().unwrap_or(full);
    (full.trim_end().strip_suffix(name).unwrap_or_default().trim_end_matches(':'), name)
}

/// Drops the namespaces that the compiler makes up for what has internal linkage. They differ between its runs.
fn without_hidden_scopes(text: &str) -> String {
    let mut parts = text.split("_INTERNAL_");
    let first = parts.next().unwrap_or_default().to_owned();
    let text = parts.fold(first, |text, part| text + part.split_once("::").map_or(part, |(_, rest)| rest));
    text.replace("(anonymous namespace)::", "")
}

impl Symbol {
    pub fn new(mangled: &str) -> Self {
        let symbol = mangled.starts_with("_Z").then(|| cpp_demangle::Symbol::new(mangled).ok()).flatten();
        let options = cpp_demangle::DemangleOptions::new().no_return_type().hide_expression_literal_types();
        let text = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
        Self::of_signature(&text.map_or(mangled.into(), |text| without_hidden_scopes(&text)))
    }

    pub fn of_signature(text: &str) -> Self {
        match arguments(text, ['(', ')']) {
            Some((name, types)) => {
                Self { name: name.into(), parameters: Some(types.into_iter().map(Into::into).collect()) }
            }
            None => Self { name: text.into(), parameters: None },
        }
    }

    /// The name, and the parameters' types if it has them.
    pub fn signature(&self) -> String {
        self.parameters.as_ref().map_or(self.name.clone(), |types| format!("{}({})", self.name, types.join(", ")))
    }

    /// Whether `wanted` is this name, perhaps without its outer namespaces or its template arguments.
    pub fn answers_to(&self, wanted: &str) -> bool {
        let [name, wanted] = [&*self.name, wanted].map(|name| format!("::{}", name.replace(' ', "")));
        name.ends_with(&wanted) || arguments(&name, ['<', '>']).is_some_and(|(name, _)| name.ends_with(&wanted))
    }
}
