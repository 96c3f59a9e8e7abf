//! [`ViewerInput`], which gives a viewer uniform access to host slices, views, images and tensors.

use std::time::Duration;

use bytemuck::Pod;

use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::bounds::same_extent;
use crate::copy::{CopyEnd, Space};
use crate::error::{Error, Result};
use crate::host::HostBlock;
use crate::queue::Queue;
use crate::resource::DeviceArray;
use crate::show::{ArrayLayout, HasSampleType, SampleType, Showable};
use crate::types::access::{MapFlags, Readable};
use crate::types::format::ChannelType;
use crate::view::{ImageView, View};

/// The memory that holds an input's samples.
pub(crate) enum SampleMemory<'a> {
    Host(&'a [u8]),
    /// A view whose mapping allows reads.
    View(View<'a, u8, MapFlags, Auto>),
    /// An image of at most one layer, whose mapping allows reads.
    Image(ImageView<'a, MapFlags, Auto>),
}

impl SampleMemory<'_> {
    /// The memory's queue if it is on a GPU, or `None` if it is in host memory.
    pub fn gpu_queue(&self) -> Option<Queue<'_>> {
        match self {
            Self::Host(_) => None,
            Self::View(View { raw, .. }) | Self::Image(ImageView { raw, .. }) => match raw.queue {
                Queue::Cpu(_) => None,
                Queue::Cuda(_) => Some(raw.queue),
            },
        }
    }

    /// Queues a copy of the first `len` bytes to the address `to`.
    ///
    /// # Safety
    /// - The memory must have `len` bytes. For an image, `len` must be its whole size or zero.
    /// - `queue` must be the [`gpu_queue`](Self::gpu_queue), or any CPU queue if there is none.
    /// - `len` bytes at `to` must stay valid for writes on that queue until the copy has run.
    pub unsafe fn copy_to(&self, queue: Queue<'_>, to: u64, len: usize) -> Result<()> {
        let linear = |address| (Some(CopyEnd::packed(Space::Linear, address, [len, 1, 1])), [len, 1, 1]);
        let (from, extent) = match self {
            Self::Host(bytes) => linear(bytes.as_ptr().expose_provenance() as u64),
            Self::View(view) => linear(view.address),
            Self::Image(image) => {
                let [width, height, _] = image.size().map(|side| side as usize);
                (image.copy_end([0; 3]).filter(|_| len > 0), [width * image.format().texel_bytes(), height, 1])
            }
        };
        let Some(from) = from else { return Ok(()) };
        // SAFETY: both ends cover `len` bytes, which the caller guarantees are valid on `queue`.
        unsafe { queue.copy(CopyEnd::packed(Space::Linear, to, extent), from, extent) }
    }

    /// A generous estimate of the GPU time for copying `len` bytes: 10 µs for the launch, and then 100 GB/s. It is zero
    /// for host memory.
    pub fn time_on_gpu(&self, len: usize) -> Duration {
        match self.gpu_queue() {
            Some(_) => Duration::from_nanos(10_000 + len as u64 / 100),
            None => Duration::ZERO,
        }
    }
}

/// A borrowed input, with its type erased.
pub(crate) struct Samples<'a> {
    pub memory: SampleMemory<'a>,
    pub sample: SampleType,
    shape: [usize; 3],
}

impl<'a> Samples<'a> {
    /// Treats all of the memory as one row of samples.
    fn flat(memory: SampleMemory<'a>, sample: SampleType) -> Self {
        let len = match &memory {
            SampleMemory::Host(bytes) => bytes.len(),
            SampleMemory::View(view) => view.len(),
            SampleMemory::Image(image) => image.len() * image.format().texel_bytes(),
        };
        Self { memory, sample, shape: [len / sample.bytes(), 1, 1] }
    }

