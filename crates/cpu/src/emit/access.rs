//! Loads and stores, each checked against the memory that its site used last.
//!
//! Evenly spaced addresses need one comparison, and others one for each vector. What fails those goes to Rust, which
//! finds the memory or the fault.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Block, InstBuilder, Value};

use super::{CHECKED, Emitter, Lanes, OWN, arguments};
use crate::ir::{Access, Statement};
use crate::program::Task;
use crate::run::{Context, Site, Strand};
use crate::shape::Shape;
use cugl_ptx::Space;

/// Lanes further apart than this are checked one by one.
const LONGEST_STRIDE: i64 = 1 << 20;

/// An access that is being written.
struct Plan<'p> {
    access: &'p Access,
    /// What it stores.
    values: &'p [Lanes],
    is_uniform: bool,
    /// Its offset among the sites.
    site: i32,
}

impl Emitter<'_, '_> {
    pub(super) fn access(
        &mut self,
        statement: &Statement,
        access: &Access,
        from: &[Lanes],
        shape: Shape,
    ) -> Vec<Lanes> {
        if access.is_ordered {
            return self.ask(statement, Task::Access { access: *access, site: None }, from, shape);
        }
        let address = self.wide_address(&from[0]);
        let (step, stride) = spacing(access, address.shape, shape).unzip();
        let (site, span) = (self.tables.sites, access.bytes() + stride.unwrap_or(0) as usize * (self.gang.lanes - 1));
        self.tables.sites += 1;
        let is_uniform = shape == Shape::Uniform;
        let plan = Plan { access, values: &from[1..], is_uniform, site: (site * size_of::<Site>()) as i32 };

        let done = self.b.create_block();
        let types = self.part_types(shape, access.element.is_wide());
        let mut result =
            || Lanes { shape, parts: types.iter().map(|&of| self.b.append_block_param(done, of)).collect() };
        let results = statement.to.iter().map(|_| result()).collect();
        let is_private = matches!(access.space, Space::Local | Space::Generic);
        let gathers = !is_uniform && (is_private || !matches!(step, Some(Some(_))));
        if let Some((step, stride)) = step.zip(stride) {
            let miss = self.b.create_block();
            let parts = self.evenly(&plan, &address, step.is_none(), stride, [miss, done]);
            self.finish_path(&parts, done, miss, !gathers);
        }
        if gathers {
            let miss = self.b.create_block();
            let parts = self.one_by_one(&plan, &address, is_private, miss);
            self.finish_path(&parts, done, miss, true);
        }
        let slow = self.ask(statement, Task::Access { access: *access, site: Some((site, span)) }, from, shape);
        self.b.set_cold_block(self.b.current_block().expect("one is being written"));
        self.finish_path(&Vec::from_iter(slow.into_iter().flat_map(|lanes| lanes.parts)), done, done, false);
        results
    }

    pub(super) fn finish_path(&mut self, parts: &[Value], done: Block, next: Block, is_cold: bool) {
        self.b.ins().jump(done, &arguments(parts));
        self.b.switch_to_block(next);
        if is_cold {
            self.b.set_cold_block(next);
        }
    }

    /// An address of 32 bits may be below zero until its offset is added.
    fn wide_address(&mut self, address: &Lanes) -> Lanes {
        let step = match address.shape {
            _ if self.is_wide_value(address.parts[0]) => return address.clone(),
            Shape::Uniform => return Lanes { parts: self.widen(&address.parts, true), ..*address },
            Shape::Stepped(step) => Some(step),
            _ => None,
        };
        let parts = [vec![self.constant(I64, 0)], address.parts.clone()].concat();
        Lanes { shape: Shape::Indexed { scale: 1, is_signed: true, step }, parts }
    }

    pub(super) fn require(&mut self, condition: Value, miss: Block) {
        let on = self.b.create_block();
        self.b.ins().brif(condition, on, &[], miss, &[]);
        self.b.switch_to_block(on);
    }

    fn site(&mut self, plan: &Plan, field: usize) -> Value {
        self.b.ins().load(I64, OWN, self.sites, plan.site + field as i32)
    }

