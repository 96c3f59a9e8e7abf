//! Emits loads and stores, with their checks.
//!
//! Each load or store in the code has an [`AccessCache`], which holds the bounds of the memory that it used last. So no
//! analysis has to know where a pointer came from. An access has up to three paths, and tries them in turn:
//!
//! 1. If the lanes' addresses are evenly spaced, one comparison checks them all.
//! 2. Otherwise each vector of addresses is checked, and the lanes gather or scatter.
//! 3. On a miss, a runtime call finds the memory and refills the cache, or reports a fault.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Block, InstBuilder, Value};
use cugl_ptx::Space;

use super::value::GangValue;
use super::{CHECKED, Emitter, TRUSTED, arguments};
use crate::analysis::Uniformity;
use crate::ir::{MemoryAccess, Statement};
use crate::run::{AccessCache, CodeContext, RuntimeTask, Strand};

/// Addresses that are further apart than this are checked separately.
const MAX_STRIDE: i64 = 1 << 20;

/// The access that is being emitted.
struct AccessPlan<'p> {
    access: &'p MemoryAccess,
    /// The values that a store writes. A load has none.
    values: &'p [GangValue],
    is_uniform: bool,
    /// The byte offset of its cache among the worker's.
    cache: i32,
}

impl Emitter<'_, '_> {
    /// Emits a load or a store, and returns its results, which have this `uniformity`.
    pub(super) fn access(
        &mut self,
        statement: &Statement,
        access: &MemoryAccess,
        sources: &[GangValue],
        uniformity: Uniformity,
    ) -> Vec<GangValue> {
        if access.order.is_atomic() {
            let task = RuntimeTask::Access { access: *access, cache: None };
            return self.call_runtime(statement, task, sources, uniformity);
        }
        let address = self.wide_address(&sources[0]);
        let (step, stride) = spacing(access, address.uniformity, uniformity).unzip();
        let cache = self.tables.caches;
        let span = access.bytes() + stride.unwrap_or(0) as usize * (self.gang.lanes - 1);
        self.tables.caches += 1;
        let is_uniform = uniformity == Uniformity::Uniform;
        let plan =
            AccessPlan { access, values: &sources[1..], is_uniform, cache: (cache * size_of::<AccessCache>()) as i32 };

        let done = self.builder.create_block();
        let types = self.part_types(uniformity, access.element.is_wide());
        let mut result = || GangValue {
            uniformity,
            parts: types.iter().map(|&ty| self.builder.append_block_param(done, ty)).collect(),
        };
        let results = statement.results.iter().map(|_| result()).collect();
        let may_be_local = matches!(access.space, Space::Local | Space::Generic);
        let gathers = !is_uniform && (may_be_local || !matches!(step, Some(Some(_))));
        if let Some((step, stride)) = step.zip(stride) {
            let miss = self.builder.create_block();
            let parts = self.strided(&plan, &address, step.is_none(), stride, [miss, done]);
            self.finish_path(&parts, done, miss, !gathers);
        }
        if gathers {
            let miss = self.builder.create_block();
            let parts = self.gather_or_scatter(&plan, &address, may_be_local, miss);
            self.finish_path(&parts, done, miss, true);
        }
        let task = RuntimeTask::Access { access: *access, cache: Some((cache, span)) };
        let slow = self.call_runtime(statement, task, sources, uniformity);
        self.builder.set_cold_block(self.builder.current_block().expect("a block is being emitted"));
        self.finish_path(&Vec::from_iter(slow.into_iter().flat_map(|value| value.parts)), done, done, false);
        results
    }

    /// Ends one of several alternative paths by passing its results to `done`, and starts the block `next`.
    pub(super) fn finish_path(&mut self, parts: &[Value], done: Block, next: Block, is_cold: bool) {
        self.builder.ins().jump(done, &arguments(parts));
        self.builder.switch_to_block(next);
        if is_cold {
            self.builder.set_cold_block(next);
        }
    }

