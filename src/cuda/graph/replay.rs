//! Runs recorded steps again, as CUDA graphs, on memory that may have moved.

use std::any::TypeId;
use std::ffi::c_void;
use std::{ops::Range, sync::Arc};

use super::chain::Chain;
use super::lanes;
use super::record::outside_recording;
use super::side_streams::SideStreams;
use super::step::{RecordedArgument, Reference, Span, Step, Written, point_at};
use crate::cuda::handles::{Graph, GraphExec};
use crate::cuda::sys::{self, Handle};
use crate::cuda::{Module, Stream};
use crate::error::{Error, Result};

/// A step, and its place in the replay.
struct Placed {
    step: Step,
    /// For each piece of memory that it touches, which of the spans has it.
    owners: Vec<usize>,
    /// Whether it runs outside the graphs. A checked kernel has to be waited for, a graph would keep an array that is
    /// gone by the next map, a copy that has moved once will move again, and a launch with no views belongs in no one lane.
    apart: bool,
    /// Which of its segment's graphs has a launch, its node there, and whether that has older arguments.
    lane: usize,
    node: Handle,
    stale: bool,
}

fn lanes_of(run: &mut [Placed]) -> Result<Vec<Vec<usize>>> {
    let mut touches = Vec::new();
    for (index, placed) in run.iter_mut().enumerate() {
        // One image has several handles, so all images and the scratch memory count as one byte that nothing else has.
        touches.extend(placed.step.uses_scratch().then_some((index, 0..1)));
        placed.step.each_span(|span, _, _| {
            touches.push((index, if let Span::Array(_) = span { 0..1 } else { span.start()..span.end() }));
            Ok(())
        })?;
    }
    Ok(lanes::deal(run.len(), touches))
}

/// The spans that are not empty, by their starts.
fn in_order(spans: &[Span]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..spans.len()).collect();
    order.retain(|&index| !matches!(spans[index], Span::Linear { bytes: 0, .. }));
    order.sort_by_key(|&index| spans[index].start());
    order
}

fn overlaps(spans: &[Span]) -> Vec<[usize; 2]> {
    let order = in_order(spans);
    let (mut overlaps, mut furthest) = (Vec::new(), order.first().copied().unwrap_or_default());
    for &index in order.iter().skip(1) {
        overlaps.extend((spans[index].start() < spans[furthest].end()).then_some([furthest, index]));
        furthest = std::cmp::max_by_key(furthest, index, |&index| spans[index].end());
    }
    overlaps
}

/// Steps that follow each other, in a graph for each lane, or one step that is apart and has none.
struct Segment {
    steps: Range<usize>,
    lanes: Vec<GraphExec>,
    /// What the lanes were made from, which owns the nodes.
    graphs: Vec<Graph>,
}

