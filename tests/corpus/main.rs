//! Checks the CPU backend's execution of PTX against results recorded on a GPU, and against plain Rust.
//!
//! Kernels that fault or deadlock are tested here, and only on the CPU. Only the tests that need images or GL buffers
//! create an OpenGL context.
//!
//! Three tests check a GPU against the recorded answers: `images::gpu`, `instructions::gpu` and `kernels::soak_gpu`. If
//! `CUGL_ANSWERS` names a folder, they write new answers there instead.

#![allow(clippy::undocumented_unsafe_blocks)]

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod answers;
mod builds;
mod faults;
mod forms;
mod guards;
mod images;
mod instructions;
mod kernels;
mod large;
mod own_kernels;
mod pointers;
mod programs;
mod rare;
mod sanitizer;
mod sanitizer_ptx;
mod snippet;
mod warps;

use support::{contexts, raw_gl, rig};

const HEADER: &str = ".version 8.1\n.target sm_90\n.address_size 64\n";
