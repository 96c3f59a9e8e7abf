//! The compiler's intermediate representation (IR): a function as basic blocks of a few kinds of statement, with every
//! name resolved.
//!
//! The IR is plain data, made of enums and numbers. It says what a kernel does, and knows nothing of how it is compiled
//! or run. An [`IrFunction`] prints in a PTX-like form through `Display`.
//!
//! - **Registers** are numbered within their function, and may be written more than once: the IR is not in SSA form. A
//!   *wide* register has 64 bits, and any other has 32. A true predicate is all ones.
//! - **There are no guard predicates.** A guarded PTX instruction becomes a branch around a basic block.
//! - **A pause** ends a basic block by returning the running threads to the scheduler. Barriers, warp collectives,
//!   calls and spin loops all pause.
//! - **Mailboxes** are the first [`MAILBOXES`] registers. They carry a pause's operands to the scheduler, and its
//!   results back.

mod function;
mod image;
mod memory;
mod opcode;
mod pause;
mod print;
mod statement;
mod types;
mod watch;

pub(crate) use function::{BasicBlock, FrameLayout, IrFunction, Terminator};
pub(crate) use image::{BoundaryMode, Geometry, ImageAccess, MipLevel, SurfaceAccess, TextureLookup};
pub(crate) use memory::{AtomicOp, MbarrierOp, MemoryAccess, MemoryOrder, Origin, Scope, SharedVariable};
pub(crate) use opcode::{Modifier, Op, Opcode, Operation};
pub(crate) use pause::{BarrierOp, Collective, MAILBOXES, Pause, PauseReason, Reduction};
pub(crate) use statement::{Action, BlockConstant, Clock, Effect, Source, Special, Statement, TrapReason};
pub(crate) use types::{F16, F32, F64, PREDICATE, S32, Type, TypeKind, Types, U32, U64};
pub(crate) use watch::{AccessKind, PATTERN_BITS, SITE_BITS, Site, Use, Watch, WatchedAccess};
