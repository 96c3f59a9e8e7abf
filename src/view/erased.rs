//! Erases a view's element type, access and backend, so that launches and recordings can treat all views alike.

use bytemuck::Pod;

use super::{Dirty, ImageView, RawView, View};
use crate::backend::Auto;
use crate::types::access::{Access, MapFlags};

/// A buffer or image view whose types have been erased. It borrows the original view.
pub(crate) enum AnyView<'a> {
    /// A buffer view, with bytes as its elements.
    Buffer(View<'a, u8, MapFlags, Auto>),
    Image(ImageView<'a, MapFlags, Auto>),
}

impl<'a> AnyView<'a> {
    #[inline]
    pub fn raw(&self) -> &RawView<'a, MapFlags, Auto> {
        match self {
            Self::Buffer(view) => &view.raw,
            Self::Image(view) => &view.raw,
        }
    }

    #[inline]
    pub fn note_written(&self, dirty: Dirty) {
        match self {
            Self::Buffer(view) => view.note_written(dirty),
            Self::Image(view) => view.note_written(dirty),
        }
    }
}

impl<'m, T: Pod, A: Access, B> View<'m, T, A, B> {
    pub(crate) fn into_erased(self) -> View<'m, u8, MapFlags, Auto> {
        View::at(self.raw.erased(), self.address, self.len() * size_of::<T>())
    }

    /// Returns a byte view with this view's access. Write through it only if `self` is borrowed exclusively.
    pub(crate) fn erased(&self) -> View<'_, u8, MapFlags, Auto> {
        View::at(self.raw.erased(), self.address, self.len() * size_of::<T>())
    }
}

impl<A: Access, B> ImageView<'_, A, B> {
    /// Returns an erased view with this view's access. Write through it only if `self` is borrowed exclusively.
    pub(crate) fn erased(&self) -> ImageView<'_, MapFlags, Auto> {
        ImageView {
            raw: self.raw.erased(),
            image: self.image,
            level: self.level,
            layer: self.layer,
            sampling: self.sampling,
        }
    }
}
