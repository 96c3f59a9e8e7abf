//! How a Rust type is laid out, as far as it says.

use std::any::{TypeId, type_name};
use std::marker::PhantomData;

use half::{bf16, f16};

use super::members::{Bits, Bool, Pointer, Unaligned};
use cugl_ptx::description::number::{Number, Scalar};

#[derive(Clone, Copy, Debug)]
pub enum Parts {
    Number(Scalar),
    Array(fn() -> RustType),
    Pointer(fn() -> RustType),
    /// The names, offsets and types.
    Struct(fn() -> Vec<(&'static str, usize, RustType)>),
    /// The names and values.
    Enum(&'static [(&'static str, i128)]),
    /// Bytes that stand for whatever C++ has there.
    Block,
    /// It does not say.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct RustType {
    pub(super) name: &'static str,
    pub(super) id: TypeId,
    pub(super) bytes: usize,
    pub(super) align: usize,
    /// `None` for a struct or a longer array.
    pub(super) number: Option<Number>,
    pub(super) parts: Parts,
    pub(super) bit_fields: &'static [(&'static str, Bits)],
}

impl RustType {
    pub(super) fn new<T: 'static>(parts: Parts) -> Self {
        let (name, id) = (type_name::<T>(), TypeId::of::<T>());
        Self {
            name,
            id,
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

/// A type that says how it is laid out.
pub trait Fields: 'static {
    const PARTS: Parts;
    const BIT_FIELDS: &[(&str, Bits)] = &[];
}

macro_rules! numbers {
    ($($scalar:expr => $($type:ty),+;)+) => {
        $($(impl Fields for $type {
            const PARTS: Parts = Parts::Number($scalar);
        })+)+

        /// By the name that `type_name` gives.
        pub(super) fn number_named(name: &str) -> Option<Number> {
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

/// `(&Ask::<T>(..)).rust_type()` takes `T`'s [`Fields`] if it has any, since that method needs no further borrow.
#[derive(Debug)]
pub struct Ask<T>(pub PhantomData<T>);

impl<T> Ask<T> {
    pub fn field<S>(_: fn(S) -> T) -> Self {
        Self(PhantomData)
    }
}

pub trait WithFields {
    fn rust_type(&self) -> RustType;
}

impl<T: Fields> WithFields for Ask<T> {
    fn rust_type(&self) -> RustType {
        RustType::of::<T>()
    }
}

pub trait WithoutFields {
    fn rust_type(&self) -> RustType;
}

impl<T: 'static> WithoutFields for &Ask<T> {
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
/// The structs of [`include_kernels!`](crate::include_kernels!) have this done.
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
/// Leave padding out. The two structs must have one size, and Rust's no less alignment. Each number in C++'s must be one of
/// the same type at the same offset in Rust's, and fields of one name, in any case, must be at one offset. The structs' own
/// names need not agree. A struct that stands for a vector such as `float4`, or for a library's type, need not name its fields.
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
                    $crate::__rust_type!($crate::kernel::expansion::Ask::field(|whole: $type| whole.$field)),
                )),*]
            });
        }
    };
}
