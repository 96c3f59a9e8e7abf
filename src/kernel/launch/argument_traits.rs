//! The traits that decide which Rust types may be passed for each kind of kernel parameter.
//!
//! The methods that `kernels!` generates bound their arguments by these, so wrong access is a compile error.
//!
//! The traits are `unsafe`, because a safe launch trusts the `Argument` that an implementation returns. It must be of
//! the parameter's kind and element type, and `Self` must own or borrow its memory, exclusively for an output.

#![allow(clippy::missing_safety_doc)]

use bytemuck::Pod;

use super::argument::{Argument, ArgumentKind, Usage};
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::resource::{DeviceArray, DeviceImage};
use crate::types::access::{Access, MapFlags, ReadOnly, ReadWrite, Readable, Writable};
use crate::types::format::{Format, Texel};
use crate::types::sampling::Sampling;
use crate::view::{AnyView, ImageView, View};

/// A view that a kernel only reads, although its parameter is not `const`. See [`View::only_read`].
#[derive(Debug)]
pub struct OnlyRead<'a, V>(&'a V);

/// A buffer view that a kernel samples as a texture of one row. See [`View::sampled`].
#[derive(Debug)]
pub struct Sampled<'a, V>(&'a V, Sampling);

impl<T: Pod, A: Readable, B: Backend> View<'_, T, A, B> {
    /// Lets a kernel read this view through a parameter that is not `const`: pass `&mut view.only_read()`.
    ///
    /// If a safe kernel writes the view, that is an [`InvalidAccess`](crate::Error::InvalidAccess). An `unsafe` launch
    /// promises that its kernel does not.
    pub fn only_read(&self) -> OnlyRead<'_, Self> {
        OnlyRead(self)
    }

    /// Lets a kernel sample this view as a texture of one row: pass `&view.sampled(..)`. This suits `tex1D` lookups in
    /// a transfer function.
    ///
    /// Elements of `u8` and `u16` read as floats from 0 to 1, unless the sampling is `raw`. The view may have up to
    /// 65,536 elements.
    pub fn sampled(&self, sampling: Sampling) -> Sampled<'_, Self>
    where
        T: Texel,
    {
        Sampled(self, sampling)
    }
}

impl<A: Readable, B: Backend> ImageView<'_, A, B> {
    /// Lets a kernel read this image through a surface that is not `const`. See [`View::only_read`].
    pub fn only_read(&self) -> OnlyRead<'_, Self> {
        OnlyRead(self)
    }
}

/// Defines the trait for each kind of parameter, and forwards it through the listed kinds of reference.
macro_rules! kinds {
    ($($kind:ident $(<$element:ident>)? [$($borrow:ty),+] $message:literal $note:literal;)+) => {$(
        #[diagnostic::on_unimplemented(
            message = $message,
            note = "a `Shared` must be mapped first: pass the `view()` of the guard that `map` returns",
            note = $note
        )]
        pub unsafe trait $kind $(<$element>)? {
            fn argument(&self) -> Argument<'_>;
        }
        kinds!(@borrows $kind [$($element)?] $($borrow),+);
    )+};
    (@borrows $kind:ident $element:tt $($borrow:ty),+) => { $(kinds!(@borrow $kind $element $borrow);)+ };
    (@borrow $kind:ident [$($element:ident)?] $borrow:ty) => {
        // SAFETY: this passes on the argument of `V`, and an output is passed on only through `&mut`.
        #[diagnostic::do_not_recommend]
        unsafe impl<V: $kind<$($element)?>, $($element)?> $kind<$($element)?> for $borrow {
            #[inline(always)]
            fn argument(&self) -> Argument<'_> {
                V::argument(self)
            }
        }
    };
}

kinds! {
    Input<T> [&V, &mut V] "the kernel reads `{T}`s from a mapped view or an array, which `{Self}` does not give"
        "pass a view that can be read, or an array";
    Output<T> [&mut V] "the kernel may write `{T}`s to a mapped view or an array, which `{Self}` does not take"
        "pass a view that can be written, an array, or `view.only_read()` if the kernel does not write";
    SurfaceInput [&V, &mut V] "the kernel reads a mapped image as a surface, which `{Self}` is not"
        "pass an image's view that can be read";
    SurfaceOutput [&mut V] "the kernel may write a mapped image as a surface, which `{Self}` is not"
        "pass an image's view that can be written, or `view.only_read()` if the kernel does not write";
    TextureInput [&V, &mut V] "the kernel reads a mapped view as a texture, which `{Self}` is not"
        "pass an image's view, or a buffer's of 1, 2 or 4 numbers of up to 32 bits, that can be read";
}

