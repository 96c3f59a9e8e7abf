//! Runs blocks, one after another, on one thread of the host.

use bytemuck::Zeroable;

use super::barrier::Barriers;
use super::converge::Lockstep;
use super::frames::{Aligned, Frames, grow};
use super::memory::Machine;
use super::{Context, FIRST_ADDRESS, Job, MAX_THREADS, Site, Strand, warp};
use crate::error::Result;
use crate::error::{Failure, Fault};
use crate::ir::{Given, Stop};
use crate::program::{Entry, Program};

/// After so many rounds in which threads spun, the block that they may be waiting for is offered the core.
const PATIENCE: u32 = 64;

/// A worker that needed more local memory than this does not keep it.
const MAX_IDLE_BYTES: usize = 16 << 20;

/// A mask of lanes for each warp of a block.
#[derive(Clone, Copy, Default)]
pub struct Warps(pub [u32; MAX_THREADS / 32]);

impl Warps {
    pub fn add(&mut self, strand: &Strand) {
        self.0[strand.thread as usize / 32] |= strand.mask << (strand.thread % 32);
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|mask| mask.count_ones()).sum()
    }
}

/// What the machine code is lent.
struct Processor {
    context: Context,
    sites: Vec<Site>,
    /// Strands have no lane in common, so there are no more than threads.
    parked: [Strand; MAX_THREADS],
    count: usize,
}

