//! The one function through which the machine code calls Rust, for statements that have no machine code of their own
//! and for accesses that miss their cache.

use super::area::MemoryArea;
use super::context::{CodeContext, MAX_LANES, MAX_OPERANDS, Operand, Texels, lane_of, set_lane};
use super::job::WorkerJob;
use super::memory::Thread;
use super::program::{RuntimeCall, RuntimeTask};
use super::strand::{Strand, copy_lanes, set_bits};
use super::texture::{FindSampler, TextureSite};
use super::watch::GangCall;
use crate::error::{Fault, ThreadFault};
use crate::launch::Image;

impl CodeContext {
    #[cold]
    fn fail(&mut self, failure: ThreadFault) {
        self.has_failed = 1;
        self.failure = Some(failure);
    }
}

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
        RuntimeTask::Texture(site) => sample_images(context, (&thread(0), worker.job.program.find_sampler), site, mask),
        &RuntimeTask::Surface(access, cache) => {
            let [handles, sources @ ..] = &context.operands;
            for_each_image(handles, &thread(0), mask, |handle, image, lanes| {
                image.access_surface(access, lanes, sources, &mut context.results)?;
                if let Some(cache) = cache {
                    let entry = image.cache_entry(handle, access, worker.job.program.gang.lanes);
                    // SAFETY: `Worker::begin` allocated as many caches as the program has.
                    unsafe { context.surfaces.add(cache).write(entry) };
                }
                Ok(())
            })
        }
        RuntimeTask::Watch(task) => {
            let mut gang = GangCall { worker, context, call, first_thread: first as usize, frame: strand.local, mask };
            worker.watcher().expect("only checked launches run this code").perform(task, &mut gang)
        }
        RuntimeTask::Access(access) => {
            let mut last_area = MemoryArea::empty();
            for_each_lane(context, call, mask, |lane, sources, results| {
                let address = if call.wide_sources[0] { sources[0] } else { sources[0] as i32 as u64 };
                thread(lane).load_or_store(access, address, &sources[1..], results, &mut last_area)
            })
        }
        RuntimeTask::Check(group, address) => {
            let outcome = group.check(context, *address, (&worker.memory, first as usize), mask);
            return outcome.unwrap_or_else(|failure| context.fail(failure));
        }
    };
    if let Err((lane, fault)) = outcome {
        context.fail(ThreadFault { fault, thread: thread(lane).number, ptx_offset: call.ptx_offset });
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

/// Calls `task` with each handle that the lanes in `mask` pass, its image, and the mask of the lanes that pass it. An
/// error carries its lane.
fn for_each_image(
    handles: &Operand,
    thread: &Thread,
    mut mask: u32,
    mut task: impl FnMut(u64, &Image, u32) -> Result<(), (usize, Fault)>,
) -> Result<(), (usize, Fault)> {
    while let Some(first) = set_bits(mask).next() {
        let handle = handles[first];
        let lanes = mask & (0..MAX_LANES).fold(0, |same, lane| same | u32::from(handles[lane] == handle) << lane);
        task(handle, thread.image(handle).map_err(|fault| (first, fault))?, lanes)?;
        mask &= !lanes;
    }
    Ok(())
}

/// Performs a texture lookup, whose lanes may name different images. An error carries its lane.
fn sample_images(
    context: &mut CodeContext,
    (thread, find_sampler): (&Thread, FindSampler),
    site: &TextureSite,
    mask: u32,
) -> Result<(), (usize, Fault)> {
    // SAFETY: `Worker::begin` allocated as many caches as the program has, and nothing else uses them during this call.
    let cache = unsafe { &mut *context.textures.add(site.cache) };
    let handles = context.operands[0];
    let mut results = Texels::default();
    for_each_image(&handles, thread, mask, |handle, image, lanes| {
        let texels = image.sample(context, (handle, site), lanes, cache, find_sampler);
        let texels = texels.map_err(|fault| (lanes.trailing_zeros() as usize, fault))?;
        for (results, channel) in results.iter_mut().zip(&texels) {
            copy_lanes(results, channel, lanes);
        }
        Ok(())
    })?;
    context.texels = results;
    Ok(())
}
