//! Emits loads and stores of memory.
//!
//! Loads at constant offsets from one register form a *group*, if nothing between them has a side effect. The first of
//! them checks the whole group, and the others then need no check.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};
use cugl_ptx::Space;

use super::Emitter;
use super::checks::{Check, Spacing};
use super::transfer::{Addresses, Elements};
use super::value::GangValue;
use crate::analysis::Uniformity;
use crate::ir::{Action, MemoryAccess, Source, Statement};
use crate::run::{AccessGroup, CodeContext, MAX_COPY_BYTES, Operand, RuntimeTask, SCRATCH_BYTES};

/// The loads of a group are at most this far from its first one.
const MAX_DISTANCE: u64 = 1 << 24;

/// The host addresses at which a group's lowest load may be made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GroupAddresses {
    Known(Addresses),
    /// The addresses are `spaced` if `is_spaced` is not 0, and otherwise `listed`.
    Either {
        is_spaced: Value,
        spaced: Addresses,
        listed: Addresses,
    },
}

/// A load of a group whose first load has been emitted.
#[derive(PartialEq)]
pub(super) enum PendingLoad {
    /// The group's addresses, and the load's offset from them.
    Checked(GroupAddresses, i32),
    /// An earlier load has read this one's vectors along with its own.
    Loaded(Vec<Value>),
}

impl MemoryAccess {
    /// Whether an ordinary instruction of the host can make the access. A block runs on one host thread, so that holds
    /// for any access to its shared memory.
    fn is_plain(&self) -> bool {
        !self.order.is_atomic() || self.space == Space::Shared
    }

    fn elements(&self) -> Elements {
        Elements { ty: self.element, count: self.count }
    }

    /// Whether the same check can cover this access and another one from the same register.
    fn can_join(&self, other: &Self) -> bool {
        let distance = self.offset.abs_diff(other.offset);
        (self.space, self.origin, self.bytes()) == (other.space, other.origin, other.bytes())
            && distance <= MAX_DISTANCE
            && distance.is_multiple_of(self.bytes() as u64)
    }
}

/// The loads among `later` statements that can join the group of `first`, with their positions in `later`.
fn followers<'s>(
    first: &'s Statement,
    access: &'s MemoryAccess,
    later: &'s [Statement],
) -> impl Iterator<Item = (usize, &'s MemoryAccess)> {
    let address = first.sources[0];
    let keeps_address =
        move |statement: &Statement| !statement.results.iter().any(|&to| Source::Register(to) == address);
    let has_no_effect = |statement: &Statement| match &statement.action {
        Action::Move | Action::Compute(_) | Action::Special(_) | Action::Parameter(..) => true,
        Action::Access(other) => !other.writes && other.is_plain(),
        Action::Effect(_) | Action::Image(_) | Action::Watch(_) => false,
    };
    let run =
        later.iter().take_while(move |later| keeps_address(first) && keeps_address(later) && has_no_effect(later));
    run.enumerate().filter_map(move |(position, statement)| match &statement.action {
        Action::Access(other) if statement.sources[0] == address && access.can_join(other) => Some((position, other)),
        _ => None,
    })
}

/// Whether one copy can hold what a group and another load read, for this many lanes at this stride.
///
/// Loads of different lanes that overlap share a place in the copy. They are the same memory unless the lanes' index
/// has wrapped around in between, and shared memory is too small for both to be valid then.
fn can_copy(group: &AccessGroup, other: &MemoryAccess, stride: usize, lanes: usize) -> bool {
    let overlaps = |(member, _): &(MemoryAccess, usize)| {
        let distance = member.offset.abs_diff(other.offset) as usize;
        distance.is_multiple_of(stride) && distance < stride * lanes
    };
    stride * (lanes - 1) + group.bytes_with(other.offset) <= MAX_COPY_BYTES
        && (other.space == Space::Shared || !group.accesses.iter().any(overlaps))
}

