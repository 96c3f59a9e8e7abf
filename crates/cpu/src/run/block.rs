//! The worker, which runs blocks one after another on one host thread, and schedules the strands within each.

use std::cell::RefCell;

use bytemuck::Zeroable;

use super::barrier::Barriers;
use super::collectives;
use super::context::{AccessCache, CodeContext, SurfaceCache};
use super::frames::{AlignedChunk, CallFrames, grow};
use super::job::{Job, WorkerJob};
use super::lockstep::Lockstep;
use super::memory::WorkerMemory;
use super::program::SectionCode;
use super::strand::{MAX_THREADS, Strand, WarpMasks};
use super::texture::TextureCache;
use super::watch::Watcher;
use crate::address::FIRST_ADDRESS;
use crate::error::{Fault, Result, ThreadFault};
use crate::ir::{BarrierOp, BlockConstant, PauseReason};

/// After this many scheduling rounds in which threads may have spun, the worker yields its core, since they may be
/// waiting for a block on another host thread.
const SPINS_BEFORE_YIELD: u32 = 64;

/// A worker whose local memory has grown beyond this is not kept for the next launch.
const MAX_IDLE_BYTES: usize = 16 << 20;

/// Calls the machine code, and owns the memory that the code shares with the runtime.
struct CodeRunner {
    context: CodeContext,
    caches: Vec<AccessCache>,
    surfaces: Vec<SurfaceCache>,
    textures: Vec<TextureCache>,
    /// The first `paused_count` are the strands that have paused since the last scheduling round. No two strands have a
    /// lane in common, so there are never more of them than threads.
    paused_strands: [Strand; MAX_THREADS],
    paused_count: usize,
}

