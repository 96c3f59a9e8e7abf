//! Warp collectives: shuffles, votes, matches and reductions among the lanes of a warp.
//!
//! A warp is wider than a gang, so the lanes pause, and the scheduler performs the collective once all have arrived.

use cugl_ptx::fault;

use super::frames::CallFrames;
use super::job::WorkerJob;
use super::program::Program;
use super::strand::{Strand, WarpMasks, copy_lanes, set_bits};
use crate::error::{Fault, ThreadFault};
use crate::ir::{Collective, MAILBOXES, Pause, PauseReason, Reduction};

/// The operands and results of the lanes of one warp that wait at collectives. Each array has an element for each lane.
pub struct WaitingWarp {
    /// The first operand is the member mask.
    operands: [[u32; 32]; MAILBOXES],
    collectives: [Collective; 32],
    pub ptx_offsets: [usize; 32],
    results: [[u32; 32]; 2],
}

fn predicate(is_true: bool) -> u32 {
    if is_true { u32::MAX } else { 0 }
}

/// For a `shfl` with these operands, the lane whose value a lane takes, and whether the lane that it asked for was in
/// range.
#[inline(always)]
fn shuffle_source(collective: Collective, lane: usize, offset: u32, bounds: u32) -> Option<(usize, bool)> {
    let own = lane as i32;
    let offset = offset as i32 & 31;
    let bounds = bounds as i32;
    let segment = bounds >> 8 & 31;
    let first = own & segment;
    let limit = own & segment | bounds & 31 & !segment;
    let source = match collective {
        Collective::ShuffleUp => own - offset,
        Collective::ShuffleDown => own + offset,
        Collective::ShuffleButterfly => own ^ offset,
        Collective::ShuffleIndex => first | offset & !segment,
        _ => return None,
    };
    let is_valid = if collective == Collective::ShuffleUp { source >= limit } else { source <= limit };
    Some((if is_valid { source as usize } else { lane }, is_valid))
}

/// What [`shuffle_source`] returns for each lane of a warp.
pub struct Shuffle {
    sources: [u32; 32],
    /// These are predicates.
    are_valid: [u32; 32],
}

impl Shuffle {
    /// Returns `None` if the collective is not a `shfl`.
    fn new(collective: Collective, offsets: &[u32; 32], bounds: &[u32; 32]) -> Option<Self> {
        // With a constant mode, each loop compiles to vector instructions.
        match collective {
            Collective::ShuffleUp => Self::with_mode(Collective::ShuffleUp, offsets, bounds),
            Collective::ShuffleDown => Self::with_mode(Collective::ShuffleDown, offsets, bounds),
            Collective::ShuffleButterfly => Self::with_mode(Collective::ShuffleButterfly, offsets, bounds),
            Collective::ShuffleIndex => Self::with_mode(Collective::ShuffleIndex, offsets, bounds),
            _ => None,
        }
    }

    #[inline(always)]
    fn with_mode(collective: Collective, offsets: &[u32; 32], bounds: &[u32; 32]) -> Option<Self> {
        let mut shuffle = Self { sources: [0; 32], are_valid: [0; 32] };
        for lane in 0..32 {
            let (source, is_valid) = shuffle_source(collective, lane, offsets[lane], bounds[lane])?;
            shuffle.sources[lane] = source as u32;
            shuffle.are_valid[lane] = predicate(is_valid);
        }
        Some(shuffle)
    }

    /// Returns `None` unless the pause is a `shfl` whose sources are known when it is compiled.
    pub fn of(pause: &Pause) -> Option<Self> {
        let (&PauseReason::Collective(collective), [_, None, Some(offset), Some(bounds)]) =
            (&pause.reason, pause.operands)
        else {
            return None;
        };
        Self::new(collective, &[offset; 32], &[bounds; 32])
    }

    /// Fills `results` with the values that the lanes from `first` on take.
    #[inline(always)]
    fn take(&self, values: &[u32; 32], first: usize, results: &mut [u32]) {
        for (results, sources) in
            results.as_chunks_mut::<4>().0.iter_mut().zip(self.sources[first..].as_chunks::<4>().0)
        {
            *results = [0, 1, 2, 3].map(|lane| values[sources[lane] as usize % 32]);
        }
    }

