//! The backend-independent part of a [`Recording`](crate::Recording).
//!
//! A *step* is one recorded launch, copy or fill. A *span* is the memory of one of the views that the recording was
//! made with. Each piece of memory that a step uses lies within a span, its *owner*. A mapping's address may change at
//! every map, so before a replay each step's addresses are shifted by as much as their owners have moved.

mod step;

use std::any::TypeId;

pub(crate) use step::{Span, Step, Written};

use crate::error::{Error, Result};

/// The error for recorded work that uses memory outside the recording's spans.
pub(crate) fn outside_recording() -> Error {
    let problem = "the recorded work uses memory that is in none of the recording's views".into();
    Error::NotRecordable { problem, remedy: "pass every view that it uses to `Recording::new`" }
}

/// The error for a call, such as a wait, that needs work to run while the work is only being recorded.
pub(crate) fn refused_in_recording(action: &str) -> Error {
    let problem = format!("cannot {action} inside a `Recording`, where work is being recorded and does not run");
    Error::NotRecordable { problem, remedy: "do that before recording, or between replays" }
}

/// The indices of the non-empty spans, sorted by start address.
fn sorted_by_start(spans: &[Span]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..spans.len()).collect();
    order.retain(|&index| !matches!(spans[index], Span::Linear { bytes: 0, .. }));
    order.sort_by_key(|&index| spans[index].start());
    order
}

/// Pairs each span that overlaps an earlier-starting span with the one of those that ends last. That is enough to link
/// each group of overlapping spans.
fn overlaps(spans: &[Span]) -> Vec<[usize; 2]> {
    let order = sorted_by_start(spans);
    let mut overlaps = Vec::new();
    let mut furthest = order.first().copied().unwrap_or_default();
    for &index in order.iter().skip(1) {
        if spans[index].start() < spans[furthest].end() {
            overlaps.push([furthest, index]);
        }
        furthest = std::cmp::max_by_key(furthest, index, |&index| spans[index].end());
    }
    overlaps
}

/// A step, with the spans that its memory lies in.
pub(crate) struct PlacedStep<F> {
    pub step: Step<F>,
    /// The index of the owner of each piece of memory, in the order of [`Step::each_span`].
    owners: Vec<usize>,
    /// Whether any of the step's memory has moved since it was recorded.
    pub has_moved: bool,
    /// Whether the step's arguments have changed since its graph node was last updated.
    pub is_stale: bool,
}

/// The steps of a recording. `F` is the backend's type for a kernel.
pub(crate) struct Steps<F> {
    pub all: Vec<PlacedStep<F>>,
    /// The spans that the steps' addresses currently point into.
    spans: Vec<Span>,
    /// Pairs of spans that overlap. A step could have reached its memory through either, so they must move together.
    overlaps: Vec<[usize; 2]>,
    /// Whether a step has moved or become stale since the graphs were last updated.
    pub have_changed: bool,
}

impl<F> Steps<F> {
    /// Finds the owner of each piece of the steps' memory, and fails if one has none.
    ///
    /// If several spans contain a piece, the owner is the one that starts last, and among those the last in `spans`.
    pub fn new(steps: Vec<Step<F>>, spans: &[Span]) -> Result<Self> {
        let order = sorted_by_start(spans);
        let mut all = Vec::with_capacity(steps.len());
        for mut step in steps {
            let mut owners = Vec::new();
            step.each_span(|span, _, _| {
                let candidates = &order[..order.partition_point(|&index| spans[index].start() <= span.start())];
                let owner = candidates.iter().copied().rfind(|&index| spans[index].contains(span));
                owners.push(owner.ok_or_else(outside_recording)?);
                Ok(())
            })?;
            all.push(PlacedStep { step, owners, has_moved: false, is_stale: false });
        }
        Ok(Self { all, spans: spans.into(), overlaps: overlaps(spans), have_changed: true })
    }

    /// For each span, whether it owns any of the steps' memory.
    pub fn used_spans(&self) -> Vec<bool> {
        let mut used = vec![false; self.spans.len()];
        for &owner in self.all.iter().flat_map(|placed| &placed.owners) {
            used[owner] = true;
        }
        used
    }

    /// Replaces the recorded spans by `spans`, which are the same except that some unused ones are empty.
    pub fn narrow(&mut self, spans: &[Span]) {
        self.spans.copy_from_slice(spans);
        self.overlaps = overlaps(spans);
    }

