//! From views on any backend to views on a known one.

use super::{IsOn, Views};
use crate::backend::{Cpu, Cuda};
use crate::error::Result;
use crate::queue::Queue;

/// Views with their backend known, from [`native`].
#[derive(Debug)]
pub enum Natives<V: Views> {
    /// They are in host memory, and give slices.
    Cpu(V::On<Cpu>),
    /// They are in device memory.
    Cuda(V::On<Cuda>),
}

/// Finds out, in one step, which backend a group of views is on. It fails unless they are all on the same one.
///
/// It is for Rust code on the CPU and libraries on the GPU. A launch through [`kernels!`](crate::kernels!) needs none.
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
pub fn native<V: Views>(views: V) -> Result<Natives<V>> {
    // SAFETY: all the views are on this queue, and each backend gets its own kind.
    Ok(unsafe {
        match views.queue()? {
            Queue::Cpu(_) => Natives::Cpu(views.convert(&IsOn::assumed())),
            Queue::Cuda(_) => Natives::Cuda(views.convert(&IsOn::assumed())),
        }
    })
}
