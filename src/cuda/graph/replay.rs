//! Runs recorded steps again, as CUDA graphs.

use std::ffi::c_void;
use std::{ops::Range, sync::Arc};

use super::chain::Chain;
use super::lanes;
use super::side_streams::SideStreams;
use crate::copy::Space;
use crate::cuda::copy::{self, Copies};
use crate::cuda::handles::{Graph, GraphExec};
use crate::cuda::sys::{self, Handle};
use crate::cuda::{CudaFunction, CudaModule, Stream};
use crate::error::Result;
use crate::steps::{Placed, Span, Step, Steps};
use crate::types::launch::{ArgumentTarget, PackedArgument};

fn lanes_of(run: &mut [Placed<CudaFunction>]) -> Result<Vec<Vec<usize>>> {
    let mut touches = Vec::new();
    for (index, placed) in run.iter_mut().enumerate() {
        // One image has several handles, so all images and the scratch memory count as one byte that nothing else has.
        touches.extend((placed.step.scratch_bytes() > 0).then_some((index, 0..1)));
        placed.step.each_span(|span, _, _| {
            touches.push((index, if let Span::Array(_) = span { 0..1 } else { span.start()..span.end() }));
            Ok(())
        })?;
    }
    Ok(lanes::deal(run.len(), touches))
}

/// Whether a step runs outside the graphs. A checked kernel has to be waited for, a table is made for one launch, a
/// launch with no views belongs in no one lane, a graph would keep an array that is gone by the next map, and a copy that
/// has moved once will move again.
fn is_apart(Placed { step, has_moved, .. }: &Placed<CudaFunction>, is_concurrent: bool) -> bool {
    match step {
        Step::Launch { function, .. } => {
            function.is_checked() || step.uses_table() || is_concurrent && step.has_no_views()
        }
        Step::Copy { to, from, .. } if to.space == Space::Image || from.space == Space::Image => true,
        _ => *has_moved,
    }
}

/// Makes a copy or a fill.
///
/// # Safety
/// The step's memory is valid when it runs.
unsafe fn transfer(step: &Step<CudaFunction>, target: &mut impl Copies) -> Result<()> {
    // SAFETY: the caller vouches for the step.
    unsafe {
        match step {
            Step::Launch { .. } => unreachable!("launches are told apart first"),
            Step::Copy { to, from, extent } => copy::copy(target, *to, *from, *extent),
            Step::Fill { address, element, count } => copy::fill(target, *address, element, *count),
        }
    }
}

fn point_at<'a>(arguments: &[PackedArgument], pointers: &'a mut Vec<*const c_void>) -> &'a [*const c_void] {
    pointers.clear();
    pointers.extend(arguments.iter().map(|argument| argument.bytes.as_ptr().cast::<c_void>()));
    pointers
}

/// Steps that follow each other, in a graph for each lane, or one step that is apart and has none.
struct Segment {
    steps: Range<usize>,
    lanes: Vec<GraphExec>,
    /// What the lanes were made from, which owns the nodes.
    graphs: Vec<Graph>,
    /// For each step, its lane and its node there.
    nodes: Vec<(usize, Handle)>,
}

pub(crate) struct Replay {
    /// Empty until they are built.
    segments: Vec<Segment>,
    pub steps: Steps<CudaFunction>,
    /// Those of the kernels, each once, and whether it has a launch with no views.
    modules: Vec<(Arc<CudaModule>, bool)>,
    /// Whether steps that share no memory may run at the same time.
    is_concurrent: bool,
    side_streams: SideStreams,
    /// It is kept so that a frame allocates nothing.
    pointers: Vec<*const c_void>,
    stream: Arc<Stream>,
}

// SAFETY: the pointers are only scratch within one call, and the driver's handles may be used from any thread.
unsafe impl Send for Replay {}
// SAFETY: nothing changes through a shared borrow.
unsafe impl Sync for Replay {}

