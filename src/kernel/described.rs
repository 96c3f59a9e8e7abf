//! Compares declarations with the description that PTX from cugl-build or NVRTC has.

use super::declaration::{Form, Parameter};
use super::fields::RustType;
use super::layouts::{Comparison, namesakes};
use super::undescribed::likely_align;
use cugl_ptx::description::{Description, Type};

/// The declaration with the shape that only the kernel gives, and the alignment that the kernel relies on. The error may say
/// where they differ.
pub(super) fn parameter(declared: Parameter, theirs: &Type, all: &Description) -> Result<(Parameter, usize), String> {
    let Parameter { form, writes, element, .. } = declared;
    let (of, their_writes) = match (form, theirs) {
        (Form::Pointer, Type::Pointer { to: of, writes })
        | (Form::Slice, Type::Slice { of, writes })
        | (Form::List, Type::List { of, writes }) => (&**of, *writes),
        // Either object is only a name for this.
        (Form::Surface(_) | Form::Texture(_), Type::Number(scalar)) if scalar.bytes() == 8 => return Ok((declared, 1)),
        (Form::Surface(own) | Form::Texture(own), &Type::Image { is_texture, writes: theirs, shape, texel, .. }) => {
            let agree = is_texture == matches!(form, Form::Texture(_))
                && (shape.is_none() || theirs == writes && own.is_none_or(|_| (own, element.number) == (shape, texel)));
            let form = if is_texture { Form::Texture(own.or(shape)) } else { Form::Surface(own.or(shape)) };
            let element = RustType { number: element.number.or(texel), ..element };
            return agree.then_some((Parameter { form, element, ..declared }, 1)).ok_or_else(String::new);
        }
        // An object that was made elsewhere.
        (Form::Value, Type::Image { shape: None, .. }) if element.bytes == 8 => return Ok((declared, 1)),
        (Form::Value, Type::Slice { .. } | Type::List { .. } | Type::Image { .. }) => return Err(String::new()),
        (Form::Value, Type::Pointer { .. }) if element.number.is_some() => return Err(String::new()),
        (Form::Value, _) => (theirs, false),
        _ => return Err(String::new()),
    };
    Comparison::new(all).whole(element, of)?;
    match (writes, their_writes) {
        (false, true) if form == Form::List => Err("declare it `mut`, or make its elements `const`".into()),
        (false, true) => Err("if the kernel only reads it, declare it `mut` and pass `&mut view.only_read()`".into()),
        (true, false) => Err(String::new()),
        _ if all.bytes(of) == 0 => Ok((declared, likely_align(element))),
        _ if matches!(*of, Type::Defined(index) if !all.definitions[index].is_align_known) => {
            Ok((declared, all.align(of).max(likely_align(element))))
        }
        _ => Ok((declared, all.align(of).max(element.align))),
    }
}

/// Parameters of one type are told apart only by their names.
pub(super) fn order(ours: &[Parameter], theirs: &[(String, Type)]) -> Result<(), String> {
    ours.iter().enumerate().try_for_each(|(place, Parameter { name, .. })| {
        match &namesakes(name, theirs.iter().map(|(name, _)| &**name).map(|it| if it.is_empty() { "?" } else { it }))[..] {
            all @ [first, ..] if !all.contains(&place) => {
                Err(format!("`{name}` is parameter {} in Rust, and parameter {} in the kernel", place + 1, first + 1))
            }
            _ => Ok(()),
        }
    })
}

/// A `[T]` may be an array of any rank, or one value.
pub(super) fn variable(element: RustType, is_slice: bool, mut theirs: &Type, all: &Description) -> Result<(), String> {
    while let (Type::Array(of, _), true) = (theirs, is_slice && all.bytes(theirs) > element.bytes) {
        theirs = of;
    }
    let outcome = Comparison::new(all).whole(element, theirs);
    match theirs {
        Type::Array(of, 1) if outcome.is_err() => variable(element, is_slice, of, all),
        _ => outcome,
    }
}
