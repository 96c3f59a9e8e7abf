//! The state of one launch, which all its workers share.

use std::cell::{RefCell, RefMut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use crossbeam_utils::CachePadded;

use super::memory::{LaunchMemory, WorkerMemory};
use super::program::{CompiledFunction, Program};
use super::watch::Watcher;
use crate::error::Error;
use crate::launch::{Launch, Region};

/// The stack that each thread has for recursion, beyond what one call of each function takes.
const SPARE_STACK_BYTES: usize = 32 << 10;
const MAX_STACK_BYTES: usize = 1 << 20;

/// One launch of a compiled kernel.
pub struct Job<'a> {
    /// The module's text, in which the sanitizer looks up the lines that it reports.
    pub(super) ptx: &'a str,
    pub(super) program: &'a Program,
    pub(super) launch: &'a Launch<'a>,
    pub(super) memory: LaunchMemory<'a>,
    /// The stack that each thread's calls may take.
    pub(super) stack_bytes: usize,
    /// The linear index of the first block that no worker has taken. Blocks start in increasing order, so that a block
    /// may wait for an earlier one. All workers write this, so it must not share a cache line with what they only read.
    pub(super) next_block: CachePadded<AtomicU64>,
    /// The first error of any worker.
    pub(super) error: OnceLock<Error>,
}

/// A launch as one worker sees it.
pub struct WorkerJob<'a> {
    pub job: &'a Job<'a>,
    pub memory: WorkerMemory<'a>,
    /// The sanitizer, if the launch is checked.
    pub watcher: Option<&'a RefCell<Watcher>>,
}

impl WorkerJob<'_> {
    #[inline]
    pub fn watcher(&self) -> Option<RefMut<'_, Watcher>> {
        self.watcher.map(RefCell::borrow_mut)
    }
}

impl<'a> Job<'a> {
    /// `variables` are the module's, in the order of their addresses.
    pub fn new(ptx: &'a str, program: &'a Program, launch: &'a Launch<'a>, variables: &'a [Region]) -> Self {
        let (kernel, callees) = program.tables.functions.split_first().expect("the kernel is the first function");
        let calls: usize = callees.iter().map(|callee| program.stack_cost(callee)).sum();
        let stack_bytes = if callees.is_empty() { 0 } else { (calls + SPARE_STACK_BYTES).min(MAX_STACK_BYTES) };
        let dynamic_align = if launch.shared_bytes == 0 { 1 } else { program.dynamic_align };
        let shared_bytes = program.shared_bytes.next_multiple_of(dynamic_align) + launch.shared_bytes as usize;
        let memory = LaunchMemory::new(launch, program, variables, shared_bytes, kernel.layout.bytes + stack_bytes);
        Self { ptx, program, launch, memory, stack_bytes, next_block: Default::default(), error: OnceLock::new() }
    }

    /// The number of threads in a block.
    pub(super) fn threads(&self) -> usize {
        self.launch.block.iter().product::<u32>() as usize
    }

    /// The number of blocks in the grid.
    pub(super) fn blocks(&self) -> u64 {
        self.launch.grid.iter().map(|&side| u64::from(side)).product()
    }

    /// The `threadIdx` of the thread with this linear index.
    pub(super) fn thread_index(&self, thread: usize) -> [u32; 3] {
        coordinates(thread as u64, self.launch.block)
    }

    /// The `blockIdx` of the block with this linear index.
    pub(super) fn block_index(&self, block: u64) -> [u32; 3] {
        coordinates(block, self.launch.grid)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.error.get().is_some()
    }
}

fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [width, height, _] = size.map(u64::from);
    [index % width, index / width % height, index / width / height].map(|at| at as u32)
}

impl Program {
    /// The bytes of a thread's stack that a call of `function` takes. Saved registers count, as they do on a GPU.
    pub(super) fn stack_cost(&self, function: &CompiledFunction) -> usize {
        let variables = function.layout.bytes + function.layout.align;
        variables + function.spills.slot_bytes / self.gang.lanes + 8 * function.spills.scalars
    }
}
