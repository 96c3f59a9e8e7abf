//! [`DeviceArray`], memory that belongs to a backend and is not a GL object.

use std::{fmt, marker::PhantomData};

use bytemuck::Pod;

use super::memory::{Memory, OwnedMemory, Owner};
use crate::backend::Auto;
use crate::bounds::bytes_of;
use crate::error::Result;
use crate::host::{ALIGN, assert_element};
use crate::queue::{Queue, Store};
use crate::resource::{Kind, ResourceInfo};
use crate::types::access::{MapFlags, ReadWrite};
use crate::types::object::Storage;
use crate::view::{Bytes, Elements, HasBytes, RawView, Source, View};

/// An array of `T`s in a backend's own memory, for data that OpenGL never uses, such as sort keys and scratch.
///
/// It is device memory on a GPU, and host memory on the CPU. Its view needs no map or unmap. Create one with
/// [`Backend::array`](crate::Backend::array) or [`Producer::array`](crate::ring::Producer::array). Dropping it waits
/// for the backend's queued work.
///
/// ```
/// use cugl::{Backend, WriteDiscard};
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
///
/// let mut scratch = device.array::<u32>(2)?;
/// scratch.view().fill(7)?;
/// scratch.resize(3)?;
///
/// let mut buffer = device.buffer_zeroed::<u32>(3)?;
/// buffer.map(WriteDiscard)?.view().copy_from(&scratch.view())?;
/// assert_eq!(buffer.gl().read()?, [7, 7, 0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct DeviceArray<T, B = Auto> {
    owned: OwnedMemory,
    len: usize,
    element: PhantomData<(T, B)>,
}

impl<T: Pod, B> DeviceArray<T, B> {
    /// Allocates `len` zeroes. The owner's queue must be of a kind that `B` can have.
    pub(crate) fn new(owner: Owner, len: usize) -> Result<Self> {
        assert_element::<T>();
        let mut array = Self { owned: OwnedMemory::empty(owner, Kind::DeviceArray), len: 0, element: PhantomData };
        array.resize(len)?;
        Ok(array)
    }

    /// Allocates a copy of `values`.
    pub(crate) fn from_slice(owner: Owner, values: &[T]) -> Result<Self> {
        let mut array = Self::new(owner, values.len())?;
        array.view().copy_from_slice(values)?;
        Ok(array)
    }

    /// Returns the number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether the array has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns a view of all the elements. Its work is queued in order with the work on the backend's other views.
    pub fn view(&mut self) -> View<'_, T, ReadWrite, B> {
        // SAFETY: the array is borrowed exclusively, and waits for the queue before it frees its memory.
        let raw = unsafe { RawView::new(self.owned.queue(), &self.owned.memory, ReadWrite) };
        View::at(raw, self.owned.memory.handle(0).unwrap_or(ALIGN as u64), self.len)
    }

    /// Returns a byte view that allows writing. Write through it only if the array is borrowed exclusively.
    #[inline]
    pub(crate) fn erased(&self) -> View<'_, u8, MapFlags, Auto> {
        // SAFETY: callers write only under an exclusive borrow, and the array waits for the queue before it frees its
        // memory.
        let raw = unsafe { RawView::<_, B>::new(self.owned.queue(), &self.owned.memory, MapFlags::None) };
        View::<T, _, _>::at(raw, self.owned.memory.handle(0).unwrap_or(ALIGN as u64), self.len).into_erased()
    }

    /// Changes the length, keeping the contents and zeroing any new elements.
    ///
    /// Unless the length is unchanged, this waits for the backend's queued work.
    ///
    /// # Errors
    /// - [`OutOfMemory`](crate::Error::OutOfMemory) if the new array cannot be allocated.
    /// - [`InvalidLayout`](crate::Error::InvalidLayout) if its size overflows.
    /// - [`NotRecordable`](crate::Error::NotRecordable) during a recording.
    ///
    /// After an error the array is unchanged.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        self.reallocate(len, len.min(self.len))
    }

    /// Like [`resize`](Self::resize), but skips the copy. If the length changes, all the elements are zero.
    ///
    /// # Errors
    /// The same as for [`resize`](Self::resize).
    pub fn resize_discard(&mut self, len: usize) -> Result<()> {
        self.reallocate(len, 0)
    }

    /// Unless the array has `len` elements, moves the first `kept` to new memory of that length, and zeroes the rest.
    fn reallocate(&mut self, len: usize, kept: usize) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        let bytes = bytes_of::<T>(len)?;
        let queue = self.owned.queue().to_owned();
        let queue = queue.get();
        self.owned.prepare_to_allocate()?;
        let mut store = if bytes > 0 { Some(queue.allocate(&Storage::Buffer { bytes })?) } else { None };
        if let (Some(Store::Host(store)), Queue::Cpu(queue)) = (&mut store, queue) {
            store.list_as_array(&queue.workspace.arrays);
        }
        let new = Memory { store, info: ResourceInfo { bytes, ..self.info() } };

        // SAFETY: nothing else refers to the new memory, and the work on it is waited for below, even after an error.
        let raw = unsafe { RawView::<_, B>::new(queue, &new, ReadWrite) };
        let (mut head, mut tail) = View::at(raw, new.handle(0).unwrap_or(ALIGN as u64), len).split_at(kept)?;
        let queued = head.copy_from(&self.view().slice(..kept)?).and_then(|()| tail.fill(T::zeroed()));
        let waited = queue.finish();
        queued?;
        waited?;
        self.owned.replace(new);
        self.len = len;
        Ok(())
    }

    /// Sets the name by which errors and [`ResourceInfo`] refer to the array.
    pub fn set_label(&mut self, label: impl Into<String>) {
        self.owned.set_label(label.into());
    }

    /// Describes the array, as [`Backend::resources`](crate::Backend::resources) does. Its GL name is 0.
    pub fn info(&self) -> ResourceInfo {
        self.owned.memory.info.clone()
    }
}

impl<T: Pod, B> Elements for DeviceArray<T, B> {
    type Element = T;
    type Access = ReadWrite;
}

impl<T: Pod, B> HasBytes for DeviceArray<T, B> {
    #[inline]
    fn bytes(&self) -> Bytes<'_> {
        self.erased()
    }
}

impl<T, B> fmt::Debug for DeviceArray<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceArray").field(&self.owned.memory.info).finish()
    }
}
