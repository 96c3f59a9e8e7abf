//! Compares declarations with PTX that has no description, using only its parameters' sizes and its mangled names.

use super::mangled::{self, CppType};
use crate::kernel::declare::{Form, Parameter, Parts, RustType};
use cugl_ptx::description::number::{DataModel, Number, Scalar, numbers};
use cugl_ptx::description::symbol::Symbol;
use cugl_ptx::{Class, Function, Value};

/// Returns the data models that the PTX may have been compiled for. The model decides the size of a `long`.
///
/// A `long` that any kernel takes by value reveals the model. Without one, PTX on Windows may have been compiled either
/// there or on Linux.
pub(super) fn data_models(kernels: &[(Symbol, &Function)]) -> &'static [DataModel] {
    let mut parameters =
        kernels.iter().flat_map(|(symbol, entry)| symbol.parameters.iter().flatten().zip(&entry.parameters));
    match parameters.find(|(name, _)| matches!(name.as_str(), "long" | "unsigned long")) {
        Some((_, long)) if long.bytes == 4 => &[DataModel::Llp64],
        None if cfg!(windows) => &[DataModel::Llp64, DataModel::Lp64],
        _ => &[DataModel::Lp64],
    }
}

/// Checks one parameter. If the types agree, returns the alignment that the kernel assumes. `name` is the parameter's
/// type in the kernel's mangled name.
pub(super) fn parameter(
    declared: &Parameter,
    name: Option<&str>,
    found: &Value,
    models: &[DataModel],
) -> Option<usize> {
    let align = match name {
        Some(name) => models.iter().find_map(|&model| by_type(declared, name, found, model)),
        None => Some(likely_align(declared.element)),
    };
    align.filter(|_| by_size(declared, found))
}

/// Returns whether a variable's size and class match the declaration.
pub(super) fn variable(element: RustType, is_slice: bool, found: &Value) -> bool {
    let count = found.bytes.checked_div(element.bytes).filter(|count| count * element.bytes == found.bytes);
    count.is_some_and(|count| is_slice || count == 1) && (found.class == Class::Aggregate || same_class(element, found))
}

/// Describes a PTX value's type for an error message.
pub(super) fn describe(value: &Value) -> String {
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

/// Returns whether a value is a float, an integer or a struct on both sides. A Rust struct may wrap any of them.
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

/// Returns whether the parameter's size and class in the PTX match the declaration. The aggregate sizes are those of
/// the structs in `cugl.cuh`.
pub(super) fn by_size(declared: &Parameter, found: &Value) -> bool {
    match (declared.form, found.class, found.bytes) {
        (Form::Value, _, bytes) => bytes == declared.element.bytes && same_class(declared.element, found),
        (Form::Pointer, Class::Pointer | Class::Integer | Class::Bits, 8) => true,
        (Form::Surface(_) | Form::Texture(_), Class::Integer | Class::Bits, 8) => true,
        (Form::Slice, Class::Aggregate, 16) | (Form::List | Form::Surface(_), Class::Aggregate, 24) => true,
        (Form::Texture(_), Class::Aggregate, 40) => true,
        _ => false,
    }
}

/// Returns the largest alignment that a built-in C++ type of this size may have, such as `float4`'s for `[f32; 4]`.
pub(super) fn likely_align(element: RustType) -> usize {
    element.align.max(1 << element.bytes.trailing_zeros().min(4))
}

/// Compares the declaration with the type in a mangled name. If they agree, returns the alignment that the kernel
/// assumes.
fn by_type(declared: &Parameter, name: &str, found: &Value, model: DataModel) -> Option<usize> {
    let cpp = CppType::new(name);
    let element = declared.element;
    if matches!(declared.form, Form::Surface(_) | Form::Texture(_)) && name == "unsigned long long" {
        return Some(1);
    }
    if (cpp.form, cpp.writes) != (declared.form, declared.writes) {
        return None;
    }
    let numbers = numbers(cpp.element, model);
    if !numbers.is_empty() {
        // A struct may stand for a vector of its size, as a vertex does for a `float4`.
        let same = |theirs: Number| {
            element.number.map_or(theirs.scalar.bytes() * theirs.lanes == element.bytes, |ours| ours == theirs)
        };
        return numbers.into_iter().find(|&(number, _)| same(number)).map(|(_, align)| align.max(element.align));
    }
    // A Rust number may stand for an enum, and a Rust array for a struct, since C++ cannot pass an array by value.
    // `by_size` checks those.
    let is_by_size = declared.form == Form::Value && (found.class != Class::Aggregate || element.name.starts_with('['));
    let is_pointer = matches!(element.parts, Parts::Pointer(_)) && cpp.element.ends_with('*');
    let same_name = element.number.is_none() && mangled::is_same_struct(element.name, cpp.element, model);
    (is_by_size || is_pointer || same_name || cpp.element == "void").then(|| likely_align(element))
}
