//! Watches what threads do together: barriers, warp collectives and calls.

use std::ops::Range;

use super::Watcher;
use crate::address::LOCAL_WINDOW;
use crate::error::{Fault, ThreadFault};
use crate::ir::{Collective, PauseReason};
use crate::run::collectives::WaitingWarp;
use crate::run::frames::CallFrames;
use crate::run::job::{Job, WorkerJob};
use crate::run::strand::{Strand, set_bits};
use crate::sanitizer::{Pattern, Taint, TaintOrigin, TaintSource};

/// What the sanitizer keeps for each thread of a block about its warp collectives.
pub struct Lanes {
    /// The taint of the value that the thread brings to its next collective.
    pub offered: Vec<Taint>,
    /// The taint of the result of its last one.
    pub received: Vec<Taint>,
    /// The offset in the PTX and the member mask of the last one that it came to.
    last: Vec<(usize, u32)>,
}

impl Lanes {
    pub fn new(threads: usize) -> Self {
        let threads = threads.next_multiple_of(32);
        Self { offered: vec![Taint::NONE; threads], received: vec![Taint::NONE; threads], last: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.last.clear();
    }
}

/// The address in shadow memory of a byte of a thread's variables in the function that a strand is in.
fn in_frame(job: &Job, strand: &Strand, lane: usize, offset: usize) -> u64 {
    let thread = strand.thread as usize + lane;
    LOCAL_WINDOW + (thread * job.memory.local_stride() + strand.local as usize + offset) as u64
}

impl Watcher {
    /// Records the arrival of a strand that does not wait at the barrier.
    pub fn arrive(&mut self, barrier: usize, strand: Strand) {
        self.order.arrive(barrier, strand.threads());
    }

    /// Checks and records a barrier that is complete. `has_count` says whether it names a number of threads, and
    /// `is_whole` whether every thread that has not exited waits at it.
    pub fn barrier(
        &mut self,
        job: &Job,
        frames: &CallFrames,
        (barrier, waiting): (usize, &[Strand]),
        has_count: bool,
        is_whole: bool,
    ) -> Result<(), ThreadFault> {
        let program = job.program;
        // The threads of a warp must be at the same `bar`. For `__syncthreads`, all the threads of the block must.
        let mut firsts = [None; 32];
        for strand in waiting {
            if let PauseReason::Barrier { is_aligned: true, .. } = program.pause(strand).reason {
                let first = *firsts[if has_count { strand.thread as usize / 32 } else { 0 }].get_or_insert(strand);
                let is_in_kernel = program.tables.points[strand.point as usize].function == 0;
                if first.point != strand.point || !is_in_kernel && frames.position(first) != frames.position(strand) {
                    return Err(super::report::divergent_barrier(job, frames, strand, first));
                }
            }
        }
        if is_whole {
            self.order.block_barrier();
        } else {
            self.order.depart(barrier, waiting.iter().flat_map(Strand::threads));
        }
        Ok(())
    }

    /// Checks and records the collectives of the lanes in `present` of warp number `index`. Those in `done` have been
    /// performed.
    pub fn collectives(
        &mut self,
        job: &Job,
        (index, warp): (usize, &WaitingWarp),
        present: u32,
        mut done: u32,
    ) -> Result<(), ThreadFault> {
        let first = 32 * index;
        self.lanes.last.resize(self.lanes.offered.len(), (0, 0));
        for lane in set_bits(present) {
            self.lanes.last[first + lane] = (warp.ptx_offsets[lane], warp.mask(lane));
        }
        while let Some((collective, mask, group)) = warp.take_group(&mut done) {
            if mask != group {
                self.check_masks(job, first + group.trailing_zeros() as usize)?;
            }
            if collective == Collective::Sync {
                self.order.warp_barrier(index, mask);
            } else {
                self.order.collective(index, group);
                self.exchange_taints(first, warp, collective, group);
            }
        }
        Ok(())
    }

    /// Called when a thread's collective cannot have all its members. Fails if one of them has come to the same
    /// instruction with another mask.
    pub fn check_masks(&self, job: &Job, thread: usize) -> Result<(), ThreadFault> {
        let (ptx_offset, mask) = self.lanes.last[thread];
        for other in set_bits(mask).map(|lane| thread / 32 * 32 + lane) {
            let (other_offset, other_mask) = self.lanes.last[other];
            if other_offset == ptx_offset && other_mask != mask {
                let problem = format!(
                    "the masks of a warp operation disagree: this thread passes {mask:#010x}, which names thread {:?}, \
                     and that thread passes {other_mask:#010x}; pass the same mask in every thread that it names",
                    job.thread_index(other)
                );
                return Err(ThreadFault { fault: Fault::WarpMask(problem), thread, ptx_offset });
            }
        }
        Ok(())
    }

    /// Finds the taint of each lane's result. `first` is the warp's first thread.
    fn exchange_taints(&mut self, first: usize, warp: &WaitingWarp, collective: Collective, group: u32) {
        let offered = &mut self.lanes.offered[first..][..32];
        let any = set_bits(group).map(|lane| offered[lane]).max().unwrap_or_default();
        let common = if collective == Collective::Ballot && any != Taint::NONE {
            let bits = set_bits(group).filter(|&lane| offered[lane] != Taint::NONE).map(|lane| 1 << lane).sum();
            self.taints.with_pattern(any, Pattern { bits, is_computed: true })
        } else {
            any.computed()
        };
        for lane in set_bits(group) {
            self.lanes.received[first + lane] = match warp.shuffle_source(collective, lane) {
                None => common,
                Some((source, _)) if group >> source & 1 == 1 => offered[source],
                Some((source, _)) => {
                    let ptx_offset = warp.ptx_offsets[lane];
                    self.taints.introduce(TaintOrigin { ptx_offset, source: TaintSource::Lane(source) })
                }
            };
        }
        set_bits(group).for_each(|lane| offered[lane] = Taint::NONE);
    }

    /// Makes the variables of a function that has just been called unwritten.
    pub fn enter(&mut self, worker: &WorkerJob, callee: &Strand, bytes: usize) {
        for lane in set_bits(callee.mask) {
            let start = in_frame(worker.job, callee, lane, 0);
            self.shadow.mark_unwritten(start..start + bytes as u64);
        }
    }

    /// Follows the copy of one lane's argument or result from one function's variables to another's.
    pub fn copy_variable(
        &mut self,
        job: &Job,
        lane: usize,
        to: (&Strand, &Range<usize>),
        from: (&Strand, &Range<usize>),
    ) {
        let [target, source] = [to, from].map(|(strand, range)| in_frame(job, strand, lane, range.start));
        self.shadow.copy(target, source, to.1.len().min(from.1.len()));
    }
}
