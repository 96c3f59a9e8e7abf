//! [`View`], a typed range of a mapped buffer or of an array, and its copies.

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

/// A borrowed range of `T`s in a backend's memory, which kernels and copies can use.
///
/// A view is to GPU memory what a slice is to host memory. It comes from a [`Mapped`](crate::Mapped) guard or from a
/// [`DeviceArray`](crate::DeviceArray), and cannot outlive it. `A` is the [`Access`] that it allows, and `B` is the
/// backend.
///
/// Like `&mut [T]`, a view is not `Copy`. Methods that narrow a view consume it, so call [`reborrow`](Self::reborrow)
/// first to keep it. Work on views runs in the order in which it was queued. Calls that borrow host memory finish
/// before they return.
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
///
/// # Errors
///
/// Besides the errors that each method lists, any method that reads or writes the elements can return:
///
/// - [`Error::Access`] if `A` is [`MapFlags`] and the flags forbid the access. Other access types are checked at
///   compile time.
/// - [`Error::NotRecordable`] if a [`Recording`](crate::Recording) is being made and cannot include the call.
/// - [`Error::Driver`] or [`Error::KernelFault`] if CUDA fails.
pub struct View<'m, T, A, B = Auto> {
    pub(crate) raw: RawView<'m, A, B>,
    /// The address of the first element. It is aligned for `T`, even when the view is empty.
    pub(crate) address: u64,
    pub(crate) shape: [usize; 3],
    pub(crate) element: PhantomData<T>,
}

/// Converts the width of an extent from `T`s to bytes. In a checked region that can overflow only if it is empty.
fn in_bytes<T>([width, height, depth]: [usize; 3]) -> [usize; 3] {
    [width.saturating_mul(size_of::<T>()), height, depth]
}

/// Checks that `region` lies within a host slice, and returns it as one end of a copy.
pub(crate) fn host_end<T>(slice: *const [T], region: Region) -> Result<CopyEnd> {
    let region = region.within(slice.len())?;
    Ok(CopyEnd::region::<T>(Space::Host, slice.expose_provenance() as u64, &region))
}

fn row(len: usize) -> Region {
    Region::new([0; 3], [len, 1, 1])
}

impl<'m, T: Pod, A: Access, B> View<'m, T, A, B> {
    pub(crate) fn whole(UntypedView { raw, storage }: UntypedView<'m, A, B>) -> Self {
        let address = raw.source.handle(0).unwrap_or(ALIGN as u64);
        Self::at(raw, address, storage.bytes() / size_of::<T>())
    }

    pub(crate) fn at(raw: RawView<'m, A, B>, address: u64, len: usize) -> Self {
        assert_element::<T>();
        Self { raw, address, shape: [len, 1, 1], element: PhantomData }
    }

    /// Returns a view of `start..end`, which must be in bounds. The caller must not use `self` while the result lives.
    pub(crate) fn part(&self, start: usize, end: usize) -> Self {
        Self::at(self.raw.duplicate(), self.address + (start * size_of::<T>()) as u64, end - start)
    }

    /// Checks that `region` lies within the view, and returns it as one end of a copy.
    pub(crate) fn copy_end(&self, region: Region) -> Result<CopyEnd> {
        Ok(CopyEnd::region::<T>(Space::Linear, self.address, &region.within(self.len())?))
    }

