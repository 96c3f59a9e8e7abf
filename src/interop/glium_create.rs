//! Creates glium's textures and renderbuffers in a [`Format`].

use std::rc::Rc;

use glium::framebuffer::RenderBuffer;
use glium::texture::{self, MipmapsOption};

use super::glium_images::mipmaps;
use crate::error::{Error, Result};
use crate::gl::Context;
use crate::resource::CreateImage;
use crate::types::format::Format;
use crate::types::object::{Image, Kind, Storage};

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

/// Checks the request, and has `make` allocate it. `make` returns `None` if its type cannot have the format.
fn create<G, E: std::fmt::Display>(
    gl: &Context,
    wanted: Image,
    make: impl FnOnce(&Rc<glium::backend::Context>, MipmapsOption) -> Option<Result<G, E>>,
) -> Result<G> {
    let (glium, current) = (gl.glium()?, gl.enter()?);
    let image = current.plan_image(wanted, 0)?;
    let refused = |why: String| {
        let problem = format!("{} cannot be {}{why}", std::any::type_name::<G>(), image.format);
        Error::TypeMismatch {
            problem,
            remedy: "integer and sRGB formats, and only they, need glium's Integral, Unsigned or Srgb textures, or a RawImage",
        }
    };
    current
        .checked("create an image", Storage::Image(image).bytes(), || make(glium, mipmaps(image.levels, false)))?
        .ok_or_else(|| refused(String::new()))?
        .map_err(|error| refused(format!(" ({error})")))
}

macro_rules! textures {
    ($kind:ident, $axes:tt: $($texture:ident in $family:ident),+) => {
        $(textures!(@ $kind, $axes, $texture, $family);)+
    };
    (@ $kind:ident, [$($axis:literal),+], $texture:ident, $family:ident) => {
        impl CreateImage for texture::$texture {
            fn create(gl: &Context, format: Format, size: [u32; 3], levels: u32) -> Result<Self> {
                create(gl, Image { kind: Kind::$kind, format, size, levels }, |glium, mipmaps| {
                    Some(Self::empty_with_format(glium, $family(format)?, mipmaps, $(size[$axis]),+))
                })
            }
        }
    };
}

textures!(Texture2d, [0, 1]:
    Texture2d in float, SrgbTexture2d in srgb, IntegralTexture2d in integral, UnsignedTexture2d in unsigned);
textures!(Texture2dArray, [0, 1, 2]:
    Texture2dArray in float, SrgbTexture2dArray in srgb,
    IntegralTexture2dArray in integral, UnsignedTexture2dArray in unsigned);
textures!(Texture3d, [0, 1, 2]:
    Texture3d in float, SrgbTexture3d in srgb, IntegralTexture3d in integral, UnsignedTexture3d in unsigned);
textures!(Cubemap, [0]:
    Cubemap in float, SrgbCubemap in srgb, IntegralCubemap in integral, UnsignedCubemap in unsigned);

impl CreateImage for RenderBuffer {
    fn create(gl: &Context, format: Format, size: [u32; 3], levels: u32) -> Result<Self> {
        let wanted = Image { kind: Kind::Renderbuffer, format, size, levels };
        create(gl, wanted, |glium, _| Some(Self::new(glium, float(format)?, size[0], size[1])))
    }
}
