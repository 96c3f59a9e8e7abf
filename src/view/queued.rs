//! Copies between views and the host that do not wait.

use std::{fmt, marker::PhantomData, slice};

use bytemuck::Pod;

use crate::bounds::check_len;
use crate::copy::{CopyEnd, Space};
use crate::error::Result;
use crate::host::assert_element;
use crate::queue::{Block, OwnedQueue, Queue};
use crate::types::access::{Access, Readable, Writable};
use crate::types::format::Texel;
use crate::types::region::Region;
use crate::view::{Dirty, ImageView, View};

/// A copy that is queued, and the host memory that it reads or writes. It outlives the mapping, and is `Send`.
///
/// ```
/// use cugl::{Backend, ReadWrite};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
///
/// let mut buffer = device.buffer_zeroed::<u32>(3)?;
/// let mut mapped = buffer.map(ReadWrite)?;
/// mapped.view().queue_write(&[1, 2, 3])?;
/// let last = mapped.view().slice(2..)?.queue_read()?;
/// mapped.unmap()?;
///
/// // Draw. A later frame can `poll` instead.
/// assert_eq!(last.wait()?, [3]);
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// Dropping it does not wait, and does not cancel the copy. The memory is page-locked on a GPU, and goes back to the
/// backend for a later copy; up to 256 MiB of it is kept unused, or one larger block. Freeing what is beyond that waits
/// for the GPU. On the CPU the copy is done at once.
pub struct Transfer<T> {
    /// `None` only once it is being dropped.
    block: Option<Block>,
    len: usize,
    queue: OwnedQueue,
    element: PhantomData<T>,
}

impl<T: Pod> Transfer<T> {
    /// Has `copy` queue a copy between a view and the host memory, which starts as `values` if there are any.
    fn start(queue: Queue<'_>, len: usize, values: Option<&[T]>, copy: impl FnOnce(u64) -> Result<()>) -> Result<Self> {
        assert_element::<T>();
        queue.check_uncaptured("queue a copy to or from the host")?;
        let block = queue.take_block(len * size_of::<T>())?;
        let start = block.memory.as_ptr();
        if let Some(values) = values {
            // SAFETY: the block is idle and ours, aligned, initialised, and has room for `len` elements.
            unsafe { slice::from_raw_parts_mut(start.cast(), len) }.copy_from_slice(values);
        }
        match copy(start.expose_provenance() as u64).and_then(|()| queue.record(&block.idle)) {
            Ok(()) => Ok(Self { block: Some(block), len, queue: queue.to_owned(), element: PhantomData }),
            Err(error) => {
                // Part of the copy may be queued, with no event after it.
                _ = queue.finish();
                queue.return_block(block);
                Err(error)
            }
        }
    }

    fn block(&self) -> &Block {
        self.block.as_ref().expect("only `drop` takes it")
    }

    /// # Safety
    /// The copy is over.
    unsafe fn elements(&self) -> &[T] {
        // SAFETY: the block is aligned and initialised, has room for `len` elements, and nothing writes it any more.
        unsafe { slice::from_raw_parts(self.block().memory.as_ptr().cast(), self.len) }
    }

    /// The elements that were copied if the copy is over, and otherwise `None`. It never waits.
    pub fn poll(&self) -> Result<Option<&[T]>> {
        let is_over = self.queue.get().is_reached(&self.block().idle)?;
        // SAFETY: the event follows the copy.
        self.queue.get().take_report().map(|()| is_over.then(|| unsafe { self.elements() }))
    }

    /// Blocks until the copy is over, and gives the elements that were copied.
    pub fn wait(&self) -> Result<&[T]> {
        self.queue.get().block_until(&self.block().idle)?;
        // SAFETY: the event follows the copy.
        self.queue.get().take_report().map(|()| unsafe { self.elements() })
    }
}

impl<T> Drop for Transfer<T> {
    fn drop(&mut self) {
        self.block.take().into_iter().for_each(|block| self.queue.get().return_block(block));
    }
}

impl<T> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transfer({} elements)", self.len)
    }
}

impl<T: Pod, A: Access, B> View<'_, T, A, B> {
    /// The ends and the extent of a copy of all the elements, with those at `host`.
    fn ends(&self, host: u64) -> (CopyEnd, CopyEnd, [usize; 3]) {
        let extent = [self.len() * size_of::<T>(), 1, 1];
        (CopyEnd::packed(Space::Linear, self.address, extent), CopyEnd::packed(Space::Host, host, extent), extent)
    }

    /// [`to_vec`](Self::to_vec) that returns at once. The copy comes after the work queued so far.
    pub fn queue_read(&self) -> Result<Transfer<T>>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        Transfer::start(self.raw.queue, self.len(), None, |host| {
            let (ours, host, extent) = self.ends(host);
            // SAFETY: both ends have the view's size, and the host's is kept until the copy has run.
            unsafe { self.raw.queue.copy(host, ours, extent) }
        })
    }

    /// [`copy_from_slice`](Self::copy_from_slice) that returns at once, having taken a copy of `values`.
    pub fn queue_write(&mut self, values: &[T]) -> Result<Transfer<T>>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        check_len(self.raw.source, self.len(), values.len())?;
        Transfer::start(self.raw.queue, self.len(), Some(values), |host| {
            let (ours, host, extent) = self.ends(host);
            // SAFETY: as in `queue_read`.
            unsafe { self.raw.queue.copy(ours, host, extent) }.map(|()| self.note_written(Dirty::Certainly))
        })
    }
}

impl<A: Access, B> ImageView<'_, A, B> {
    /// # Safety
    /// The direction is one that the view's access allows, and writing is through an exclusive borrow.
    unsafe fn queue_copy<T: Texel>(
        &self,
        origin: [u32; 3],
        size: [u32; 3],
        values: Option<&[T]>,
    ) -> Result<Transfer<T>> {
        let extent = size.map(|side| side as usize);
        self.check_texel::<T>().and_then(|()| self.check_box(origin, extent))?;
        let len = Region::new([0; 3], extent).required_len()?;
        values.map_or(Ok(()), |values| check_len(self.raw.source, len, values.len()))?;
        Transfer::start(self.raw.queue, len, values, |host| {
            let host = CopyEnd::packed(Space::Host, host, [extent[0] * size_of::<T>(), extent[1], extent[2]]);
            let direction = if values.is_some() { super::image::Direction::In } else { super::image::Direction::Out };
            // SAFETY: the host's end has the box's size, and is kept until the copy has run.
            unsafe { self.copy_linear::<T>(direction, origin, extent, host) }
        })
    }

    /// Copies the box at `origin` to the host, and returns at once. The copy comes after the work queued so far.
    pub fn queue_read<T: Texel>(&self, origin: [u32; 3], size: [u32; 3]) -> Result<Transfer<T>>
    where
        A: Readable,
    {
        // SAFETY: the view may be read.
        self.raw.check_read().and_then(|()| unsafe { self.queue_copy(origin, size, None) })
    }

    /// Copies `texels` to the box at `origin`, and returns at once, having taken a copy of them.
    pub fn queue_write<T: Texel>(&mut self, origin: [u32; 3], size: [u32; 3], texels: &[T]) -> Result<Transfer<T>>
    where
        A: Writable,
    {
        // SAFETY: the view may be written, and is borrowed exclusively.
        self.raw.check_write().and_then(|()| unsafe { self.queue_copy(origin, size, Some(texels)) })
    }
}
