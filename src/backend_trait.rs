//! The [`Backend`] trait, whose methods create resources and arrays, map them and wait for work.

use std::fmt;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use glium::buffer::{Buffer, BufferMode};
use glium::index::{Index, PrimitiveType};
use glium::{IndexBuffer, Vertex, VertexBuffer};

use crate::backend::{Auto, Cpu, Cuda, HasState};
use crate::error::{Error, Result};
use crate::queue::Queue;
use crate::resource::{
    Batch, DeviceArray, DeviceImage, Mapped, Owner, ResourceInfo, Shareable, Shared, Texture, allocate_buffer,
};
use crate::transport::Preserve;
use crate::types::format::Format;
use crate::types::object::Kind;

/// Shares the buffers and textures of an OpenGL context with kernels, and runs those kernels. [`Cuda`] runs them on an
/// NVIDIA GPU, [`Cpu`] runs them on any machine, and [`Auto`] chooses between the two at run time.
///
/// A backend is a cheap handle that stays on its context's thread. Its clones are the same backend, and its resources
/// keep it alive, so they may all be dropped in any order. Its `Display` text is short enough for a title bar.
///
/// ```
/// use cugl::{Backend, ReadWrite, double_exponent};
///
/// fn doubled(device: &impl Backend, numbers: &[f32]) -> cugl::Result<Vec<f32>> {
///     let mut buffer = device.buffer_from_slice(numbers)?;
///     let mut mapped = buffer.map(ReadWrite)?;
///     double_exponent(mapped.view())?;
///     mapped.view().to_vec()
/// }
///
/// assert_eq!(doubled(&cugl::Cpu::new(&cugl::Headless::new()?)?, &[1.0, 2.5])?, [2.0, 5.0]);
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// # Common errors
///
/// Besides the errors that it lists, a method that shares, creates or maps a GL object can fail with:
///
/// | Error | When |
/// |---|---|
/// | [`Error::NeedsGl`] | The backend was made by `without_gl`. |
/// | [`Error::WrongContext`] | The backend's [`RawContext`](crate::RawContext) is not current. |
/// | [`Error::OutOfMemory`] | OpenGL, the GPU or the host has too little memory. |
/// | [`Error::KernelFault`] | An earlier kernel faulted on the GPU. |
/// | [`Error::Driver`], [`Error::Gl`] | Another call into CUDA or OpenGL failed. |
///
/// If dropping a [`Mapped`] guard fails and its writes are lost, the backend's next share, map, resize or
/// [`synchronize`](Self::synchronize) returns that error. Call [`Mapped::unmap`] to receive it at once.
pub trait Backend: HasState + Clone + fmt::Debug + fmt::Display + 'static {
    /// Takes ownership of a GL object and registers it, once, for any number of maps. The object keeps its contents.
    ///
    /// An error drops the object. Use [`try_share`](Self::try_share) to get it back instead.
    ///
    /// # Errors
    /// - [`Error::UnsupportedFormat`] or [`Error::NeedsTwin`] if an image must be wrapped in a [`Twin`](crate::Twin).
    /// - [`Error::UnsupportedImage`] if an image cannot be shared at all.
    /// - [`Error::ForeignObject`] if a glium object belongs to another context.
    /// - [`Error::ZeroName`], [`Error::NoSuchObject`] or [`Error::NoStorage`] if a raw name is not that of an object
    ///   with storage.
    /// - [`Error::AlreadyShared`] if this backend already shares the object.
    /// - [`Error::MappedByGl`] if a buffer is persistent, or OpenGL has it mapped.
    /// - [`Error::TooLarge`] if the object is 4 GiB or more, or a mip level that must be copied is 2 GiB or more.
    /// - The [common errors](Backend#common-errors).
    fn share<G: Shareable>(&self, object: G) -> Result<Shared<G, Self>> {
        self.try_share(object).map_err(|(error, _)| error)
    }

    /// Like [`share`](Self::share), but returns the object along with an error.
    ///
    /// # Errors
    /// As for [`share`](Self::share).
    fn try_share<G: Shareable>(&self, object: G) -> Result<Shared<G, Self>, (Error, G)> {
        Shared::new(self.state(), object, G::PRESERVE)
    }

    /// Creates and shares a buffer of `len` zeroes.
    ///
    /// # Errors
    /// - [`Error::TooLarge`] if the size is 2 GiB or more, which is glium's limit.
    /// - [`Error::InvalidLayout`] if the size in bytes overflows.
    /// - [`Error::NeedsGlium`] if the backend was made from a [`RawContext`](crate::RawContext).
    /// - The [common errors](Backend#common-errors).
    fn buffer_zeroed<T: Pod>(&self, len: usize) -> Result<Shared<Buffer<[T]>, Self>> {
        let buffer = allocate_buffer(self.state().gl()?, len, BufferMode::Default)?;
        Shared::new(self.state(), buffer, Preserve::Nothing).map_err(|(error, _)| error)
    }

    /// Creates and shares a buffer that holds a copy of `values`.
    ///
    /// # Errors
    /// As for [`buffer_zeroed`](Self::buffer_zeroed).
    fn buffer_from_slice<T: Pod>(&self, values: &[T]) -> Result<Shared<Buffer<[T]>, Self>> {
        let buffer = self.buffer_zeroed(values.len())?;
        if !values.is_empty() {
            buffer.gl().write(values);
        }
        Ok(buffer)
    }

    /// Creates and shares a vertex buffer of `len` zeroed vertices. Like any large buffer that the backend creates, it
    /// starts in [memory that CUDA allocates](crate::CudaBuilder::storage_threshold).
    ///
    /// # Errors
    /// As for [`buffer_zeroed`](Self::buffer_zeroed).
    fn vertex_buffer<V: Pod + Vertex>(&self, len: usize) -> Result<Shared<VertexBuffer<V>, Self>> {
        let buffer = allocate_buffer::<V>(self.state().gl()?, len, BufferMode::Default)?;
        Shared::new(self.state(), buffer.into(), Preserve::Nothing).map_err(|(error, _)| error)
    }

    /// Creates and shares an index buffer of `len` zeroes.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the context does not support the primitive or the index type, and the errors of
    /// [`buffer_zeroed`](Self::buffer_zeroed).
    fn index_buffer<I: Pod + Index>(
        &self,
        primitive: PrimitiveType,
        len: usize,
    ) -> Result<Shared<IndexBuffer<I>, Self>> {
        let empty = IndexBuffer::empty(self.state().gl()?.glium()?, primitive, 0).map_err(|error| {
            Error::invalid(
                format!("no index buffer of {primitive:?} can be made ({error})"),
                "choose another primitive",
            )
        })?;
        let mut buffer = self.share(empty)?;
        buffer.resize_discard(len)?;
        Ok(buffer)
    }

    /// Creates and shares a zeroed glium texture or renderbuffer of type `G`, with one mip level.
    ///
    /// `G` must suit the format, as in glium: `UnsignedTexture2d` for `R32Ui`, `SrgbTexture2d` for `Srgb8Alpha8`.
    ///
    /// # Errors
    /// - [`Error::TypeMismatch`] if `G` cannot have this format.
    /// - [`Error::TooLarge`] if a side is over OpenGL's limit, or the size is over a limit of [`share`](Self::share).
    /// - [`Error::NeedsGlium`] if the backend was made from a [`RawContext`](crate::RawContext).
    /// - The [common errors](Backend#common-errors).
    fn texture<G: Texture>(&self, format: Format, size: G::Size) -> Result<Shared<G, Self>> {
        self.texture_with_levels(format, size, 1)
    }

    /// Like [`texture`](Self::texture), with up to `levels` mip levels. Pass `u32::MAX` for a full mip chain.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `levels` is 0, and the errors of [`texture`](Self::texture).
    fn texture_with_levels<G: Texture>(&self, format: Format, size: G::Size, levels: u32) -> Result<Shared<G, Self>> {
        Shared::new_image(self.state(), format, size, levels)
    }

    /// Creates an array of `len` zeroes in the backend's own memory. It is not a GL object, so it needs no mapping and
    /// OpenGL cannot draw it.
    ///
    /// Unless `len` is 0, this waits for the backend's queued work.
    ///
    /// # Errors
    /// - [`Error::OutOfMemory`] if the allocation fails.
    /// - [`Error::InvalidLayout`] if the size in bytes overflows.
    /// - [`Error::NotRecordable`] inside a [`Recording`](crate::Recording).
    /// - [`Error::KernelFault`] if an earlier kernel faulted on the GPU.
    fn array<T: Pod>(&self, len: usize) -> Result<DeviceArray<T, Self>> {
        DeviceArray::new(Owner::Backend(self.state().clone()), len)
    }

    /// Creates an [array](Self::array) that holds a copy of `values`.
    ///
    /// # Errors
    /// As for [`array`](Self::array).
    fn array_from_slice<T: Pod>(&self, values: &[T]) -> Result<DeviceArray<T, Self>> {
        DeviceArray::from_slice(Owner::Backend(self.state().clone()), values)
    }

    /// Creates a zeroed image in the backend's own memory, with one mip level. It is not a GL object, so it needs no
    /// mapping and OpenGL cannot draw it. Unless it is empty, this waits for the backend's queued work.
    ///
    /// | `kind` | `size` | Largest width and height | Largest third number |
    /// |---|---|---|---|
    /// | [`Kind::Texture2d`] | `[width, height, 1]` | 65,536, or 16,384 with mip levels | |
    /// | [`Kind::Texture2dArray`] | `[width, height, layers]` | 16,384 | 2,048 |
    /// | [`Kind::Texture3d`] | `[width, height, depth]` | 4,096 | 4,096 |
    /// | [`Kind::Cubemap`] | `[edge, edge, 6]` | 16,384 | |
    ///
    /// # Errors
    /// - [`Error::InvalidArgument`] if the kind and the size are not as in the table.
    /// - [`Error::TooLarge`] if a side is over its limit, or the image is 4 GiB or more.
    /// - The errors of [`array`](Self::array).
    fn image(&self, kind: Kind, format: Format, size: [u32; 3]) -> Result<DeviceImage<Self>> {
        self.image_with_levels(kind, format, size, 1)
    }

    /// Like [`image`](Self::image), with up to `levels` mip levels. Pass `u32::MAX` for a full mip chain. Each level
    /// holds only what you write to it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if `levels` is 0, and the errors of [`image`](Self::image).
    fn image_with_levels(&self, kind: Kind, format: Format, size: [u32; 3], levels: u32) -> Result<DeviceImage<Self>> {
        DeviceImage::new(Owner::Backend(self.state().clone()), kind, format, size, levels)
    }

    /// Maps a [`Batch`] of resources together. A map-unmap cycle has a fixed cost, so this is faster than mapping them
    /// one by one.
    ///
    /// ```
    /// # use cugl::{Backend, ReadOnly, WriteDiscard};
    /// # let device = cugl::Cpu::new(&cugl::Headless::new()?)?;
    /// let mut from = device.buffer_from_slice(&[1u32, 2, 3])?;
    /// let mut to = device.buffer_zeroed::<u32>(3)?;
    ///
    /// let mut mapped = device.map((from.with(ReadOnly), to.with(WriteDiscard)))?;
    /// let (source, mut target) = mapped.view();
    /// target.copy_from(&source)?;
    /// mapped.unmap()?;
    /// # Ok::<(), cugl::Error>(())
    /// ```
    ///
    /// # Errors
    /// After an error, none of the resources is mapped and all remain usable.
    ///
    /// - [`Error::DifferentBackends`] if a resource belongs to another backend.
    /// - [`Error::Unregistered`], [`Error::StorageChanged`] or [`Error::NoSuchObject`] if a raw name was unregistered,
    ///   or its owner has resized or deleted the object.
    /// - [`Error::UnsupportedImage`] if a read-only [`Twin`](crate::Twin) is mapped for writing.
    /// - [`Error::Capturing`] during a stream capture, and [`Error::NotRecordable`] inside a
    ///   [`Recording`](crate::Recording).
    /// - A [deferred error](Error#deferred-errors) from earlier work, such as [`Error::Overflow`].
    /// - The [common errors](Backend#common-errors).
    fn map<L: Batch<Self>>(&self, batch: L) -> Result<Mapped<L, Self>> {
        Mapped::new(self.state(), batch)
    }

    /// Returns this backend as a [`Cuda`], if its work runs on a GPU. That has the same stream and the same resources.
    fn cuda(&self) -> Option<&Cuda> {
        None
    }

    /// Blocks until all the work that is queued on this backend has run.
    ///
    /// # Errors
    /// - [`Error::KernelFault`] if a kernel faulted on the GPU.
    /// - A [deferred error](Error#deferred-errors) from that work, such as [`Error::Overflow`].
    /// - The error of a [`Mapped`] guard that failed to unmap when it was dropped.
    /// - [`Error::Capturing`] during a stream capture, and [`Error::NotRecordable`] inside a
    ///   [`Recording`](crate::Recording).
    fn synchronize(&self) -> Result<()> {
        let state = self.state();
        let queue = state.queue();
        // The wait happens even if there is an earlier error to return.
        let earlier = state.take_unmap_error();
        let finished = state.deferred_frees.release_all(queue);
        earlier?;
        finished?;
        queue.take_deferred_error()
    }

    /// Calls `work`, waits for what it queued on this backend, and returns the time that took.
    ///
    /// On a GPU the time is measured with events, from the end of earlier work to the end of this work, to about a
    /// microsecond. It includes any time in which the GPU was idle while `work` queued more. On the CPU it is the
    /// duration of the call.
    ///
    /// ```
    /// # use cugl::Backend;
    /// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
    /// let mut numbers = device.array::<f32>(1 << 20)?;
    /// println!("{:?}", device.time(|| cugl::double_exponent(numbers.view()))?);
    /// # Ok::<(), cugl::Error>(())
    /// ```
    ///
    /// # Errors
    /// - The error that `work` returns.
    /// - [`Error::KernelFault`] if a kernel faulted on the GPU.
    /// - [`Error::Capturing`] during a stream capture, and [`Error::NotRecordable`] inside a
    ///   [`Recording`](crate::Recording).
    fn time<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        let start = Instant::now();
        match self.state().queue() {
            Queue::Cuda(stream) => stream.time(work),
            Queue::Cpu(queue) => {
                queue.check_unrecorded("time work")?;
                work()?;
                Ok(start.elapsed())
            }
        }
    }

    /// Lists the live resources, arrays and images, oldest first. The scratch memory of the
    /// [`algorithms`](crate::algorithms) appears as an array labelled `scratch`.
    fn resources(&self) -> Vec<ResourceInfo> {
        self.state().resources()
    }

    /// The total size in bytes of everything that [`resources`](Self::resources) lists.
    fn total_bytes(&self) -> usize {
        self.resources().iter().map(|info| info.bytes).sum()
    }

    /// Finds the resource that has this GL name. The kind is needed because a buffer and a texture may have the same
    /// name.
    fn find(&self, kind: Kind, name: u32) -> Option<ResourceInfo> {
        self.state().find((kind, name)).map(|resource| resource.info())
    }
}

impl Backend for Cpu {}

impl Backend for Cuda {
    fn cuda(&self) -> Option<&Cuda> {
        Some(self)
    }
}

impl Backend for Auto {
    fn cuda(&self) -> Option<&Cuda> {
        self.as_cuda()
    }
}
