//! cust's streams, events, modules and buffers.
//!
//! cugl owns its handles, and lends or gives them to cust's types. cust neither takes such handles nor reveals all of its
//! own, but each type is one handle and nothing else. `Cargo.toml` pins cust's version for this.

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;

use bytemuck::Pod;
use cust::memory::{DeviceBuffer, DeviceCopy, DevicePointer};
use cust::sys::CUcontext;
use cust::{event::Event, module::Module};

use crate::backend::Cuda;
use crate::bounds::check_len;
use crate::cuda::Stream;
use crate::error::{Error, Result};
use crate::resource::{Batch, Mapped};
use crate::types::access::{Access, ReadOnly, Readable, Writable, WriteDiscard};
use crate::view::View;

/// # Safety
/// The only field of each type is the same kind of driver handle, or a number that holds one.
unsafe fn same_handle<From, To>(handle: &From) -> ManuallyDrop<To> {
    const { assert!(size_of::<From>() == size_of::<usize>() && size_of::<To>() == size_of::<usize>()) };
    // SAFETY: a struct as large as its only field is laid out as that field.
    unsafe { mem::transmute_copy(handle) }
}

/// # Safety
/// As for [`same_handle`].
unsafe fn give<From, To>(owner: From) -> To {
    // SAFETY: the caller vouches for the types, and the old owner is forgotten.
    ManuallyDrop::into_inner(unsafe { same_handle(&ManuallyDrop::new(owner)) })
}

/// So that `?` takes cust's errors in a function that returns cugl's.
impl From<cust::error::CudaError> for Error {
    fn from(error: cust::error::CudaError) -> Self {
        crate::cuda::failure("a call through cust", error as u32)
    }
}

impl Deref for Stream {
    type Target = cust::stream::Stream;

    fn deref(&self) -> &Self::Target {
        const { assert!(size_of::<Self::Target>() == size_of::<usize>()) };
        // SAFETY: it is `struct Stream { inner: CUstream }`, and a borrowed one cannot destroy the stream.
        unsafe { &*std::ptr::from_ref(self.foreign_handle()).cast() }
    }
}

/// With cust's streams and events.
///
/// ```no_run
/// # use cugl::{Backend, Cuda, Headless, ReadWrite, cust};
/// # let cuda = Cuda::new(&Headless::new()?)?;
/// # let mut buffer = cuda.buffer_zeroed::<f32>(4)?;
/// let theirs = cust::stream::Stream::new(cust::stream::StreamFlags::DEFAULT, None)?;
///
/// let mapped = buffer.map(ReadWrite)?;
/// mapped.stream().wait_for_stream(&theirs)?;
/// // Launch kernels on what `theirs` produced.
/// let done = mapped.unmap_with_event()?;
/// theirs.wait_event(done, cust::stream::StreamWaitEventFlags::DEFAULT)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl Stream {
    /// The device's primary context. cugl makes it current on any thread that uses the stream, and never releases it.
    pub fn raw_context(&self) -> CUcontext {
        self.context_handle() as CUcontext
    }

    /// An event that completes when everything queued so far has run.
    pub fn record_event(&self) -> Result<Event> {
        self.check_unrecorded("record an event")?;
        let event = self.new_event()?;
        self.record(&event)?;
        // SAFETY: it is `struct Event(CUevent)`.
        Ok(unsafe { give(event) })
    }

    /// Makes later work wait for `event`, without blocking the thread. It may be of any context.
    ///
    /// An event that was recorded during another stream's capture is refused with [`Error::Capturing`].
    pub fn wait_for_event(&self, event: &Event) -> Result<()> {
        // SAFETY: it is `struct Event(CUevent)`, and live while it is borrowed.
        unsafe { self.wait_for_raw_event(*same_handle::<_, *mut std::ffi::c_void>(event)) }
    }

    /// Makes later work wait for what `other` has queued so far, without blocking the thread. It may be of any context.
    ///
    /// A stream that is being captured, while this one is not, is refused with [`Error::Capturing`].
    pub fn wait_for_stream(&self, other: &cust::stream::Stream) -> Result<()> {
        // SAFETY: the stream is live while it is borrowed.
        unsafe { self.wait_for_raw_stream(other.as_inner().cast()) }
    }
}

impl Cuda {
    /// Compiles PTX for this device. Unlike cust's loader, it says what is wrong with PTX that the driver refuses.
    pub fn load_ptx(&self, ptx: &str) -> Result<Module> {
        // SAFETY: it is `struct Module { inner: CUmodule }`.
        self.stream().load_ptx(ptx).map(|(module, _)| unsafe { give(module) })
    }
}

impl<L: Batch<Cuda>> Mapped<L, Cuda> {
    /// [`unmap`](Self::unmap), with an event that completes when the mapping's work has.
    pub fn unmap_with_event(mut self) -> Result<Event> {
        self.hand_back()?;
        self.stream().record_event()
    }
}

impl<T: Pod + DeviceCopy, A: Access> View<'_, T, A, Cuda> {
    /// The pointer for a kernel that reads the view.
    pub fn as_ptr(&self) -> Result<DevicePointer<T>>
    where
        A: Readable,
    {
        self.read_only().map(|view| DevicePointer::from_raw(view.address()))
    }

    /// The pointer for a kernel that writes the view.
    pub fn as_mut_ptr(&mut self) -> Result<DevicePointer<T>>
    where
        A: Writable,
    {
        self.raw.check_write().map(|()| DevicePointer::from_raw(self.address()))
    }

    /// Copies in one of cust's buffers, of the same length, and waits for the copy.
    pub fn copy_from_device(&mut self, source: &DeviceBuffer<T>) -> Result<()>
    where
        A: Writable,
    {
        // SAFETY: the buffer stays borrowed until the copy has finished.
        let source =
            unsafe { View::from_raw_parts(self.stream(), source.as_device_ptr().as_raw(), source.len(), ReadOnly) }?;
        source.raw.finished(self.copy_from(&source))
    }

    /// Copies the elements to one of cust's buffers, of the same length, and waits for the copy.
    pub fn copy_to_device(&self, target: &mut DeviceBuffer<T>) -> Result<()>
    where
        A: Readable,
    {
        check_len(self.raw.source, self.len(), target.len())?;
        // SAFETY: the buffer stays borrowed exclusively until the copy has finished.
        let target =
            unsafe { View::from_raw_parts(self.stream(), target.as_device_ptr().as_raw(), target.len(), WriteDiscard) };
        self.raw.finished(target?.copy_from(self))
    }
}
