//! What a viewer can be given.

use std::time::Duration;

use bytemuck::Pod;

use crate::backend::{Auto, Backend};
use crate::error::Result;
use crate::host::HostBlock;
use crate::queue::Queue;
use crate::resource::DeviceArray;
use crate::show::{ArrayLayout, SampleType, Showable, Typed};
use crate::types::access::{MapFlags, Readable};
use crate::view::View;

pub(crate) enum Bytes<'a> {
    Host(&'a [u8]),
    /// It may be read.
    View(View<'a, u8, MapFlags, Auto>),
}

impl Bytes<'_> {
    /// The stream that they are on. Host memory has none.
    pub fn on_gpu(&self) -> Option<Queue<'_>> {
        if let Self::View(view) = self { view.raw.queue.stream().map(Queue::Cuda) } else { None }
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
        };
        Self { bytes, sample, shape: [len / sample.bytes(), 1, 1] }
    }

    /// Checks that the samples contain the layout, and gives how many bytes that takes.
    pub fn check(&self, layout: &ArrayLayout) -> Result<usize> {
        match &self.bytes {
            Bytes::Host(_) => layout.check_in(self.sample, self.shape, &"the slice"),
            Bytes::View(view) => layout.check_in(self.sample, self.shape, view.raw.source),
        }
        .map(|steps| steps.len * self.sample.bytes())
    }
}

pub(crate) trait Lend {
    fn lend(&self) -> Result<Lent<'_>>;
}

/// What a [`Viewer`](crate::Viewer) shows: a readable [`View`] or a [`DeviceArray`] of any backend, or a slice, array, `Vec` or
/// [`HostBlock`], of a [`Showable`] type. With the `dlpack` feature a `Tensor` is one too: `show(&tensor, tensor.layout())`.
pub trait ViewerInput: Lend {}

impl<S: Lend + ?Sized> ViewerInput for S {}

impl<T: Showable, A: Readable, B: Backend> Lend for View<'_, T, A, B> {
    fn lend(&self) -> Result<Lent<'_>> {
        self.raw.check_read().map(|()| Lent { bytes: Bytes::View(self.erased()), sample: T::TYPE, shape: self.shape() })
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
