//! Tests the example `splats` on the CPU.

mod files;
mod pictures;
mod plain;
#[allow(dead_code, reason = "the example's `main` is not called")]
#[path = "../main.rs"]
mod splats;
