//! The types that an array's samples can have, as a trait for compile time and as an enum for run time.

use bytemuck::{Pod, pod_read_unaligned};
use half::{bf16, f16};

pub(crate) trait HasSampleType {
    const TYPE: SampleType;
}

/// An element type that [`View::show`](crate::View::show) reads: an integer of 8 to 64 bits, [`f16`](struct@f16),
/// [`bf16`], `f32` or `f64`.
pub trait Showable: Pod + HasSampleType {}

/// Reads element `index` of an array of `T`s that may be unaligned.
#[inline]
fn read_at<T: Pod>(bytes: &[u8], index: usize) -> T {
    pod_read_unaligned(&bytes[index * size_of::<T>()..][..size_of::<T>()])
}

macro_rules! sample_types {
    ($($variant:ident $type:ident $range:expr, $widen:expr;)+) => {
        /// The type of an array's samples. Apart from `Bool`, the variants are in the order of `Sample` in
        /// `kernels/show/samples.cuh`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum SampleType {
            $($variant,)+
            /// A `u8` that is 0 or 1.
            #[cfg_attr(not(feature = "dlpack"), allow(dead_code))]
            Bool,
        }

        $(
            impl Showable for $type {}
            impl HasSampleType for $type {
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

            /// The values that are drawn darkest and brightest, unless a style sets another range.
            pub fn default_range(self) -> (f64, f64) {
                match self { $(Self::$variant => $range,)+ Self::Bool => (0.0, 1.0) }
            }

            /// Reads the sample at `index` of an array of this type.
            #[inline]
            pub fn read(self, bytes: &[u8], index: usize) -> f64 {
                match self {
                    $(Self::$variant => ($widen)(read_at::<$type>(bytes, index)),)+
                    Self::Bool => bytes[index].into(),
                }
            }
        }
    };
}

sample_types! {
    U8 u8 (0.0, u8::MAX.into()), f64::from;
    U16 u16 (0.0, u16::MAX.into()), f64::from;
    I16 i16 (i16::MIN.into(), i16::MAX.into()), f64::from;
    U32 u32 (0.0, u32::MAX.into()), f64::from;
    I32 i32 (i32::MIN.into(), i32::MAX.into()), f64::from;
    F16 f16 (0.0, 1.0), f64::from;
    Bf16 bf16 (0.0, 1.0), f64::from;
    F32 f32 (0.0, 1.0), f64::from;
    F64 f64 (0.0, 1.0), f64::from;
    I8 i8 (i8::MIN.into(), i8::MAX.into()), f64::from;
    I64 i64 (i64::MIN as f64, i64::MAX as f64), |value| value as f64;
    U64 u64 (0.0, u64::MAX as f64), |value| value as f64;
}

impl SampleType {
    /// The type as it is stored in memory, where a `Bool` is a `U8`.
    pub fn stored(self) -> Self {
        if self == Self::Bool { Self::U8 } else { self }
    }

    /// Formats a value of this type, or an end of a range, with no more digits than it needs.
    #[cfg(feature = "viewer")]
    pub fn format_value(self, value: f64) -> String {
        let is_float = !self.needs_doubles() && f64::from(value as f32) == value;
        let text = if is_float { format!("{:?}", value as f32) } else { format!("{value:?}") };
        text.trim_end_matches(".0").into()
    }

    /// Formats the sample in these bytes exactly, even if it is a 64-bit integer.
    #[cfg(feature = "viewer")]
    pub fn format_sample(self, bytes: &[u8]) -> String {
        match self {
            Self::I64 => read_at::<i64>(bytes, 0).to_string(),
            Self::U64 => read_at::<u64>(bytes, 0).to_string(),
            _ => self.format_value(self.read(bytes, 0)),
        }
    }

    /// The value of a 64-bit integer of this type that has these bits.
    pub fn integer(self, bits: u64) -> i128 {
        if self == Self::I64 { bits.cast_signed().into() } else { bits.into() }
    }

    /// Reads the sample at `index`, and subtracts the *origin* from it.
    ///
    /// An `f64` cannot distinguish neighbouring 64-bit integers, but it can hold their distances from an integer that
    /// is near them. `origin` has the bits of such an integer, and is 0 for every other type.
    #[inline]
    pub fn measure(self, bytes: &[u8], index: usize, origin: u64) -> f64 {
        if origin == 0 {
            return self.read(bytes, index);
        }
        (self.integer(read_at(bytes, index)) - self.integer(origin)) as f64
    }

    /// Chooses an origin near `value` for a 64-bit integer type. Returns its bits, and its exact value as an `f64`.
    pub fn origin_near(self, value: f64) -> (u64, f64) {
        let (least, beyond) = self.default_range();
        let origin = value.trunc().clamp(least, beyond.next_down());
        (origin as i128 as u64, origin)
    }

    pub fn is_integer(self) -> bool {
        !matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// Whether the type has values that an `f32` cannot hold exactly.
    pub fn needs_doubles(self) -> bool {
        matches!(self, Self::U32 | Self::I32 | Self::F64 | Self::I64 | Self::U64)
    }
}
