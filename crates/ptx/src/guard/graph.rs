//! The control-flow graph of a body: its order, its dominators and its loops.
//!
//! One basic block *dominates* another if every path from the entry to the other passes through it.

use super::ir::Body;

/// The rank of a block that cannot be reached.
const UNREACHED: usize = usize::MAX;

pub(super) struct Graph {
    /// The blocks that can be reached, in reverse postorder. Each comes after its dominators.
    pub order: Vec<usize>,
    /// Each block's index in `order`.
    rank: Vec<usize>,
    /// Each block's predecessors that can be reached, without duplicates.
    pub predecessors: Vec<Vec<usize>>,
    /// Each block's immediate dominator. The entry is its own.
    pub dominator: Vec<usize>,
    /// Each block's number in a preorder walk of the dominator tree, and the number of blocks that it dominates.
    subtree: Vec<(usize, usize)>,
}

/// A cycle in the graph.
pub(super) struct Loop {
    /// The block at which each iteration starts.
    pub header: usize,
    /// The blocks that branch back to the header.
    pub latches: Vec<usize>,
    /// Whether the loop can be entered only through its header.
    pub is_natural: bool,
}

fn reverse_postorder(body: &Body) -> Vec<usize> {
    let mut is_seen = vec![false; body.blocks.len()];
    let mut order = Vec::new();
    let mut path = vec![(0, body.blocks[0].terminator.targets().iter())];
    is_seen[0] = true;
    while let Some((block, targets)) = path.last_mut() {
        match targets.find(|&&target| !is_seen[target]) {
            Some(&target) => {
                is_seen[target] = true;
                path.push((target, body.blocks[target].terminator.targets().iter()));
            }
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}

impl Graph {
    pub fn new(body: &Body) -> Self {
        let order = reverse_postorder(body);
        let mut rank = vec![UNREACHED; body.blocks.len()];
        let mut predecessors = vec![Vec::new(); body.blocks.len()];
        for (index, &block) in order.iter().enumerate() {
            rank[block] = index;
            for &target in body.blocks[block].terminator.targets() {
                if predecessors[target].last() != Some(&block) {
                    predecessors[target].push(block);
                }
            }
        }
        let mut graph = Self { order, rank, predecessors, dominator: Vec::new(), subtree: Vec::new() };
        graph.find_dominators();
        graph.number_subtrees();
        graph
    }

    /// This is the iteration of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let mut dominator = vec![UNREACHED; self.rank.len()];
        dominator[0] = 0;
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &block in &self.order[1..] {
                let common = |mut first: usize, mut second: usize| {
                    while first != second {
                        let later = if self.rank[first] > self.rank[second] { &mut first } else { &mut second };
                        *later = dominator[*later];
                    }
                    first
                };
                let known = self.predecessors[block].iter().rev().copied().filter(|&from| dominator[from] != UNREACHED);
                let found = known.reduce(common).unwrap_or(UNREACHED);
                has_changed |= std::mem::replace(&mut dominator[block], found) != found;
            }
        }
        self.dominator = dominator;
    }

    fn number_subtrees(&mut self) {
        self.subtree = vec![(0, 1); self.rank.len()];
        for &block in self.order[1..].iter().rev() {
            self.subtree[self.dominator[block]].1 += self.subtree[block].1;
        }
        let mut next_child = vec![1; self.rank.len()];
        for &block in &self.order[1..] {
            let parent = self.dominator[block];
            self.subtree[block].0 = self.subtree[parent].0 + next_child[parent];
            next_child[parent] += self.subtree[block].1;
        }
    }

    /// Whether `first` dominates `second`, which a block also does to itself. Both must be reached.
    pub fn dominates(&self, first: usize, second: usize) -> bool {
        let (number, len) = self.subtree[first];
        (number..number + len).contains(&self.subtree[second].0)
    }

    /// The blocks in a preorder of the dominator tree.
    pub fn dominator_preorder(&self) -> Vec<usize> {
        let mut order = self.order.clone();
        order.sort_unstable_by_key(|&block| self.subtree[block].0);
        order
    }

    /// Returns the loop that starts at a block, if one does. Every cycle has the header of some loop.
    pub fn loop_at(&self, header: usize) -> Option<Loop> {
        let is_latch = |from: &usize| self.rank[*from] >= self.rank[header];
        let latches = Vec::from_iter(self.predecessors[header].iter().copied().filter(is_latch));
        let is_natural = latches.iter().all(|&latch| self.dominates(header, latch));
        (!latches.is_empty()).then_some(Loop { header, latches, is_natural })
    }
}
