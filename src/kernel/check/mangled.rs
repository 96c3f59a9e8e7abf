//! Reads the C++ types in a demangled symbol. They are the only type names in PTX that has no description.

use crate::kernel::declare::{Form, number_named};
use cugl_ptx::description::number::{DataModel, Shape, numbers};
use cugl_ptx::description::symbol::arguments;

/// Returns whether a Rust and a C++ struct have the same name, and agree in each generic argument that is a number or a
/// numeric type.
pub(super) fn is_same_struct(rust: &str, cpp: &str, model: DataModel) -> bool {
    let [(ours, our_arguments), (theirs, their_arguments)] = [rust, cpp].map(|name| {
        let (name, arguments) = arguments(name, ['<', '>']).unwrap_or((name, Vec::new()));
        (name.rsplit("::").next(), arguments)
    });
    let agree = |(ours, theirs): (&str, &str)| {
        let their_numbers = numbers(theirs, model);
        if let Some(ours) = number_named(ours)
            && !their_numbers.is_empty()
        {
            return their_numbers.iter().any(|&(number, _)| number == ours);
        }
        match (ours.parse::<i128>(), theirs.parse::<i128>()) {
            (Ok(ours), Ok(theirs)) => ours == theirs,
            _ => true,
        }
    };
    ours == theirs && our_arguments.into_iter().zip(their_arguments).all(agree)
}

/// The type of a C++ parameter.
pub(super) struct CppType<'a> {
    pub form: Form,
    /// Whether the kernel can write through it.
    pub writes: bool,
    /// The type of the value, or of what it points to or holds.
    pub element: &'a str,
}

/// Strips a type's trailing qualifiers, and returns whether `const` was among them.
fn unqualified(mut name: &str) -> (&str, bool) {
    let mut is_const = false;
    while let Some((rest, qualifier @ ("const" | "volatile" | "restrict"))) = name.rsplit_once(' ') {
        name = rest;
        is_const |= qualifier == "const";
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
