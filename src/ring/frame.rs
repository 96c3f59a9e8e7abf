//! What one frame of a ring can be.

use crate::resource::{Content, Resource, Resources, Shareable, Shared};

/// The GL objects of one frame of a [`Ring`](crate::Ring): a [`Shareable`] one, or a tuple of two to six.
pub trait Frame: Sealed + Sized {
    /// What the ring is given for a frame: a [`Shared`] resource, or a tuple of them.
    type Resources<B>: FrameResources<Frame = Self, Backend = B>;

    /// What it lends for drawing: a reference to the object, or a tuple of those.
    type Gl<'a>
    where
        Self: 'a;

    /// What the [`Producer`](super::Producer) writes: the object's content, or a tuple of references to those, such as
    /// `(&'static [f32], &'static Texels)`. Its views come in a tuple too.
    type Content: Content + ?Sized;

    #[doc(hidden)]
    fn gl<B>(resources: &Self::Resources<B>) -> Self::Gl<'_>;
}

pub(crate) trait Sealed {}

/// Leads from a frame's resources back to its type, so that a ring's is inferred.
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
