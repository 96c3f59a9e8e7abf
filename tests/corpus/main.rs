//! Holds the CPU to what a GPU answers, and to plain Rust where that can tell.
//!
//! The `gpu` tests check a GPU against the stored answers. With `CUGL_ANSWERS` set to a folder, they write new ones there.

#![allow(clippy::undocumented_unsafe_blocks)]

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod answers;
mod faults;
mod forms;
mod images;
mod instructions;
mod kernels;
mod large;
mod pointers;
mod programs;
mod rare;
mod snippet;
mod warps;

use support::{contexts, raw_gl, rig};

const HEADER: &str = ".version 8.1\n.target sm_90\n.address_size 64\n";
