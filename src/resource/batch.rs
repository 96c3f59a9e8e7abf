//! What one hand-over takes: resources, each with its access.

use std::fmt;

use super::map_unmap::Member;
use super::record::Resource;
use super::{Content, Shareable, Shared};
use crate::backend::Auto;
use crate::types::access::{Access, MapFlags, WriteDiscard};
use crate::view::{RawView, UntypedView};

/// A resource and the access to map it with, from [`Shared::with`].
#[must_use = "nothing is mapped until this is passed to `Backend::map`"]
pub struct Loan<'a, G, A, B = Auto> {
    pub(crate) shared: &'a mut Shared<G, B>,
    pub(crate) access: A,
}

pub(crate) trait Members<B> {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone;
}

/// Shows that a batch is mapped. Dependents can neither name nor make one.
#[derive(Clone, Copy, Debug)]
pub struct IsMapped(());

impl IsMapped {
    /// Only the guard may say so.
    pub(super) fn assumed() -> Self {
        Self(())
    }
}

/// What [`Backend::map`](crate::Backend::map) takes: a [`Loan`] or a [`PoolLoan`](crate::pool::PoolLoan), or
/// a tuple (of up to 12), array, `Vec` or `Option` of batches.
///
/// Batches nest, so `(Vec<buffer loans>, Vec<texture loans>)` is one. Loans made with [`MapFlags`] have one type and
/// each its own access.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch of `{B}` resources",
    note = "pass `resource.with(access)`, or a tuple, array or `Vec` of those"
)]
pub trait Batch<B = Auto>: Members<B> {
    /// The batch's views, in the batch's own shape.
    type Views<'m>
    where
        Self: 'm;

    #[doc(hidden)]
    fn views(&mut self, proof: IsMapped) -> Self::Views<'_>;
}

impl<G: Shareable, A: Access, B> Members<B> for Loan<'_, G, A, B> {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        std::iter::once(Member { resource: &self.shared.resource, flags: self.access.into(), is_pool: false })
    }
}

impl<G: Shareable, A: Access, B> Batch<B> for Loan<'_, G, A, B> {
    type Views<'m>
        = <G::Content as Content>::View<'m, A, B>
    where
        Self: 'm;

    fn views(&mut self, proof: IsMapped) -> Self::Views<'_> {
        let (resource, access) = (&*self.shared.resource, self.access);
        G::Content::view(&mut || resource.whole(access, proof))
    }
}

impl Resource {
    /// The caller borrows the guard exclusively for as long as the result lives, and `B` is the resource's backend.
    fn whole<A: Access, B>(&self, access: A, _: IsMapped) -> UntypedView<'_, A, B> {
        // SAFETY: the resource is mapped on this queue, and only the guard, which the view borrows, can end that.
        UntypedView { raw: unsafe { RawView::new(self.state.queue(), self, access) }, storage: self.storage() }
    }
}

/// Something that owns resources.
pub(crate) trait Resources {
    fn resources(&self) -> impl Iterator<Item = &Resource> + Clone;
}

impl<G, B> Resources for Shared<G, B> {
    fn resources(&self) -> impl Iterator<Item = &Resource> + Clone {
        std::iter::once(&*self.resource)
    }
}

/// A batch of resources that are all to be overwritten. Unlike a `Vec` of loans, it allocates nothing.
pub(crate) struct Overwrite<'a, F>(pub &'a mut [F]);

impl<F: Resources, B> Members<B> for Overwrite<'_, F> {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        let resources = self.0.iter().flat_map(F::resources);
        resources.map(|resource| Member { resource, flags: MapFlags::WriteDiscard, is_pool: false })
    }
}

impl<F: Resources, B> Batch<B> for Overwrite<'_, F> {
    type Views<'m>
        = Targets<'m, F>
    where
        Self: 'm;

    fn views(&mut self, proof: IsMapped) -> Self::Views<'_> {
        Targets(self.0, proof)
    }
}

/// The views of an [`Overwrite`].
pub(crate) struct Targets<'m, F>(&'m [F], IsMapped);

impl<'m, F: Resources> Targets<'m, F> {
    pub fn wholes(self) -> impl Iterator<Item = UntypedView<'m, WriteDiscard, Auto>> {
        self.0.iter().flat_map(F::resources).map(move |resource| resource.whole(WriteDiscard, self.1))
    }
}

impl<L: Batch<B>, B> Members<B> for Option<L> {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        self.iter().flat_map(L::members)
    }
}

impl<L: Batch<B>, B> Batch<B> for Option<L> {
    type Views<'m>
        = Option<L::Views<'m>>
    where
        Self: 'm;

    fn views(&mut self, proof: IsMapped) -> Self::Views<'_> {
        self.as_mut().map(|batch| batch.views(proof))
    }
}

impl<L: Batch<B>, B> Members<B> for Vec<L> {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        self.iter().flat_map(L::members)
    }
}

impl<L: Batch<B>, B> Batch<B> for Vec<L> {
    type Views<'m>
        = Vec<L::Views<'m>>
    where
        Self: 'm;

    fn views(&mut self, proof: IsMapped) -> Self::Views<'_> {
        self.iter_mut().map(|batch| batch.views(proof)).collect()
    }
}

impl<L: Batch<B>, B, const N: usize> Members<B> for [L; N] {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        self.iter().flat_map(L::members)
    }
}

impl<L: Batch<B>, B, const N: usize> Batch<B> for [L; N] {
    type Views<'m>
        = [L::Views<'m>; N]
    where
        Self: 'm;

    fn views(&mut self, proof: IsMapped) -> Self::Views<'_> {
        self.each_mut().map(|batch| batch.views(proof))
    }
}

macro_rules! tuple {
    ($(($index:tt, $L:ident)),+) => {
        impl<B, $($L: Batch<B>),+> Members<B> for ($($L,)+) {
            fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
                std::iter::empty()$(.chain(self.$index.members()))+
            }
        }

        impl<B, $($L: Batch<B>),+> Batch<B> for ($($L,)+) {
            type Views<'m> = ($($L::Views<'m>,)+) where Self: 'm;

            fn views(&mut self, proof: IsMapped) -> Self::Views<'_> {
                ($(self.$index.views(proof),)+)
            }
        }
    };
}

variadics_please::all_tuples_enumerated!(tuple, 1, 12, L);

impl<G, A: Access, B> fmt::Debug for Loan<'_, G, A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Loan").field(&self.shared).field(&self.access.into()).finish()
    }
}
