//! The methods that only views on the [`Cuda`] backend have: the streams, addresses and objects for other CUDA code.

use std::fmt;

use bytemuck::Pod;

use crate::backend::Cuda;
use crate::bounds::bytes_of;
use crate::cuda::Stream;
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::types::access::{Access, Readable, Writable};
use crate::types::sampling::Sampling;
use crate::view::{Dirty, ImageView, RawView, Source, View};

/// The source of a view whose memory cugl does not own.
struct ForeignMemory;

impl fmt::Display for ForeignMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the device memory")
    }
}

impl Source for ForeignMemory {
    fn handle(&self, _: usize) -> Option<u64> {
        None
    }
}

impl<'m, T: Pod, A: Access> View<'m, T, A, Cuda> {
    /// Creates a view of device memory that cugl does not own, such as a tensor or a pitched allocation. cugl's copies
    /// and kernels on the view are queued on `stream`.
    ///
    /// # Errors
    /// [`Error::InvalidLayout`] if `address` is not aligned for `T`, or if the range overflows.
    ///
    /// # Safety
    /// `address` must point to `len` `T`s that the stream's device can access. Until the work queued through the view
    /// has run, the memory must stay allocated and nothing else may write it. Unless `access` is read-only, nothing
    /// else may read it either.
    pub unsafe fn from_raw_parts(stream: &'m Stream, address: u64, len: usize, access: A) -> Result<Self> {
        let bytes = bytes_of::<T>(len)?;
        if address.checked_add(bytes as u64).is_none() {
            return Err(Error::overflow(format_args!("{bytes} bytes at {address:#x}")));
        }
        // SAFETY: the caller guarantees that the memory is valid and not otherwise in use, and the queue is a stream.
        let raw = unsafe { RawView::new(Queue::Cuda(stream), &ForeignMemory, access) };
        View::<u8, A, Cuda>::at(raw, address, bytes).reinterpret()
    }

    /// Returns the stream on which to launch work that uses this view.
    pub fn stream(&self) -> &'m Stream {
        self.raw.stream()
    }

    /// Returns the device address of the first element.
    ///
    /// Use it only for this view's elements. The buffer may have another address at the next map.
    pub fn address(&self) -> u64 {
        self.note_written(Dirty::Possibly);
        if let Queue::Cuda(stream) = self.raw.queue {
            stream.note_foreign_use();
        }
        self.address
    }
}

impl<'m, A> RawView<'m, A, Cuda> {
    /// Returns the stream and makes its context current, since another backend may have changed that after the map.
    fn stream(&self) -> &'m Stream {
        let stream = self.queue.stream().expect("a `Cuda` has no other kind of queue");
        if let Err(error) = stream.bind() {
            error.log("making the CUDA context current");
        }
        stream
    }
}

/// Surface and texture objects, for kernels that other code launches.
///
/// An object is valid for work that is queued while the image is mapped. cugl destroys it once that work has run.
///
/// | View | Kernel functions |
/// |---|---|
/// | a 2D image, or one face of a cube map | `surf2Dwrite`, `tex2D` |
/// | a 2D array, all layers | `surf2DLayeredwrite`, `tex2DLayered` |
/// | a 3D texture, all slices | `surf3Dwrite`, `tex3D` |
impl<'m, A: Access> ImageView<'m, A, Cuda> {
    /// Returns the stream on which to launch work that uses this view.
    pub fn stream(&self) -> &'m Stream {
        self.raw.stream()
    }

    /// Returns a `cudaSurfaceObject_t` for this level. Its x coordinate counts bytes.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the view is empty, is a whole cube map, or is one layer of an array or 3D texture.
    pub fn surface(&mut self) -> Result<u64>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let (object, _) = self.surface_or_texture(Some(self.stream()), None)?;
        self.note_written(Dirty::Possibly);
        self.stream().note_foreign_use();
        Ok(object)
    }

    /// Returns a `cudaTextureObject_t` for this level. As in GLSL, normalised formats read as floats and sRGB is
    /// decoded.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] in the same cases as [`surface`](Self::surface), or if CUDA cannot sample this image
    /// as `sampling` asks.
    pub fn texture(&self, sampling: Sampling) -> Result<u64>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        self.stream().note_foreign_use();
        let (object, _) = self.surface_or_texture(Some(self.stream()), Some(sampling))?;
        Ok(object)
    }
}
