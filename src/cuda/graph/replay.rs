//! Replays recorded steps as CUDA graphs.
//!
//! The steps are cut into *segments*. A segment is either a sequence of steps that runs as graphs, one for each
//! [branch](super::branches), or a single step that cannot be in a graph.

use std::ffi::c_void;
use std::{ops::Range, sync::Arc};

use super::branches;
use super::chain::Chain;
use super::side_streams::SideStreams;
use crate::copy::Space;
use crate::cuda::copy::{self, CopySink};
use crate::cuda::handles::{Graph, GraphExec};
use crate::cuda::sys::{self, Handle};
use crate::cuda::{CudaFunction, CudaModule, Stream};
use crate::error::Result;
use crate::host::VariableUses;
use crate::steps::{PlacedStep, Span, Step, Steps};
use crate::types::launch::{ArgumentTarget, LaunchConfig, PackedArgument, Reference, aligned_down};

/// Partitions the steps into branches that share no memory.
fn branches_of(steps: &mut [PlacedStep<CudaFunction>]) -> Result<Vec<Vec<usize>>> {
    // One image has several handles, so handles do not show which steps use the same image. All images, and the scratch
    // memory, therefore count as the byte at address 0, which no allocation has.
    const IMAGES_AND_SCRATCH: Range<u64> = 0..1;
    let mut touches = Vec::new();
    for (index, placed) in steps.iter_mut().enumerate() {
        if placed.step.scratch_bytes() > 0 {
            touches.push((index, IMAGES_AND_SCRATCH));
        }
        placed.step.each_span(|span, _, _| {
            let range = match span {
                Span::Array(_) => IMAGES_AND_SCRATCH,
                Span::Linear { .. } => span.start()..span.end(),
            };
            touches.push((index, range));
            Ok(())
        })?;
    }
    Ok(branches::partition(steps.len(), touches))
}

/// Whether a step must be queued directly instead of being a graph node.
fn runs_outside_graph(PlacedStep { step, has_moved, .. }: &PlacedStep<CudaFunction>, is_concurrent: bool) -> bool {
    match step {
        // A checked or cooperative kernel needs more than one call, a linear texture's object lasts for one launch, and
        // a launch with no views belongs to no single branch.
        Step::Launch { function, .. } => {
            !function.is_plain() || step.uses_linear_texture() || is_concurrent && step.has_no_views()
        }
        // A graph would keep a CUDA array that no longer exists at the next map.
        Step::Copy { to, from, .. } if to.space == Space::Image || from.space == Space::Image => true,
        // Memory that has moved once is likely to move again, and each move would mean a new graph.
        _ => *has_moved,
    }
}

/// Adds a copy or a fill to `sink`.
///
/// # Safety
/// The step's memory is valid when it runs.
unsafe fn copy_or_fill(step: &Step<CudaFunction>, sink: &mut impl CopySink) -> Result<()> {
    // SAFETY: the caller guarantees that the step's memory is valid.
    unsafe {
        match step {
            Step::Launch { .. } => unreachable!("the callers handle launches"),
            Step::Copy { to, from, extent } => copy::copy(sink, *to, *from, *extent),
            Step::Fill { address, element, count } => copy::fill(sink, *address, element, *count),
        }
    }
}

/// Fills `pointers` with the `kernelParams` array for these arguments.
fn kernel_params<'a>(arguments: &[PackedArgument], pointers: &'a mut Vec<*const c_void>) -> &'a [*const c_void] {
    pointers.clear();
    pointers.extend(arguments.iter().map(|argument| argument.bytes.as_ptr().cast::<c_void>()));
    pointers
}

/// Writes the first eight bytes, and returns whether that changed them.
fn replace_word(bytes: &mut [u8], value: u64) -> bool {
    let has_changed = bytes[..8] != value.to_ne_bytes();
    bytes[..8].copy_from_slice(&value.to_ne_bytes());
    has_changed
}

struct Segment {
    steps: Range<usize>,
    /// An executable graph for each branch. It is empty for a step that runs outside the graphs.
    branches: Vec<GraphExec>,
    /// The graphs that `branches` were instantiated from, which own the nodes.
    graphs: Vec<Graph>,
    /// For each step, the index of its branch and its node there.
    nodes: Vec<(usize, Handle)>,
}

/// A recording on the GPU.
pub(crate) struct Replay {
    /// It is empty until the graphs have been built.
    segments: Vec<Segment>,
    pub steps: Steps<CudaFunction>,
    /// Each module that a recorded kernel belongs to, and whether one of its launches has no views.
    modules: Vec<(Arc<CudaModule>, bool)>,
    /// Whether steps that share no memory may run at the same time.
    is_concurrent: bool,
    side_streams: SideStreams,
    /// The failure record that the guarded launches report to, if there are any.
    failure_record: Option<u64>,
    /// Storage for [`kernel_params`], kept so that a replay allocates nothing.
    pointers: Vec<*const c_void>,
    stream: Arc<Stream>,
}

