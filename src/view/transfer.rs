//! Asynchronous copies between views and host memory.

use std::{fmt, marker::PhantomData, slice};

use bytemuck::Pod;

use super::image::Direction;
use crate::bounds::check_len;
use crate::copy::{CopyEnd, Space};
use crate::error::Result;
use crate::host::assert_element;
use crate::queue::{Block, OwnedQueue, Queue};
use crate::types::access::{Access, Readable, Writable};
use crate::types::format::Texel;
use crate::types::region::Region;
use crate::view::{Dirty, ImageView, View};

/// An asynchronous copy between a view and the host, which owns the host memory that the copy reads or writes.
///
/// `queue_read` and `queue_write` on a view return one. It can outlive the mapping, and is `Send`.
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
/// Dropping a transfer neither waits for the copy nor cancels it. On a GPU its memory is page-locked, and returns to
/// the backend for later copies. The backend keeps up to 256 MiB of unused memory, or one larger block, and freeing any
/// more waits for the GPU. On the CPU the copy is finished at once.
pub struct Transfer<T> {
    /// The host memory. It is `None` only during `drop`.
    block: Option<Block>,
    len: usize,
    queue: OwnedQueue,
    element: PhantomData<T>,
}

impl<T: Pod> Transfer<T> {
    /// Takes host memory for `len` elements, and fills it from `values` if there are any. Then calls `copy` with its
    /// address to queue the copy.
    fn start(queue: Queue<'_>, len: usize, values: Option<&[T]>, copy: impl FnOnce(u64) -> Result<()>) -> Result<Self> {
        assert_element::<T>();
        queue.check_uncaptured("queue a copy to or from the host")?;
        let block = queue.take_block(len * size_of::<T>())?;
        let start = block.memory.as_ptr();
        if let Some(values) = values {
            // SAFETY: the block is aligned, initialised and large enough for `len` elements, and nothing else uses it.
            unsafe { slice::from_raw_parts_mut(start.cast(), len) }.copy_from_slice(values);
        }
        match copy(start.expose_provenance() as u64).and_then(|()| queue.record(&block.idle)) {
            Ok(()) => Ok(Self { block: Some(block), len, queue: queue.to_owned(), element: PhantomData }),
            Err(error) => {
                // Part of the copy may be queued with no event after it, so wait before the block can be reused.
                _ = queue.finish();
                queue.return_block(block);
                Err(error)
            }
        }
    }

    fn block(&self) -> &Block {
        self.block.as_ref().expect("only `drop` takes the block")
    }

    /// # Safety
    /// The copy has finished.
    unsafe fn elements(&self) -> &[T] {
        // SAFETY: the block is aligned, initialised and large enough for `len` elements, and nothing is writing it.
        unsafe { slice::from_raw_parts(self.block().memory.as_ptr().cast(), self.len) }
    }

    /// Returns the copied elements if the copy has finished, and `None` otherwise. It never waits.
    ///
    /// # Errors
    /// A [deferred error](crate::algorithms#deferred-errors) from earlier work, after which the call can be repeated.
    pub fn poll(&self) -> Result<Option<&[T]>> {
        let queue = self.queue.get();
        let is_finished = queue.is_reached(&self.block().idle)?;
        queue.take_deferred_error()?;
        if !is_finished {
            return Ok(None);
        }
        // SAFETY: the event was recorded after the copy, and has been reached.
        Ok(Some(unsafe { self.elements() }))
    }

    /// Blocks until the copy has finished, and returns the copied elements.
    ///
    /// # Errors
    /// A [deferred error](crate::algorithms#deferred-errors) from earlier work, after which the call can be repeated.
    pub fn wait(&self) -> Result<&[T]> {
        let queue = self.queue.get();
        queue.block_until(&self.block().idle)?;
        queue.take_deferred_error()?;
        // SAFETY: the event was recorded after the copy, and has been reached.
        Ok(unsafe { self.elements() })
    }
}

impl<T> Drop for Transfer<T> {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.queue.get().return_block(block);
        }
    }
}

impl<T> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Transfer({} elements)", self.len)
    }
}

