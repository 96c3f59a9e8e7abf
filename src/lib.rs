#![doc = include_str!(concat!(env!("OUT_DIR"), "/README.md"))]
#![cfg_attr(docsrs, feature(doc_cfg))]
// Public traits are sealed by crate-private supertraits, whose methods other crates cannot call.
#![allow(private_bounds)]
#![warn(missing_docs, missing_debug_implementations)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("cugl needs a 64-bit target, as CUDA does");

// The unit tests include helper files from tests/, which refer to this crate as `cugl`.
#[cfg(test)]
extern crate self as cugl;

// The modules are listed in layers, from the bottom up, with a blank line between layers. A module imports only from
// those before it, which tests/layers.rs checks.

mod types;

mod error;

mod bounds;

mod copy;
pub mod host;

mod gl;
mod steps;

mod cpu;
mod cuda;

mod queue;
mod transport;

pub mod backend;
pub mod view;

pub mod resource;

mod backend_trait;

pub mod kernel;
pub mod pool;
pub mod profile;
pub mod ring;

mod double;
mod fill;
pub mod show;

pub mod algorithms;

pub mod interop;

mod report;
#[cfg(feature = "viewer")]
pub mod viewer;

#[cfg(all(test, feature = "headless"))]
mod failures;

/// The manual. This module exists only in the documentation, so programs cannot import it.
#[cfg(doc)]
#[cfg_attr(docsrs, doc(auto_cfg = false))]
pub mod manual {
    include!(concat!(env!("OUT_DIR"), "/manual.rs"));
}

// The root exports the names that the guide uses. Every other public name is in one of the modules.
pub use backend::auto::Auto;
pub use backend::cpu::Cpu;
pub use backend::cuda::{Cuda, CudaBuilder};
pub use backend_trait::Backend;
#[cfg(feature = "cudarc")]
pub use cudarc;
#[cfg(feature = "cust")]
pub use cust;
pub use double::double_exponent;
pub use error::{Error, OtherAccess, Result};
#[cfg(feature = "headless")]
pub use gl::Headless;
pub use gl::{RawContext, prefer_nvidia_gpu};
pub use host::block::HostBlock;
#[cfg(feature = "dlpack")]
pub use interop::dlpack::Tensor;
pub use interop::raw::{RawBuffer, RawImage};
pub use interop::twin::Twin;
pub use kernel::root::{Launch, Live, Recording};
pub use pool::{arrays::Pool, layout::ArrayId};
pub use profile::Profiler;
pub use report::Report;
pub use resource::{array::DeviceArray, image::DeviceImage, mapping::Mapped, shared::Shared};
pub use ring::consumer::Ring;
pub use show::layout::{ArrayLayout, Plane};
pub use show::{style::Style, video::YCbCr};
pub use types::access::{MapFlags, ReadOnly, ReadWrite, WriteDiscard};
pub use types::format::Format;
pub use types::region::Region;
pub use types::transport::{Reason, Transport};
pub use view::native::{Natives, native};
pub use view::{buffer::View, image::ImageView, list::List, transfer::Transfer};
#[cfg(feature = "viewer")]
pub use viewer::handle::Viewer;
pub use {bytemuck, glium, half};