// SAFETY: `pointers` is refilled before each use within one call, and any thread may use the driver's handles.
unsafe impl Send for Replay {}
// SAFETY: nothing changes through a shared borrow.
unsafe impl Sync for Replay {}

impl Replay {
    /// Records the work that `work` queues on `stream`. That work must stay within `spans`.
    pub fn new(
        stream: Arc<Stream>,
        work: impl FnOnce() -> Result<()>,
        spans: &[Span],
        is_concurrent: bool,
    ) -> Result<Self> {
        let steps = Steps::new(stream.record_steps(work)?, spans)?;
        let mut modules: Vec<(Arc<CudaModule>, bool)> = Vec::new();
        for PlacedStep { step, .. } in &steps.all {
            let Step::Launch { function, .. } = step else { continue };
            match modules.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &function.module)) {
                Some((_, has_no_views)) => *has_no_views |= step.has_no_views(),
                None => modules.push((function.module.clone(), step.has_no_views())),
            }
        }
        let is_guarded = |placed: &PlacedStep<CudaFunction>| match &placed.step {
            Step::Launch { function, .. } => function.guards.is_some(),
            _ => false,
        };
        let mut replay = Self {
            failure_record: steps.all.iter().any(is_guarded).then_some(0),
            segments: Vec::new(),
            steps,
            modules,
            is_concurrent,
            side_streams: SideStreams::default(),
            pointers: Vec::new(),
            stream,
        };
        replay.stream.bind()?;
        replay.build()?;
        Ok(replay)
    }

    /// Cuts the steps into segments, and builds their graphs.
    fn build(&mut self) -> Result<()> {
        self.segments.clear();
        let mut segments = Vec::new();
        let mut start = 0;
        let is_outside = |placed: &_| runs_outside_graph(placed, self.is_concurrent);
        for run in self.steps.all.chunk_by_mut(|first, second| !is_outside(first) && !is_outside(second)) {
            let mut segment = Segment {
                steps: start..start + run.len(),
                branches: Vec::new(),
                graphs: Vec::new(),
                nodes: vec![(0, 0); run.len()],
            };
            start = segment.steps.end;
            let branches = if is_outside(&run[0]) {
                Vec::new()
            } else if self.is_concurrent {
                branches_of(run)?
            } else {
                vec![(0..run.len()).collect()]
            };
            self.side_streams.reserve(branches.len())?;
            for (branch, indices) in branches.into_iter().enumerate() {
                let mut chain = Chain::new(self.stream.context)?;
                for index in indices {
                    // SAFETY: the steps were checked when they were recorded, and nothing runs yet.
                    unsafe {
                        match &run[index].step {
                            Step::Launch { function, dimensions, arguments, .. } => {
                                chain.launch(function, dimensions, kernel_params(arguments, &mut self.pointers))
                            }
                            step => copy_or_fill(step, &mut chain),
                        }
                    }?;
                    segment.nodes[index] = (branch, chain.last_node.unwrap_or_default());
                    run[index].is_stale = false;
                }
                let (exec, graph) = chain.finish()?;
                segment.branches.push(exec);
                segment.graphs.push(graph);
            }
            segments.push(segment);
        }
        self.segments = segments;
        Ok(())
    }

    /// Writes the current address or object of each argument into its bytes, and marks the launches that this changes
    /// as stale.
    ///
    /// Returns whether this must be done again at the next replay, even if no memory moves. Surface and texture objects
    /// last for one mapping, and the scratch memory and deferred errors belong to the stream, which may be a different
    /// one next time.
    ///
    /// # Safety
    /// The CUDA arrays that the steps name are live, and usable on `stream`.
    unsafe fn resolve_arguments(&mut self, stream: &Stream) -> Result<bool> {
        let mut has_transient_values = false;
        // Scratch memory moves when it grows, so it is requested once, with the largest size that a step needs.
        let scratch_bytes = self.steps.all.iter().map(|placed| placed.step.scratch_bytes()).max().unwrap_or(0);
        let scratch = if scratch_bytes > 0 { stream.scratch(scratch_bytes)? } else { 0 };
        for PlacedStep { step, is_stale, .. } in &mut self.steps.all {
            let Step::Launch { function, arguments, .. } = step else { continue };
            // A guarded kernel's last argument starts with the address of the failure record.
            if let (Some(_), Some(record), Some(last)) = (&function.guards, self.failure_record, arguments.last_mut()) {
                *is_stale |= replace_word(&mut last.bytes, record);
            }
            for argument in arguments {
                for &Reference { offset, target: reference, .. } in &argument.references {
                    let value = match reference {
                        ArgumentTarget::LinearTexture { .. } => continue,
                        ArgumentTarget::Memory { address, align, .. } => aligned_down(address, align),
                        ArgumentTarget::Scratch { .. } => scratch,
                        ArgumentTarget::Report(kind) => stream.report(kind)?,
                        ArgumentTarget::Object { array, image, sampling, .. } => {
                            // SAFETY: the caller guarantees that the array is live, and it has the recorded format.
                            unsafe { stream.object(array, image.format, sampling) }?
                        }
                    };
                    has_transient_values |= !matches!(reference, ArgumentTarget::Memory { .. });
                    *is_stale |= replace_word(&mut argument.bytes[offset..], value);
                }
            }
        }
        Ok(has_transient_values)
    }

    /// Passes the arguments of stale launches to their graph nodes. If a step can no longer be in a graph, it rebuilds
    /// the graphs.
    fn update_graphs(&mut self) -> Result<()> {
        let graph_segments = self.segments.iter().filter(|segment| !segment.branches.is_empty());
        let mut steps_in_graphs = graph_segments.flat_map(|segment| &self.steps.all[segment.steps.clone()]);
        if self.segments.is_empty() || steps_in_graphs.any(|placed| runs_outside_graph(placed, self.is_concurrent)) {
            self.build()?;
        }
        for Segment { steps, branches, nodes, .. } in &self.segments {
            let steps = self.steps.all[steps.clone()].iter_mut().zip(nodes);
            for (PlacedStep { step, is_stale, .. }, &(branch, node)) in steps.filter(|(placed, _)| placed.is_stale) {
                if let Step::Launch { function, dimensions, arguments, .. } = step
                    && let Some(exec) = branches.get(branch)
                {
                    let parameters = function.node_parameters(dimensions, kernel_params(arguments, &mut self.pointers));
                    // SAFETY: the node belongs to this launch, in the graph that `exec` was instantiated from.
                    unsafe { sys::cuGraphExecKernelNodeSetParams(*exec.handle(), node, &parameters) }?;
                }
                *is_stale = false;
            }
        }
        Ok(())
    }

    /// Queues the recorded work on `stream`, with `spans` in place of the recorded spans.
    ///
    /// # Safety
    /// The spans have the sizes and formats of the recorded ones, and are valid for this work on `stream`. The kernels
    /// are sound with that memory.
    pub unsafe fn run(&mut self, stream: &Stream, spans: &[Span]) -> Result<()> {
        let mut handle = stream.bound()?;
        stream.check_uncaptured("replay")?;
        self.steps.follow(spans)?;
        for (module, has_no_views) in &self.modules {
            if *has_no_views {
                module.order_variable_access(stream)?;
            }
            module.before_launch(stream)?;
            module.viewing_stream().map_or(Ok(()), |viewing| stream.follow(&viewing))?;
        }
        if let Some(known) = &mut self.failure_record {
            let record = stream.failure_record()?;
            self.steps.have_changed |= std::mem::replace(known, record) != record;
        }
        if self.steps.have_changed {
            // SAFETY: the steps now refer to `spans`, which the caller guarantees to be valid on `stream`.
            let has_transient_values = unsafe { self.resolve_arguments(stream) }?;
            self.update_graphs()?;
            self.steps.have_changed = has_transient_values;
        }
        let outcome = self.segments.iter().try_for_each(|segment| {
            // SAFETY: the steps refer to `spans`, and the caller guarantees that those are valid and the kernels sound.
            unsafe {
                match (&segment.branches[..], &mut self.steps.all[segment.steps.start].step) {
                    ([], Step::Launch { function, dimensions, arguments, .. }) => {
                        launch_directly(stream, function, dimensions, arguments, &mut self.pointers)
                    }
                    ([], step) => copy_or_fill(step, &mut handle),
                    (branches, _) => self.side_streams.launch(handle, branches),
                }
            }
        });
        // A view of a variable may outlive the replay. Its later work must not change what a running kernel has checked.
        let mut viewing_streams = self.modules.iter().filter_map(|(module, _)| module.viewing_stream());
        viewing_streams.try_for_each(|viewing| viewing.follow(stream)).and(outcome)
    }

    /// Returns the users of each recorded module's variables.
    pub fn variable_uses(&self) -> Vec<Arc<VariableUses>> {
        self.modules.iter().map(|(module, _)| module.variable_uses.clone()).collect()
    }
}

/// Launches a kernel outside the graphs, with a new texture object for each of its linear textures.
///
/// # Safety
/// The arguments' memory is valid on `stream`, and the kernel is sound with it.
unsafe fn launch_directly(
    stream: &Stream,
    function: &CudaFunction,
    config: &LaunchConfig,
    arguments: &mut [PackedArgument],
    pointers: &mut Vec<*const c_void>,
) -> Result<()> {
    let mut has_linear_texture = false;
    for PackedArgument { bytes, references, .. } in &mut *arguments {
        if let [Reference { target: ArgumentTarget::LinearTexture { address, table }, .. }] = references[..] {
            // SAFETY: the caller guarantees that the memory is valid.
            let object = unsafe { stream.table(address, table) }?;
            bytes[..8].copy_from_slice(&object.to_ne_bytes());
            has_linear_texture = true;
        }
    }
    // SAFETY: the caller guarantees that the launch is sound.
    let launched = unsafe { stream.run(function, config, kernel_params(arguments, pointers)) };
    let retired = if has_linear_texture { stream.retire_linear_textures() } else { Ok(()) };
    launched?;
    retired
}