impl<T: Pod, A: Access, B> View<'_, T, A, B> {
    /// Returns the view's end, the host's end and the extent of a copy between all the elements and address `host`.
    fn ends(&self, host: u64) -> (CopyEnd, CopyEnd, [usize; 3]) {
        let extent = [self.len() * size_of::<T>(), 1, 1];
        (CopyEnd::packed(Space::Linear, self.address, extent), CopyEnd::packed(Space::Host, host, extent), extent)
    }

    /// Queues a copy of the elements to the host, after the work queued so far, and returns without waiting.
    ///
    /// # Errors
    /// [`Capturing`](crate::Error::Capturing) during a CUDA stream capture.
    pub fn queue_read(&self) -> Result<Transfer<T>>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        Transfer::start(self.raw.queue, self.len(), None, |host| {
            let (ours, host, extent) = self.ends(host);
            // SAFETY: both ends have the view's size, and the host memory is not reused until the copy has run.
            unsafe { self.raw.queue.copy(host, ours, extent) }
        })
    }

    /// Queues a copy of `values` into the view, and returns without waiting. The transfer keeps its own copy of them.
    ///
    /// # Errors
    /// [`SizeMismatch`](crate::Error::SizeMismatch) if the lengths differ, or [`Capturing`](crate::Error::Capturing)
    /// during a CUDA stream capture.
    pub fn queue_write(&mut self, values: &[T]) -> Result<Transfer<T>>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        check_len(self.raw.source, self.len(), values.len())?;
        Transfer::start(self.raw.queue, self.len(), Some(values), |host| {
            let (ours, host, extent) = self.ends(host);
            // SAFETY: both ends have the view's size, and the host memory is not reused until the copy has run.
            unsafe { self.raw.queue.copy(ours, host, extent) }?;
            self.note_written(Dirty::Certainly);
            Ok(())
        })
    }
}

impl<A: Access, B> ImageView<'_, A, B> {
    /// Queues a copy of `values` into the box, or without them a copy of the box to the host.
    ///
    /// # Safety
    /// The view's access allows the copy. For a write, the view is borrowed exclusively.
    unsafe fn queue_copy<T: Texel>(
        &self,
        origin: [u32; 3],
        size: [u32; 3],
        values: Option<&[T]>,
    ) -> Result<Transfer<T>> {
        let extent = size.map(|side| side as usize);
        self.check_texel::<T>()?;
        self.check_box(origin, extent)?;
        let len = Region::new([0; 3], extent).required_len()?;
        if let Some(values) = values {
            check_len(self.raw.source, len, values.len())?;
        }
        Transfer::start(self.raw.queue, len, values, |host| {
            let host = CopyEnd::packed(Space::Host, host, [extent[0] * size_of::<T>(), extent[1], extent[2]]);
            let direction = if values.is_some() { Direction::In } else { Direction::Out };
            // SAFETY: the host memory has the box's size, and is not reused until the copy has run.
            unsafe { self.copy_linear::<T>(direction, origin, extent, host) }
        })
    }

    /// Queues a copy of the box at `origin` to the host, after the work queued so far, and returns without waiting.
    ///
    /// # Errors
    /// [`OutOfBounds`](crate::Error::OutOfBounds) if the box is not within the view, or
    /// [`Capturing`](crate::Error::Capturing) during a CUDA stream capture.
    pub fn queue_read<T: Texel>(&self, origin: [u32; 3], size: [u32; 3]) -> Result<Transfer<T>>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        // SAFETY: the view may be read.
        unsafe { self.queue_copy(origin, size, None) }
    }

    /// Queues a copy of `texels` to the box at `origin`, and returns without waiting. The transfer keeps its own copy
    /// of them.
    ///
    /// # Errors
    /// - [`OutOfBounds`](crate::Error::OutOfBounds) if the box is not within the view.
    /// - [`SizeMismatch`](crate::Error::SizeMismatch) if `texels` does not fill the box exactly.
    /// - [`Capturing`](crate::Error::Capturing) during a CUDA stream capture.
    pub fn queue_write<T: Texel>(&mut self, origin: [u32; 3], size: [u32; 3], texels: &[T]) -> Result<Transfer<T>>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        // SAFETY: the view may be written, and is borrowed exclusively.
        unsafe { self.queue_copy(origin, size, Some(texels)) }
    }
}
