//! Finds the values that an integer can have, and its alignment. An access that these prove to be valid needs no check.

use std::collections::HashMap;

use super::expressions::{Comparison, Condition, Expressions, NodeId, Op};
use super::graph::Graph;
use super::ir::{Body, RegionId, Terminator};
use crate::Space;

/// How many operations back from an address the conditions of branches are taken into account.
const MAX_DEPTH: usize = 6;

/// A loop with more iterations than this counts as having no known end.
const MAX_ITERATIONS: i128 = 4096;

/// Says that a value of `n` bits is `start + x` modulo 2ⁿ, for some `x` from `low` to `high` inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    /// The region whose address in this state space is the start. `None` stands for 0.
    pub start: Option<(RegionId, Space)>,
    pub low: i128,
    pub high: i128,
}

impl Range {
    fn between(low: i128, high: i128) -> Self {
        Self { start: None, low, high }
    }

    /// Every number of this size, which is at most 64 bits for any node that is used in an address.
    fn full(bits: u32, is_signed: bool) -> Self {
        let count = 1 << bits.min(64);
        let low = if is_signed { -count / 2 } else { 0 };
        Self::between(low, low + count - 1)
    }

    /// Returns the range of the number that the value's lowest `bits` stand for.
    fn as_number(self, bits: u32, is_signed: bool) -> Self {
        let full = Self::full(bits, is_signed);
        let low = full.low + (self.low - full.low).rem_euclid(full.high - full.low + 1);
        let high = low + (self.high - self.low);
        if self.start.is_none() && high <= full.high { Self::between(low, high) } else { full }
    }

    /// Keeps the bounds small enough that no operation on them overflows.
    fn limited(self, bits: u32) -> Self {
        if self.low.abs().max(self.high.abs()) < 1 << 65 { self } else { Self::full(bits, false) }
    }

    fn union(self, other: Self) -> Option<Self> {
        (self.start == other.start).then(|| Self {
            low: self.low.min(other.low),
            high: self.high.max(other.high),
            ..self
        })
    }

    fn product(self, other: Self) -> Option<Self> {
        let mut corners =
            [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)]
                .map(|(first, second)| first.checked_mul(second).filter(|product| product.unsigned_abs() < 1 << 100));
        corners.sort_unstable();
        self.start.or(other.start).is_none().then_some(Self::between(corners[0]?, corners[3]?))
    }
}

/// A range that a number is in, in one basic block and in all that it dominates.
struct Constraint {
    block: usize,
    is_signed: bool,
    range: Range,
}

pub(super) struct Ranges<'e> {
    expressions: &'e Expressions,
    graph: &'e Graph,
    /// The range that each node has wherever it is used.
    ranges: Vec<Range>,
    constraints: HashMap<NodeId, Vec<Constraint>>,
    /// For each node, how many of its lowest bits are known to be zero.
    trailing_zeros: Vec<u32>,
}

impl<'e> Ranges<'e> {
    pub fn new(body: &Body, graph: &'e Graph, expressions: &'e Expressions) -> Self {
        let ranges = expressions.nodes.iter().map(|node| Range::full(node.bits, false)).collect();
        let trailing_zeros = trailing_zeros(body, expressions);
        let mut all = Self { expressions, graph, ranges, constraints: HashMap::new(), trailing_zeros };
        let mut iterations = HashMap::new();
        for &node in &expressions.order {
            let block = expressions.nodes[node].block;
            let counted = all.induction(body, node).and_then(|(initial, step)| {
                let repeats = (*iterations.entry(block).or_insert_with(|| all.max_repeats(body, block)))?;
                let Range { start, low, high } = all.ranges[initial];
                let distance = repeats * i128::from(step);
                Some(Range { start, low: low + distance.min(0), high: high + distance.max(0) })
            });
            // A phi's input from a latch has not been computed yet, so it still has the full range.
            let range = counted.unwrap_or_else(|| all.compute(node, &|input| all.ranges[input]));
            all.ranges[node] = range.limited(expressions.nodes[node].bits);
        }
        for &block in &graph.order {
            if let [predecessor] = graph.predecessors[block][..] {
                for condition in all.conditions_on_edge(body, predecessor, block) {
                    all.constrain(block, condition);
                }
            }
        }
        all
    }

