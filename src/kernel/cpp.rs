//! The C++ names and types in a mangled symbol.

use super::declaration::{Form, Number, Scalar, Shape};

/// A kernel's or a variable's name in the source, with a kernel's parameters unless it is `extern "C"`.
pub(super) struct Symbol {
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
fn arguments(text: &str, [open, close]: [char; 2]) -> Option<(&str, Vec<&str>)> {
    let (inner, mut depth) = (text.strip_suffix(close)?, 1);
    let start = inner.rfind(|c| {
        depth += i32::from(c == close) - i32::from(c == open);
        depth == 0
    })?;
    Some((&inner[..start], split(&inner[start + 1..], ',').into_iter().filter(|part| !part.is_empty()).collect()))
}

/// Whether a Rust and a C++ struct have one name, and agree in those generic arguments that are numbers or their types.
pub(super) fn is_same_struct(rust: &str, cpp: &str) -> bool {
    let [(ours, our_arguments), (theirs, their_arguments)] = [rust, cpp].map(|name| {
        let (name, arguments) = arguments(name, ['<', '>']).unwrap_or((name, Vec::new()));
        (name.rsplit("::").next(), arguments)
    });
    let agree = |(ours, theirs): (&str, &str)| match (
        Number::named(ours),
        numbers(theirs),
        [ours, theirs].map(str::parse::<i128>),
    ) {
        (Some(ours), theirs, _) if !theirs.is_empty() => theirs.iter().any(|&(number, _)| number == ours),
        (.., [Ok(ours), Ok(theirs)]) => ours == theirs,
        _ => true,
    };
    ours == theirs && our_arguments.into_iter().zip(their_arguments).all(agree)
}

impl Symbol {
    pub fn new(mangled: &str) -> Self {
        let symbol = mangled.starts_with("_Z").then(|| cpp_demangle::Symbol::new(mangled).ok()).flatten();
        let options = cpp_demangle::DemangleOptions::new().no_return_type().hide_expression_literal_types();
        let text = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
        let text = text.as_deref().unwrap_or(mangled).replace("(anonymous namespace)::", "");
        match arguments(&text, ['(', ')']) {
            Some((name, types)) => {
                Self { name: name.into(), parameters: Some(types.into_iter().map(Into::into).collect()) }
            }
            None => Self { name: text, parameters: None },
        }
    }

    /// Whether `wanted` is this name, perhaps without its outer namespaces or its template arguments.
    pub fn answers_to(&self, wanted: &str) -> bool {
        let [name, wanted] = [&*self.name, wanted].map(|name| format!("::{}", name.replace(' ', "")));
        name.ends_with(&wanted) || arguments(&name, ['<', '>']).is_some_and(|(name, _)| name.ends_with(&wanted))
    }
}

/// A parameter's type.
pub(super) struct CppType<'a> {
    pub form: Form,
    /// Whether the kernel can write through it.
    pub writes: bool,
    /// The type of the value, or of what it points to or holds.
    pub element: &'a str,
}

/// A type without its qualifiers, and whether `const` was one.
fn unqualified(mut name: &str) -> (&str, bool) {
    let mut is_const = false;
    while let Some((rest, qualifier @ ("const" | "volatile" | "restrict"))) = name.rsplit_once(' ') {
        (name, is_const) = (rest, is_const || qualifier == "const");
    }
    (name, is_const)
}

impl<'a> CppType<'a> {
    pub fn new(name: &'a str) -> Self {
        let name = unqualified(name).0;
        let shape = |tag: &str| match tag {
            "cugl::Layered" => Shape::Layered,
            "cugl::Volume" => Shape::Volume,
            _ => Shape::Flat,
        };
        let template = arguments(name, ['<', '>']);
        let (form, element) = match (name.strip_suffix('*'), template.as_ref().map(|(name, types)| (*name, &types[..])))
        {
            (Some(element), _) => (Form::Pointer, element),
            (_, Some(("cugl::Slice", &[element]))) => (Form::Slice, element),
            (_, Some(("cugl::Surface", &[element, tag]))) => (Form::Surface(shape(tag)), element),
            (_, Some(("cugl::Texture", &[element, tag]))) => (Form::Texture(shape(tag)), element),
            _ => (Form::Value, name),
        };
        let (element, is_const) = unqualified(element);
        Self { form, writes: !is_const && !matches!(form, Form::Value | Form::Texture(_)), element }
    }
}

/// What a built-in type or one of CUDA's vectors can be, with its alignment. Nothing, for a struct or an enum.
pub(super) fn numbers(name: &str) -> Vec<(Number, usize)> {
    use Scalar::*;
    let vector =
        name.split_once('_').filter(|(_, align)| matches!(*align, "16a" | "32a")).map_or(name, |(name, _)| name);
    let (stem, lanes) = match vector.as_bytes().last() {
        Some(digit @ b'1'..=b'4') => (&vector[..vector.len() - 1], usize::from(digit - b'0')),
        _ => (name, 1),
    };
    let scalars: &[Scalar] = match stem {
        "bool" => &[Bool, Unsigned(1)],
        "char" if stem == name => &[Signed(1), Unsigned(1)],
        "char" | "signed char" => &[Signed(1)],
        "uchar" | "unsigned char" => &[Unsigned(1)],
        "short" => &[Signed(2)],
        "ushort" | "unsigned short" => &[Unsigned(2)],
        "int" => &[Signed(4)],
        "uint" | "unsigned int" => &[Unsigned(4)],
        // Windows has a `long` of 32 bits, but may run PTX that was checked in from elsewhere.
        "long" if cfg!(windows) => &[Signed(4), Signed(8)],
        "ulong" | "unsigned long" if cfg!(windows) => &[Unsigned(4), Unsigned(8)],
        "long" | "longlong" | "long long" => &[Signed(8)],
        "ulong" | "ulonglong" | "unsigned long" | "unsigned long long" => &[Unsigned(8)],
        "__half" | "cugl::Half" => &[Float(2)],
        "__nv_bfloat16" => &[BrainFloat],
        "float" => &[Float(4)],
        "double" => &[Float(8)],
        _ => &[],
    };
    let align = |scalar: Scalar| match lanes {
        _ if name.ends_with("_32a") => 32,
        3 => scalar.bytes(),
        _ => (scalar.bytes() * lanes).min(16),
    };
    scalars.iter().map(|&scalar| (Number { scalar, lanes }, align(scalar))).collect()
}

#[cfg(test)]
mod tests {
    use super::is_same_struct;

    #[test]
    fn generic_arguments_must_agree_where_both_sides_have_them() {
        for (rust, cpp, expected) in [
            ("app::Particle<f32>", "sim::Particle<float>", true),
            ("app::Particle<f32>", "Particle<double>", false),
            ("app::Particle<[f32; 4]>", "Particle<float2>", false),
            ("app::Cell<u32, 3>", "Cell<unsigned int, 3>", true),
            ("app::Cell<u32, 3>", "Cell<unsigned int, 4>", false),
            ("app::Particle", "Particle<double>", true),
            ("app::Particle<f32>", "Body<float>", false),
        ] {
            assert_eq!(is_same_struct(rust, cpp), expected, "{rust} against {cpp}");
        }
    }
}
