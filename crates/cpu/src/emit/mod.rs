//! Writes one function as Cranelift's code for a gang of lanes.
//!
//! The code takes a list of strands, and runs each until all of its lanes have ended or paused. Lanes that part at a
//! branch wait as masks of bits, one for each block that they may wait at, and the earliest block runs first.
//!
//! Each of the function's [sections](super::sections) is a function for Cranelift. To go on in another, it names a point
//! there and returns.

mod access;
mod compute;
mod float;
mod formulas;
mod lanes;
mod statement;
mod storage;

use std::collections::{BTreeMap, HashMap};
use std::mem::offset_of;
use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I32, I64};
use cranelift_codegen::ir::{self, BlockArg, FuncRef, InstBuilder, JumpTableData, MemFlagsData, Value};
use cranelift_frontend::{FunctionBuilder, Variable};
use lanes::Lanes;
pub(super) use storage::Saved;
use storage::Storage;

use super::flow::{Flow, candidates, is_departure};
use super::ir::{Exit, Function, Pause, Source};
use super::program::{Point, Tables};
use super::run::{Context, Strand};
use super::sections::Sections;
use super::shape::{Gang, Shape};

/// Memory that the library owns, at aligned addresses.
const OWN: MemFlagsData = MemFlagsData::trusted();
/// What stays the same during a call of the code.
const FIXED: MemFlagsData = MemFlagsData::new().with_notrap().with_readonly().with_can_move();
/// The kernel's memory, after its check.
const CHECKED: MemFlagsData = MemFlagsData::new().with_notrap();

/// What the processor does in one instruction.
#[derive(Clone, Copy)]
pub(super) struct Abilities {
    pub fuses: bool,
    pub rounds: bool,
    pub shuffles_bytes: bool,
}

/// What the sections of one function agree on.
pub(super) struct FunctionPlan<'p> {
    function: &'p Function<'p>,
    flow: &'p Flow,
    gang: Gang,
    sections: Sections,
    storage: Storage,
    /// By block, the point at which a strand enters the code there.
    points: BTreeMap<usize, usize>,
}

impl<'p> FunctionPlan<'p> {
    /// Adds the function's points to the tables in the order of their blocks, so that its entry is the first.
    pub fn new(function: &'p Function<'p>, flow: &'p Flow, gang: Gang, tables: &mut Tables) -> Self {
        let sections = Sections::of(function, flow);
        let storage = Storage::new(function, flow, &sections, gang);
        let mut starts = BTreeMap::from([(0, None)]);
        starts.extend(sections.entrances.iter().map(|&block| (block, None)));
        for block in &function.blocks {
            if let Exit::Pause(pause, next) = &block.exit {
                starts.insert(*next, Some(Pause::clone(pause)));
            }
        }
        let mut points = BTreeMap::new();
        for (block, pause) in starts {
            points.insert(block, tables.points.len());
            tables.points.push(Point {
                function: tables.functions.len(),
                section: sections.containing(block),
                scalars: storage.scalar_count(block),
                pause,
            });
        }
        Self { function, flow, gang, sections, storage, points }
    }

    pub fn section_count(&self) -> usize {
        self.sections.ranges.len()
    }

    pub fn saved(&self) -> Saved {
        self.storage.saved
    }
}

pub(super) struct Emitter<'e, 'f> {
    b: &'e mut FunctionBuilder<'f>,
    plan: &'e FunctionPlan<'e>,
    gang: Gang,
    abilities: Abilities,
    tables: &'e mut Tables,
    /// Calls [`serve`](super::run::serve), and keeps every register.
    serve: FuncRef,
    /// The function's blocks that are being written.
    section: Range<usize>,
    /// For each of those, Cranelift's block, and the mask of the lanes that wait there unless it is in a spill slot.
    blocks: Vec<ir::Block>,
    masks: Vec<Variable>,
    /// By place, the parts of each register that is not in spill slots.
    variables: HashMap<usize, Vec<Variable>>,
    /// Goes on to the next strand, and returns.
    next: ir::Block,
    done: ir::Block,
    context: Value,
    parameters: Value,
    sites: Value,
    strand: Value,
    /// The lanes that are running this block, and the values that it has read or made.
    mask: Value,
    values: HashMap<usize, Lanes>,
    /// For the first part of some predicates, a bit for each lane.
    known_bits: HashMap<Value, Value>,
}

