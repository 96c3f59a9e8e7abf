//! Chooses the code for a statement, and emits a runtime call for one that has no machine code of its own.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::value::GangValue;
use super::{Emitter, READ_ONLY, TRUSTED, arguments};
use crate::analysis::Uniformity;
use crate::ir::{Action, Effect, ImageAccess, Source, Special, Statement, Watch};
use crate::math;
use crate::run::{CodeContext, MAX_THREADS, RuntimeCall, RuntimeTask, Strand, WatchTask, effect_closure};

impl Emitter<'_, '_> {
    /// Emits a statement, and returns its results. `later` has the rest of its basic block.
    pub(super) fn statement(&mut self, statement: &Statement, later: &[Statement]) -> Vec<GangValue> {
        // A constant source has no size of its own, so it takes the one that the action expects.
        let is_wide = |index: usize| match statement.action.unwatched() {
            Action::Move => self.plan.function.is_wide[statement.results[0]],
            Action::Compute(operation) => operation.inputs[index].is_wide(),
            Action::Access(access) | Action::Effect(Effect::Atomic(_, access)) => {
                index == 0 || access.element.is_wide()
            }
            Action::Image(ImageAccess::Surface(access)) if index > 3 => access.bytes == 8,
            Action::Image(_) => index == 0,
            _ => true,
        };
        let widths = Vec::from_iter((0..statement.sources.len()).map(is_wide));
        let sources =
            Vec::from_iter(statement.sources.iter().zip(widths).map(|(&source, is_wide)| self.read(source, is_wide)));
        let uniformities = Vec::from_iter(sources.iter().map(|source| source.uniformity));
        let uniformity = Uniformity::of(statement, &uniformities, self.gang);
        let parts = match &statement.action {
            Action::Move => return sources,
            Action::Special(special) => self.special(*special, uniformity),
            &Action::Parameter(offset, ty) => vec![self.load_scalar(ty, READ_ONLY, self.parameters, offset as i32)],
            Action::Compute(operation) => match self.compute(statement, operation, &sources, uniformity) {
                Some(parts) => parts,
                None => {
                    let evaluator = math::evaluator(&operation.opcode).expect("the decoder checked the operation");
                    return self.call_runtime(statement, RuntimeTask::Compute(evaluator), &sources, uniformity);
                }
            },
            Action::Access(access) => return self.access((statement, later), access, &sources, uniformity),
            &Action::Image(ImageAccess::Sample(lookup)) => return self.texture(statement, lookup, &sources),
            &Action::Image(ImageAccess::Surface(access)) => return self.surface(statement, access, &sources),
            Action::Effect(Effect::Atomic(op, access))
                if let Some(old) = self.atomic(statement, *op, access, &sources) =>
            {
                return old;
            }
            &Action::Effect(effect) => {
                return self.call_runtime(statement, RuntimeTask::Effect(effect_closure(effect)), &sources, uniformity);
            }
            Action::Watch(watch) => return self.watch(statement, watch, &sources, uniformity),
        };
        vec![GangValue { uniformity, parts }]
    }

    /// Emits a call of the sanitizer. One that has nothing to do for sound values is skipped if all its taints are 0.
    fn watch(
        &mut self,
        statement: &Statement,
        watch: &Watch,
        sources: &[GangValue],
        uniformity: Uniformity,
    ) -> Vec<GangValue> {
        let task = RuntimeTask::Watch(WatchTask::new(watch));
        let first_taint = match watch {
            Watch::Use(_) | Watch::Offer => 0,
            Watch::Propagate(operation) => operation.inputs.len(),
            _ => return self.call_runtime(statement, task, sources, uniformity),
        };
        let mut taints = Vec::new();
        for (source, taint) in statement.sources.iter().zip(sources).skip(first_taint) {
            if let Source::Register(_) = source {
                taints.extend(if uniformity == Uniformity::Uniform {
                    taint.parts.clone()
                } else {
                    self.vectors(taint)
                });
            }
        }
        let mut any = taints.into_iter().reduce(|a, b| self.builder.ins().bor(a, b)).expect("some taint is a register");
        if uniformity != Uniformity::Uniform {
            any = self.builder.ins().vany_true(any);
        }
        let [tainted, done] = [(); 2].map(|()| self.builder.create_block());
        let types = if statement.results.is_empty() { Vec::new() } else { self.part_types(uniformity, false) };
        let sound = Vec::from_iter(types.iter().map(|&ty| self.constant(ty, 0)));
        let parts = Vec::from_iter(types.iter().map(|&ty| self.builder.append_block_param(done, ty)));
        self.builder.ins().brif(any, tainted, &[], done, &arguments(&sound));
        self.builder.switch_to_block(tainted);
        self.builder.set_cold_block(tainted);
        let results = self.call_runtime(statement, task, sources, uniformity);
        self.finish_path(results.first().map_or(&[], |taint| &taint.parts), done, done);
        vec![GangValue { uniformity, parts }]
    }

