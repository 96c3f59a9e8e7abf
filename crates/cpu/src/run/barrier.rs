//! The sixteen barriers of a block, which `bar` and `barrier` name by number.

use super::frames::CallFrames;
use super::job::WorkerJob;
use super::strand::{Strand, WarpMasks, set_bits};
use crate::error::{Fault, ThreadFault};
use crate::ir::{BarrierOp, PauseReason};

#[derive(Default)]
struct BarrierState {
    arrived: WarpMasks,
    /// The number of threads that take part, or 0 for all.
    threads: u32,
    /// For `bar.red`, the numbers of threads that arrived with a true and with a false predicate.
    votes: [u32; 2],
    waiting: Vec<Strand>,
}

#[derive(Default)]
pub struct Barriers {
    states: [BarrierState; 16],
    /// A bit for each barrier at which some thread has arrived.
    in_use: u32,
}

impl Barriers {
    pub fn clear(&mut self) {
        set_bits(std::mem::take(&mut self.in_use)).for_each(|number| self.states[number] = BarrierState::default());
    }

    /// Whether any thread has arrived at a barrier that is not complete.
    pub fn is_in_use(&self) -> bool {
        self.in_use != 0
    }

    /// Whether any lane of these strands' warps has arrived at a barrier that is not complete.
    pub fn holds_any_of(&self, strands: &[Strand]) -> bool {
        let holds =
            |state: &BarrierState| strands.iter().any(|strand| state.arrived.0[strand.thread as usize / 32] != 0);
        set_bits(self.in_use).any(|number| holds(&self.states[number]))
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Strand> {
        set_bits(self.in_use).flat_map(|number| &self.states[number].waiting)
    }

    /// Records a strand's arrival. Its lanes may name different barriers. Lanes that do not wait are moved to `ready`.
    #[inline]
    pub fn arrive(
        &mut self,
        worker_job: &WorkerJob,
        frames: &mut CallFrames,
        mut arriving: Strand,
        kind: BarrierOp,
        ready: &mut Vec<Strand>,
    ) -> Result<(), ThreadFault> {
        let program = worker_job.job.program;
        while let Some((strand, [number, threads])) = frames.split_by_operands(program, &mut arriving) {
            let Some(state) = self.states.get_mut(number as usize) else {
                let fault = Fault::Deadlock(format!("waits at barrier {number}, and a block has 16"));
                return Err(ThreadFault {
                    fault,
                    thread: strand.leader(),
                    ptx_offset: program.pause(&strand).ptx_offset,
                });
            };
            self.in_use |= 1 << number;
            state.arrived.add(&strand);
            state.threads = threads;
            if kind == BarrierOp::Count {
                for lane in set_bits(strand.mask) {
                    let is_false = frames.operand(program, &strand, 2, lane) == 0;
                    state.votes[usize::from(is_false)] += 1;
                }
            }
            if kind == BarrierOp::Arrive {
                if let Some(mut watcher) = worker_job.watcher() {
                    watcher.arrive(number as usize, strand);
                }
                ready.push(strand);
            } else {
                state.waiting.push(strand);
            }
        }
        Ok(())
    }

    /// Moves the strands at each complete barrier to `ready`. Threads that have exited count as arrived, and a
    /// barrier's thread count is met in whole warps.
    pub fn release(
        &mut self,
        worker_job: &WorkerJob,
        frames: &mut CallFrames,
        alive: &WarpMasks,
        ready: &mut Vec<Strand>,
    ) -> Result<(), ThreadFault> {
        let program = worker_job.job.program;
        for number in set_bits(self.in_use) {
            let state = &mut self.states[number];
            // For each warp: whether any of its lanes have arrived, and whether all that are alive have.
            let mut warps =
                state.arrived.0.iter().zip(alive.0).map(|(&arrived, alive)| (arrived != 0, alive & !arrived == 0));
            let is_complete = match state.threads as usize {
                threads if threads == 0 || threads == worker_job.job.threads().next_multiple_of(32) => {
                    warps.all(|(_, is_whole)| is_whole)
                }
                threads => 32 * warps.filter(|&warp| warp == (true, true)).count() >= threads,
            };
            if !is_complete {
                continue;
            }
            if let Some(mut watcher) = worker_job.watcher() {
                let mut waiting = WarpMasks::default();
                state.waiting.iter().for_each(|strand| waiting.add(strand));
                let is_whole = waiting.0 == alive.0 && waiting.0 == state.arrived.0;
                watcher.barrier(worker_job.job, frames, (number, &state.waiting), state.threads != 0, is_whole)?;
            }
            let is_counted = |strand: &&Strand| {
                matches!(program.pause(strand).reason, PauseReason::Barrier { op: BarrierOp::Count, .. })
            };
            for strand in state.waiting.iter().take_while(|_| state.votes != [0; 2]).filter(is_counted) {
                for (index, votes) in state.votes.into_iter().enumerate() {
                    set_bits(strand.mask).for_each(|lane| frames.mailbox(program, strand, index)[lane] = votes);
                }
            }
            ready.append(&mut state.waiting);
            state.arrived = WarpMasks::default();
            state.votes = [0; 2];
            self.in_use &= !(1 << number);
        }
        Ok(())
    }

    /// Returns a strand that waits at the lowest barrier that has any, and a description of why it is stuck.
    pub fn describe_deadlock(&self, alive: &WarpMasks) -> Option<(Strand, String)> {
        let number = set_bits(self.in_use).find(|&number| !self.states[number].waiting.is_empty())?;
        let BarrierState { arrived, threads, waiting, .. } = &self.states[number];
        let arrived = arrived.count();
        let needed = if *threads == 0 { alive.count() } else { *threads };
        Some((waiting[0], format!("waits at barrier {number}, to which only {arrived} of {needed} threads can come")))
    }
}
