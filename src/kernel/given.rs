//! What each kind of parameter takes.

use bytemuck::Pod;

use super::argument::{Argument, Given, Use};
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::resource::array::DeviceArray;
use crate::types::access::{Access, MapFlags, ReadOnly, ReadWrite, Readable, Writable};
use crate::types::format::{Format, Texel};
use crate::types::sampling::Sampling;
use crate::view::{AnyView, ImageView, View};

/// A view that a kernel takes with no `const`, and only reads. See [`View::only_read`].
#[derive(Debug)]
pub struct OnlyRead<'a, V>(&'a V);

/// A buffer's view as a texture of one row. See [`View::sampled`].
#[derive(Debug)]
pub struct Sampled<'a, V>(&'a V, Sampling);

impl<T: Pod, A: Readable, B: Backend> View<'_, T, A, B> {
    /// Says that a kernel only reads this view, though its parameter has no `const`: pass `&mut view.only_read()`.
    ///
    /// That it does not write is then part of the launch's safety contract, which the CPU checks.
    pub fn only_read(&self) -> OnlyRead<'_, Self> {
        OnlyRead(self)
    }

    /// The view as a texture of one row with this sampling, for `tex1D` on a transfer function: pass `&view.sampled(..)`.
    ///
    /// Its `u8`s and `u16`s read as floats from 0 to 1 unless the sampling is `raw`. It may have 65,536 elements.
    pub fn sampled(&self, sampling: Sampling) -> Sampled<'_, Self>
    where
        T: Texel,
    {
        Sampled(self, sampling)
    }
}

impl<A: Readable, B: Backend> ImageView<'_, A, B> {
    /// As [`View::only_read`], for a surface.
    pub fn only_read(&self) -> OnlyRead<'_, Self> {
        OnlyRead(self)
    }
}

/// Makes a trait for a kind of parameter, which borrows of its types have too.
macro_rules! kinds {
    ($($kind:ident $(<$element:ident>)? [$($borrow:ty),+] $message:literal $note:literal;)+) => {$(
        #[diagnostic::on_unimplemented(
            message = $message,
            note = "a `Shared` must be mapped first: pass the `view()` of the guard that `map` returns",
            note = $note
        )]
        pub trait $kind $(<$element>)? {
            fn argument(&self) -> Argument<'_>;
        }
        kinds!(@borrows $kind [$($element)?] $($borrow),+);
    )+};
    (@borrows $kind:ident $element:tt $($borrow:ty),+) => { $(kinds!(@borrow $kind $element $borrow);)+ };
    (@borrow $kind:ident [$($element:ident)?] $borrow:ty) => {
        #[diagnostic::do_not_recommend]
        impl<V: $kind<$($element)?>, $($element)?> $kind<$($element)?> for $borrow {
            #[inline(always)]
            fn argument(&self) -> Argument<'_> {
                V::argument(self)
            }
        }
    };
}

kinds! {
    Input<T> [&V, &mut V] "the kernel reads `{T}`s from a mapped view or an array, which `{Self}` does not give" "pass a view that can be read, or an array";
    Output<T> [&mut V] "the kernel may write `{T}`s to a mapped view or an array, which `{Self}` does not take"
        "pass a view that can be written, an array, or `view.only_read()` if the kernel does not write";
    SurfaceInput [&V, &mut V] "the kernel reads a mapped image as a surface, which `{Self}` is not" "pass an image's view that can be read";
    SurfaceOutput [&mut V] "the kernel may write a mapped image as a surface, which `{Self}` is not"
        "pass an image's view that can be written, or `view.only_read()` if the kernel does not write";
    TextureInput [&V, &mut V] "the kernel reads a mapped view as a texture, which `{Self}` is not"
        "pass an image's view, or a buffer's of 1, 2 or 4 numbers of up to 32 bits, that can be read";
}

