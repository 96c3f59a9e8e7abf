//! What a viewer can be given.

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
use crate::show::{ArrayLayout, SampleType, Showable, Steps, Typed};
use crate::types::access::{MapFlags, Readable};
use crate::types::format::ChannelType;
use crate::view::{ImageView, View};

pub(crate) enum Bytes<'a> {
    Host(&'a [u8]),
    /// It may be read.
    View(View<'a, u8, MapFlags, Auto>),
    /// Likewise, and it has one layer at most.
    Image(ImageView<'a, MapFlags, Auto>),
}

impl Bytes<'_> {
    /// The stream that they are on. Host memory has none.
    pub fn on_gpu(&self) -> Option<Queue<'_>> {
        match self {
            Self::Host(_) => None,
            Self::View(View { raw, .. }) | Self::Image(ImageView { raw, .. }) => raw.queue.stream().map(Queue::Cuda),
        }
    }

    /// Copies the first `len`, which for an image are all or none.
    ///
    /// # Safety
    /// There are that many. `queue` is theirs or, if they are in host memory, any of the CPU's. The memory at `to` has
    /// room for them until the copy has run.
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
        // SAFETY: the caller vouches for both ends.
        from.map_or(Ok(()), |from| unsafe { queue.copy(CopyEnd::packed(Space::Linear, to, extent), from, extent) })
    }

    /// A generous guess at how long a GPU takes over a copy of `len` of them: a launch, and 100 GB/s.
    pub fn time_on_gpu(&self, len: usize) -> Duration {
        self.on_gpu().map_or(Duration::ZERO, |_| Duration::from_nanos(10_000 + len as u64 / 100))
    }
}

pub(crate) struct Lent<'a> {
    pub bytes: Bytes<'a>,
    pub sample: SampleType,
    shape: [usize; 3],
}

impl<'a> Lent<'a> {
    fn flat(bytes: Bytes<'a>, sample: SampleType) -> Self {
        let len = match &bytes {
            Bytes::Host(bytes) => bytes.len(),
            Bytes::View(view) => view.len(),
            Bytes::Image(image) => image.len() * image.format().texel_bytes(),
        };
        Self { bytes, sample, shape: [len / sample.bytes(), 1, 1] }
    }

    /// Checks that the samples contain the layout, and gives how many bytes that takes.
    pub fn check(&self, layout: &ArrayLayout) -> Result<usize> {
        match &self.bytes {
            Bytes::Host(_) => layout.check_in(self.sample, self.shape, &"the slice"),
            Bytes::View(view) => layout.check_in(self.sample, self.shape, view.raw.source),
            Bytes::Image(image) => {
                let [width, height, _] = image.size().map(|side| side as usize);
                let steps = layout.check_in(self.sample, self.shape, image.raw.source)?;
                same_extent(image.raw.source, [width, height, image.format().channels()], layout.extent)?;
                Ok(Steps { len: if steps.len > 0 { self.shape[0] } else { 0 }, ..steps })
            }
        }
        .map(|steps| steps.len * self.sample.bytes())
    }
}

pub(crate) trait Lend {
    fn lend(&self) -> Result<Lent<'_>>;
}

/// What a [`Viewer`](crate::Viewer) shows: a readable [`View`] or a [`DeviceArray`] of any backend, or a slice, array, `Vec` or
/// [`HostBlock`], of a [`Showable`] type. With the `dlpack` feature a `Tensor` is one too: `show(&tensor, tensor.layout())`.
///
/// So is a readable [`ImageView`] of one layer, whose layout is its `[width, height, channels]`.
pub trait ViewerInput: Lend {}

impl<S: Lend + ?Sized> ViewerInput for S {}

impl<T: Showable, A: Readable, B: Backend> Lend for View<'_, T, A, B> {
    fn lend(&self) -> Result<Lent<'_>> {
        self.raw.check_read().map(|()| Lent { bytes: Bytes::View(self.erased()), sample: T::TYPE, shape: self.shape() })
    }
}

impl<A: Readable, B: Backend> Lend for ImageView<'_, A, B> {
    fn lend(&self) -> Result<Lent<'_>> {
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
        Ok(Lent::flat(Bytes::Image(self.erased()), sample))
    }
}

impl<T: Showable, B: Backend> Lend for DeviceArray<T, B> {
    fn lend(&self) -> Result<Lent<'_>> {
        Ok(Lent::flat(Bytes::View(self.erased()), T::TYPE))
    }
}

macro_rules! on_the_host {
    ($([$($generics:tt)*] $type:ty),+) => {$(
        impl<T: Pod + Typed, $($generics)*> Lend for $type {
            fn lend(&self) -> Result<Lent<'_>> {
                Ok(Lent::flat(Bytes::Host(bytemuck::cast_slice(&self[..])), T::TYPE))
            }
        }
    )+};
}

on_the_host!([] [T], [const N: usize] [T; N], [] Vec<T>, [] HostBlock<T>);

#[cfg(feature = "dlpack")]
impl<B: Backend> Lend for crate::interop::dlpack::Tensor<B> {
    fn lend(&self) -> Result<Lent<'_>> {
        let (view, sample) = self.samples();
        Ok(Lent::flat(Bytes::View(view.into_erased()), sample))
    }
}
