//! The sanitizer's state and rules: which accesses race, and which values are unwritten.
//!
//! It knows nothing of how a kernel runs. `instrument` adds statements to the kernel that call it, and `run::watch`
//! carries those out and words the reports.

mod clock;
mod history;
mod order;
mod shadow;
mod taint;

pub(crate) use history::{Cause, Instruction, Refusal, ThreadAccess};
pub(crate) use order::{Order, Stamp};
pub(crate) use shadow::Shadow;
pub(crate) use taint::{BitwiseOp, Pattern, Taint, TaintOrigin, TaintSource, Taints};

/// The size of the pages for which shadow memory is allocated.
const PAGE_BYTES: usize = 1024;
