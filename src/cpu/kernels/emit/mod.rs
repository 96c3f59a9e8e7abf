//! Writes one function as Cranelift's code for a gang of lanes.
//!
//! The code takes a list of strands, and runs each until all of its lanes have ended or paused. Lanes that part at a
//! branch wait as masks of bits, one for each block that they may wait at, and the earliest block runs first.

mod access;
mod compute;
mod float;
mod formulas;
mod lanes;
mod statement;

use std::collections::HashMap;
use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I32, I64};
use cranelift_codegen::ir::{self, BlockArg, FuncRef, InstBuilder, JumpTableData, MemFlagsData, Value};
use cranelift_frontend::{FunctionBuilder, Variable};
use lanes::Lanes;

use super::flow::{Flow, candidates, is_end};
use super::ir::{Exit, Function, Pause, Source};
use super::program::{Point, Tables};
use super::run::{Context, Strand};
use super::shape::{Gang, Shape};

/// Beyond this many blocks times registers, Cranelift's tables for variables grow too large, so vectors live in memory.
const MOST_VARIABLES: usize = 1 << 21;

/// Memory that the library owns, at aligned addresses.
const OWN: MemFlagsData = MemFlagsData::trusted();
/// What stays the same during a call of the code.
const FIXED: MemFlagsData = MemFlagsData::new().with_notrap().with_readonly().with_can_move();
/// The kernel's memory, after its check.
const CHECKED: MemFlagsData = MemFlagsData::new().with_notrap();

/// Where a register is between blocks.
enum Home {
    Variables(Vec<Variable>),
    /// At this offset in the frame's rows.
    Rows(i32),
}

/// What the processor does in one instruction.
#[derive(Clone, Copy)]
pub(super) struct Abilities {
    pub fuses: bool,
    pub rounds: bool,
}

/// The memory that a frame of the function needs for its registers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Saved {
    /// For those that vary, a row of lanes each. They come first.
    pub row_bytes: usize,
    /// For the others, in each lane's column. A strand uses that of its first lane.
    pub scalars: usize,
}

