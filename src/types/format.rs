//! The texel formats that CUDA and OpenGL can share, and the Rust types of their texels.

use std::fmt;

use bytemuck::Pod;
use half::f16;

/// The type of one channel in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChannelType {
    U8,
    U16,
    U32,
    I8,
    I16,
    I32,
    F16,
    F32,
}

impl ChannelType {
    fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
        }
    }
}

struct Properties {
    name: &'static str,
    channel_type: ChannelType,
    channels: usize,
    is_integer: bool,
}

macro_rules! formats {
    ($($format:ident $name:literal [$scalar:ident; $channels:literal] integer: $integer:literal,)+) => {
        /// The format of a texture or renderbuffer. CUDA has no three-channel formats; share those images as a
        /// [`Twin`](crate::Twin).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Format {
            $(#[doc = concat!("`GL_", $name, "`.")] $format,)+
        }

        impl Format {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$format),+];

            fn properties(self) -> Properties {
                match self {
                    $(Self::$format => Properties {
                        name: $name,
                        channel_type: ChannelType::$scalar,
                        channels: $channels,
                        is_integer: $integer,
                    },)+
                }
            }
        }
    };
}

formats! {
    R8 "R8" [U8; 1] integer: false,
    Rg8 "RG8" [U8; 2] integer: false,
    Rgba8 "RGBA8" [U8; 4] integer: false,
    Srgb8Alpha8 "SRGB8_ALPHA8" [U8; 4] integer: false,
    R16 "R16" [U16; 1] integer: false,
    Rg16 "RG16" [U16; 2] integer: false,
    Rgba16 "RGBA16" [U16; 4] integer: false,
    R16F "R16F" [F16; 1] integer: false,
    Rg16F "RG16F" [F16; 2] integer: false,
    Rgba16F "RGBA16F" [F16; 4] integer: false,
    R32F "R32F" [F32; 1] integer: false,
    Rg32F "RG32F" [F32; 2] integer: false,
    Rgba32F "RGBA32F" [F32; 4] integer: false,
    R8I "R8I" [I8; 1] integer: true,
    Rg8I "RG8I" [I8; 2] integer: true,
    Rgba8I "RGBA8I" [I8; 4] integer: true,
    R16I "R16I" [I16; 1] integer: true,
    Rg16I "RG16I" [I16; 2] integer: true,
    Rgba16I "RGBA16I" [I16; 4] integer: true,
    R32I "R32I" [I32; 1] integer: true,
    Rg32I "RG32I" [I32; 2] integer: true,
    Rgba32I "RGBA32I" [I32; 4] integer: true,
    R8Ui "R8UI" [U8; 1] integer: true,
    Rg8Ui "RG8UI" [U8; 2] integer: true,
    Rgba8Ui "RGBA8UI" [U8; 4] integer: true,
    R16Ui "R16UI" [U16; 1] integer: true,
    Rg16Ui "RG16UI" [U16; 2] integer: true,
    Rgba16Ui "RGBA16UI" [U16; 4] integer: true,
    R32Ui "R32UI" [U32; 1] integer: true,
    Rg32Ui "RG32UI" [U32; 2] integer: true,
    Rgba32Ui "RGBA32UI" [U32; 4] integer: true,
}

impl Format {
    /// The number of channels: 1, 2 or 4.
    pub fn channels(self) -> usize {
        self.properties().channels
    }

    /// The size of one texel, in bytes.
    pub fn texel_bytes(self) -> usize {
        self.channel_type().bytes() * self.channels()
    }

    pub(crate) fn name(self) -> &'static str {
        self.properties().name
    }

    pub(crate) fn channel_type(self) -> ChannelType {
        self.properties().channel_type
    }

    /// Whether sampling yields integers rather than floats.
    pub(crate) fn is_integer(self) -> bool {
        self.properties().is_integer
    }

    /// Whether `T` is the Rust type of this format's texels.
    pub(crate) fn holds<T: Texel>(self) -> bool {
        (T::CHANNEL_TYPE, T::CHANNELS) == (self.channel_type(), self.channels())
    }

    /// The name of the texels' Rust type, such as `[u8; 4]`.
    pub(crate) fn texel_name(self) -> String {
        let scalar = format!("{:?}", self.channel_type()).to_lowercase();
        match self.channels() {
            1 => scalar,
            channels => format!("[{scalar}; {channels}]"),
        }
    }
}

/// OpenGL's name without `GL_`, such as `RGBA16F`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

pub(crate) trait Channels {
    const CHANNEL_TYPE: ChannelType;
    const CHANNELS: usize;
}

/// The Rust type of a texel: the channel type for one channel, an array of it for two or four.
///
/// `R32F` is `f32`, `RGBA16F` is `[half::f16; 4]`, and `RGBA8`, `SRGB8_ALPHA8` and `RGBA8UI` are all `[u8; 4]`.
pub trait Texel: Pod + Channels {}

macro_rules! texels {
    ($($channel:ty = $scalar:ident),+) => {
        $(texels!(@ $scalar: $channel = 1, [$channel; 1] = 1, [$channel; 2] = 2, [$channel; 4] = 4);)+
    };
    (@ $scalar:ident: $($texel:ty = $channels:literal),+) => {$(
        impl Texel for $texel {}
        impl Channels for $texel {
            const CHANNEL_TYPE: ChannelType = ChannelType::$scalar;
            const CHANNELS: usize = $channels;
        }
    )+};
}

texels!(u8 = U8, u16 = U16, u32 = U32, i8 = I8, i16 = I16, i32 = I32, f16 = F16, f32 = F32);
