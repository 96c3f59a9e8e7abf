//! Methods for the cust crate's streams, events, modules and buffers.
//!
//! cugl creates its own driver handles, and presents them as cust's types. cust has no constructors that take a handle,
//! and does not expose all of its own. But each of its types holds one handle and nothing else, so this module
//! transmutes them. `Cargo.toml` pins cust's version for that reason.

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

/// Copies the driver handle in `handle` into a value of type `To`, which does not own it.
///
/// # Safety
/// The only field of each type is the same kind of driver handle, or a number that holds one.
unsafe fn borrow_handle<From, To>(handle: &From) -> ManuallyDrop<To> {
    const { assert!(size_of::<From>() == size_of::<usize>() && size_of::<To>() == size_of::<usize>()) };
    // SAFETY: a struct as large as its only field is laid out as that field.
    unsafe { mem::transmute_copy(handle) }
}

/// Moves the driver handle in `owner` into a value of type `To`, which then owns it.
///
/// # Safety
/// As for [`borrow_handle`].
unsafe fn transfer_handle<From, To>(owner: From) -> To {
    // SAFETY: the caller vouches for the types, and the old owner is forgotten.
    ManuallyDrop::into_inner(unsafe { borrow_handle(&ManuallyDrop::new(owner)) })
}

/// Lets `?` convert cust's errors in a function that returns cugl's.
impl From<cust::error::CudaError> for Error {
    fn from(error: cust::error::CudaError) -> Self {
        crate::cuda::failure("a call through cust", error as u32)
    }
}

/// Lets the backend's stream be used wherever cust takes one of its own, as in `launch!`.
impl Deref for Stream {
    type Target = cust::stream::Stream;

    fn deref(&self) -> &Self::Target {
        const { assert!(size_of::<Self::Target>() == size_of::<usize>()) };
        // SAFETY: cust's type is `struct Stream { inner: CUstream }`, and a reference to it cannot destroy the stream.
        unsafe { &*std::ptr::from_ref(self.foreign_handle()).cast() }
    }
}

/// Methods for the [`cust`] crate, with the `cust` feature. They order the backend's stream with cust's streams and
/// events, and need no `unsafe`.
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

    /// Records an event that completes when all the work queued on this stream so far has run.
    ///
    /// # Errors
    /// [`Error::NotRecordable`] while a [`Recording`](crate::Recording) is being made.
    pub fn record_event(&self) -> Result<Event> {
        self.check_unrecorded("record an event")?;
        let event = self.new_event()?;
        self.record(&event)?;
        // SAFETY: cust's type is `struct Event(CUevent)`, and cugl's event is one such handle too.
        Ok(unsafe { transfer_handle(event) })
    }

    /// Makes this stream's later work wait for `event`, without blocking the thread. The event may belong to any CUDA
    /// context.
    ///
    /// # Errors
    /// [`Error::Capturing`] if the event was recorded during another stream's capture.
    pub fn wait_for_event(&self, event: &Event) -> Result<()> {
        // SAFETY: cust's type is `struct Event(CUevent)`, and the event is live while it is borrowed.
        unsafe { self.wait_for_raw_event(*borrow_handle::<_, *mut std::ffi::c_void>(event)) }
    }

    /// Makes this stream's later work wait for the work queued on `other` so far, without blocking the thread. `other`
    /// may belong to any CUDA context.
    ///
    /// # Errors
    /// [`Error::Capturing`] if `other` is being captured and this stream is not.
    pub fn wait_for_stream(&self, other: &cust::stream::Stream) -> Result<()> {
        // SAFETY: the stream is live while it is borrowed.
        unsafe { self.wait_for_raw_stream(other.as_inner().cast()) }
    }
}

impl Cuda {
    /// Compiles PTX for this backend's device, and returns it as a cust module. Unlike cust's own loader, this reports
    /// why the driver rejected the PTX.
    ///
    /// # Errors
    /// - [`Error::InvalidPtx`] if the PTX does not compile. The error holds the compiler's log.
    /// - [`Error::PtxTooNew`] if the PTX needs a newer driver.
    pub fn load_ptx(&self, ptx: &str) -> Result<Module> {
        let module = self.stream().load_ptx(ptx)?;
        // SAFETY: cust's type is `struct Module { inner: CUmodule }`, and cugl's module is one such handle too.
        Ok(unsafe { transfer_handle(module) })
    }
}

impl<L: Batch<Cuda>> Mapped<L, Cuda> {
    /// Unmaps the resources, and returns a cust event that completes when the work queued during the mapping has run.
    ///
    /// # Errors
    /// As for [`unmap`](Self::unmap).
    pub fn unmap_with_event(mut self) -> Result<Event> {
        self.unmap_once()?;
        self.stream().record_event()
    }
}

/// Methods for the [`cust`] crate, with the `cust` feature. Launch cust's kernels on the view's
/// [`stream`](Self::stream).
impl<T: Pod + DeviceCopy, A: Access> View<'_, T, A, Cuda> {
    /// The device pointer to pass to a kernel that reads the view. It is valid only until the unmap.
    ///
    /// # Errors
    /// [`Error::Access`] if the view's map flags forbid reading.
    pub fn as_ptr(&self) -> Result<DevicePointer<T>>
    where
        A: Readable,
    {
        Ok(DevicePointer::from_raw(self.read_only()?.address()))
    }

    /// The device pointer to pass to a kernel that writes the view. It is valid only until the unmap.
    ///
    /// # Errors
    /// [`Error::Access`] if the view's map flags forbid writing.
    pub fn as_mut_ptr(&mut self) -> Result<DevicePointer<T>>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        Ok(DevicePointer::from_raw(self.address()))
    }

    /// Copies a cust buffer into this view, and blocks until the copy has finished.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the lengths differ.
    /// - [`Error::Access`] if the view's map flags forbid writing.
    pub fn copy_from_device(&mut self, source: &DeviceBuffer<T>) -> Result<()>
    where
        A: Writable,
    {
        // SAFETY: the buffer stays borrowed until the copy has finished.
        let source =
            unsafe { View::from_raw_parts(self.stream(), source.as_device_ptr().as_raw(), source.len(), ReadOnly) }?;
        source.raw.wait_for_copy(self.copy_from(&source))
    }

    /// Copies this view into a cust buffer, and blocks until the copy has finished.
    ///
    /// # Errors
    /// - [`Error::SizeMismatch`] if the lengths differ.
    /// - [`Error::Access`] if the view's map flags forbid reading.
    pub fn copy_to_device(&self, target: &mut DeviceBuffer<T>) -> Result<()>
    where
        A: Readable,
    {
        check_len(self.raw.source, self.len(), target.len())?;
        // SAFETY: the buffer stays borrowed exclusively until the copy has finished.
        let target =
            unsafe { View::from_raw_parts(self.stream(), target.as_device_ptr().as_raw(), target.len(), WriteDiscard) };
        self.raw.wait_for_copy(target?.copy_from(self))
    }
}
