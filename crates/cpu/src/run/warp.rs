//! Shuffles, votes and matches among the lanes of a warp.

use super::block::Warps;
use super::frames::Frames;
use super::{Strand, lanes};
use crate::ir::{Collective, MAILBOXES, Reduction, Stop};
use crate::program::Program;

/// The lanes of one warp that are waiting.
struct Warp {
    /// For each of the operands, each lane's. The first is the mask of the lanes that it waits for.
    operands: [[u32; 32]; MAILBOXES],
    collectives: [Collective; 32],
    results: [[u32; 32]; 2],
}

fn flag(holds: bool) -> u32 {
    if holds { u32::MAX } else { 0 }
}

impl Warp {
    fn shuffle(&self, collective: Collective, lane: usize, group: u32) -> [u32; 2] {
        let (own, offset, bounds) = (lane as i32, self.operands[2][lane] as i32 & 31, self.operands[3][lane] as i32);
        let segment = bounds >> 8 & 31;
        let (first, limit) = (own & segment, own & segment | bounds & 31 & !segment);
        let source = match collective {
            Collective::ShuffleUp => own - offset,
            Collective::ShuffleDown => own + offset,
            Collective::ShuffleButterfly => own ^ offset,
            _ => first | offset & !segment,
        };
        let is_valid = if collective == Collective::ShuffleUp { source >= limit } else { source <= limit };
        let source = if is_valid { source as usize } else { lane };
        [if group >> source & 1 == 1 { self.operands[1][source] } else { 0 }, flag(is_valid)]
    }

    fn perform(&mut self, collective: Collective, group: u32) {
        let [_, values, uppers, _] = &self.operands;
        let those =
            |test: &dyn Fn(usize) -> bool| lanes(group).filter(|&lane| test(lane)).map(|lane| 1 << lane).sum::<u32>();
        let alike = |lane: usize| those(&|other| (values[other], uppers[other]) == (values[lane], uppers[lane]));
        let (ballot, leader) = (|| those(&|lane| values[lane] != 0), group.trailing_zeros());
        let common = match collective {
            Collective::Ballot => ballot(),
            Collective::All => flag(ballot() == group),
            Collective::Any => flag(ballot() != 0),
            Collective::Unanimous => flag([0, group].contains(&ballot())),
            Collective::MatchAll => group & flag(alike(leader as usize) == group),
            Collective::Reduce(reduction) => {
                let combine = |a: u32, b: u32| match reduction {
                    Reduction::Add => a.wrapping_add(b),
                    Reduction::Min { is_signed: true } => (a as i32).min(b as i32) as u32,
                    Reduction::Max { is_signed: true } => (a as i32).max(b as i32) as u32,
                    Reduction::Min { .. } => a.min(b),
                    Reduction::Max { .. } => a.max(b),
                    Reduction::And => a & b,
                    Reduction::Or => a | b,
                    Reduction::Xor => a ^ b,
                };
                lanes(group).map(|lane| values[lane]).reduce(combine).unwrap_or_default()
            }
            _ => 0,
        };
        for lane in lanes(group) {
            use Collective::*;
            [self.results[0][lane], self.results[1][lane]] = match collective {
                ShuffleUp | ShuffleDown | ShuffleButterfly | ShuffleIndex => self.shuffle(collective, lane, group),
                MatchAny => [alike(lane), 0],
                Elect => [leader, flag(lane as u32 == leader)],
                _ => [common, flag(common != 0)],
            };
        }
    }

    /// Performs what all the living lanes of its mask have come to, and gives the lanes that are done.
    fn meet(&mut self, mut waiting: u32, alive: u32) -> u32 {
        let mut done = 0;
        while let Some(first) = lanes(waiting).next() {
            let (collective, mask) = (self.collectives[first], self.operands[0][first]);
            let is_same = |&lane: &usize| (self.collectives[lane], self.operands[0][lane]) == (collective, mask);
            let group: u32 = lanes(waiting).filter(is_same).map(|lane| 1 << lane).sum();
            waiting &= !group;
            if mask & alive & !group == 0 {
                self.perform(collective, group);
                done |= group;
            }
        }
        done
    }
}

/// Moves to `ready` the lanes of `waiting` that have been met.
pub fn release(
    program: &Program,
    frames: &mut Frames,
    waiting: &mut Vec<Strand>,
    alive: &Warps,
    ready: &mut Vec<Strand>,
) {
    waiting.sort_unstable_by_key(|strand| strand.thread);
    let mut warp =
        Warp { operands: Default::default(), collectives: [Collective::Sync; 32], results: Default::default() };
    for strands in waiting.chunk_by_mut(|first, second| first.thread / 32 == second.thread / 32) {
        let mut present = 0;
        for strand in &*strands {
            let (pause, first) = (program.pause(strand), strand.thread as usize % 32);
            let Stop::Collective(collective) = pause.stop else { continue };
            present |= strand.mask << first;
            lanes(strand.mask).for_each(|lane| warp.collectives[first + lane] = collective);
            for (index, operands) in warp.operands.iter_mut().enumerate() {
                let mailbox = frames.mailbox(program, strand, index);
                lanes(strand.mask)
                    .for_each(|lane| operands[first + lane] = pause.operands[index].unwrap_or(mailbox[lane]));
            }
        }
        let done = warp.meet(present, alive.0[strands[0].thread as usize / 32]);
        for strand in strands {
            let first = strand.thread as usize % 32;
            let mask = strand.mask & done >> first;
            for (index, results) in warp.results.iter().enumerate() {
                let mailbox = frames.mailbox(program, strand, index);
                lanes(mask).for_each(|lane| mailbox[lane] = results[first + lane]);
            }
            ready.extend((mask != 0).then(|| frames.split(program, strand, mask)));
        }
    }
    waiting.retain(|strand| strand.mask != 0);
}

/// Gives each strand the lanes of its warp that have come to the same place at the same time.
pub fn tell_active(program: &Program, frames: &mut Frames, asking: &mut Vec<Strand>, ready: &mut Vec<Strand>) {
    let place = |strand: &Strand| (strand.thread / 32, strand.point, strand.local);
    asking.sort_unstable_by_key(place);
    for strands in asking.chunk_by(|first, second| place(first) == place(second)) {
        let active: u32 = strands.iter().map(|strand| strand.mask << (strand.thread % 32)).sum();
        for strand in strands {
            lanes(strand.mask).for_each(|lane| frames.mailbox(program, strand, 0)[lane] = active);
        }
    }
    ready.append(asking);
}
