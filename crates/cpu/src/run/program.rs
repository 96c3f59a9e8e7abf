//! A compiled kernel as the runtime sees it: the addresses of its machine code, and the tables that the code refers to
//! by index.

use std::collections::HashMap;

use super::check::AccessGroup;
use super::collectives::Shuffle;
use super::context::CodeContext;
use super::effects::EffectClosure;
use super::strand::Strand;
use super::texture::{FindSampler, TextureSite};
use super::watch::WatchTask;
use crate::analysis::Uniformity;
use crate::error::Result;
use crate::gang::Gang;
use crate::ir::{FrameLayout, MemoryAccess, Pause, SharedVariable, Site, SurfaceAccess};
use crate::math::Evaluator;

pub struct Program {
    pub tables: Tables,
    pub gang: Gang,
    /// For each function's address, its index in the tables, or the reason why it cannot run.
    pub callees: HashMap<u64, Result<usize>>,
    /// The size of static shared memory.
    pub shared_bytes: usize,
    /// The alignment of dynamic shared memory.
    pub dynamic_align: usize,
    pub shared_variables: Vec<SharedVariable>,
    /// The accesses that the sanitizer watches, if the kernel has been instrumented.
    pub sites: Vec<Site>,
    pub find_sampler: FindSampler,
}

/// The tables that grow as each function is compiled.
#[derive(Default)]
pub struct Tables {
    /// The first function is the kernel.
    pub functions: Vec<CompiledFunction>,
    pub points: Vec<EntryPoint>,
    pub runtime_calls: Vec<RuntimeCall>,
    /// The number of [`AccessCache`](super::AccessCache)s that each worker needs.
    pub caches: usize,
    /// The number of [`SurfaceCache`](super::SurfaceCache)s that each worker needs.
    pub surface_caches: usize,
    /// The number of [`TextureCache`](super::TextureCache)s that each worker needs.
    pub texture_caches: usize,
}

pub struct CompiledFunction {
    pub sections: Vec<SectionCode>,
    /// The index of the entry point at the start of the function.
    pub point: usize,
    pub layout: FrameLayout,
    pub spills: SpillLayout,
}

/// The machine code of one section of a function. It takes the context, and the start and end of a list of strands, and
/// runs each strand until all its lanes have exited or paused.
pub type SectionCode = unsafe extern "C" fn(*mut CodeContext, *const Strand, *const Strand);

/// The layout of the memory in which a call frame saves its registers.
///
/// The spill slots come first, and all strands of the frame share them. A *scalar area* for each lane follows. A paused
/// strand saves its scalars in the area of its first lane, since strands of one gang may have different scalars.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpillLayout {
    /// The size of all the spill slots.
    pub slot_bytes: usize,
    /// The number of 8-byte scalars in each scalar area.
    pub scalars: usize,
}

/// A point at which a strand can enter the machine code.
pub struct EntryPoint {
    pub function: usize,
    /// The index of the section within the function.
    pub section: usize,
    /// The number of scalars that a strand has saved when it resumes here.
    pub scalars: usize,
    /// The pause that precedes this point. It is `None` at the start of a function, and where one section jumps to
    /// another.
    pub pause: Option<Pause>,
    /// The lanes' sources, if that pause is a `shfl` for which they are constant.
    pub shuffle: Option<Box<Shuffle>>,
}

/// A statement for which the machine code calls Rust.
pub struct RuntimeCall {
    pub task: RuntimeTask,
    /// Whether the task is done once for the whole strand, with its sources and results in lane 0.
    pub is_uniform: bool,
    /// For each source, whether it has 64 bits.
    pub wide_sources: Vec<bool>,
    /// For each result, whether it has 64 bits.
    pub wide_results: Vec<bool>,
    pub ptx_offset: usize,
}

impl RuntimeCall {
    /// A call whose task knows the form of its sources and results.
    pub fn with_own_operands(task: RuntimeTask, ptx_offset: usize) -> Self {
        Self { task, is_uniform: false, wide_sources: Vec::new(), wide_results: Vec::new(), ptx_offset }
    }
}

pub enum RuntimeTask {
    Compute(Evaluator),
    Effect(EffectClosure),
    Texture(TextureSite),
    /// If the access has machine code too, the second field is the index of the cache to refill.
    Surface(SurfaceAccess, Option<usize>),
    Watch(WatchTask),
    /// A load or a store that must be atomic on the host.
    Access(MemoryAccess),
    /// The check of accesses that have missed their cache, with the uniformity of their address.
    Check(AccessGroup, Uniformity),
}
