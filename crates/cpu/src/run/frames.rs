//! Call frames, which hold the registers of paused strands, and the calls and returns that create and free them.
//!
//! A frame belongs to one call of a function by lanes of one gang. The function's variables are not in the frame, but
//! in each thread's local memory.

use std::ops::Range;

use smallvec::SmallVec;

use super::job::WorkerJob;
use super::program::{CompiledFunction, Program};
use super::strand::{Strand, set_bits};
use crate::address::{FIRST_ADDRESS, pointer};
use crate::error::{Error, Fault, ThreadFault, zeroed_vec};
use crate::ir::{Pause, PauseReason};

/// Where a strand is in the program: the entry points of the calls that it is in, from the outermost, and then its own.
/// Positions compare in the order of the code.
pub type Position = SmallVec<[u32; 4]>;

/// The unit in which a worker allocates memory, because the machine code's vectors need 16-byte alignment.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(16))]
pub struct AlignedChunk([u32; 4]);

#[derive(Default)]
struct CallFrame {
    /// The spill slots and the scalar areas.
    memory: Vec<AlignedChunk>,
    /// The strand that made the call. Its mask has the lanes that have yet to return.
    caller: Option<Strand>,
    /// A copy of the caller's scalars, for each group of lanes that returns.
    scalars: Vec<u32>,
    /// The bytes of each thread's stack that this call and its callers take.
    depth: usize,
}

/// The frames of one block. The first ones are the kernel's, one for each gang.
#[derive(Default)]
pub struct CallFrames {
    frames: Vec<CallFrame>,
    /// The frames from this index on are unused, and are kept for their memory.
    used: usize,
    /// The indices below `used` of frames whose calls have returned.
    free: Vec<u32>,
}

impl Program {
    #[inline]
    fn function(&self, strand: &Strand) -> &CompiledFunction {
        &self.tables.functions[self.tables.points[strand.point as usize].function]
    }

    /// The pause at which a strand returned to the scheduler.
    #[inline]
    pub fn pause(&self, strand: &Strand) -> &Pause {
        self.pause_at(strand.point)
    }

    /// The pause that precedes an entry point.
    #[inline]
    pub fn pause_at(&self, point: u32) -> &Pause {
        self.tables.points[point as usize].pause.as_ref().expect("a strand has paused there")
    }

    /// The range of 32-bit words in its frame that holds a strand's scalars.
    #[inline]
    fn scalar_area(&self, strand: &Strand) -> Range<usize> {
        let spills = self.function(strand).spills;
        let start = spills.slot_bytes / 4 + 2 * spills.scalars * strand.mask.trailing_zeros() as usize;
        start..start + 2 * self.tables.points[strand.point as usize].scalars
    }
}

impl CallFrames {
    /// Frees all frames but the first `count`.
    pub fn truncate(&mut self, count: usize) {
        self.used = count;
        self.free.clear();
    }

    /// Allocates a frame, and returns a strand with the same lanes that is at the start of `function`.
    pub fn enter(&mut self, program: &Program, function: &CompiledFunction, strand: Strand) -> Result<Strand, Error> {
        let index = self.free.pop().unwrap_or(self.used as u32);
        self.used = self.used.max(index as usize + 1);
        self.frames.resize_with(self.frames.len().max(self.used), CallFrame::default);
        let frame = &mut self.frames[index as usize];
        let spills = function.spills;
        grow(&mut frame.memory, spills.slot_bytes + 8 * spills.scalars * program.gang.lanes)?;
        frame.caller = None;
        frame.depth = 0;
        Ok(Strand {
            point: function.point as u32,
            frame: index,
            spill_base: frame.memory.as_mut_ptr().expose_provenance(),
            ..strand
        })
    }

    #[inline]
    pub fn position(&self, strand: &Strand) -> Position {
        let callers = std::iter::successors(Some(strand), |callee| self.frames[callee.frame as usize].caller.as_ref());
        let mut position: Position = callers.map(|strand| strand.point).collect();
        position.reverse();
        position
    }

