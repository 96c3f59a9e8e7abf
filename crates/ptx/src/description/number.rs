//! The scalar types, vector types and image shapes that CUDA C++ and Rust have in common.

use serde::{Deserialize, Serialize};

use crate::fault::Geometry;

/// A scalar type. A variant's value is the type's size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scalar {
    /// `bool`.
    Bool,
    /// A signed integer.
    Signed(u8),
    /// An unsigned integer.
    Unsigned(u8),
    /// An IEEE 754 float.
    Float(u8),
    /// `__nv_bfloat16`.
    BrainFloat,
}

impl Scalar {
    /// Returns the size in bytes.
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::BrainFloat => 2,
            Self::Signed(bytes) | Self::Unsigned(bytes) | Self::Float(bytes) => bytes.into(),
        }
    }

    pub(super) fn cpp_name(self) -> &'static str {
        let by_size = |names: [&'static str; 5]| names[(self.bytes().max(1).ilog2() as usize).min(4)];
        match self {
            Self::Bool => "bool",
            Self::BrainFloat => "__nv_bfloat16",
            Self::Signed(_) => by_size(["signed char", "short", "int", "long long", "__int128"]),
            Self::Unsigned(_) => {
                by_size(["unsigned char", "unsigned short", "unsigned int", "unsigned long long", "unsigned __int128"])
            }
            Self::Float(_) => by_size(["__nv_fp8", "__half", "float", "double", "long double"]),
        }
    }
}

/// A scalar type, or a vector type such as `float4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Number {
    /// The type of each component.
    pub scalar: Scalar,
    /// The number of components, from 1 to 4.
    pub lanes: usize,
}

/// The shape of the image that a `cugl::Surface` or a `cugl::Texture` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// A 2D image, or one face of a cube map.
    Flat,
    /// An array of 2D images.
    Layered,
    /// A 3D image.
    Volume,
}

impl From<Shape> for Geometry {
    fn from(shape: Shape) -> Self {
        match shape {
            Shape::Flat => Self::Flat,
            Shape::Layered => Self::Layered,
            Shape::Volume => Self::Volume,
        }
    }
}

impl Shape {
    /// Returns the shape for a tag type of `cugl.cuh`, such as `cugl::Volume`. An unknown name is [`Shape::Flat`].
    pub fn named(tag: &str) -> Self {
        match tag.trim_start_matches("cugl::") {
            "Layered" => Self::Layered,
            "Volume" => Self::Volume,
            _ => Self::Flat,
        }
    }
}

/// The sizes of C's integers, which device code takes from the host's compiler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DataModel {
    /// `long` has 64 bits, as on Linux.
    #[default]
    Lp64,
    /// `long` has 32 bits, as on Windows.
    Llp64,
}

impl DataModel {
    /// Returns the size of `long` in bytes.
    pub fn long_bytes(self) -> u8 {
        match self {
            Self::Lp64 => 8,
            Self::Llp64 => 4,
        }
    }
}

/// Returns the numbers that match the C++ type `name`, each with its alignment.
///
/// The list is empty unless `name` is a built-in type, a half-precision type or one of CUDA's vectors. `bool` and
/// `char` match two numbers each, and the closer match comes first.
pub fn numbers(name: &str, model: DataModel) -> Vec<(Number, usize)> {
    use Scalar::*;
    // CUDA 13 has vectors with their alignment in their names, such as `double4_32a`.
    let vector = match name.split_once('_') {
        Some((vector, "16a" | "32a")) => vector,
        _ => name,
    };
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
        "uint" | "unsigned" | "unsigned int" => &[Unsigned(4)],
        "long" => &[Signed(model.long_bytes())],
        "ulong" | "unsigned long" => &[Unsigned(model.long_bytes())],
        "longlong" | "long long" => &[Signed(8)],
        "ulonglong" | "unsigned long long" => &[Unsigned(8)],
        "__half" | "Half" | "cugl::Half" => &[Float(2)],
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
