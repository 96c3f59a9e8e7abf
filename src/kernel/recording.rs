//! Work that is recorded once and replayed with one call.

use std::any::{TypeId, type_name};
use std::fmt;

use bytemuck::NoUninit;

use crate::cuda::{Replay, Span, Stream};
use crate::error::{Error, Result};
use crate::types::access::MapFlags;
use crate::types::object::{Image, Storage};
use crate::view::{AnyView, Views};

/// A frame's launches, copies and fills, which run again with one call, as a CUDA graph.
///
/// Kernels that check their indices, as in a debug build, are replayed one by one, and each is waited for.
///
/// ```no_run
/// use cugl::{Backend, ReadWrite, Recording};
/// # cugl::kernels! { struct Kernels { fn relax(field: &mut [f32], dt: f32); } }
/// # let device = cugl::Auto::new(&cugl::Headless::new()?)?;
/// # let (kernels, mut field) = (Kernels::load(&device, "")?, device.buffer_zeroed::<f32>(1000)?);
///
/// let mut recording = Recording::new(field.map(ReadWrite)?.view(), |mut field| {
///     // SAFETY: the kernel stays within its slice.
///     (0..200).try_for_each(|_| unsafe { kernels.relax(field.len(), &mut field, 0.0) })
/// })?;
///
/// for dt in [0.1f32, 0.2] {
///     recording.set("dt", dt)?;
///     // SAFETY: it does so for any `dt` and any contents.
///     unsafe { recording.replay(field.map(ReadWrite)?.view()) }?;
/// }
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// A recording keeps no memory. Each replay is given views like those that it was recorded on, of the same resources or
/// of others, and follows them wherever they are. It does keep the kernels, even those that a [`Live`](crate::Live) has
/// since replaced.
///
/// | Can be recorded | Is an error |
/// |---|---|
/// | Launches through [`kernels!`](crate::kernels!), and the built-in kernels | Launches by cust, cuFFT or other code, whose pointers cugl cannot see |
/// | `fill`, and copies between views | Copies to or from the host, waits, maps and unmaps |
/// | Work on the views that it is given | Work on any other memory, or on the CPU |
pub struct Recording {
    replay: Replay,
    /// What each view was.
    views: Vec<(Outline, MapFlags)>,
    /// Where the views of the replay in progress are. It is kept so that a frame allocates nothing.
    spans: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq)]
enum Outline {
    Buffer { bytes: usize },
    Image { image: Image, level: u32, layer: Option<u32> },
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Buffer { bytes } => write!(f, "{bytes} bytes"),
            Self::Image { image, level, layer } => {
                write!(f, "level {level} of {}", Storage::Image(image))?;
                layer.map_or(Ok(()), |layer| write!(f, ", layer {layer}"))
            }
        }
    }
}

/// Adds where the view is to `spans`, and describes it.
fn locate(view: &AnyView, spans: &mut Vec<Span>) -> Outline {
    match view {
        AnyView::Buffer(view) => {
            spans.push(Span::Linear { address: view.address, bytes: view.len() });
            Outline::Buffer { bytes: view.len() }
        }
        AnyView::Image(view) => {
            let handles =
                (0..Storage::Image(view.image).handle_count()).filter_map(|index| view.raw.source.handle(index));
            spans.extend(handles.map(Span::Array));
            Outline::Image { image: view.image, level: view.level, layer: view.layer }
        }
    }
}

fn stream_of(views: &impl Views) -> Result<&Stream> {
    let on_cpu = || Error::NeedsGpu {
        problem: "work on the CPU cannot be recorded".into(),
        remedy: "record only where `cugl::native` gives `Cuda`",
    };
    views.queue()?.stream().ok_or_else(on_cpu)
}

impl Recording {
    /// Gives `views` to `work`, and records what it queues on them instead of running it.
    ///
    /// It first waits for their stream. After an error, or a panic, nothing has run and the stream is as it was.
    pub fn new<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>) -> Result<Self> {
        Self::record(views, work, false)
    }

    /// As [`new`](Self::new), but steps that share no memory may run at the same time. It suits many small launches, such
    /// as one on each array of a [`Pool`](crate::Pool). A replay first waits for what is ahead of it on the stream,
    /// including OpenGL's work on the views.
    ///
    /// Steps keep their order where their views overlap, and all that use images do. A launch with no views keeps its
    /// place among them all. cugl sees no other way for one step to reach another, such as a `__device__` variable or a
    /// stored pointer.
    pub fn concurrent<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>) -> Result<Self> {
        Self::record(views, work, true)
    }

    fn record<V: Views>(views: V, work: impl FnOnce(V) -> Result<()>, is_concurrent: bool) -> Result<Self> {
        let (mut outlines, mut spans) = (Vec::new(), Vec::new());
        views.each(&mut |view| {
            outlines.push((locate(&view, &mut spans), view.raw().access));
            Ok(())
        })?;
        let stream = stream_of(&views)?.shared();
        Ok(Self { replay: Replay::new(stream, || work(views), &spans, is_concurrent)?, views: outlines, spans })
    }

    /// Gives later replays a new value for each parameter that was declared as `name`, or as `kernel.name`.
    pub fn set<T: NoUninit>(&mut self, name: &str, value: T) -> Result<()> {
        self.replay.set(name, (TypeId::of::<T>(), type_name::<T>()), bytemuck::bytes_of(&value))
    }

    /// Queues the work on `views`, which must have the number, sizes and formats of those recorded, and no less access.
    /// Those that overlapped must overlap in the same way.
    /// All of each view counts as [written](crate::View::wrote), if it may be, and so does every level of an image.
    ///
    /// # Safety
    /// Each recorded launch is still sound, with what the views now hold and with any value that was [`set`](Self::set).
    /// In a [`concurrent`](Self::concurrent) recording it is also sound beside any step whose views it does not overlap.
    pub unsafe fn replay(&mut self, views: impl Views) -> Result<()> {
        let (stream, mut count) = (stream_of(&views)?, 0);
        let unlike =
            |problem| Error::ReplayMismatch { problem, remedy: "pass views like those recorded, or record again" };
        self.spans.clear();
        views.each(&mut |view| {
            let (now, raw) = (locate(&view, &mut self.spans), view.raw());
            count += 1;
            match self.views.get(count - 1) {
                _ if !stream.is_related_to(self.replay.stream()) => {
                    Err(Error::DifferentBackends { resource: raw.resource() })
                }
                Some(&(was, _)) if was != now => {
                    Err(unlike(format!("view {count} was recorded as {was}, and is now {now}")))
                }
                Some(&(_, flags)) if flags.reads() && !raw.access.reads() => raw.check_read(),
                Some(&(_, flags)) if flags.writes() => raw.check_write(),
                _ => Ok(()),
            }
        })?;
        if count != self.views.len() {
            return Err(unlike(format!("{} views were recorded, and {count} are given", self.views.len())));
        }
        views.each(&mut |view| {
            view.assume_written();
            Ok(())
        })?;
        // SAFETY: the views are like the recorded ones and borrowed on this stream, and the caller vouches for the kernels.
        unsafe { self.replay.run(stream, &self.spans) }
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording({} steps on {} views)", self.replay.len(), self.views.len())
    }
}
