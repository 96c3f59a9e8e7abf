//! Translates a function from this crate's IR to Cranelift's, as code for one gang of lanes.
//!
//! The code takes a list of strands, and runs each until all its lanes have exited or paused. Lanes that diverge at a
//! branch are recorded in a bit mask of *pending* lanes for each basic block, and the earliest basic block with pending
//! lanes runs next. The lanes that run the current basic block are *active*.
//!
//! Each of the function's [`Sections`](crate::analysis::Sections) is a separate function for Cranelift. To continue in
//! another section, the code stores the index of an entry point there, and returns.
//!
//! This file has the [`Emitter`] and the control flow. `plan` and `value` define the data that it works with, and the
//! other submodules add its methods for each kind of statement.

mod access;
mod atomic;
mod checks;
mod compute;
mod float;
mod formulas;
mod images;
mod plan;
mod sampler;
mod statement;
mod storage;
mod transfer;
mod value;
mod vectors;

use std::collections::HashMap;
use std::mem::offset_of;
use std::ops::Range;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8X16, I32, I64};
use cranelift_codegen::ir::{self, BlockArg, FuncRef, InstBuilder, JumpTableData, MemFlagsData, Value};
use cranelift_frontend::{FunctionBuilder, Variable};

use crate::analysis::{Divergence, Uniformity, leaves_code, next_candidates};
use crate::gang::Gang;
use crate::ir::{IrFunction, Source, Terminator};
use crate::run::{CodeContext, SamplerKind, Strand, Tables};
use access::PendingLoad;
pub(crate) use plan::FunctionPlan;
use value::GangValue;

/// The flags for memory that the runtime owns, at aligned addresses.
const TRUSTED: MemFlagsData = MemFlagsData::trusted();
/// The flags for memory that does not change during a call of the code.
const READ_ONLY: MemFlagsData = MemFlagsData::new().with_notrap().with_readonly().with_can_move();
/// The flags for memory that is valid but may not be aligned for a vector, such as the kernel's after its check.
const CHECKED: MemFlagsData = MemFlagsData::new().with_notrap();

/// The optional instructions that the processor has.
#[derive(Clone, Copy)]
pub(crate) struct CpuFeatures {
    /// Fused multiply-add.
    pub fma: bool,
    /// Rounding a float to an integer in each direction.
    pub round: bool,
    /// An arbitrary shuffle of a vector's bytes.
    pub byte_shuffle: bool,
    /// Whether this is x86, where only conversions between singles and signed integers that fit are one instruction.
    pub is_x86: bool,
}

/// Emits one section of a function.
pub(crate) struct Emitter<'e, 'f> {
    builder: &'e mut FunctionBuilder<'f>,
    plan: &'e FunctionPlan<'e>,
    gang: Gang,
    features: CpuFeatures,
    tables: &'e mut Tables,
    /// The stub that calls [`runtime_call`](crate::run::runtime_call()) and preserves every register. A
    /// sampler has none.
    runtime_stub: Option<FuncRef>,
    /// The function's basic blocks that are in this section.
    section: Range<usize>,
    /// Cranelift's block for each basic block of the section.
    blocks: Vec<ir::Block>,
    /// The mask of pending lanes for each basic block of the section. It is unused if that mask has a spill slot.
    masks: Vec<Variable>,
    /// The parts of each carried register that has no spill slots, by its id.
    variables: HashMap<usize, Vec<Variable>>,
    /// The block that moves on to the next strand.
    next: ir::Block,
    /// The block that returns.
    done: ir::Block,
    // These four are host addresses.
    context: Value,
    parameters: Value,
    caches: Value,
    strand: Value,
    /// The mask of the active lanes.
    mask: Value,
    /// The registers that the current basic block has read or written so far.
    values: HashMap<usize, GangValue>,
    /// For some predicates, their value as a bit mask. The key is the predicate's first part.
    known_bits: HashMap<Value, Value>,
    /// For each vector constant, the last value that was made for it.
    recent_constants: HashMap<(ir::Type, ir::Constant), Value>,
    /// The later loads of the current basic block whose groups have been checked. The key is the number of statements
    /// after the load.
    pending_loads: HashMap<usize, PendingLoad>,
    /// The bytes of the context's scratch memory that those groups use.
    scratch_used: usize,
}

fn arguments(values: &[Value]) -> Vec<BlockArg> {
    values.iter().map(|&value| value.into()).collect()
}

