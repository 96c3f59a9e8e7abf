//! Maps a pool as a member of a batch, and gives out views of its arrays.

use std::fmt;
use std::ops::{Range, RangeBounds};

use bytemuck::Pod;

use super::layout::{ArrayId, Layout};
use crate::backend::Auto;
use crate::error::{Error, Result};
use crate::resource::{Batch, IsMapped, Loan, Member, Members, ResourceId, Shareable};
use crate::types::access::{Access, ReadOnly, Readable, Writable};
use crate::view::{AnyView, BackendProof, PoolArrays, View, ViewGroup, Views, Visitor};

/// A request to map a pool with a given access, as a member of a [`Batch`]. [`Pool::with`](crate::Pool::with) creates
/// it.
#[must_use = "nothing is mapped until this is passed to `Backend::map`"]
pub struct PoolLoan<'a, G, A, B = Auto> {
    pub(super) loan: Loan<'a, G, A, B>,
    pub(super) layout: &'a Layout,
}

impl<G: Shareable, A: Access, B> Members<B> for PoolLoan<'_, G, A, B> {
    fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        self.loan.members().map(|member| Member { is_pool: true, ..member })
    }
}

impl<T: Pod, G: Shareable<Content = [T]>, A: Access, B> Batch<B> for PoolLoan<'_, G, A, B> {
    type Views<'m>
        = PoolView<'m, T, A, B>
    where
        Self: 'm;

    fn views(&mut self, proof: IsMapped) -> Self::Views<'_> {
        PoolView { id: self.loan.shared.id(), buffer: self.loan.views(proof), layout: self.layout }
    }
}

impl<G, A: Access, B> fmt::Debug for PoolLoan<'_, G, A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PoolLoan").field(&self.loan).finish()
    }
}

/// The view of a mapped [`Pool`](crate::Pool), which gives out a [`View`] for each of its arrays.
///
/// On the staged transport and the CPU, the unmap copies back only the elements that were written or were passed to a
/// kernel for writing.
///
/// If `A` is [`MapFlags`](crate::MapFlags), each method that returns a `Result` fails with [`Error::Access`] where the
/// flags forbid its access.
pub struct PoolView<'m, T, A, B = Auto> {
    buffer: View<'m, T, A, B>,
    layout: &'m Layout,
    id: ResourceId,
}

impl<T: Pod, A: Access, B> PoolView<'_, T, A, B> {
    /// Returns a view of `range` with the pool's access. The caller must borrow `self` exclusively while the view
    /// lives, and must not give out two views that overlap.
    fn subview(&self, range: Range<usize>) -> View<'_, T, A, B> {
        self.buffer.part(range.start, range.end)
    }

    /// Returns a read-only view of one array.
    ///
    /// # Errors
    /// [`Error::NoSuchArray`] if the array is not in this pool.
    pub fn get(&self, id: ArrayId) -> Result<View<'_, T, ReadOnly, B>>
    where
        A: Readable,
    {
        self.whole()?.slice(self.layout.get(id)?.range())
    }

    /// Returns a read-only view of the whole buffer, for a kernel that reads many arrays at their
    /// [`ranges`](crate::Pool::ranges).
    pub fn whole(&self) -> Result<View<'_, T, ReadOnly, B>>
    where
        A: Readable,
    {
        self.buffer.read_only()
    }

    /// Returns a writable view of the whole buffer, for a kernel that writes many arrays.
    pub fn whole_mut(&mut self) -> Result<View<'_, T, A, B>>
    where
        A: Writable,
    {
        self.buffer.raw.check_write()?;
        Ok(self.subview(0..self.buffer.len()))
    }

    /// Returns a writable view of `range` of one array. Pass `..` for the whole array.
    ///
    /// # Errors
    /// [`Error::NoSuchArray`] if the array is not in this pool, or [`Error::OutOfBounds`] if the range is not within
    /// the array.
    pub fn get_mut(&mut self, id: ArrayId, range: impl RangeBounds<usize>) -> Result<View<'_, T, A, B>>
    where
        A: Writable,
    {
        self.buffer.raw.check_write()?;
        let array = self.layout.get(id)?.range();
        self.buffer.part(array.start, array.end).slice(range)
    }

    /// Returns writable views of several arrays at once.
    ///
    /// # Errors
    /// [`Error::NoSuchArray`] if an array is not in this pool, or [`Error::InvalidArgument`] if an id appears twice.
    pub fn get_disjoint_mut<const N: usize>(&mut self, ids: [ArrayId; N]) -> Result<[View<'_, T, A, B>; N]>
    where
        A: Writable,
    {
        self.buffer.raw.check_write()?;
        let mut ranges = [const { 0..0 }; N];
        for (index, &id) in ids.iter().enumerate() {
            if ids[..index].contains(&id) {
                return Err(Error::invalid(format!("{id:?} is asked for twice"), "name each array once"));
            }
            ranges[index] = self.layout.get(id)?.range();
        }
        Ok(ranges.map(|range| self.subview(range)))
    }

    /// Returns each array's id and a writable view of it, oldest first.
    pub fn iter_mut(&mut self) -> impl ExactSizeIterator<Item = (ArrayId, View<'_, T, A, B>)>
    where
        A: Writable,
    {
        self.layout.arrays.iter().map(|(&id, array)| (id, self.subview(array.range())))
    }
}

impl<T: Pod, A: Access, B> ViewGroup for PoolView<'_, T, A, B> {
    fn each<'a>(&'a self, visit: &mut impl Visitor<'a>) -> Result<()> {
        visit(AnyView::Buffer(self.buffer.erased()), Some(self))
    }
}

impl<T: Pod, A: Access, B> PoolArrays for PoolView<'_, T, A, B> {
    fn pool(&self) -> ResourceId {
        self.id
    }

    fn each_array(&self, visit: &mut dyn FnMut(u64, Range<usize>)) {
        for (id, array) in &self.layout.arrays {
            visit(id.0, array.start * size_of::<T>()..array.range().end * size_of::<T>());
        }
    }
}

impl<'m, T: Pod, A: Access, C> Views for PoolView<'m, T, A, C> {
    type On<B> = PoolView<'m, T, A, B>;

    fn convert<B>(self, proof: &BackendProof<B>) -> Self::On<B> {
        PoolView { buffer: self.buffer.convert(proof), id: self.id, layout: self.layout }
    }
}

impl<T: Pod, A: Access, B> fmt::Debug for PoolView<'_, T, A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PoolView({} arrays in {:?})", self.layout.arrays.len(), self.buffer)
    }
}
