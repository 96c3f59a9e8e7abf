//! Compiles PTX kernels to machine code with Cranelift, and runs them on the CPU with every access checked.
//!
//! A [`Module`] holds PTX and its variables. A [`Kernel`] is compiled at its first [`Launch`], which lists the memory
//! and the images that it may access.
//!
//! This crate is a part of cugl, and its interface changes with any release. Depend on `cugl` instead.
//!
//! # The pipeline
//!
//! The machine code runs a *gang* at a time: 4, 8 or 16 consecutive threads of a warp, one in each *lane* of the CPU's
//! vector registers. A kernel goes through these modules:
//!
//! 1. `decode` resolves the PTX's names and turns its instructions into the `ir`, which is plain data.
//!    [`Kernel::ir_text`] prints it.
//! 2. `analysis` orders the basic blocks, finds where lanes can diverge and reconverge, and finds which values are
//!    uniform or affine across a gang, and so need only a scalar.
//! 3. `emit` writes Cranelift's IR for one gang, and `compile` turns that into machine code. Rare instructions become
//!    *runtime calls* into Rust, and a texture lookup calls a *sampler* that is compiled for the texture's format.
//!    `math` defines the result of every computation.
//! 4. `run` distributes the grid's blocks over rayon's threads. Within a block, a gang runs until it exits or *pauses*
//!    at a barrier, a warp collective, a call or a possible spin loop. A scheduler then decides which gang runs next.
//!
//! For a *checked* launch, `instrument` first adds statements to the IR through which the `sanitizer` finds data races
//! and uses of unwritten memory.

// Each group of modules imports only from the groups above it, and no imports form a circle.
mod address;
mod error;
mod gang;
mod ir;
mod launch;

mod math;

mod analysis;
mod sanitizer;
mod variables;

mod decode;
mod instrument;
mod run;

mod emit;

mod compile;

mod kernel;

pub use address::image_handle;
pub use error::{Error, Fault, Location, Result};
pub use kernel::{Kernel, KernelInfo, Module};
pub use launch::{
    Addressing, Argument, Arrays, ChannelType, Image, ImageKind, Launch, Region, Sampling, TexelFormat, WithHelpers,
};