    #[inline]
    fn words(&mut self, strand: &Strand) -> &mut [u32] {
        bytemuck::cast_slice_mut(&mut self.frames[strand.frame as usize].memory)
    }

    pub fn clear_registers(&mut self, strand: &Strand) {
        self.words(strand).fill(0);
    }

    /// The mailbox with this index, which has a word for each lane of the gang. The mailboxes are the first spill
    /// slots.
    #[inline]
    pub fn mailbox(&mut self, program: &Program, strand: &Strand, index: usize) -> &mut [u32] {
        &mut self.words(strand)[index * program.gang.lanes..][..program.gang.lanes]
    }

    /// The first two mailboxes, in a gang of this many lanes.
    #[inline(always)]
    pub fn first_mailboxes<const LANES: usize>(&mut self, strand: &Strand) -> &mut [[u32; LANES]; 2] {
        self.words(strand).as_chunks_mut().0.first_chunk_mut().expect("each frame has the mailboxes")
    }

    /// One lane's operand of the pause that a strand is at.
    #[inline]
    pub fn operand(&mut self, program: &Program, strand: &Strand, index: usize, lane: usize) -> u32 {
        program.pause(strand).operands[index].unwrap_or_else(|| self.mailbox(program, strand, index)[lane])
    }

    /// Removes the lanes in `mask` from a strand, and returns them as a strand of their own.
    pub fn split(&mut self, program: &Program, strand: &mut Strand, mask: u32) -> Strand {
        let whole = *strand;
        let part = Strand { mask, ..*strand };
        strand.mask &= !mask;
        if strand.mask != 0 {
            for piece in [&part, strand] {
                self.words(&whole).copy_within(program.scalar_area(&whole), program.scalar_area(piece).start);
            }
        }
        part
    }

    /// Splits off the lanes whose first two operands equal those of the strand's first lane, and returns them with
    /// those operands. Returns `None` once the strand is empty.
    #[inline(always)]
    pub fn split_by_operands(&mut self, program: &Program, strand: &mut Strand) -> Option<(Strand, [u32; 2])> {
        if let ([Some(first), Some(second), ..], 1..) = (program.pause(strand).operands, strand.mask) {
            return Some((Strand { mask: std::mem::take(&mut strand.mask), ..*strand }, [first, second]));
        }
        let mut operands = |lane| [0, 1].map(|index| self.operand(program, strand, index, lane));
        let first = operands(set_bits(strand.mask).next()?);
        let mask = set_bits(strand.mask).filter(|&lane| operands(lane) == first).map(|lane| 1 << lane).sum();
        Some((self.split(program, strand, mask), first))
    }

    /// Merges strands that have reconverged: those with the same frame, entry point and scalars.
    pub fn merge(&mut self, program: &Program, strands: &mut Vec<Strand>) {
        strands.sort_unstable_by_key(|strand| (strand.thread, strand.frame, strand.point));
        strands.dedup_by(|next, kept| {
            let is_same = (next.frame, next.point) == (kept.frame, kept.point) && {
                let words = self.words(kept);
                words[program.scalar_area(next)] == words[program.scalar_area(kept)]
            };
            kept.mask |= if is_same { next.mask } else { 0 };
            is_same
        });
    }