    /// Performs the shuffle among the strands of one warp, which have `LANES` lanes and are each alone in their gang.
    fn perform<const LANES: usize>(&self, frames: &mut CallFrames, strands: &[Strand]) {
        let mut values = [0; 32];
        for strand in strands {
            let [_, offered] = frames.first_mailboxes::<LANES>(strand);
            copy_lanes(&mut values[strand.thread as usize % 32..], offered, strand.mask);
        }
        for strand in strands {
            let first = strand.thread as usize % 32;
            let [taken, are_valid] = frames.first_mailboxes::<LANES>(strand);
            self.take(&values, first, taken);
            are_valid.copy_from_slice(&self.are_valid[first..][..LANES]);
        }
    }
}

/// The lanes of `group` that pass a test.
#[inline(always)]
fn lanes_where(group: u32, test: impl Fn(usize) -> bool) -> u32 {
    group & (0..32).fold(0, |lanes, lane| lanes | u32::from(test(lane)) << lane)
}

impl WaitingWarp {
    fn new() -> Self {
        Self {
            operands: Default::default(),
            collectives: [Collective::Sync; 32],
            ptx_offsets: [0; 32],
            results: Default::default(),
        }
    }

    /// The member mask that a lane has passed.
    pub fn mask(&self, lane: usize) -> u32 {
        self.operands[0][lane]
    }

    /// For a `shfl`, the lane whose value a lane takes, and whether the lane that it asked for was in range.
    pub fn shuffle_source(&self, collective: Collective, lane: usize) -> Option<(usize, bool)> {
        shuffle_source(collective, lane, self.operands[2][lane], self.operands[3][lane])
    }

    /// The two results of a collective among the lanes in `group`. Those of other lanes are meaningless.
    fn results_of(&self, collective: Collective, group: u32) -> [[u32; 32]; 2] {
        if let Some(shuffle) = Shuffle::new(collective, &self.operands[2], &self.operands[3]) {
            let mut results = [[0; 32], shuffle.are_valid];
            let mut values = [0; 32];
            copy_lanes(&mut values, &self.operands[1], group);
            shuffle.take(&values, 0, &mut results[0]);
            return results;
        }
        let [_, values, upper_halves, _] = &self.operands;
        let lanes_matching = |lane: usize| {
            lanes_where(group, |other| (values[other], upper_halves[other]) == (values[lane], upper_halves[lane]))
        };
        let ballot = || lanes_where(group, |lane| values[lane] != 0);
        let leader = group.trailing_zeros();
        let common = match collective {
            Collective::Ballot => ballot(),
            Collective::All => predicate(ballot() == group),
            Collective::Any => predicate(ballot() != 0),
            Collective::Unanimous => predicate([0, group].contains(&ballot())),
            Collective::MatchAll => group & predicate(lanes_matching(leader as usize) == group),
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
                set_bits(group).map(|lane| values[lane]).reduce(combine).unwrap_or_default()
            }
            Collective::MatchAny => return [std::array::from_fn(lanes_matching), [0; 32]],
            Collective::Elect => return [[leader; 32], std::array::from_fn(|lane| predicate(lane as u32 == leader))],
            _ => 0,
        };
        [[common; 32], [predicate(common != 0); 32]]
    }

    /// Performs a collective for the lanes in `group`.
    fn perform(&mut self, collective: Collective, group: u32) {
        let results = self.results_of(collective, group);
        for (all, results) in self.results.iter_mut().zip(&results) {
            copy_lanes(all, results, group);
        }
    }

    /// Removes from `lanes` those that wait at the same kind of collective and with the same mask as the first. Returns
    /// the collective, the mask and those lanes.
    pub fn take_group(&self, lanes: &mut u32) -> Option<(Collective, u32, u32)> {
        let first = set_bits(*lanes).next()?;
        let collective = self.collectives[first];
        let mask = self.mask(first);
        let group = lanes_where(*lanes, |lane| (self.collectives[lane], self.mask(lane)) == (collective, mask));
        *lanes &= !group;
        Some((collective, mask, group))
    }

    /// Performs each collective at which all the members that have not exited have arrived. Returns the lanes that are
    /// done.
    fn perform_complete(&mut self, mut waiting: u32, alive: u32) -> u32 {
        let mut done = 0;
        while let Some((collective, mask, group)) = self.take_group(&mut waiting) {
            if mask & alive & !group == 0 {
                self.perform(collective, group);
                done |= group;
            }
        }
        done
    }
}

