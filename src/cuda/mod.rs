//! Wraps NVIDIA's driver API and NVRTC. Every call into either is made in this module.
//!
//! To *bind* a context is to make it current on the calling thread. A stream is *captured* when other code has put it
//! into CUDA's capture mode, and *recorded* when cugl is collecting its work for a [`Recording`](crate::Recording).

mod bounce;
mod copy;
mod device;
mod failures;
mod function;
mod graph;
mod graphics;
mod handles;
mod jit;
mod linear_textures;
mod memory;
mod module;
pub(crate) mod nvrtc;
mod objects;
mod ordering;
mod scratch;
mod stream;
mod sys;
mod variable_ordering;

pub(crate) use bounce::BounceBuffer;
pub(crate) use device::{ContextRestorer, PrimaryContext, check_driver_version, devices, driver_version};
pub(crate) use failures::KernelSource;
pub(crate) use function::{CudaFunction, Guards};
pub(crate) use graph::{Replay, is_recording};
pub(crate) use graphics::{MIN_MOVED_BYTES, Registration, move_to_cuda_storage, try_sharing};
pub(crate) use handles::Event;
pub(crate) use jit::with_fallback;
pub(crate) use memory::{DeviceStore, page_locked};
pub(crate) use module::CudaModule;
pub(crate) use ordering::beside_captures;
pub use stream::Stream;
pub(crate) use sys::Handle;
#[cfg(feature = "cust")]
pub(crate) use sys::failure;
#[cfg(test)]
pub(crate) use sys::faults;
