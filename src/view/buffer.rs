//! The elements of a mapped buffer.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use bytemuck::Pod;

use crate::backend::Auto;
use crate::bounds::{check_len, check_range, follows_shape, rows, same_extent, whole_elements};
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::host::{ALIGN, assert_element, zeroed_vec};
use crate::types::access::{Access, MapFlags, ReadOnly, Readable, Writable};
use crate::types::object::Part;
use crate::types::region::Region;
use crate::view::{Dirty, RawView, UntypedView};

/// A range of `T`s in a mapped buffer, with access `A` on backend `B`, borrowed from its guard.
///
/// Like `&mut [T]` it is not `Copy`: methods that narrow a view consume it, and [`reborrow`](Self::reborrow) lends it
/// out instead. Work is queued in order. Calls that borrow host memory finish before they return.
///
/// ```
/// # use cugl::{Backend, ReadWrite};
/// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
/// let mut buffer = device.buffer_from_slice(&[1u16, 2, 0, 0, 0])?;
/// let mut mapped = buffer.map(ReadWrite)?;
/// let (head, mut tail) = mapped.view().split_at(2)?;
/// tail.fill(9)?;
/// tail.reborrow().slice(1..)?.copy_from(&head)?;
/// assert_eq!(tail.to_vec()?, [9, 1, 2]);
/// # Ok::<(), cugl::Error>(())
/// ```
pub struct View<'m, T, A, B = Auto> {
    pub(crate) raw: RawView<'m, A, B>,
    /// Aligned for `T`, even when the view is empty.
    pub(crate) address: u64,
    pub(crate) shape: [usize; 3],
    pub(crate) element: PhantomData<T>,
}

/// The extent of a copy of `T`s, with its rows in bytes. A checked region's width fits unless it is empty.
fn in_bytes<T>([width, height, depth]: [usize; 3]) -> [usize; 3] {
    [width.saturating_mul(size_of::<T>()), height, depth]
}

/// Where `region` starts in a host slice.
pub(crate) fn host_end<T>(slice: *const [T], region: Region) -> Result<CopyEnd> {
    Ok(CopyEnd::region::<T>(Space::Host, slice.expose_provenance() as u64, &region.within(slice.len())?))
}

fn row(len: usize) -> Region {
    Region::new([0; 3], [len, 1, 1])
}

impl<'m, T: Pod, A: Access, B> View<'m, T, A, B> {
    pub(crate) fn whole(UntypedView { raw, storage }: UntypedView<'m, A, B>) -> Self {
        let (address, bytes) = (raw.source.handle(0).unwrap_or(ALIGN as u64), storage.bytes());
        Self::at(raw, address, bytes / size_of::<T>())
    }

    pub(crate) fn at(raw: RawView<'m, A, B>, address: u64, len: usize) -> Self {
        assert_element::<T>();
        Self { raw, address, shape: [len, 1, 1], element: PhantomData }
    }

    /// Callers pass a range inside the view, and give up the view for it.
    pub(crate) fn part(&self, start: usize, end: usize) -> Self {
        Self::at(self.raw.again(), self.address + (start * size_of::<T>()) as u64, end - start)
    }