/// The parameters of a [`SamplerCode`](crate::run::SamplerCode).
pub(crate) const SAMPLER_PARAMETERS: [ir::Type; 3] = [I64, I64, I32];

/// Emits a [`SamplerCode`](crate::run::SamplerCode). It is planned as a function with no statements, for a gang of one
/// vector.
pub(crate) fn emit_sampler(builder: &mut FunctionBuilder, kind: &SamplerKind, features: CpuFeatures) {
    let gang = Gang { lanes: 4, is_row: true };
    let mut function = IrFunction::empty();
    let mut tables = Tables::default();
    let divergence = Divergence::of(&mut function, gang);
    let plan = FunctionPlan::new(&function, &divergence, gang, &mut tables);
    let (mut emitter, [level, lanes]) = Emitter::new(builder, &plan, 0..0, features, None, &mut tables);
    emitter.sampler(kind, level, lanes);
    builder.seal_all_blocks();
}

impl<'e, 'f> Emitter<'e, 'f> {
    /// Starts a function whose first parameter is the context, and returns its other two parameters as well.
    fn new(
        builder: &'e mut FunctionBuilder<'f>,
        plan: &'e FunctionPlan<'e>,
        section: Range<usize>,
        features: CpuFeatures,
        runtime_stub: Option<FuncRef>,
        tables: &'e mut Tables,
    ) -> (Self, [Value; 2]) {
        let [entry, next, done] = [(); 3].map(|()| builder.create_block());
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let [context, second, third] = std::array::from_fn(|at| builder.block_params(entry)[at]);
        let [parameters, caches] = [offset_of!(CodeContext, parameters), offset_of!(CodeContext, caches)]
            .map(|at| builder.ins().load(I64, READ_ONLY, context, at as i32));
        let mask = builder.ins().iconst(I32, i64::from(plan.gang.all_lanes()));
        let blocks = section.clone().map(|_| builder.create_block()).collect();
        let masks = section.clone().map(|_| builder.declare_var(I32)).collect();
        let emitter = Self {
            builder,
            plan,
            gang: plan.gang,
            features,
            tables,
            runtime_stub,
            section,
            blocks,
            masks,
            variables: HashMap::new(),
            next,
            done,
            context,
            parameters,
            caches,
            strand: second,
            mask,
            values: HashMap::new(),
            known_bits: HashMap::new(),
            recent_constants: HashMap::new(),
            pending_loads: HashMap::new(),
            scratch_used: 0,
        };
        (emitter, [second, third])
    }

    /// Emits one section, as a [`SectionCode`](crate::run::SectionCode). The code must be called with at least one
    /// strand, and with only one if the function has other sections.
    pub fn emit(
        builder: &'e mut FunctionBuilder<'f>,
        plan: &'e FunctionPlan<'e>,
        section_index: usize,
        features: CpuFeatures,
        runtime_stub: FuncRef,
        tables: &'e mut Tables,
    ) {
        let section = plan.sections.ranges[section_index].clone();
        let (mut emitter, [first, end]) =
            Self::new(builder, plan, section.clone(), features, Some(runtime_stub), tables);
        let head = emitter.builder.create_block();
        let strand = emitter.builder.append_block_param(head, I64);
        emitter.finish_path(&[first], head, head);
        emitter.strand = strand;
        emitter.mask = emitter.builder.ins().load(I32, TRUSTED, strand, offset_of!(Strand, mask) as i32);
        emitter.declare_variables(section_index);
        emitter.dispatch();
        for index in section {
            emitter.block(index);
        }

        let Self { builder, next, done, .. } = emitter;
        builder.switch_to_block(next);
        let following = builder.ins().iadd_imm_s(strand, size_of::<Strand>() as i64);
        let is_over = builder.ins().icmp(IntCC::Equal, following, end);
        builder.ins().brif(is_over, done, &[], head, &arguments(&[following]));
        builder.switch_to_block(done);
        builder.ins().return_(&[]);
        builder.seal_all_blocks();
    }

