//! Several views taken as one.

use std::{marker::PhantomData, ops::Range};

use bytemuck::Pod;

use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::types::access::Access;
use crate::types::info::ResourceId;
use crate::view::{AnyView, ImageView, View};

/// Where a pool's arrays are in its buffer.
pub(crate) trait Arrays {
    fn pool(&self) -> ResourceId;

    /// Gives `visit` each one's id and bytes, in the order of the ids.
    fn each_array(&self, visit: &mut dyn FnMut(u64, Range<usize>));
}

/// Takes a view, with its arrays if it is a pool's.
pub(crate) trait Visit<'a>: FnMut(AnyView<'a>, Option<&'a dyn Arrays>) -> Result<()> {}

impl<'a, F: FnMut(AnyView<'a>, Option<&'a dyn Arrays>) -> Result<()>> Visit<'a> for F {}

pub(crate) trait Group {
    fn each<'a>(&'a self, visit: &mut impl Visit<'a>) -> Result<()>;

    /// The queue that all the views are on.
    fn queue(&self) -> Result<Queue<'_>> {
        let mut first = None;
        self.each(&mut |view, _| match *first.get_or_insert(view.raw().queue) == view.raw().queue {
            true => Ok(()),
            false => Err(Error::DifferentBackends { resource: view.raw().resource() }),
        })?;
        first.ok_or_else(|| Error::invalid("there are no views", "pass one or more"))
    }
}

/// Shows that views are on the kind of queue that a `B` has. Dependents can neither name nor make one.
#[allow(missing_debug_implementations)]
pub struct IsOn<B>(PhantomData<B>);

impl<B> IsOn<B> {
    /// # Safety
    /// It is used only on views whose queue is one that a `B` can have.
    pub(super) unsafe fn assumed() -> Self {
        Self(PhantomData)
    }
}

/// A [`View`], an [`ImageView`], a [`PoolView`](crate::pool::PoolView), or
/// a tuple (of up to 12), array, `Vec` or `Option` of these, such as a batch's views.
pub trait Views: Group {
    /// The same views on backend `B`.
    type On<B>;

    #[doc(hidden)]
    fn convert<B>(self, proof: &IsOn<B>) -> Self::On<B>;
}

impl<T: Pod, A: Access, B> Group for View<'_, T, A, B> {
    fn each<'a>(&'a self, visit: &mut impl Visit<'a>) -> Result<()> {
        visit(AnyView::Buffer(self.erased()), None)
    }
}

impl<'m, T: Pod, A: Access, C> Views for View<'m, T, A, C> {
    type On<B> = View<'m, T, A, B>;

    fn convert<B>(self, _: &IsOn<B>) -> Self::On<B> {
        let Self { raw, address, shape, element } = self;
        // SAFETY: there is proof.
        View { raw: unsafe { raw.on() }, address, shape, element }
    }
}

impl<A: Access, B> Group for ImageView<'_, A, B> {
    fn each<'a>(&'a self, visit: &mut impl Visit<'a>) -> Result<()> {
        visit(AnyView::Image(self.erased()), None)
    }
}

impl<'m, A: Access, C> Views for ImageView<'m, A, C> {
    type On<B> = ImageView<'m, A, B>;

    fn convert<B>(self, _: &IsOn<B>) -> Self::On<B> {
        let Self { raw, image, level, layer, sampling } = self;
        // SAFETY: there is proof.
        ImageView { raw: unsafe { raw.on() }, image, level, layer, sampling }
    }
}

impl<V: Views> Group for Option<V> {
    fn each<'a>(&'a self, visit: &mut impl Visit<'a>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views> Views for Option<V> {
    type On<B> = Option<V::On<B>>;

    fn convert<B>(self, proof: &IsOn<B>) -> Self::On<B> {
        self.map(|views| views.convert(proof))
    }
}

impl<V: Views> Group for Vec<V> {
    fn each<'a>(&'a self, visit: &mut impl Visit<'a>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views> Views for Vec<V> {
    type On<B> = Vec<V::On<B>>;

    fn convert<B>(self, proof: &IsOn<B>) -> Self::On<B> {
        self.into_iter().map(|views| views.convert(proof)).collect()
    }
}

impl<V: Views, const N: usize> Group for [V; N] {
    fn each<'a>(&'a self, visit: &mut impl Visit<'a>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views, const N: usize> Views for [V; N] {
    type On<B> = [V::On<B>; N];

    fn convert<B>(self, proof: &IsOn<B>) -> Self::On<B> {
        self.map(|views| views.convert(proof))
    }
}

macro_rules! tuple {
    ($(($index:tt, $V:ident)),+) => {
        impl<$($V: Views),+> Group for ($($V,)+) {
            fn each<'a>(&'a self, visit: &mut impl Visit<'a>) -> Result<()> {
                $(self.$index.each(visit)?;)+
                Ok(())
            }
        }

        impl<$($V: Views),+> Views for ($($V,)+) {
            type On<B> = ($($V::On<B>,)+);

            fn convert<B>(self, proof: &IsOn<B>) -> Self::On<B> {
                ($(self.$index.convert(proof),)+)
            }
        }
    };
}

variadics_please::all_tuples_enumerated!(tuple, 1, 12, V);
