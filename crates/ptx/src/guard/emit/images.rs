//! Prints the checks of texture and surface instructions.
//!
//! A texture unit clamps or wraps its coordinates, and a surface does too outside `.trap` mode. So most instructions
//! need only a handle that is one of the launch's, to an image of the right kind.

use super::Emitter;
use super::writer::Text;
use crate::Space;
use crate::fault::{self, Geometry};
use crate::guard::allowed::ImageUse;
use crate::guard::bounds::{Bound, Quantity, uses};
use crate::guard::expressions::Op;
use crate::guard::ir::{Instruction, Operand, RegionId, RegionKind, ValueId};
use crate::guard::report::{ImageNeeds, Site};
use crate::guard::{Refusal, Result};

/// The images that a handle may name.
struct Handle {
    value: ValueId,
    /// Each image's region, and the index of its parameter.
    candidates: Vec<(RegionId, usize)>,
    /// Whether the handle is known to be that of the one candidate.
    is_known: bool,
    /// The [`uses`] that the image has in every launch.
    guaranteed: u32,
}

fn needs_of(image: ImageUse) -> ImageNeeds {
    let (kind, geometry, is_texture, access) = match image {
        ImageUse::Query { is_texture } => (uses::query(is_texture), Geometry::Flat, is_texture, None),
        ImageUse::Lookup { geometry, is_fetch: true } => (uses::FETCH, geometry, true, None),
        ImageUse::Lookup { geometry, .. } => (uses::access(geometry, true), geometry, true, None),
        ImageUse::Surface { geometry, access, .. } => (uses::access(geometry, false), geometry, false, Some(access)),
    };
    ImageNeeds { kind, geometry, is_texture, access }
}

impl Emitter<'_, '_> {
    fn handle(&self, value: ValueId, is_texture: bool) -> Handle {
        let image = |region: RegionId| match self.kernel.body.regions[region].kind {
            RegionKind::Image { parameter, is_texture, geometry } => Some((parameter, is_texture, geometry)),
            _ => None,
        };
        if let Op::Start(region, _) = *self.kernel.expressions.op(value)
            && let Some((parameter, is_texture, geometry)) = image(region)
        {
            let guaranteed = geometry.map_or(0, |geometry| uses::reads(geometry, is_texture));
            return Handle { value, candidates: vec![(region, parameter)], is_known: true, guaranteed };
        }
        let regions =
            self.planner.origins.candidates(value, |region| image(region).is_some_and(|it| it.1 == is_texture));
        let candidates = regions.into_iter().filter_map(|region| Some((region, image(region)?.0))).collect();
        Handle { value, candidates, is_known: false, guaranteed: 0 }
    }

    /// Returns `of(parameter)` for the image that a handle names, or `otherwise` if it names none.
    fn for_image(&mut self, handle: &Handle, otherwise: &str, mut of: impl FnMut(&mut Self, usize) -> Text) -> Text {
        if handle.is_known {
            return of(self, handle.candidates[0].1);
        }
        let mut chosen = otherwise.to_owned();
        for &(region, parameter) in &handle.candidates {
            let [value, own] = [self.out.register(handle.value, 64), self.out.start(region, Space::Global, 64)];
            let is_this = self.out.compute(1, "setp.eq.u64", &[&value, &own]);
            let quantity = of(self, parameter);
            chosen = self.out.select(32, &is_this, &quantity, &chosen);
        }
        self.out.compute(32, "mov.u32", &[&chosen])
    }

    fn quantity(&mut self, handle: &Handle, quantity: Quantity) -> Text {
        self.for_image(handle, "0", |this, parameter| {
            this.out.bound(Bound { pointer: Some((parameter as u32, 0)), quantity }, 32)
        })
    }

    pub(super) fn check_image(&mut self, instruction: &Instruction, image: ImageUse) -> Result<()> {
        let offset = instruction.offset;
        let (value, coordinates) = match &instruction.sources[0] {
            Operand::Image(handle, coordinates) => (*handle, &coordinates[..]),
            Operand::Address(handle, _) => (*handle, &[][..]),
            _ => unreachable!("`flatten` checked the operands"),
        };
        if self.planner.is_stored(value) || self.kernel.body.register_bits(value) != Some(64) {
            return Err(Refusal { what: "uses a surface or texture object that is not a parameter".into(), offset });
        }
        let needs = needs_of(image);
        let handle = self.handle(value, needs.is_texture);
        // A surface's x, y and z. In the instruction, a layer comes first.
        let order: &[usize] = match needs.geometry {
            _ if needs.access.is_none() => &[],
            Geometry::Layered => &[1, 2, 0],
            Geometry::Volume => &[0, 1, 2],
            _ => &[0, 1],
        };
        let at = Vec::from_iter(order.iter().filter_map(|&index| coordinates[index].value()));

        let mut failures = Vec::new();
        let required = needs.kind | if needs.access.is_some_and(|access| access.writes) { uses::WRITE } else { 0 };
        if required & !handle.guaranteed != 0 && !self.was_checked(value, required) {
            let all = self.quantity(&handle, Quantity::Uses);
            let present = self.out.compute(32, "and.b32", &[&all, &required.to_string()]);
            failures.push(self.out.compute(1, "setp.ne.u32", &[&present, &required.to_string()]));
        }
        if let ImageUse::Surface { access, traps, .. } = image {
            let last_byte = (access.bytes - 1).to_string();
            if !self.planner.ranges.is_multiple(at[0], access.bytes) {
                let x = self.out.register(at[0], 32);
                let low = self.out.compute(32, "and.b32", &[&x, &last_byte]);
                failures.push(self.out.compute(1, "setp.ne.u32", &[&low, "0"]));
            }
            for (axis, &coordinate) in at.iter().enumerate().filter(|_| traps) {
                let mut coordinate = self.out.register(coordinate, 32);
                if axis == 0 {
                    coordinate = self.out.compute(32, "or.b32", &[&coordinate, &last_byte]);
                }
                let side = self.quantity(&handle, Quantity::Side(axis));
                failures.push(self.out.compute(1, "setp.ge.u32", &[&coordinate, &side]));
            }
        }
        if !failures.is_empty() {
            let has_failed = self.out.combine("or.pred", failures);
            self.fail_if(&has_failed, |this| this.report_image(&handle, needs, &at, offset));
        }
        Ok(())
    }

    fn report_image(&mut self, handle: &Handle, needs: ImageNeeds, at: &[ValueId], offset: usize) {
        let unknown = self.site(Site::Fixed { problem: fault::UNKNOWN_IMAGE.into(), is_trap: false, offset });
        let site =
            self.for_image(handle, &unknown, |this, parameter| this.site(Site::Image { parameter, needs, offset }));
        if needs.access.is_none() {
            return self.out.report(&site, ["0"; 4]);
        }
        let zero = self.out.compute(32, "mov.u32", &["0"]);
        let [x, y, z] = [0, 1, 2].map(|axis| at.get(axis).map_or(zero.clone(), |&value| self.out.register(value, 32)));
        let [row, height, depth] = [0, 1, 2].map(|axis| self.quantity(handle, Quantity::Side(axis)));
        let all_uses = self.quantity(handle, Quantity::Uses);
        let pairs = [[x, y], [z, depth], [row, height], [all_uses, zero]];
        let values = pairs.map(|[lower, upper]| self.out.compute(64, "mov.b64", &[&format!("{{{lower}, {upper}}}")]));
        self.out.report(&site, values.each_ref().map(String::as_str));
    }
}
