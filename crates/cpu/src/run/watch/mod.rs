//! Runs a checked launch's [`Watch`] statements, and tells the sanitizer of barriers, warp collectives and calls.
//!
//! A checked launch runs its blocks in order on one host thread. So its verdict is the same on every run, and a block
//! may still wait for an earlier one.

mod access;
mod atomics;
mod report;
mod surfaces;
mod threads;

use std::ops::Range;

use super::context::{CodeContext, lane_of, set_lane};
use super::effects::{EffectClosure, effect_closure};
use super::job::{Job, WorkerJob};
use super::memory::Thread;
use super::program::RuntimeCall;
use super::strand::set_bits;
use crate::error::{Fault, ThreadFault};
use crate::ir::{
    Action, Effect, ImageAccess, MemoryAccess, MemoryOrder, Scope, SurfaceAccess, Use, Watch, WatchedAccess,
};
use crate::math::{self, Evaluator};
use crate::sanitizer::{BitwiseOp, Instruction, Order, Shadow, Taint, Taints};
use report::Misuse;
use threads::Lanes;

/// A block is stopped after this many uses of unwritten values, since one of them may keep a loop going for ever.
const MAX_MISUSES: u32 = 1 << 16;

/// The executable form of a [`Watch`].
pub enum WatchTask {
    Memory(MemoryTask, WatchedAccess),
    Fence(MemoryOrder),
    Use(Use),
    Propagate(BitwiseOp, Evaluator),
    Offer,
    Receive,
}

pub enum MemoryTask {
    LoadOrStore(MemoryAccess),
    Effect(Effect, MemoryAccess, EffectClosure),
    Surface(SurfaceAccess),
}

impl WatchTask {
    pub fn new(watch: &Watch) -> Self {
        match watch {
            Watch::Memory(watched) => {
                let task = match *watched.action {
                    Action::Access(access) => MemoryTask::LoadOrStore(access),
                    Action::Effect(effect) if let Some(&access) = effect.access() => {
                        MemoryTask::Effect(effect, access, effect_closure(effect))
                    }
                    Action::Image(ImageAccess::Surface(access)) => MemoryTask::Surface(access),
                    _ => unreachable!("only accesses to memory are watched"),
                };
                Self::Memory(task, watched.clone())
            }
            Watch::Fence(order) => Self::Fence(*order),
            Watch::Use(purpose) => Self::Use(*purpose),
            Watch::Propagate(operation) => Self::Propagate(
                BitwiseOp::of(operation).expect("other operations have machine code for their taints"),
                math::evaluator(&operation.opcode).expect("the decoder checked the operation"),
            ),
            Watch::Offer => Self::Offer,
            Watch::Receive => Self::Receive,
        }
    }
}

/// One runtime call, as the lanes of one strand make it.
pub struct GangCall<'a> {
    pub worker: &'a WorkerJob<'a>,
    pub context: &'a mut CodeContext,
    pub call: &'a RuntimeCall,
    /// The linear index in the block of the gang's first thread.
    pub first_thread: usize,
    /// The local address of the current function's variables.
    pub frame: u32,
    pub mask: u32,
}

impl<'a> GangCall<'a> {
    fn thread(&self, lane: usize) -> Thread<'a> {
        Thread { memory: &self.worker.memory, number: self.first_thread + lane }
    }

    /// The lane of the operands that holds a lane's values. A uniform call has only one.
    #[inline(always)]
    fn slot(&self, lane: usize) -> usize {
        if self.call.is_uniform { 0 } else { lane }
    }

    #[inline(always)]
    fn source(&self, index: usize, lane: usize) -> u64 {
        lane_of(&self.context.operands[index], self.call.wide_sources[index], self.slot(lane))
    }

    /// The taint that is the source at this index, or none if the call has fewer sources.
    #[inline(always)]
    fn taint(&self, index: usize, lane: usize) -> Taint {
        if index < self.call.wide_sources.len() { Taint(self.source(index, lane) as u32) } else { Taint::NONE }
    }

    /// Sets a lane's result, unless the call has fewer results.
    #[inline(always)]
    fn set_result(&mut self, index: usize, lane: usize, value: u64) {
        if index < self.call.wide_results.len() {
            let slot = self.slot(lane);
            set_lane(&mut self.context.results[index], self.call.wide_results[index], slot, value);
        }
    }
}

