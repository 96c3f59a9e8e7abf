//! The data that `kernels!` generates for each kernel and variable that it declares.

use std::fmt;

use bytemuck::{NoUninit, Pod};

use super::fields::{Parts, RustType};
use crate::types::format::Texel;
use cugl_ptx::description::number::Shape;

/// The kind of a kernel parameter. A surface or texture with no shape was declared without a texel type, and accepts
/// any image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Value,
    Pointer,
    Slice,
    List,
    Surface(Option<Shape>),
    Texture(Option<Shape>),
}

/// A kernel parameter as it was declared in Rust.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) form: Form,
    /// Whether the parameter was declared `mut`.
    pub(crate) writes: bool,
    /// Whether the parameter is a value whose pointers come from lent views.
    pub(crate) is_lent: bool,
    /// The type of the value, or of the elements or texels that the parameter refers to.
    pub(crate) element: RustType,
}

impl Parameter {
    pub fn value<T: NoUninit>(name: &'static str) -> Self {
        Self { name, form: Form::Value, writes: false, is_lent: false, element: RustType::new::<T>(Parts::Unknown) }
    }

    pub fn lent<T: NoUninit>(name: &'static str) -> Self {
        Self { is_lent: true, ..Self::value::<T>(name) }
    }

    pub fn memory<T: Pod>(name: &'static str, form: Form, writes: bool) -> Self {
        Self { name, form, writes, is_lent: false, element: RustType::new::<T>(Parts::Unknown) }
    }

    pub fn image<T: Texel>(name: &'static str, form: Form, writes: bool) -> Self {
        Self::memory::<T>(name, form, writes)
    }

    pub fn any_image(name: &'static str, form: Form, writes: bool) -> Self {
        Self::memory::<()>(name, form, writes)
    }

    /// Adds the element type's layout. Generic code cannot test whether a type implements `Fields`, so a macro does.
    pub fn with(self, element: RustType) -> Self {
        Self { name: self.name.trim_start_matches("r#"), element, ..self }
    }
}

/// Writes the type as it was declared.
impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = self.element.name;
        let borrow = if self.writes { "&mut " } else { "&" };
        match self.form {
            Form::Value if self.is_lent => write!(f, "Lent<{element}>"),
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

/// The declared type of a variable: `T` for one value, or `[T]` for an array of any length.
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
pub(crate) enum Signature {
    Kernel(Vec<Parameter>),
    Variable { element: RustType, is_slice: bool },
}

/// A declared kernel or variable.
#[derive(Debug)]
pub struct Item {
    pub(crate) name: &'static str,
    /// The item's name in the CUDA source.
    pub(crate) symbol: &'static str,
    pub(crate) signature: Signature,
    /// Whether the item is a kernel that must have guards.
    pub(crate) is_safe: bool,
}

impl Item {
    /// `names` holds the item's name in Rust, followed by its name in C++ if that differs.
    fn new(names: &[&'static str], signature: Signature) -> Self {
        let name = names[0].trim_start_matches("r#");
        Self { name, symbol: names.get(1).unwrap_or(&name), signature, is_safe: false }
    }

    pub fn kernel(names: &[&'static str], parameters: &[Parameter]) -> Self {
        Self::new(names, Signature::Kernel(parameters.to_vec()))
    }

    pub fn safe(self) -> Self {
        Self { is_safe: true, ..self }
    }

    pub fn variable<T: VariableType + ?Sized>(names: &[&'static str], element: RustType) -> Self {
        Self::new(names, Signature::Variable { element, is_slice: T::IS_SLICE })
    }
}

/// The items of one `kernels!` struct, in the order in which they were declared.
pub type Declaration = Vec<Item>;
