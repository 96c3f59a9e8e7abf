//! NVIDIA's driver and NVRTC. Every call into either is made in this module.

mod bounce;
mod copy;
mod device;
mod function;
mod globals;
mod graph;
mod graphics;
mod handles;
mod jit;
mod memory;
mod module;
pub(crate) mod nvrtc;
mod objects;
mod ordering;
mod scratch;
mod stream;
mod sys;
mod tables;

pub(crate) use bounce::BounceBuffer;
pub(crate) use device::{ContextRestorer, PrimaryContext, check_driver_version, devices, driver_version};
pub(crate) use function::CudaFunction;
pub(crate) use graph::{Replay, is_recording};
pub(crate) use graphics::{Registration, SMALLEST_MOVED, move_to_cuda_storage, trial};
pub(crate) use handles::Event;
pub(crate) use memory::{DeviceStore, page_locked};
pub(crate) use module::CudaModule;
pub use stream::Stream;
pub(crate) use sys::Handle;
#[cfg(feature = "cust")]
pub(crate) use sys::failure;
#[cfg(test)]
pub(crate) use sys::faults;