    /// Loads a 32-bit field of the strand, and extends it to 64 bits.
    pub(super) fn strand_field(&mut self, offset: usize) -> Value {
        self.builder.ins().uload32(TRUSTED, self.strand, offset as i32)
    }

    fn special(&mut self, special: Special, uniformity: Uniformity) -> Vec<Value> {
        vec![match special {
            Special::Thread(axis) => {
                let thread = self.strand_field(offset_of!(Strand, thread));
                let offset = self.builder.ins().ishl_imm_u(thread, 2);
                let address = self.builder.ins().iadd(self.context, offset);
                let offset = (offset_of!(CodeContext, threads) + 4 * MAX_THREADS * axis) as i32;
                if uniformity == Uniformity::Varying {
                    return self.load_vectors(false, TRUSTED, address, offset);
                }
                self.builder.ins().load(I32, TRUSTED, address, offset)
            }
            Special::Lane | Special::Warp => {
                let first = self.builder.ins().load(I32, TRUSTED, self.strand, offset_of!(Strand, thread) as i32);
                if let Special::Lane = special {
                    self.builder.ins().band_imm_u(first, 31)
                } else {
                    self.builder.ins().ushr_imm_u(first, 5)
                }
            }
            Special::BlockConstant(constant, axis) => {
                let offset = offset_of!(CodeContext, block_constants) + 4 * (constant as usize + axis);
                self.builder.ins().load(I32, READ_ONLY, self.context, offset as i32)
            }
            Special::FrameAddress => self.strand_field(offset_of!(Strand, local)),
            Special::Parameters => self.parameters,
        }]
    }

    /// Emits a runtime call, which does `task` for each active lane, or only once if the results are uniform.
    pub(super) fn call_runtime(
        &mut self,
        statement: &Statement,
        task: RuntimeTask,
        sources: &[GangValue],
        uniformity: Uniformity,
    ) -> Vec<GangValue> {
        for (index, value) in sources.iter().enumerate() {
            let parts = if uniformity == Uniformity::Uniform { value.parts.clone() } else { self.vectors(value) };
            self.store_parts(&parts, TRUSTED, self.context, CodeContext::operand(index));
        }
        let is_uniform = uniformity == Uniformity::Uniform;
        let wide_sources = sources.iter().map(|value| self.is_wide_value(value.parts[0])).collect();
        let wide_results =
            Vec::from_iter(statement.results.iter().map(|&register| self.plan.function.is_wide[register]));
        let ptx_offset = statement.ptx_offset;
        self.call(RuntimeCall { task, is_uniform, wide_sources, wide_results: wide_results.clone(), ptx_offset });
        let mut results = Vec::new();
        for (index, is_wide) in wide_results.into_iter().enumerate() {
            let offset = CodeContext::result(index);
            let parts = if is_uniform {
                vec![self.builder.ins().load(if is_wide { I64 } else { I32 }, TRUSTED, self.context, offset)]
            } else {
                self.load_vectors(is_wide, TRUSTED, self.context, offset)
            };
            results.push(GangValue { uniformity, parts });
        }
        results
    }

    /// Emits a runtime call whose sources are in the context, and returns from the code if it has failed.
    pub(super) fn call(&mut self, call: RuntimeCall) {
        let can_fail = !matches!(call.task, RuntimeTask::Compute(_) | RuntimeTask::Watch(WatchTask::Propagate(..)));
        let index = self.builder.ins().iconst(I32, self.tables.runtime_calls.len() as i64);
        self.tables.runtime_calls.push(call);
        let stub = self.runtime_stub.expect("only a sampler has no stub, and it makes no calls");
        self.builder.ins().call(stub, &[self.context, self.strand, index, self.mask]);
        if can_fail {
            let has_failed =
                self.builder.ins().load(I32, TRUSTED, self.context, offset_of!(CodeContext, has_failed) as i32);
            let succeeded = self.builder.create_block();
            self.builder.ins().brif(has_failed, self.done, &[], succeeded, &[]);
            self.builder.switch_to_block(succeeded);
        }
    }
}
