//! Describes the layout of Rust types at run time, so that they can be compared with C++ types.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;

use half::{bf16, f16};

use super::members::{Bits, Bool, Pointer, Unaligned};
use cugl_ptx::description::number::{Number, Scalar};

/// What a Rust type consists of.
#[derive(Clone, Copy, Debug)]
pub enum Parts {
    Number(Scalar),
    Array(fn() -> RustType),
    Pointer(fn() -> RustType),
    /// The function returns each field's name, offset and type.
    Struct(fn() -> Vec<(&'static str, usize, RustType)>),
    /// Each enumerator's name and value.
    Enum(&'static [(&'static str, i128)]),
    /// Opaque bytes, which match any C++ type of their size.
    Block,
    /// The type does not implement `Fields`.
    Unknown,
}

/// The name, size and layout of a Rust type.
#[derive(Clone, Copy, Debug)]
pub struct RustType {
    pub(crate) name: &'static str,
    pub(crate) id: TypeId,
    pub(crate) bytes: usize,
    pub(crate) align: usize,
    /// The scalar or vector of up to four lanes that the type is. It is `None` for a struct or a longer array.
    pub(crate) number: Option<Number>,
    pub(crate) parts: Parts,
    pub(crate) bit_fields: &'static [(&'static str, Bits)],
}

impl RustType {
    pub(crate) fn new<T: 'static>(parts: Parts) -> Self {
        let name = type_name::<T>();
        Self {
            name,
            id: TypeId::of::<T>(),
            bytes: size_of::<T>(),
            align: align_of::<T>(),
            number: number_named(name),
            parts,
            bit_fields: &[],
        }
    }

    fn of<T: Fields>() -> Self {
        Self { bit_fields: T::BIT_FIELDS, ..Self::new::<T>(T::PARTS) }
    }
}

/// A type whose layout is known. `fields!` implements this for structs.
pub trait Fields: 'static {
    const PARTS: Parts;
    const BIT_FIELDS: &[(&str, Bits)] = &[];
}

macro_rules! numbers {
    ($($scalar:expr => $($type:ty),+;)+) => {
        $($(impl Fields for $type {
            const PARTS: Parts = Parts::Number($scalar);
        })+)+

        /// Returns the scalar or vector for which `type_name` returns `name`.
        pub(crate) fn number_named(name: &str) -> Option<Number> {
            let table = [$($(($scalar, [type_name::<$type>(), type_name::<[$type; 1]>(), type_name::<[$type; 2]>(),
                type_name::<[$type; 3]>(), type_name::<[$type; 4]>()])),+),+];
            table.into_iter().find_map(|(scalar, names)| {
                Some(Number { scalar, lanes: names.iter().position(|&known| known == name)?.max(1) })
            })
        }
    };
}

numbers! {
    Scalar::Bool => bool, Bool;
    Scalar::BrainFloat => bf16; Scalar::Float(2) => f16; Scalar::Float(4) => f32; Scalar::Float(8) => f64;
    Scalar::Signed(1) => i8; Scalar::Signed(2) => i16; Scalar::Signed(4) => i32;
    Scalar::Signed(8) => i64, isize; Scalar::Signed(16) => i128;
    Scalar::Unsigned(1) => u8; Scalar::Unsigned(2) => u16; Scalar::Unsigned(4) => u32;
    Scalar::Unsigned(8) => u64, usize; Scalar::Unsigned(16) => u128;
}

impl<T: Fields, const N: usize> Fields for [T; N] {
    const PARTS: Parts = Parts::Array(RustType::of::<T>);
}

impl<T: Fields> Fields for Unaligned<T> {
    const PARTS: Parts = T::PARTS;
    const BIT_FIELDS: &[(&str, Bits)] = T::BIT_FIELDS;
}

impl<T: Fields> Fields for Pointer<T> {
    const PARTS: Parts = Parts::Pointer(RustType::of::<T>);
}

/// Gets the `RustType` of any `T` by autoref specialisation.
///
/// `(&probe).rust_type()` resolves to [`WithFields`] if `T` implements [`Fields`], because that method needs no further
/// borrow. Otherwise it resolves to [`WithoutFields`].
#[derive(Debug)]
pub struct TypeProbe<T>(pub PhantomData<T>);

impl<T> TypeProbe<T> {
    /// Infers `T` from a closure that reads a field.
    pub fn field<S>(_: fn(S) -> T) -> Self {
        Self(PhantomData)
    }
}

pub trait WithFields {
    fn rust_type(&self) -> RustType;
}

impl<T: Fields> WithFields for TypeProbe<T> {
    fn rust_type(&self) -> RustType {
        RustType::of::<T>()
    }
}

pub trait WithoutFields {
    fn rust_type(&self) -> RustType;
}

impl<T: 'static> WithoutFields for &TypeProbe<T> {
    fn rust_type(&self) -> RustType {
        RustType::new::<T>(Parts::Unknown)
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __rust_type {
    ($ask:expr) => {{
        #[allow(unused_imports)]
        use $crate::kernel::expansion::{WithFields as _, WithoutFields as _};
        (&$ask).rust_type()
    }};
}

/// Names the fields of a struct of your own, so that [`kernels!`](crate::kernels!) can compare it with the kernel's.
/// The structs that [`include_kernels!`](crate::include_kernels!) generates need no such call.
///
/// ```
/// // struct Particle { float3 position; float4 color; };
/// #[derive(Clone, Copy, cugl::bytemuck::Pod, cugl::bytemuck::Zeroable)]
/// #[repr(C, align(16))]
/// struct Particle {
///     position: [f32; 3],
///     padding: f32,
///     color: [f32; 4],
/// }
///
/// cugl::fields!(Particle, position, color);
/// ```
///
/// Leave padding fields out of the list. The two structs match if:
///
/// - they have the same size, and the Rust struct is at least as aligned as the C++ struct;
/// - for each number in the C++ struct, the Rust struct has a number of the same type at the same offset;
/// - fields with the same name, ignoring case and underscores, are at the same offset.
///
/// The structs' own names may differ. A struct that stands for a vector such as `float4`, or for a library's type, need
/// not name its fields.
#[macro_export]
macro_rules! fields {
    (@block $type:ty) => {
        impl $crate::kernel::expansion::Fields for $type {
            const PARTS: $crate::kernel::expansion::Parts = $crate::kernel::expansion::Parts::Block;
        }
    };
    (@enum $type:ty $(, $name:ident)*) => {
        impl $crate::kernel::expansion::Fields for $type {
            const PARTS: $crate::kernel::expansion::Parts =
                $crate::kernel::expansion::Parts::Enum(&[$((::std::stringify!($name), Self::$name.0 as i128)),*]);
        }
    };
    // Only generated bindings list bit-fields, each with its first bit and its width.
    ($type:ty $(, $field:tt)* $(,)? $(; $($bits:ident @ $start:literal: $width:literal)+)?) => {
        impl $crate::kernel::expansion::Fields for $type {
            const BIT_FIELDS: &[(&str, $crate::kernel::expansion::Bits)] = &[$($(
                (::std::stringify!($bits), $crate::kernel::expansion::Bits { start: $start, width: $width })
            ),+)?];
            const PARTS: $crate::kernel::expansion::Parts = $crate::kernel::expansion::Parts::Struct(|| {
                ::std::vec![$((
                    ::std::stringify!($field),
                    ::std::mem::offset_of!($type, $field),
                    $crate::__rust_type!($crate::kernel::expansion::TypeProbe::field(|whole: $type| whole.$field)),
                )),*]
            });
        }
    };
}