    /// Returns the number of elements.
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.shape.iter().product() }
    }

    /// Returns whether the view has no elements. CUDA refuses an empty grid, so check this before a launch by hand.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Returns the flags that the resource is mapped with.
    pub fn flags(&self) -> MapFlags {
        self.raw.access.into()
    }

    /// Returns the width, height and depth. They are `[len, 1, 1]` unless [`with_shape`](Self::with_shape) set them.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }

    /// Gives the view a shape of `[width, height]` or `[width, height, depth]`, for kernels that index it as
    /// `x + width * (y + height * z)`.
    ///
    /// Copies and `show` then refuse a different shape that would shear the rows. Narrowing or reinterpreting the view
    /// makes it flat again.
    ///
    /// # Errors
    /// [`Error::SizeMismatch`] if the product of the sides is not the view's length, or [`Error::InvalidLayout`] if it
    /// overflows.
    pub fn with_shape<const N: usize>(self, sides: [usize; N]) -> Result<Self> {
        const { assert!(1 <= N && N <= 3, "a shape has one to three sides") };
        let shape = std::array::from_fn(|axis| sides.get(axis).copied().unwrap_or(1));
        check_len(self.raw.source, self.len(), Region::new([0; 3], shape).required_len()?)?;
        Ok(Self { shape, ..self })
    }

    /// Borrows the view for a shorter lifetime, to pass it to something that consumes a view.
    pub fn reborrow(&mut self) -> View<'_, T, A, B> {
        View { raw: self.raw.duplicate(), ..*self }
    }

    pub(crate) fn read_only(&self) -> Result<View<'_, T, ReadOnly, B>> {
        Ok(View::at(self.raw.read_only()?, self.address, self.len()))
    }

    /// Declares that `range` of this view was written, so that an unmap need copy nothing else back to OpenGL.
    ///
    /// This speeds up the staged transport and the CPU backend, which work on a copy of the buffer. It costs nothing on
    /// the direct transport.
    ///
    /// After the first call in a mapping, **what kernels and other code wrote, through any view of the resource, goes
    /// back to OpenGL only if it is declared**. The rest keeps its values. If an undeclared element was written anyway,
    /// OpenGL and later views may each see its old or its new value. cugl's own copies, fills and replays always go
    /// back.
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
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if the range is not within the view.
    pub fn wrote(&mut self, range: impl RangeBounds<usize>) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        self.reborrow().slice(range)?.note_written(Dirty::Declared);
        Ok(())
    }

    #[inline]
    pub(crate) fn note_written(&self, dirty: Dirty) {
        if self.raw.tracks_writes {
            self.note_rows(std::iter::once(0..self.len()), dirty);
        }
    }

    /// Marks ranges as written. The ranges count elements from the start of the view.
    pub(crate) fn note_rows(&self, rows: impl Iterator<Item = Range<usize>>, dirty: Dirty) {
        let Some(storage) = self.raw.storage_to_track() else { return };
        let Some(base) = self.raw.source.handle(0) else { return };
        let byte = |index: usize| (self.address - base) as usize + index * size_of::<T>();
        for row in rows {
            self.raw.source.note_written(Part::range(&storage, byte(row.start)..byte(row.end)), dirty);
        }
    }

    /// Marks `region` as written by a copy.
    pub(super) fn note_copy_to(&self, region: Region) -> Result<()> {
        let region = region.within(self.len())?;
        self.note_rows(rows(region.extent).map(|(y, z)| region.row(y, z)), Dirty::Certainly);
        Ok(())
    }

    /// Fails if treating the elements as a box of this extent would shear the view's own shape.
    pub(super) fn check_shape(&self, extent @ [width, height, depth]: [usize; 3]) -> Result<()> {
        let axes = [(width, 1), (height, width as i64), (depth, (width * height) as i64)];
        if follows_shape(self.shape, 0, &axes) { Ok(()) } else { same_extent(self.raw.source, self.shape, extent) }
    }

    /// Narrows the view to `range`.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if the range is not within the view.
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

    /// Splits the view into the elements before `middle` and the rest.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if `middle` is greater than the length.
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        check_range(self.raw.source, "elements", 0..middle, self.len())?;
        Ok((self.part(0, middle), self.part(middle, self.len())))
    }

    /// Splits the view into consecutive views of `len` elements. The last may be shorter.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `len` is 0.
    pub fn chunks(self, len: usize) -> Result<impl ExactSizeIterator<Item = Self> + DoubleEndedIterator> {
        if len == 0 {
            return Err(Error::invalid(
                format!("{} cannot be cut into chunks of 0", self.raw.source),
                "ask for 1 or more",
            ));
        }
        Ok((0..self.len()).step_by(len).map(move |start| self.part(start, start + len.min(self.len() - start))))
    }

    /// Views the same bytes as elements of type `U`.
    ///
    /// # Errors
    /// [`Error::InvalidLayout`] if the bytes are not a whole number of `U`s, or are not aligned for `U`.
    pub fn reinterpret<U: Pod>(self) -> Result<View<'m, U, A, B>> {
        assert_element::<U>();
        let offset = (self.address - self.raw.source.handle(0).unwrap_or(self.address)) as usize;
        let len = whole_elements::<U>(self.raw.source, self.address, offset, self.len() * size_of::<T>())?;
        Ok(View::at(self.raw, self.address, len))
    }

    /// Copies the elements to a new `Vec`, after waiting for the work queued so far.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the `Vec` cannot be allocated, or a
    /// [deferred error](crate::algorithms#deferred-errors) from earlier work.
    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        A: Readable,
    {
        let mut values = zeroed_vec(self.len())?;
        self.copy_to_slice(&mut values)?;
        Ok(values)
    }

    /// Copies the elements to a slice or a [`HostBlock`](crate::HostBlock), after waiting for the work queued so far.
    ///
    /// # Errors
    /// [`Error::SizeMismatch`] if the lengths differ, or a [deferred error](crate::algorithms#deferred-errors) from
    /// earlier work.
    pub fn copy_to_slice(&self, target: &mut [T]) -> Result<()>
    where
        A: Readable,
    {
        check_len(self.raw.source, self.len(), target.len())?;
        self.copy_region_to_slice(row(self.len()), target, row(self.len()))
    }

    /// Copies `region` of the view to `target_region` of `target`, after waiting for the work queued so far.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the regions' extents differ.
    /// - [`Error::OutOfBounds`] or [`Error::InvalidLayout`] if a region does not fit its memory or has invalid pitches.
    /// - A [deferred error](crate::algorithms#deferred-errors) from earlier work.
    pub fn copy_region_to_slice(&self, region: Region, target: &mut [T], target_region: Region) -> Result<()>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        same_extent(self.raw.source, region.extent, target_region.extent)?;
        let to = host_end(target as *mut [T], target_region)?;
        let from = self.copy_end(region)?;
        // SAFETY: both regions are in bounds, and `target` stays borrowed exclusively until the copy has finished.
        let queued = unsafe { self.raw.queue.copy(to, from, in_bytes::<T>(region.extent)) };
        self.raw.wait_for_copy(queued)?;
        self.raw.queue.take_deferred_error()
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        // SAFETY: the view covers these elements, and a writable view overlaps no other.
        unsafe { self.raw.queue.fill(self.address, bytemuck::bytes_of(&value), self.len()) }?;
        self.note_written(Dirty::Certainly);
        Ok(())
    }

    /// Copies a slice or a [`HostBlock`](crate::HostBlock) into the view, and waits for the copy.
    ///
    /// # Errors
    /// [`Error::SizeMismatch`] if the lengths differ.
    pub fn copy_from_slice(&mut self, source: &[T]) -> Result<()>
    where
        A: Writable,
    {
        check_len(self.raw.source, self.len(), source.len())?;
        self.copy_region_from_slice(row(self.len()), source, row(self.len()))
    }

    /// Copies `source_region` of `source` to `region` of the view, and waits for the copy.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the regions' extents differ.
    /// - [`Error::OutOfBounds`] or [`Error::InvalidLayout`] if a region does not fit its memory or has invalid pitches.
    pub fn copy_region_from_slice(&mut self, region: Region, source: &[T], source_region: Region) -> Result<()>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        same_extent(self.raw.source, region.extent, source_region.extent)?;
        let to = self.copy_end(region)?;
        let from = host_end(source, source_region)?;
        // SAFETY: both regions are in bounds, and `source` stays borrowed until the copy has finished.
        let queued = unsafe { self.raw.queue.copy(to, from, in_bytes::<T>(region.extent)) };
        self.raw.wait_for_copy(queued)?;
        self.note_copy_to(region)
    }

    /// Queues a copy of another view into this one. The source may belong to any backend on the same device.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the lengths differ, or if the copy would shear a [shape](Self::with_shape).
    /// - [`Error::DifferentBackends`] if the source is on another device.
    pub fn copy_from(&mut self, source: &View<'_, T, impl Readable, B>) -> Result<()>
    where
        A: Writable,
    {
        check_len(self.raw.source, self.len(), source.len())?;
        self.check_shape(source.shape)?;
        self.copy_region_from(row(self.len()), source, row(self.len()))
    }

    /// Queues a copy of `source_region` of another view to `region` of this one.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the regions' extents differ.
    /// - [`Error::OutOfBounds`] or [`Error::InvalidLayout`] if a region does not fit its view or has invalid pitches.
    /// - [`Error::DifferentBackends`] if the source is on another device.
    pub fn copy_region_from(
        &mut self,
        region: Region,
        source: &View<'_, T, impl Readable, B>,
        source_region: Region,
    ) -> Result<()>
    where
        A: Writable,
    {
        let _joined = self.raw.prepare_copy_from(&source.raw)?;
        same_extent(self.raw.source, region.extent, source_region.extent)?;
        let to = self.copy_end(region)?;
        let from = source.copy_end(source_region)?;
        // SAFETY: both regions are in bounds of views on joined queues, and a writable view overlaps no other.
        unsafe { self.raw.queue.copy(to, from, in_bytes::<T>(region.extent)) }?;
        self.note_copy_to(region)
    }
}

impl<T: Pod, A: Access, B> fmt::Debug for View<'_, T, A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "View({:?} of {}, {})", self.shape, self.raw.source, self.flags())
    }
}
