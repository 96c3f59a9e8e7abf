//! Asks for an image to be shared through a twin.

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

/// Shares an image that CUDA cannot: cugl keeps a shareable texture beside it, and OpenGL copies between the two at each
/// map and unmap, as far as the access requires. What no write reaches keeps its bits.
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
/// | Image | The view's [`format`](crate::ImageView::format) | Written back |
/// |---|---|---|
/// | Depth, depth-stencil | `R32F` | clamped to 0..=1; stencil values stay |
/// | RGB | the same with an alpha of 1 | without alpha |
/// | `RGB10_A2`, `R11F_G11F_B10F`, `RGB565` and other packed formats | `RGBA16`, `RGBA16F`, `RGBA8`: the smallest that holds every value | rounded |
/// | Signed normalised | floats | rounded |
/// | Luminance, intensity or alpha; luminance with alpha | one channel; two | as they are |
/// | Stencil | `R8UI` | as they are |
/// | Multisampled | resolved, as by a blit | no: map it `ReadOnly` |
/// | Compressed | decompressed | no: map it `ReadOnly` |
/// | A view, on an EGLImage, bindless, or with a base level | its own | as they are |
///
/// `R32F` holds every 16-bit and 24-bit depth exactly. A `DEPTH_COMPONENT32` value reads as a float near it, and keeps
/// all its bits unless that float is changed.
///
/// The view's level 0 is the texture's base level. A twin costs its own size in GPU memory, and up to one level of the
/// image more. Its first level must be under 2 GiB. It derefs to the image, and glium takes it as an attachment or uniform.
#[derive(Debug)]
pub struct Twin<G>(pub G);

pub(crate) trait ImageAdapter {
    const PRESERVE: Preserve = Preserve::Contents;

    /// Fails unless the image belongs to `gl`. It comes as a twin would share it.
    fn describe_image(&self, gl: &Context) -> Result<Object>;

    /// As for [`Adapter`].
    fn regenerates(&self, _: &Context, _: &Object) -> Result<bool> {
        Ok(false)
    }
}

/// An image that can be a [`Twin`]: a [`RawImage`](crate::RawImage), any glium image that is [`Shareable`], or one of
/// glium's depth, depth-stencil, multisampled or compressed 2D textures or renderbuffers.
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
        self.0.regenerates(gl, object)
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