    /// Widens an address to 64 bits. A 32-bit one is sign-extended, because it may be negative until its offset is
    /// added.
    fn wide_address(&mut self, address: &GangValue) -> GangValue {
        let step = match address.uniformity {
            _ if self.is_wide_value(address.parts[0]) => return address.clone(),
            Uniformity::Uniform => return GangValue { parts: self.widen(&address.parts, true), ..*address },
            Uniformity::Affine(step) => Some(step),
            _ => None,
        };
        let parts = [vec![self.constant(I64, 0)], address.parts.clone()].concat();
        GangValue { uniformity: Uniformity::Indexed { scale: 1, is_signed: true, step }, parts }
    }

    /// Branches to `miss` unless the condition holds.
    pub(super) fn require(&mut self, condition: Value, miss: Block) {
        let passed = self.builder.create_block();
        self.builder.ins().brif(condition, passed, &[], miss, &[]);
        self.builder.switch_to_block(passed);
    }

    /// Loads the field at this offset of the access's cache.
    fn cache_field(&mut self, plan: &AccessPlan, field: usize) -> Value {
        self.builder.ins().load(I64, TRUSTED, self.caches, plan.cache + field as i32)
    }

    /// Returns the first lane's address, and branches to `miss` unless the others follow it at this stride. With
    /// `is_guess`, the index is not known to be affine, so the code tests that too.
    fn first_address(&mut self, address: &GangValue, is_guess: bool, stride: i64, miss: Block) -> Value {
        let Uniformity::Indexed { scale, is_signed, .. } = address.uniformity else { return address.parts[0] };
        let step = stride / scale;
        let index = &address.parts[1..];
        let first = if is_guess { self.lane(index, 0) } else { index[0] };
        if is_guess {
            let expected = self.affine_vectors(first, step as i32);
            let wrong =
                self.map([index, &expected], |this, [index, expected]| this.builder.ins().bxor(index, expected));
            let wrong = wrong.into_iter().reduce(|a, b| self.builder.ins().bor(a, b)).expect("there are lanes");
            let is_wrong = self.builder.ins().vany_true(wrong);
            let passed = self.builder.create_block();
            self.builder.ins().brif(is_wrong, miss, &[], passed, &[]);
            self.builder.switch_to_block(passed);
        }
        // The last lane's index must not have wrapped around.
        let (condition, largest) = if is_signed {
            (IntCC::SignedLessThanOrEqual, i32::MAX as i64)
        } else {
            (IntCC::UnsignedLessThanOrEqual, u32::MAX as i64)
        };
        let largest = self.constant(I32, (largest - step * (self.gang.lanes as i64 - 1)) as u64);
        let fits = self.builder.ins().icmp(condition, first, largest);
        self.require(fits, miss);
        let first = self.widen(&[first], is_signed)[0];
        let offset = self.times(first, scale);
        self.builder.ins().iadd(address.parts[0], offset)
    }

    /// Emits the path for evenly spaced addresses. Inactive lanes may load too, because the check covers every lane's
    /// address.
    fn strided(
        &mut self,
        plan: &AccessPlan,
        address: &GangValue,
        is_guess: bool,
        stride: i64,
        [miss, done]: [Block; 2],
    ) -> Vec<Value> {
        let access = plan.access;
        let element = plan.access.element;
        let first = self.first_address(address, is_guess, stride, miss);
        let start = self.cache_field(plan, offset_of!(AccessCache, start));
        let offset = self.builder.ins().isub(first, start);
        // Rotating divides an aligned offset by the size of the access, and makes a misaligned one too large to pass.
        let index = self.builder.ins().rotr_imm_u(offset, i64::from(access.bytes().ilog2()));
        let count = self.cache_field(plan, offset_of!(AccessCache, spans));
        let is_within = self.builder.ins().icmp(IntCC::UnsignedLessThan, index, count);
        self.require(is_within, miss);
        let host = self.cache_field(plan, offset_of!(AccessCache, host));
        let host = self.builder.ins().iadd(host, offset);

        if access.writes && !plan.is_uniform {
            self.store_if_partly_active(plan, host, stride, done);
        }
        let at = |index: usize| (index * element.bytes()) as i32;
        match (stride == element.bytes() as i64 && element.bytes() >= 4, plan.values) {
            (_, []) if stride == 0 => {
                let scalars =
                    Vec::from_iter((0..access.count).map(|index| self.load_scalar(element, CHECKED, host, at(index))));
                if plan.is_uniform {
                    scalars
                } else {
                    scalars.into_iter().flat_map(|scalar| self.splat(scalar)).collect()
                }
            }
            (_, values) if plan.is_uniform => {
                for (index, value) in values.iter().enumerate() {
                    self.store_scalar(element, CHECKED, value.parts[0], host, at(index));
                }
                Vec::new()
            }
            (true, []) => self.load_vectors(element.is_wide(), CHECKED, host, 0),
            (true, [value]) => {
                let parts = self.vectors(value);
                self.store_parts(&parts, CHECKED, host, 0);
                Vec::new()
            }
            _ => {
                let addresses = Vec::from_iter((0..self.gang.lanes).map(|lane| (host, lane as i32 * stride as i32)));
                self.access_each_lane(plan, &addresses)
            }
        }
    }