    /// Whether a node is always a multiple of `bytes`, which is a power of two.
    pub fn is_multiple(&self, node: NodeId, bytes: u64) -> bool {
        self.trailing_zeros[node] >= bytes.trailing_zeros()
    }

    /// The range of a node in a basic block, given the branches that lead there.
    pub fn in_block(&self, node: NodeId, block: usize) -> Range {
        self.refined(node, block, MAX_DEPTH)
    }

    fn refined(&self, node: NodeId, block: usize, depth: usize) -> Range {
        let node = self.expressions.original(node);
        let bits = self.expressions.nodes[node].bits;
        // A phi's inputs may be from an earlier iteration, for which the conditions need not have held.
        let mut range = match self.expressions.op(node) {
            Op::Phi(_) => self.ranges[node],
            _ if depth == 0 => self.ranges[node],
            _ => self.compute(node, &|input| self.refined(input, block, depth - 1)).limited(bits),
        };
        for constraint in self.constraints.get(&node).into_iter().flatten() {
            let own = range.as_number(bits, constraint.is_signed);
            let both = Range::between(own.low.max(constraint.range.low), own.high.min(constraint.range.high));
            if range.start.is_none() && both.low <= both.high && self.graph.dominates(constraint.block, block) {
                range = both;
            }
        }
        range
    }

    /// Computes a node's range from those of its inputs.
    fn compute(&self, node: NodeId, range_of: &dyn Fn(NodeId) -> Range) -> Range {
        let bits = self.expressions.nodes[node].bits;
        let number = |input, is_signed| range_of(input).as_number(bits, is_signed);
        let range = match self.expressions.nodes[node].op {
            Op::Constant(value) => Some(Range::between(value.into(), value.into())),
            Op::Start(region, space) => Some(Range { start: Some((region, space)), low: 0, high: 0 }),
            Op::Special { max, .. } => max.map(|max| Range::between(0, max.into())),
            Op::Copy(input) => Some(range_of(input)),
            Op::Add(operands) => {
                let [first, second] = operands.map(range_of);
                let start = first.start.or(second.start);
                let sum = Range { start, low: first.low + second.low, high: first.high + second.high };
                first.start.and(second.start).is_none().then_some(sum)
            }
            Op::Subtract(operands) => {
                let [first, second] = operands.map(range_of);
                let difference = Range { low: first.low - second.high, high: first.high - second.low, ..first };
                second.start.is_none().then_some(difference)
            }
            Op::Multiply([first, second]) => range_of(first).product(range_of(second)),
            Op::And([first, second]) => {
                Some(Range::between(0, number(first, false).high.min(number(second, false).high)))
            }
            Op::Or([first, second]) => Some(Range::between(0, number(first, false).high + number(second, false).high))
                .filter(|range| range.high <= Range::full(bits, false).high),
            Op::Divide { dividend, divisor, is_signed } => {
                let Range { low, high, .. } = number(dividend, is_signed);
                Some(Range::between(low.div_euclid(divisor.into()), high.div_euclid(divisor.into())))
            }
            Op::Remainder(_, divisor) => Some(Range::between(0, i128::from(divisor) - 1)),
            Op::Min { operands, is_signed } => {
                let [first, second] = operands.map(|operand| number(operand, is_signed));
                Some(Range::between(first.low.min(second.low), first.high.min(second.high)))
            }
            Op::Max { operands, is_signed } => {
                let [first, second] = operands.map(|operand| number(operand, is_signed));
                Some(Range::between(first.low.max(second.low), first.high.max(second.high)))
            }
            Op::Convert { from, bits, is_signed } => Some(range_of(from).as_number(bits, is_signed)),
            Op::Select([first, second], _) => range_of(first).union(range_of(second)),
            Op::Phi(ref inputs) => {
                inputs.iter().map(|&it| Some(range_of(it))).reduce(|all, it| all?.union(it?)).flatten()
            }
            Op::Load { bits: loaded @ (8 | 16), is_signed, .. } => Some(Range::full(loaded, is_signed)),
            _ => None,
        };
        range.unwrap_or(Range::full(bits, false))
    }

    /// The comparisons that hold when a thread goes from one basic block to another.
    fn conditions_on_edge(&self, body: &Body, from: usize, to: usize) -> Vec<Condition> {
        match body.blocks[from].terminator {
            Terminator::Branch(predicate, [taken, other]) if taken != other => {
                self.expressions.conditions(predicate, to == taken)
            }
            _ => Vec::new(),
        }
    }

