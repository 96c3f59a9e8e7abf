//! What `kernels!` says of a user's kernels and variables.

use std::fmt;

use bytemuck::{NoUninit, Pod};

use super::fields::{Parts, RustType};
use crate::types::format::Texel;
use cugl_ptx::description::number::Shape;

/// An image with no shape has no texel either, and may be any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Value,
    Pointer,
    Slice,
    List,
    Surface(Option<Shape>),
    Texture(Option<Shape>),
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(super) name: &'static str,
    pub(super) form: Form,
    pub(super) writes: bool,
    pub(super) element: RustType,
}

impl Parameter {
    pub fn value<T: NoUninit>(name: &'static str) -> Self {
        Self { name, form: Form::Value, writes: false, element: RustType::new::<T>(Parts::Unknown) }
    }

    pub fn memory<T: Pod>(name: &'static str, form: Form, writes: bool) -> Self {
        Self { name, form, writes, element: RustType::new::<T>(Parts::Unknown) }
    }

    pub fn image<T: Texel>(name: &'static str, form: Form, writes: bool) -> Self {
        Self::memory::<T>(name, form, writes)
    }

    pub fn any_image(name: &'static str, form: Form, writes: bool) -> Self {
        Self::memory::<()>(name, form, writes)
    }

    /// Adds what the type says of its layout, which only a macro can ask of any type.
    pub fn with(self, element: RustType) -> Self {
        Self { name: self.name.trim_start_matches("r#"), element, ..self }
    }
}

/// The type, as it was declared.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, borrow) = (self.element.name, if self.writes { "&mut " } else { "&" });
        match self.form {
            Form::Value => f.write_str(element),
            Form::Pointer => write!(f, "*{} {element}", if self.writes { "mut" } else { "const" }),
            Form::Slice => write!(f, "{borrow}[{element}]"),
            Form::List => write!(f, "{borrow}List<{element}>"),
            Form::Surface(None) => write!(f, "{borrow}Surface"),
            Form::Texture(None) => f.write_str("&Texture"),
            Form::Surface(Some(Shape::Flat)) => write!(f, "{borrow}Surface<{element}>"),
            Form::Texture(Some(Shape::Flat)) => write!(f, "&Texture<{element}>"),
            Form::Surface(Some(shape)) => write!(f, "{borrow}Surface<{element}, {shape:?}>"),
            Form::Texture(Some(shape)) => write!(f, "&Texture<{element}, {shape:?}>"),
        }
    }
}

/// A variable's type: one `T`, or `[T]` for as many as it has.
pub trait VariableType {
    type Element: Pod;
    const IS_SLICE: bool;
}

impl<T: Pod> VariableType for T {
    type Element = T;
    const IS_SLICE: bool = false;
}

impl<T: Pod> VariableType for [T] {
    type Element = T;
    const IS_SLICE: bool = true;
}

#[derive(Debug)]
pub(super) enum Signature {
    Kernel(Vec<Parameter>),
    Variable { element: RustType, is_slice: bool },
}

#[derive(Debug)]
pub struct Item {
    pub(super) name: &'static str,
    /// Its name in the CUDA source.
    pub(super) symbol: &'static str,
    pub(super) signature: Signature,
}

impl Item {
    /// `names` is the item's name in Rust, and then that in C++ if it is another.
    fn new(names: &[&'static str], signature: Signature) -> Self {
        let name = names[0].trim_start_matches("r#");
        Self { name, symbol: names.get(1).unwrap_or(&name), signature }
    }

    pub fn kernel(names: &[&'static str], parameters: &[Parameter]) -> Self {
        Self::new(names, Signature::Kernel(parameters.to_vec()))
    }

    pub fn variable<T: VariableType + ?Sized>(names: &[&'static str], element: RustType) -> Self {
        Self::new(names, Signature::Variable { element, is_slice: T::IS_SLICE })
    }
}

pub type Declaration = Vec<Item>;
