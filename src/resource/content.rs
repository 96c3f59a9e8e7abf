//! The traits that say which GL objects can be shared, and which kind of view each one has.

use bytemuck::Pod;

use crate::error::Result;
use crate::gl::Context;
use crate::transport::Preserve;
use crate::types::access::Access;
use crate::types::object::Object;
use crate::view::{ImageView, UntypedView, View};

/// The private supertrait that seals [`Shareable`]. It describes a user's GL object to the rest of the crate.
pub(crate) trait Adapter {
    /// How much of the object must survive when it is shared.
    const PRESERVE: Preserve = Preserve::Contents;

    /// Describes the object. Fails unless it belongs to `gl` and can be shared.
    fn describe(&self, gl: &Context) -> Result<Object>;

    /// Returns whether glium regenerates the object's mipmaps when it writes level 0.
    fn has_automatic_mipmaps(&self, _: &Context, _: &Object) -> Result<bool> {
        Ok(false)
    }
}

/// A GL object that a backend can [`share`](crate::Backend::share).
///
/// | Object | Content |
/// |---|---|
/// | glium's `Buffer` and `UniformBuffer`, of `T` or `[T]` | `[T]` |
/// | glium's `VertexBuffer<T>` and `IndexBuffer<T>`; [`RawBuffer<T>`](crate::RawBuffer) | `[T]` |
/// | glium's `PixelBuffer<T>` | `[T]`, with tuples as arrays: `(u8, u8, u8, u8)` is `[u8; 4]` |
/// | glium's `DrawCommandsNoIndicesBuffer`, `DrawCommandsIndicesBuffer` | `[[u32; 4]]`, `[[u32; 5]]`, in field order |
/// | glium's 2D, 2D array, 3D and cube map textures (float, sRGB, integral, unsigned) | [`Texels`] |
/// | glium's `RenderBuffer`; [`RawImage`](crate::RawImage) | [`Texels`] |
/// | A [`Twin`](crate::Twin) of any image, such as a depth, RGB or multisampled one | [`Texels`] |
///
/// Elements must be [`Pod`], because a kernel can write any bytes to them. They must not be zero-sized or aligned to
/// more than 256 bytes. An object must be smaller than 4 GiB.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be shared with CUDA",
    note = "share a depth, multisampled or compressed image as `cugl::Twin(image)`",
    note = "the elements of a buffer must be `bytemuck::Pod`"
)]
pub trait Shareable: Adapter {
    /// `[T]` for a buffer of `T`s, [`Texels`] for an image.
    type Content: Content + ?Sized;
}

/// The [`Content`] of a texture or renderbuffer.
#[derive(Debug)]
pub enum Texels {}

pub(crate) trait Sealed {
    /// The size of a buffer's elements, or `None` for any other content.
    const ELEMENT_BYTES: Option<usize> = None;
}

/// The kind of data in a resource: `[T]`, whose view is a [`View`], or [`Texels`], whose view is an [`ImageView`].
///
/// The content of a ring's [`Frame`](crate::ring::Frame) of several resources is a tuple of references to those types.
pub trait Content: Sealed + 'static {
    /// The view of a mapped resource.
    type View<'m, A: Access, B>;

    #[doc(hidden)]
    fn view<'m, A: Access, B>(next: &mut impl FnMut() -> UntypedView<'m, A, B>) -> Self::View<'m, A, B>;
}

impl<T: Pod> Sealed for [T] {
    const ELEMENT_BYTES: Option<usize> = Some(size_of::<T>());
}

impl<T: Pod> Content for [T] {
    type View<'m, A: Access, B> = View<'m, T, A, B>;

    fn view<'m, A: Access, B>(next: &mut impl FnMut() -> UntypedView<'m, A, B>) -> View<'m, T, A, B> {
        View::whole(next())
    }
}

impl Sealed for Texels {}

impl Content for Texels {
    type View<'m, A: Access, B> = ImageView<'m, A, B>;

    fn view<'m, A: Access, B>(next: &mut impl FnMut() -> UntypedView<'m, A, B>) -> ImageView<'m, A, B> {
        ImageView::whole(next())
    }
}

macro_rules! tuple {
    ($($C:ident),+) => {
        impl<$($C: ?Sized),+> Sealed for ($(&'static $C,)+) {}

        impl<$($C: Content + ?Sized),+> Content for ($(&'static $C,)+) {
            type View<'m, A: Access, B> = ($($C::View<'m, A, B>,)+);

            fn view<'m, A: Access, B>(next: &mut impl FnMut() -> UntypedView<'m, A, B>) -> Self::View<'m, A, B> {
                ($($C::view(next),)+)
            }
        }
    };
}

variadics_please::all_tuples!(tuple, 2, 6, C);
