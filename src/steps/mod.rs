//! Recorded work, for either backend: its steps, and how they follow memory that has moved.

mod step;

use std::any::TypeId;

pub(crate) use step::{Span, Step, Written};

use crate::error::{Error, Result};

pub(crate) fn outside_recording() -> Error {
    let problem = "the recorded work uses memory that is in none of the recording's views".into();
    Error::NotRecordable { problem, remedy: "pass every view that it uses to `Recording::new`" }
}

/// The error for a call, such as a wait, that needs work to run while the work is only being recorded.
pub(crate) fn refused_in_recording(action: &str) -> Error {
    let problem = format!("cannot {action} inside a `Recording`, where work is being recorded and does not run");
    Error::NotRecordable { problem, remedy: "do that before recording, or between replays" }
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

pub(crate) struct Placed<F> {
    pub step: Step<F>,
    /// For each piece of memory that it touches, which of the spans has it.
    owners: Vec<usize>,
    /// Whether its memory has ever moved.
    pub has_moved: bool,
    /// Whether its arguments have changed since this was last cleared.
    pub is_stale: bool,
}

pub(crate) struct Steps<F> {
    pub all: Vec<Placed<F>>,
    /// Where the steps take the memory to be.
    spans: Vec<Span>,
    /// Pairs of spans that overlap. A step could have come by either, so they have to move as one.
    overlaps: Vec<[usize; 2]>,
    /// Whether any has moved or is stale, likewise.
    pub have_changed: bool,
}

impl<F> Steps<F> {
    /// The steps must keep within the spans. Of those that have a step's memory, it follows the one that starts last, and
    /// then the last given.
    pub fn new(steps: Vec<Step<F>>, spans: &[Span]) -> Result<Self> {
        let order = in_order(spans);
        let place = |mut step: Step<F>| {
            let mut owners = Vec::new();
            step.each_span(|span, _, _| {
                let before = &order[..order.partition_point(|&index| spans[index].start() <= span.start())];
                owners.push(
                    before.iter().copied().rfind(|&index| spans[index].contains(span)).ok_or_else(outside_recording)?,
                );
                Ok(())
            })?;
            Ok(Placed { step, owners, has_moved: false, is_stale: false })
        };
        let all = steps.into_iter().map(place).collect::<Result<_>>()?;
        Ok(Self { all, spans: spans.into(), overlaps: overlaps(spans), have_changed: true })
    }

    /// For each span, whether a step follows it.
    pub fn used_spans(&self) -> Vec<bool> {
        let mut used = vec![false; self.spans.len()];
        self.all.iter().flat_map(|placed| &placed.owners).for_each(|&owner| used[owner] = true);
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
        for Placed { step, owners, .. } in &self.all {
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

    /// With `nth`, only in that one of the launches that have the name.
    pub fn set(&mut self, name: &str, nth: Option<usize>, (id, type_name): (TypeId, &str), value: &[u8]) -> Result<()> {
        let (kernel, parameter) = name.split_once('.').map_or((None, name), |(kernel, rest)| (Some(kernel), rest));
        let mut count = 0;
        // The first pass only checks, so that an error changes nothing.
        for changing in [false, true] {
            count = 0;
            for Placed { step, is_stale, .. } in &mut self.all {
                let Step::Launch { name, arguments, .. } = step else { continue };
                for argument in arguments.iter_mut().filter(|_| kernel.is_none_or(|kernel| kernel == *name)) {
                    let Some(declared) = argument.value.filter(|_| argument.name == parameter) else { continue };
                    count += 1;
                    if nth.is_some_and(|nth| nth != count - 1) {
                        continue;
                    }
                    if declared.id != id {
                        let problem =
                            format!("`{parameter}` of `{name}` is `{}`, not `{type_name}`", declared.type_name);
                        return Err(Error::TypeMismatch {
                            problem,
                            remedy: "give the value that type, as in `0.5f32`",
                        });
                    }
                    if changing && argument.bytes != value {
                        argument.bytes.copy_from_slice(value);
                        (*is_stale, self.have_changed) = (true, true);
                    }
                }
            }
        }
        match nth {
            _ if count == 0 => Err(Error::invalid(
                format!("no recorded launch has a value named `{name}`"),
                "give a parameter's name, alone or as `kernel.name`",
            )),
            Some(nth) if nth >= count => Err(Error::invalid(
                format!("{count} recorded launches have a value named `{name}`, so there is no number {nth}"),
                "count them from 0",
            )),
            _ => Ok(()),
        }
    }

    /// Points the steps at the same places in `spans`. An error changes nothing.
    pub fn follow(&mut self, spans: &[Span]) -> Result<()> {
        if spans == self.spans {
            return Ok(());
        }
        let shift_of = |index: usize| spans[index].start().wrapping_sub(self.spans[index].start());
        if self.overlaps.iter().any(|&[first, second]| shift_of(first) != shift_of(second)) {
            let problem = "views that overlapped when they were recorded no longer overlap in the same way".into();
            return Err(Error::ReplayMismatch { problem, remedy: "record on views that are apart" });
        }
        for changing in [false, true] {
            for Placed { step, owners, has_moved, .. } in &mut self.all {
                let mut owners = owners.iter();
                step.each_span(|_, align, start| {
                    let shift = owners.next().copied().map_or(0, shift_of);
                    if !shift.is_multiple_of(align as u64) {
                        let problem = format!(
                            "a view has moved by other than a multiple of the {align} bytes that a kernel needs"
                        );
                        return Err(Error::ReplayMismatch { problem, remedy: "align it as it was, or record again" });
                    }
                    if changing && shift != 0 {
                        (*start, *has_moved) = (start.wrapping_add(shift), true);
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
