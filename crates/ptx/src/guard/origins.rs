//! Guesses which arguments and variables each address derives from.
//!
//! The guess only chooses the regions that an access is checked against. A wrong one can cause a false error, but never
//! an access that is not checked.

use super::Analysed;
use super::allowed::{Kind, MemoryUse};
use super::expressions::{Expressions, NodeId, Op};
use super::ir::{Body, Region, RegionId, RegionKind};
use crate::Space;

/// Where a value comes from on the paths on which it derives from no region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    /// The kernel computes it from constants and indices.
    Computed,
    /// It is loaded from memory in which the kernel may have saved an address, such as its stack.
    Saved,
    /// It is loaded from global or constant memory, or passed by value.
    Stored,
}

/// A sorted set of regions.
type Regions = Vec<RegionId>;

pub(super) struct Origins {
    regions: Vec<Regions>,
    sources: Vec<Source>,
    /// For each region, whether its address may be in memory that the kernel reads.
    is_saved: Vec<bool>,
}

/// The inputs of an operation whose regions carry over to its result.
fn carriers(op: &Op) -> &[NodeId] {
    match op {
        Op::Subtract([minuend, _]) => std::slice::from_ref(minuend),
        Op::Multiply(_) | Op::Divide { .. } | Op::Remainder(..) | Op::Compare(_) | Op::Load { .. } => &[],
        _ => op.inputs(),
    }
}

fn find_regions(expressions: &Expressions, is_distance: impl Fn(&Op) -> bool) -> Vec<Regions> {
    expressions.solve(Regions::new(), |node, regions| match &expressions.nodes[node].op {
        &Op::Start(region, _) => vec![region],
        op if is_distance(op) => Regions::new(),
        op => {
            let mut all: Regions = carriers(op).iter().flat_map(|&input| &regions[input]).copied().collect();
            all.sort_unstable();
            all.dedup();
            all
        }
    })
}

impl Origins {
    pub fn new(function: &Analysed) -> Self {
        let Analysed { body, expressions, .. } = function;
        // A texel has nothing to do with the handle of its image, and the distance between two addresses in one region
        // is a plain number.
        let first = find_regions(expressions, |_| false);
        let is_image =
            |node: &NodeId| first[*node].iter().any(|&it| matches!(body.regions[it].kind, RegionKind::Image { .. }));
        let regions = find_regions(expressions, |op| match op {
            &Op::Subtract([minuend, subtrahend]) => first[minuend].len() == 1 && first[minuend] == first[subtrahend],
            Op::Exchange(inputs) => inputs.first().is_some_and(is_image),
            _ => false,
        });
        let is_global =
            |all: &Regions| !all.is_empty() && all.iter().all(|&it| body.regions[it].space == Space::Global);
        let sources = expressions.solve(Source::Computed, |node, sources| match expressions.nodes[node].op {
            Op::Load { space: Space::Global | Space::Constant, .. } => Source::Stored,
            Op::Load { space: Space::Parameter, address, .. } if expressions.constant_address(address).is_some() => {
                Source::Stored
            }
            Op::Load { space: Space::Generic, address, .. } if is_global(&regions[address]) => Source::Stored,
            Op::Load { .. } => Source::Saved,
            ref op => {
                // A number that is added to an address does not change where the address comes from.
                let is_choice = matches!(op, Op::Phi(_) | Op::Select(..));
                let counts = |input: &&NodeId| is_choice || regions[node].is_empty() || !regions[**input].is_empty();
                carriers(op).iter().filter(counts).map(|&input| sources[input]).max().unwrap_or(Source::Computed)
            }
        });

        let mut is_saved = Vec::from_iter(body.regions.iter().map(Region::is_argument));
        for instruction in function.instructions() {
            if let Kind::Memory(_) = instruction.kind {
                for stored in &instruction.sources[1..] {
                    stored.for_each_value(&mut |value| regions[value].iter().for_each(|&it| is_saved[it] = true));
                }
            }
        }
        Self { regions, sources, is_saved }
    }

    pub fn source(&self, node: NodeId) -> Source {
        self.sources[node]
    }

    /// The regions that a value may point into or name, among those that `fits` accepts.
    pub fn candidates(&self, node: NodeId, fits: impl Fn(RegionId) -> bool) -> Vec<RegionId> {
        let is_loaded = self.sources[node] != Source::Computed;
        let is_own = |region: &RegionId| self.regions[node].binary_search(region).is_ok();
        if !is_loaded {
            return self.regions[node].iter().copied().filter(|&region| fits(region)).collect();
        }
        (0..self.is_saved.len()).filter(|region| (self.is_saved[*region] || is_own(region)) && fits(*region)).collect()
    }
}

/// Whether an instruction can access a region's memory at all.
pub(super) fn can_access(body: &Body, memory: MemoryUse, region: RegionId) -> bool {
    let region = &body.regions[region];
    let is_supported = match region.space {
        Space::Global => !matches!(region.kind, RegionKind::Image { .. }),
        Space::Shared => memory.allows_shared,
        _ => memory.allows_private,
    };
    is_supported && (memory.space == region.space || memory.space == Space::Generic)
}