/// An argument for a `*const T` that may be null.
#[diagnostic::on_unimplemented(
    message = "the kernel reads `{T}`s from a mapped view or an array, which `{Self}` does not give",
    note = "a `Shared` must be mapped first: pass the `view()` of the guard that `map` returns",
    note = "pass `&view` or `None`"
)]
pub unsafe trait OptionalInput<T> {
    fn argument(&self) -> Argument<'_>;
}

/// An argument for a `*mut T` that may be null.
#[diagnostic::on_unimplemented(
    message = "the kernel may write `{T}`s to a mapped view or an array, which `{Self}` does not take",
    note = "a `Shared` must be mapped first: pass the `view()` of the guard that `map` returns",
    note = "pass `&mut view`, `None`, or `&mut view.only_read()` if the kernel does not write"
)]
pub unsafe trait OptionalOutput<T> {
    fn argument(&self) -> Argument<'_>;
}

/// Implements the traits. Each row has the generics, the trait, the type, and how the type becomes an `Argument`.
macro_rules! arguments {
    ($([$($generics:tt)*] $kind:ty, $type:ty, |$it:ident| $argument:expr;)+) => {$(
        // SAFETY: each row passes the memory of its own type, and an output is a type that is exclusive or is only read.
        unsafe impl<$($generics)*> $kind for $type {
            #[inline(always)]
            fn argument(&self) -> Argument<'_> {
                let $it = self;
                $argument
            }
        }
    )+};
}

#[inline(always)]
fn linear_texture<'a, T: Texel>(view: View<'a, u8, MapFlags, Auto>, sampling: Option<Sampling>) -> Argument<'a> {
    Argument::buffer(view, Usage::LinearTexture(Format::holds::<T>, sampling))
}

#[inline(always)]
fn whole_image<B>(image: &DeviceImage<B>) -> Argument<'_> {
    Argument(ArgumentKind::View(AnyView::Image(image.erased()), Usage::AsDeclared))
}

// Each trait is implemented for only one `Option` type, so that the compiler can infer the type of a bare `None`.
arguments! {
    [T: Pod, A: Readable, B: Backend] Input<T>, View<'_, T, A, B>, |it| Argument::memory(it);
    [T: Pod, B: Backend] Input<T>, DeviceArray<T, B>, |it| Argument::buffer(it.erased(), Usage::AsDeclared);
    [T: Pod, A: Writable, B: Backend] Output<T>, View<'_, T, A, B>, |it| Argument::memory(it);
    [T: Pod, B: Backend] Output<T>, DeviceArray<T, B>, |it| Argument::buffer(it.erased(), Usage::AsDeclared);
    [T: Pod, A: Access, B: Backend] Output<T>, OnlyRead<'_, View<'_, T, A, B>>,
        |it| Argument::buffer(it.0.erased(), Usage::OnlyRead);

    [T, V: Input<T>] OptionalInput<T>, &V, |it| V::argument(it);
    [T, V: Input<T>] OptionalInput<T>, &mut V, |it| V::argument(it);
    [T: Pod] OptionalInput<T>, Option<&View<'_, T, ReadOnly, Auto>>,
        |it| it.map_or(Argument(ArgumentKind::Null), Argument::memory);
    [T, V: Output<T>] OptionalOutput<T>, &mut V, |it| V::argument(it);
    [T: Pod] OptionalOutput<T>, Option<&mut View<'_, T, ReadWrite, Auto>>,
        |it| it.as_deref().map_or(Argument(ArgumentKind::Null), Argument::memory);

    [A: Readable, B: Backend] SurfaceInput, ImageView<'_, A, B>, |it| Argument::image(it);
    [A: Writable, B: Backend] SurfaceOutput, ImageView<'_, A, B>, |it| Argument::image(it);
    [B: Backend] SurfaceInput, DeviceImage<B>, |it| whole_image(it);
    [B: Backend] SurfaceOutput, DeviceImage<B>, |it| whole_image(it);
    [A: Access, B: Backend] SurfaceOutput, OnlyRead<'_, ImageView<'_, A, B>>,
        |it| Argument(ArgumentKind::View(AnyView::Image(it.0.erased()), Usage::OnlyRead));

    [A: Readable, B: Backend] TextureInput, ImageView<'_, A, B>, |it| Argument::image(it);
    [B: Backend] TextureInput, DeviceImage<B>, |it| whole_image(it);
    [T: Texel, A: Readable, B: Backend] TextureInput, View<'_, T, A, B>, |it| linear_texture::<T>(it.erased(), None);
    [T: Texel, B: Backend] TextureInput, DeviceArray<T, B>, |it| linear_texture::<T>(it.erased(), None);
    [T: Texel, A: Access, B: Backend] TextureInput, Sampled<'_, View<'_, T, A, B>>,
        |it| linear_texture::<T>(it.0.erased(), Some(it.1));
}