    pub(crate) fn copy_end(&self, region: Region) -> Result<CopyEnd> {
        Ok(CopyEnd::region::<T>(Space::Linear, self.address, &region.within(self.len())?))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.shape.iter().product() }
    }

    /// Whether there are no elements. CUDA refuses to launch an empty grid, so check this first.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The flags that the resource is mapped with.
    pub fn flags(&self) -> MapFlags {
        self.raw.access.into()
    }

    /// Width, height and depth: `[len, 1, 1]` unless set by [`with_shape`](Self::with_shape).
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// Gives the view a `[width, height]` or `[width, height, depth]` whose product is its length, for kernels that
    /// index it as `x + width * (y + height * z)`. Copies and `show` then refuse another shape that would shear it.
    /// Narrowing or reinterpreting the view makes it flat again.
    pub fn with_shape<const N: usize>(self, sides: [usize; N]) -> Result<Self> {
        const { assert!(1 <= N && N <= 3, "a shape has one to three sides") };
        let shape = std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1));
        check_len(self.raw.source, self.len(), Region::new([0; 3], shape).required_len()?)?;
        Ok(Self { shape, ..self })
    }

    /// The same view for a shorter time, to pass to something that consumes one.
    pub fn reborrow(&mut self) -> View<'_, T, A, B> {
        View { raw: self.raw.again(), ..*self }
    }

    pub(crate) fn read_only(&self) -> Result<View<'_, T, ReadOnly, B>> {
        Ok(View::at(self.raw.read_only()?, self.address, self.len()))
    }

    /// Says that `range` of this view was written, so that a staged or CPU unmap copies no more. It costs nothing on the
    /// direct transport.
    ///
    /// From the first call in a mapping, **what kernels and other code wrote, through any view of the resource, goes back
    /// to OpenGL only if it is declared**. The rest keeps its values. If it was written after all, OpenGL and later views
    /// may each see the old values or the new. cugl's own copies, fills and replays always go back.
    ///
    /// ```
    /// # use cugl::{Backend, ReadWrite};
    /// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
    /// let mut buffer = device.buffer_zeroed::<u8>(1 << 20)?;
    /// buffer.set_gl_writes(false);
    /// let mut mapped = buffer.map(ReadWrite)?;
    /// let mut few = mapped.view().slice(1000..1010)?;
    /// few.fill(1)?;
    /// few.wrote(..)?;
    /// # Ok::<(), cugl::Error>(())
    /// ```
    pub fn wrote(&mut self, range: impl RangeBounds<usize>) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        self.reborrow().slice(range).map(|view| view.note_written(Dirty::Declared))
    }

    #[inline]
    pub(crate) fn note_written(&self, dirty: Dirty) {
        if self.raw.is_watched {
            self.note_rows(std::iter::once(0..self.len()), dirty);
        }
    }

    /// The ranges count elements of the view.
    pub(crate) fn note_rows(&self, rows: impl Iterator<Item = Range<usize>>, dirty: Dirty) {
        let Some(storage) = self.raw.storage_to_note() else { return };
        let Some(base) = self.raw.source.handle(0) else { return };
        let byte = |index: usize| (self.address - base) as usize + index * size_of::<T>();
        rows.for_each(|row| self.raw.source.note_written(Part::range(&storage, byte(row.start)..byte(row.end)), dirty));
    }

    /// Notes a copy to `region`, if that was queued.
    pub(super) fn copied_to(&self, region: Region, queued: Result<()>) -> Result<()> {
        let region = queued.and_then(|()| region.within(self.len()))?;
        self.note_rows(rows(region.extent).map(|(y, z)| region.row(y, z)), Dirty::Certainly);
        Ok(())
    }

    /// Refuses to take the elements as a box of this extent if that would shear the view's shape.
    pub(super) fn check_shape(&self, extent @ [width, height, depth]: [usize; 3]) -> Result<()> {
        let axes = [(width, 1), (height, width as i64), (depth, (width * height) as i64)];
        if follows_shape(self.shape, 0, &axes) { Ok(()) } else { same_extent(self.raw.source, self.shape, extent) }
    }

    /// The elements in `range`.
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        check_range(self.raw.source, "elements", start..end, self.len())?;
        Ok(self.part(start, end))
    }

    /// The elements before `middle`, and the rest.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        check_range(self.raw.source, "elements", 0..middle, self.len())?;
        Ok((self.part(0, middle), self.part(middle, self.len())))
    }

    /// Consecutive views of `len` elements; the last may be shorter.
    pub fn chunks(self, len: usize) -> Result<impl ExactSizeIterator<Item = Self> + DoubleEndedIterator> {
        if len == 0 {
            return Err(Error::invalid(
                format!("{} cannot be cut into chunks of 0", self.raw.source),
                "ask for 1 or more",
            ));
        }
        Ok((0..self.len()).step_by(len).map(move |start| self.part(start, start + len.min(self.len() - start))))
    }

    /// The same bytes as elements of another type, whose size must divide them and whose alignment they must have.
    pub fn reinterpret<U: Pod>(self) -> Result<View<'m, U, A, B>> {
        assert_element::<U>();
        let offset = (self.address - self.raw.source.handle(0).unwrap_or(self.address)) as usize;
        let len = whole_elements::<U>(self.raw.source, self.address, offset, self.len() * size_of::<T>())?;
        Ok(View::at(self.raw, self.address, len))
    }

    /// Copies the elements to a new `Vec`.
    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        A: Readable,
    {
        let mut values = zeroed_vec(self.len())?;
        self.copy_to_slice(&mut values).map(|()| values)
    }

    /// Copies the elements to a slice or [`HostBlock`](crate::HostBlock) of the same length.
    pub fn copy_to_slice(&self, target: &mut [T]) -> Result<()>
    where
        A: Readable,
    {
        check_len(self.raw.source, self.len(), target.len())?;
        self.copy_region_to_slice(row(self.len()), target, row(self.len()))
    }

    /// Copies `region` of the view to `target_region` of `target`. The extents must be equal.
    pub fn copy_region_to_slice(&self, region: Region, target: &mut [T], target_region: Region) -> Result<()>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        same_extent(self.raw.source, region.extent, target_region.extent)?;
        let (to, from) = (host_end(target as *mut [T], target_region)?, self.copy_end(region)?);
        // SAFETY: both regions are in bounds, and `target` stays borrowed exclusively until the copy has finished.
        self.raw.finished(unsafe { self.raw.queue.copy(to, from, in_bytes::<T>(region.extent)) })?;
        self.raw.queue.take_report()
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        // SAFETY: the view has these elements to itself.
        unsafe { self.raw.queue.fill(self.address, bytemuck::bytes_of(&value), self.len()) }?;
        self.note_written(Dirty::Certainly);
        Ok(())
    }

    /// Copies in a slice or [`HostBlock`](crate::HostBlock) of the same length.
    pub fn copy_from_slice(&mut self, source: &[T]) -> Result<()>
    where
        A: Writable,
    {
        check_len(self.raw.source, self.len(), source.len())?;
        self.copy_region_from_slice(row(self.len()), source, row(self.len()))
    }

    /// Copies `source_region` of `source` to `region` of the view. The extents must be equal.
    pub fn copy_region_from_slice(&mut self, region: Region, source: &[T], source_region: Region) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        same_extent(self.raw.source, region.extent, source_region.extent)?;
        let (to, from) = (self.copy_end(region)?, host_end(source, source_region)?);
        // SAFETY: both regions are in bounds, and `source` stays borrowed until the copy has finished.
        self.copied_to(
            region,
            self.raw.finished(unsafe { self.raw.queue.copy(to, from, in_bytes::<T>(region.extent)) }),
        )
    }

    /// Copies in another view of the same length, of any backend on the same device.
    pub fn copy_from(&mut self, source: &View<'_, T, impl Readable, B>) -> Result<()>
    where
        A: Writable,
    {
        check_len(self.raw.source, self.len(), source.len())?;
        self.check_shape(source.shape)?;
        self.copy_region_from(row(self.len()), source, row(self.len()))
    }

    /// Copies `source_region` of another view to `region` of this one. The extents must be equal.
    pub fn copy_region_from(
        &mut self,
        region: Region,
        source: &View<'_, T, impl Readable, B>,
        source_region: Region,
    ) -> Result<()>
    where
        A: Writable,
    {
        let _joined = self.raw.copying_from(&source.raw)?;
        same_extent(self.raw.source, region.extent, source_region.extent)?;
        let (to, from) = (self.copy_end(region)?, source.copy_end(source_region)?);
        // SAFETY: both regions are in bounds of views on joined queues, and a writable view overlaps no other.
        self.copied_to(region, unsafe { self.raw.queue.copy(to, from, in_bytes::<T>(region.extent)) })
    }
}

impl<T: Pod, A: Access, B> fmt::Debug for View<'_, T, A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View({:?} of {}, {})", self.shape, self.raw.source, self.flags())
    }
}
