//! What `kernels!` says of a user's kernels and variables.

use std::any::{TypeId, type_name};
use std::fmt;

use bytemuck::{NoUninit, Pod};
use half::{bf16, f16};

use crate::types::format::{self, Format, Texel};

/// Each with its size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scalar {
    Bool,
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    BrainFloat,
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::BrainFloat => 2,
            Self::Signed(bytes) | Self::Unsigned(bytes) | Self::Float(bytes) => bytes,
        }
    }
}

/// A scalar, or a vector of up to four.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Number {
    pub scalar: Scalar,
    pub lanes: usize,
}

impl Number {
    /// A texel as it is stored.
    pub fn of_format(format: Format) -> Self {
        use format::ChannelType::*;
        let bytes = format.texel_bytes() / format.channels();
        let scalar = match format.channel_type() {
            U8 | U16 | U32 => Scalar::Unsigned(bytes),
            I8 | I16 | I32 => Scalar::Signed(bytes),
            F16 | F32 => Scalar::Float(bytes),
        };
        Self { scalar, lanes: format.channels() }
    }

    /// By the name that `type_name` gives.
    pub fn named(name: &str) -> Option<Self> {
        macro_rules! table {
            ($($scalar:expr => $($type:ty),+;)+) => {
                [$($(($scalar, [type_name::<$type>(), type_name::<[$type; 1]>(), type_name::<[$type; 2]>(),
                    type_name::<[$type; 3]>(), type_name::<[$type; 4]>()])),+),+]
            };
        }
        use Scalar::*;
        let table = table! {
            Bool => bool; BrainFloat => bf16; Float(2) => f16; Float(4) => f32; Float(8) => f64;
            Signed(1) => i8; Signed(2) => i16; Signed(4) => i32; Signed(8) => i64, isize;
            Unsigned(1) => u8; Unsigned(2) => u16; Unsigned(4) => u32; Unsigned(8) => u64, usize;
        };
        let mut rows = table.into_iter();
        rows.find_map(|(scalar, names)| {
            Some(Self { scalar, lanes: names.iter().position(|&known| known == name)?.max(1) })
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RustType {
    pub name: &'static str,
    pub id: TypeId,
    pub bytes: usize,
    pub align: usize,
    /// `None` for a struct or a longer array.
    pub number: Option<Number>,
}

impl RustType {
    fn of<T: 'static>() -> Self {
        let (name, id) = (type_name::<T>(), TypeId::of::<T>());
        Self { name, id, bytes: size_of::<T>(), align: align_of::<T>(), number: Number::named(name) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Flat,
    Layered,
    Volume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Value,
    Pointer,
    Slice,
    Surface(Shape),
    Texture(Shape),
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
        Self { name, form: Form::Value, writes: false, element: RustType::of::<T>() }
    }

    pub fn memory<T: Pod>(name: &'static str, form: Form, writes: bool) -> Self {
        Self { name, form, writes, element: RustType::of::<T>() }
    }

    pub fn image<T: Texel>(name: &'static str, form: Form, writes: bool) -> Self {
        Self::memory::<T>(name, form, writes)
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
            Form::Surface(Shape::Flat) => write!(f, "{borrow}Surface<{element}>"),
            Form::Texture(Shape::Flat) => write!(f, "&Texture<{element}>"),
            Form::Surface(shape) => write!(f, "{borrow}Surface<{element}, {shape:?}>"),
            Form::Texture(shape) => write!(f, "&Texture<{element}, {shape:?}>"),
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

    pub fn variable<T: VariableType + ?Sized>(names: &[&'static str]) -> Self {
        Self::new(names, Signature::Variable { element: RustType::of::<T::Element>(), is_slice: T::IS_SLICE })
    }
}

pub type Declaration = Vec<Item>;
