//! A block's sixteen barriers.

use super::block::Warps;
use super::frames::Frames;
use super::{Strand, lanes};
use crate::error::{Failure, Fault};
use crate::ir::{Barrier, Stop};
use crate::program::Program;

#[derive(Default)]
struct State {
    arrived: Warps,
    /// How many threads it is for, or 0 for all.
    threads: u32,
    /// How many came with a true operand, and with a false one.
    votes: [u32; 2],
    waiting: Vec<Strand>,
}

#[derive(Default)]
pub struct Barriers {
    states: [State; 16],
    /// A bit for each that some thread has come to.
    begun: u32,
}

impl Barriers {
    pub fn clear(&mut self) {
        lanes(std::mem::take(&mut self.begun)).for_each(|number| self.states[number] = State::default());
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Strand> {
        lanes(self.begun).flat_map(|number| &self.states[number].waiting)
    }

    /// Strands that do not wait go on to `ready`.
    #[inline]
    pub fn arrive(
        &mut self,
        program: &Program,
        frames: &mut Frames,
        mut all: Strand,
        kind: Barrier,
        ready: &mut Vec<Strand>,
    ) -> Result<(), Failure> {
        while let Some((strand, [number, threads])) = frames.split_alike(program, &mut all) {
            let Some(state) = self.states.get_mut(number as usize) else {
                let fault = Fault::Deadlock(format!("waits at barrier {number}, and a block has 16"));
                return Err(Failure { fault, thread: strand.leader(), place: program.pause(&strand).place });
            };
            self.begun |= 1 << number;
            state.arrived.add(&strand);
            state.threads = threads;
            if kind == Barrier::Count {
                lanes(strand.mask)
                    .for_each(|lane| state.votes[usize::from(frames.operand(program, &strand, 2, lane) == 0)] += 1);
            }
            if kind == Barrier::Arrive { &mut *ready } else { &mut state.waiting }.push(strand);
        }
        Ok(())
    }

    /// Opens those that are met. Threads that have ended count as arrived, and a count of threads is one of whole warps.
    pub fn release(
        &mut self,
        program: &Program,
        frames: &mut Frames,
        (alive, block): (&Warps, usize),
        ready: &mut Vec<Strand>,
    ) {
        for number in lanes(self.begun) {
            let state = &mut self.states[number];
            let mut warps =
                state.arrived.0.iter().zip(alive.0).map(|(&arrived, alive)| (arrived != 0, alive & !arrived == 0));
            let is_met = match state.threads as usize {
                threads if threads == 0 || threads == block.next_multiple_of(32) => warps.all(|(_, is_whole)| is_whole),
                threads => 32 * warps.filter(|&warp| warp == (true, true)).count() >= threads,
            };
            if !is_met {
                continue;
            }
            let is_counted = |strand: &&Strand| matches!(program.pause(strand).stop, Stop::Barrier(Barrier::Count));
            for strand in state.waiting.iter().take_while(|_| state.votes != [0; 2]).filter(is_counted) {
                for (index, votes) in state.votes.into_iter().enumerate() {
                    lanes(strand.mask).for_each(|lane| frames.mailbox(program, strand, index)[lane] = votes);
                }
            }
            ready.append(&mut state.waiting);
            (state.arrived, state.votes) = Default::default();
            self.begun &= !(1 << number);
        }
    }

    /// Says why the first that threads wait at cannot be met.
    pub fn stuck(&self, alive: &Warps) -> Option<(Strand, String)> {
        let number = lanes(self.begun).find(|&number| !self.states[number].waiting.is_empty())?;
        let State { arrived, threads, waiting, .. } = &self.states[number];
        let (arrived, needed) = (arrived.count(), if *threads == 0 { alive.count() } else { *threads });
        Some((waiting[0], format!("waits at barrier {number}, to which only {arrived} of {needed} threads can come")))
    }
}
