//! Remembers the views that work was recorded on, and finds the same memory in the views of a replay.
//!
//! A *span* is one piece of a view's memory: a range of addresses, or one CUDA array of an image. A recording keeps one
//! list of spans for all its views, and each recorded step refers to them by index.

use std::{fmt, ops::Range};

use crate::queue::Queue;
use crate::steps::{Span, Written};
use crate::types::access::MapFlags;
use crate::types::info::ResourceId;
use crate::types::object::{Image, Part, Storage};
use crate::view::{AnyView, Dirty, PoolArrays};

/// What a replay's view must have in common with the recorded view.
#[derive(Clone, Copy, PartialEq)]
enum ViewLayout {
    Buffer { bytes: usize },
    Image { image: Image, level: u32, layer: Option<u32> },
    Pool,
}

impl ViewLayout {
    fn of(view: &AnyView, arrays: Option<&dyn PoolArrays>) -> Self {
        match view {
            _ if arrays.is_some() => Self::Pool,
            AnyView::Buffer(view) => Self::Buffer { bytes: view.len() },
            AnyView::Image(view) => Self::Image { image: view.image, level: view.level, layer: view.layer },
        }
    }
}

impl fmt::Display for ViewLayout {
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

/// A recorded pool. It has one span for its whole buffer, then one for each array. Spans that a replay does not need
/// are empty.
struct RecordedPool {
    id: ResourceId,
    /// The buffer's size in bytes, if the work uses the buffer as a whole.
    whole: Option<usize>,
    /// Each array's id, and its size in bytes if a replay needs the array.
    arrays: Vec<(u64, Option<usize>)>,
    /// Whether the work covers all the arrays. A replay then rejects a new array, which the work would leave out.
    uses_all_arrays: bool,
}

pub(super) struct RecordedView {
    layout: ViewLayout,
    pub flags: MapFlags,
    /// The indices of this view's spans in the recording's list.
    spans: Range<usize>,
    pool: Option<RecordedPool>,
}

fn add_spans(view: &AnyView, spans: &mut Vec<Span>) {
    match view {
        AnyView::Buffer(view) => spans.push(Span::Linear { address: view.address, bytes: view.len() }),
        AnyView::Image(view) => {
            let storage = Storage::Image(view.image);
            let count = match view.raw.queue {
                Queue::Cpu(_) => storage.subresources().count(),
                // CUDA also has a handle for the whole mip chain.
                Queue::Cuda(_) => storage.handle_count(),
            };
            spans.extend((0..count).filter_map(|index| view.raw.source.handle(index)).map(Span::Array));
        }
    }
}

fn subspan(whole: Span, bytes: Range<usize>) -> Span {
    Span::Linear { address: whole.start() + bytes.start as u64, bytes: bytes.len() }
}

fn len(span: Span) -> usize {
    if let Span::Linear { bytes, .. } = span { bytes } else { 0 }
}

impl RecordedView {
    /// Records a view, and appends its spans to `spans`.
    pub fn new(view: &AnyView, arrays: Option<&dyn PoolArrays>, spans: &mut Vec<Span>) -> Self {
        let first = spans.len();
        add_spans(view, spans);
        let pool = arrays.map(|pool| {
            let mut arrays = Vec::new();
            pool.each_array(&mut |id, bytes| {
                arrays.push((id, Some(bytes.len())));
                spans.push(subspan(spans[first], bytes));
            });
            RecordedPool { id: pool.pool(), whole: None, arrays, uses_all_arrays: true }
        });
        Self { layout: ViewLayout::of(view, arrays), flags: view.raw().access, spans: first..spans.len(), pool }
    }

    /// Empties the spans of a pool that the recorded work does not depend on. `used` has a flag for each span.
    pub fn keep_needed(&mut self, used: &[bool], spans: &mut [Span]) {
        let Some(pool) = &mut self.pool else { return };
        let [whole, arrays @ ..] = &mut spans[self.spans.clone()] else { return };
        let [uses_whole, uses_array @ ..] = &used[self.spans.clone()] else { return };
        if *uses_whole {
            pool.whole = Some(len(*whole));
        } else {
            *whole = Span::EMPTY;
        }
        pool.uses_all_arrays =
            *uses_whole || arrays.iter().zip(uses_array).all(|(&array, &used)| used || len(array) == 0);
        if pool.uses_all_arrays {
            return;
        }
        for ((span, (_, bytes)), used) in arrays.iter_mut().zip(&mut pool.arrays).zip(uses_array) {
            if !used {
                *span = Span::EMPTY;
                *bytes = None;
            }
        }
    }

    /// Appends the spans of a replay's view to `spans`. The error says how the view differs from the recorded one.
    pub fn locate(&self, view: &AnyView, arrays: Option<&dyn PoolArrays>, spans: &mut Vec<Span>) -> Result<(), String> {
        let was = self.layout;
        let now = ViewLayout::of(view, arrays);
        if was != now {
            return Err(format!("was recorded as {was}, and is now {now}"));
        }
        add_spans(view, spans);
        let (Some(pool), Some(arrays)) = (&self.pool, arrays) else { return Ok(()) };
        spans.resize(self.spans.end, Span::EMPTY);
        pool.locate(arrays, &mut spans[self.spans.clone()])
    }

    /// Marks what a replay wrote to `view`. `spans` are the replay's, and `writes` are sorted by span.
    pub fn note_writes(&self, view: &AnyView, spans: &[Span], writes: &[(usize, Written)]) {
        let [first, end] = [self.spans.start, self.spans.end].map(|at| writes.partition_point(|&(span, _)| span < at));
        for (span, written) in &writes[first..end] {
            match (view, written) {
                (AnyView::Buffer(view), Written::Bytes(bytes)) => {
                    let start = (spans[*span].start() - view.address) as usize;
                    view.note_rows(std::iter::once(start + bytes.start..start + bytes.end), Dirty::Certainly);
                }
                _ => {
                    let storage = view.raw().storage_to_track();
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
    /// Fills in the spans of the pool's arrays. On entry the first span is the buffer's, and the others are empty.
    fn locate(&self, arrays: &dyn PoolArrays, spans: &mut [Span]) -> Result<(), String> {
        let whole = spans[0];
        match self.whole {
            Some(was) if was != len(whole) => return Err(format!("was a pool of {was} bytes, and has {}", len(whole))),
            Some(_) => {}
            None => spans[0] = Span::EMPTY,
        }
        // The recorded pool's arrays are matched by id, and another pool's by position.
        let is_same_pool = arrays.pool() == self.id;
        let mut count = 0;
        let mut found = 0;
        let mut first_resized = None;
        arrays.each_array(&mut |id, bytes| {
            let index =
                if is_same_pool { self.arrays.binary_search_by_key(&id, |&(id, _)| id).ok() } else { Some(count) };
            count += 1;
            if let Some(index) = index
                && let Some(&(_, Some(was))) = self.arrays.get(index)
            {
                found += 1;
                if was != bytes.len() {
                    first_resized.get_or_insert((was, bytes.len()));
                }
                spans[1 + index] = subspan(whole, bytes);
            }
        });
        if let Some((was, now)) = first_resized {
            return Err(format!("has an array that was recorded as {was} bytes, and is now {now}"));
        }
        if found < self.arrays.iter().filter(|(_, bytes)| bytes.is_some()).count() {
            return Err("lacks an array that the recorded work uses".into());
        }
        let recorded = self.arrays.len();
        if count != recorded && (self.uses_all_arrays || !is_same_pool) {
            return Err(format!("was recorded with {recorded} arrays, and has {count}"));
        }
        Ok(())
    }
}