/// `*const T` that may be null.
#[diagnostic::on_unimplemented(
    message = "the kernel reads `{T}`s from a mapped view or an array, which `{Self}` does not give",
    note = "a `Shared` must be mapped first: pass the `view()` of the guard that `map` returns",
    note = "pass `&view` or `None`"
)]
pub trait OptionalInput<T> {
    fn argument(&self) -> Argument<'_>;
}

/// `*mut T` that may be null.
#[diagnostic::on_unimplemented(
    message = "the kernel may write `{T}`s to a mapped view or an array, which `{Self}` does not take",
    note = "a `Shared` must be mapped first: pass the `view()` of the guard that `map` returns",
    note = "pass `&mut view`, `None`, or `&mut view.only_read()` if the kernel does not write"
)]
pub trait OptionalOutput<T> {
    fn argument(&self) -> Argument<'_>;
}

macro_rules! arguments {
    ($([$($generics:tt)*] $kind:ty, $type:ty, |$it:ident| $argument:expr;)+) => {$(
        impl<$($generics)*> $kind for $type {
            #[inline(always)]
            fn argument(&self) -> Argument<'_> {
                let $it = self;
                $argument
            }
        }
    )+};
}

#[inline(always)]
fn table<'a, T: Texel>(view: View<'a, u8, MapFlags, Auto>, sampling: Option<Sampling>) -> Argument<'a> {
    Argument::buffer(view, Use::LinearTexture(Format::holds::<T>, sampling))
}

// `None` has no type of its own, so each trait has just one `Option`.
arguments! {
    [T: Pod, A: Readable, B: Backend] Input<T>, View<'_, T, A, B>, |it| Argument::memory(it);
    [T: Pod, B: Backend] Input<T>, DeviceArray<T, B>, |it| Argument::buffer(it.erased(), Use::AsDeclared);
    [T: Pod, A: Writable, B: Backend] Output<T>, View<'_, T, A, B>, |it| Argument::memory(it);
    [T: Pod, B: Backend] Output<T>, DeviceArray<T, B>, |it| Argument::buffer(it.erased(), Use::AsDeclared);
    [T: Pod, A: Access, B: Backend] Output<T>, OnlyRead<'_, View<'_, T, A, B>>,
        |it| Argument::buffer(it.0.erased(), Use::OnlyRead);

    [T, V: Input<T>] OptionalInput<T>, &V, |it| V::argument(it);
    [T, V: Input<T>] OptionalInput<T>, &mut V, |it| V::argument(it);
    [T: Pod] OptionalInput<T>, Option<&View<'_, T, ReadOnly, Auto>>, |it| it.map_or(Argument(Given::Null), Argument::memory);
    [T, V: Output<T>] OptionalOutput<T>, &mut V, |it| V::argument(it);
    [T: Pod] OptionalOutput<T>, Option<&mut View<'_, T, ReadWrite, Auto>>,
        |it| it.as_deref().map_or(Argument(Given::Null), Argument::memory);

    [A: Readable, B: Backend] SurfaceInput, ImageView<'_, A, B>, |it| Argument::image(it);
    [A: Writable, B: Backend] SurfaceOutput, ImageView<'_, A, B>, |it| Argument::image(it);
    [A: Access, B: Backend] SurfaceOutput, OnlyRead<'_, ImageView<'_, A, B>>,
        |it| Argument(Given::View(AnyView::Image(it.0.erased()), Use::OnlyRead));

    [A: Readable, B: Backend] TextureInput, ImageView<'_, A, B>, |it| Argument::image(it);
    [T: Texel, A: Readable, B: Backend] TextureInput, View<'_, T, A, B>, |it| table::<T>(it.erased(), None);
    [T: Texel, B: Backend] TextureInput, DeviceArray<T, B>, |it| table::<T>(it.erased(), None);
    [T: Texel, A: Access, B: Backend] TextureInput, Sampled<'_, View<'_, T, A, B>>, |it| table::<T>(it.0.erased(), Some(it.1));
}
