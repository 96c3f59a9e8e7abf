//! [`Frame`], the trait for the GL objects that make up one frame of a ring.

use crate::resource::{Content, Resource, Resources, Shareable, Shared};

/// The GL objects of one frame of a [`Ring`](crate::Ring): one [`Shareable`] object, or a tuple of two to six.
pub trait Frame: Sealed + Sized {
    /// The resources that a frame is delivered into: a [`Shared`], or a tuple of them.
    type Resources<B>: FrameResources<Frame = Self, Backend = B>;

    /// The frame as the ring returns it for drawing: a reference to the object, or a tuple of references.
    type Gl<'a>
    where
        Self: 'a;

    /// The content that the [`Producer`](super::Producer) writes. For a tuple it is a tuple of references, such as
    /// `(&'static [f32], &'static Texels)`, and the producer's views come in a tuple too.
    type Content: Content + ?Sized;

    #[doc(hidden)]
    fn gl<B>(resources: &Self::Resources<B>) -> Self::Gl<'_>;
}

pub(crate) trait Sealed {}

/// The inverse of [`Frame::Resources`], which lets the compiler infer a ring's type from its constructor's argument.
pub(crate) trait FrameResources: Resources {
    type Frame;
    type Backend;
}

impl<G: Shareable> Sealed for G {}

impl<G: Shareable> Frame for G {
    type Resources<B> = Shared<G, B>;
    type Gl<'a>
        = &'a G
    where
        G: 'a;
    type Content = G::Content;

    fn gl<B>(resource: &Shared<G, B>) -> &G {
        resource.gl()
    }
}

impl<G, B> FrameResources for Shared<G, B> {
    type Frame = G;
    type Backend = B;
}

macro_rules! tuple {
    ($(($index:tt, $G:ident)),+) => {
        impl<$($G),+> Sealed for ($($G,)+) {}

        impl<$($G: Shareable),+> Frame for ($($G,)+) {
            type Resources<B> = ($(Shared<$G, B>,)+);
            type Gl<'a> = ($(&'a $G,)+) where Self: 'a;
            type Content = ($(&'static $G::Content,)+);

            fn gl<B>(resources: &Self::Resources<B>) -> Self::Gl<'_> {
                ($(resources.$index.gl(),)+)
            }
        }

        impl<B, $($G),+> FrameResources for ($(Shared<$G, B>,)+) {
            type Frame = ($($G,)+);
            type Backend = B;
        }

        impl<B, $($G),+> Resources for ($(Shared<$G, B>,)+) {
            fn resources(&self) -> impl Iterator<Item = &Resource> + Clone {
                [$(&*self.$index.resource),+].into_iter()
            }
        }
    };
}

variadics_please::all_tuples_enumerated!(tuple, 2, 6, G);
