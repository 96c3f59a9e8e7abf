//! The types of an array's samples.

use bytemuck::{Pod, pod_read_unaligned};
use half::{bf16, f16};

pub(crate) trait Typed {
    const TYPE: SampleType;
}

/// An element type that [`View::show`](crate::View::show) reads: `u8`, `u16`, `i16`, `u32`, `i32`, [`f16`](struct@f16),
/// [`bf16`], `f32` or `f64`.
pub trait Showable: Pod + Typed {}

macro_rules! sample_types {
    ($($variant:ident $type:ident $range:expr,)+) => {
        /// In the order of `Sample` in `kernels/show/samples.cuh`, but for the last.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum SampleType {
            $($variant,)+
            /// A `u8` that is 0 or 1.
            #[cfg_attr(not(feature = "dlpack"), allow(dead_code))]
            Bool,
        }

        $(
            impl Showable for $type {}
            impl Typed for $type {
                const TYPE: SampleType = SampleType::$variant;
            }
        )+

        impl SampleType {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => stringify!($type),)+ Self::Bool => "bool" }
            }

            pub fn bytes(self) -> usize {
                match self { $(Self::$variant => size_of::<$type>(),)+ Self::Bool => 1 }
            }

            /// What is darkest and what is brightest, unless a style says otherwise.
            pub fn own_range(self) -> (f64, f64) {
                match self { $(Self::$variant => $range,)+ Self::Bool => (0.0, 1.0) }
            }

            /// The sample at `index` of an array of these.
            #[inline]
            pub fn read(self, bytes: &[u8], index: usize) -> f64 {
                match self {
                    $(Self::$variant => pod_read_unaligned::<$type>(&bytes[index * size_of::<$type>()..][..size_of::<$type>()]).into(),)+
                    Self::Bool => bytes[index].into(),
                }
            }
        }
    };
}

sample_types! {
    U8 u8 (0.0, u8::MAX.into()),
    U16 u16 (0.0, u16::MAX.into()),
    I16 i16 (i16::MIN.into(), i16::MAX.into()),
    U32 u32 (0.0, u32::MAX.into()),
    I32 i32 (i32::MIN.into(), i32::MAX.into()),
    F16 f16 (0.0, 1.0),
    Bf16 bf16 (0.0, 1.0),
    F32 f32 (0.0, 1.0),
    F64 f64 (0.0, 1.0),
}

impl SampleType {
    /// The type that memory holds.
    pub fn stored(self) -> Self {
        if self == Self::Bool { Self::U8 } else { self }
    }

    pub fn is_integer(self) -> bool {
        !matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether an `f32` cannot hold every value.
    pub fn needs_doubles(self) -> bool {
        matches!(self, Self::U32 | Self::I32 | Self::F64)
    }
}