    /// If some lanes are inactive, stores for the active ones in a loop and jumps to `done`. If all are active, falls
    /// through.
    fn store_if_partly_active(&mut self, plan: &AccessPlan, host: Value, stride: i64, done: Block) {
        let is_whole = self.builder.ins().icmp_imm_u(IntCC::Equal, self.mask, (1 << self.gang.lanes) - 1);
        let [all, some, one, after] = [(); 4].map(|()| self.builder.create_block());
        self.builder.ins().brif(is_whole, all, &[], some, &[]);
        for block in [some, one, after] {
            self.builder.set_cold_block(block);
        }
        self.builder.switch_to_block(some);
        for (index, value) in plan.values.iter().enumerate() {
            let parts = self.vectors(value);
            self.store_parts(&parts, TRUSTED, self.context, CodeContext::operand(index));
        }
        self.builder.ins().jump(one, &arguments(&[self.mask]));
        self.builder.switch_to_block(one);
        let remaining = self.builder.append_block_param(one, I32);
        let element = plan.access.element;
        let lane = self.builder.ins().ctz(remaining);
        let ty = if element.is_wide() { I64 } else { I32 };
        let lane = self.builder.ins().uextend(I64, lane);
        let from_offset = self.times(lane, ty.bytes().into());
        let to_offset = self.times(lane, stride);
        let from = self.builder.ins().iadd(self.context, from_offset);
        let to = self.builder.ins().iadd(host, to_offset);
        for index in 0..plan.values.len() {
            let value = self.builder.ins().load(ty, TRUSTED, from, CodeContext::operand(index));
            self.store_scalar(element, CHECKED, value, to, (index * element.bytes()) as i32);
        }
        // Clear the lowest set bit.
        let less = self.builder.ins().iadd_imm_s(remaining, -1);
        let remaining = self.builder.ins().band(remaining, less);
        self.builder.ins().brif(remaining, one, &arguments(&[remaining]), after, &[]);
        self.builder.switch_to_block(after);
        self.finish_path(&[], done, all, false);
    }

    /// Loads or stores for each lane separately. `addresses` has each lane's checked host address and a constant
    /// offset.
    fn access_each_lane(&mut self, plan: &AccessPlan, addresses: &[(Value, i32)]) -> Vec<Value> {
        let element = plan.access.element;
        let mut parts = Vec::new();
        let at = |lane: usize, index: usize| addresses[lane].1 + (index * element.bytes()) as i32;
        let values = Vec::from_iter(plan.values.iter().map(|value| self.vectors(value)));
        if (plan.access.count, element.bytes()) == (4, 4) {
            return self.access_four_words(&values, addresses);
        } else if !plan.access.writes {
            for index in 0..plan.access.count {
                parts.extend(self.build_vectors(|this, lane| {
                    this.load_scalar(element, CHECKED, addresses[lane].0, at(lane, index))
                }));
            }
        }
        for (lane, &(host, _)) in addresses.iter().enumerate() {
            for (index, value) in values.iter().enumerate() {
                let value = self.lane(value, lane);
                self.store_scalar(element, CHECKED, value, host, at(lane, index));
            }
        }
        parts
    }

