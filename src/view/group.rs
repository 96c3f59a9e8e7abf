//! [`Views`], which lets one function take a single view or any nesting of tuples, arrays, `Vec`s and `Option`s.

use std::{marker::PhantomData, ops::Range};

use bytemuck::Pod;

use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::types::access::Access;
use crate::types::info::ResourceId;
use crate::view::{AnyView, ImageView, View};

/// The positions of a pool's arrays in its buffer.
pub(crate) trait PoolArrays {
    fn pool(&self) -> ResourceId;

    /// Calls `visit` with each array's id and byte range, in the order of the ids.
    fn each_array(&self, visit: &mut dyn FnMut(u64, Range<usize>));
}

/// A closure that visits each view of a group. For a pool's view it also gets the pool's arrays.
pub(crate) trait Visitor<'a>: FnMut(AnyView<'a>, Option<&'a dyn PoolArrays>) -> Result<()> {}

impl<'a, F: FnMut(AnyView<'a>, Option<&'a dyn PoolArrays>) -> Result<()>> Visitor<'a> for F {}

/// The private supertrait that seals [`Views`].
pub(crate) trait ViewGroup {
    fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()>;

    /// Returns the queue that all the views are on. Fails if they are on several queues, or if there are no views.
    fn queue(&self) -> Result<Queue<'_>> {
        let mut first = None;
        self.each(&mut |view, _| {
            let raw = view.raw();
            if *first.get_or_insert(raw.queue) != raw.queue {
                return Err(Error::DifferentBackends { resource: raw.resource() });
            }
            Ok(())
        })?;
        first.ok_or_else(|| Error::invalid("there are no views", "pass one or more"))
    }
}

/// Proof that views are on the kind of queue that backend `B` has. Other crates can neither name nor create it.
#[allow(missing_debug_implementations)]
pub struct BackendProof<B>(PhantomData<B>);

impl<B> BackendProof<B> {
    /// # Safety
    /// The proof must be used only on views whose queue is of a kind that `B` can have.
    pub(super) unsafe fn assumed() -> Self {
        Self(PhantomData)
    }
}

/// One view or a group of views, as [`native`](crate::native) and [`Recording`](crate::Recording) take them.
///
/// It is implemented for [`View`], [`ImageView`] and [`PoolView`](crate::pool::PoolView), and for tuples (of up to 12),
/// arrays, `Vec`s and `Option`s of these. The views of a batch are such a group.
pub trait Views: ViewGroup {
    /// The same group, with `B` as each view's backend.
    type On<B>;

    #[doc(hidden)]
    fn convert<B>(self, proof: &BackendProof<B>) -> Self::On<B>;
}

impl<T: Pod, A: Access, B> ViewGroup for View<'_, T, A, B> {
    fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()> {
        visit(AnyView::Buffer(self.erased()), None)
    }
}

impl<'m, T: Pod, A: Access, C> Views for View<'m, T, A, C> {
    type On<B> = View<'m, T, A, B>;

    fn convert<B>(self, _: &BackendProof<B>) -> Self::On<B> {
        let Self { raw, address, shape, element } = self;
        // SAFETY: the proof shows that the queue is of a kind that `B` can have.
        View { raw: unsafe { raw.with_backend() }, address, shape, element }
    }
}

impl<A: Access, B> ViewGroup for ImageView<'_, A, B> {
    fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()> {
        visit(AnyView::Image(self.erased()), None)
    }
}

impl<'m, A: Access, C> Views for ImageView<'m, A, C> {
    type On<B> = ImageView<'m, A, B>;

    fn convert<B>(self, _: &BackendProof<B>) -> Self::On<B> {
        let Self { raw, image, level, layer, sampling } = self;
        // SAFETY: the proof shows that the queue is of a kind that `B` can have.
        ImageView { raw: unsafe { raw.with_backend() }, image, level, layer, sampling }
    }
}

impl<V: Views> ViewGroup for Option<V> {
    fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views> Views for Option<V> {
    type On<B> = Option<V::On<B>>;

    fn convert<B>(self, proof: &BackendProof<B>) -> Self::On<B> {
        self.map(|views| views.convert(proof))
    }
}

impl<V: Views> ViewGroup for Vec<V> {
    fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views> Views for Vec<V> {
    type On<B> = Vec<V::On<B>>;

    fn convert<B>(self, proof: &BackendProof<B>) -> Self::On<B> {
        self.into_iter().map(|views| views.convert(proof)).collect()
    }
}

impl<V: Views, const N: usize> ViewGroup for [V; N] {
    fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views, const N: usize> Views for [V; N] {
    type On<B> = [V::On<B>; N];

    fn convert<B>(self, proof: &BackendProof<B>) -> Self::On<B> {
        self.map(|views| views.convert(proof))
    }
}

macro_rules! tuple {
    ($(($index:tt, $V:ident)),+) => {
        impl<$($V: Views),+> ViewGroup for ($($V,)+) {
            fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()> {
                $(self.$index.each(visit)?;)+
                Ok(())
            }
        }

        impl<$($V: Views),+> Views for ($($V,)+) {
            type On<B> = ($($V::On<B>,)+);

            fn convert<B>(self, proof: &BackendProof<B>) -> Self::On<B> {
                ($(self.$index.convert(proof),)+)
            }
        }
    };
}

variadics_please::all_tuples_enumerated!(tuple, 1, 12, V);
