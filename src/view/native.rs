//! [`native`], which turns views on any backend into views on the CPU or on CUDA.

use super::{BackendProof, Views};
use crate::backend::{Cpu, Cuda};
use crate::error::Result;
use crate::queue::Queue;

/// Views whose backend is known, as [`native`] returns them.
#[derive(Debug)]
pub enum Natives<V: Views> {
    /// The views are in host memory, and can be used as Rust slices.
    Cpu(V::On<Cpu>),
    /// The views are in device memory, and have addresses and streams for other CUDA code.
    Cuda(V::On<Cuda>),
}

/// Finds out which backend a group of views is on, and returns them with that backend's type.
///
/// Use it to run Rust code on the CPU and a CUDA library on the GPU. A launch through [`kernels!`](crate::kernels!)
/// works on either backend without it.
///
/// ```
/// use cugl::{Backend, Natives, ReadOnly, View, WriteDiscard};
///
/// fn squares<B: Backend>(from: View<f32, ReadOnly, B>, to: View<f32, WriteDiscard, B>) -> cugl::Result<()> {
///     match cugl::native((from, to))? {
///         Natives::Cpu((from, mut to)) => {
///             let from = from.as_slice()?;
///             to.fill_with(|index| from[index] * from[index])
///         }
///         Natives::Cuda((from, to)) => todo!("call a CUDA library on {from:?} and {to:?}"),
///     }
/// }
/// ```
///
/// # Errors
/// [`DifferentBackends`](crate::Error::DifferentBackends) if the views belong to several backends, or
/// [`InvalidArgument`](crate::Error::InvalidArgument) if there are no views.
pub fn native<V: Views>(views: V) -> Result<Natives<V>> {
    // SAFETY: `queue` checks that all the views are on one queue, and each arm names the backend of that kind of queue.
    Ok(unsafe {
        match views.queue()? {
            Queue::Cpu(_) => Natives::Cpu(views.convert(&BackendProof::assumed())),
            Queue::Cuda(_) => Natives::Cuda(views.convert(&BackendProof::assumed())),
        }
    })
}
