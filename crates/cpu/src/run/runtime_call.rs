//! The one function through which the machine code calls Rust, for statements that have no machine code of their own
//! and for accesses that miss their cache.

use super::area::MemoryArea;
use super::context::{CodeContext, LaneWords, MAX_LANES, MAX_OPERANDS, lane_of, set_lane};
use super::job::WorkerJob;
use super::memory::Thread;
use super::program::{RuntimeCall, RuntimeTask};
use super::strand::{Strand, set_bits};
use super::watch::GangCall;
use crate::error::{Fault, ThreadFault};
use crate::ir::ImageAccess;

/// Performs the program's runtime call of this `index` for the lanes in `mask`. A fault is left in the context.
///
/// # Safety
/// Only the machine code may call this, with the context and one of the strands that it was called with.
pub unsafe extern "C" fn runtime_call(context: *mut CodeContext, strand: *const Strand, index: u32, mask: u32) {
    // SAFETY: the worker passed this context to the machine code, which does not use it until this call returns.
    let context = unsafe { &mut *context };
    // SAFETY: the strand is in the list that the worker passed to the machine code, which only reads that list.
    let strand = unsafe { &*strand };
    // SAFETY: `CodeRunner::run_section` set this pointer from a reference that outlives its call of the machine code.
    let worker = unsafe { &*context.worker.cast::<WorkerJob>() };
    let call = &worker.job.program.tables.runtime_calls[index as usize];
    // The sanitizer has to see every thread, even if all of them do the same.
    let is_done_once = call.is_uniform && !matches!(call.task, RuntimeTask::Watch(_));
    let (first, mask) = if is_done_once { (strand.thread + mask.trailing_zeros(), 1) } else { (strand.thread, mask) };
    let thread = |lane| Thread { memory: &worker.memory, number: first as usize + lane };
    let outcome = match &call.task {
        RuntimeTask::Compute(evaluator) => for_each_lane(context, call, mask, |_, sources, results| {
            results[0] = evaluator.evaluate(sources);
            Ok(())
        }),
        RuntimeTask::Effect(effect) => {
            for_each_lane(context, call, mask, |lane, sources, results| effect(&thread(lane), sources, results))
        }
        &RuntimeTask::Image(access) => access_images(context, &thread(0), access, mask),
        RuntimeTask::Watch(task) => {
            let mut gang = GangCall { worker, context, call, first_thread: first as usize, frame: strand.local, mask };
            worker.watcher().expect("only checked launches run this code").perform(task, &mut gang)
        }
        RuntimeTask::Access { access, cache } => {
            let mut last_area = MemoryArea::empty();
            let outcome = for_each_lane(context, call, mask, |lane, sources, results| {
                let address = if call.wide_sources[0] { sources[0] } else { sources[0] as i32 as u64 };
                thread(lane).load_or_store(access, address, &sources[1..], results, &mut last_area)
            });
            if let Some((cache, span)) = *cache
                && outcome.is_ok()
            {
                // SAFETY: `Worker::begin` allocated as many caches as the program has.
                unsafe { context.caches.add(cache).write(last_area.cache_entry(access, span)) };
            }
            outcome
        }
    };
    if let Err((lane, fault)) = outcome {
        context.has_failed = 1;
        context.failure = Some(ThreadFault { fault, thread: thread(lane).number, ptx_offset: call.ptx_offset });
    }
}

/// Calls `task` with the sources of each lane in `mask`, and stores its results. An error carries its lane.
#[inline(always)]
fn for_each_lane(
    context: &mut CodeContext,
    call: &RuntimeCall,
    mask: u32,
    mut task: impl FnMut(usize, &[u64], &mut [u64]) -> Result<(), Fault>,
) -> Result<(), (usize, Fault)> {
    let sources = &mut [0; MAX_OPERANDS][..call.wide_sources.len()];
    let results = &mut [0; MAX_OPERANDS][..call.wide_results.len()];
    for lane in set_bits(mask) {
        for ((source, operand), &is_wide) in sources.iter_mut().zip(&context.operands).zip(&call.wide_sources) {
            *source = lane_of(operand, is_wide, lane);
        }
        task(lane, sources, results).map_err(|fault| (lane, fault))?;
        for ((operand, &is_wide), &result) in context.results.iter_mut().zip(&call.wide_results).zip(&*results) {
            set_lane(operand, is_wide, lane, result);
        }
    }
    Ok(())
}

/// Performs a texture or surface instruction. Lanes may name different images, so it handles each group of lanes with
/// the same image together. An error carries its lane.
fn access_images(
    context: &mut CodeContext,
    thread: &Thread,
    access: ImageAccess,
    mut mask: u32,
) -> Result<(), (usize, Fault)> {
    let [handles, sources @ ..] = &context.operands;
    let mut is_first_group = true;
    let mut texels = Default::default();
    while let Some(first) = set_bits(mask).next() {
        let group =
            mask & (0..MAX_LANES).fold(0, |same, lane| same | u32::from(handles[lane] == handles[first]) << lane);
        let image = thread.image(handles[first]).map_err(|fault| (first, fault))?;
        match access {
            ImageAccess::Surface(access) => image.access_surface(access, group, sources, &mut context.results)?,
            ImageAccess::Sample(lookup) => {
                image.sample(lookup, group, sources, &mut texels).map_err(|fault| (first, fault))?;
                for (results, channel) in context.results.iter_mut().zip(&texels) {
                    let results = &mut bytemuck::cast_mut::<_, [LaneWords; 2]>(results)[0];
                    if is_first_group {
                        *results = *channel
                    } else {
                        set_bits(group).for_each(|lane| results[lane] = channel[lane])
                    }
                }
            }
        }
        mask &= !group;
        is_first_group = false;
    }
    Ok(())
}