    /// The first lane's address, if the others follow at this stride. `is_guess` says that the code does not show that.
    fn first_address(&mut self, address: &Lanes, is_guess: bool, stride: i64, miss: Block) -> Value {
        let Shape::Indexed { scale, is_signed, .. } = address.shape else { return address.parts[0] };
        let (step, index) = (stride / scale, &address.parts[1..]);
        let first = if is_guess { self.lane(index, 0) } else { index[0] };
        if is_guess {
            let expected = self.stepped(first, step as i32);
            let wrong = self.map([index, &expected], |it, [index, expected]| it.b.ins().bxor(index, expected));
            let wrong = wrong.into_iter().reduce(|a, b| self.b.ins().bor(a, b)).expect("there are lanes");
            let (is_wrong, on) = (self.b.ins().vany_true(wrong), self.b.create_block());
            self.b.ins().brif(is_wrong, miss, &[], on, &[]);
            self.b.switch_to_block(on);
        }
        // The last lane's index must not have wrapped around.
        let (condition, largest) = if is_signed {
            (IntCC::SignedLessThanOrEqual, i32::MAX as i64)
        } else {
            (IntCC::UnsignedLessThanOrEqual, u32::MAX as i64)
        };
        let largest = self.constant(I32, (largest - step * (self.gang.lanes as i64 - 1)) as u64);
        let fits = self.b.ins().icmp(condition, first, largest);
        self.require(fits, miss);
        let first = self.widen(&[first], is_signed)[0];
        let offset = self.times(first, scale);
        self.b.ins().iadd(address.parts[0], offset)
    }