fn arguments(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

impl<'e, 'f> Emitter<'e, 'f> {
    /// Writes one section. The code's parameters are the context, and the start and end of the strands. There is at least one
    /// strand, and only one if the function has other sections.
    pub fn emit(
        b: &'e mut FunctionBuilder<'f>,
        plan: &'e FunctionPlan<'e>,
        section_index: usize,
        abilities: Abilities,
        serve: FuncRef,
        tables: &'e mut Tables,
    ) {
        let section = plan.sections.ranges[section_index].clone();
        let [entry, head, next, done] = [(); 4].map(|()| b.create_block());
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let ([context, first, end], strand) =
            (std::array::from_fn(|at| b.block_params(entry)[at]), b.append_block_param(head, I64));
        let [parameters, sites] = [offset_of!(Context, parameters), offset_of!(Context, sites)]
            .map(|at| b.ins().load(I64, FIXED, context, at as i32));
        b.ins().jump(head, &arguments(&[first]));
        b.switch_to_block(head);
        let mask = b.ins().load(I32, OWN, strand, offset_of!(Strand, mask) as i32);
        let blocks = section.clone().map(|_| b.create_block()).collect();
        let masks = section.clone().map(|_| b.declare_var(I32)).collect();
        let mut emitter = Self {
            b,
            plan,
            gang: plan.gang,
            abilities,
            tables,
            serve,
            section: section.clone(),
            blocks,
            masks,
            variables: HashMap::new(),
            next,
            done,
            context,
            parameters,
            sites,
            known_bits: HashMap::new(),
            strand,
            mask,
            values: HashMap::new(),
        };
        emitter.declare_variables(section_index);
        emitter.dispatch();
        section.for_each(|index| emitter.block(index));

        let b = emitter.b;
        b.switch_to_block(next);
        let following = b.ins().iadd_imm_s(strand, size_of::<Strand>() as i64);
        let is_over = b.ins().icmp(IntCC::Equal, following, end);
        b.ins().brif(is_over, done, &[], head, &arguments(&[following]));
        b.switch_to_block(done);
        b.ins().return_(&[]);
        b.seal_all_blocks();
    }

    /// Sends the strand to the block where it goes on.
    fn dispatch(&mut self) {
        let starts = Vec::from_iter(self.plan.points.range(self.section.clone()));
        let stubs = Vec::from_iter(starts.iter().map(|_| self.b.create_block()));
        if let [(_, &first), _, ..] = starts[..] {
            let point = self.b.ins().load(I32, OWN, self.strand, offset_of!(Strand, point) as i32);
            let point = self.b.ins().iadd_imm_s(point, -(first as i64));
            let calls = Vec::from_iter(stubs.iter().map(|&stub| self.b.func.dfg.block_call(stub, &[])));
            let table = self.b.create_jump_table(JumpTableData::new(calls[0], &calls));
            self.b.ins().br_table(point, table);
        } else {
            self.b.ins().jump(stubs.first().copied().unwrap_or(self.next), &[]);
        }
        for ((&block, _), stub) in starts.into_iter().zip(stubs) {
            self.b.switch_to_block(stub);
            // Another section has left all that an entrance needs in spill slots.
            if self.plan.sections.entrances.binary_search(&block).is_err() {
                self.restore_scalars(block);
                self.set_lanes_at(block, self.mask);
                self.enter(block, &[]);
            }
            self.jump_to(block);
        }
    }

    /// Zeroes the masks of waiting lanes that `block` reads, except those in `known`.
    fn enter(&mut self, block: usize, known: &[usize]) {
        for &other in self.plan.flow.waiting[block].iter().filter(|other| known.binary_search(other).is_err()) {
            let none = self.b.ins().iconst(I32, 0);
            self.set_lanes_at(other, none);
        }
    }

    /// Goes on at a block of any section.
    fn jump_to(&mut self, block: usize) {
        if self.section.contains(&block) {
            self.b.ins().jump(self.blocks[block - self.section.start], &[]);
        } else {
            let point = self.b.ins().iconst(I32, self.plan.points[&block] as i64);
            self.b.ins().store(OWN, point, self.context, offset_of!(Context, next_point) as i32);
            self.b.ins().jump(self.done, &[]);
        }
    }

    /// Writes code that runs only if a mask has some lanes. `write` is given the block that follows, and must end its own.
    fn if_any(&mut self, lanes: Value, write: impl FnOnce(&mut Self, ir::Block)) {
        let [some, after] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().brif(lanes, some, &[], after, &[]);
        self.b.switch_to_block(some);
        write(self, after);
        self.b.switch_to_block(after);
    }

    fn read(&mut self, source: Source, is_wide: bool) -> Lanes {
        let register = match source {
            Source::Constant(bits) => return Lanes::uniform(self.constant(if is_wide { I64 } else { I32 }, bits)),
            Source::Register(register) => register,
        };
        if let Some(known) = self.values.get(&register) {
            return known.clone();
        }
        let lanes = self
            .fetch(self.plan.flow.liveness.places[register].expect("what a block reads before it writes is carried"));
        self.values.insert(register, lanes.clone());
        lanes
    }

    fn block(&mut self, index: usize) {
        let block = &self.plan.function.blocks[index];
        self.b.switch_to_block(self.blocks[index - self.section.start]);
        self.values.clear();
        self.mask = self.lanes_at(index);
        for statement in &block.statements {
            let results = self.statement(statement);
            self.values.extend(statement.to.iter().copied().zip(results));
        }
        self.plan.flow.liveness.written[index].iter().for_each(|&place| self.keep(index, place));
        match block.exit {
            Exit::End => self.go_on(index, &[]),
            Exit::Jump(target) => self.go_on(index, &[(target, self.mask)]),
            Exit::Pause(_, next) => {
                self.park(next, self.mask);
                self.go_on(index, &[]);
            }
            Exit::Branch(condition, targets) => self.branch(index, self.values[&condition].clone(), targets),
        }
    }

    fn branch(&mut self, block: usize, condition: Lanes, targets: [usize; 2]) {
        if condition.shape == Shape::Uniform {
            let sides = [(); 2].map(|()| self.b.create_block());
            self.b.ins().brif(condition.parts[0], sides[0], &[], sides[1], &[]);
            for (side, target) in sides.into_iter().zip(targets) {
                self.b.switch_to_block(side);
                self.go_on(block, &[(target, self.mask)]);
            }
        } else {
            let vectors = self.vectors(&condition);
            let holds = self.bits(&vectors);
            let (yes, no) = (self.b.ins().band(self.mask, holds), self.b.ins().band_not(self.mask, holds));
            self.go_on(block, &[(targets[0], yes), (targets[1], no)]);
        }
    }

    /// Leaves the block's lanes at their targets, and goes to the earliest block where there are any.
    fn go_on(&mut self, block: usize, targets: &[(usize, Value)]) {
        let function = self.plan.function;
        let waiting = &self.plan.flow.waiting[block];
        for &(target, lanes) in targets {
            if !is_departure(function, target) {
                let others = waiting.contains(&target).then(|| self.lanes_at(target));
                let lanes = others.map_or(lanes, |others| self.b.ins().bor(others, lanes));
                self.set_lanes_at(target, lanes);
            } else if let Exit::Pause(_, next) = function.blocks[target].exit {
                self.if_any(lanes, |it, after| {
                    it.park(next, lanes);
                    it.b.ins().jump(after, &[]);
                });
            }
        }
        let (all, count) = candidates(function, waiting, &Vec::from_iter(targets.iter().map(|&(target, _)| target)));
        for (place, &next) in all.iter().enumerate() {
            self.enter(next, &all);
            if count == Some(place + 1) {
                return self.jump_to(next);
            }
            let lanes = self.lanes_at(next);
            if self.section.contains(&next) {
                let otherwise = self.b.create_block();
                self.b.ins().brif(lanes, self.blocks[next - self.section.start], &[], otherwise, &[]);
                self.b.switch_to_block(otherwise);
            } else {
                self.if_any(lanes, |it, _| it.jump_to(next));
            }
        }
        self.b.ins().jump(self.next, &[]);
    }

    /// Saves these lanes as a strand that will go on at `block`.
    fn park(&mut self, block: usize, lanes: Value) {
        self.save_scalars(block, lanes);
        let parked = self.b.ins().load(I64, OWN, self.context, offset_of!(Context, parked) as i32);
        let point = self.b.ins().iconst(I32, self.plan.points[&block] as i64);
        self.b.ins().store(OWN, lanes, parked, offset_of!(Strand, mask) as i32);
        self.b.ins().store(OWN, point, parked, offset_of!(Strand, point) as i32);
        let rest = self.b.ins().load(I8X16, CHECKED, self.strand, offset_of!(Strand, thread) as i32);
        self.b.ins().store(CHECKED, rest, parked, offset_of!(Strand, thread) as i32);
        let rows = self.rows();
        self.b.ins().store(OWN, rows, parked, offset_of!(Strand, rows) as i32);
        let end = self.b.ins().iadd_imm_s(parked, size_of::<Strand>() as i64);
        self.b.ins().store(OWN, end, self.context, offset_of!(Context, parked) as i32);
    }
}
