//! Compares declarations with the description that cugl-build and NVRTC builds embed in their PTX.
//!
//! An error here is the detail of a mismatch. It is empty where the two types' names already say enough.

use super::layouts::{Comparison, find_name};
use super::undescribed::likely_align;
use crate::kernel::declare::{Form, Parameter, RustType};
use cugl_ptx::description::{Description, Type};

/// Checks one parameter. Returns the declaration, completed with the kernel's image shape and texel type where Rust
/// left those open, and the alignment that the kernel assumes.
pub(super) fn parameter(
    declared: Parameter,
    theirs: &Type,
    description: &Description,
) -> Result<(Parameter, usize), String> {
    let Parameter { form, writes, element, .. } = declared;
    let (of, their_writes) = match (form, theirs) {
        (Form::Pointer, Type::Pointer { to: of, writes })
        | (Form::Slice, Type::Slice { of, writes })
        | (Form::List, Type::List { of, writes }) => (&**of, *writes),
        // `cudaSurfaceObject_t` and `cudaTextureObject_t` are only aliases of a 64-bit integer.
        (Form::Surface(_) | Form::Texture(_), Type::Number(scalar)) if scalar.bytes() == 8 => return Ok((declared, 1)),
        (Form::Surface(own) | Form::Texture(own), &Type::Image { is_texture, writes: theirs, shape, texel, .. }) => {
            let is_same_kind = is_texture == matches!(form, Form::Texture(_));
            let is_bare_object = shape.is_none();
            let is_same_image = own.is_none() || (own == shape && element.number == texel);
            let agree = is_same_kind && (is_bare_object || (theirs == writes && is_same_image));
            if !agree {
                return Err(String::new());
            }
            let form = if is_texture { Form::Texture(own.or(shape)) } else { Form::Surface(own.or(shape)) };
            let element = RustType { number: element.number.or(texel), ..element };
            return Ok((Parameter { form, element, ..declared }, 1));
        }
        // A surface or texture object that other code created is passed as a 64-bit value.
        (Form::Value, Type::Image { shape: None, .. }) if element.bytes == 8 => return Ok((declared, 1)),
        (Form::Value, Type::Slice { .. } | Type::List { .. } | Type::Image { .. }) => return Err(String::new()),
        (Form::Value, Type::Pointer { .. }) if element.number.is_some() => return Err(String::new()),
        (Form::Value, _) => (theirs, false),
        _ => return Err(String::new()),
    };
    Comparison::new(description).compare(element, of)?;
    match (writes, their_writes) {
        (false, true) if form == Form::List => Err("declare it `mut`, or make its elements `const`".into()),
        (false, true) => Err("if the kernel only reads it, declare it `mut` and pass `&mut view.only_read()`".into()),
        (true, false) => Err(String::new()),
        _ if description.bytes(of) == 0 => Ok((declared, likely_align(element))),
        _ if matches!(*of, Type::Defined(index) if !description.definitions[index].is_align_known) => {
            Ok((declared, description.align(of).max(likely_align(element))))
        }
        _ => Ok((declared, description.align(of).max(element.align))),
    }
}

/// Rejects a parameter that has the name of a different parameter of the kernel. Only their names can show that two
/// parameters of the same type were swapped.
pub(super) fn check_order(ours: &[Parameter], theirs: &[(String, Type)]) -> Result<(), String> {
    let their_names = theirs.iter().map(|(name, _)| if name.is_empty() { "?" } else { name.as_str() });
    for (index, Parameter { name, .. }) in ours.iter().enumerate() {
        let matches = find_name(name, their_names.clone());
        if let Some(first) = matches.first()
            && !matches.contains(&index)
        {
            return Err(format!(
                "`{name}` is parameter {} in Rust, and parameter {} in the kernel",
                index + 1,
                first + 1
            ));
        }
    }
    Ok(())
}

/// Checks a variable. A declared `[T]` matches a C++ array of any rank, or a single value.
pub(super) fn variable(
    element: RustType,
    is_slice: bool,
    mut theirs: &Type,
    description: &Description,
) -> Result<(), String> {
    while let Type::Array(of, _) = theirs
        && is_slice
        && description.bytes(theirs) > element.bytes
    {
        theirs = of;
    }
    let outcome = Comparison::new(description).compare(element, theirs);
    match theirs {
        Type::Array(of, 1) if outcome.is_err() => variable(element, is_slice, of, description),
        _ => outcome,
    }
}
