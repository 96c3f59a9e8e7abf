//! What a recording keeps of a view, and how it finds the same places in a later one.

use std::{fmt, ops::Range};

use crate::steps::{Span, Written};
use crate::types::access::MapFlags;
use crate::types::info::ResourceId;
use crate::types::object::{Image, Part, Storage};
use crate::view::{AnyView, Arrays, Dirty};

#[derive(Clone, Copy, PartialEq)]
enum Outline {
    Buffer { bytes: usize },
    Image { image: Image, level: u32, layer: Option<u32> },
    Pool,
}

impl Outline {
    fn of(view: &AnyView, arrays: Option<&dyn Arrays>) -> Self {
        match view {
            _ if arrays.is_some() => Self::Pool,
            AnyView::Buffer(view) => Self::Buffer { bytes: view.len() },
            AnyView::Image(view) => Self::Image { image: view.image, level: view.level, layer: view.layer },
        }
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Buffer { bytes } => write!(f, "{bytes} bytes"),
            Self::Image { image, level, layer } => {
                write!(f, "level {level} of {}", Storage::Image(image))?;
                layer.map_or(Ok(()), |layer| write!(f, ", layer {layer}"))
            }
            Self::Pool => f.write_str("a pool"),
        }
    }
}

/// A pool has a span for its whole buffer, and then one for each array. Those that a replay does not need are empty.
struct RecordedPool {
    id: ResourceId,
    /// The buffer's size, if the work uses it whole.
    whole: Option<usize>,
    /// Each array's id, and its size if a replay needs it.
    arrays: Vec<(u64, Option<usize>)>,
    /// Whether the work is for all the arrays, so that it would leave a new one out.
    is_for_all: bool,
}

pub(super) struct Recorded {
    outline: Outline,
    pub flags: MapFlags,
    /// Which of the recording's spans are this view's.
    spans: Range<usize>,
    pool: Option<RecordedPool>,
}

fn add_spans(view: &AnyView, spans: &mut Vec<Span>) {
    match view {
        AnyView::Buffer(view) => spans.push(Span::Linear { address: view.address, bytes: view.len() }),
        AnyView::Image(view) => {
            // Only CUDA has a handle for the whole chain of levels.
            let storage = Storage::Image(view.image);
            let handles = 0..view.raw.queue.stream().map_or(storage.subresources().count(), |_| storage.handle_count());
            spans.extend(handles.filter_map(|index| view.raw.source.handle(index)).map(Span::Array));
        }
    }
}

fn part(whole: Span, bytes: Range<usize>) -> Span {
    Span::Linear { address: whole.start() + bytes.start as u64, bytes: bytes.len() }
}

fn len(span: Span) -> usize {
    if let Span::Linear { bytes, .. } = span { bytes } else { 0 }
}

impl Recorded {
    /// Adds where the view is to `spans`.
    pub fn new(view: &AnyView, arrays: Option<&dyn Arrays>, spans: &mut Vec<Span>) -> Self {
        let first = spans.len();
        add_spans(view, spans);
        let pool = arrays.map(|pool| {
            let mut arrays = Vec::new();
            pool.each_array(&mut |id, bytes| {
                arrays.push((id, Some(bytes.len())));
                spans.push(part(spans[first], bytes));
            });
            RecordedPool { id: pool.pool(), whole: None, arrays, is_for_all: true }
        });
        Self { outline: Outline::of(view, arrays), flags: view.raw().access, spans: first..spans.len(), pool }
    }

    /// Lets go of the parts of a pool that the work has turned out not to depend on.
    pub fn keep_needed(&mut self, used: &[bool], spans: &mut [Span]) {
        let (Some(pool), [whole, arrays @ ..], [uses_whole, used @ ..]) =
            (&mut self.pool, &mut spans[self.spans.clone()], &used[self.spans.clone()])
        else {
            return;
        };
        pool.whole = uses_whole.then(|| len(*whole));
        pool.is_for_all = *uses_whole || arrays.iter().zip(used).all(|(&array, &used)| used || len(array) == 0);
        *whole = if *uses_whole { *whole } else { Span::EMPTY };
        for ((span, (_, bytes)), _) in arrays.iter_mut().zip(&mut pool.arrays).zip(used).filter(|(_, used)| !**used) {
            if !pool.is_for_all {
                (*span, *bytes) = (Span::EMPTY, None);
            }
        }
    }

    /// Adds where a view like this one is to `spans`, or says how it is unlike.
    pub fn locate(&self, view: &AnyView, arrays: Option<&dyn Arrays>, spans: &mut Vec<Span>) -> Result<(), String> {
        let (was, now) = (self.outline, Outline::of(view, arrays));
        if was != now {
            return Err(format!("was recorded as {was}, and is now {now}"));
        }
        add_spans(view, spans);
        let Some((pool, arrays)) = self.pool.as_ref().zip(arrays) else { return Ok(()) };
        spans.resize(self.spans.end, Span::EMPTY);
        pool.locate(arrays, &mut spans[self.spans.clone()])
    }

    /// Notes the writes of a replay on `view`, which is at these spans.
    pub fn note(&self, view: &AnyView, spans: &[Span], writes: &[(usize, Written)]) {
        let [first, end] = [self.spans.start, self.spans.end].map(|at| writes.partition_point(|&(span, _)| span < at));
        for (span, written) in &writes[first..end] {
            match (view, written) {
                (AnyView::Buffer(view), Written::Bytes(bytes)) => {
                    let start = (spans[*span].start() - view.address) as usize;
                    view.note_rows(std::iter::once(start + bytes.start..start + bytes.end), Dirty::Certainly);
                }
                _ => {
                    let storage = view.raw().storage_to_note();
                    let Some(of) = storage.and_then(|it| it.subresources().nth(span - self.spans.start)) else {
                        continue;
                    };
                    let part = if let Written::Box(origin, extent) = *written {
                        Part { of, origin, extent }
                    } else {
                        Part::whole(of)
                    };
                    view.raw().source.note_written(part, Dirty::Certainly);
                }
            }
        }
    }
}

impl RecordedPool {
    /// The first span is the buffer's, and the others are empty.
    fn locate(&self, arrays: &dyn Arrays, spans: &mut [Span]) -> Result<(), String> {
        let (whole, is_same) = (spans[0], arrays.pool() == self.id);
        match self.whole {
            Some(was) if was != len(whole) => return Err(format!("was a pool of {was} bytes, and has {}", len(whole))),
            Some(_) => {}
            None => spans[0] = Span::EMPTY,
        }
        let (mut count, mut found, mut resized) = (0, 0, None);
        arrays.each_array(&mut |id, bytes| {
            let place = if is_same { self.arrays.binary_search_by_key(&id, |&(id, _)| id).ok() } else { Some(count) };
            count += 1;
            if let Some((place, was)) = place.and_then(|place| Some((place, self.arrays.get(place)?.1?))) {
                found += 1;
                resized = resized.or((was != bytes.len()).then_some((was, bytes.len())));
                spans[1 + place] = part(whole, bytes);
            }
        });
        let recorded = self.arrays.len();
        match resized {
            Some((was, now)) => Err(format!("has an array that was recorded as {was} bytes, and is now {now}")),
            None if found < self.arrays.iter().filter(|(_, bytes)| bytes.is_some()).count() => {
                Err("lacks an array that the recorded work uses".into())
            }
            None if count != recorded && (self.is_for_all || !is_same) => {
                Err(format!("was recorded with {recorded} arrays, and has {count}"))
            }
            None => Ok(()),
        }
    }
}
