//! Your own kernels: what [`kernels!`](crate::kernels!) makes, what its structs hold, and how it samples an image.
//!
//! ```no_run
//! use cugl::kernel::{Filter, Sampling};
//! use cugl::{ImageView, ReadOnly, WriteDiscard};
//!
//! cugl::kernels! {
//!     struct Kernels {
//!         fn enlarge(from: &Texture<[f32; 4]>, to: &mut Surface<[u8; 4]>);
//!     }
//! }
//!
//! fn enlarge(kernels: &Kernels, from: ImageView<ReadOnly>, mut to: ImageView<WriteDiscard>) -> cugl::Result<()> {
//!     let from = from.sampled(Sampling::new().filter(Filter::Linear));
//!     // SAFETY: the kernel stays within the surface.
//!     unsafe { kernels.enlarge(to.size(), &from, &mut to) }
//! }
//! ```

#[allow(missing_docs)]
mod argument;
pub(crate) mod built_in;
mod check;
mod cpp;
#[allow(missing_docs)]
mod declaration;
mod described;
#[allow(missing_docs)]
mod fields;
#[allow(missing_docs)]
mod given;
mod include;
mod launcher;
mod layouts;
mod lists;
pub(crate) mod live;
#[allow(missing_docs)]
mod loaded;
mod macros;
mod members;
mod recorded;
pub(crate) mod recording;
pub(crate) mod size;
mod sources;
mod textures;
mod undescribed;

pub use given::{OnlyRead, Sampled};
pub use live::CompileOptions;
pub use loaded::KernelSet;
pub use members::{Bool, Pointer, Unaligned};
pub(crate) use size::Launch;

pub use crate::types::sampling::{Addressing, Filter, Sampling};

/// What `kernels!` expands to. It is no part of the API.
#[doc(hidden)]
pub mod expansion {
    pub use super::argument::Argument;
    pub use super::declaration::{Declaration, Form, Item, Parameter, VariableType};
    pub use super::fields::{Ask, Fields, Parts, WithFields, WithoutFields};
    pub use super::given::{Input, OptionalInput, OptionalOutput, Output, SurfaceInput, SurfaceOutput, TextureInput};
    pub use super::loaded::Loaded;
    pub use super::members::Bits;
    pub use cugl_ptx::description::number::Shape;
}