impl Processor {
    /// Runs strands that are at points of one function, and adds those that pause to `parked`.
    #[inline]
    fn run(&mut self, machine: &Machine, function: usize, strands: &[Strand]) -> Result<(), Failure> {
        let tables = &machine.job.program.tables;
        let sections = &tables.functions[function].sections;
        if let [whole] = sections[..] {
            return self.run_section(machine, whole, strands);
        }
        for &(mut strand) in strands {
            loop {
                self.run_section(machine, sections[tables.points[strand.point as usize].section], &[strand])?;
                strand.point = std::mem::take(&mut self.context.next_point);
                if strand.point == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn run_section(&mut self, machine: &Machine, section: Entry, strands: &[Strand]) -> Result<(), Failure> {
        let (context, parked, strands) = (&mut self.context, self.parked.as_mut_ptr(), strands.as_ptr_range());
        (context.machine, context.sites) = (std::ptr::from_ref(machine).cast(), self.sites.as_mut_ptr());
        // SAFETY: `Worker::begin` made the context, the sites and the frames for this program, and the strands, of which
        // there are some, are at points of this section. The code checks every address that the kernel gives it.
        unsafe {
            context.parked = parked.add(self.count);
            section(context, strands.start, strands.end);
            self.count = context.parked.offset_from_unsigned(parked);
        }
        if context.has_failed == 0 { Ok(()) } else { context.failure.take().map_or(Ok(()), Err) }
    }
}

/// It is kept between launches, so that they allocate little.
pub struct Worker {
    processor: Processor,
    shared: Vec<Aligned>,
    local: Vec<Aligned>,
    frames: Frames,
    /// The strands that each block starts with.
    first: Vec<Strand>,
    ready: Vec<Strand>,
    /// Those that wait for their warp at a shuffle, a vote or the like.
    meeting: Vec<Strand>,
    lockstep: Lockstep,
    barriers: Barriers,
}

impl Worker {
    pub fn new() -> Box<Self> {
        let processor = Processor { context: Context::new(), sites: Vec::new(), parked: Zeroable::zeroed(), count: 0 };
        let (shared, local, frames, first, ready, meeting, lockstep, barriers) = Default::default();
        Box::new(Self { processor, shared, local, frames, first, ready, meeting, lockstep, barriers })
    }

    pub fn is_worth_keeping(&self) -> bool {
        size_of_val(&self.local[..]) <= MAX_IDLE_BYTES
    }

    pub fn begin<'a>(&mut self, job: &'a Job<'a>) -> Result<Machine<'a>> {
        let (program, context, [width, height, _]) = (job.program, &mut self.processor.context, job.launch.block);
        if context.given[Given::BlockSize as usize..][..3] != job.launch.block {
            for (thread, number) in (0..job.threads().next_multiple_of(32)).zip(0..) {
                let index = [number % width, number / width % height, number / width / height];
                (0..3).for_each(|axis| context.threads[axis][thread] = index[axis]);
            }
        }
        let (dynamic, all) = (job.launch.shared_bytes, job.shared_bytes as u32);
        context.given[Given::BlockSize as usize..][..3].copy_from_slice(&job.launch.block);
        context.given[Given::GridSize as usize..][..3].copy_from_slice(&job.launch.grid);
        context.given[Given::DynamicBytes as usize..].copy_from_slice(&[
            dynamic,
            FIRST_ADDRESS as u32 + all - dynamic,
            all,
        ]);
        (context.parameters, context.has_failed, self.processor.count) = (job.parameters.start as usize, 0, 0);
        self.processor.sites.clear();
        self.processor.sites.resize(program.tables.sites, Site::EMPTY);
        [&mut self.first, &mut self.ready, &mut self.meeting].into_iter().for_each(Vec::clear);
        self.lockstep.clear();
        self.barriers.clear();
        self.frames.keep(0);
        for thread in (0..job.threads()).step_by(program.gang.lanes) {
            let mask = (1 << program.gang.lanes.min(job.threads() - thread)) - 1;
            let strand = Strand { mask, thread: thread as u32, local: FIRST_ADDRESS as u32, ..Strand::zeroed() };
            self.first.push(self.frames.enter(program, &program.tables.functions[0], strand)?);
        }
        grow(&mut self.shared, job.shared_bytes)?;
        // The lanes of a last gang that are no threads may load too.
        grow(&mut self.local, job.threads().next_multiple_of(32) * job.local_stride())?;
        let [shared, local] = [&mut self.shared, &mut self.local].map(|memory| memory.as_mut_ptr().expose_provenance());
        Ok(Machine { job, shared, local })
    }

    pub fn thread_index(&self, thread: usize) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.processor.context.threads[axis][thread])
    }

    #[inline]
    pub fn run(&mut self, machine: &Machine, block: [u32; 3]) -> Result<(), Failure> {
        self.processor.context.given[Given::BlockIndex as usize..][..3].copy_from_slice(&block);
        self.processor.run(machine, 0, &self.first)?;
        if self.processor.count == 0 { Ok(()) } else { self.schedule(machine) }
    }

    /// Gives each strand that can go on a turn, until none can.
    fn schedule(&mut self, machine: &Machine) -> Result<(), Failure> {
        let (program, mut spins) = (machine.job.program, 0);
        let function = |strand: &Strand| program.tables.points[strand.point as usize].function;
        while !machine.job.has_failed() {
            spins += u32::from(self.sort_parked(machine)?);
            if spins == PATIENCE {
                spins = 0;
                std::thread::yield_now();
            }
            let mut alive = Warps::default();
            let waiting = self.meeting.iter().chain(&self.lockstep.waiting).chain(self.barriers.waiting());
            self.ready.iter().chain(waiting).for_each(|strand| alive.add(strand));
            if !self.meeting.is_empty() {
                warp::release(program, &mut self.frames, &mut self.meeting, &alive, &mut self.ready);
            }
            self.barriers.release(program, &mut self.frames, (&alive, machine.job.threads()), &mut self.ready);
            if !self.lockstep.waiting.is_empty() {
                self.lockstep.release(program, &mut self.frames, &mut self.ready);
            }
            if self.ready.is_empty() {
                self.check_ended(program, &alive)?;
                break;
            }
            if self.ready.iter().any(|strand| strand.mask.count_ones() as usize != program.gang.lanes) {
                self.frames.merge(program, &mut self.ready);
            }
            for strands in self.ready.chunk_by(|first, second| function(first) == function(second)) {
                self.processor.run(machine, function(&strands[0]), strands)?;
            }
            self.ready.clear();
        }
        self.lockstep.clear();
        self.barriers.clear();
        self.frames.keep(self.first.len());
        Ok(())
    }

    /// Puts each strand that has paused where it waits, and says whether any may be spinning.
    fn sort_parked(&mut self, machine: &Machine) -> Result<bool, Failure> {
        let (program, mut may_spin) = (machine.job.program, false);
        for &(mut strand) in &self.processor.parked[..std::mem::take(&mut self.processor.count)] {
            match program.pause(&strand).stop {
                Stop::Yield => {
                    may_spin = true;
                    self.ready.push(strand);
                }
                Stop::Barrier(kind) => {
                    self.barriers.arrive(program, &mut self.frames, strand, kind, &mut self.ready)?
                }
                Stop::Collective(_) => self.meeting.push(strand),
                Stop::Converge => {
                    may_spin = true;
                    self.lockstep.waiting.push(strand);
                }
                Stop::ActiveMask => self.lockstep.waiting.push(strand),
                Stop::Reschedule => self.ready.push(strand),
                Stop::Call { .. } => {
                    while let Some((caller, [lower, upper])) = self.frames.split_alike(program, &mut strand) {
                        self.ready.push(self.frames.call(
                            machine,
                            caller,
                            u64::from(upper) << 32 | u64::from(lower),
                        )?);
                    }
                }
                Stop::Return => self.ready.push(self.frames.back(machine, strand)),
            }
        }
        Ok(may_spin)
    }

    /// No strand can go on, so none may be waiting.
    fn check_ended(&mut self, program: &Program, alive: &Warps) -> Result<(), Failure> {
        let in_warp = self.meeting.first().map(|strand| {
            let mask = self.frames.operand(program, strand, 0, strand.mask.trailing_zeros() as usize);
            (*strand, format!("waits for lanes {mask:#010x} of its warp, of which some are waiting elsewhere"))
        });
        let Some((strand, problem)) = in_warp.or_else(|| self.barriers.stuck(alive)) else { return Ok(()) };
        Err(Failure { fault: Fault::Deadlock(problem), thread: strand.leader(), place: program.pause(&strand).place })
    }
}
