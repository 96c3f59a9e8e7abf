//! Types for your own kernels: the members of their structs, texture sampling, and options for run-time compilation.
//!
//! Start with [`kernels!`](crate::kernels!), which declares kernels and describes how to launch them.
//!
//! ```no_run
//! use cugl::kernel::{Filter, Sampling};
//! use cugl::{ImageView, ReadOnly, WriteDiscard};
//!
//! cugl::kernels! {
//!     struct Kernels {
//!         safe fn enlarge(from: &Texture<[f32; 4]>, to: &mut Surface<[u8; 4]>);
//!     }
//! }
//!
//! fn enlarge(kernels: &Kernels, from: ImageView<ReadOnly>, mut to: ImageView<WriteDiscard>) -> cugl::Result<()> {
//!     let from = from.sampled(Sampling::new().filter(Filter::Linear));
//!     kernels.enlarge(to.size(), &from, &mut to)
//! }
//! ```

// One module for each job. Each imports only from those that are listed before it.
mod declare;

mod check;

mod launch;

mod record;
mod reload;

pub use declare::{Bool, Pointer, Unaligned};
pub use launch::argument_traits::{OnlyRead, Sampled};
pub(crate) use launch::built_in;
pub(crate) use launch::config::Launch;
pub use launch::lent::{Lender, Lent};
pub use launch::loaded::KernelSet;
pub use reload::CompileOptions;

/// The types whose only public path is at the crate's root.
pub(crate) mod root {
    pub use super::launch::config::Launch;
    pub use super::record::Recording;
    pub use super::reload::Live;
}

pub use crate::types::launch::Attributes;
pub use crate::types::sampling::{Addressing, Filter, Sampling};

/// The items that the expansions of `kernels!` and `fields!` name. They are not part of the API.
#[doc(hidden)]
pub mod expansion {
    pub use super::declare::{
        Bits, Declaration, Fields, Form, Item, Parameter, Parts, TypeProbe, VariableType, WithFields, WithoutFields,
    };
    pub use super::launch::argument::Argument;
    pub use super::launch::argument_traits::{
        Input, OptionalInput, OptionalOutput, Output, SurfaceInput, SurfaceOutput, TextureInput,
    };
    pub use super::launch::loaded::{Loaded, LoadedKernels};
    pub use cugl_ptx::description::number::Shape;
}