    /// Jumps to the basic block at which the strand starts or resumes.
    fn dispatch(&mut self) {
        let starts = Vec::from_iter(self.plan.points.range(self.section.clone()));
        let stubs = Vec::from_iter(starts.iter().map(|_| self.builder.create_block()));
        if let [(_, &first), _, ..] = starts[..] {
            let point = self.builder.ins().load(I32, TRUSTED, self.strand, offset_of!(Strand, point) as i32);
            let point = self.builder.ins().iadd_imm_s(point, -(first as i64));
            let calls = Vec::from_iter(stubs.iter().map(|&stub| self.builder.func.dfg.block_call(stub, &[])));
            let table = self.builder.create_jump_table(JumpTableData::new(calls[0], &calls));
            self.builder.ins().br_table(point, table);
        } else {
            self.builder.ins().jump(stubs.first().copied().unwrap_or(self.next), &[]);
        }
        for ((&block, _), stub) in starts.into_iter().zip(stubs) {
            self.builder.switch_to_block(stub);
            // At an entrance, the other section has already left everything in spill slots.
            if self.plan.sections.entrances.binary_search(&block).is_err() {
                self.restore_scalars(block);
                self.set_pending_mask(block, self.mask);
                self.clear_pending_masks(block, &[]);
            }
            self.jump_to(block);
        }
    }

    /// Zeroes the pending-lane masks that `block` reads, except those in `known`.
    fn clear_pending_masks(&mut self, block: usize, known: &[usize]) {
        for &other in self.plan.divergence.waiting[block].iter().filter(|other| known.binary_search(other).is_err()) {
            let none = self.builder.ins().iconst(I32, 0);
            self.set_pending_mask(other, none);
        }
    }

    /// Jumps to a basic block, which may be in another section.
    fn jump_to(&mut self, block: usize) {
        if self.section.contains(&block) {
            self.builder.ins().jump(self.blocks[block - self.section.start], &[]);
        } else {
            let point = self.builder.ins().iconst(I32, self.plan.points[&block] as i64);
            self.builder.ins().store(TRUSTED, point, self.context, offset_of!(CodeContext, next_point) as i32);
            self.builder.ins().jump(self.done, &[]);
        }
    }

    /// Emits code that runs only if the mask `lanes` is not empty. `write` is passed the block that follows, and must
    /// end the current one.
    fn if_any(&mut self, lanes: Value, write: impl FnOnce(&mut Self, ir::Block)) {
        let [some, after] = [(); 2].map(|()| self.builder.create_block());
        self.builder.ins().brif(lanes, some, &[], after, &[]);
        self.builder.switch_to_block(some);
        write(self, after);
        self.builder.switch_to_block(after);
    }

    /// Ends one of several alternative paths by passing its results to `done`, and starts the block `next`.
    fn finish_path(&mut self, parts: &[Value], done: ir::Block, next: ir::Block) {
        self.builder.ins().jump(done, &arguments(parts));
        self.builder.switch_to_block(next);
    }

    /// Adds a parameter to a block for each of these values, with the same type.
    fn block_parameters(&mut self, block: ir::Block, like: &[Value]) -> Vec<Value> {
        self.map([like], |this, [value]| this.builder.append_block_param(block, this.type_of(value)))
    }

