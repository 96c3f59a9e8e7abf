//! What a viewer can be given.

use bytemuck::Pod;

use super::mailbox::Bytes;
use crate::backend::Backend;
use crate::error::Result;
use crate::host::HostBlock;
use crate::resource::DeviceArray;
use crate::show::{SampleType, Showable, Typed};
use crate::types::access::Readable;
use crate::view::View;

pub(crate) trait Lend {
    /// The samples' bytes and type.
    fn lend(&self) -> Result<(Bytes<'_>, SampleType)>;
}

/// What a [`Viewer`](crate::Viewer) shows: a readable [`View`] or a [`DeviceArray`] of any backend, or a slice, array, `Vec` or
/// [`HostBlock`], of a [`Showable`] type. With the `dlpack` feature a `Tensor` is one too: `show(&tensor, tensor.layout())`.
pub trait ViewerInput: Lend {}

impl<S: Lend + ?Sized> ViewerInput for S {}

impl<T: Showable, A: Readable, B: Backend> Lend for View<'_, T, A, B> {
    fn lend(&self) -> Result<(Bytes<'_>, SampleType)> {
        self.raw.check_read().map(|()| (Bytes::View(self.erased()), T::TYPE))
    }
}

impl<T: Showable, B: Backend> Lend for DeviceArray<T, B> {
    fn lend(&self) -> Result<(Bytes<'_>, SampleType)> {
        Ok((Bytes::View(self.erased()), T::TYPE))
    }
}

macro_rules! on_the_host {
    ($([$($generics:tt)*] $type:ty),+) => {$(
        impl<T: Pod + Typed, $($generics)*> Lend for $type {
            fn lend(&self) -> Result<(Bytes<'_>, SampleType)> {
                Ok((Bytes::Host(bytemuck::cast_slice(&self[..])), T::TYPE))
            }
        }
    )+};
}

on_the_host!([] [T], [const N: usize] [T; N], [] Vec<T>, [] HostBlock<T>);

#[cfg(feature = "dlpack")]
impl<B: Backend> Lend for crate::interop::dlpack::Tensor<B> {
    fn lend(&self) -> Result<(Bytes<'_>, SampleType)> {
        let (view, sample) = self.samples();
        Ok((Bytes::View(view.into_erased()), sample))
    }
}
