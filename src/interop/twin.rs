//! [`Twin`], the wrapper with which a user asks for an image to be shared through a copy. `gl::twin` makes the copies.

use std::ops::Deref;

use glium::framebuffer::{
    ColorAttachment, DepthAttachment, DepthStencilAttachment, ToColorAttachment, ToDepthAttachment,
    ToDepthStencilAttachment,
};
use glium::uniforms::{AsUniformValue, UniformValue};

use crate::error::Result;
use crate::gl::Context;
use crate::resource::{Adapter, Shareable, Texels};
use crate::transport::Preserve;
use crate::types::object::Object;

/// Wraps a texture or renderbuffer that CUDA cannot use directly, such as a depth, RGB or multisampled one, so that it
/// can be shared.
///
/// When you share `Twin(image)`, cugl creates a second texture, the *twin*, in a format that CUDA can use. OpenGL goes
/// on using the image, and views and kernels see the twin. A map that can read copies the image to the twin, and an
/// unmap copies what was written back to the image. Texels that no write could reach keep their exact bits.
///
/// A `Twin` derefs to its image, and glium accepts it as a framebuffer attachment or a uniform.
///
/// ```
/// use cugl::{Backend, ReadWrite, Twin};
/// use glium::{Surface, framebuffer::SimpleFrameBuffer, texture::DepthTexture2d};
/// # let gl = cugl::Headless::new()?;
/// # let device = cugl::Cpu::new(&gl)?;
///
/// let mut depth = device.share(Twin(DepthTexture2d::empty(&gl, 2, 1)?))?;
/// SimpleFrameBuffer::depth_only(&gl, depth.gl())?.clear_depth(1.0);
///
/// let mut mapped = depth.map(ReadWrite)?;
/// assert_eq!(mapped.view().to_vec::<f32>()?, [1.0, 1.0]);
/// mapped.view().copy_from_slice(&[0.25f32, 0.5])?;
/// mapped.unmap()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Formats
///
/// | Image | The view's [`format`](crate::ImageView::format) | Written back |
/// |---|---|---|
/// | Depth, depth-stencil | `R32F` | clamped to 0..=1; stencil values stay |
/// | RGB | the same with an alpha of 1 | without alpha |
/// | Packed, such as `RGB10_A2`, `R11F_G11F_B10F`, `RGB565` | `RGBA16`, `RGBA16F`, `RGBA8` for those | rounded |
/// | Signed normalised | floats | rounded |
/// | Luminance, intensity or alpha; luminance with alpha | one channel; two | as they are |
/// | Stencil | `R8UI` | as they are |
/// | Multisampled | resolved, as by a blit | no: map it `ReadOnly` |
/// | Compressed | decompressed | no: map it `ReadOnly` |
/// | A texture view, on an EGLImage, bindless, or with a base level | its own | as they are |
///
/// A packed format becomes the smallest format that holds all its values. `R32F` holds every 16-bit and 24-bit depth
/// exactly. A `DEPTH_COMPONENT32` value reads as a float near it, and keeps all its bits unless that float is changed.
///
/// The view's level 0 is the texture's base level.
///
/// # Cost
///
/// Besides the copies, a twin costs its own size in GPU memory, and up to one more level of the image. Its first level
/// must be under 2 GiB.
#[derive(Debug)]
pub struct Twin<G>(pub G);

/// The private half of [`Twinnable`]. It is the counterpart of [`Adapter`] for an image that may get a twin.
pub(crate) trait ImageAdapter {
    const PRESERVE: Preserve = Preserve::Contents;

    /// Describes the image as its twin would be. Fails unless the image belongs to `gl`.
    fn describe_image(&self, gl: &Context) -> Result<Object>;

    /// See [`Adapter::has_automatic_mipmaps`].
    fn regenerates_mipmaps(&self, _: &Context, _: &Object) -> Result<bool> {
        Ok(false)
    }
}

/// An image that can be wrapped in a [`Twin`]: a [`RawImage`](crate::RawImage), any glium image that is [`Shareable`],
/// or one of glium's depth, depth-stencil, multisampled or compressed 2D textures or renderbuffers.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be shared through a twin",
    note = "a twin is for a texture or renderbuffer; for one of another type, use `RawImage`"
)]
pub trait Twinnable: ImageAdapter {}

impl<G: Twinnable> Adapter for Twin<G> {
    const PRESERVE: Preserve = G::PRESERVE;

    fn describe(&self, gl: &Context) -> Result<Object> {
        self.0.describe_image(gl)
    }

    fn has_automatic_mipmaps(&self, gl: &Context, object: &Object) -> Result<bool> {
        self.0.regenerates_mipmaps(gl, object)
    }
}

impl<G: Twinnable> Shareable for Twin<G> {
    type Content = Texels;
}

impl<G> Deref for Twin<G> {
    type Target = G;

    fn deref(&self) -> &G {
        &self.0
    }
}

impl<G: AsUniformValue> AsUniformValue for &Twin<G> {
    fn as_uniform_value(&self) -> UniformValue<'_> {
        self.0.as_uniform_value()
    }
}

macro_rules! attachments {
    ($($trait:ident::$method:ident -> $attachment:ident;)+) => {$(
        impl<'a, G> $trait<'a> for &'a Twin<G>
        where
            &'a G: $trait<'a>,
        {
            fn $method(self) -> $attachment<'a> {
                (&self.0).$method()
            }
        }
    )+};
}

attachments! {
    ToColorAttachment::to_color_attachment -> ColorAttachment;
    ToDepthAttachment::to_depth_attachment -> DepthAttachment;
    ToDepthStencilAttachment::to_depth_stencil_attachment -> DepthStencilAttachment;
}