pub(crate) struct Replay {
    /// Empty until they are built.
    segments: Vec<Segment>,
    steps: Vec<Placed>,
    /// Where the steps take the memory to be.
    spans: Vec<Span>,
    /// Pairs of spans that overlap. A step could have come by either, so they have to move as one.
    overlaps: Vec<[usize; 2]>,
    /// Those of the kernels, each once, and whether it has a launch with no views.
    modules: Vec<(Arc<Module>, bool)>,
    /// Whether any step may need new arguments though nothing has moved.
    unsettled: bool,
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
    /// Records what `work` queues on `stream`, which must keep within the spans. Of those that have a step's
    /// memory, it follows the one that starts last, and then the last given.
    pub fn new(
        stream: Arc<Stream>,
        work: impl FnOnce() -> Result<()>,
        spans: &[Span],
        is_concurrent: bool,
    ) -> Result<Self> {
        let steps = stream.record_steps(work)?;
        let order = in_order(spans);
        let place = |mut step: Step| {
            let (mut owners, mut apart) =
                (Vec::new(), matches!(&step, Step::Launch { function, .. } if function.is_checked()));
            apart |= is_concurrent && step.has_no_views();
            let is_copy = matches!(step, Step::Copy { .. });
            step.each_span(|span, _, _| {
                let before = &order[..order.partition_point(|&index| spans[index].start() <= span.start())];
                owners.push(
                    before.iter().copied().rfind(|&index| spans[index].contains(span)).ok_or_else(outside_recording)?,
                );
                apart |= is_copy && matches!(span, Span::Array(_));
                Ok(())
            })?;
            Ok(Placed { step, owners, apart, lane: 0, node: 0, stale: false })
        };
        let steps: Vec<_> = steps.into_iter().map(place).collect::<Result<_>>()?;

        let mut modules: Vec<(Arc<Module>, bool)> = Vec::new();
        for Placed { step, .. } in &steps {
            let Step::Launch { function, .. } = step else { continue };
            match modules.iter_mut().find(|(known, _)| Arc::ptr_eq(known, &function.module)) {
                Some((_, has_no_views)) => *has_no_views |= step.has_no_views(),
                None => modules.push((function.module.clone(), step.has_no_views())),
            }
        }
        let (segments, pointers) = (Vec::new(), Vec::new());
        let mut replay = Self {
            segments,
            steps,
            spans: spans.into(),
            overlaps: overlaps(spans),
            modules,
            unsettled: true,
            is_concurrent,
            side_streams: SideStreams::default(),
            pointers,
            stream,
        };
        replay.stream.bind()?;
        replay.build().map(|()| replay)
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// For each span, whether a step follows it.
    pub fn used_spans(&self) -> Vec<bool> {
        let mut used = vec![false; self.spans.len()];
        self.steps.iter().flat_map(|placed| &placed.owners).for_each(|&owner| used[owner] = true);
        used
    }

    /// Takes the recorded spans again, with some that are not used made empty.
    pub fn narrow(&mut self, spans: &[Span]) {
        self.spans.copy_from_slice(spans);
        self.overlaps = overlaps(spans);
    }

    /// What the steps may write, in the order of the spans. Bytes count from the span's start.
    pub fn writes(&self) -> Vec<(usize, Written)> {
        let mut all = Vec::new();
        for Placed { step, owners, .. } in &self.steps {
            for (place, mut written) in step.writes() {
                if let Written::Bytes(bytes) = &mut written {
                    let start = self.spans[owners[place]].start() as usize;
                    *bytes = bytes.start - start..bytes.end - start;
                }
                all.push((owners[place], written));
            }
        }
        all.sort_by_key(|&(span, _)| span);
        all.dedup();
        all
    }

    pub fn set(&mut self, name: &str, (id, type_name): (TypeId, &str), value: &[u8]) -> Result<()> {
        let (kernel, parameter) = name.split_once('.').map_or((None, name), |(kernel, rest)| (Some(kernel), rest));
        let mut found = false;
        // The first pass only checks, so that an error changes nothing.
        for changing in [false, true] {
            for Placed { step, stale, .. } in &mut self.steps {
                let Step::Launch { function, arguments, .. } = step else { continue };
                for argument in arguments.iter_mut().filter(|_| kernel.is_none_or(|kernel| kernel == function.name)) {
                    let Some(declared) = argument.value.filter(|declared| declared.name == parameter) else { continue };
                    if declared.id != id {
                        let problem = format!(
                            "`{parameter}` of `{}` is `{}`, not `{type_name}`",
                            function.name, declared.type_name
                        );
                        return Err(Error::TypeMismatch {
                            problem,
                            remedy: "give the value that type, as in `0.5f32`",
                        });
                    }
                    found = true;
                    if changing && argument.bytes != value {
                        argument.bytes.copy_from_slice(value);
                        (*stale, self.unsettled) = (true, true);
                    }
                }
            }
        }
        let problem = || format!("no recorded launch has a value named `{name}`");
        found
            .then_some(())
            .ok_or_else(|| Error::invalid(problem(), "give a name from `kernels!`, alone or as `kernel.name`"))
    }

    /// Makes graphs of each run of steps.
    fn build(&mut self) -> Result<()> {
        let (mut segments, mut start) = (Vec::new(), 0);
        for run in self.steps.chunk_by_mut(|first, second| !first.apart && !second.apart) {
            let mut segment = Segment { steps: start..start + run.len(), lanes: Vec::new(), graphs: Vec::new() };
            start = segment.steps.end;
            let lanes = match (run[0].apart, self.is_concurrent) {
                (true, _) => Vec::new(),
                (false, true) => lanes_of(run)?,
                (false, false) => vec![(0..run.len()).collect()],
            };
            self.side_streams.widen(lanes.len())?;
            for (lane, indices) in lanes.into_iter().enumerate() {
                let mut chain = Chain::new(self.stream.context)?;
                for index in indices {
                    let placed = &mut run[index];
                    // SAFETY: the steps were checked when they were recorded, and nothing runs yet.
                    unsafe {
                        match &placed.step {
                            Step::Launch { function, dimensions, arguments } => {
                                chain.launch(function, dimensions, point_at(arguments, &mut self.pointers))
                            }
                            step => step.transfer(&mut chain),
                        }
                    }?;
                    (placed.lane, placed.node, placed.stale) = (lane, chain.last.unwrap_or_default(), false);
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

    /// Points the steps at the same places in `spans`. An error changes nothing.
    fn follow(&mut self, spans: &[Span]) -> Result<()> {
        let shift_of = |index: usize| spans[index].start().wrapping_sub(self.spans[index].start());
        if self.overlaps.iter().any(|&[first, second]| shift_of(first) != shift_of(second)) {
            let problem = "views that overlapped when they were recorded no longer overlap in the same way".into();
            return Err(Error::ReplayMismatch { problem, remedy: "record on views that are apart" });
        }
        for changing in [false, true] {
            for Placed { step, owners, apart, .. } in &mut self.steps {
                let (is_launch, mut owners) = (matches!(step, Step::Launch { .. }), owners.iter());
                step.each_span(|_, align, start| {
                    let shift = owners.next().copied().map_or(0, shift_of);
                    if !shift.is_multiple_of(align as u64) {
                        let problem = format!(
                            "a view has moved by other than a multiple of the {align} bytes that a kernel needs"
                        );
                        return Err(Error::ReplayMismatch { problem, remedy: "align it as it was, or record again" });
                    }
                    if changing && shift != 0 {
                        *start = start.wrapping_add(shift);
                        if !is_launch && !std::mem::replace(apart, true) {
                            self.segments.clear();
                        }
                    }
                    Ok(())
                })?;
            }
        }
        self.spans.copy_from_slice(spans);
        self.unsettled = true;
        Ok(())
    }

    /// Writes each launch's references into its arguments, and gives those to the graphs.
    ///
    /// # Safety
    /// The arrays are live, and usable on `stream`.
    unsafe fn settle(&mut self, stream: &Stream) -> Result<()> {
        // Surface and texture objects last for one mapping, and the next replay may be on another stream.
        let mut is_passing = false;
        for Placed { step, stale, .. } in &mut self.steps {
            let Step::Launch { arguments, .. } = step else { continue };
            for RecordedArgument { bytes, reference, .. } in arguments {
                let value = match *reference {
                    None => continue,
                    Some(Reference::Memory { address, .. }) => address,
                    Some(Reference::Scratch) => stream.scratch()?,
                    Some(Reference::Object { array, format, sampling }) => {
                        // SAFETY: the caller vouches for the array, which is like the recorded one.
                        unsafe { stream.object(array, format, sampling) }?
                    }
                };
                is_passing |= !matches!(reference, Some(Reference::Memory { .. }));
                *stale |= bytes[..8] != value.to_ne_bytes();
                bytes[..8].copy_from_slice(&value.to_ne_bytes());
            }
        }
        if self.segments.is_empty() {
            self.build()?;
        }
        for Segment { steps, lanes, .. } in &self.segments {
            let steps = self.steps[steps.clone()].iter_mut();
            for Placed { step, lane, node, stale, .. } in steps.filter(|placed| placed.stale) {
                if let (Step::Launch { function, dimensions, arguments }, Some(exec)) = (step, lanes.get(*lane)) {
                    let parameters = function.node(dimensions, point_at(arguments, &mut self.pointers));
                    // SAFETY: the node is this launch's, in the graph that the executable one was made from.
                    unsafe { sys::cuGraphExecKernelNodeSetParams(*exec.handle(), *node, &parameters) }?;
                }
                *stale = false;
            }
        }
        self.unsettled = is_passing;
        Ok(())
    }

    /// # Safety
    /// The spans are like the recorded ones, and valid for this work on `stream`. The kernels are sound.
    pub unsafe fn run(&mut self, stream: &Stream, spans: &[Span]) -> Result<()> {
        let mut handle = stream.bound()?;
        stream.check_uncaptured("replay")?;
        if spans != self.spans {
            self.follow(spans)?;
        }
        for (module, has_no_views) in &self.modules {
            if *has_no_views {
                module.lend_variables(stream)?;
            }
            module.globals.before_launch(stream)?;
        }
        // SAFETY: the steps now refer to the spans, and the caller vouches for those and for the kernels.
        unsafe {
            if self.unsettled {
                self.settle(stream)?;
            }
            self.segments.iter().try_for_each(|segment| {
                match (&segment.lanes[..], &self.steps[segment.steps.start].step) {
                    ([], Step::Launch { function, dimensions, arguments }) => {
                        stream.run(function, dimensions, point_at(arguments, &mut self.pointers))
                    }
                    ([], step) => step.transfer(&mut handle),
                    (lanes, _) => self.side_streams.launch(handle, lanes),
                }
            })
        }
    }
}
