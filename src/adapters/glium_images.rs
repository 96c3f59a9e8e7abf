//! glium's textures and renderbuffers.

use std::rc::Rc;

use glium::GlObject;
use glium::framebuffer::RenderBuffer;
use glium::texture::{self, MipmapsOption, TextureAny};

use crate::api::{Adapter, CreateImage, Reallocate, Resizable, Shareable, Texels};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::gl::{Context, Namespace};
use crate::object::{Image, Kind, Object, Storage};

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

fn describe_texture(texture: &TextureAny, gl: &Context) -> Result<Object> {
    let name = texture.get_id();
    gl.glium()?;
    // A glium texture does not tell its context, but this query makes it current.
    gl.check_owner(name, || _ = texture.get_depth_stencil_bits())?;
    let mut image = gl.enter()?.describe(Namespace::Texture, name)?.storage.image();

    // glium gives an empty texture one texel along each empty axis.
    let depth = texture.get_depth().or(texture.get_array_size()).unwrap_or(image.size[2]);
    let size = [texture.get_width(), texture.get_height().unwrap_or(1), depth];
    if size.contains(&0) {
        image = Image { size, levels: 1, ..image };
    }
    Ok(Object { name, storage: Storage::Image(image) })
}

/// Checks the request, and has `make` allocate it. `make` returns `None` if its type cannot have the format.
fn create<G, E: std::fmt::Display>(
    gl: &Context,
    wanted: Image,
    make: impl FnOnce(&Rc<glium::backend::Context>, MipmapsOption) -> Option<Result<G, E>>,
) -> Result<G> {
    let (glium, current) = (gl.glium()?, gl.enter()?);
    current.check_size(wanted.kind, wanted.size)?;
    let image = Image { levels: wanted.levels.min(wanted.max_levels()), ..wanted };
    let mipmaps = match image.levels {
        1 => MipmapsOption::NoMipmap,
        levels => MipmapsOption::EmptyMipmapsMax(levels - 1),
    };
    let refused = |why: String| {
        let problem = format!("{} cannot be {}{why}", std::any::type_name::<G>(), image.format);
        Error::invalid(
            problem,
            "integer and sRGB formats, and only they, need glium's Integral, Unsigned or Srgb textures, or a RawImage",
        )
    };
    current
        .checked("create an image", Storage::Image(image).bytes(), || make(glium, mipmaps))?
        .ok_or_else(|| refused(String::new()))?
        .map_err(|error| refused(format!(" ({error})")))
}

macro_rules! resizable {
    ($image:ty, $size:ty) => {
        impl Shareable for $image {
            type Content = Texels;
        }

        impl Resizable for $image {
            type Size = $size;
        }

        impl Reallocate for $image {
            type Spare = Self;

            fn allocate(gl: &Context, old: &Storage, sides: [usize; 3], levels: u32) -> Result<(Self, Object)> {
                let spare = Self::create(gl, old.image().format, sides.map(|side| side as u32), levels)?;
                spare.describe(gl).map(|object| (spare, object))
            }

            fn install(&mut self, spare: Self) {
                *self = spare;
            }
        }
    };
}

macro_rules! textures {
    ($kind:ident, $size:ty, $axes:tt: $($texture:ident in $family:ident),+) => {
        $(textures!(@ $kind, $size, $axes, $texture, $family);)+
    };
    (@ $kind:ident, $size:ty, [$($axis:literal),+], $texture:ident, $family:ident) => {
        resizable!(texture::$texture, $size);

        impl Adapter for texture::$texture {
            fn describe(&self, gl: &Context) -> Result<Object> {
                describe_texture(self, gl)
            }
        }

        impl CreateImage for texture::$texture {
            fn create(gl: &Context, format: Format, size: [u32; 3], levels: u32) -> Result<Self> {
                create(gl, Image { kind: Kind::$kind, format, size, levels }, |glium, mipmaps| {
                    Some(Self::empty_with_format(glium, $family(format)?, mipmaps, $(size[$axis]),+))
                })
            }
        }
    };
}

textures!(Texture2d, (u32, u32), [0, 1]:
    Texture2d in float, SrgbTexture2d in srgb, IntegralTexture2d in integral, UnsignedTexture2d in unsigned);
textures!(Texture2dArray, (u32, u32, u32), [0, 1, 2]:
    Texture2dArray in float, SrgbTexture2dArray in srgb,
    IntegralTexture2dArray in integral, UnsignedTexture2dArray in unsigned);
textures!(Texture3d, (u32, u32, u32), [0, 1, 2]:
    Texture3d in float, SrgbTexture3d in srgb, IntegralTexture3d in integral, UnsignedTexture3d in unsigned);
textures!(Cubemap, u32, [0]:
    Cubemap in float, SrgbCubemap in srgb, IntegralCubemap in integral, UnsignedCubemap in unsigned);

resizable!(RenderBuffer, (u32, u32));

impl Adapter for RenderBuffer {
    fn describe(&self, gl: &Context) -> Result<Object> {
        let name = self.get_id();
        if !Rc::ptr_eq(self.get_context(), gl.glium()?) {
            return Err(Error::ForeignObject { name });
        }
        Ok(Object { name, storage: Storage::Image(gl.enter()?.describe_renderbuffer(name)?) })
    }
}

impl CreateImage for RenderBuffer {
    fn create(gl: &Context, format: Format, size: [u32; 3], levels: u32) -> Result<Self> {
        let wanted = Image { kind: Kind::Renderbuffer, format, size, levels };
        create(gl, wanted, |glium, _| Some(Self::new(glium, float(format)?, size[0], size[1])))
    }
}