/// Performs a collective whose member mask has every lane. The strands are in the order of their threads, are all at
/// that one instruction, and have all the lanes of their warps that have not exited.
pub fn perform_in_whole_warps(program: &Program, frames: &mut CallFrames, collective: Collective, strands: &[Strand]) {
    if collective == Collective::Sync {
        return;
    }
    let warps = strands.chunk_by(|first, second| first.thread / 32 == second.thread / 32);
    if let Some(shuffle) = &program.tables.points[strands[0].point as usize].shuffle {
        return warps.for_each(|strands| match program.gang.lanes {
            4 => shuffle.perform::<4>(frames, strands),
            8 => shuffle.perform::<8>(frames, strands),
            _ => shuffle.perform::<16>(frames, strands),
        });
    }
    let constants = program.pause(&strands[0]).operands;
    let mut warp = WaitingWarp::new();
    warp.operands = constants.map(|constant| [constant.unwrap_or_default(); 32]);
    for strands in warps {
        let mut group = 0;
        for strand in strands {
            let first = strand.thread as usize % 32;
            group |= strand.mask << first;
            for index in (1..MAILBOXES).filter(|&index| constants[index].is_none()) {
                copy_lanes(&mut warp.operands[index][first..], frames.mailbox(program, strand, index), strand.mask);
            }
        }
        let results = warp.results_of(collective, group);
        for strand in strands {
            for (index, results) in results.iter().enumerate() {
                copy_lanes(
                    frames.mailbox(program, strand, index),
                    &results[strand.thread as usize % 32..],
                    strand.mask,
                );
            }
        }
    }
}

/// Performs the collectives that are complete, and moves their lanes from `waiting` to `ready`.
pub fn release(
    worker_job: &WorkerJob,
    frames: &mut CallFrames,
    waiting: &mut Vec<Strand>,
    alive: &WarpMasks,
    ready: &mut Vec<Strand>,
) -> Result<(), ThreadFault> {
    let program = worker_job.job.program;
    waiting.sort_unstable_by_key(|strand| strand.thread);
    let mut warp = WaitingWarp::new();
    for strands in waiting.chunk_by_mut(|first, second| first.thread / 32 == second.thread / 32) {
        let mut present = 0;
        for strand in &*strands {
            let pause = program.pause(strand);
            let first = strand.thread as usize % 32;
            let PauseReason::Collective(collective) = pause.reason else { continue };
            present |= strand.mask << first;
            for lane in set_bits(strand.mask) {
                warp.collectives[first + lane] = collective;
                warp.ptx_offsets[first + lane] = pause.ptx_offset;
            }
            for (index, operands) in warp.operands.iter_mut().enumerate() {
                let constants = pause.operands[index].map(|constant| [constant; 16]);
                let mailbox = frames.mailbox(program, strand, index);
                copy_lanes(&mut operands[first..], constants.as_ref().map_or(mailbox, |all| all), strand.mask);
            }
        }
        let index = strands[0].thread as usize / 32;
        if let Some(lane) = set_bits(present).find(|&lane| warp.mask(lane) >> lane & 1 == 0) {
            let fault = Fault::Trap(fault::NOT_IN_MASK.into());
            return Err(ThreadFault { fault, thread: 32 * index + lane, ptx_offset: warp.ptx_offsets[lane] });
        }
        let done = warp.perform_complete(present, alive.0[index]);
        if let Some(mut watcher) = worker_job.watcher() {
            watcher.collectives(worker_job.job, (index, &warp), present, done)?;
        }
        for strand in strands {
            let first = strand.thread as usize % 32;
            let mask = strand.mask & done >> first;
            for (index, results) in warp.results.iter().enumerate() {
                copy_lanes(frames.mailbox(program, strand, index), &results[first..], mask);
            }
            if mask != 0 {
                ready.push(frames.split(program, strand, mask));
            }
        }
    }
    waiting.retain(|strand| strand.mask != 0);
    Ok(())
}

/// Performs `activemask` and moves the strands to `ready`. Each gets the lanes of its warp that reached the same
/// instruction in the same round.
pub fn report_active_masks(
    program: &Program,
    frames: &mut CallFrames,
    released: &mut Vec<Strand>,
    ready: &mut Vec<Strand>,
) {
    let key = |strand: &Strand| (strand.thread / 32, strand.point, strand.local);
    released.sort_unstable_by_key(key);
    for strands in released.chunk_by(|first, second| key(first) == key(second)) {
        let active: u32 = strands.iter().map(|strand| strand.mask << (strand.thread % 32)).sum();
        for strand in strands {
            set_bits(strand.mask).for_each(|lane| frames.mailbox(program, strand, 0)[lane] = active);
        }
    }
    ready.append(released);
}