impl CodeRunner {
    /// Runs strands that are all in one function, and adds those that pause to `paused_strands`.
    #[inline]
    fn run(&mut self, worker_job: &WorkerJob, function: usize, strands: &[Strand]) -> Result<(), ThreadFault> {
        let tables = &worker_job.job.program.tables;
        let sections = &tables.functions[function].sections;
        if let [whole] = sections[..] {
            return self.run_section(worker_job, whole, strands);
        }
        // Only one strand at a time can pass between sections, since the context has one `next_point`.
        for &(mut strand) in strands {
            loop {
                self.run_section(worker_job, sections[tables.points[strand.point as usize].section], &[strand])?;
                strand.point = std::mem::take(&mut self.context.next_point);
                if strand.point == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn run_section(
        &mut self,
        worker_job: &WorkerJob,
        section: SectionCode,
        strands: &[Strand],
    ) -> Result<(), ThreadFault> {
        let context = &mut self.context;
        let paused_strands = self.paused_strands.as_mut_ptr();
        let strands = strands.as_ptr_range();
        context.worker = std::ptr::from_ref(worker_job).cast();
        context.caches = self.caches.as_mut_ptr();
        context.surfaces = self.surfaces.as_mut_ptr();
        context.textures = self.textures.as_mut_ptr();
        // SAFETY: `Worker::begin` prepared the context, the caches and the frames for this program. There is at least
        // one strand, and each is at an entry point of this section. `paused_strands` has capacity for every thread.
        // The code checks every address that the kernel computes.
        unsafe {
            context.paused_strands = paused_strands.add(self.paused_count);
            section(context, strands.start, strands.end);
            self.paused_count = context.paused_strands.offset_from_unsigned(paused_strands);
        }
        if context.has_failed == 0 { Ok(()) } else { context.failure.take().map_or(Ok(()), Err) }
    }
}

/// The memory and the scheduler with which one host thread runs blocks. It is kept between launches, so that they
/// allocate little.
pub struct Worker {
    runner: CodeRunner,
    shared: Vec<AlignedChunk>,
    local: Vec<AlignedChunk>,
    frames: CallFrames,
    /// The strands that each block starts with.
    initial: Vec<Strand>,
    /// The strands that run in the next round.
    ready: Vec<Strand>,
    /// The strands that wait for the rest of their warp at a collective.
    at_collective: Vec<Strand>,
    lockstep: Lockstep,
    barriers: Barriers,
}

impl Worker {
    pub fn new() -> Box<Self> {
        let runner = CodeRunner {
            context: CodeContext::new(),
            caches: Vec::new(),
            surfaces: Vec::new(),
            textures: Vec::new(),
            paused_strands: Zeroable::zeroed(),
            paused_count: 0,
        };
        Box::new(Self {
            runner,
            shared: Vec::new(),
            local: Vec::new(),
            frames: CallFrames::default(),
            initial: Vec::new(),
            ready: Vec::new(),
            at_collective: Vec::new(),
            lockstep: Lockstep::default(),
            barriers: Barriers::default(),
        })
    }

    /// Whether the worker is small enough to keep for the next launch.
    pub fn is_worth_keeping(&self) -> bool {
        size_of_val(&self.local[..]) <= MAX_IDLE_BYTES
    }

    /// Prepares the worker to run blocks of a launch.
    pub fn begin<'a>(&mut self, job: &'a Job<'a>, watcher: Option<&'a RefCell<Watcher>>) -> Result<WorkerJob<'a>> {
        let program = job.program;
        let context = &mut self.runner.context;
        // The table of thread indices is kept for as long as launches have the same block size.
        if context.block_constants[BlockConstant::BlockSize as usize..][..3] != job.launch.block {
            for thread in 0..job.threads().next_multiple_of(32) {
                let index = job.thread_index(thread);
                (0..3).for_each(|axis| context.threads[axis][thread] = index[axis]);
            }
        }
        let dynamic_bytes = job.launch.shared_bytes;
        let shared_bytes = job.memory.shared_bytes as u32;
        context.block_constants[BlockConstant::BlockSize as usize..][..3].copy_from_slice(&job.launch.block);
        context.block_constants[BlockConstant::GridSize as usize..][..3].copy_from_slice(&job.launch.grid);
        context.block_constants[BlockConstant::DynamicBytes as usize] = dynamic_bytes;
        context.block_constants[BlockConstant::DynamicStart as usize] =
            FIRST_ADDRESS as u32 + shared_bytes - dynamic_bytes;
        context.block_constants[BlockConstant::SharedBytes as usize] = shared_bytes;
        context.parameters = job.memory.parameters.start as usize;
        context.has_failed = 0;
        self.runner.paused_count = 0;
        self.runner.caches.clear();
        self.runner.caches.resize(program.tables.caches, AccessCache::EMPTY);
        self.runner.surfaces.clear();
        self.runner.surfaces.resize(program.tables.surface_caches, SurfaceCache::default());
        self.runner.textures.clear();
        self.runner.textures.resize(program.tables.texture_caches, TextureCache::default());
        self.initial.clear();
        self.ready.clear();
        self.at_collective.clear();
        self.lockstep.clear();
        self.barriers.clear();
        self.frames.truncate(0);
        for thread in (0..job.threads()).step_by(program.gang.lanes) {
            let mask = (1 << program.gang.lanes.min(job.threads() - thread)) - 1;
            let strand = Strand { mask, thread: thread as u32, local: FIRST_ADDRESS as u32, ..Strand::zeroed() };
            self.initial.push(self.frames.enter(program, &program.tables.functions[0], strand)?);
        }
        grow(&mut self.shared, job.memory.shared_bytes)?;
        // If the last gang is not full, its unused lanes may load too, so they need local memory.
        grow(&mut self.local, job.threads().next_multiple_of(32) * job.memory.local_stride())?;
        let shared = self.shared.as_mut_ptr().expose_provenance();
        let local = self.local.as_mut_ptr().expose_provenance();
        Ok(WorkerJob { job, memory: WorkerMemory { common: &job.memory, shared, local }, watcher })
    }

    /// Zeroes the registers that the next block starts with. A register that a thread never writes then has no taint.
    pub fn clear_registers(&mut self) {
        self.initial.iter().for_each(|strand| self.frames.clear_registers(strand));
    }

    /// Runs the block with this `blockIdx` to its end.
    #[inline]
    pub fn run(&mut self, worker_job: &WorkerJob, block: [u32; 3]) -> Result<(), ThreadFault> {
        self.runner.context.block_constants[BlockConstant::BlockIndex as usize..][..3].copy_from_slice(&block);
        self.runner.run(worker_job, 0, &self.initial)?;
        if self.runner.paused_count == 0 { Ok(()) } else { self.schedule(worker_job) }
    }

    /// Runs scheduling rounds, each of which gives every ready strand a turn, until no strand is ready.
    fn schedule(&mut self, worker_job: &WorkerJob) -> Result<(), ThreadFault> {
        let program = worker_job.job.program;
        let mut spins = 0;
        let function = |strand: &Strand| program.tables.points[strand.point as usize].function;
        while !worker_job.job.has_failed() {
            let together = self.release_together(worker_job);
            let may_spin = match together {
                Some(may_spin) => may_spin,
                None => self.route_paused_strands(worker_job)?,
            };
            spins += u32::from(may_spin);
            if spins == SPINS_BEFORE_YIELD {
                spins = 0;
                std::thread::yield_now();
            }
            if together.is_some() {
                self.runner.run(worker_job, function(&self.ready[0]), &self.ready)?;
            } else if self.release_waiting_strands(worker_job)? {
                for strands in self.ready.chunk_by(|a, b| function(a) == function(b)) {
                    self.runner.run(worker_job, function(&strands[0]), strands)?;
                }
            } else {
                break;
            }
            self.ready.clear();
        }
        self.lockstep.clear();
        self.barriers.clear();
        self.frames.truncate(self.initial.len());
        Ok(())
    }

    /// A shortcut for the usual round, in which one strand of each gang has paused, all at the same instruction. If
    /// that alone shows that they can continue, this moves them to `ready`, and returns whether they may be spinning.
    #[inline]
    fn release_together(&mut self, worker_job: &WorkerJob) -> Option<bool> {
        let program = worker_job.job.program;
        let strands = &self.runner.paused_strands[..self.runner.paused_count];
        let first = strands.first()?;
        let is_together = strands.is_sorted_by(|a, b| a.thread < b.thread && a.point == b.point);
        let warps_wait = !self.at_collective.is_empty() || !self.lockstep.waiting.is_empty();
        if !is_together || warps_wait || worker_job.watcher.is_some() {
            return None;
        }
        let pause = program.pause(first);
        let is_in_kernel = program.tables.points[first.point as usize].function == 0;
        let may_spin = match (&pause.reason, pause.operands) {
            (&PauseReason::Collective(collective), [Some(u32::MAX), ..]) if !self.barriers.holds_any_of(strands) => {
                collectives::perform_in_whole_warps(program, &mut self.frames, collective, strands);
                false
            }
            _ if self.barriers.is_in_use() => return None,
            (PauseReason::Barrier { op: BarrierOp::Wait, .. }, [Some(..16), Some(0), ..]) => false,
            (PauseReason::Yield, _) => true,
            (PauseReason::Converge, _) if is_in_kernel => {
                self.lockstep.reconverge();
                true
            }
            _ => return None,
        };
        self.ready.extend_from_slice(strands);
        self.runner.paused_count = 0;
        Some(may_spin)
    }

    /// Moves each waiting strand that can continue to `ready`. Returns whether any strand is ready.
    fn release_waiting_strands(&mut self, worker_job: &WorkerJob) -> Result<bool, ThreadFault> {
        let program = worker_job.job.program;
        let mut alive = WarpMasks::default();
        let waiting = self.at_collective.iter().chain(&self.lockstep.waiting).chain(self.barriers.waiting());
        self.ready.iter().chain(waiting).for_each(|strand| alive.add(strand));
        if !self.at_collective.is_empty() {
            collectives::release(worker_job, &mut self.frames, &mut self.at_collective, &alive, &mut self.ready)?;
        }
        self.barriers.release(worker_job, &mut self.frames, &alive, &mut self.ready)?;
        if !self.lockstep.waiting.is_empty() {
            self.lockstep.release(program, &mut self.frames, &mut self.ready);
        }
        if self.ready.is_empty() {
            self.check_for_deadlock(worker_job, &alive)?;
            return Ok(false);
        }
        if self.ready.iter().any(|strand| strand.mask != program.gang.all_lanes()) {
            self.frames.merge(program, &mut self.ready);
        }
        Ok(true)
    }

    /// Moves each strand that has paused to the list for its kind of pause. Returns whether any of them may be
    /// spinning.
    fn route_paused_strands(&mut self, worker_job: &WorkerJob) -> Result<bool, ThreadFault> {
        let program = worker_job.job.program;
        let mut may_spin = false;
        for &(mut strand) in &self.runner.paused_strands[..std::mem::take(&mut self.runner.paused_count)] {
            match program.pause(&strand).reason {
                PauseReason::Yield => {
                    may_spin = true;
                    self.ready.push(strand);
                }
                PauseReason::Barrier { op, .. } => {
                    self.barriers.arrive(worker_job, &mut self.frames, strand, op, &mut self.ready)?
                }
                PauseReason::Collective(_) => self.at_collective.push(strand),
                PauseReason::Converge => {
                    may_spin = true;
                    self.lockstep.waiting.push(strand);
                }
                PauseReason::ActiveMask => self.lockstep.waiting.push(strand),
                PauseReason::Reschedule => self.ready.push(strand),
                PauseReason::Call { .. } => {
                    while let Some((caller, [lower, upper])) = self.frames.split_by_operands(program, &mut strand) {
                        let address = u64::from(upper) << 32 | u64::from(lower);
                        self.ready.push(self.frames.call(worker_job, caller, address)?);
                    }
                }
                PauseReason::Return => self.ready.push(self.frames.return_to_caller(worker_job, strand)),
            }
        }
        Ok(may_spin)
    }

    /// Called when no strand is ready. Any strand that still waits is then in a deadlock.
    fn check_for_deadlock(&mut self, worker_job: &WorkerJob, alive: &WarpMasks) -> Result<(), ThreadFault> {
        let program = worker_job.job.program;
        if let Some(watcher) = worker_job.watcher() {
            for strand in &self.at_collective {
                strand.threads().try_for_each(|thread| watcher.check_masks(worker_job.job, thread))?;
            }
        }
        let in_warp = self.at_collective.first().map(|strand| {
            let mask = self.frames.operand(program, strand, 0, strand.mask.trailing_zeros() as usize);
            (*strand, format!("waits for lanes {mask:#010x} of its warp, of which some are waiting elsewhere"))
        });
        let Some((strand, problem)) = in_warp.or_else(|| self.barriers.describe_deadlock(alive)) else { return Ok(()) };
        Err(ThreadFault {
            fault: Fault::Deadlock(problem),
            thread: strand.leader(),
            ptx_offset: program.pause(&strand).ptx_offset,
        })
    }
}