    /// Marks the current block, and those that `write` creates, as rarely run.
    fn rarely<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.builder.set_cold_block(self.builder.current_block().expect("a block is being emitted"));
        let first = self.builder.func.dfg.num_blocks();
        let written = write(self);
        for number in first..self.builder.func.dfg.num_blocks() {
            self.builder.set_cold_block(ir::Block::from_u32(number as u32));
        }
        written
    }

    /// Branches to `miss` unless the condition holds.
    fn require(&mut self, condition: Value, miss: ir::Block) {
        let passed = self.builder.create_block();
        self.builder.ins().brif(condition, passed, &[], miss, &[]);
        self.builder.switch_to_block(passed);
    }

    /// Branches to `partial` if any lane is inactive.
    fn require_all_active(&mut self, partial: ir::Block) {
        let is_whole = self.builder.ins().icmp_imm_u(IntCC::Equal, self.mask, i64::from(self.gang.all_lanes()));
        self.require(is_whole, partial);
    }

    /// The value of a source. `is_wide` gives the size of a constant.
    fn read(&mut self, source: Source, is_wide: bool) -> GangValue {
        let register = match source {
            Source::Constant(bits) => return GangValue::uniform(self.constant(if is_wide { I64 } else { I32 }, bits)),
            Source::Register(register) => register,
        };
        if let Some(known) = self.values.get(&register) {
            return known.clone();
        }
        let id = self.plan.divergence.liveness.ids[register]
            .expect("a register that is read before it is written is carried");
        let value = self.load_carried(id);
        self.values.insert(register, value.clone());
        value
    }

    fn block(&mut self, index: usize) {
        let block = &self.plan.function.blocks[index];
        self.builder.switch_to_block(self.blocks[index - self.section.start]);
        self.values.clear();
        self.mask = self.pending_mask(index);
        for (position, statement) in block.statements.iter().enumerate() {
            let results = self.statement(statement, &block.statements[position + 1..]);
            self.values.extend(statement.results.iter().copied().zip(results));
        }
        self.write_back(index);
        match block.terminator {
            Terminator::End => self.continue_at(index, &[]),
            Terminator::Jump(target) => self.continue_at(index, &[(target, self.mask)]),
            Terminator::Pause(_, next) => {
                self.suspend(next, self.mask);
                self.continue_at(index, &[]);
            }
            Terminator::Branch(condition, targets) => self.branch(index, self.values[&condition].clone(), targets),
        }
    }

    fn branch(&mut self, block: usize, condition: GangValue, targets: [usize; 2]) {
        if condition.uniformity == Uniformity::Uniform {
            let sides = [(); 2].map(|()| self.builder.create_block());
            let holds = self.truth(condition.parts[0]);
            self.builder.ins().brif(holds, sides[0], &[], sides[1], &[]);
            for (side, target) in sides.into_iter().zip(targets) {
                self.builder.switch_to_block(side);
                self.continue_at(block, &[(target, self.mask)]);
            }
        } else {
            let vectors = self.vectors(&condition);
            let holds = self.bits(&vectors);
            let taken = self.builder.ins().band(self.mask, holds);
            let not_taken = self.builder.ins().band_not(self.mask, holds);
            self.continue_at(block, &[(targets[0], taken), (targets[1], not_taken)]);
        }
    }

    /// Ends a basic block. It makes each mask of lanes in `targets` pending at its target, and jumps to the earliest
    /// basic block that has pending lanes, or to the next strand if none has.
    fn continue_at(&mut self, block: usize, targets: &[(usize, Value)]) {
        let function = self.plan.function;
        let waiting = &self.plan.divergence.waiting[block];
        for &(target, mut lanes) in targets {
            if !leaves_code(function, target) {
                if waiting.contains(&target) {
                    let others = self.pending_mask(target);
                    lanes = self.builder.ins().bor(others, lanes);
                }
                self.set_pending_mask(target, lanes);
            } else if let Terminator::Pause(_, next) = function.blocks[target].terminator {
                self.if_any(lanes, |this, after| {
                    this.suspend(next, lanes);
                    this.builder.ins().jump(after, &[]);
                });
            }
        }
        let (all, count) =
            next_candidates(function, waiting, &Vec::from_iter(targets.iter().map(|&(target, _)| target)));
        for (position, &next) in all.iter().enumerate() {
            self.clear_pending_masks(next, &all);
            if count == Some(position + 1) {
                return self.jump_to(next);
            }
            let lanes = self.pending_mask(next);
            if self.section.contains(&next) {
                let otherwise = self.builder.create_block();
                self.builder.ins().brif(lanes, self.blocks[next - self.section.start], &[], otherwise, &[]);
                self.builder.switch_to_block(otherwise);
            } else {
                self.if_any(lanes, |this, _| this.jump_to(next));
            }
        }
        self.builder.ins().jump(self.next, &[]);
    }

    /// Hands these lanes to the scheduler, as a strand that will resume at `block`.
    fn suspend(&mut self, block: usize, lanes: Value) {
        self.save_scalars(block, lanes);
        let paused =
            self.builder.ins().load(I64, TRUSTED, self.context, offset_of!(CodeContext, paused_strands) as i32);
        let point = self.builder.ins().iconst(I32, self.plan.points[&block] as i64);
        self.builder.ins().store(TRUSTED, lanes, paused, offset_of!(Strand, mask) as i32);
        self.builder.ins().store(TRUSTED, point, paused, offset_of!(Strand, point) as i32);
        let unchanged = self.builder.ins().load(I8X16, CHECKED, self.strand, offset_of!(Strand, thread) as i32);
        self.builder.ins().store(CHECKED, unchanged, paused, offset_of!(Strand, thread) as i32);
        let spill_base = self.spill_base();
        self.builder.ins().store(TRUSTED, spill_base, paused, offset_of!(Strand, spill_base) as i32);
        let end = self.builder.ins().iadd_imm_s(paused, size_of::<Strand>() as i64);
        self.builder.ins().store(TRUSTED, end, self.context, offset_of!(CodeContext, paused_strands) as i32);
    }
}
