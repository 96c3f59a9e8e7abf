//! Finds the basic blocks at which each register is live.

use std::ops::Range;

use fixedbitset::FixedBitSet;

use super::block_order::predecessors;
use crate::ir::{IrFunction, MAILBOXES};

/// The liveness of the *carried* registers: those that carry a value from one block to another. Most registers are used
/// within one block, so the carried ones are numbered separately, with an *id*.
pub(crate) struct Liveness {
    /// The register that each id stands for.
    pub carried: Vec<usize>,
    /// Each register's id, if it is carried.
    pub ids: Vec<Option<usize>>,
    /// For each id, the blocks that read the register before they write it.
    pub readers: Vec<Vec<usize>>,
    /// For each block, the ids of the registers that it writes and that are read later.
    pub written: Vec<Vec<usize>>,
    /// The ids of the registers that are live across a pause.
    pub paused: FixedBitSet,
    /// For each id, the runs of blocks at whose starts the register is live. A table of all blocks and ids would grow
    /// with the square of the function's size.
    live_in: Vec<Vec<Range<usize>>>,
    /// For each id, the range of blocks outside which the register is not read, written or live.
    spans: Vec<Range<usize>>,
}

/// For each block, a bound on the earliest block that can run after it: the start of the outermost loop around it.
fn earliest_reachable(function: &IrFunction) -> Vec<usize> {
    let mut earliest = vec![0; function.blocks.len()];
    let mut lowest = usize::MAX;
    for (index, block) in function.blocks.iter().enumerate().rev() {
        lowest = block.terminator.targets().iter().copied().fold(lowest.min(index), usize::min);
        earliest[index] = lowest;
    }
    // Loops may overlap, so that one leads back into an earlier one.
    for index in 0..earliest.len() {
        earliest[index] = earliest[earliest[index]];
    }
    earliest
}

/// Groups block indices into runs of consecutive ones.
fn runs_of(mut blocks: Vec<usize>) -> Vec<Range<usize>> {
    blocks.sort_unstable();
    blocks.chunk_by(|first, second| first + 1 == *second).map(|run| run[0]..run[0] + run.len()).collect()
}

impl Liveness {
    pub fn of(function: &IrFunction) -> Self {
        let mut liveness = Self::without_ranges(function);
        let writers = liveness.writers(function);
        liveness.find_ranges(function, &writers);

        let resumed = function.resumed_blocks();
        liveness.paused.grow(liveness.carried.len());
        for id in 0..liveness.carried.len() {
            let is_paused = id < MAILBOXES || liveness.live_among(id, &resumed).next().is_some();
            liveness.paused.set(id, is_paused);
        }
        liveness
    }

    /// Assigns an id to each register that some block reads before it writes it. The mailboxes come first.
    fn without_ranges(function: &IrFunction) -> Self {
        let mut carried = Vec::from_iter(0..MAILBOXES);
        let mut ids = Vec::from_iter((0..function.is_wide.len()).map(|n| (n < MAILBOXES).then_some(n)));
        let mut readers = vec![Vec::new(); MAILBOXES];
        let mut last_writer = vec![usize::MAX; ids.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            for statement in &block.statements {
                for register in statement.reads().filter(|&register| last_writer[register] != index) {
                    let id = *ids[register].get_or_insert_with(|| {
                        carried.push(register);
                        readers.push(Vec::new());
                        carried.len() - 1
                    });
                    push_once(&mut readers[id], index);
                }
                for &register in &statement.results {
                    last_writer[register] = index;
                }
            }
        }
        let written = vec![Vec::new(); function.blocks.len()];
        Self { carried, ids, readers, written, paused: FixedBitSet::new(), live_in: Vec::new(), spans: Vec::new() }
    }

    /// For each id, the blocks that write the register, in increasing order.
    fn writers(&self, function: &IrFunction) -> Vec<Vec<usize>> {
        let mut writers = vec![Vec::new(); self.carried.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            let results = block.statements.iter().flat_map(|statement| &statement.results);
            for id in results.filter_map(|&register| self.ids[register]) {
                push_once(&mut writers[id], index);
            }
        }
        writers
    }

    /// Finds where each register is live, by walking back from its readers to its writers.
    fn find_ranges(&mut self, function: &IrFunction, writers: &[Vec<usize>]) {
        let predecessors = predecessors(&function.blocks);
        let earliest = earliest_reachable(function);
        // For each block, the last id that was found to be live in it.
        let mut last_live = vec![usize::MAX; function.blocks.len()];
        for (id, writers) in writers.iter().enumerate() {
            let mut live = self.readers[id].clone();
            live.iter().for_each(|&block| last_live[block] = id);
            // A register that is written on only some paths holds nothing before its first write.
            let first_defined = writers.first().map_or(usize::MAX, |&writer| earliest[writer]);
            let mut visited = 0;
            if id < MAILBOXES {
                // The scheduler reads and writes the mailboxes, so every write counts, and no walk is needed.
                writers.iter().for_each(|&writer| self.written[writer].push(id));
                visited = live.len();
            }
            while let Some(&block) = live.get(visited) {
                visited += 1;
                for &before in predecessors[block].iter().filter(|&&before| before >= first_defined) {
                    if writers.binary_search(&before).is_ok() {
                        push_once(&mut self.written[before], id);
                    } else if last_live[before] != id {
                        last_live[before] = id;
                        live.push(before);
                    }
                }
            }
            let involved = || live.iter().chain(writers).copied();
            self.spans.push(involved().min().unwrap_or(0)..involved().max().map_or(0, |last| last + 1));
            self.live_in.push(runs_of(live));
        }
    }

    /// Whether a carried register is live at the start of a block.
    pub fn is_live(&self, id: usize, block: usize) -> bool {
        let runs = &self.live_in[id];
        runs.get(runs.partition_point(|run| run.end <= block)).is_some_and(|run| run.contains(&block))
    }

    /// Filters `blocks`, which must be sorted, to those at whose starts a carried register is live.
    pub fn live_among(&self, id: usize, blocks: &[usize]) -> impl Iterator<Item = usize> {
        let position = |bound: usize| blocks.partition_point(|&block| block < bound);
        self.live_in[id].iter().flat_map(move |run| &blocks[position(run.start)..position(run.end)]).copied()
    }

    /// The range of blocks outside which a carried register is not read, written or live.
    pub fn span(&self, id: usize) -> Range<usize> {
        self.spans[id].clone()
    }
}

/// Adds to a list that is built in order, unless it already ends with the item.
fn push_once(list: &mut Vec<usize>, item: usize) {
    if list.last() != Some(&item) {
        list.push(item);
    }
}
