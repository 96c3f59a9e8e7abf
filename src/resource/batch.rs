//! Batches: the sets of resources that are mapped together, each with its own access.

use std::fmt;

use super::map_unmap::Member;
use super::state::Resource;
use super::{Content, Shareable, Shared};
use crate::backend::Auto;
use crate::types::access::{Access, MapFlags, WriteDiscard};
use crate::view::{RawView, UntypedView};

/// A request to map one resource with a given access, as a member of a [`Batch`].
///
/// [`Shared::with`] creates it, and [`Backend::map`](crate::Backend::map) maps it. It borrows the resource exclusively,
/// so OpenGL cannot use the object while the loan or its guard is alive.
#[must_use = "nothing is mapped until this is passed to `Backend::map`"]
pub struct Loan<'a, G, A, B = Auto> {
    pub(crate) shared: &'a mut Shared<G, B>,
    pub(crate) access: A,
}

/// The private supertrait that seals [`Batch`]. It flattens a batch into its resources without allocating.
pub(crate) trait Members<B> {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone;
}

/// Proof that a batch is mapped. Other crates can neither name nor create it.
#[derive(Clone, Copy, Debug)]
pub struct IsMapped(());

impl IsMapped {
    /// Creates the proof. Only `Mapped` may call this.
    pub(super) fn assumed() -> Self {
        Self(())
    }
}

/// A set of resources that [`Backend::map`](crate::Backend::map) maps in one call.
///
/// A batch is a [`Loan`], a [`PoolLoan`](crate::pool::PoolLoan), or a tuple (of up to 12), array, `Vec` or `Option` of
/// batches. For example, a `Vec` of buffer loans and a `Vec` of texture loans form a batch as a pair. Loans that are
/// made with [`MapFlags`] have the same type, so one `Vec` can give each resource its own access.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch of `{B}` resources",
    note = "pass `resource.with(access)`, or a tuple, array or `Vec` of those"
)]
pub trait Batch<B = Auto>: Members<B> {
    /// The batch's views, nested in the same way as its loans.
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
        let resource = &*self.shared.resource;
        let access = self.access;
        G::Content::view(&mut || resource.whole(access, proof))
    }
}

impl Resource {
    /// Returns a view of the whole resource. The caller must borrow the guard exclusively while the result lives, and
    /// `B` must be the resource's backend.
    fn whole<A: Access, B>(&self, access: A, _: IsMapped) -> UntypedView<'_, A, B> {
        // SAFETY: the resource is mapped on this queue, and only the guard can unmap it, which the view borrows.
        UntypedView { raw: unsafe { RawView::new(self.state.queue(), self, access) }, storage: self.storage() }
    }
}

/// A resource or a tuple of resources, such as one frame of a ring.
pub(crate) trait Resources {
    fn resources(&self) -> impl Iterator<Item = &Resource> + Clone;
}

impl<G, B> Resources for Shared<G, B> {
    fn resources(&self) -> impl Iterator<Item = &Resource> + Clone {
        std::iter::once(&*self.resource)
    }
}

/// A batch that maps every resource as `WriteDiscard`. Unlike a `Vec` of loans, it allocates nothing.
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
    pub fn untyped_views(self) -> impl Iterator<Item = UntypedView<'m, WriteDiscard, Auto>> {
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
