//! Decides which accesses the sanitizer has to watch, from what a launch may do with its memory.

use std::ops::Range;

use cugl_ptx::Space;

use crate::ir::{
    AccessKind, Action, Effect, ImageAccess, MbarrierOp, MemoryAccess, MemoryOrder, Origin, Site, Statement,
};
use crate::launch::Launch;

/// What can go wrong with an access to some memory, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Hazard {
    /// Nothing, because the launch cannot write the memory.
    None,
    Races,
    RacesAndUnwritten,
}

/// The hazards of one launch's memory. A kernel is compiled again for a launch in which they differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hazards {
    /// For each argument, the hazards of the memory that it points to and of its count.
    arguments: Vec<[Hazard; 2]>,
    /// The worst hazard of any global memory.
    global: Hazard,
    /// The worst hazard of any surface.
    surfaces: Hazard,
}

impl Hazards {
    /// `unwritten` lists the launch's unwritten global memory, in order.
    pub fn of(launch: &Launch, unwritten: &[Range<u64>]) -> Self {
        let hazard = |writes: bool, start: u64, bytes: usize| {
            let next = unwritten.get(unwritten.partition_point(|range| range.end <= start));
            match (writes, next.is_some_and(|range| range.start < start + bytes as u64)) {
                (false, _) => Hazard::None,
                (true, false) => Hazard::Races,
                (true, true) => Hazard::RacesAndUnwritten,
            }
        };
        let of_region = |index: Option<usize>| {
            index
                .map(|index| &launch.regions[index])
                .map_or(Hazard::None, |region| hazard(region.writes, region.start, region.bytes))
        };
        let arguments = Vec::from_iter(launch.arguments.iter().map(|argument| argument.regions.map(of_region)));
        let global = (0..launch.regions.len()).map(Some).map(of_region).fold(Hazard::Races, Hazard::max);
        let surfaces = launch.images.iter().map(|image| hazard(image.writes, image.address, image.bytes()));
        Self { arguments, global, surfaces: surfaces.max().unwrap_or(Hazard::None) }
    }

    fn of_access(&self, access: &MemoryAccess) -> Hazard {
        match (access.origin, access.space) {
            (Some(Origin::Argument { index, is_count }), _) => self.arguments[index][usize::from(is_count)],
            (Some(Origin::Parameter(_) | Origin::Variable { is_constant: true, .. }), _) => Hazard::None,
            (Some(Origin::Variable { .. }), _) => Hazard::Races,
            (_, Space::Constant) if !access.writes => Hazard::None,
            (_, Space::Global) => self.global,
            _ => Hazard::RacesAndUnwritten,
        }
    }

    /// Describes a statement's access to memory, or returns `None` if it has none that needs watching.
    pub(super) fn watched(&self, statement: &Statement) -> Option<(Site, Hazard)> {
        let load_or_store = |writes| if writes { AccessKind::Store } else { AccessKind::Load };
        let ptx_offset = statement.ptx_offset;
        let (kind, access) = match &statement.action {
            Action::Access(access) | Action::Effect(Effect::LoadPrefix(access)) => {
                (load_or_store(access.writes), access)
            }
            Action::Effect(Effect::Mbarrier(MbarrierOp::Initialise, access)) => (AccessKind::Store, access),
            Action::Effect(Effect::Mbarrier(MbarrierOp::Test, access)) => (AccessKind::Load, access),
            Action::Effect(Effect::Atomic(_, access) | Effect::Mbarrier(_, access)) => (AccessKind::Update, access),
            Action::Image(ImageAccess::Surface(access)) => {
                let kind = load_or_store(access.writes);
                let site = Site { ptx_offset, kind, order: MemoryOrder::Weak, element_bytes: access.bytes };
                return (self.surfaces != Hazard::None).then_some((site, self.surfaces));
            }
            _ => return None,
        };
        let hazard = self.of_access(access);
        let site = Site { ptx_offset, kind, order: access.order, element_bytes: access.element.bytes() };
        (hazard != Hazard::None).then_some((site, hazard))
    }
}