impl Emitter<'_, '_> {
    /// Emits a load or a store, and returns its results, which have this `uniformity`. `later` has the rest of the
    /// basic block.
    pub(super) fn access(
        &mut self,
        (statement, later): (&Statement, &[Statement]),
        access: &MemoryAccess,
        sources: &[GangValue],
        uniformity: Uniformity,
    ) -> Vec<GangValue> {
        if !access.is_plain() {
            return self.call_runtime(statement, RuntimeTask::Access(*access), sources, uniformity);
        } else if access.writes {
            self.store(statement, access, sources, uniformity);
            return Vec::new();
        }
        let (addresses, offset) = match self.pending_loads.remove(&later.len()) {
            Some(PendingLoad::Loaded(parts)) => return vec![GangValue { uniformity, parts }],
            Some(PendingLoad::Checked(addresses, offset)) => (addresses, offset),
            None => self.check_loads(statement, later, access, &sources[0]),
        };
        let elements = access.elements();
        if let (GroupAddresses::Known(Addresses::Spaced(host, _)), Uniformity::Uniform) = (addresses, uniformity) {
            return self.load_uniform(elements, host, offset).into_iter().map(GangValue::uniform).collect();
        }
        let neighbours = self.neighbours(later, access, addresses, offset);
        let load = |this: &mut Self, addresses: Addresses| {
            let count = 1 + neighbours.len();
            if count > 1 && addresses.is_gather(elements.bytes()) {
                return this.load_lanes(Elements { count, ..elements }, addresses, offset);
            }
            (0..count).flat_map(|index| this.load_lanes(elements, addresses, offset + 4 * index as i32)).collect()
        };
        let mut values: Vec<_> = match addresses {
            GroupAddresses::Known(addresses) => load(self, addresses),
            GroupAddresses::Either { is_spaced, spaced, listed } => {
                let [gather, done] = [(); 2].map(|()| self.builder.create_block());
                self.require(is_spaced, gather);
                let values = load(self, spaced);
                self.finish_path(&values.concat(), done, gather);
                let values = load(self, listed);
                self.finish_path(&values.concat(), done, done);
                values.iter().map(|parts| self.block_parameters(done, parts)).collect()
            }
        };
        let early = values.split_off(access.count).into_iter().map(PendingLoad::Loaded);
        self.pending_loads.extend(neighbours.into_iter().zip(early));
        values.into_iter().map(|parts| GangValue { uniformity, parts }).collect()
    }

    /// For a gather of one word, finds the later loads of its group that read the next one or three words. Each lane
    /// can load them all with one instruction. Returns their keys in `pending_loads`.
    fn neighbours(&self, later: &[Statement], access: &MemoryAccess, group: GroupAddresses, offset: i32) -> Vec<usize> {
        let is_word = |access: &MemoryAccess| access.count == 1 && access.bytes() == 4;
        if !is_word(access) || matches!(group, GroupAddresses::Known(addresses) if !addresses.is_gather(4)) {
            return Vec::new();
        }
        let load_at = |offset: i32| {
            let pending = PendingLoad::Checked(group, offset);
            let is_match = |&key: &usize| {
                self.pending_loads.get(&key) == Some(&pending)
                    && matches!(&later[later.len() - 1 - key].action, Action::Access(other) if is_word(other))
            };
            self.pending_loads.keys().copied().filter(is_match).max()
        };
        let mut keys = Vec::from_iter([4, 8, 12].into_iter().map_while(|distance| load_at(offset + distance)));
        keys.truncate(if keys.len() == 3 { 3 } else { 1 });
        keys
    }