    fn constrain(&mut self, block: usize, Condition { comparison, is_signed, operands }: Condition) {
        let bits = self.expressions.nodes[operands[0]].bits;
        let full = Range::full(bits, is_signed);
        let [first, second] = operands.map(|operand| self.ranges[operand].as_number(bits, is_signed));
        let gap = i128::from(comparison == Comparison::Less);
        let ranges = match comparison {
            Comparison::Equal => [second, first],
            Comparison::NotEqual => return,
            _ => [Range::between(full.low, second.high - gap), Range::between(first.low + gap, full.high)],
        };
        for (operand, range) in operands.into_iter().zip(ranges).filter(|&(_, range)| range != full) {
            self.constraints.entry(operand).or_default().push(Constraint { block, is_signed, range });
        }
    }

    /// If a node is a loop's phi that grows by a constant in each iteration, returns its first value and that constant.
    fn induction(&self, body: &Body, node: NodeId) -> Option<(NodeId, i64)> {
        let Op::Phi(_) = self.expressions.nodes[node].op else { return None };
        let header = self.expressions.nodes[node].block;
        let phi = body.blocks[header].phis.iter().find(|phi| phi.result == node)?;
        let is_latch = |block| self.graph.dominates(header, block);
        let (initial, next) = match phi.inputs[..] {
            [(entry, initial), (latch, next)] | [(latch, next), (entry, initial)]
                if is_latch(latch) && !is_latch(entry) =>
            {
                (initial, next)
            }
            _ => return None,
        };
        let (previous, step) = self.expressions.split_constant(next);
        (previous == node).then_some((initial, step))
    }

    /// Returns how often a loop can branch back to its header, if it counts from one constant to another.
    fn max_repeats(&self, body: &Body, header: usize) -> Option<i128> {
        let latch = *self.graph.predecessors[header].iter().find(|&&from| self.graph.dominates(header, from))?;
        let repeats = |Condition { comparison, is_signed, operands }| {
            // Each operand is `first + step * iteration`.
            let sequence = |operand| {
                if let Some(constant) = self.expressions.constant(operand) {
                    return Some((i128::from(constant), 0));
                }
                let (phi, offset) = self.expressions.split_constant(operand);
                let (initial, step) =
                    self.induction(body, phi).filter(|_| self.expressions.nodes[phi].block == header)?;
                Some((i128::from(self.expressions.constant(initial)?) + i128::from(offset), i128::from(step)))
            };
            let sequences = [sequence(operands[0])?, sequence(operands[1])?];
            let bits = self.expressions.nodes[operands[0]].bits;
            (0..MAX_ITERATIONS).find(|iteration| {
                let values = sequences.map(|(first, step)| first + step * iteration);
                let [first, second] = values.map(|value| Range::between(value, value).as_number(bits, is_signed).low);
                !match comparison {
                    Comparison::Equal => first == second,
                    Comparison::NotEqual => first != second,
                    Comparison::Less => first < second,
                    Comparison::LessOrEqual => first <= second,
                }
            })
        };
        self.conditions_on_edge(body, latch, header).into_iter().filter_map(repeats).min()
    }
}

fn trailing_zeros(body: &Body, expressions: &Expressions) -> Vec<u32> {
    /// No access needs more alignment than this many zero bits give. Every state space's window has as much.
    const ENOUGH: u32 = 8;
    expressions.solve(ENOUGH, |node, zeros| {
        let op = &expressions.nodes[node].op;
        let inputs = op.inputs().iter().map(|&input| zeros[input]);
        let known = match *op {
            Op::Constant(value) => value.trailing_zeros(),
            Op::Start(region, _) => body.regions[region].align.trailing_zeros(),
            Op::Multiply(_) => inputs.sum(),
            Op::And(_) => inputs.max().unwrap_or(0),
            Op::Copy(_) | Op::Add(_) | Op::Subtract(_) | Op::Or(_) | Op::Min { .. } | Op::Max { .. } => {
                inputs.min().unwrap_or(0)
            }
            Op::Convert { .. } | Op::Select(..) | Op::Phi(_) | Op::Cast(_) => inputs.min().unwrap_or(0),
            _ => 0,
        };
        known.min(ENOUGH)
    })
}
