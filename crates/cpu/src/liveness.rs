//! Finds the blocks at which each register is live.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::ir::{Function, MAILBOXES};

/// The registers that carry a value from one block to another. Each has a "place", which is its index among those.
pub(crate) struct Liveness {
    /// The register of each place.
    pub carried: Vec<usize>,
    /// The place of each register.
    pub places: Vec<Option<usize>>,
    /// For each place, the blocks that read it before they write it.
    pub readers: Vec<Vec<usize>>,
    /// For each block, the places that it writes and that are read later.
    pub written: Vec<Vec<usize>>,
    /// The places that are live while a thread is with the scheduler.
    pub paused: FixedBitSet,
    /// For each place, the runs of blocks at whose starts it is live. A table of all blocks and places would grow with the
    /// square of the function's size.
    live_in: Vec<Vec<Range<usize>>>,
    /// For each place, the blocks from the first to the last that has anything to do with it.
    spans: Vec<Range<usize>>,
}

/// For each block, a bound on the earliest block that can run after it: the start of the outermost loop around it.
fn earliest_reachable(function: &Function) -> Vec<usize> {
    let mut earliest = vec![0; function.blocks.len()];
    let mut lowest = usize::MAX;
    for (index, block) in function.blocks.iter().enumerate().rev() {
        lowest = block.exit.targets().iter().copied().fold(lowest.min(index), usize::min);
        earliest[index] = lowest;
    }
    // Loops may overlap, so that one leads back into an earlier one.
    for index in 0..earliest.len() {
        earliest[index] = earliest[earliest[index]];
    }
    earliest
}

fn runs_of(mut blocks: Vec<usize>) -> Vec<Range<usize>> {
    blocks.sort_unstable();
    blocks.chunk_by(|first, second| first + 1 == *second).map(|run| run[0]..run[0] + run.len()).collect()
}

impl Liveness {
    pub fn of(function: &Function) -> Self {
        let mut liveness = Self::without_ranges(function);
        let writers = liveness.writers(function);
        liveness.find_ranges(function, &writers);

        let resumed = function.resumed_blocks();
        liveness.paused.grow(liveness.carried.len());
        for place in 0..liveness.carried.len() {
            let is_paused = place < MAILBOXES || liveness.live_among(place, &resumed).next().is_some();
            liveness.paused.set(place, is_paused);
        }
        liveness
    }

    /// Gives a place to each register that some block reads before it writes it. The mailboxes come first.
    fn without_ranges(function: &Function) -> Self {
        let mut carried = Vec::from_iter(0..MAILBOXES);
        let mut places = Vec::from_iter((0..function.is_wide.len()).map(|it| (it < MAILBOXES).then_some(it)));
        let mut readers = vec![Vec::new(); MAILBOXES];
        let mut last_writer = vec![usize::MAX; places.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            for statement in &block.statements {
                for register in statement.reads().filter(|&register| last_writer[register] != index) {
                    let place = *places[register].get_or_insert_with(|| {
                        carried.push(register);
                        readers.push(Vec::new());
                        carried.len() - 1
                    });
                    push_once(&mut readers[place], index);
                }
                statement.to.iter().for_each(|&register| last_writer[register] = index);
            }
        }
        let written = vec![Vec::new(); function.blocks.len()];
        Self { carried, places, readers, written, paused: FixedBitSet::new(), live_in: Vec::new(), spans: Vec::new() }
    }

    /// For each place, the blocks that write it, in order.
    fn writers(&self, function: &Function) -> Vec<Vec<usize>> {
        let mut writers = vec![Vec::new(); self.carried.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            for place in block.statements.iter().flat_map(|it| &it.to).filter_map(|&register| self.places[register]) {
                push_once(&mut writers[place], index);
            }
        }
        writers
    }

    /// Walks back from each place's readers to its writers.
    fn find_ranges(&mut self, function: &Function, writers: &[Vec<usize>]) {
        let predecessors = super::order::predecessors(&function.blocks);
        let earliest = earliest_reachable(function);
        // For each block, the last place that was found to be live in it.
        let mut last_live = vec![usize::MAX; function.blocks.len()];
        for (place, writers) in writers.iter().enumerate() {
            let mut live = self.readers[place].clone();
            live.iter().for_each(|&block| last_live[block] = place);
            // A register that is written on only some paths holds nothing before its first write.
            let first_defined = writers.first().map_or(usize::MAX, |&writer| earliest[writer]);
            let mut visited = 0;
            if place < MAILBOXES {
                // The scheduler writes and reads these.
                writers.iter().for_each(|&writer| self.written[writer].push(place));
                visited = live.len();
            }
            while let Some(&block) = live.get(visited) {
                visited += 1;
                for &before in predecessors[block].iter().filter(|&&before| before >= first_defined) {
                    if writers.binary_search(&before).is_ok() {
                        push_once(&mut self.written[before], place);
                    } else if last_live[before] != place {
                        last_live[before] = place;
                        live.push(before);
                    }
                }
            }
            let involved = || live.iter().chain(writers).copied();
            self.spans.push(involved().min().unwrap_or(0)..involved().max().map_or(0, |last| last + 1));
            self.live_in.push(runs_of(live));
        }
    }

    /// Whether a place is live at the start of a block.
    pub fn is_live(&self, place: usize, block: usize) -> bool {
        let runs = &self.live_in[place];
        runs.get(runs.partition_point(|run| run.end <= block)).is_some_and(|run| run.contains(&block))
    }

    /// Those of some sorted blocks at whose starts a place is live.
    pub fn live_among(&self, place: usize, blocks: &[usize]) -> impl Iterator<Item = usize> {
        let position = |bound: usize| blocks.partition_point(|&block| block < bound);
        self.live_in[place].iter().flat_map(move |run| &blocks[position(run.start)..position(run.end)]).copied()
    }

    /// No block outside these reads the place, writes it or has it live.
    pub fn span(&self, place: usize) -> Range<usize> {
        self.spans[place].clone()
    }
}

/// Adds to a list that is built in order, unless it already ends with the item.
fn push_once(list: &mut Vec<usize>, item: usize) {
    if list.last() != Some(&item) {
        list.push(item);
    }
}
