//! What views in device memory can do that others cannot.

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

/// Stands for memory that is no resource.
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
    /// A view of device memory from anywhere, such as a tensor or a pitched allocation, for use with cugl's copies and
    /// kernels on `stream`. Fails if `address` is not aligned for `T`.
    ///
    /// # Safety
    /// `address` is `len` `T`s that the stream's device can access. Until the work queued through the view has run, the
    /// memory stays allocated and nothing else writes it, or reads it unless `access` is read-only.
    pub unsafe fn from_raw_parts(stream: &'m Stream, address: u64, len: usize, access: A) -> Result<Self> {
        let bytes = bytes_of::<T>(len)?;
        address
            .checked_add(bytes as u64)
            .ok_or_else(|| Error::overflow(format_args!("{bytes} bytes at {address:#x}")))?;
        // SAFETY: the caller vouches for the memory.
        View::<u8, A, Cuda>::at(unsafe { RawView::new(Queue::Cuda(stream), &ForeignMemory, access) }, address, bytes)
            .reinterpret()
    }

    /// The stream to launch on.
    pub fn stream(&self) -> &'m Stream {
        self.raw.stream()
    }

    /// The device address of the first element. It may be another at the next map, and is for this view's elements alone.
    pub fn address(&self) -> u64 {
        self.note_written(Dirty::Possibly);
        self.raw.queue.stream().into_iter().for_each(Stream::note_foreign_use);
        self.address
    }
}

impl<'m, A> RawView<'m, A, Cuda> {
    /// Also makes the stream's context current, in case another backend's has been since the map.
    fn stream(&self) -> &'m Stream {
        let stream = self.queue.stream().expect("a `Cuda` has no other kind of queue");
        if let Err(error) = stream.bind() {
            error.log("making the CUDA context current");
        }
        stream
    }
}

/// The objects are valid for work queued while the image is mapped, and are destroyed once that work has run.
///
/// | View | Kernel functions |
/// |---|---|
/// | a 2D image, or one face of a cube map | `surf2Dwrite`, `tex2D` |
/// | a 2D array, all layers | `surf2DLayeredwrite`, `tex2DLayered` |
/// | a 3D texture, all slices | `surf3Dwrite`, `tex3D` |
impl<'m, A: Access> ImageView<'m, A, Cuda> {
    /// The stream to launch on.
    pub fn stream(&self) -> &'m Stream {
        self.raw.stream()
    }

    /// A `cudaSurfaceObject_t` for this level, whose x coordinate counts bytes.
    pub fn surface(&mut self) -> Result<u64>
    where
        A: Writable,
    {
        self.raw.check_write()?;
        let (object, _) = self.object_on(Some(self.stream()), None)?;
        self.note_written(Dirty::Possibly);
        self.stream().note_foreign_use();
        Ok(object)
    }

    /// A `cudaTextureObject_t` for this level. As in GLSL, normalised formats read as floats and sRGB is decoded.
    pub fn texture(&self, sampling: Sampling) -> Result<u64>
    where
        A: Readable,
    {
        self.raw.check_read()?;
        self.stream().note_foreign_use();
        Ok(self.object_on(Some(self.stream()), Some(sampling))?.0)
    }
}