/// The sanitizer's state during one launch.
pub struct Watcher {
    order: Order,
    shadow: Shadow,
    taints: Taints,
    lanes: Lanes,
    /// Whether any of the kernel's accesses is atomic only within its block.
    has_narrow_scopes: bool,
    /// The current block's first use of an unwritten value. The block runs on, because if another of its threads then
    /// writes that memory, the mistake is a race.
    first_misuse: Option<ThreadFault>,
    misuses: u32,
}

impl Watcher {
    /// `unwritten` lists the global memory that has not been written, in order.
    pub fn new(job: &Job, unwritten: Vec<Range<u64>>) -> Self {
        Self {
            order: Order::new(job.threads()),
            shadow: Shadow::new(unwritten),
            taints: Taints::new(),
            lanes: Lanes::new(job.threads()),
            has_narrow_scopes: job.program.sites.iter().any(|site| site.order.scope() == Scope::Block),
            first_misuse: None,
            misuses: 0,
        }
    }

    /// The parts of the memory that was unwritten before the launch that it has not written either.
    pub fn still_unwritten(&self) -> Vec<Range<u64>> {
        self.shadow.still_unwritten()
    }

    pub fn begin_block(&mut self) {
        self.order.begin_block();
        self.shadow.begin_block();
        self.lanes.clear();
    }

    /// Returns a block's verdict. A use of an unwritten value comes before any fault that it may have led to.
    pub fn end_block(&mut self, outcome: Result<(), ThreadFault>) -> Result<(), ThreadFault> {
        self.first_misuse.take().map_or(outcome, Err)
    }

    /// Notes a use of an unwritten value.
    #[cold]
    fn misuse(&mut self, gang: &GangCall, lane: usize, taint: Taint, misuse: Misuse) -> Result<(), Fault> {
        let thread = gang.first_thread + lane;
        let first = self.first_misuse.get_or_insert_with(|| {
            let fault = report::misuse(gang.worker, self.taints.origin(taint), misuse);
            ThreadFault { fault, thread, ptx_offset: gang.call.ptx_offset }
        });
        self.misuses += 1;
        if self.misuses < MAX_MISUSES { Ok(()) } else { Err(first.fault.clone()) }
    }

    fn access(
        &mut self,
        task: &MemoryTask,
        watched: &WatchedAccess,
        gang: &mut GangCall,
    ) -> Result<(), (usize, Fault)> {
        let instruction = Instruction::new(&gang.worker.job.program.sites, watched.site, self.has_narrow_scopes);
        if let MemoryTask::LoadOrStore(access) = task {
            return self.load_or_store(&instruction, access, watched, gang);
        }
        set_bits(gang.mask).try_for_each(|lane| {
            let outcome = match task {
                MemoryTask::Effect(effect, access, perform) => {
                    self.effect(&instruction, (*effect, access, perform), watched, gang, lane)
                }
                MemoryTask::Surface(access) => self.surface(&instruction, *access, gang, lane),
                MemoryTask::LoadOrStore(_) => Ok(()),
            };
            outcome.map_err(|fault| (lane, fault))
        })
    }

    /// Performs a task for the lanes of a strand. An error carries its lane.
    pub fn perform(&mut self, task: &WatchTask, gang: &mut GangCall) -> Result<(), (usize, Fault)> {
        if let WatchTask::Memory(task, watched) = task {
            return self.access(task, watched, gang);
        }
        for lane in set_bits(gang.mask) {
            let thread = gang.first_thread + lane;
            match task {
                WatchTask::Fence(order) => self.order.fence(thread, *order),
                WatchTask::Use(purpose) if gang.taint(0, lane) != Taint::NONE => self
                    .misuse(gang, lane, gang.taint(0, lane), Misuse::Use(*purpose))
                    .map_err(|fault| (lane, fault))?,
                WatchTask::Propagate(op, evaluator) => {
                    let count = evaluator.inputs.len();
                    let mut values = [0; 4];
                    let mut taints = [Taint::NONE; 4];
                    for index in 0..count {
                        values[index] = gang.source(index, lane);
                        taints[index] = gang.taint(count + index, lane);
                    }
                    let taint = self.taints.propagate(*op, evaluator, &values[..count], &taints[..count]);
                    gang.set_result(0, lane, taint.0.into());
                }
                WatchTask::Offer => self.lanes.offered[thread] = gang.taint(0, lane),
                WatchTask::Receive => gang.set_result(0, lane, self.lanes.received[thread].0.into()),
                WatchTask::Use(_) | WatchTask::Memory(..) => {}
            }
        }
        Ok(())
    }
}
