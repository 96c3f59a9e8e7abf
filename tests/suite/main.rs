//! The conformance suite, which runs on every backend, transport and GL profile, and the tests of users' kernels.
//!
//! The scripts select tests by words in their names. `soak` marks slow tests, `foreign_gl` those that need CUDA with
//! OpenGL on Mesa, and `software_gl` those that must run only on Mesa. `isolated` tests start a process of their own.
//! `nvrtc_` and `ffmpeg_` tests need that tool, but no GPU.

#[macro_use]
#[path = "../support/mod.rs"]
mod support;

mod algorithms;
mod arrays;
mod auto;
mod batches;
mod buffers;
mod device_images;
#[cfg(not(windows))]
mod es;
mod fills;
mod formats;
mod gl_state;
mod host;
mod hosts;
mod images;
mod launch;
mod lifecycle;
mod mipmaps;
mod model;
#[cfg(not(windows))]
mod no_error;
mod odd_textures;
mod partial_writes;
mod pools;
mod profiles;
mod random_textures;
mod raw_names;
mod regions;
mod report;
mod ring;
#[cfg(not(windows))]
mod share_groups;
mod show;
mod streaming;
#[cfg(feature = "dlpack")]
mod tensors;
mod twins;
mod views;
#[cfg(not(windows))]
mod windows;
mod without_gl;
mod write_order;

use support::{contexts, isolated, raw_gl, rig};