    /// Lanes that are not running may load too, as all the addresses have been checked.
    fn evenly(
        &mut self,
        plan: &Plan,
        address: &Lanes,
        is_guess: bool,
        stride: i64,
        [miss, done]: [Block; 2],
    ) -> Vec<Value> {
        let (access, element) = (plan.access, plan.access.element);
        let (first, start) =
            (self.first_address(address, is_guess, stride, miss), self.site(plan, offset_of!(Site, start)));
        let offset = self.b.ins().isub(first, start);
        // A misaligned offset becomes huge.
        let index = self.b.ins().rotr_imm_u(offset, i64::from(access.bytes().ilog2()));
        let count = self.site(plan, offset_of!(Site, spans));
        let is_within = self.b.ins().icmp(IntCC::UnsignedLessThan, index, count);
        self.require(is_within, miss);
        let host = self.site(plan, offset_of!(Site, host));
        let host = self.b.ins().iadd(host, offset);

        if access.writes && !plan.is_uniform {
            self.store_some(plan, host, stride, done);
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
                values
                    .iter()
                    .enumerate()
                    .for_each(|(index, it)| self.store_scalar(element, CHECKED, it.parts[0], host, at(index)));
                Vec::new()
            }
            (true, []) => self.load_vectors(element.is_wide(), CHECKED, host, 0),
            (true, [value]) => {
                let parts = self.vectors(value);
                self.store_parts(&parts, CHECKED, host, 0);
                Vec::new()
            }
            _ => self
                .each_lane(plan, &Vec::from_iter((0..self.gang.lanes).map(|lane| (host, lane as i32 * stride as i32)))),
        }
    }

    /// Unless all the lanes are running, stores for each that is, and goes to `done`.
    fn store_some(&mut self, plan: &Plan, host: Value, stride: i64, done: Block) {
        let is_whole = self.b.ins().icmp_imm_u(IntCC::Equal, self.mask, (1 << self.gang.lanes) - 1);
        let [all, some, one, after] = [(); 4].map(|()| self.b.create_block());
        self.b.ins().brif(is_whole, all, &[], some, &[]);
        [some, one, after].into_iter().for_each(|block| self.b.set_cold_block(block));
        self.b.switch_to_block(some);
        for (index, value) in plan.values.iter().enumerate() {
            let parts = self.vectors(value);
            self.store_parts(&parts, OWN, self.context, Context::operand(index));
        }
        self.b.ins().jump(one, &arguments(&[self.mask]));
        self.b.switch_to_block(one);
        let (left, element) = (self.b.append_block_param(one, I32), plan.access.element);
        let (lane, of) = (self.b.ins().ctz(left), if element.is_wide() { I64 } else { I32 });
        let lane = self.b.ins().uextend(I64, lane);
        let (from, to) = (self.times(lane, of.bytes().into()), self.times(lane, stride));
        let (from, to) = (self.b.ins().iadd(self.context, from), self.b.ins().iadd(host, to));
        for index in 0..plan.values.len() {
            let value = self.b.ins().load(of, OWN, from, Context::operand(index));
            self.store_scalar(element, CHECKED, value, to, (index * element.bytes()) as i32);
        }
        let less = self.b.ins().iadd_imm_s(left, -1);
        let left = self.b.ins().band(left, less);
        self.b.ins().brif(left, one, &arguments(&[left]), after, &[]);
        self.b.switch_to_block(after);
        self.finish_path(&[], done, all, false);
    }

    /// Each lane has a checked address and an offset.
    fn each_lane(&mut self, plan: &Plan, places: &[(Value, i32)]) -> Vec<Value> {
        let (element, mut parts) = (plan.access.element, Vec::new());
        let at = |lane: usize, index: usize| places[lane].1 + (index * element.bytes()) as i32;
        let values = Vec::from_iter(plan.values.iter().map(|value| self.vectors(value)));
        if (plan.access.count, element.bytes()) == (4, 4) {
            return self.in_fours(&values, places);
        } else if !plan.access.writes {
            for index in 0..plan.access.count {
                parts.extend(self.gather(|it, lane| it.load_scalar(element, CHECKED, places[lane].0, at(lane, index))));
            }
        }
        for (lane, &(place, _)) in places.iter().enumerate() {
            for (index, value) in values.iter().enumerate() {
                let value = self.lane(value, lane);
                self.store_scalar(element, CHECKED, value, place, at(lane, index));
            }
        }
        parts
    }

    /// Moves each lane's four words as one vector.
    fn in_fours(&mut self, values: &[Vec<Value>], places: &[(Value, i32)]) -> Vec<Value> {
        let mut results = [const { Vec::new() }; 4];
        for (part, places) in places.as_chunks::<4>().0.iter().enumerate() {
            if values.is_empty() {
                let loaded = places.map(|(place, offset)| self.b.ins().load(I32X4, CHECKED, place, offset));
                results.iter_mut().zip(self.transpose(loaded)).for_each(|(result, part)| result.push(part));
            } else {
                let stored = self.transpose(std::array::from_fn(|index| values[index][part])).into_iter().zip(places);
                stored.for_each(|(value, &(place, offset))| _ = self.b.ins().store(CHECKED, value, place, offset));
            }
        }
        results.concat()
    }

    /// Lanes that are not running load from the start of the memory, and store to a sink.
    fn one_by_one(&mut self, plan: &Plan, address: &Lanes, is_private: bool, miss: Block) -> Vec<Value> {
        let (start, last) = (self.site(plan, offset_of!(Site, start)), self.site(plan, offset_of!(Site, last)));
        let (addresses, running, start, last) =
            (self.vectors(address), self.mask_vectors(true), self.splat(start), self.splat(last));
        let offsets = self.map([&addresses, &start, &running], |it, [address, start, running]| {
            let offset = it.b.ins().isub(address, start);
            it.b.ins().band(offset, running)
        });
        // An offset is right if it and the room after it are both aligned and not negative.
        let mut seen = self.constant(I64X2, 0);
        for &offset in &offsets {
            let room = self.b.ins().isub(last[0], offset);
            let both = self.b.ins().bor(offset, room);
            seen = self.b.ins().bor(seen, both);
        }
        let wrong = self.constant(I64X2, 1 << 63 | (plan.access.bytes() as u64 - 1));
        let wrong = self.b.ins().band(seen, wrong);
        let (is_wrong, on) = (self.b.ins().vany_true(wrong), self.b.create_block());
        self.b.ins().brif(is_wrong, miss, &[], on, &[]);
        self.b.switch_to_block(on);

        let (host, stride) = (self.site(plan, offset_of!(Site, host)), self.site(plan, offset_of!(Site, stride)));
        let host = if is_private {
            let thread = self.own(offset_of!(Strand, thread));
            let skipped = self.b.ins().imul(thread, stride);
            let mut host = self.b.ins().iadd(host, skipped);
            self.gather(|it, _| {
                let next = it.b.ins().iadd(host, stride);
                std::mem::replace(&mut host, next)
            })
        } else {
            self.splat(host)
        };
        let sink = self.b.ins().iadd_imm_s(self.context, offset_of!(Context, sink) as i64);
        let sink = self.splat(sink);
        let places = self.map([&host, &offsets, &running, &sink], |it, [host, offset, running, sink]| {
            let place = it.b.ins().iadd(host, offset);
            if plan.access.writes { it.b.ins().bitselect(running, place, sink) } else { place }
        });
        let places = Vec::from_iter((0..self.gang.lanes).map(|lane| (self.lane(&places, lane), 0)));
        self.each_lane(plan, &places)
    }
}

/// If the lanes' addresses may be evenly spaced: the step of their index where the code shows it, and the bytes between.
fn spacing(access: &Access, address: Shape, results: Shape) -> Option<(Option<i32>, i64)> {
    let bytes = access.bytes() as i64;
    let (step, stride) = match address {
        _ if access.space == Space::Local => return None,
        Shape::Uniform if results == Shape::Uniform || !access.writes => return Some((Some(0), 0)),
        Shape::Indexed { scale: scale @ 1.., step: Some(step), .. } => (Some(step), scale.checked_mul(step.into())?),
        Shape::Indexed { scale: scale @ 1.., .. } if bytes % scale == 0 && access.count == 1 && bytes >= 4 => {
            (None, bytes)
        }
        _ => return None,
    };
    ((1..=LONGEST_STRIDE).contains(&stride) && stride % bytes == 0).then_some((step, stride))
}
