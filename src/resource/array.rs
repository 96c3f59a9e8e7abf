//! A backend's own memory, which is no GL object.

use std::{fmt, marker::PhantomData, rc::Rc, sync::Arc};

use bytemuck::Pod;

use crate::backend::{Auto, BackendState};
use crate::bounds::bytes_of;
use crate::error::Result;
use crate::host::{ALIGN, assert_element};
use crate::queue::{OwnedQueue, Queue, Store};
use crate::resource::{ResourceId, ResourceInfo};
use crate::types::access::{MapFlags, ReadWrite};
use crate::types::object::Storage;
use crate::view::{Bytes, Elements, HasBytes, RawView, Source, View};

/// `T`s that only the backend sees, for sort keys and scratch, from [`Backend::array`](crate::Backend::array) or [`Producer::array`](crate::ring::Producer::array).
/// Its view needs no hand-over.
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
    memory: Memory,
    len: usize,
    owner: ArrayOwner,
    element: PhantomData<(T, B)>,
}

pub(crate) enum ArrayOwner {
    Backend(Rc<BackendState>),
    /// A ring's producer, which counts the clones to know whether it has arrays on some thread.
    Producer(Arc<OwnedQueue>),
}

impl ArrayOwner {
    #[inline]
    fn queue(&self) -> Queue<'_> {
        match self {
            Self::Backend(state) => state.queue(),
            Self::Producer(queue) => queue.get(),
        }
    }

    fn backend(&self) -> Option<&BackendState> {
        if let Self::Backend(state) = self { Some(state) } else { None }
    }
}

struct Memory {
    /// `None` while it is empty.
    store: Option<Store>,
    info: ResourceInfo,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array")?;
        self.info.label.as_ref().map_or(Ok(()), |label| write!(f, " {label:?}"))
    }
}

impl Source for Memory {
    fn handle(&self, _: usize) -> Option<u64> {
        self.store.as_ref().map(|store| store.handles()[0])
    }
}

impl<T: Pod, B> DeviceArray<T, B> {
    /// The owner's queue is one that a `B` can have.
    pub(crate) fn new(owner: ArrayOwner, len: usize) -> Result<Self> {
        assert_element::<T>();
        let info = ResourceInfo::of_array(ResourceId::next(), 0, None);
        let mut array = Self { memory: Memory { store: None, info }, len: 0, owner, element: PhantomData };
        array.list();
        array.resize(len).map(|()| array)
    }

    fn list(&self) {
        if let Some(state) = self.owner.backend() {
            state.arrays.borrow_mut().insert(self.memory.info.id, self.info());
        }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The elements, on the same queue as the backend's mappings.
    pub fn view(&mut self) -> View<'_, T, ReadWrite, B> {
        // SAFETY: the array is borrowed exclusively, and waits for the queue before it frees its memory.
        let raw = unsafe { RawView::new(self.owner.queue(), &self.memory, ReadWrite) };
        View::at(raw, self.memory.handle(0).unwrap_or(ALIGN as u64), self.len)
    }

    /// It must only be written through if the array is borrowed exclusively.
    #[inline]
    pub(crate) fn erased(&self) -> View<'_, u8, MapFlags, Auto> {
        // SAFETY: the caller keeps to that, and the array waits for the queue before it frees its memory.
        let raw = unsafe { RawView::<_, B>::new(self.owner.queue(), &self.memory, MapFlags::None) };
        View::<T, _, _>::at(raw, self.memory.handle(0).unwrap_or(ALIGN as u64), self.len).into_erased()
    }

    /// Changes the length, keeping the contents and zeroing what is new. Unless the length is the same, it waits for the
    /// backend's work. After an error the array is as it was.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        if len == self.len {
            return Ok(());
        }
        let (queue, bytes, kept) = (self.owner.queue().to_owned(), bytes_of::<T>(len)?, len.min(self.len));
        let queue = queue.get();
        // A recording refuses this, before it can take the steps below for its own.
        self.owner.backend().map_or(Ok(()), BackendState::take_deferred).and_then(|()| queue.finish())?;
        let mut store = (bytes > 0).then(|| queue.allocate(&Storage::Buffer { bytes })).transpose()?;
        if let (Some(Store::Host(store)), Queue::Cpu(queue)) = (&mut store, queue) {
            store.list_as_array(&queue.workspace.arrays);
        }
        let new = Memory { store, info: ResourceInfo { bytes, ..self.info() } };

        // SAFETY: the memory is new, and is waited for below.
        let raw = unsafe { RawView::<_, B>::new(queue, &new, ReadWrite) };
        let (mut head, mut tail) = View::at(raw, new.handle(0).unwrap_or(ALIGN as u64), len).split_at(kept)?;
        head.copy_from(&self.view().slice(..kept)?).and_then(|()| tail.fill(T::zeroed())).and(queue.finish())?;
        (self.memory, self.len) = (new, len);
        self.list();
        Ok(())
    }

    /// Sets the name that errors and [`ResourceInfo`] give the array.
    pub fn set_label(&mut self, label: impl Into<String>) {
        self.memory.info.label = Some(label.into());
        self.list();
    }

    /// Describes the array, as [`Backend::resources`](crate::Backend::resources) does. Its GL name is 0.
    pub fn info(&self) -> ResourceInfo {
        self.memory.info.clone()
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

impl<T, B> Drop for DeviceArray<T, B> {
    fn drop(&mut self) {
        let _context = self.owner.queue().keep_context();
        if let Err(error) = self.owner.queue().finish() {
            error.log("dropping an array");
        }
        if let Some(state) = self.owner.backend() {
            state.arrays.borrow_mut().remove(&self.memory.info.id);
        }
    }
}

impl<T, B> fmt::Debug for DeviceArray<T, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DeviceArray").field(&self.memory.info).finish()
    }
}