    /// Checks that the samples contain the layout, and returns the number of bytes to copy.
    pub fn check(&self, layout: &ArrayLayout) -> Result<usize> {
        let len = match &self.memory {
            SampleMemory::Host(_) => layout.check_in(self.sample, self.shape, &"the slice")?.len,
            SampleMemory::View(view) => layout.check_in(self.sample, self.shape, view.raw.source)?.len,
            SampleMemory::Image(image) => {
                let [width, height, _] = image.size().map(|side| side as usize);
                let addressing = layout.check_in(self.sample, self.shape, image.raw.source)?;
                same_extent(image.raw.source, [width, height, image.format().channels()], layout.extent)?;
                // An image is copied whole or not at all.
                if addressing.len > 0 { self.shape[0] } else { 0 }
            }
        };
        Ok(len * self.sample.bytes())
    }
}

/// The private half of [`ViewerInput`], which seals it.
pub(crate) trait AsSamples {
    fn as_samples(&self) -> Result<Samples<'_>>;
}

/// An array that a [`Viewer`](crate::Viewer) can show. These types implement it:
///
/// - A readable [`View`] or a [`DeviceArray`] of any backend, with [`Showable`] elements.
/// - A slice, array, `Vec` or [`HostBlock`] of such elements.
/// - A readable [`ImageView`] of one layer. Pass its `[width, height, channels]` as the layout.
/// - A `Tensor`, with the `dlpack` feature. Call `show(&tensor, tensor.layout())`.
pub trait ViewerInput: AsSamples {}

impl<S: AsSamples + ?Sized> ViewerInput for S {}

impl<T: Showable, A: Readable, B: Backend> AsSamples for View<'_, T, A, B> {
    fn as_samples(&self) -> Result<Samples<'_>> {
        self.raw.check_read()?;
        Ok(Samples { memory: SampleMemory::View(self.erased()), sample: T::TYPE, shape: self.shape() })
    }
}

impl<A: Readable, B: Backend> AsSamples for ImageView<'_, A, B> {
    fn as_samples(&self) -> Result<Samples<'_>> {
        self.raw.check_read()?;
        if self.size()[2] > 1 {
            let problem = format!("{} has {} layers, and a viewer shows one", self.raw.source, self.size()[2]);
            return Err(Error::invalid(problem, "choose it with `layer`"));
        }
        let sample = match self.format().channel_type() {
            ChannelType::U8 => SampleType::U8,
            ChannelType::U16 => SampleType::U16,
            ChannelType::U32 => SampleType::U32,
            ChannelType::I8 => SampleType::I8,
            ChannelType::I16 => SampleType::I16,
            ChannelType::I32 => SampleType::I32,
            ChannelType::F16 => SampleType::F16,
            ChannelType::F32 => SampleType::F32,
        };
        Ok(Samples::flat(SampleMemory::Image(self.erased()), sample))
    }
}

impl<T: Showable, B: Backend> AsSamples for DeviceArray<T, B> {
    fn as_samples(&self) -> Result<Samples<'_>> {
        Ok(Samples::flat(SampleMemory::View(self.erased()), T::TYPE))
    }
}

macro_rules! host_inputs {
    ($([$($generics:tt)*] $type:ty),+) => {$(
        impl<T: Pod + HasSampleType, $($generics)*> AsSamples for $type {
            fn as_samples(&self) -> Result<Samples<'_>> {
                Ok(Samples::flat(SampleMemory::Host(bytemuck::cast_slice(&self[..])), T::TYPE))
            }
        }
    )+};
}

host_inputs!([] [T], [const N: usize] [T; N], [] Vec<T>, [] HostBlock<T>);

#[cfg(feature = "dlpack")]
impl<B: Backend> AsSamples for crate::interop::dlpack::Tensor<B> {
    fn as_samples(&self) -> Result<Samples<'_>> {
        let (view, sample) = self.samples();
        Ok(Samples::flat(SampleMemory::View(view.into_erased()), sample))
    }
}