pub(super) struct Emitter<'e, 'f> {
    b: &'e mut FunctionBuilder<'f>,
    function: &'e Function<'e>,
    flow: &'e Flow,
    gang: Gang,
    abilities: Abilities,
    tables: &'e mut Tables,
    /// Calls [`serve`](super::run::serve), and keeps every register.
    serve: FuncRef,
    homes: Vec<Home>,
    saved: Saved,
    blocks: Vec<ir::Block>,
    /// The lanes that wait at each block.
    masks: Vec<Variable>,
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
    /// The code's parameters are the context, and the start and end of the strands, of which there is at least one. Its
    /// points are added to the tables, beginning with its entry.
    pub fn emit(
        b: &'e mut FunctionBuilder<'f>,
        (function, flow): (&'e Function<'e>, &'e Flow),
        (gang, abilities): (Gang, Abilities),
        serve: FuncRef,
        tables: &'e mut Tables,
    ) -> Saved {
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
        let blocks = function.blocks.iter().map(|_| b.create_block()).collect();
        let masks = function.blocks.iter().map(|_| b.declare_var(I32)).collect();
        let (homes, saved, values) = Default::default();
        let mut emitter = Self {
            b,
            function,
            flow,
            gang,
            abilities,
            tables,
            serve,
            homes,
            saved,
            blocks,
            masks,
            next,
            done,
            context,
            parameters,
            sites,
            known_bits: HashMap::new(),
            strand,
            mask,
            values,
        };
        emitter.find_homes();
        let points = emitter.dispatch();
        (0..function.blocks.len()).for_each(|index| emitter.block(index, &points));

        let b = emitter.b;
        b.switch_to_block(next);
        let following = b.ins().iadd_imm_s(strand, size_of::<Strand>() as i64);
        let is_over = b.ins().icmp(IntCC::Equal, following, end);
        b.ins().brif(is_over, done, &[], head, &arguments(&[following]));
        b.switch_to_block(done);
        b.ins().return_(&[]);
        b.seal_all_blocks();
        emitter.saved
    }

    fn is_wide(&self, place: usize) -> bool {
        self.function.is_wide[self.flow.liveness.carried[place]]
    }

    fn find_homes(&mut self) {
        let is_huge = self.flow.shapes.len() * self.blocks.len() > MOST_VARIABLES;
        for (place, &shape) in self.flow.shapes.iter().enumerate() {
            let types = self.part_types(shape, self.is_wide(place));
            let home = if shape == Shape::Varying && (is_huge || self.flow.liveness.paused[place]) {
                self.saved.row_bytes += 16 * types.len();
                Home::Rows((self.saved.row_bytes - 16 * types.len()) as i32)
            } else {
                // Cranelift sees paths that no lane takes. Along them, a value would seem to come from the last strand.
                let declare = |of| {
                    let (variable, zero) = (self.b.declare_var(of), self.constant(of, 0));
                    self.b.def_var(variable, zero);
                    variable
                };
                Home::Variables(types.into_iter().map(declare).collect())
            };
            self.homes.push(home);
        }
        let resumed = self
            .function
            .blocks
            .iter()
            .filter_map(|block| if let Exit::Pause(_, next) = block.exit { Some(next) } else { None });
        self.saved.scalars = resumed.map(|next| self.scalars(next).len()).max().unwrap_or(0);
    }

    /// The variables that are saved for a block which follows a pause, each with its type.
    fn scalars(&self, block: usize) -> Vec<(Variable, ir::Type)> {
        let of_place = |place: usize| match &self.homes[place] {
            Home::Variables(all) => {
                all.iter().copied().zip(self.part_types(self.flow.shapes[place], self.is_wide(place))).collect()
            }
            Home::Rows(_) => Vec::new(),
        };
        self.flow.liveness.live_in[block].ones().flat_map(of_place).collect()
    }

    fn rows(&mut self) -> Value {
        self.b.ins().load(I64, OWN, self.strand, offset_of!(Strand, rows) as i32)
    }

    /// Where the running lanes keep their scalars, less the size of the rows.
    fn column(&mut self) -> Value {
        let (rows, leader) = (self.rows(), self.b.ins().ctz(self.mask));
        let offset = self.b.ins().imul_imm_s(leader, 8 * self.saved.scalars as i64);
        let offset = self.b.ins().uextend(I64, offset);
        self.b.ins().iadd(rows, offset)
    }

    /// Sends the strand to the block where it goes on, and gives the point of each such block.
    fn dispatch(&mut self) -> HashMap<usize, usize> {
        let first = self.tables.points.len();
        let mut starts = vec![(0, None)];
        for block in &self.function.blocks {
            if let Exit::Pause(pause, next) = &block.exit {
                starts.push((*next, Some(Pause::clone(pause))));
            }
        }
        let stubs = Vec::from_iter(starts.iter().map(|_| self.b.create_block()));
        if stubs.len() == 1 {
            self.b.ins().jump(stubs[0], &[]);
        } else {
            let point = self.b.ins().load(I32, OWN, self.strand, offset_of!(Strand, point) as i32);
            let point = self.b.ins().iadd_imm_s(point, -(first as i64));
            let calls = Vec::from_iter(stubs.iter().map(|&stub| self.b.func.dfg.block_call(stub, &[])));
            let table = self.b.create_jump_table(JumpTableData::new(calls[0], &calls));
            self.b.ins().br_table(point, table);
        }
        let points = starts.iter().enumerate().map(|(index, &(block, _))| (block, first + index)).collect();
        for ((block, pause), stub) in starts.into_iter().zip(stubs) {
            self.b.switch_to_block(stub);
            let scalars = if pause.is_some() { self.scalars(block) } else { Vec::new() };
            let mut column = None;
            for (index, &(variable, of)) in scalars.iter().enumerate() {
                let column = *column.get_or_insert_with(|| self.column());
                let value = self.b.ins().load(of, OWN, column, (self.saved.row_bytes + 8 * index) as i32);
                self.b.def_var(variable, value);
            }
            self.tables.points.push(Point { function: self.tables.functions.len(), scalars: scalars.len(), pause });
            self.b.def_var(self.masks[block], self.mask);
            self.enter(block, &[]);
            self.b.ins().jump(self.blocks[block], &[]);
        }
        points
    }

    /// Says that no lanes wait at those of the blocks that `block` looks at which are not `known`.
    fn enter(&mut self, block: usize, known: &[usize]) {
        for &other in self.flow.waiting[block].iter().filter(|other| known.binary_search(other).is_err()) {
            let none = self.b.ins().iconst(I32, 0);
            self.b.def_var(self.masks[other], none);
        }
    }

    fn read(&mut self, source: Source, is_wide: bool) -> Lanes {
        let register = match source {
            Source::Constant(bits) => return Lanes::uniform(self.constant(if is_wide { I64 } else { I32 }, bits)),
            Source::Register(register) => register,
        };
        if let Some(known) = self.values.get(&register) {
            return known.clone();
        }
        let lanes =
            self.fetch(self.flow.liveness.places[register].expect("what a block reads before it writes is carried"));
        self.values.insert(register, lanes.clone());
        lanes
    }

    fn fetch(&mut self, place: usize) -> Lanes {
        let shape = self.flow.shapes[place];
        let parts = match self.homes[place] {
            Home::Variables(ref all) => all.iter().map(|&variable| self.b.use_var(variable)).collect(),
            Home::Rows(offset) => {
                let rows = self.rows();
                self.load_vectors(self.is_wide(place), OWN, rows, offset)
            }
        };
        Lanes { shape, parts }
    }

    /// Puts what the block made of a register where later blocks find it.
    fn keep(&mut self, block: usize, place: usize) {
        let lanes = self.values[&self.flow.liveness.carried[place]].clone();
        let mut parts = if self.flow.shapes[place] == Shape::Varying { self.vectors(&lanes) } else { lanes.parts };
        if matches!(self.homes[place], Home::Rows(_)) || self.flow.spares_others(block, place) {
            let (old, active) = (self.fetch(place).parts, self.mask_vectors(self.is_wide(place)));
            parts = self.map([&active, &parts, &old], |emitter, [active, new, old]| {
                emitter.b.ins().bitselect(active, new, old)
            });
        }
        match self.homes[place] {
            Home::Variables(ref all) => {
                all.iter().zip(parts).for_each(|(&variable, part)| self.b.def_var(variable, part))
            }
            Home::Rows(offset) => {
                let rows = self.rows();
                self.store_parts(&parts, OWN, rows, offset);
            }
        }
    }

    fn block(&mut self, index: usize, points: &HashMap<usize, usize>) {
        let (block, flow) = (&self.function.blocks[index], self.flow);
        self.b.switch_to_block(self.blocks[index]);
        self.values.clear();
        self.mask = self.b.use_var(self.masks[index]);
        for statement in &block.statements {
            let results = self.statement(statement);
            self.values.extend(statement.to.iter().copied().zip(results));
        }
        flow.liveness.written[index].iter().for_each(|&place| self.keep(index, place));
        match block.exit {
            Exit::End => self.go_on(index, &[]),
            Exit::Jump(target) => self.go_on(index, &[(target, self.mask)]),
            Exit::Pause(_, next) => {
                self.park(next, points[&next]);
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
        let waiting = &self.flow.waiting[block];
        for &(target, lanes) in targets.iter().filter(|(target, _)| !is_end(self.function, *target)) {
            let others = waiting.contains(&target).then(|| self.b.use_var(self.masks[target]));
            let lanes = others.map_or(lanes, |others| self.b.ins().bor(others, lanes));
            self.b.def_var(self.masks[target], lanes);
        }
        let (all, count) =
            candidates(self.function, waiting, &Vec::from_iter(targets.iter().map(|&(target, _)| target)));
        for (place, &next) in all.iter().enumerate() {
            self.enter(next, &all);
            if count == Some(place + 1) {
                self.b.ins().jump(self.blocks[next], &[]);
                return;
            }
            let (lanes, otherwise) = (self.b.use_var(self.masks[next]), self.b.create_block());
            self.b.ins().brif(lanes, self.blocks[next], &[], otherwise, &[]);
            self.b.switch_to_block(otherwise);
        }
        self.b.ins().jump(self.next, &[]);
    }

    /// Saves the running lanes as a strand that will go on at `block`.
    fn park(&mut self, block: usize, point: usize) {
        let column = self.column();
        for (index, (variable, of)) in self.scalars(block).into_iter().enumerate() {
            let value = self.b.use_var(variable);
            let value = if of == I64 { value } else { self.b.ins().uextend(I64, value) };
            self.b.ins().store(OWN, value, column, (self.saved.row_bytes + 8 * index) as i32);
        }
        let parked = self.b.ins().load(I64, OWN, self.context, offset_of!(Context, parked) as i32);
        let point = self.b.ins().iconst(I32, point as i64);
        self.b.ins().store(OWN, self.mask, parked, offset_of!(Strand, mask) as i32);
        self.b.ins().store(OWN, point, parked, offset_of!(Strand, point) as i32);
        let rest = self.b.ins().load(I8X16, CHECKED, self.strand, offset_of!(Strand, thread) as i32);
        self.b.ins().store(CHECKED, rest, parked, offset_of!(Strand, thread) as i32);
        let rows = self.rows();
        self.b.ins().store(OWN, rows, parked, offset_of!(Strand, rows) as i32);
        let end = self.b.ins().iadd_imm_s(parked, size_of::<Strand>() as i64);
        self.b.ins().store(OWN, end, self.context, offset_of!(Context, parked) as i32);
    }
}
