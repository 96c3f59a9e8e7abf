//! The C++ types in a mangled symbol, which are all that PTX with no description tells.

use super::declaration::Form;
use super::fields::number_named;
use cugl_ptx::description::number::{DataModel, Shape, numbers};
use cugl_ptx::description::symbol::arguments;

/// Whether a Rust and a C++ struct have one name, and agree in those generic arguments that are numbers or their types.
pub(super) fn is_same_struct(rust: &str, cpp: &str, model: DataModel) -> bool {
    let [(ours, our_arguments), (theirs, their_arguments)] = [rust, cpp].map(|name| {
        let (name, arguments) = arguments(name, ['<', '>']).unwrap_or((name, Vec::new()));
        (name.rsplit("::").next(), arguments)
    });
    let agree = |(ours, theirs): (&str, &str)| match (
        number_named(ours),
        numbers(theirs, model),
        [ours, theirs].map(str::parse::<i128>),
    ) {
        (Some(ours), theirs, _) if !theirs.is_empty() => theirs.iter().any(|&(number, _)| number == ours),
        (.., [Ok(ours), Ok(theirs)]) => ours == theirs,
        _ => true,
    };
    ours == theirs && our_arguments.into_iter().zip(their_arguments).all(agree)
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
        let template = arguments(name, ['<', '>']);
        let (form, element) = match (name.strip_suffix('*'), template.as_ref().map(|(name, types)| (*name, &types[..])))
        {
            (Some(element), _) => (Form::Pointer, element),
            (_, Some(("cugl::Slice", &[element]))) => (Form::Slice, element),
            (_, Some(("cugl::List", &[element]))) => (Form::List, element),
            (_, Some(("cugl::Surface", &[element, tag]))) => (Form::Surface(Some(Shape::named(tag))), element),
            (_, Some(("cugl::Texture", &[element, tag]))) => (Form::Texture(Some(Shape::named(tag))), element),
            _ => (Form::Value, name),
        };
        let (element, is_const) = unqualified(element);
        Self { form, writes: !is_const && !matches!(form, Form::Value | Form::Texture(_)), element }
    }
}

#[cfg(test)]
mod tests {
    use super::{DataModel, is_same_struct};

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
            assert_eq!(is_same_struct(rust, cpp, DataModel::Lp64), expected, "{rust} against {cpp}");
        }
    }
}