impl Replay {
    /// Records what `work` queues on `stream`, which must keep within the spans.
    pub fn new(
        stream: Arc<Stream>,
        work: impl FnOnce() -> Result<()>,
        spans: &[Span],
        is_concurrent: bool,
    ) -> Result<Self> {
        let steps = Steps::new(stream.record_steps(work)?, spans)?;
        let mut modules: Vec<(Arc<CudaModule>, bool)> = Vec::new();
        for Placed { step, .. } in &steps.all {
            let Step::Launch { function, .. } = step else { continue };
            match modules.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &function.module)) {
                Some((_, has_no_views)) => *has_no_views |= step.has_no_views(),
                None => modules.push((function.module.clone(), step.has_no_views())),
            }
        }
        let (segments, side_streams, pointers) = Default::default();
        let mut replay = Self { segments, steps, modules, is_concurrent, side_streams, pointers, stream };
        replay.stream.bind()?;
        replay.build().map(|()| replay)
    }

    /// Makes graphs of each run of steps.
    fn build(&mut self) -> Result<()> {
        self.segments.clear();
        let (mut segments, mut start, is_apart) = (Vec::new(), 0, |placed: &_| is_apart(placed, self.is_concurrent));
        for run in self.steps.all.chunk_by_mut(|first, second| !is_apart(first) && !is_apart(second)) {
            let (steps, nodes) = (start..start + run.len(), vec![(0, 0); run.len()]);
            let mut segment = Segment { steps, lanes: Vec::new(), graphs: Vec::new(), nodes };
            start = segment.steps.end;
            let lanes = match (is_apart(&run[0]), self.is_concurrent) {
                (true, _) => Vec::new(),
                (false, true) => lanes_of(run)?,
                (false, false) => vec![(0..run.len()).collect()],
            };
            self.side_streams.widen(lanes.len())?;
            for (lane, indices) in lanes.into_iter().enumerate() {
                let mut chain = Chain::new(self.stream.context)?;
                for index in indices {
                    // SAFETY: the steps were checked when they were recorded, and nothing runs yet.
                    unsafe {
                        match &run[index].step {
                            Step::Launch { function, dimensions, arguments, .. } => {
                                chain.launch(function, dimensions, point_at(arguments, &mut self.pointers))
                            }
                            step => transfer(step, &mut chain),
                        }
                    }?;
                    (segment.nodes[index], run[index].is_stale) = ((lane, chain.last.unwrap_or_default()), false);
                }
                let (exec, graph) = chain.finish()?;
                segment.lanes.push(exec);
                segment.graphs.push(graph);
            }
            segments.push(segment);
        }
        self.segments = segments;
        Ok(())
    }

    /// Writes each launch's references into its arguments, and gives those to the graphs.
    ///
    /// # Safety
    /// The arrays are live, and usable on `stream`.
    unsafe fn settle(&mut self, stream: &Stream) -> Result<()> {
        // Surface and texture objects last for one mapping, and the next replay may be on another stream.
        let mut is_passing = false;
        // Scratch memory moves when it grows, so all the steps ask for the most that any needs.
        let scratch_bytes = self.steps.all.iter().map(|placed| placed.step.scratch_bytes()).max();
        let scratch = scratch_bytes.filter(|&bytes| bytes > 0).map_or(Ok(0), |bytes| stream.scratch(bytes))?;
        for Placed { step, is_stale, .. } in &mut self.steps.all {
            let Step::Launch { arguments, .. } = step else { continue };
            for argument in arguments {
                for (at, reference) in argument.references() {
                    let value = match reference {
                        ArgumentTarget::LinearTexture { .. } => continue,
                        ArgumentTarget::Memory { address, .. } => address,
                        ArgumentTarget::Scratch { .. } => scratch,
                        ArgumentTarget::Report(subject) => stream.report(subject)?,
                        ArgumentTarget::Object { array, image, sampling, .. } => {
                            // SAFETY: the caller vouches for the array, which is like the recorded one.
                            unsafe { stream.object(array, image.format, sampling) }?
                        }
                    };
                    is_passing |= !matches!(reference, ArgumentTarget::Memory { .. });
                    let bytes = &mut argument.bytes[at..][..8];
                    *is_stale |= bytes != value.to_ne_bytes();
                    bytes.copy_from_slice(&value.to_ne_bytes());
                }
            }
        }
        let mut in_graphs =
            self.segments.iter().filter(|it| !it.lanes.is_empty()).flat_map(|it| &self.steps.all[it.steps.clone()]);
        if self.segments.is_empty() || in_graphs.any(|placed| is_apart(placed, self.is_concurrent)) {
            self.build()?;
        }
        for Segment { steps, lanes, nodes, .. } in &self.segments {
            let steps = self.steps.all[steps.clone()].iter_mut().zip(nodes);
            for (Placed { step, is_stale, .. }, &(lane, node)) in steps.filter(|(placed, _)| placed.is_stale) {
                if let (Step::Launch { function, dimensions, arguments, .. }, Some(exec)) = (step, lanes.get(lane)) {
                    let parameters = function.node(dimensions, point_at(arguments, &mut self.pointers));
                    // SAFETY: the node is this launch's, in the graph that the executable one was made from.
                    unsafe { sys::cuGraphExecKernelNodeSetParams(*exec.handle(), node, &parameters) }?;
                }
                *is_stale = false;
            }
        }
        self.steps.have_changed = is_passing;
        Ok(())
    }

    /// # Safety
    /// The spans are like the recorded ones, and valid for this work on `stream`. The kernels are sound.
    pub unsafe fn run(&mut self, stream: &Stream, spans: &[Span]) -> Result<()> {
        let mut handle = stream.bound()?;
        stream.check_uncaptured("replay")?;
        self.steps.follow(spans)?;
        for (module, has_no_views) in &self.modules {
            if *has_no_views {
                module.lend_variables(stream)?;
            }
            module.globals.before_launch(stream)?;
        }
        // SAFETY: the steps now refer to the spans, and the caller vouches for those and for the kernels.
        unsafe {
            if self.steps.have_changed {
                self.settle(stream)?;
            }
            self.segments.iter().try_for_each(|segment| {
                match (&segment.lanes[..], &mut self.steps.all[segment.steps.start].step) {
                    ([], Step::Launch { function, dimensions, arguments, .. }) => {
                        let mut has_table = false;
                        for PackedArgument { bytes, reference, .. } in &mut *arguments {
                            if let Some(ArgumentTarget::LinearTexture { address, table }) = *reference {
                                bytes[..8].copy_from_slice(&stream.table(address, table)?.to_ne_bytes());
                                has_table = true;
                            }
                        }
                        let outcome = stream.run(function, dimensions, point_at(arguments, &mut self.pointers));
                        if has_table { outcome.and(stream.retire_tables()) } else { outcome }
                    }
                    ([], step) => transfer(step, &mut handle),
                    (lanes, _) => self.side_streams.launch(handle, lanes),
                }
            })
        }
    }
}