    /// Calls the function at `address`, and returns the strand that runs it.
    pub fn call(&mut self, worker_job: &WorkerJob, caller: Strand, address: u64) -> Result<Strand, ThreadFault> {
        let program = worker_job.job.program;
        let fail =
            |fault| ThreadFault { fault, thread: caller.leader(), ptx_offset: program.pause(&caller).ptx_offset };
        let callee = match program.callees.get(&address) {
            Some(Ok(index)) => &program.tables.functions[*index],
            Some(Err(error)) => return Err(fail(Fault::Failed(error.clone().into()))),
            None => {
                return Err(fail(Fault::InvalidAccess(
                    address,
                    format!("the kernel called {address:#x}, where there is no function"),
                )));
            }
        };
        let depth = self.frames[caller.frame as usize].depth + program.stack_cost(callee);
        let local =
            (caller.local as usize + program.function(&caller).layout.bytes).next_multiple_of(callee.layout.align);
        if depth > worker_job.job.stack_bytes
            || local + callee.layout.bytes > FIRST_ADDRESS + worker_job.job.memory.local_bytes
        {
            return Err(fail(Fault::StackOverflow(worker_job.job.stack_bytes)));
        }
        let strand = self
            .enter(program, callee, Strand { local: local as u32, ..caller })
            .map_err(|error| fail(Fault::Failed(error.into())))?;
        let mut scalars = std::mem::take(&mut self.frames[strand.frame as usize].scalars);
        self.words(&caller)[program.scalar_area(&caller)].clone_into(&mut scalars);
        let frame = &mut self.frames[strand.frame as usize];
        frame.caller = Some(caller);
        frame.scalars = scalars;
        frame.depth = depth;
        if let Some(mut watcher) = worker_job.watcher() {
            self.clear_registers(&strand);
            watcher.enter(worker_job, &strand, callee.layout.bytes);
        }
        if let PauseReason::Call { arguments, .. } = &program.pause(&caller).reason {
            copy_variables(worker_job, (&strand, &callee.layout.parameters), (&caller, arguments));
        }
        Ok(strand)
    }

    /// Takes a strand's lanes out of their function, and returns the strand that continues in the caller.
    pub fn return_to_caller(&mut self, worker_job: &WorkerJob, callee: Strand) -> Strand {
        let program = worker_job.job.program;
        let frame = &mut self.frames[callee.frame as usize];
        let waiting = frame.caller.as_mut().expect("only a device function returns");
        waiting.mask &= !callee.mask;
        if waiting.mask == 0 {
            self.free.push(callee.frame);
        }
        let caller = Strand { mask: callee.mask, ..*waiting };
        let scalars = std::mem::take(&mut frame.scalars);
        self.words(&caller)[program.scalar_area(&caller)].copy_from_slice(&scalars);
        self.frames[callee.frame as usize].scalars = scalars;
        if let PauseReason::Call { results, .. } = &program.pause(&caller).reason {
            copy_variables(worker_job, (&caller, results), (&callee, &program.function(&callee).layout.results));
        }
        caller
    }
}

/// Makes `memory` hold at least this many bytes. Its contents are not preserved.
pub fn grow(memory: &mut Vec<AlignedChunk>, bytes: usize) -> Result<(), Error> {
    if size_of_val(&memory[..]) < bytes {
        *memory = zeroed_vec(bytes.div_ceil(size_of::<AlignedChunk>()))?;
    }
    Ok(())
}

/// Copies each lane's arguments or results from one function's variables to another's.
fn copy_variables(
    worker_job: &WorkerJob,
    (to, targets): (&Strand, &[Range<usize>]),
    (from, sources): (&Strand, &[Range<usize>]),
) {
    for lane in set_bits(to.mask) {
        let stack = worker_job.memory.local + (to.thread as usize + lane) * worker_job.job.memory.local_stride();
        let host_pointer = |strand: &Strand, range: &Range<usize>| {
            pointer::<u8>((stack + strand.local as usize - FIRST_ADDRESS + range.start) as u64)
        };
        for (target, source) in targets.iter().zip(sources) {
            // SAFETY: each range lies within its function's variables, and `call` checked that those fit in the
            // thread's local memory.
            unsafe { host_pointer(to, target).copy_from(host_pointer(from, source), target.len().min(source.len())) };
            if let Some(mut watcher) = worker_job.watcher() {
                watcher.copy_variable(worker_job.job, lane, (to, target), (from, source));
            }
        }
    }
}