    /// Forms and checks the group that starts with a load. Returns the group's addresses and this load's offset from
    /// them, and leaves those of the other loads in `pending_loads`.
    fn check_loads(
        &mut self,
        first: &Statement,
        later: &[Statement],
        access: &MemoryAccess,
        address: &GangValue,
    ) -> (GroupAddresses, i32) {
        let address = self.wide_address(address);
        let lanes = self.gang.lanes;
        let mut group = AccessGroup::new(*access, first.ptx_offset);
        let spacing = Spacing::of(access.space, access.bytes(), address.uniformity);
        let spacing = spacing.filter(|spacing| spacing.stride as usize * lanes <= MAX_COPY_BYTES);
        // At the edge of an array, loads that are known to be evenly spaced read a copy.
        let copied_stride = spacing.filter(|spacing| !spacing.is_guess).map(|spacing| spacing.stride as usize);
        let copied_stride = copied_stride.filter(|&stride| stride != 0);

        // The scratch memory of a group stays in use until its last load.
        if self.pending_loads.is_empty() {
            self.scratch_used = 0;
        }
        let scratch = CodeContext::scratch(self.scratch_used);
        let mut members = Vec::new();
        if self.scratch_used + 2 * MAX_COPY_BYTES <= SCRATCH_BYTES {
            for (position, other) in followers(first, access, later) {
                let remaining = later.len() - position - 1;
                let fits = |stride| can_copy(&group, other, stride, lanes);
                if !self.pending_loads.contains_key(&remaining) && copied_stride.is_none_or(fits) {
                    group.add(*other, later[position].ptx_offset);
                    members.push((remaining, other.offset));
                }
            }
        }
        if !members.is_empty() {
            let bytes = copied_stride.map_or(0, |stride| stride * (lanes - 1) + group.bytes());
            self.scratch_used += bytes.next_multiple_of(size_of::<Operand>()).max(size_of::<Operand>());
        }
        let lowest = group.lowest.offset;
        let check = self.new_check(group, address, spacing);
        let addresses = self.group_addresses(check, scratch);
        let checked = |offset: i64| PendingLoad::Checked(addresses, (offset - lowest) as i32);
        self.pending_loads.extend(members.into_iter().map(|(remaining, offset)| (remaining, checked(offset))));
        (addresses, (access.offset - lowest) as i32)
    }

    /// Emits the check of a group of loads, which may use the memory at the offset `scratch` in the context.
    fn group_addresses(&mut self, mut check: Check, scratch: i32) -> GroupAddresses {
        let Some(spacing) = check.spacing else { return GroupAddresses::Known(self.check_scattered(&check, scratch)) };
        let [miss, done] = [(); 2].map(|()| self.builder.create_block());
        let host = self.check_spaced(&check, spacing, miss);
        let first = self.builder.append_block_param(done, I64);
        let spaced = Addresses::Spaced(first, spacing.stride);
        if !check.may_scatter() {
            self.finish_path(&[host], done, miss);
            check.group.copy = (spacing.stride != 0).then_some((scratch as usize, spacing.stride as usize));
            self.check_in_runtime(&check);
            let host = match check.group.copy {
                Some(_) => self.builder.ins().iadd_imm_s(self.context, i64::from(scratch)),
                None => self.first_host_address(),
            };
            self.finish_path(&[host], done, done);
            return GroupAddresses::Known(spaced);
        }
        let yes = self.constant(I32, 1);
        self.finish_path(&[host, yes], done, miss);
        let mut listed = self.check_scattered(&check, scratch);
        let base = listed.replace_base(first).unwrap_or(self.context);
        let no = self.constant(I32, 0);
        self.finish_path(&[base, no], done, done);
        GroupAddresses::Either { is_spaced: self.builder.append_block_param(done, I32), spaced, listed }
    }

    fn store(&mut self, statement: &Statement, access: &MemoryAccess, sources: &[GangValue], uniformity: Uniformity) {
        let (elements, values) = (access.elements(), &sources[1..]);
        let address = self.wide_address(&sources[0]);
        let spacing = Spacing::of(access.space, access.bytes(), address.uniformity);
        let check = self.new_check(AccessGroup::new(*access, statement.ptx_offset), address, spacing);
        let done = self.builder.create_block();
        if let Some(spacing) = spacing {
            let miss = self.builder.create_block();
            let host = self.check_spaced(&check, spacing, miss);
            let addresses = Addresses::Spaced(host, spacing.stride);
            if uniformity == Uniformity::Uniform {
                self.store_lane(elements, &Vec::from_iter(values.iter().map(|value| value.parts[0])), host);
            } else {
                self.store_active_lanes(elements, values, addresses);
            }
            self.finish_path(&[], done, miss);
        }
        let store_listed = |this: &mut Self| {
            let addresses = this.list_addresses(&check);
            this.store_active_lanes(elements, values, addresses);
        };
        if check.may_scatter() {
            store_listed(self)
        } else {
            self.rarely(store_listed)
        }
        self.finish_path(&[], done, done);
    }
}
