//! Creates glium's textures and renderbuffers in a [`Format`].

use glium::framebuffer::RenderBuffer;
use glium::texture;

use super::glium_images::{dimensions, mipmaps};
use crate::error::{Error, Result};
use crate::gl::Context;
use crate::resource::CreateImage;
use crate::types::format::Format;
use crate::types::object::{Image, Kind, Object, Storage};

/// Defines functions that convert a [`Format`] to one of glium's format enums, or to `None` if that enum lacks it.
macro_rules! glium_formats {
    ($($function:ident -> $glium:ident { $($ours:ident = $theirs:ident),+ })+) => {$(
        fn $function(format: Format) -> Option<texture::$glium> {
            match format {
                $(Format::$ours => Some(texture::$glium::$theirs),)+
                _ => None,
            }
        }
    )+};
}

glium_formats! {
    float -> UncompressedFloatFormat {
        R8 = U8, Rg8 = U8U8, Rgba8 = U8U8U8U8, R16 = U16, Rg16 = U16U16, Rgba16 = U16U16U16U16,
        R16F = F16, Rg16F = F16F16, Rgba16F = F16F16F16F16, R32F = F32, Rg32F = F32F32, Rgba32F = F32F32F32F32
    }
    srgb -> SrgbFormat { Srgb8Alpha8 = U8U8U8U8 }
    integral -> UncompressedIntFormat {
        R8I = I8, Rg8I = I8I8, Rgba8I = I8I8I8I8, R16I = I16, Rg16I = I16I16, Rgba16I = I16I16I16I16,
        R32I = I32, Rg32I = I32I32, Rgba32I = I32I32I32I32
    }
    unsigned -> UncompressedUintFormat {
        R8Ui = U8, Rg8Ui = U8U8, Rgba8Ui = U8U8U8U8, R16Ui = U16, Rg16Ui = U16U16, Rgba16Ui = U16U16U16U16,
        R32Ui = U32, Rg32Ui = U32U32, Rgba32Ui = U32U32U32U32
    }
}

/// The error for a format that glium's image type `G` cannot have. `why` is appended to the problem.
fn wrong_format<G>(format: Format, why: String) -> Error {
    Error::TypeMismatch {
        problem: format!("{} cannot be {format}{why}", std::any::type_name::<G>()),
        remedy: "integer and sRGB formats, and only they, need glium's Integral, Unsigned or Srgb textures, \
                 or a RawImage",
    }
}

// cugl allocates these textures itself, because on OpenGL ES glium supports few formats and allocates no storage for
// mip levels.
macro_rules! textures {
    ($kind:ident: $($texture:ident in $family:ident),+) => {$(
        impl CreateImage for texture::$texture {
            fn create(gl: &Context, format: Format, size: [u32; 3], levels: u32) -> Result<Self> {
                let glium = gl.glium()?;
                let current = gl.enter()?;
                let shape = current.plan_image(Image { kind: Kind::$kind, format, size, levels }, 0)?;
                let family = $family(format).ok_or_else(|| wrong_format::<Self>(format, String::new()))?;
                // SAFETY: the texture is new, and has this format, these dimensions and these levels.
                current.texture_like(&Object::new(0, Storage::Image(shape)), shape, |name| unsafe {
                    Self::from_id(glium, family, name, true, mipmaps(shape.levels, false), dimensions(shape, 0))
                })
            }
        }
    )+};
}

textures!(Texture2d:
    Texture2d in float, SrgbTexture2d in srgb, IntegralTexture2d in integral, UnsignedTexture2d in unsigned);
textures!(Texture2dArray:
    Texture2dArray in float, SrgbTexture2dArray in srgb,
    IntegralTexture2dArray in integral, UnsignedTexture2dArray in unsigned);
textures!(Texture3d:
    Texture3d in float, SrgbTexture3d in srgb, IntegralTexture3d in integral, UnsignedTexture3d in unsigned);
textures!(Cubemap:
    Cubemap in float, SrgbCubemap in srgb, IntegralCubemap in integral, UnsignedCubemap in unsigned);

impl CreateImage for RenderBuffer {
    fn create(gl: &Context, format: Format, size: [u32; 3], levels: u32) -> Result<Self> {
        let glium = gl.glium()?;
        let current = gl.enter()?;
        let shape = current.plan_image(Image { kind: Kind::Renderbuffer, format, size, levels }, 0)?;
        let family = float(format).ok_or_else(|| wrong_format::<Self>(format, String::new()))?;
        current
            .checked("create an image", Storage::Image(shape).bytes(), || Self::new(glium, family, size[0], size[1]))?
            .map_err(|error| wrong_format::<Self>(format, format!(" ({error})")))
    }
}