    /// Loads or stores a `.v4` of 32-bit elements, with one vector access for each lane and a transpose.
    fn access_four_words(&mut self, values: &[Vec<Value>], addresses: &[(Value, i32)]) -> Vec<Value> {
        let mut results = [const { Vec::new() }; 4];
        for (part, addresses) in addresses.as_chunks::<4>().0.iter().enumerate() {
            if values.is_empty() {
                let loaded = addresses.map(|(host, offset)| self.builder.ins().load(I32X4, CHECKED, host, offset));
                results.iter_mut().zip(self.transpose(loaded)).for_each(|(result, part)| result.push(part));
            } else {
                let stored = self.transpose(std::array::from_fn(|index| values[index][part]));
                for (value, &(host, offset)) in stored.into_iter().zip(addresses) {
                    self.builder.ins().store(CHECKED, value, host, offset);
                }
            }
        }
        results.concat()
    }

    /// Emits the path for arbitrary addresses. Inactive lanes load from the start of the cached memory, and store to a
    /// sink.
    fn gather_or_scatter(
        &mut self,
        plan: &AccessPlan,
        address: &GangValue,
        may_be_local: bool,
        miss: Block,
    ) -> Vec<Value> {
        let start = self.cache_field(plan, offset_of!(AccessCache, start));
        let last = self.cache_field(plan, offset_of!(AccessCache, last));
        let addresses = self.vectors(address);
        let active = self.active_mask_vectors(true);
        let start = self.splat(start);
        let last = self.splat(last);
        let offsets = self.map([&addresses, &start, &active], |this, [address, start, active]| {
            let offset = this.builder.ins().isub(address, start);
            this.builder.ins().band(offset, active)
        });
        // An offset is valid if it and its distance from the last valid offset are both aligned and not negative.
        let mut seen = self.constant(I64X2, 0);
        for &offset in &offsets {
            let remaining = self.builder.ins().isub(last[0], offset);
            let both = self.builder.ins().bor(offset, remaining);
            seen = self.builder.ins().bor(seen, both);
        }
        let wrong = self.constant(I64X2, 1 << 63 | (plan.access.bytes() as u64 - 1));
        let wrong = self.builder.ins().band(seen, wrong);
        let is_wrong = self.builder.ins().vany_true(wrong);
        let passed = self.builder.create_block();
        self.builder.ins().brif(is_wrong, miss, &[], passed, &[]);
        self.builder.switch_to_block(passed);

        let host = self.cache_field(plan, offset_of!(AccessCache, host));
        let stride = self.cache_field(plan, offset_of!(AccessCache, stride));
        let host = if may_be_local {
            let thread = self.strand_field(offset_of!(Strand, thread));
            let skipped = self.builder.ins().imul(thread, stride);
            let mut host = self.builder.ins().iadd(host, skipped);
            self.build_vectors(|this, _| {
                let next = this.builder.ins().iadd(host, stride);
                std::mem::replace(&mut host, next)
            })
        } else {
            self.splat(host)
        };
        let sink = self.builder.ins().iadd_imm_s(self.context, offset_of!(CodeContext, sink) as i64);
        let sink = self.splat(sink);
        let addresses = self.map([&host, &offsets, &active, &sink], |this, [host, offset, active, sink]| {
            let host = this.builder.ins().iadd(host, offset);
            if plan.access.writes { this.builder.ins().bitselect(active, host, sink) } else { host }
        });
        let addresses = Vec::from_iter((0..self.gang.lanes).map(|lane| (self.lane(&addresses, lane), 0)));
        self.access_each_lane(plan, &addresses)
    }
}

/// If the lanes' addresses may be evenly spaced, returns the step of their index and the stride in bytes. The step is
/// `None` if it is only a guess that the lanes access consecutive elements.
fn spacing(access: &MemoryAccess, address: Uniformity, results: Uniformity) -> Option<(Option<i32>, i64)> {
    let bytes = access.bytes() as i64;
    let (step, stride) = match address {
        _ if access.space == Space::Local => return None,
        Uniformity::Uniform if results == Uniformity::Uniform || !access.writes => return Some((Some(0), 0)),
        Uniformity::Indexed { scale: scale @ 1.., step: Some(step), .. } => {
            (Some(step), scale.checked_mul(step.into())?)
        }
        Uniformity::Indexed { scale: scale @ 1.., .. } if bytes % scale == 0 && access.count == 1 && bytes >= 4 => {
            (None, bytes)
        }
        _ => return None,
    };
    ((1..=MAX_STRIDE).contains(&stride) && stride % bytes == 0).then_some((step, stride))
}
