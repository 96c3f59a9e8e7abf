//! Runs a compiled kernel: its blocks on a pool of host threads, and within each block, its strands in turn.
//!
//! - A *worker* is a host thread that runs blocks, one at a time.
//! - A *strand* is the set of lanes of one gang that are at the same point in the code and have the same scalars. A
//!   gang starts as one strand, and splits if its lanes pause at different places.
//! - A strand that pauses saves its registers in a *call frame* and returns to the scheduler. So it needs no host stack
//!   of its own, and the scheduler can see a deadlock.
//!
//! In this module, "block" means a block of threads, and "thread" a CUDA thread.

mod area;
mod atomic;
mod barrier;
mod block;
mod check;
mod collectives;
mod context;
mod effects;
mod frames;
mod grid;
mod host;
mod image;
mod job;
mod lockstep;
mod mbarrier;
mod memory;
mod printf;
mod program;
mod runtime_call;
mod strand;
mod texture;
mod watch;

pub(crate) use check::AccessGroup;
pub(crate) use collectives::Shuffle;
pub(crate) use context::{AccessCache, CodeContext, LaneWords, MAX_COPY_BYTES, Operand, SCRATCH_BYTES, SurfaceCache};
pub(crate) use effects::effect_closure;
pub(crate) use job::Job;
pub(crate) use program::{
    CompiledFunction, EntryPoint, Program, RuntimeCall, RuntimeTask, SectionCode, SpillLayout, Tables,
};
pub(crate) use runtime_call::runtime_call;
pub(crate) use strand::{MAX_THREADS, Strand};
pub(crate) use texture::{FILTER_BITS, SamplerCode, SamplerKind, TextureCache, TextureLevel, TextureSite};
pub(crate) use watch::WatchTask;
