//! Keeps the lanes of a warp in lockstep at volatile accesses and at `activemask`.
//!
//! Warp-synchronous code expects lanes that have diverged to reconverge after the branch. So of the lanes of a warp
//! that could run, only those at the earliest position in the code take such a step.

use super::collectives;
use super::frames::{CallFrames, Position};
use super::program::Program;
use super::strand::{Strand, set_bits};
use crate::ir::PauseReason;

/// Lanes that repeat a loop this often while others wait for them are taken to be spinning on something that those
/// others will write.
const MAX_ITERATIONS: u32 = 1024;

/// The lower limit for a loop that polls with an atomic, a fence or a sleep, as a lock's does. It is enough for each
/// lane of a warp to win a compare-and-swap.
const MAX_POLLING_ITERATIONS: u32 = 32;

/// How the lanes that are furthest behind in a warp have moved since it diverged.
#[derive(Default)]
struct Progress {
    /// Their position in the last round.
    earliest: Position,
    /// The furthest position that they have reached.
    furthest: Position,
    /// How often they have jumped back since they first reached `furthest`.
    iterations: u32,
    /// Whether they have polled since then.
    has_polled: bool,
    /// For the current round, the earliest position of any lanes that could run, and the latest of any that wait for a
    /// step.
    extent: Option<(Position, Position)>,
}

impl Progress {
    /// Records one round. `is_diverged` says whether any lanes are waiting for those at `earliest`.
    fn advance(&mut self, program: &Program, earliest: Position, is_diverged: bool) {
        if !is_diverged || earliest > self.furthest {
            self.furthest = if is_diverged { earliest.clone() } else { Position::new() };
            self.iterations = 0;
            self.has_polled = false;
        } else {
            let pause = earliest.last().and_then(|&point| program.tables.points[point as usize].pause.as_ref());
            self.has_polled |= pause.is_some_and(|pause| matches!(pause.reason, PauseReason::Yield));
            self.iterations = self.iterations.saturating_add(u32::from(earliest <= self.earliest));
        }
        self.earliest = earliest;
    }

    fn seems_to_spin(&self) -> bool {
        self.iterations >= if self.has_polled { MAX_POLLING_ITERATIONS } else { MAX_ITERATIONS }
    }
}

#[derive(Default)]
pub struct Lockstep {
    /// The strands that wait to take a step.
    pub waiting: Vec<Strand>,
    /// The released strands that are at an `activemask`.
    at_active_mask: Vec<Strand>,
    warps: Vec<Progress>,
    /// The furthest position of each loop that has turned out to spin. No lanes wait again for lanes in those loops.
    spins: Vec<Position>,
}

fn warp_of(strand: &Strand) -> usize {
    strand.thread as usize / 32
}

impl Lockstep {
    /// Resets the state for the next block.
    pub fn clear(&mut self) {
        self.waiting.clear();
        self.warps.clear();
        self.spins.clear();
    }

    /// Records a step that the lanes of every warp take together.
    pub fn reconverge(&mut self) {
        self.warps.clear();
    }

    /// Moves each waiting strand to `ready`, unless other lanes of its warp are behind it.
    pub fn release(&mut self, program: &Program, frames: &mut CallFrames, ready: &mut Vec<Strand>) {
        let warps = self.measure_extents(frames, ready);
        let mut spinning = 0;
        for index in set_bits(warps) {
            let progress = &mut self.warps[index];
            let (earliest, latest) = progress.extent.take().expect("the warp has a waiting strand");
            let is_diverged = earliest < latest;
            progress.advance(program, earliest, is_diverged);
            if self.spins.contains(&progress.furthest) {
                spinning |= 1u32 << index;
            } else if progress.seems_to_spin() {
                self.spins.push(progress.furthest.clone());
            }
        }
        let may_step = |strand: &mut Strand| {
            spinning >> warp_of(strand) & 1 == 1 || frames.position(strand) == self.warps[warp_of(strand)].earliest
        };
        for strand in self.waiting.extract_if(.., may_step) {
            match program.pause(&strand).reason {
                PauseReason::ActiveMask => self.at_active_mask.push(strand),
                _ => ready.push(strand),
            }
        }
        collectives::report_active_masks(program, frames, &mut self.at_active_mask, ready);
    }

    /// Sets the extent of each warp that has a waiting strand, and returns a mask of those warps.
    fn measure_extents(&mut self, frames: &CallFrames, ready: &[Strand]) -> u32 {
        let warps = self.waiting.iter().fold(0u32, |warps, strand| warps | 1 << warp_of(strand));
        let count = (u32::BITS - warps.leading_zeros()) as usize;
        self.warps.resize_with(self.warps.len().max(count), Progress::default);
        for strand in &self.waiting {
            let position = frames.position(strand);
            match &mut self.warps[warp_of(strand)].extent {
                Some((earliest, _)) if position < *earliest => *earliest = position,
                Some((_, latest)) if position > *latest => *latest = position,
                Some(_) => {}
                extent => *extent = Some((position.clone(), position)),
            }
        }
        for strand in ready {
            if let Some(Progress { extent: Some((earliest, _)), .. }) = self.warps.get_mut(warp_of(strand)) {
                let position = frames.position(strand);
                if position < *earliest {
                    *earliest = position;
                }
            }
        }
        warps
    }
}
