//! Chooses the code for a statement, or leaves it to Rust.

use std::mem::offset_of;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};

use super::{Emitter, FIXED, Lanes, OWN};
use crate::ir::{Action, Special, Statement};
use crate::program::{Service, Task};
use crate::run::{Context, ImageUse, MAX_THREADS, Strand};
use crate::shape::Shape;

impl Emitter<'_, '_> {
    pub(super) fn statement(&mut self, statement: &Statement) -> Vec<Lanes> {
        let is_wide = |index: usize| match &statement.action {
            Action::Move => self.plan.function.is_wide[statement.to[0]],
            Action::Compute(_, operation) => operation.inputs[index].is_wide(),
            Action::Access(access) => index == 0 || access.element.is_wide(),
            Action::Image(ImageUse::Surface(transfer)) if index > 3 => transfer.bytes == 8,
            Action::Image(_) => index == 0,
            _ => true,
        };
        let widths = Vec::from_iter((0..statement.from.len()).map(is_wide));
        let from =
            Vec::from_iter(statement.from.iter().zip(widths).map(|(&source, is_wide)| self.read(source, is_wide)));
        let shape = self.gang.shape(statement, &Vec::from_iter(from.iter().map(|lanes| lanes.shape)));
        let parts = match &statement.action {
            Action::Move => return from,
            Action::Special(special) => self.special(*special, shape),
            &Action::Parameter(offset, of) => vec![self.load_scalar(of, FIXED, self.parameters, offset as i32)],
            Action::Compute(opcode, operation) => match self.compute(statement, opcode, operation, &from, shape) {
                Some(parts) => parts,
                None => return self.ask(statement, Task::Compute(operation.clone()), &from, shape),
            },
            Action::Access(access) => return self.access(statement, access, &from, shape),
            &Action::Image(image) => return self.ask(statement, Task::Image(image), &from, shape),
            Action::Effect(effect) => return self.ask(statement, Task::Effect(effect.clone()), &from, shape),
        };
        vec![Lanes { shape, parts }]
    }

    /// A field of the strand.
    pub(super) fn own(&mut self, offset: usize) -> Value {
        self.b.ins().uload32(OWN, self.strand, offset as i32)
    }

    fn special(&mut self, special: Special, shape: Shape) -> Vec<Value> {
        vec![match special {
            Special::Thread(axis) => {
                let thread = self.own(offset_of!(Strand, thread));
                let offset = self.b.ins().ishl_imm_u(thread, 2);
                let address = self.b.ins().iadd(self.context, offset);
                let (flags, offset) = (OWN, (offset_of!(Context, threads) + 4 * MAX_THREADS * axis) as i32);
                if shape == Shape::Varying {
                    return self.load_vectors(false, flags, address, offset);
                }
                self.b.ins().load(I32, flags, address, offset)
            }
            Special::Lane | Special::Warp => {
                let first = self.b.ins().load(I32, OWN, self.strand, offset_of!(Strand, thread) as i32);
                if let Special::Lane = special {
                    self.b.ins().band_imm_u(first, 31)
                } else {
                    self.b.ins().ushr_imm_u(first, 5)
                }
            }
            Special::Given(given, axis) => self.b.ins().load(
                I32,
                FIXED,
                self.context,
                (offset_of!(Context, given) + 4 * (given as usize + axis)) as i32,
            ),
            Special::Frame => self.own(offset_of!(Strand, local)),
            Special::Parameters => self.parameters,
        }]
    }

    /// Has Rust do the statement for each running lane, or once if it is uniform.
    pub(super) fn ask(&mut self, statement: &Statement, task: Task, from: &[Lanes], shape: Shape) -> Vec<Lanes> {
        for (index, lanes) in from.iter().enumerate() {
            let parts = if shape == Shape::Uniform { lanes.parts.clone() } else { self.vectors(lanes) };
            self.store_parts(&parts, OWN, self.context, Context::operand(index));
        }
        let (can_fail, is_uniform) = (!matches!(task, Task::Compute(_)), shape == Shape::Uniform);
        let wide_sources = from.iter().map(|lanes| self.is_wide_value(lanes.parts[0])).collect();
        let wide_results = Vec::from_iter(statement.to.iter().map(|&register| self.plan.function.is_wide[register]));
        let number = self.b.ins().iconst(I32, self.tables.services.len() as i64);
        let service =
            Service { task, is_uniform, wide_sources, wide_results: wide_results.clone(), place: statement.place };
        self.tables.services.push(service);
        self.b.ins().call(self.serve, &[self.context, self.strand, number, self.mask]);
        if can_fail {
            let (has_failed, on) = (
                self.b.ins().load(I32, OWN, self.context, offset_of!(Context, has_failed) as i32),
                self.b.create_block(),
            );
            self.b.ins().brif(has_failed, self.done, &[], on, &[]);
            self.b.switch_to_block(on);
        }
        let result = |(index, is_wide)| {
            let parts = match is_uniform {
                true => {
                    vec![self.b.ins().load(if is_wide { I64 } else { I32 }, OWN, self.context, Context::result(index))]
                }
                false => self.load_vectors(is_wide, OWN, self.context, Context::result(index)),
            };
            Lanes { shape, parts }
        };
        wide_results.into_iter().enumerate().map(result).collect()
    }
}