    /// The memory that the steps may write, each part with the index of its span, sorted by that index. Byte ranges are
    /// relative to the start of the span.
    pub fn writes(&self) -> Vec<(usize, Written)> {
        let mut all = Vec::new();
        for PlacedStep { step, owners, .. } in &self.all {
            for (piece, mut written) in step.writes() {
                if let Written::Bytes(bytes) = &mut written {
                    let start = self.spans[owners[piece]].start() as usize;
                    *bytes = bytes.start - start..bytes.end - start;
                }
                all.push((owners[piece], written));
            }
        }
        all.sort_by_key(|&(span, _)| span);
        all.dedup();
        all
    }

    /// Changes the value of the parameter `name`, which is `parameter` or `kernel.parameter`, in every launch that has
    /// it. With `nth`, it changes only that one of those launches.
    pub fn set(&mut self, name: &str, nth: Option<usize>, (id, type_name): (TypeId, &str), value: &[u8]) -> Result<()> {
        let (kernel, parameter) = match name.split_once('.') {
            Some((kernel, parameter)) => (Some(kernel), parameter),
            None => (None, name),
        };
        // The parameters of cugl's own kernels have names in angle brackets. Those kernels have no guards.
        let is_users = !parameter.starts_with('<');
        let mut count = 0;
        // The first pass only checks, so that an error changes nothing.
        for changing in [false, true] {
            count = 0;
            for PlacedStep { step, is_stale, .. } in &mut self.all {
                let Step::Launch { name, arguments, .. } = step else { continue };
                for argument in arguments.iter_mut().filter(|_| kernel.is_none_or(|kernel| kernel == *name)) {
                    let Some(declared) = argument.value.filter(|_| is_users && argument.name == parameter) else {
                        continue;
                    };
                    count += 1;
                    if nth.is_some_and(|nth| nth != count - 1) {
                        continue;
                    }
                    if declared.id != id {
                        let problem =
                            format!("`{parameter}` of `{name}` is `{}`, not `{type_name}`", declared.type_name);
                        return Err(Error::TypeMismatch {
                            problem,
                            remedy: "pass a value of that type, such as `0.5f32` for `f32`",
                        });
                    }
                    if changing && argument.bytes != value {
                        argument.bytes.copy_from_slice(value);
                        *is_stale = true;
                        self.have_changed = true;
                    }
                }
            }
        }
        match nth {
            _ if count == 0 => Err(Error::invalid(
                format!("no recorded launch has a value named `{name}`"),
                "pass a parameter's name, alone or as `kernel.name`",
            )),
            Some(nth) if nth >= count => Err(Error::invalid(
                format!("{count} recorded launches have a value named `{name}`, so there is no number {nth}"),
                "the launches are numbered from 0",
            )),
            _ => Ok(()),
        }
    }

    /// Shifts the steps' addresses to the same offsets within `spans`. After an error nothing has changed.
    pub fn follow(&mut self, spans: &[Span]) -> Result<()> {
        if spans == self.spans {
            return Ok(());
        }
        let shift_of = |index: usize| spans[index].start().wrapping_sub(self.spans[index].start());
        if self.overlaps.iter().any(|&[first, second]| shift_of(first) != shift_of(second)) {
            let problem = "views that overlapped when they were recorded no longer overlap in the same way".into();
            return Err(Error::ReplayMismatch { problem, remedy: "record on views that do not overlap" });
        }
        // The first pass only checks, so that an error changes nothing.
        for changing in [false, true] {
            for PlacedStep { step, owners, has_moved, .. } in &mut self.all {
                let mut owners = owners.iter();
                step.each_span(|_, align, start| {
                    let shift = owners.next().copied().map_or(0, shift_of);
                    if !shift.is_multiple_of(align as u64) {
                        let problem = format!(
                            "a view has moved, and is no longer aligned to the {align} bytes that a kernel needs"
                        );
                        return Err(Error::ReplayMismatch { problem, remedy: "align it as it was, or record again" });
                    }
                    if changing && shift != 0 {
                        *start = start.wrapping_add(shift);
                        *has_moved = true;
                    }
                    Ok(())
                })?;
            }
        }
        self.spans.copy_from_slice(spans);
        self.have_changed = true;
        Ok(())
    }
}
