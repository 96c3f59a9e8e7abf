//! The [`Backend`] trait: the methods that make resources and arrays, map them and wait for work.

use std::fmt;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use glium::buffer::{Buffer, BufferMode};
use glium::index::{Index, PrimitiveType};
use glium::{IndexBuffer, Vertex, VertexBuffer};

use crate::backend::{Auto, Cpu, Cuda, HasState};
use crate::error::{Error, Result};
use crate::resource::array::ArrayOwner;
use crate::resource::{Batch, DeviceArray, Mapped, ResourceInfo, Shareable, Shared, Texture, allocate_buffer};
use crate::transport::Preserve;
use crate::types::format::Format;
use crate::types::object::Kind;

/// Borrows resources from one OpenGL context: [`Cuda`] for the GPU, [`Cpu`](crate::Cpu) for any machine,
/// [`Auto`](crate::Auto) for either.
///
/// A backend is a cheap handle that stays on its context's thread. Its clones are the same backend, and its resources
/// keep it alive, so things may be dropped in any order. Its `Display` text suits a title bar.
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
pub trait Backend: HasState + Clone + fmt::Debug + fmt::Display + 'static {
    /// Takes a GL object, contents and all, and registers it once for any number of maps.
    ///
    /// An error drops the object; [`try_share`](Self::try_share) hands it back.
    fn share<G: Shareable>(&self, object: G) -> Result<Shared<G, Self>> {
        self.try_share(object).map_err(|(error, _)| error)
    }

    /// [`share`](Self::share), with the object returned beside an error.
    fn try_share<G: Shareable>(&self, object: G) -> Result<Shared<G, Self>, (Error, G)> {
        Shared::new(self.state(), object, G::PRESERVE)
    }

    /// A buffer of `len` zeroes. glium limits a buffer to less than 2 GiB.
    fn buffer_zeroed<T: Pod>(&self, len: usize) -> Result<Shared<Buffer<[T]>, Self>> {
        Shared::new(self.state(), allocate_buffer(self.state().gl()?, len, BufferMode::Default)?, Preserve::Nothing)
            .map_err(|(error, _)| error)
    }

    /// A buffer that holds a copy of `values`.
    fn buffer_from_slice<T: Pod>(&self, values: &[T]) -> Result<Shared<Buffer<[T]>, Self>> {
        let buffer = self.buffer_zeroed(values.len())?;
        if !values.is_empty() {
            buffer.gl().write(values);
        }
        Ok(buffer)
    }

    /// A vertex buffer of `len` zeroed vertices. Like any large buffer that the backend makes, it starts in CUDA's storage.
    fn vertex_buffer<V: Pod + Vertex>(&self, len: usize) -> Result<Shared<VertexBuffer<V>, Self>> {
        let buffer = allocate_buffer::<V>(self.state().gl()?, len, BufferMode::Default)?;
        Shared::new(self.state(), buffer.into(), Preserve::Nothing).map_err(|(error, _)| error)
    }

    /// An index buffer of `len` zeroes.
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
        buffer.resize_discard(len).map(|()| buffer)
    }

    /// A zeroed glium texture or renderbuffer of type `G`, with one mip level.
    ///
    /// `G` must suit the format, as in glium: `UnsignedTexture2d` for `R32Ui`, `SrgbTexture2d` for `Srgb8Alpha8`.
    fn texture<G: Texture>(&self, format: Format, size: G::Size) -> Result<Shared<G, Self>> {
        self.texture_with_levels(format, size, 1)
    }

    /// [`texture`](Self::texture) with up to `levels` mip levels; `u32::MAX` asks for a full chain.
    fn texture_with_levels<G: Texture>(&self, format: Format, size: G::Size, levels: u32) -> Result<Shared<G, Self>> {
        Shared::new_image(self.state(), format, size, levels)
    }

    /// `len` zeroes in the backend's own memory, which OpenGL cannot draw and which needs no hand-over.
    fn array<T: Pod>(&self, len: usize) -> Result<DeviceArray<T, Self>> {
        DeviceArray::new(ArrayOwner::Backend(self.state().clone()), len)
    }

    /// Maps a [`Batch`] of resources in one hand-over. After an error all of them are unmapped and usable.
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
    fn map<L: Batch<Self>>(&self, batch: L) -> Result<Mapped<L, Self>> {
        Mapped::new(self.state(), batch)
    }

    /// The `Cuda` that this is, if its work runs on a GPU. It is the same backend, with the same stream and resources.
    fn cuda(&self) -> Option<&Cuda> {
        None
    }

    /// Blocks until the work queued on this backend's views has run, and reports a kernel's fault or a list's overflow.
    fn synchronize(&self) -> Result<()> {
        let (state, queue) = (self.state(), self.state().queue());
        state.take_deferred().and(state.retired.release_all(queue)).and_then(|()| queue.take_report())
    }

    /// Runs `work`, waits for what it queued on this backend's views, and gives the time that took.
    ///
    /// On a GPU it is the GPU's time from the end of earlier work to the end of this, to about a microsecond. That
    /// includes any time in which the GPU waited for `work` to queue more. On the CPU it is the time of the call.
    ///
    /// ```
    /// # use cugl::Backend;
    /// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
    /// let mut numbers = device.array::<f32>(1 << 20)?;
    /// println!("{:?}", device.time(|| cugl::double_exponent(numbers.view()))?);
    /// # Ok::<(), cugl::Error>(())
    /// ```
    fn time<E: From<Error>>(&self, work: impl FnOnce() -> Result<(), E>) -> Result<Duration, E> {
        let start = Instant::now();
        match self.cuda() {
            Some(cuda) => cuda.stream().time(work),
            None => {
                self.state().queue().check_uncaptured("time work")?;
                work().map(|()| start.elapsed())
            }
        }
    }

    /// The live resources and arrays, oldest first. The [`algorithms`](crate::algorithms)' memory is an array labelled `scratch`.
    fn resources(&self) -> Vec<ResourceInfo> {
        self.state().resources()
    }

    /// The sum of the live resources' sizes.
    fn total_bytes(&self) -> usize {
        self.resources().iter().map(|info| info.bytes).sum()
    }

    /// The resource with this GL name. The kind is needed because a buffer and a texture may have the same name.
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
